import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { startWith } from "../routing/support.ts";
import {
  as,
  binding,
  definitionsFileOf,
  exchange,
  inHost,
  merged,
  permission,
  queue,
  user,
} from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { queuesFileOf } from "../support/queues.ts";
import { startTestServer } from "../support/server.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";
import { shell } from "./support.ts";

async function twoServers(t: TestContext, source = {}, target = {}) {
  const [from, to] = [await startTestServer(t, source), await startTestServer(t, target)];
  const args = ["shovel", "--from", from.urls.stomp as string, "--to", to.urls.stomp as string, "--quiet", "1"];
  async function left(server: typeof from, name: string, after = 0): Promise<string[]> {
    const page = await server.broker.channels.browse("queues", name, { after, limit: 1000, maxBytes: 1e6 });
    const bodies = page.map(({ body }) => Buffer.from(body).toString());
    return page.length === 0 ? [] : [...bodies, ...(await left(server, name, page.at(-1)?.sequence))];
  }
  return { from, to, args, left, ...shell(t) };
}

test("it keeps order, bodies, headers and what is text, and says what it cannot see", async (t) => {
  const { from, to, args, run, left } = await twoServers(t, { profile: "activemq" }, { profile: "activemq" });
  const sender = await from.connect();
  await sender.send("/queue/a", Buffer.of(0, 255), { note: "a\\cb\\n", "correlation-id": "7" });
  await sendAll(sender, "/queue/a", numbers(3000));
  await sender.send("/queue/b", "late", { "stompgate-delay": 600_000 });
  const { code, stdout, stderr } = await run([...args, "/queue/a", "b"]);
  assert.deepEqual([code, stdout], [0, "/queue/a: 3001\nMoved 3001 messages\n"]);
  assert.match(stderr, /cannot see messages that the source is still delaying, or that other consumers hold/);
  const reader = await to.connect();
  await reader.subscribe("/queue/a");
  const [first, ...rest] = await reader.messages(3001);
  assert.deepEqual([[...first.body], first.headers.note, first.headers["correlation-id"]], [[0, 255], "a\\cb\\n", "7"]);
  assert.deepEqual(
    [texts(rest), rest[0].headers["content-length"], await left(from, "a")],
    [numbers(3000), undefined, []],
  );
});

test("killed and run again, it loses nothing, and it can follow", async (t) => {
  const { from, to, args, start, left } = await twoServers(t);
  const sender = await from.connect();
  await sendAll(sender, "/queue/q", numbers(10_000));
  const killed = start(...args, "/queue/q");
  await eventually(async () => (await to.broker.channels.totals()).queued);
  killed.child.kill("SIGKILL");
  await killed.exited;
  assert.ok((await left(to, "q")).length < 10_000);
  const following = start(...args, "/queue/q", "--follow");
  await following.printed(/so far/);
  await sender.send("/queue/q", "10001");
  await eventually(async () => (await from.broker.channels.totals()).queued === 0);
  following.child.kill("SIGTERM");
  assert.equal(await following.exited, 0);
  assert.deepEqual([[...new Set(await left(to, "q"))], await left(from, "q")], [numbers(10_001), []]);
});

test("a message that the target refuses stays and is named, and a full queue keeps its order", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "full", maxLength: 2 }]);
  const { from, to, args, run, left } = await twoServers(t, {}, { maxBodySize: 10, queuesFile });
  const sender = await from.connect();
  await sendAll(sender, "/queue/q", ["1", "far too large", "2"]);
  await sendAll(sender, "/queue/full", numbers(5));
  const { code, stderr } = await run([...args, "/queue/full", "/queue/q"]);
  assert.equal(code, 1);
  assert.match(stderr, /\/queue\/q: the target refused the message \S+, which stays at the source: frame too large/);
  assert.match(stderr, /\/queue\/full: .*queue full.*The later ones stay too/);
  assert.deepEqual([await left(to, "q"), await left(from, "q")], [["1", "2"], ["far too large"]]);
  assert.deepEqual(
    [await left(to, "full"), await left(from, "full")],
    [
      ["1", "2"],
      ["3", "4", "5"],
    ],
  );
});

test("given definitions, it moves every queue to its own host, past one that the source lacks", async (t) => {
  const team = (host: string) =>
    inHost(host, {
      permissions: [permission("mover", "")],
      exchanges: [exchange("e", "topic")],
      queues: [queue("jobs")],
      bindings: [binding("e", "jobs", "#")],
    });
  const definitions = merged({ users: [user("mover")] }, team("shop"), team("billing"));
  const [from, to] = [await startWith(t, definitions), await startWith(t, definitions)];
  for (const host of ["shop", "billing"]) await (await from.connect(as("mover", host))).send("/exchange/e/k", host);
  const urlOf = ({ ports }: typeof from) => `tcp://mover:mover@127.0.0.1:${ports.stomp}`;
  const cli = shell(t, { STOMPGATE_SHOVEL_FROM: urlOf(from), STOMPGATE_SHOVEL_TO: urlOf(to) });
  const file = definitionsFileOf(t, merged(definitions, inHost("shop", { queues: [queue("absent")] })));
  const { code, stderr } = await cli.run(["shovel", "--definitions-file", file, "--quiet", "1"]);
  assert.equal(code, 1);
  assert.match(stderr, /\/queue\/absent in shop: the source refused/);
  assert.deepEqual(
    [await from.contents(), await to.contents()],
    [{}, { "shop:jobs": "shop", "billing:jobs": "billing" }],
  );
  const worker = await to.connect(as("mover", "shop"));
  await worker.subscribe("/amq/queue/jobs");
  assert.equal((await worker.message()).headers.destination, "/exchange/e/k");

  await cli.fails(/is not one queue/, "shovel", "/topic/a");
  await cli.fails(/same broker/, "shovel", "/queue/a", "--to", urlOf(from));
  const { stderr: denied } = await cli.run(["shovel", "/queue/a", "--to", urlOf(to).replace(":mover@", ":hunter2@")]);
  assert.match(denied, /at the target: authentication failed/);
  assert.doesNotMatch(denied, /hunter2/);
});
