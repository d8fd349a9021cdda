import assert from "node:assert/strict";
import { test } from "node:test";
import { Tags } from "../../src/broker/tags.ts";
import { eventually } from "../support/eventually.ts";
import { uniqueName } from "../support/server.ts";
import type { Open } from "./support.ts";
import { ack, consume, enqueue, enqueueAll, message, numbers, textOf } from "./support.ts";

export function queueCases(open: Open) {
  test("a queue delivers a backlog and live traffic in order, once", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    await enqueueAll(broker, channel, numbers(200));
    const consumer = consume(broker, channel, 64, ack);
    await enqueueAll(broker, channel, numbers(100, 201));
    assert.deepEqual(await consumer.takeTexts(300), numbers(300));
    assert.ok(consumer.all.every(({ deliveries }) => deliveries === 1));
  });

  test("a consumer's window fills without acks, and one that acks in turn keeps the order", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    await enqueueAll(broker, channel, numbers(45));
    const consumer = consume(broker, channel, 20);
    const held = await consumer.take(20);
    for (const delivery of held) await ack(delivery);
    for (let left = 25; left > 0; left--) await ack(await consumer.next());
    assert.deepEqual(consumer.texts, numbers(45));
  });

  test("a nack counts as a delivery, a release does not, and an ack is final", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    await enqueueAll(broker, channel, ["job"]);
    const consumer = consume(broker, channel);
    await (await consumer.next()).lease.release();
    await (await consumer.next()).lease.nack();
    const third = await consumer.next();
    assert.deepEqual(
      consumer.all.map(({ deliveries }) => deliveries),
      [1, 1, 2],
    );
    consumer.close();
    await ack(third);
    await enqueueAll(broker, channel, ["next"]);
    assert.deepEqual(await consume(broker, channel).takeTexts(1), ["next"]);
  });

  test("a nack comes back while other deliveries are held, to another consumer if there is one", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    await enqueueAll(broker, channel, numbers(3));
    const first = consume(broker, channel);
    const [, second, third] = await first.take(3);
    await second.lease.nack();
    assert.deepEqual(await first.takeTexts(1), ["2"]);
    const other = consume(broker, channel);
    await third.lease.nack();
    assert.deepEqual(await other.takeTexts(1), ["3"]);
  });

  test("what one consumer leaves behind fills the next one's window", async (t) => {
    const { broker } = await open(t);
    // With a full window, and with room for more.
    const handOver = async (window: number) => {
      const channel = uniqueName();
      await enqueueAll(broker, channel, numbers(10));
      const leaver = consume(broker, channel, window);
      const held = await leaver.take(10);
      leaver.close();
      await Promise.all(held.map(({ lease }, index) => (index % 2 ? lease.nack() : lease.release())));
      assert.deepEqual((await consume(broker, channel).takeTexts(10)).sort(), numbers(10).sort());
    };
    await Promise.all([10, 64].map(handOver));
  });

  test("consumers share a queue, and a stuck one holds only its window", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    const stuck = consume(broker, channel, 1);
    await enqueueAll(broker, channel, ["held"]);
    await stuck.next();
    const workers = [1, 2].map(() => consume(broker, channel, 64, ack));
    await enqueueAll(broker, channel, numbers(40));
    const texts = () => workers.flatMap((worker) => worker.texts);
    await eventually(() => texts().length >= 40);
    assert.deepEqual(texts().sort(), numbers(40).sort());
    assert.deepEqual(
      workers.map(({ all }) => all.length),
      [20, 20],
    );
  });

  test("after its last delivery a message is a dead letter, and stays one", async (t) => {
    const { broker } = await open(t, { maxDeliveries: 2 });
    const channel = uniqueName();
    await enqueue(broker, message(channel, "poison", { tags: Tags.of([["a", "b"]]) }));
    const consumer = consume(broker, channel, 1, ({ lease }) => lease.nack());
    const undertaker = consume(broker, `dlq.${channel}`);
    for (const kind of ["failed", "failed", "rejected", "failed"] as const)
      await (await undertaker.next()).lease.nack({ kind });
    const dead = await undertaker.next();
    assert.deepEqual([textOf(dead), [...dead.tags], dead.death?.origin], ["poison", [["a", "b"]], channel]);
    assert.equal(consumer.all.length, 2);
    assert.equal(broker.counters.deadLettered, 1);
  });

  test("a delivery can be made a dead letter or moved, and a sender can set the rules", async (t) => {
    const { broker } = await open(t);
    const [channel, elsewhere, graveyard] = [1, 2, 3].map(uniqueName);
    const consumer = consume(broker, channel, 1);
    await enqueueAll(broker, channel, ["dead", "moved"]);
    await enqueue(broker, message(channel, "ruled"), { maxDeliveries: 1, deadLetterChannel: graveyard });
    await (await consumer.next()).lease.nack({ kind: "rejected" });
    await (await consumer.next()).lease.moveTo(elsewhere);
    await (await consumer.next()).lease.nack();
    const found = await Promise.all(
      [`dlq.${channel}`, elsewhere, graveyard].map((name) => consume(broker, name).next()),
    );
    assert.deepEqual(found.map(textOf), ["dead", "moved", "ruled"]);
    assert.deepEqual(
      found.map(({ deliveries }) => deliveries),
      [1, 1, 1],
    );
  });

  test("an expired message is counted and not delivered", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    const expiresAt = Date.now() + 5;
    await enqueue(broker, message(channel, "stale"), { expiresAt });
    await enqueue(broker, message(channel, "fresh"), { expiresAt: expiresAt + 86_400_000 });
    await eventually(() => Date.now() > expiresAt);
    const delivery = await consume(broker, channel).next();
    assert.deepEqual([textOf(delivery), [...delivery.tags]], ["fresh", []]);
    assert.equal(broker.counters.expired, 1);
  });

  test("an expired message goes where its sender wished, and a retry keeps the wish", async (t) => {
    const { broker } = await open(t);
    const [channel, named] = [uniqueName(), uniqueName()];
    const expiresAt = Date.now() - 1;
    await enqueue(broker, message(channel, "usual"), { expiresAt, expiresTo: "" });
    await enqueue(broker, message(channel, "named"), { expiresAt, expiresTo: named });
    await enqueue(broker, message(channel, "fresh"), { expiresAt: expiresAt + 86_400_000, expiresTo: named });
    const consumer = consume(broker, channel);
    await (await consumer.next()).lease.nack({ kind: "failed", reason: "busy" });
    const retry = await consumer.next();
    assert.deepEqual([textOf(retry), retry.policy.expiresTo, [...retry.tags]], ["fresh", named, []]);
    for (const [text, queue] of Object.entries({ usual: `dlq.${channel}`, named })) {
      const dead = await consume(broker, queue).next();
      assert.deepEqual([textOf(dead), dead.death?.cause, dead.policy.expiresTo], [text, "expired", undefined]);
    }
  });

  test("a delayed message lets others pass, and does not come early", async (t) => {
    const { broker } = await open(t);
    const channel = uniqueName();
    const deliverAt = Date.now() + 150;
    const consumer = consume(broker, channel, 64, ack);
    await Promise.all([
      enqueue(broker, message(channel, "later"), { deliverAt }),
      enqueueAll(broker, channel, ["now"]),
    ]);
    assert.deepEqual(await consumer.takeTexts(2), ["now", "later"]);
    assert.ok(Date.now() >= deliverAt);
  });
}
