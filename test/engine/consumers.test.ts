// Who gets the next message: ranks among consumers, and groups that stay with one.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Broker, Lease, QueueReceiver } from "../../src/broker/broker.ts";
import { Tags } from "../../src/broker/tags.ts";
import { enqueue, enqueueAll, message, numbers, textOf } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { brokerWith, settle } from "./support.ts";

function worker(broker: Broker, window: number, asks: Partial<QueueReceiver> = {}, queue = "q") {
  const texts: string[] = [];
  const held: Lease[] = [];
  const { resume, close } = broker.subscribeToQueue(queue, {
    ...asks,
    credit: () => window - held.length,
    deliver(queued, lease) {
      texts.push(textOf(queued).trimEnd());
      held.push(lease);
    },
    fail() {},
  });
  const ackAll = () => {
    for (const lease of held.splice(0)) void lease.ack();
    resume();
    return settle(broker);
  };
  return { texts, ackAll, close };
}

/** A text such as "a1" is in the group "a". Each has itself as the tag `text`. */
async function send(broker: Broker, ...texts: string[]) {
  const one = (text: string) =>
    enqueue(broker, message("q", text, { tags: Tags.from({ text }) }), { group: /^[a-z]+/.exec(text)?.[0] });
  await Promise.all(texts.map(one));
  await settle(broker);
}

for (const queue of ["q", "q.*"]) {
  test(`on ${queue}, equal ranks share, and a lower rank gets what the higher have no room for`, async (t) => {
    const { broker } = await brokerWith(t);
    const workers = [-1, 0, 5, 5].map((rank) => worker(broker, 2, { rank }, queue));
    await enqueueAll(broker, queue.replace("*", "x"), numbers(7));
    await settle(broker);
    assert.deepEqual(
      workers.map(({ texts }) => texts.join()),
      ["7", "5,6", "1,3", "2,4"],
    );
    await workers[2].ackAll();
    await enqueueAll(broker, queue.replace("*", "x"), ["8"]);
    await settle(broker);
    assert.equal(workers[2].texts.at(-1), "8");
  });
}

test("a higher rank gets all that its selector matches", async (t) => {
  const { broker } = await brokerWith(t);
  const low = worker(broker, 100);
  const high = worker(broker, 12, { rank: 1, selector: "text <> '0'" });
  for (const text of numbers(10)) await send(broker, "0", text);
  await send(broker, "11", "12", "13");
  assert.deepEqual([high.texts, low.texts], [numbers(12), [...Array(10).fill("0"), "13"]]);
});

test("a lower rank does not take what a higher one's read had no bytes left for", async (t) => {
  const { broker } = await brokerWith(t);
  await Promise.all(numbers(40).map((text) => enqueue(broker, message("q", text.padEnd(200_000)))));
  const [low, high] = [worker(broker, 100), worker(broker, 100, { rank: 1, selector: "text IS NULL" })];
  await eventually(() => low.texts.length + high.texts.length === 40);
  assert.deepEqual(high.texts, numbers(40));
});

test("lower ranks wait for a consumer whose socket is about to take its frames, but not for long", async (t) => {
  const { broker, pass } = await brokerWith(t);
  const [low, high] = [worker(broker, 100), worker(broker, 2, { rank: 1, acksOnWrite: true })];
  await send(broker, ...numbers(6));
  await high.ackAll();
  await pass(99);
  assert.deepEqual([high.texts, low.texts], [numbers(4), []]);
  await pass(1);
  assert.deepEqual(low.texts, ["5", "6"]);
});

for (const how of ["exclusive", "single"]) {
  test(`the ${how} consumer is chosen by rank`, async (t) => {
    const { broker } = await brokerWith(t, [{ queue: "q", singleConsumer: how === "single" }]);
    const workers = [0, 1, 2].map((rank) => worker(broker, 9, { rank, exclusive: how === "exclusive" }));
    const [first, next] = how === "exclusive" ? [workers[2], workers[1]] : [workers[0], workers[2]];
    await send(broker, "1");
    await first.ackAll();
    first.close();
    await send(broker, "2");
    assert.deepEqual([first.texts, next.texts], [["1"], ["2"]]);
  });
}

test("a group stays with its keeper, which may hold several of it, until the keeper leaves", async (t) => {
  const { broker } = await brokerWith(t);
  const [one, two] = [1, 2].map(() => worker(broker, 9, { keepsGroups: true }));
  await send(broker, "a1", "b1", "a2");
  await Promise.all([one.ackAll(), two.ackAll()]);
  const higher = worker(broker, 9, { rank: 1 });
  await send(broker, "b2", "a3");
  assert.deepEqual([one.texts, two.texts, higher.texts], [["a1", "a2", "a3"], ["b1", "b2"], []]);
  await one.ackAll();
  one.close();
  await send(broker, "a4");
  assert.deepEqual(higher.texts, ["a4"]);
});

for (const selector of [undefined, "text <> 'x'"]) {
  test(`a full keeper holds up only its own groups, with the selector ${selector}`, async (t) => {
    const { broker } = await brokerWith(t);
    const keeper = worker(broker, 1, { keepsGroups: true, selector });
    for (const text of ["a1", "b1"]) await send(broker, text).then(keeper.ackAll);
    await send(broker, "1");
    const other = worker(broker, 2, { keepsGroups: true });
    await send(broker, "a2", "b2", "a3", "c1", "2", "3");
    assert.deepEqual(other.texts, ["c1", "2"]);
    await keeper.ackAll();
    assert.deepEqual(keeper.texts, ["a1", "b1", "1", "a2"]);
    keeper.close();
    for (const _ of [1, 2, 3]) await keeper.ackAll().then(other.ackAll);
    assert.deepEqual(other.texts.slice(2).sort(), ["3", "a3", "b2"]);
  });
}

test("a slow keeper gets each of its waiting groups in turn, while another consumer is idle", async (t) => {
  const { broker } = await brokerWith(t);
  const keeper = worker(broker, 1, { keepsGroups: true });
  for (const text of ["a1", "b1", "c1"]) await keeper.ackAll().then(() => send(broker, text));
  const idle = worker(broker, 9);
  await send(broker, "a2", "b2", "c2", "a3", "b3");
  for (const _ of numbers(5)) await keeper.ackAll();
  assert.deepEqual([keeper.texts.slice(3), idle.texts], [["a2", "b2", "c2", "a3", "b3"], []]);
});

test("an operator can discard a message that waits for its keeper", async (t) => {
  const { broker } = await brokerWith(t);
  const keeper = worker(broker, 1, { keepsGroups: true });
  await send(broker, "a1").then(keeper.ackAll);
  await send(broker, "1");
  worker(broker, 9);
  await send(broker, "a2");
  assert.deepEqual(await broker.channels.act("queues", "q", { kind: "discard" }), { count: 1, held: 1, skipped: 0 });
});

test("only the 1024 most recent groups are remembered", async (t) => {
  const { broker } = await brokerWith(t);
  const keeper = worker(broker, 2000, { keepsGroups: true });
  const sendTo = (group: string) => enqueue(broker, message("q", group), { group });
  await Promise.all(numbers(1025).map(sendTo));
  await settle(broker).then(keeper.ackAll);
  const higher = worker(broker, 9, { rank: 1 });
  await Promise.all(["1", "2"].map(sendTo));
  await settle(broker);
  assert.deepEqual([higher.texts, keeper.texts.at(-1)], [["1"], "2"]);
});
