import assert from "node:assert/strict";
import { defer } from "../../src/broker/confirmation.ts";
import { BrokerError } from "../../src/broker/errors.ts";
import { eventually } from "../support/eventually.ts";
import type { TestServer } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { numbers, sendAll, sessionTest, texts, wireTest } from "../support/wire.ts";

wireTest("receipts come in the order asked, ending with DISCONNECT's", async ({ start, name }) => {
  const client = await (await start()).open();
  const frames: [string, Record<string, string>][] = [
    ["CONNECT", { "accept-version": "1.2" }],
    ["SEND", { destination: `/queue/${name}` }],
    ["SEND", { destination: `/topic/${name}` }],
    ["ACK", { id: "unknown" }],
    ["SUBSCRIBE", { id: "0", destination: `/topic-store/${name}.other` }],
    ["SEND", { destination: `/topic-store/${name}` }],
    ["UNSUBSCRIBE", { id: "unknown" }],
    ["DISCONNECT", {}],
    ["SEND", { destination: "/topic/after-the-end" }],
  ];
  client.raw(
    Buffer.concat(frames.map(([command, headers], index) => frame(command, { ...headers, receipt: index + 1 }))),
  );
  await client.closed();
  assert.deepEqual(
    client.frames.map(({ command, headers }) => headers["receipt-id"] ?? command),
    ["CONNECTED", ...numbers(8)],
  );
});

wireTest(
  "a SUBSCRIBE's RECEIPT precedes its first MESSAGE, and none follows UNSUBSCRIBE's",
  async ({ start, name }) => {
    const server = await start();
    for (const destination of [`/queue/${name}`, `/topic-store/${name}`]) {
      const client = await server.connect();
      await sendAll(client, destination, numbers(100));
      // The SEND's receipt is slow, and the subscription's waits behind it.
      client.raw(
        Buffer.concat([
          frame("SEND", { destination, receipt: "a" }),
          frame("SUBSCRIBE", { id: "0", destination, "start-from": "first", receipt: "b" }),
        ]),
      );
      await client.next("RECEIPT");
      await client.next("RECEIPT");
      await client.message();
      client.write("UNSUBSCRIBE", { id: "0", receipt: "gone" });
      client.write("SEND", { destination }, "late");
      client.write("DISCONNECT", { receipt: "end" });
      await client.closed();
      assert.deepEqual(
        client.frames.slice(-2).map(({ headers }) => headers["receipt-id"]),
        ["gone", "end"],
      );
    }
  },
);

/** Returns a client whose SUBSCRIBE to /topic/held has its RECEIPT in line behind a SEND that the test will settle. */
async function subscribedBehindSend(server: TestServer) {
  const commit = defer<void>();
  const send = server.broker.send.bind(server.broker);
  server.broker.send = (outgoing) =>
    outgoing.pattern === "queues" ? { confirmation: commit.promise, bytes: 0, pausesSender: false } : send(outgoing);
  const client = await server.connect();
  await client.subscribe("/topic/free");
  client.write("SEND", { destination: "/queue/slow" });
  client.write("SUBSCRIBE", { id: "1", destination: "/topic/held", receipt: "held" });
  await eventually(() => server.sessions.open.get(client.connected.headers.session)?.status().subscriptions === 2);
  return { client, commit };
}

sessionTest("a SUBSCRIBE whose RECEIPT gives way to an ERROR gets no MESSAGE", async ({ start }) => {
  const server = await start();
  const { client, commit } = await subscribedBehindSend(server);
  await (await server.connect()).send("/topic/held", "event");
  commit.reject(new BrokerError("unavailable", "The disk has failed."));
  await client.error("broker unavailable");
  assert.deepEqual(server.monitor.warnings.list(), []);
  await eventually(() => server.sessions.services.budget.bytes === 0);
});

sessionTest("a flood of events that wait for a RECEIPT costs another subscription none", async ({ start }) => {
  const server = await start();
  const { client, commit } = await subscribedBehindSend(server);
  try {
    const sender = await server.connect();
    sender.raw(Buffer.concat(Array(50_001).fill(frame("SEND", { destination: "/topic/held" }))));
    await sender.send("/topic/free", "unaffected");
    assert.equal(server.monitor.counters.droppedEvents, 1);
    assert.equal((await client.message()).text, "unaffected");
  } finally {
    commit.resolve();
  }
});

wireTest("frames that arrived before the peer closed are carried out", async ({ start, name }) => {
  const server = await start();
  const destination = `/queue/${name}`;
  const hasty = await server.open();
  hasty.socket.end(
    Buffer.concat([
      frame("CONNECT"),
      ...numbers(50).map((body) => frame("SEND", { destination }, body)),
      Buffer.from("SEND\nhalf"),
    ]),
  );
  const reader = await server.connect();
  await reader.subscribe(destination);
  assert.deepEqual(texts(await reader.messages(50)), numbers(50));
});

wireTest("before an ERROR earlier frames count and get receipts; later ones do not", async ({ start, name }) => {
  const server = await start();
  const destination = `/queue/${name}`;
  const reader = await server.connect();
  await reader.subscribe(destination);
  const faults: [Uint8Array, string][] = [
    ...["BEGIN", "COMMIT", "ABORT"].map((command): [Uint8Array, string] => [
      frame(command, { receipt: "bad" }),
      "transactions not supported",
    ]),
    ...["SEND", "ACK"].map((command): [Uint8Array, string] => [
      frame(command, { destination, id: "x", transaction: "t", receipt: "bad" }),
      "transactions not supported",
    ]),
    [frame("SEND", { receipt: "bad", h: "\\x" }), "malformed frame"],
  ];
  for (const [fault, refusal] of faults) {
    const client = await server.connect();
    client.raw(
      Buffer.concat([
        frame("SEND", { destination, receipt: "good" }, "before"),
        fault,
        frame("SEND", { destination, receipt: "never" }, "after"),
      ]),
    );
    assert.equal((await client.next("RECEIPT")).headers["receipt-id"], "good");
    assert.equal((await client.error(refusal)).headers["receipt-id"], "bad");
    assert.deepEqual(client.frames, []);
  }
  await reader.send(destination, "end");
  assert.deepEqual(texts(await reader.messages(7)), [...faults.map(() => "before"), "end"]);
});

sessionTest("a client that is still sending can read its ERROR", async ({ start }) => {
  const client = await (await start({ maxBodySize: 1000 })).connect();
  client.socket.pause();
  await new Promise((resolve) =>
    client.socket.write(frame("SEND", { destination: "/topic/a" }, "x".repeat(12_000_000)), resolve),
  );
  client.socket.resume();
  await client.error("frame too large");
});

wireTest("an operator's close and a shutdown say so", async ({ start }) => {
  const server = await start();
  const [first, second] = [await server.connect(), await server.connect()];
  server.sessions.open.get(first.connected.headers.session)?.closeByOperator();
  await first.error("closed by operator");
  await Promise.all([server.close(), second.error("server shutting down")]);
});
