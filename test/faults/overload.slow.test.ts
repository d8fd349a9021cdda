// These watch the server's own accounts. The soak measures its resident memory, at full size.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { FaultyDisk } from "./faulty-disk.ts";
import { MemorySocket, settle } from "./memory-socket.ts";
import { KIB, MIB, range } from "./support.ts";

const BUDGET = 2 * MIB;
const LARGE_HEAD = `SEND\ndestination:/queue/large\ncontent-length:${100 * MIB}\n\n`;

async function start(t: TestContext) {
  const clock = new FakeClock();
  const disk = await FaultyDisk.open();
  const server = await startTestServer(t, { port: "off", maxBufferedBytes: BUDGET }, { clock, storage: disk });
  const connect = async (headers = {}) => {
    const socket = new MemorySocket(server);
    await socket.client.handshake(headers);
    return socket;
  };
  const { client: good } = await connect();
  await good.subscribe("/queue/good");
  const assertServing = async () => {
    await good.send("/queue/good", "job");
    assert.equal((await good.message()).text, "job");
    assert.ok(server.budget.bytes <= BUDGET, `${server.budget.bytes} bytes are buffered`);
  };
  return { clock, disk, server, connect, good, assertServing };
}

test("declaring 100 MiB costs nothing, and stalling for 30 s ends the connection", async (t) => {
  const { clock, server, connect, assertServing } = await start(t);
  const [trickler, ...stallers] = await Promise.all(range(101).map(() => connect()));
  for (const socket of [trickler, ...stallers]) socket.write(LARGE_HEAD);
  for (const _ of range(31)) {
    trickler.write("x");
    await settle(1);
    assert.ok(server.budget.bytes < 100 * KIB);
    clock.advance(1000);
  }
  for (const { client } of stallers) await client.error("limit exceeded");
  assert.equal(trickler.client.ended, false);
  await assertServing();
});

test("past the budget, the sender that holds most is the one to go", async (t) => {
  const { connect, assertServing } = await start(t);
  const [greedy, modest] = [await connect(), await connect()];
  greedy.write(LARGE_HEAD + "x".repeat(1.5 * MIB));
  await settle(1);
  modest.write(LARGE_HEAD + "x".repeat(MIB));
  await greedy.client.error("limit exceeded");
  await assertServing();
  assert.equal(modest.client.ended, false);
});

test("senders that come and go cannot pile up messages in memory behind a disk that has stopped", async (t) => {
  const { disk, connect, assertServing } = await start(t);
  let largestBatch = 0;
  disk.tamper = (batch) => {
    largestBatch = Math.max(largestBatch, batch.puts.records.byteLength);
    return batch;
  };
  disk.holding = true;
  for (const _ of range(40)) {
    const socket = await connect();
    socket.client.write("SEND", { destination: "/queue/large" }, "x".repeat(MIB / 2));
    await settle(2);
    socket.destroy();
  }
  disk.heal();
  await settle();
  await assertServing();
  assert.ok(largestBatch > MIB && largestBatch <= 2 * BUDGET, `${largestBatch} bytes waited for the disk`);
});

test("one read's events are not copied for subscriptions that never read", async (t) => {
  const { server, connect, good, assertServing } = await start(t);
  const deaf = await connect();
  for (const id of range(500)) deaf.client.write("SUBSCRIBE", { id, destination: "/topic/flood" });
  await deaf.client.sync();
  deaf.stalled = true;
  let most = 0;
  const watch = () => {
    most = Math.max(most, server.budget.bytes);
    return true;
  };
  server.broker.subscribeToEvents("flood", "", { deliver: watch, fail: assert.fail });
  good.raw(Buffer.concat(range(4).map(() => frame("SEND", { destination: "/topic/flood" }, "x".repeat(32 * KIB)))));
  await assertServing();
  assert.ok(most > 0 && most < BUDGET, `${most} bytes were buffered`);
  assert.deepEqual(server.sessions.closed, []);
  deaf.destroy();
});

