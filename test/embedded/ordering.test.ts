// What only the embedded broker promises about order and back-pressure.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { defer } from "../../src/broker/confirmation.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";

/** A server whose disk does nothing between `stall` and `resume`. */
async function serverWithSlowDisk(t: TestContext, clock?: FakeClock) {
  const storage = await Database.open(":memory:");
  const commit = storage.commit.bind(storage);
  let gate: ReturnType<typeof defer<void>> | undefined;
  storage.commit = async (batch) => {
    await gate?.promise;
    return commit(batch);
  };
  const server = await startTestServer(t, {}, { storage, clock });
  const resume = () => gate?.resolve();
  cleanUp(t, resume);
  return { server, resume, stall: () => (gate = defer()) };
}

test("a SEND's RECEIPT precedes the MESSAGE it causes, even behind a slower one", async (t) => {
  const client = await (await startTestServer(t)).connect();
  for (const destination of ["/topic/a", "/queue/a", "/topic-store/a"]) {
    await client.subscribe(destination, { id: destination });
    client.raw(
      Buffer.concat([
        frame("SEND", { destination: "/queue/slow" }),
        frame("SEND", { destination, receipt: "r" }, "1"),
        frame("SEND", { destination }, "2"),
      ]),
    );
    await client.next("RECEIPT");
    assert.deepEqual(texts(await client.messages(2)), ["1", "2"]);
  }
});

test("each of a sender's own events waits for its own RECEIPT", async (t) => {
  const client = await (await startTestServer(t)).connect();
  await client.subscribe("/topic/a");
  const slow = frame("SEND", { destination: "/queue/slow" });
  const event = (id: string) => frame("SEND", { destination: "/topic/a", receipt: `receipt ${id}` }, id);
  client.raw(Buffer.concat([event("1"), slow, event("2"), event("3")]));
  await client.until(() => client.frames.length === 6, "three receipts and three events");
  assert.deepEqual(
    client.frames.map(({ headers, text }) => headers["receipt-id"] ?? text),
    ["receipt 1", "1", "receipt 2", "2", "receipt 3", "3"],
  );
});

test("a store subscription starts exactly between the frames around it", async (t) => {
  const server = await startTestServer(t);
  for (const [from, expected] of [
    ["new", ["3"]],
    ["last", ["2", "3"]],
  ] as const) {
    const client = await server.connect();
    const destination = `/topic-store/${from}`;
    const send = (body: string) => frame("SEND", { destination }, body);
    client.raw(
      Buffer.concat([
        send("1"),
        send("2"),
        frame("SUBSCRIBE", { id: "0", destination, "start-from": from }),
        send("3"),
      ]),
    );
    assert.deepEqual(texts(await client.messages(expected.length)), expected);
  }
});

test("a burst far larger than the buffers loses nothing for a reader that keeps up", async (t) => {
  const server = await startTestServer(t, { subBuffSize: 1 });
  const [publisher, subscriber] = [await server.connect(), await server.connect()];
  await subscriber.subscribe("/topic/a");
  publisher.raw(Buffer.concat(numbers(5000).map((body) => frame("SEND", { destination: "/topic/a" }, body))));
  assert.deepEqual(texts(await subscriber.messages(5000)), numbers(5000));
});

test("a stalled disk stops us reading from a producer, whose silence then does not count", async (t) => {
  const clock = new FakeClock();
  const { server, stall, resume } = await serverWithSlowDisk(t, clock);
  const [producer, bystander] = [await server.connect({ "heart-beat": "1000,0" }), await server.connect()];
  stall();
  for (let count = 0; count < 400; count++) producer.write("SEND", { destination: "/queue/a" }, "x".repeat(100_000));
  await eventually(() => server.budget.bytes > 4 * 1024 * 1024, "the producer's allowance to fill");
  await bystander.subscribe("/topic/b");
  for (const body of numbers(100)) await bystander.send("/topic/b", body);
  assert.ok(server.budget.bytes < 6 * 1024 * 1024);
  clock.advance(100_000);
  resume();
  await producer.sync();
  assert.equal((await server.broker.channels.totals()).queued, 400);
});

test("waiting for one receipt does not hold up the next SEND", async (t) => {
  const { server, stall, resume } = await serverWithSlowDisk(t);
  const [producer, subscriber] = [await server.connect(), await server.connect()];
  await subscriber.subscribe("/topic/b");
  stall();
  const receipts = [producer.send("/queue/a", "slow"), producer.send("/topic/b", "quick")];
  assert.equal((await subscriber.message()).text, "quick");
  assert.deepEqual(producer.frames, []);
  resume();
  await Promise.all(receipts);
});

test("with ack:auto, what the socket never took is not lost", async (t) => {
  const server = await startTestServer(t);
  const [producer, stalled] = [await server.connect(), await server.connect()];
  await stalled.subscribe("/queue/a");
  stalled.socket.pause();
  await sendAll(
    producer,
    "/queue/a",
    numbers(40).map((number) => number.padEnd(1_000_000)),
  );
  const session = server.sessions.open.get(stalled.connected.headers.session);
  await eventually(() => Number(session?.status().waitingBytes) >= 4 * 1024 * 1024, "the outbox to fill");
  assert.ok(Number(session?.status().waitingBytes) < 6 * 1024 * 1024);
  const taken = Math.ceil(Number(session?.status().bytesOut) / 1_000_000);
  stalled.destroy();
  await eventually(() => server.sessions.slots.size === 1, "the close");
  await producer.subscribe("/queue/a");
  const seen = () => new Set(producer.frames.map(({ body }) => body.toString("latin1", 0, 3).trim()));
  await producer.until(
    () => numbers(38 - taken, taken + 3).every((number) => seen().has(number)),
    "the messages that were never taken",
  );
});

test("no RECEIPT vouches for an ACK that failed, although its own frame only put a delivery back", async (t) => {
  const storage = await Database.open(":memory:");
  const client = await (await startTestServer(t, {}, { storage })).connect();
  await sendAll(client, "/queue/a", ["1", "2"]);
  await client.subscribe("/queue/a", { id: "s", ack: "client-individual" });
  const [first] = await client.messages(2);
  storage.commit = () => Promise.reject(new Error("disk I/O error"));
  client.raw(Buffer.concat([frame("ACK", { id: first.headers.ack }), frame("UNSUBSCRIBE", { id: "s", receipt: "r" })]));
  await client.error("broker unavailable");
});
