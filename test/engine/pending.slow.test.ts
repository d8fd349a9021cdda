// Events for many queues, whose entries are written later. Nobody must be able to tell.

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import type { Broker } from "../../src/broker/broker.ts";
import { purge } from "../../src/broker/management/channel-manager.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { rewriteBackup } from "../../src/embedded/storage/file/backup/rewrite.ts";
import { databaseFileIn } from "../../src/embedded/storage/file/data-folder.ts";
import { repairData } from "../../src/embedded/storage/file/repair/repair.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { consume, enqueue, message, numbers, publishAll, publishEvent, textOf } from "../broker/support.ts";
import { FaultyDisk, FULL } from "../faults/faulty-disk.ts";
import { randomFrom, range, SEED } from "../faults/support.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { assertNoMessagesIn, rowsIn } from "./tables.ts";

const PAGE = { limit: 1000, maxBytes: 2 ** 20 };

async function start(t: TestContext, database: Database) {
  const disk = new FaultyDisk(database, true);
  const server = await startTestServer(t, { port: "off" }, { storage: disk, clock: new FakeClock() });
  return { server, broker: server.broker, disk };
}

async function startWith(t: TestContext, count: number) {
  const database = await Database.open(":memory:");
  cleanUp(t, () => database.close());
  const started = await start(t, database);
  const queues = range(count).map((index) => `q${index}`);
  await Promise.all(queues.map((queue) => bind(started.broker, queue)));
  return { ...started, database, queues };
}

function bind(broker: Broker, queue: string) {
  return broker.declarations.declare(queue, { lifetime: "kept", bindings: [{ topic: "t", reader: "" }] });
}

async function take(broker: Broker, queue: string, count: number) {
  const consumer = consume(broker, queue, count);
  const deliveries = await consumer.take(count);
  consumer.close();
  return deliveries;
}

test("queues with pending entries behave as any other, through crashes, removals and a failing disk", async (t) => {
  let { server, broker, disk, database, queues } = await startWith(t, 48);
  const random = randomFrom(SEED);
  const model = new Map(queues.map((queue) => [queue, [] as string[]]));
  let mostPending = 0;
  for (const step of range(250)) {
    const [queue, other] = [random.pick(queues), random.pick(queues)];
    const [held, text] = [model.get(queue) as string[], `m${step}`];
    const publish = (policy = {}) => {
      for (const each of model.values()) each.push(text);
      return publishEvent(broker, message("t", text), policy);
    };
    const actions = [
      ...Array(8).fill(publish),
      () => publish({ expiresAt: Date.now() + 1e12 }),
      // In one commit, a send to one queue comes between two events.
      () => Promise.all([publish(), held.push("direct") && enqueue(broker, message(queue, "direct")), publish()]),
      async () => {
        const deliveries = held.length > 0 ? await take(broker, queue, random.pick([1, held.length])) : [];
        assert.deepEqual(deliveries.map(textOf), held.splice(0, deliveries.length));
        await Promise.all(deliveries.map(({ lease }) => lease.ack()));
      },
      async () => {
        if (held.length === 0) return;
        const [{ lease }] = await take(broker, queue, 1);
        model.get(other)?.push(held.shift() as string);
        await lease.moveTo(other);
      },
      () => held.splice(0) && purge(broker.channels, "queues", queue),
      () => held.splice(0) && Promise.all([broker.declarations.remove(queue), bind(broker, queue)]),
      async () => {
        await disk.close();
        await server.close();
        ({ server, broker, disk } = await start(t, database));
      },
      async () => {
        disk.failure = FULL;
        await assert.rejects(publishEvent(broker, message("t", "refused")));
        disk.heal();
      },
    ];
    await random.pick(actions)();
    if (step % 10 !== 0) continue;
    // A claim waits for the sweep of a removed queue, but a look does not.
    await Promise.all(queues.map((each) => broker.queues.emptied(each)));
    mostPending = Math.max(mostPending, (await rowsIn(disk, ["pending"])).pending ?? 0);
    const browsed = await broker.channels.browse("queues", other, { after: 0, ...PAGE });
    const found = await broker.channels.find("queues", other, { from: 2 ** 40, backwards: true, ...PAGE });
    assert.deepEqual(browsed.map(textOf), model.get(other));
    assert.deepEqual(found.messages.map((each) => textOf(each.message)).reverse(), model.get(other));
    const [listed] = (await broker.channels.list({ name: other, offset: 0, limit: 1 })).channels;
    assert.deepEqual([listed.depth, listed.firstSequence], [browsed.length, browsed[0]?.sequence ?? null]);
  }
  assert.ok(mostPending > 10, `only ${mostPending} events were ever pending`);
  for (const [queue, held] of model) {
    const deliveries = held.length > 0 ? await take(broker, queue, held.length) : [];
    assert.deepEqual(deliveries.map(textOf), held);
    await Promise.all(deliveries.map(({ lease }) => lease.ack()));
  }
  await assertNoMessagesIn(disk);
});

