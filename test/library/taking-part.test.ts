import assert from "node:assert/strict";
import { test } from "node:test";
import { StompError, startServer } from "../../runtime/node/index.ts";
import { EVERY_PATTERN, fileOf, policyFile } from "../access/support.ts";
import { eventually } from "../support/eventually.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { cleanUp, uniqueName } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { numbers } from "../support/wire.ts";
import { overStreams, startEmbedded } from "./support.ts";

async function collect(server, destination: string, headers?) {
  const messages = [];
  const subscription = await server.subscribe(destination, (message) => messages.push(message), headers);
  const texts = async (count: number) => {
    await eventually(() => messages.length >= count, `${count} messages`);
    return messages.map(({ text }) => text);
  };
  return { ...subscription, messages, texts };
}

for (const backend of [undefined, ...KUBEMQ_BACKENDS]) {
  test(`the application takes part in every pattern [${backend?.name ?? "embedded"}]`, async (t) => {
    const [server, name] = [await startEmbedded(t, { kubemqAddress: await backend?.start(t) }), uniqueName()];
    for (const prefix of ["/queue/", "/topic/", "/topic-store/"]) {
      const { texts, messages } = await collect(server, prefix + name);
      await Promise.all(numbers(20).map((body) => server.publish(prefix + name, body, { "a:b": "c\nd", n: 1 })));
      assert.deepEqual(await texts(20), numbers(20));
      const { destination, headers } = messages[0];
      assert.deepEqual([destination, headers["a:b"], headers.n], [prefix + name, "c\nd", "1"]);
    }
    const replay = await collect(server, `/topic-store/${name}`, { "start-from": "sequence", "start-value": 19 });
    assert.deepEqual(await replay.texts(2), ["19", "20"]);

    await server.subscribe(`/query/${name}`, async ({ text }) => {
      if (text === "") throw new Error("nothing to shout");
      return text.toUpperCase();
    });
    assert.equal((await server.request(`/query/${name}`, "hello")).text, "HELLO");
    await assert.rejects(server.request(`/query/${name}`, ""), {
      refusal: "request failed",
      message: /nothing to shout/,
    });
    await assert.rejects(server.request(`/command/${name}`, "", { timeout: 50 }), { refusal: "timeout" });
  });
}

test("a refused message fails alone, with its cause, and the others go once and in order", async (t) => {
  const queuesFile = fileOf(t, JSON.stringify([{ queue: "small", maxLength: 1 }]));
  const server = await startEmbedded(t, { queuesFile, maxBodySize: 100 });
  const { texts } = await collect(server, "/topic/a");
  await server.publish("/queue/small", "fills it");
  const refused = [
    ["/topic/a b", "", {}, "invalid destination"],
    ["/queue/small", "", {}, "queue full"],
    ["/topic/a", "x".repeat(101), {}, "frame too large"],
    ["/topic/a", "", { own: "x".repeat(9000) }, "frame too large"],
    ["/queue/q", "", { "stompgate-priority": "high" }, "invalid header"],
    ["/query/q", "", {}, "reply-to subscription required"],
  ] as const;
  await Promise.all(
    refused.flatMap(([destination, body, headers, refusal], index) => [
      assert.rejects(
        server.publish(destination, body, headers),
        (error) => error instanceof StompError && error.refusal === refusal,
      ),
      server.publish("/topic/a", `${index + 1}`),
    ]),
  );
  await assert.rejects(server.publish("/topic/a", { not: "a body" } as never), TypeError);
  await server.publish("/topic/a", "7");
  assert.deepEqual(await texts(7), numbers(7));
});

test("a queue's message is acknowledged when its handler succeeds, and leaving costs the next one no delivery", async (t) => {
  const server = await startEmbedded(t, { maxDeliveries: 1 });
  const seen = [];
  for (const body of numbers(5)) await server.publish("/queue/q", body);
  for (const _ of numbers(5)) {
    const subscription = await server.subscribe("/queue/q", async ({ text }) => {
      seen.push(text);
      subscription.unsubscribe();
      await new Promise(setImmediate);
      if (text === "5") throw new Error("no such order");
    });
    assert.equal(await subscription.closed, undefined);
  }
  const dead = await collect(server, "/queue/dlq/q");
  assert.deepEqual([seen, await dead.texts(1)], [numbers(5), ["5"]]);
  assert.equal(dead.messages[0].headers["stompgate-dead-reason"], "no such order");
});

test("a bad answer fails its own query and no command, and an overdue request is not carried out", async (t) => {
  const server = await startEmbedded(t, { maxBodySize: 100 });
  const results = { large: "x".repeat(101), object: {}, small: "x" };
  const done = [];
  let timedOut: Promise<unknown> | undefined;
  for (const pattern of ["query", "command"]) {
    await server.subscribe(`/${pattern}/a`, async ({ text }) => {
      done.push(text);
      await timedOut;
      return results[text];
    });
  }
  await assert.rejects(server.request("/query/a", "large"), /over 100 bytes/);
  await assert.rejects(server.request("/query/a", "object"), /must be a string/);
  assert.equal((await server.request("/query/a", "small")).text, "x");
  for (const body of ["large", "object"]) assert.equal((await server.request("/command/a", body)).text, "");

  done.length = 0;
  const slow = server.request("/command/a", "slow");
  // Each request has a connection of its own, so the second could overtake the first.
  const overdue = eventually(() => done.length > 0).then(() =>
    assert.rejects(server.request("/command/a", "overdue", { timeout: 20 }), { refusal: "timeout" }),
  );
  timedOut = overdue.then(() => server.request("/command/nobody", "", { timeout: 25 }).catch(() => {}));
  await slow;
  await server.request("/command/a", "next");
  assert.deepEqual(done, ["slow", "next"]);
});

test("no policy or connection limit holds the application, and a close ends all that it has", async (t) => {
  const rules = [{ ClientID: "nobody", Channel: "x", ...EVERY_PATTERN, Read: true }];
  const server = await startEmbedded(t, { policyFile: policyFile(t, rules), maxConnections: 1 });
  const subscription = await collect(server, "/topic/a");
  await overStreams(server).client.handshake();
  await server.publish("/topic/a", "1");
  assert.deepEqual(await subscription.texts(1), ["1"]);
  await assert.rejects(
    server.subscribe("/queue/a/*", () => {}),
    { refusal: "invalid destination" },
  );

  const stopping = { refusal: "server shutting down" };
  const asking = assert.rejects(server.request("/query/nobody", ""), stopping);
  await server.close();
  await asking;
  assert.equal((await subscription.closed).refusal, stopping.refusal);
  await assert.rejects(server.publish("/topic/a", ""), stopping);
  await assert.rejects(
    server.subscribe("/topic/a", () => {}),
    stopping,
  );
});

test("a loop of publishes leaves the sockets their turn, and those that nobody awaits have a bound", async (t) => {
  const server = await startServer({ maxBufferedBytes: 4_000_000, host: "127.0.0.1" });
  cleanUp(t, () => server.close());
  let client: StompClient | undefined;
  const connecting = StompClient.connect(server.port).then((connected) => {
    client = connected;
  });
  for (let count = 0; count < 100_000 && !client; count++) await server.publish("/topic/a", "x");
  const wasServed = client !== undefined;
  await connecting;
  client.destroy();
  assert.ok(wasServed);
  const outcomes = await Promise.allSettled(numbers(20).map(() => server.publish("/queue/q", new Uint8Array(100_000))));
  assert.deepEqual([...new Set(outcomes.map(({ reason }) => reason?.refusal))], [undefined, "limit exceeded"]);
});
