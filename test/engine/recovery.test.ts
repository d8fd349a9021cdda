// Crashes, lost storage and units.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Database } from "../../src/embedded/storage/database.ts";
import { DiskReserve } from "../../src/embedded/storage/file/disk-reserve.ts";
import { StorageThread } from "../../src/embedded/storage/thread.ts";
import { consume, enqueue, enqueueAll, failsWith, message } from "../broker/support.ts";
import { FaultyDisk, FULL } from "../faults/faulty-disk.ts";
import { countsIn } from "../support/database.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes, individual, oneAtATime, queuesFileOf } from "../support/queues.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";

const Q = "/queue/q";

for (const how of ["a clean stop", "a crash"]) {
  test(`${how}, again and again, counts against the oldest delivery alone`, async (t) => {
    const database = await Database.open(":memory:");
    for (const run of numbers(7)) {
      const storage = new FaultyDisk(database, true);
      const server = await startTestServer(t, { maxDeliveries: 5 }, { storage });
      const client = await server.connect();
      if (run === "1") await sendAll(client, Q, numbers(50));
      await client.subscribe(Q, individual);
      const left = Number(run) > 5 ? numbers(49, 2) : numbers(50);
      const held = await client.messages(left.length);
      assert.deepEqual(texts(held), left);
      assert.ok(held.every(({ headers }) => (headers["stompgate-deliveries"] ?? "1") === run));
      await client.send("/queue/barrier");
      assert.equal((await server.broker.channels.totals()).deadLetters, 50 - left.length);
      if (how === "a crash") await storage.close();
      await server.close();
    }
    await database.close();
  });
}

for (const [held, readAhead] of [
  [4, 9],
  [9, 4],
]) {
  test(`a crash does not count against a job of priority ${readAhead} that was only read ahead`, async (t) => {
    const database = await Database.open(":memory:");
    const storage = new FaultyDisk(database, true);
    const before = await startTestServer(t, { maxDeliveries: 1 }, { storage });
    const client = await before.connect();
    await client.subscribe(Q, oneAtATime);
    await client.send(Q, "first");
    if (held > readAhead) await client.send(Q, "innocent", { "stompgate-priority": readAhead });
    await client.send(Q, "held", { "stompgate-priority": held });
    await client.ack(await client.message());
    assert.equal((await client.message()).text, "held");
    if (held < readAhead) await client.send(Q, "innocent", { "stompgate-priority": readAhead });
    await assertNothingComes(client);
    await storage.close();
    await before.close();
    const after = await (
      await startTestServer(t, { maxDeliveries: 1 }, { storage: new FaultyDisk(database) })
    ).connect();
    await after.subscribe(Q);
    await after.until(() => texts(after.frames).includes("innocent"), "the innocent job");
  });
}

test("a storage thread that dies is started again, and nothing is lost", async (t) => {
  const storage = await StorageThread.open(temporaryFolder(t));
  const log: string[] = [];
  const server = await startTestServer(t, { logLevel: "info" }, { storage, writeLog: (line) => void log.push(line) });
  const [worker, bystander] = [await server.connect(), await server.connect()];
  await sendAll(worker, Q, numbers(3));
  await worker.subscribe(Q, individual);
  await worker.ack((await worker.messages(3))[0]);
  void storage.worker.terminate();
  assert.match((await worker.error("broker unavailable")).text, /was interrupted/);
  await bystander.send(Q, "4");
  await bystander.subscribe(Q);
  assert.deepEqual(
    (await bystander.messages(3)).map(({ text, headers }) => `${text} ${headers.redelivered}`),
    ["2 true", "3 true", "4 undefined"],
  );
  await eventually(() => /starting again.*works again/s.test(log.join("\n")), "the log to say so");
});

test("a throw in the commit loop costs its consumers their connections, and no message", async (t) => {
  const server = await startTestServer(t);
  const client = await server.connect();
  await client.send(Q, "job");
  let failure: Error | undefined;
  server.broker.subscribeToQueue("q", {
    credit: () => 1,
    deliver: () => assert.fail("a bug of ours"),
    fail: (error) => {
      failure = error;
    },
  });
  await eventually(() => failure);
  await client.subscribe(Q);
  assert.equal((await client.message()).text, "job");
});

