// Shares are counted in messages, bytes and commits. The benchmark has the waits that follow from them.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import type { SettingsInput } from "../../src/server/settings.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { individual } from "../support/queues.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import { frame, type StompClient } from "../support/stomp-client.ts";
import { numbers, texts } from "../support/wire.ts";
import { FaultyDisk } from "./faulty-disk.ts";
import { MemorySocket, settle } from "./memory-socket.ts";
import { KIB, MIB, range } from "./support.ts";

async function start(t: TestContext, settings: SettingsInput = {}) {
  const disk = await FaultyDisk.open();
  const server = await startTestServer(t, { port: "off", ...settings }, { clock: new FakeClock(), storage: disk });
  cleanUp(t, () => disk.heal());
  const connect = async () => {
    const socket = new MemorySocket(server);
    cleanUp(t, () => socket.destroy());
    await socket.client.handshake();
    return socket;
  };
  const crowd = async (count: number, destination: string, headers = {}) => {
    const sockets = await Promise.all(range(count).map(connect));
    await Promise.all(sockets.map(({ client }) => client.subscribe(destination, headers)));
    return sockets;
  };
  return { disk, server, connect, crowd, client: (await connect()).client };
}

/** Numbered from 1, in one read. */
function burst(client: StompClient, destination: string, count: number, size: number) {
  client.raw(Buffer.concat(numbers(count).map((text) => frame("SEND", { destination }, text.padEnd(size)))));
  return client.sync();
}

const trimmed = (frames: { text: string }[]) => texts(frames).map((text) => text.trim());

test("an event that waits for many readers counts once, and each gets it in order", async (t) => {
  const { server, client, crowd } = await start(t, { maxBufferedBytes: 8 * MIB });
  const readers = await crowd(30, "/topic/wide");
  const subscribed = server.budget.bytes;
  for (const reader of readers) reader.stalled = true;
  await burst(client, "/topic/wide", 500, 4 * KIB);
  assert.equal(server.monitor.counters.droppedEvents, 0);
  assert.ok(server.budget.bytes < 4 * MIB, `${server.budget.bytes} bytes hold 2 MiB of events`);
  for (const reader of readers) reader.unstall();
  for (const { client } of readers) assert.deepEqual(trimmed(await client.messages(500)), numbers(500));
  await eventually(() => server.budget.bytes < subscribed + 30 * KIB);
});

test("past the budget, events are dropped before any reader is evicted, and one that keeps up loses none", async (t) => {
  const { server, client, crowd } = await start(t, { maxBufferedBytes: 4 * MIB });
  const [quick, ...slow] = await crowd(30, "/topic/wide");
  for (const reader of slow) reader.stalled = true;
  for (const _ of range(6)) {
    await burst(client, "/topic/wide", 250, 4 * KIB);
    assert.deepEqual(trimmed(await quick.client.messages(250)), numbers(250));
    assert.ok(server.budget.bytes <= 4 * MIB);
  }
  assert.ok(server.monitor.counters.droppedEvents > 0);
  assert.deepEqual(server.sessions.closed, []);
});

test("others are served while a commit goes out to a crowd of store subscribers", async (t) => {
  const { server, client, crowd } = await start(t);
  const readers = await crowd(60, "/topic-store/wide");
  const { deliver } = server.monitor.counters.operations;
  await burst(client, "/topic-store/wide", 200, 2 * KIB);
  await settle(1);
  await client.sync();
  assert.ok(deliver.success < 60 * 200, "all was delivered in one turn");
  for (const { client } of readers) assert.deepEqual(trimmed(await client.messages(200)), numbers(200));
});

test("on a busy server, a crowd's events to a crowd wait their turn, in order, while a bystander does not", async (t) => {
  const { server, client, connect, crowd } = await start(t);
  const readers = await crowd(40, "/topic/wide");
  const publishers = await Promise.all(range(40).map(connect));
  const { deliver } = server.monitor.counters.operations;
  await client.subscribe("/topic/own");
  server.sessions.services.scheduler.outputBytes += 64 * MIB;
  const sent = publishers.map(({ client }, id) => {
    client.raw(Buffer.concat(numbers(3).map((text) => frame("SEND", { destination: "/topic/wide", id }, text))));
    return client.sync();
  });
  client.write("SEND", { destination: "/topic/own" });
  await client.message();
  assert.equal(deliver.success, 1);
  await Promise.all(sent);
  const frames = await readers[0].client.messages(40 * 3);
  for (const id of range(40))
    assert.deepEqual(texts(frames.filter(({ headers }) => headers.id === `${id}`)), numbers(3));
});