test("entries do not stay pending for ever", async (t) => {
  const { broker, disk, queues } = await startWith(t, 500);
  for (const first of range(28)) await publishAll(broker, "t", numbers(20, 20 * first + 1));
  const { entries, pending } = await rowsIn(disk, ["entries", "pending"]);
  assert.ok(entries > 20 * 500 && entries < 560 * 500 && pending > 0, `${entries} written, ${pending} pending`);
  for (const queue of [queues[0], queues[499]])
    assert.deepEqual((await take(broker, queue, 560)).map(textOf), numbers(560));
});

test("a backup and a repair have the events whose entries are partly or all pending", async (t) => {
  const { broker, disk, queues } = await startWith(t, 40);
  for (const text of ["1", "2"]) await publishAll(broker, "t", [text]);
  await enqueue(broker, message(queues[0], "direct"));
  await publishAll(broker, "t", ["3"]);
  assert.deepEqual(await rowsIn(disk, ["entries", "pending"]), { entries: 42, pending: 2 });
  const [copy, repaired] = [temporaryFolder(t), temporaryFolder(t)];
  await broker.channels.backup(databaseFileIn(copy));
  await rewriteBackup(databaseFileIn(copy), new AbortController().signal);
  const report = await repairData(databaseFileIn(copy), databaseFileIn(repaired));
  assert.deepEqual(report, { messages: 121, losses: [], notes: [] });
  for (const dataDir of [copy, repaired]) {
    const restored = (await startTestServer(t, { port: "off", dataDir })).broker;
    assert.deepEqual((await take(restored, queues[0], 4)).map(textOf), ["1", "2", "direct", "3"]);
    assert.deepEqual((await take(restored, queues[39], 3)).map(textOf), ["1", "2", "3"]);
  }
});

test("a purge in the commit of the first pending event, after an ACK, spares the other queues' copies", async (t) => {
  const { broker, queues } = await startWith(t, 40);
  await Promise.all([...queues, "other"].map((queue) => enqueue(broker, message(queue, "own"))));
  const [{ lease }] = await take(broker, "other", 1);
  await Promise.all([lease.ack(), publishEvent(broker, message("t", "event")), purge(broker.channels, "queues", "q0")]);
  assert.deepEqual((await take(broker, "q1", 2)).map(textOf), ["own", "event"]);
});

test("a damaged event whose entries are pending costs only itself", async (t) => {
  const dataDir = temporaryFolder(t);
  const first = await startTestServer(t, { port: "off", dataDir });
  await Promise.all(range(40).map((index) => bind(first.broker, `q${index}`)));
  for (const text of numbers(3)) await publishAll(first.broker, "t", [text]);
  await first.close();
  const damage = "UPDATE records SET checksum = checksum + 1 WHERE id = (SELECT min(record) FROM pending)";
  assert.equal(await Sqlite.using(databaseFileIn(dataDir), (sqlite) => sqlite.run(damage)), 1);
  const { broker } = await startTestServer(t, { port: "off", dataDir });
  assert.deepEqual((await broker.channels.browse("queues", "q0", { after: 1, ...PAGE })).map(textOf), ["3"]);
  assert.deepEqual((await take(broker, "q1", 2)).map(textOf), ["1", "3"]);
});
