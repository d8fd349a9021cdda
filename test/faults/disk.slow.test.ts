import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import type { SettingsInput } from "../../src/server/settings.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes } from "../support/queues.ts";
import { cleanUp, sendsTakenUp, startTestServer } from "../support/server.ts";
import { FaultyDisk, FULL, SYNC_FAILED } from "./faulty-disk.ts";
import { reportedDisk } from "./reported-disk.ts";
import { needsStrace } from "./strace.ts";
import { KIB, MIB, range } from "./support.ts";
import { ServerProcess, startWorkload, targetOf } from "./targets.ts";

async function start(t: TestContext, settings: SettingsInput = {}) {
  const disk = await FaultyDisk.open();
  const server = await startTestServer(t, settings, { storage: disk });
  cleanUp(t, () => disk.heal());
  return { disk, server };
}

/** A client whose ACK, sent with no receipt, the disk has just refused. */
async function afterRefusedAck(t: TestContext) {
  const { disk, server } = await start(t);
  const client = await server.connect();
  await client.subscribe("/queue/q", { ack: "client" });
  await client.send("/queue/q", "job");
  const { headers } = await client.message();
  disk.failure = FULL;
  client.write("ACK", { id: headers.ack });
  await eventually(() => disk.refusals > 0, "the commit to fail");
  return { disk, server, client };
}

test("a slow disk makes batches larger", async (t) => {
  const { disk, server } = await start(t);
  disk.delayMs = 50;
  const workload = startWorkload(t, targetOf(server), { queuesOnly: true });
  await eventually(() => disk.commits >= 8, "eight commits");
  assert.ok(workload.checker.counts.confirmed > 80, `${workload.checker}`);
  disk.heal();
  (await workload.drain()).assertClean();
});

test("a sync that does not return holds back its RECEIPT, and neither heart-beats, events nor probes", async (t) => {
  const { disk, server } = await start(t, { heartbeatMs: 50, adminPort: 0 });
  const [producer, other] = [await server.connect({ "heart-beat": "0,50" }), await server.connect()];
  disk.holding = true;
  producer.write("SEND", { destination: "/queue/q", receipt: "kept" }, "job");
  await other.subscribe("/topic/t");
  await other.send("/topic/t", "news");
  assert.equal((await other.message()).text, "news");
  await producer.until(() => producer.beats >= 3, "heart-beats");
  assert.equal((await fetch(`http://127.0.0.1:${server.ports.admin}/ready`)).status, 200);
  assert.deepEqual(producer.frames, []);
  disk.heal();
  await producer.next("RECEIPT");
});

test("a producer that outruns the disk is held back, not buffered", async (t) => {
  const { disk, server } = await start(t);
  const producer = await server.connect();
  disk.delayMs = 20;
  let most = 0;
  disk.tamper = (batch) => {
    most = Math.max(most, server.budget.bytes);
    return batch;
  };
  for (const _ of range(600)) producer.write("SEND", { destination: "/queue/q" }, "x".repeat(60 * KIB));
  await producer.sync();
  assert.ok(most > MIB && most < 12 * MIB, `${most} bytes were buffered`);
});

for (const failure of [FULL, SYNC_FAILED]) {
  test(`"${failure}" gives broker unavailable and no false RECEIPT, and service resumes`, async (t) => {
    const { disk, server } = await start(t);
    const workload = startWorkload(t, targetOf(server));
    for (const round of [1, 2]) {
      await workload.progress();
      disk.failure = failure;
      await eventually(() => (workload.errors.get("broker unavailable") ?? 0) >= 15 * round, "refusals");
      assert.equal(server.broker.available, false);
      disk.heal();
    }
    await workload.progress();
    (await workload.drain()).assertClean();
    assert.deepEqual([...workload.errors.keys()], ["broker unavailable"]);
  });
}

test("the server finds by itself that the disk works again", async (t) => {
  const { disk, server } = await afterRefusedAck(t);
  assert.equal(server.broker.available, false);
  disk.heal();
  await eventually(() => server.broker.available, "the server to be ready");
  assert.equal((await server.broker.channels.totals()).queued, 0);
});

test("no later RECEIPT vouches for an ACK that the disk refused", async (t) => {
  const { disk, client } = await afterRefusedAck(t);
  client.write("DISCONNECT", { receipt: "bye" });
  await eventually(() => client.frames.length > 0 || disk.refusals > 3, "an answer, or further refusals");
  assert.deepEqual(
    client.frames.filter(({ command }) => command !== "ERROR"),
    [],
  );
});

