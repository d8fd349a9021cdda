// The generated comparison needs real brokers. Here two Stompgates show that it finds and shrinks a difference.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { type TestContext, test } from "node:test";
import { range } from "../faults/support.ts";
import { brokerOf } from "../interop/generated/brokers.ts";
import { compare } from "../interop/generated/compare.ts";
import { generate } from "../interop/generated/generate.ts";
import { smallest } from "../interop/generated/hunt.ts";
import { type Meant, withoutHeaders } from "../interop/generated/meant/rule.ts";
import { openJudge } from "../interop/generated/open.ts";
import type { Headers, Step } from "../interop/generated/script.ts";
import { cleanUp, startTestServer } from "../support/server.ts";

const PACE = { quietMs: 1, lingerMs: 100, shortMs: 100, patienceMs: 20_000 };
const QUEUE = { destination: "/queue/orders" };
const STEPS: Step[] = [
  { do: "subscribe", client: "b", headers: { id: "b0", ...QUEUE, ack: "client" } },
  { do: "send", client: "c", headers: { ...QUEUE, total: "5" }, body: "m1 m2" },
  { do: "ack", client: "b", nth: 1 },
  { do: "send", client: "c", headers: { ...QUEUE, total: "50", colour: "red" }, body: "m3 m4" },
];

/** The second server is behind a proxy that rewrites what clients send. */
async function judgeOfTampering(t: TestContext, tamper: (text: string) => string, meant: Meant[] = []) {
  const start = async () => (await startTestServer(t, { profile: "rabbitmq" })).ports.stomp as number;
  const [theirs, ours] = [await start(), await start()];
  const proxy = net.createServer({ noDelay: true }, (client) => {
    const server = net.connect({ port: ours, host: "127.0.0.1", noDelay: true });
    client.on("data", (chunk) => server.write(tamper(`${chunk}`)));
    server.on("data", (chunk) => client.write(chunk));
    client.on("error", () => {}).on("close", () => server.destroy());
    server.on("error", () => {}).on("close", () => client.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => proxy.close());
  const { port } = proxy.address() as net.AddressInfo;
  return openJudge(t, "rabbitmq", theirs, port, { meant, paces: { quick: PACE, slow: PACE } });
}

const misrouteRed = (text: string) => (text.includes("colour:red") ? text.replace("/queue/", "/topic/") : text);

test("a seed always gives the same script, and other seeds give others", () => {
  const scripts = () => range(50).map((seed) => JSON.stringify(generate("artemis", seed)));
  assert.deepEqual(scripts(), scripts());
  assert.equal(new Set(scripts()).size, 50);
});

test("the comparison finds a lost message, and shrinks the script to the SEND that loses it", async (t) => {
  const judge = await judgeOfTampering(t, misrouteRed);
  const found = await judge.try({ steps: STEPS }, "quick");
  assert.deepEqual(
    found.differences.map(({ kind, index }) => [kind, index]),
    [["send: we deliver fewer", 3]],
  );
  const small = await smallest(judge, found, "send: we deliver fewer", Infinity);
  assert.deepEqual(small?.script.steps, [
    { do: "subscribe", client: "a", headers: { id: "s0", ...QUEUE } },
    { do: "send", client: "b", headers: { ...QUEUE, colour: "red" }, body: "m1" },
  ]);
});

test("a meant difference does not hide a later one in the same script", async (t) => {
  const meant: Meant = {
    title: "Red is lost",
    because: "this test says so",
    without: ({ step }, steps) => step.headers?.colour === "red" && withoutHeaders(steps, "send", "colour"),
  };
  const judge = await judgeOfTampering(t, (text) => misrouteRed(text).replace("total:7", "total:8"), [meant]);
  const last: Step = { do: "send", client: "c", headers: { ...QUEUE, total: "7" }, body: "m5" };
  const { differences, excusedBy } = await judge.try({ steps: [...STEPS, last] }, "quick");
  assert.deepEqual([...excusedBy], [meant]);
  assert.deepEqual([...new Set(differences.map(({ kind }) => kind))], ["MESSAGE's total differs"]);
});

test("which of two consumers gets a message is open, unless something should decide it", () => {
  /** A sharing such as "ab" gives the first message to a, and the second to b. */
  function differs(theirs: string, ours: string, askedByB: Headers = {}) {
    const seen = (sharing: string) => {
      const deliveries = [...sharing].map((client, index) => {
        const asked = { ...QUEUE, ack: "client", ...(client === "b" && askedByB) };
        return { client, body: `m${index}`, headers: {}, asked, held: 2 };
      });
      return [{ wrote: [], refused: {}, deliveries }];
    };
    return compare(brokerOf("activemq"), [{ do: "send" }], seen(theirs), seen(ours)).differences.length > 0;
  }
  assert.equal(differs("aba", "bab"), false);
  assert.equal(differs("aba", "aaa"), true);
  assert.equal(differs("a", "b", { "activemq.priority": "5" }), true);
  assert.equal(differs("b", "a", { "activemq.exclusive": "true" }), true);
  assert.equal(differs("a", "b", { "activemq.prefetchSize": "1" }), true);
  assert.equal(differs("a", "b", { destination: "/queue/mail" }), true);
});
