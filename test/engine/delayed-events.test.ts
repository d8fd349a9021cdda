import assert from "node:assert/strict";
import { test } from "node:test";
import type { Broker } from "../../src/broker/broker.ts";
import { channelProblem, DELAYED_EVENTS } from "../../src/broker/channel.ts";
import { Tags } from "../../src/broker/tags.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { StorageLost } from "../../src/embedded/storage/storage.ts";
import { consume, failsWith, listen, message, numbers, publishEvent, replay, storeEvent } from "../broker/support.ts";
import { FaultyDisk, FULL } from "../faults/faulty-disk.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { brokerWith, settle, textsIn } from "./support.ts";

const bind = (broker: Broker, queue: string, topic = "t") =>
  broker.declarations.declare(queue, { lifetime: "kept", bindings: [{ topic, reader: "" }] });

const delay = (broker: Broker, texts: string[], deliverAt: number) =>
  Promise.all(texts.map((text) => publishEvent(broker, message("t", text), { deliverAt })));

const listed = async (broker: Broker) =>
  (await broker.channels.list({ name: DELAYED_EVENTS, offset: 0, limit: 1 })).channels[0];

test("a delayed event goes, whole, to the subscribers and bound queues that exist when it is due", async (t) => {
  const { broker, clock, pass } = await brokerWith(t);
  await publishEvent(broker, message("t", "plain"));
  assert.equal(await listed(broker), undefined);
  const gone = listen(broker, "t");
  const sent = message("t", "later", { tags: Tags.from({ a: "b" }), metadata: "m", isText: true });
  const policy = { expiresAt: clock.now() + 9000, priority: 7, group: "g", expiresTo: "x" };
  await broker.sendTogether(
    [{ pattern: "events", message: sent, policy: { ...policy, deliverAt: clock.now() + 1000 } }],
    [],
  ).confirmation;
  await pass(999);
  assert.equal((await listed(broker))?.delayed, 1);
  gone.close();
  const live = listen(broker, ">");
  await bind(broker, "bound");
  await pass(10);
  assert.deepEqual([gone.texts, live.texts], [[], ["later"]]);
  const { channel, tags, metadata, isText, topic } = await live.next();
  assert.deepEqual([channel, [...tags], metadata, isText, topic], ["t", [["a", "b"]], "m", true, undefined]);
  const [copy] = (await broker.channels.find("queues", "bound", { from: 0, limit: 9 })).messages;
  assert.ok("policy" in copy.message && copy.state === "waiting");
  const { expiresAt, priority, group, expiresTo } = copy.message.policy;
  assert.deepEqual({ expiresAt, priority, group, expiresTo }, policy);
  assert.equal((await listed(broker))?.depth, 0);
});

test("a burst goes out in the order sent, whatever its priorities, a round at a time", async (t) => {
  const storage = await FaultyDisk.open();
  const { broker, clock } = await brokerWith(t, [], storage);
  const live = listen(broker, "t");
  const deliverAt = clock.now() + 1000;
  const texts = numbers(5000);
  await Promise.all(
    texts.map((text, index) =>
      publishEvent(broker, message("t", text), { deliverAt, priority: index % 10, group: "g" }),
    ),
  );
  await bind(broker, "bound");
  let largest = 0;
  storage.tamper = (batch) => {
    for (const { first, end } of batch.units) largest = Math.max(largest, end - first);
    return batch;
  };
  await settle(broker);
  clock.advance(1000);
  assert.deepEqual(await live.takeTexts(5000), texts);
  assert.ok(largest > 1 && largest <= 512);
});

test("an event that has expired when it is due is dropped and counted", async (t) => {
  const { broker, clock, pass } = await brokerWith(t);
  const live = listen(broker, "t");
  const at = clock.now();
  await publishEvent(broker, message("t", "stale"), { deliverAt: at + 1000, expiresAt: at + 1000, expiresTo: "" });
  await pass(3000);
  assert.deepEqual([live.texts, broker.counters.expired, broker.counters.deadLettered], [[], 1, 0]);
});

test("a delayed store message gets its sequence when it is due", async (t) => {
  const { broker, clock, pass } = await brokerWith(t);
  await storeEvent(broker, message("s", "later"), { deliverAt: clock.now() + 1000 });
  await storeEvent(broker, message("s", "now"));
  await pass(1000);
  assert.deepEqual(await replay(broker, "s", { from: "first" }).takeTexts(2), ["now", "later"]);
});

test("no name, wildcard or rule reaches waiting events, and a full bound queue takes them", async (t) => {
  const rules = [
    { queue: "full", maxLength: 1 },
    { queue: "_stompgate.>", maxLength: 1, ttlMs: 1, onOverflow: "discard" },
  ];
  const { broker, clock, pass } = await brokerWith(t, rules);
  assert.ok(channelProblem(DELAYED_EVENTS, true));
  const wildcards = [">", "_stompgate.>", "_stompgate.*"].map((filter) => consume(broker, filter, 1000));
  const live = listen(broker, "t");
  await delay(broker, numbers(3), clock.now() + 1000);
  await bind(broker, "full");
  await pass(1000);
  assert.deepEqual([live.texts, await textsIn(broker, "full")], [numbers(3), numbers(3)]);
  assert.ok(wildcards.every(({ all }) => all.every(({ channel }) => channel !== DELAYED_EVENTS)));
  await assert.rejects(publishEvent(broker, message("t", "plain")), failsWith("queue full"));
});

test("events outlast crashes, and wait after a start for subscribers to reconnect", async (t) => {
  const [database, clock] = [await Database.open(":memory:"), new FakeClock()];
  for (const run of [1, 2, 3]) {
    const storage = new FaultyDisk(database, true);
    const { server, broker, pass } = await brokerWith(t, [], storage, clock);
    if (run === 1) {
      await bind(broker, "bound");
      await delay(broker, numbers(3), clock.now() + 1000);
    } else {
      await pass(4900);
      const live = listen(broker, "t");
      await pass(100);
      assert.deepEqual([live.texts, await textsIn(broker, "bound")], [run === 2 ? numbers(3) : [], numbers(3)]);
    }
    await storage.close();
    await server.close();
    clock.advance(2000);
  }
  await database.close();
});

for (const fault of ["fails", "is lost"]) {
  test(`events go out once, in order, though the storage ${fault} as they are published`, async (t) => {
    const storage = await FaultyDisk.open();
    const { broker, clock, pass } = await brokerWith(t, [], storage);
    const live = listen(broker, "t");
    await bind(broker, "bound");
    await delay(broker, numbers(3), clock.now() + 1000);
    let faults = 0;
    storage.tamper = (batch) => {
      if (batch.units.length === 0 || faults++ > 0) return batch;
      if (fault === "fails") throw new Error(FULL);
      throw new StorageLost("the storage thread has stopped");
    };
    await pass(1000);
    assert.deepEqual([faults, live.texts], [1, []]);
    await eventually(() => pass(1000).then(() => live.all.length > 0));
    assert.deepEqual([live.texts, await textsIn(broker, "bound")], [numbers(3), numbers(3)]);
  });
}

test("an operator can publish a waiting event early, or discard it", async (t) => {
  const { broker, clock, pass } = await brokerWith(t);
  const live = listen(broker, "t");
  await delay(broker, numbers(2), clock.now() + 1000);
  await broker.channels.act("queues", DELAYED_EVENTS, { kind: "deliver now" }, [2]);
  await broker.channels.act("queues", DELAYED_EVENTS, { kind: "discard" }, [1]);
  await pass(2000);
  assert.deepEqual(live.texts, ["2"]);
});