test("a stalled reader's subscriptions each keep their own allowance of events, in the order of sending", async (t) => {
  const { server, client, connect } = await start(t, { subBuffSize: 3 });
  const reader = await connect();
  for (const id of ["a", "b"]) await reader.client.subscribe(`/topic/${id}`, { id });
  reader.stalled = true;
  await client.send("/topic/a", "x".repeat(17 * MIB));
  for (const text of numbers(5)) for (const id of ["a", "b"]) await client.send(`/topic/${id}`, id + text);
  assert.equal(server.monitor.counters.droppedEvents, 4);
  reader.unstall();
  assert.deepEqual(texts((await reader.client.messages(7)).slice(1)), ["a1", "b1", "a2", "b2", "a3", "b3"]);
});

test("a slow connection that replays many channels reads each byte less than twice", async (t) => {
  const { disk, client, connect } = await start(t);
  for (const id of range(40)) await burst(client, `/topic-store/s${id}`, 50, 16 * KIB);
  const reader = await connect();
  reader.stalled = true;
  for (const id of range(40))
    reader.client.write("SUBSCRIBE", { id, destination: `/topic-store/s${id}`, "start-from": "first" });
  // One write at a time, with the server idle in between.
  for (let received = 0; received < 40 * 50; received += reader.client.frames.splice(0).length) {
    await settle(3);
    reader.takeOneWrite();
  }
  assert.ok(disk.bytesRead < 2 * 40 * 50 * 16 * KIB, `${disk.bytesRead} bytes were read`);
});

test("a commit reads for a bounded number of replays", async (t) => {
  const { disk, client, connect } = await start(t);
  await burst(client, "/topic-store/s", 20, KIB);
  let mostPages = 0;
  disk.tamper = (batch) => {
    mostPages = Math.max(mostPages, batch.reads.filter(({ kind }) => kind === "page").length);
    return batch;
  };
  const { client: reader } = await connect();
  const subscribe = (id: number) => frame("SUBSCRIBE", { id, destination: "/topic-store/s", "start-from": "first" });
  reader.raw(Buffer.concat(range(300).map(subscribe)));
  await reader.messages(300 * 20);
  assert.ok(mostPages > 1 && mostPages <= 64, `${mostPages} pages in one commit`);
});

test("queues of large jobs with slow consumers do not slow another queue", async (t) => {
  const { disk, client, connect } = await start(t);
  const commitsToDrain = async (destination: string) => {
    await burst(client, destination, 2000, 256);
    const [{ client: worker }, before] = [await connect(), disk.commits];
    await worker.subscribe(destination, { ...individual, "prefetch-count": 100 });
    for (const _ of range(2000)) worker.write("ACK", { id: (await worker.message()).headers.ack });
    await worker.sync();
    return disk.commits - before;
  };
  const alone = await commitsToDrain("/queue/first");
  for (const id of range(20)) {
    await burst(client, `/queue/large${id}`, 33, MIB / 4);
    await (await connect()).client.subscribe(`/queue/large${id}`, { ...individual, "prefetch-count": 16 });
  }
  const beside = await commitsToDrain("/queue/second");
  assert.ok(beside <= 1.2 * alone, `${beside} commits, against ${alone} alone`);
});

test("producers that ask for no receipts put a bounded amount ahead of anyone's receipt", async (t) => {
  const { disk, client, connect } = await start(t);
  let largest = 0;
  disk.tamper = (batch) => {
    largest = Math.max(largest, batch.puts.records.byteLength);
    return batch;
  };
  const producers = await Promise.all(range(8).map(connect));
  let finished = 0;
  const floods = producers.map(({ client }) => burst(client, "/queue/flood", 1000, 4 * KIB).then(() => finished++));
  await settle(2);
  await client.send("/queue/other");
  assert.equal(finished, 0);
  await Promise.all(floods);
  assert.ok(largest <= 8 * MIB, `${largest} bytes in one commit`);
});

test("queues that have had to give back what they read ahead do not read it again and again", async (t) => {
  const { disk, client, connect } = await start(t);
  for (const id of range(600)) await burst(client, `/queue/q${id}`, 4, 60 * KIB);
  for (const id of range(600)) {
    const { client: worker } = await connect();
    await worker.subscribe(`/queue/q${id}`, { ...individual, "prefetch-count": 2 });
    await worker.messages(2);
  }
  await settle(20);
  const { commits } = disk;
  await settle(20);
  assert.equal(disk.commits, commits);
});