test("a failing disk keeps neither a store subscriber waiting nor the server from stopping", async (t) => {
  const { server } = await afterRefusedAck(t);
  const reader = await server.connect();
  reader.write("SUBSCRIBE", { id: 0, destination: "/topic-store/s", receipt: "live" });
  await reader.error("broker unavailable");
  await server.close();
});

test("a short delay ends on time although its message waited behind a commit", async (t) => {
  const [disk, clock] = [await FaultyDisk.open(), new FakeClock()];
  const server = await startTestServer(t, {}, { storage: disk, clock });
  cleanUp(t, () => disk.heal());
  const [producer, consumer] = [await server.connect(), await server.connect()];
  await consumer.subscribe("/queue/later");
  await assertNothingComes(consumer);
  const { commits } = disk;
  disk.holding = true;
  producer.write("SEND", { destination: "/queue/other" });
  await eventually(() => disk.commits > commits);
  const sent = producer.send("/queue/later", "x", { "x-delay": 100 });
  await eventually(() => sendsTakenUp(server) === 4);
  clock.advance(60);
  disk.heal();
  await sent;
  clock.advance(39);
  await assertNothingComes(consumer);
  clock.advance(1);
  await consumer.message();
});

const BLOCK_SIZES = {
  "a Docker Desktop bind mount": { bsize: MIB, frsize: 4 * KIB },
  "a disk whose blocks really are large": { bsize: 128 * KIB, frsize: 128 * KIB },
};

for (const [what, sizes] of Object.entries(BLOCK_SIZES)) {
  test(`on ${what}, the free space is right and the reserve is kept`, needsStrace, async (t) => {
    const server = await new ServerProcess(t).start(reportedDisk(t, { ...sizes, freeBytes: 65 * MIB }));
    const { data } = JSON.parse(await (await fetch(`${server.admin}/api/overview`)).text());
    assert.equal(data.free_disk_bytes, 65 * MIB);
    const client = await server.connect();
    await client.send("/queue/q", "fits");
    client.write("SEND", { destination: "/queue/q", receipt: "r" }, "x".repeat(MIB));
    assert.match((await client.error("broker unavailable")).text, /disk is full/);
  });
}

test("inside the disk's reserve, an operator's action is still put on record", needsStrace, async (t) => {
  const server = await new ServerProcess(t).start(reportedDisk(t, { bsize: 4096, frsize: 4096, freeBytes: MIB }));
  const client = await server.connect();
  client.write("SEND", { destination: "/queue/q", receipt: "r" });
  await client.error("broker unavailable");
  // A record shares its commit with whatever else comes then, such as the SENDs of producers that keep trying.
  let isOver = false;
  const keepTrying = async () => {
    while (!isOver) {
      const producer = await server.connect();
      producer.write("SEND", { destination: "/queue/q", receipt: "r" });
      await producer.error("broker unavailable");
    }
  };
  const trying = Promise.all(Array.from({ length: 4 }, keepTrying));
  const statuses = new Set();
  for (let count = 0; count < 30; count++)
    statuses.add((await fetch(`${server.admin}/api/channels/queues/q/messages`, { method: "DELETE" })).status);
  isOver = true;
  await trying;
  assert.deepEqual([...statuses], [200]);
  assert.equal((await fetch(`${server.admin}/ready`)).status, 503);
});

test("a repeated UNSUBSCRIBE gets no RECEIPT while the disk still has the durable subscription", async (t) => {
  const { disk, server } = await start(t);
  const durable = { id: "kept", destination: "/topic/t", durable: "true", "auto-delete": "false" };
  const first = await server.connect();
  await first.subscribe(durable.destination, durable);
  disk.failure = FULL;
  for (const client of [first, await server.connect()]) {
    client.write("UNSUBSCRIBE", { ...durable, receipt: "removed" });
    assert.equal((await client.next("ERROR")).headers.message, "broker unavailable");
  }
  disk.heal();
  const last = await server.connect();
  last.write("UNSUBSCRIBE", { ...durable, receipt: "removed" });
  assert.equal((await last.next("RECEIPT")).headers["receipt-id"], "removed");
});
