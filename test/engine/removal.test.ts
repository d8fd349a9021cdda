// Removing queues, and the records that queues share.

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import type { Broker } from "../../src/broker/broker.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { PIECE_BYTES } from "../../src/embedded/storage/storage.ts";
import { ack, consume, enqueue, enqueueAll, message, numbers, publishEvent } from "../broker/support.ts";
import { FaultyDisk, FULL } from "../faults/faulty-disk.ts";
import { bodyOf } from "../support/checker.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import { assertNoMessagesIn, rowsIn } from "./tables.ts";

/** More than one slice of a sweep. */
const BACKLOG = 5000;
const LARGE = bodyOf({ name: "large", size: PIECE_BYTES + 1000 });

const bind = (broker: Broker, queue: string) =>
  broker.declarations.declare(queue, { lifetime: "kept", bindings: [{ topic: "t", reader: "" }] });

async function start(t: TestContext, shared?: Database) {
  const database = shared ?? (await Database.open(":memory:"));
  if (!shared) cleanUp(t, () => database.close());
  const [disk, clock] = [new FaultyDisk(database, true), new FakeClock()];
  const server = await startTestServer(t, {}, { storage: disk, clock });
  const crash = async () => {
    await disk.close();
    await server.close();
    return start(t, database);
  };
  return { broker: server.broker, disk, clock, crash };
}

/** Takes and acknowledges all that the queue has. */
async function drain(broker: Broker, queue: string, consumer = consume(broker, queue, 64, ack)) {
  await enqueue(broker, message(queue, "end"));
  await eventually(() => consumer.texts.includes("end"), "the last message");
  consumer.close();
  await broker.channels.create("events", "barrier");
  return consumer.texts.slice(0, -1);
}

test("a large event is kept once, and outlasts one queue's ACK, another's removal and a crash", async (t) => {
  const before = await start(t);
  for (const queue of ["acks", "goes", "dies", "stays"]) await bind(before.broker, queue);
  await publishEvent(before.broker, message("t", LARGE));
  const tables = ["records", "entries", "large_records"];
  assert.deepEqual(await rowsIn(before.disk, tables), { records: 1, entries: 4, large_records: 1 });
  await ack(await consume(before.broker, "acks").next());
  await (await consume(before.broker, "dies").next()).lease.nack({ kind: "rejected" });
  await before.broker.declarations.remove("goes");
  const { broker, disk } = await before.crash();
  for (const queue of ["stays", "dlq.dies"]) {
    const copy = await consume(broker, queue).next();
    assert.ok(LARGE.equals(copy.body));
    await ack(copy);
  }
  await assertNoMessagesIn(disk);
});

for (const body of [Buffer.from("small"), LARGE]) {
  for (const removed of [["a"], ["b"], ["a", "b"]]) {
    test(`an event of ${body.length} bytes that is not written yet leaves only ${removed}, when removed`, async (t) => {
      const { broker, disk } = await start(t);
      for (const queue of ["a", "b"]) await bind(broker, queue);
      const consumers = ["a", "b"].filter((each) => !removed.includes(each)).map((queue) => consume(broker, queue));
      const published = publishEvent(broker, message("t", body));
      for (const queue of removed) void broker.declarations.remove(queue);
      await Promise.all([published, ...removed.map((queue) => enqueue(broker, message(queue, "later")))]);
      for (const consumer of consumers) {
        const copy = await consumer.next();
        assert.ok(body.equals(copy.body));
        await ack(copy);
      }
      for (const queue of removed) assert.deepEqual(await drain(broker, queue), ["later"]);
      await assertNoMessagesIn(disk);
    });
  }
}

test("a removal takes the backlog and the leases, and a new subscriber gets all that is sent after it", async (t) => {
  const { broker, disk } = await start(t);
  await bind(broker, "q");
  await enqueueAll(broker, "q", numbers(BACKLOG));
  const old = consume(broker, "q", 4);
  const [first, second, third, fourth] = await old.take(4);
  void enqueue(broker, message("q", "unwritten"));
  void broker.declarations.remove("q");
  void bind(broker, "q");
  const fresh = consume(broker, "q", 64, ack);
  const later = numbers(20).map((number) => `later ${number}`);
  for (const text of later) await publishEvent(broker, message("t", text));
  await Promise.all([ack(first), second.lease.nack(), third.lease.release(), fourth.lease.nack({ kind: "rejected" })]);
  assert.equal(old.failure?.failure, "removed");
  assert.deepEqual(await drain(broker, "q", fresh), later);
  await assertNoMessagesIn(disk);
});

for (const fault of ["a crash", "lost storage", "a full disk"]) {
  for (const isMadeAgain of [false, true]) {
    test(`${fault} in a removal keeps the new and not the old${isMadeAgain ? ", in a queue made again" : ""}`, async (t) => {
      let running = await start(t);
      const { broker, disk, clock } = running;
      await bind(broker, "q");
      await enqueueAll(broker, "q", numbers(BACKLOG));
      const leased = await consume(broker, "q", 1).next();
      void broker.declarations.remove("q");
      if (isMadeAgain) void bind(broker, "q");
      await enqueue(broker, message("q", "later"));
      if (fault === "a crash") running = await running.crash();
      else {
        if (fault === "lost storage") disk.lose();
        else disk.failure = FULL;
        await assert.rejects(enqueue(broker, message("q", "refused")));
        void leased.lease.nack();
        disk.heal();
        await eventually(async () => {
          clock.advance(1000);
          return broker.available && (await broker.channels.totals()).queued === 1;
        }, "the sweep to go on");
      }
      assert.equal(running.broker.declarations.of("q") !== undefined, isMadeAgain);
      assert.deepEqual(await drain(running.broker, "q"), ["later"]);
      await assertNoMessagesIn(running.disk);
    });
  }
}

test("a removal whose outcome was lost with the storage spares what was committed with it", async (t) => {
  const { broker, disk } = await start(t);
  await enqueueAll(broker, "q", ["old"]);
  await enqueueAll(broker, "source", ["job"]);
  const { lease } = await consume(broker, "source").next();
  disk.tamper = (batch) => {
    if (batch.units.length > 0) queueMicrotask(() => disk.lose());
    return batch;
  };
  void broker.declarations.remove("q");
  await assert.rejects(
    broker.sendTogether([{ pattern: "queues", message: message("q", "job") }], [{ lease, verdict: "ack" }])
      .confirmation,
  );
  await eventually(() => broker.available);
  void broker.declarations.remove("another");
  assert.deepEqual([await drain(broker, "source"), await drain(broker, "q")], [[], ["job"]]);
});

test("a message of a removed queue cannot be replaced while it waits to be swept", async (t) => {
  const { broker, disk } = await start(t);
  await enqueueAll(broker, "q", numbers(BACKLOG));
  await broker.declarations.remove("q");
  const replaced = broker.replace("q", BACKLOG, { pattern: "queues", message: message("other", "edited") });
  await assert.rejects(replaced, { failure: "removed" });
  assert.deepEqual([await drain(broker, "other"), await drain(broker, "q")], [[], []]);
  await assertNoMessagesIn(disk);
});
