import assert from "node:assert/strict";
import { test } from "node:test";
import { bodyOf, Checker, FAULTS, type Fault, NAME_HEADER, type Value } from "../support/checker.ts";
import { eventually } from "../support/eventually.ts";
import { startTestServer } from "../support/server.ts";
import { FaultyDisk } from "./faulty-disk.ts";
import { startWorkload, targetOf } from "./targets.ts";

const QUEUE = "/queue/q";
const STORE = "/topic-store/s";

/** Three confirmed messages, and the means to deliver them rightly or wrongly. */
function history(destination = QUEUE) {
  const checker = new Checker();
  const values = [1, 2, 3].map(() => checker.send("producer", destination, 300));
  for (const value of values) checker.confirm(value);
  const read = checker.reader(true);
  const deliver = (value: Value, headers = {}, body = bodyOf(value)) => {
    const numbered = destination === STORE && { "kubemq-sequence": String(value.index) };
    read({ headers: { destination, [NAME_HEADER]: value.name, ...numbered, ...headers }, body });
  };
  const consume = (...some: Value[]) => {
    for (const value of some) {
      deliver(value);
      value.consumed = true;
    }
  };
  return { checker, values, deliver, consume };
}

type Plant = (parts: ReturnType<typeof history>) => unknown;
const AGAIN = { redelivered: "true" };

// biome-ignore format: reads as a table
const PLANTS: [Fault, string, string, Plant, stillQueued?: number][] = [
  ["lost", "never delivered", QUEUE, ({ consume, values: [a, , c] }) => consume(a, c)],
  ["lost", "delivered, not acknowledged, and gone", QUEUE, ({ consume, deliver, values: [a, b, c] }) => [consume(a, b), deliver(c)]],
  ["lost", "missing from the end of a replay", STORE, ({ consume, values: [a, b] }) => consume(a, b)],
  ["lost", "a gap in a store's numbers", STORE, ({ consume, deliver, values: [a, b, c] }) => [consume(a, b), deliver(c, { "kubemq-sequence": "4" })]],
  ["stuck", "kept and not delivered", QUEUE, ({ consume, values: [a, b] }) => consume(a, b), 1],
  ["invented", "never sent", QUEUE, ({ consume, deliver, values }) => [consume(...values), deliver({ ...values[0], name: "x" })]],
  ["invented", "sent elsewhere", QUEUE, ({ consume, deliver, values }) => [consume(...values), deliver(values[0], { destination: "/queue/r" })]],
  ["corrupted", "cut short", QUEUE, ({ consume, deliver, values }) => [consume(...values), deliver(values[0], AGAIN, bodyOf(values[0]).subarray(1))]],
  ["corrupted", "another's body", QUEUE, ({ consume, deliver, values }) => [consume(...values), deliver(values[0], AGAIN, bodyOf(values[1]))]],
  ["outOfOrder", "overtaken", QUEUE, ({ consume, values: [a, b, c] }) => consume(a, c, b)],
  ["outOfOrder", "an event that comes twice", "/topic/t", ({ consume, values: [a] }) => consume(a, a)],
  ["unmarked", "repeated with no redelivered header", QUEUE, ({ consume, values }) => consume(...values, values[0])],
  ["resurrected", "back after a confirmed ACK", QUEUE, ({ checker, consume, deliver, values }) => [consume(...values), checker.confirmAck(values[0]), deliver(values[0], AGAIN)]],
  ["invented", "sent in a transaction that was not committed", QUEUE, ({ consume, values }) => [Object.assign(values[0], { withheld: true }), consume(...values)]],
  ["torn", "one of a transaction's messages", QUEUE, ({ checker, consume, values }) => [checker.commit([values[0], checker.send("p", QUEUE, 1)], []), consume(...values)]],
  ["torn", "a transaction's ACK without its message", QUEUE, ({ checker, consume, values }) => [consume(...values), checker.commit([checker.send("p", QUEUE, 1)], [values[0]])]],
];

for (const [fault, what, destination, plant, stillQueued = 0] of PLANTS) {
  test(`the checker sees ${fault}: ${what}`, () => {
    const parts = history(destination);
    plant(parts);
    parts.checker.finish(stillQueued);
    assert.deepEqual(
      FAULTS.filter((each) => parts.checker.faults[each] > 0),
      [fault],
    );
    assert.throws(() => parts.checker.assertClean(), new RegExp(`${fault}: `));
  });
}

test("the checker counts duplicates and allows them, and lets an unconfirmed message vanish", () => {
  const { checker, consume, deliver, values } = history();
  checker.send("producer", QUEUE, 1);
  consume(...values);
  deliver(values[0], AGAIN);
  checker.finish(0);
  checker.assertClean();
  assert.equal(checker.counts.duplicates, 1);
  assert.throws(() => new Checker().assertClean(), /nothing happened/);
});

test("the workload catches a disk that confirms what it did not write", async (t) => {
  const storage = await FaultyDisk.open();
  const workload = startWorkload(t, targetOf(await startTestServer(t, {}, { storage })));
  await workload.progress();
  storage.tamper = (batch) => ({ ...batch, puts: { ...batch.puts, fields: new ArrayBuffer(0) } });
  const enough = workload.checker.counts.confirmed + 300;
  await eventually(() => workload.checker.counts.confirmed > enough, "false receipts");
  await workload.stop();
  storage.tamper = (batch) => batch;
  assert.ok((await workload.drain(300)).faults.lost > 0);
});
