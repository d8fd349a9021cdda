// A sender's wish for what becomes of a message that expires while nobody reads its queue.

import assert from "node:assert/strict";
import { test } from "node:test";
import { enqueue, message } from "../broker/support.ts";
import { brokerWith, textsIn } from "./support.ts";

test("the wish is followed unless a rule sets onExpiry", async (t) => {
  const rules = [
    { queue: "discards", onExpiry: "discard" },
    { queue: "keeps", onExpiry: "dead-letter" },
  ];
  const { broker, clock, pass } = await brokerWith(t, rules);
  const expiresAt = clock.now() + 1000;
  for (const queue of ["plain", "discards", "keeps"])
    for (const expiresTo of [undefined, "", "expired"])
      await enqueue(broker, message(queue, `${queue}:${expiresTo}`), { expiresAt, expiresTo });
  await enqueue(broker, message("plain", new Uint8Array(3 * 2 ** 20)), { expiresAt, expiresTo: "large" });
  await pass(3000);
  assert.deepEqual(await textsIn(broker, "expired"), ["plain:expired"]);
  assert.deepEqual(await textsIn(broker, "dlq.plain"), ["plain:"]);
  assert.deepEqual(await textsIn(broker, "dlq.discards"), []);
  assert.equal((await textsIn(broker, "dlq.keeps")).length, 3);
  assert.equal((await textsIn(broker, "large")).length, 1);
  assert.equal(broker.counters.expired, 10);
});

test("the wish is followed once, so no message goes round", async (t) => {
  const rules = [">", "dlq.>"].map((queue) => ({ queue, ttlMs: 1000 }));
  const { broker, pass } = await brokerWith(t, rules);
  for (const queue of ["q", "expired", "dlq.q"]) await enqueue(broker, message(queue, queue), { expiresTo: "expired" });
  await pass(1000);
  assert.deepEqual([await textsIn(broker, "expired"), await textsIn(broker, "dlq.expired")], [["q"], ["expired"]]);
  await pass(2000);
  for (const queue of ["q", "expired", "dlq.q", "dlq.expired"]) assert.deepEqual(await textsIn(broker, queue), []);
  assert.equal(broker.counters.deadLettered, 2);
});