test("storage that cannot be brought back is reported, and fails the health probe", async (t) => {
  const [storage, clock] = [await FaultyDisk.open(), new FakeClock()];
  const server = await startTestServer(t, { adminPort: 0 }, { storage, clock });
  const health = async () => (await fetch(`http://127.0.0.1:${server.ports.admin}/health`)).status;
  assert.equal(await health(), 200);
  let lost: Error | undefined;
  void server.lost.then((error) => {
    lost = error;
  });
  storage.lose(true);
  await eventually(() => {
    clock.advance(250);
    return lost;
  });
  assert.match(String(lost), /cannot be brought back: disk I\/O error/);
  assert.equal(await health(), 503);
  await assert.rejects((await server.connect()).send(Q, "job"), /broker unavailable/);
});

test("a unit that is refused takes nothing and sends nothing, and its message comes again", async (t) => {
  const storage = await FaultyDisk.open();
  const queuesFile = queuesFileOf(t, [{ queue: "full", maxLength: 1 }]);
  const broker = (await startTestServer(t, { queuesFile, storeMaxBytes: 1024 * 1024 }, { storage })).broker;
  await Promise.all(["in", "full"].map((queue) => enqueueAll(broker, queue, ["job"])));
  const consumer = consume(broker, "in");
  const forward = async (to: string, beforeCommit = () => {}, body = "done") => {
    const { lease } = await consumer.next();
    beforeCommit();
    const sends = [
      { pattern: "store", message: message("log", body) },
      { pattern: "queues", message: message(to, "result") },
    ] as const;
    await broker.sendTogether(sends.toReversed(), [{ lease, verdict: "ack" }]).confirmation;
  };
  await assert.rejects(forward("full"), failsWith("queue full"));
  await assert.rejects(forward("out", undefined, "x".repeat(2 * 1024 * 1024)), failsWith("too large"));
  await assert.rejects(
    forward("out", () => Object.assign(storage, { failure: FULL })),
    failsWith("unavailable"),
  );
  storage.heal();
  assert.deepEqual(await countsIn(broker), { queued: 2, deadLetters: 0, stored: 0 });
  await forward("out");
  assert.deepEqual(await countsIn(broker), { queued: 2, deadLetters: 0, stored: 1 });
  assert.deepEqual(
    consumer.all.map(({ deliveries, failures }) => [deliveries, failures]),
    [
      [1, 0],
      [2, 0],
      [3, 0],
      [4, 0],
    ],
  );
});

test("on a nearly full disk, a transaction that only acknowledges is done beside a message that is refused", async (t) => {
  const { broker } = await startTestServer(t, {}, { storage: await FaultyDisk.open(temporaryFolder(t)) });
  await enqueueAll(broker, "q", ["job"]);
  const { lease } = await consume(broker, "q").next();
  const { take } = DiskReserve.prototype;
  DiskReserve.prototype.take = () => false;
  cleanUp(t, () => Object.assign(DiskReserve.prototype, { take }));
  const refused = assert.rejects(enqueue(broker, message("q", "more")), failsWith("unavailable"));
  await Promise.all([broker.sendTogether([], [{ lease, verdict: "ack" }]).confirmation, refused]);
  assert.equal((await broker.channels.totals()).queued, 0);
});

test("on a nearly full disk, a message in flight is still not replaced by an event", async (t) => {
  const disk = await FaultyDisk.open(temporaryFolder(t));
  const { broker } = await startTestServer(t, {}, { storage: disk });
  await enqueue(broker, message("q", "held"));
  const { sequence } = await consume(broker, "q").next();
  const { take } = DiskReserve.prototype;
  DiskReserve.prototype.take = () => false;
  cleanUp(t, () => Object.assign(DiskReserve.prototype, { take }));
  const sent = enqueue(broker, message("other", "in the same commit"));
  const replaced = broker.replace("q", sequence, { pattern: "events", message: message("t", "edited") });
  await assert.rejects(sent, { failure: "unavailable" });
  await assert.rejects(replaced, { failure: "removed" });
});

test("a store subscription that is closed before it is live gets its answer although the storage is lost", async (t) => {
  const disk = await FaultyDisk.open();
  const { broker } = await startTestServer(t, { port: "off" }, { storage: disk });
  const receiver = { credit: () => 0, deliver() {}, fail() {} };
  const subscription = broker.subscribeToStore("log", "", { from: "first" }, receiver);
  let answer: unknown;
  subscription.live?.catch((error) => (answer = error));
  subscription.close();
  disk.lose();
  await eventually(() => answer, "the refusal", 5000);
  assert.match(String(answer), /storage was interrupted/);
});