test("heart-beats free what a frozen consumer holds, although its socket never took it", async (t) => {
  const { clock, connect, good } = await start(t);
  const frozen = await connect({ "heart-beat": "10000,0" });
  await frozen.client.subscribe("/queue/jobs", { ack: "client" });
  frozen.stalled = true;
  await good.send("/queue/jobs", "held");
  await settle();
  await good.subscribe("/queue/jobs", { id: "rescue" });
  clock.advance(25_000);
  const { text, headers } = await good.message();
  assert.deepEqual([text, headers.redelivered], ["held", "true"]);
  frozen.destroy();
});

test("a reader that pauses for under a second loses no event, and one that stays away keeps a bounded number", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(t, { port: "off" }, { clock });
  const sockets = range(2).map(() => new MemorySocket(server));
  const [publisher, reader] = await Promise.all(sockets.map(({ client }) => client.handshake()));
  await reader.subscribe("/topic/burst");
  const droppedAfterBurst = async () => {
    publisher.raw(
      Buffer.concat(range(1000).map(() => frame("SEND", { destination: "/topic/burst" }, "x".repeat(KIB)))),
    );
    await publisher.sync();
    return server.monitor.counters.droppedEvents;
  };
  sockets[1].stalled = true;
  for (const _ of range(9)) {
    assert.equal(await droppedAfterBurst(), 0);
    clock.advance(110);
  }
  clock.advance(1000);
  assert.equal(await droppedAfterBurst(), 900);
  sockets[1].unstall();
  await reader.until(() => reader.frames.length === 9100, "the events that were kept");
});

const LARGE_HEADERS = { a: "x".repeat(4000), b: "x".repeat(4000) };

test("the headers of events that wait for a stalled subscriber count toward the budget", async (t) => {
  const { server, connect, good, assertServing } = await start(t);
  const deaf = await connect();
  await deaf.client.subscribe("/topic/flood");
  deaf.stalled = true;
  // This fills the connection's share of encoded output, so further events wait unencoded.
  await good.send("/topic/flood", "x".repeat(200 * KIB));
  const before = server.budget.bytes;
  for (const _ of range(50)) await good.send("/topic/flood", "", LARGE_HEADERS);
  assert.equal(server.monitor.counters.droppedEvents, 0);
  assert.ok([...server.sessions.open.values()].every(({ outbox }) => outbox.encodedBytes < 220 * KIB));
  assert.ok(server.budget.bytes - before > 50 * 8000, `${server.budget.bytes - before} bytes were counted`);
  deaf.destroy();
  await assertServing();
});

test("the headers of messages that wait for a stopped disk count toward its bound", async (t) => {
  const { disk, connect, assertServing } = await start(t);
  let written = 0;
  disk.tamper = (batch) => {
    written += batch.puts.records.byteLength;
    return batch;
  };
  disk.holding = true;
  const burst = Buffer.concat(range(50).map(() => frame("SEND", { destination: "/queue/large", ...LARGE_HEADERS })));
  for (const _ of range(40)) {
    const socket = await connect();
    socket.write(burst);
    await settle(2);
    socket.destroy();
  }
  disk.heal();
  await settle();
  await assertServing();
  assert.ok(written > MIB && written <= 2 * BUDGET, `${written} bytes waited for the disk`);
});

test("others are served in the middle of a read that fans out widely, and no reader loses an event", async (t) => {
  const server = await startTestServer(t, { port: "off" });
  const sockets = range(42).map(() => new MemorySocket(server));
  const [publisher, bystander, ...readers] = await Promise.all(sockets.map(({ client }) => client.handshake()));
  for (const reader of readers) await reader.subscribe("/topic/wide");
  const { deliver } = server.monitor.counters.operations;
  publisher.raw(Buffer.concat(range(1000).map(() => frame("SEND", { destination: "/topic/wide" }, "x".repeat(500)))));
  // A pause of the process can make the publisher look heavy already, and then it waits a turn.
  for (let turn = 0; turn < 100 && deliver.success === 0; turn++) await settle(1);
  await bystander.sync();
  assert.ok(deliver.success > 0 && deliver.success < 40_000, `${deliver.success} were delivered first`);
  await publisher.sync();
  for (const reader of readers) await reader.until(() => reader.frames.length === 1000, "every event");
});
