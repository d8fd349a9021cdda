import assert from "node:assert/strict";
import { test } from "node:test";
import type { Batch } from "../../src/embedded/storage/storage.ts";
import { SEED } from "../faults/support.ts";
import { type Bug, simulateEngine } from "./simulation.ts";

test("random sends, answers, leavers, disk faults and crashes keep to the model", async () => {
  const totals = await simulateEngine(SEED, 8, 400);
  assert.ok(totals.delivered > 1000 && Object.values(totals).every(Boolean), "the runs did next to nothing");
});

const without = (batch: Batch, kind: string) => batch.settlements.filter((settlement) => settlement.kind !== kind);

const BUGS: Record<string, [Bug, RegExp]> = {
  "a unit whose ACK is applied apart from its sends": [
    (batch) => ({
      ...batch,
      settlements: [...batch.settlements, ...batch.units.flatMap(({ settlements }) => settlements)],
      units: batch.units.map((unit) => ({ ...unit, settlements: [] })),
    }),
    /is lost|is torn|passed/,
  ],
  "a retry that forgets its delay": [
    (batch) => ({
      ...batch,
      settlements: batch.settlements.map((each) =>
        each.kind === "defer" && each.retryAt ? { ...each, retryAt: 1 } : each,
      ),
    }),
    /came early/,
  ],
  "an entry that stays claimed when its consumers have gone": [
    (batch) => ({ ...batch, settlements: without(batch, "release") }),
    /while a consumer has room|passed|never came/,
  ],
  "a claim that forgets its selector": [
    (batch) => ({ ...batch, reads: batch.reads.map((read) => ({ ...read, selector: undefined })) }),
    /does not match/,
  ],
  "a search that misses a kind of message": [
    (batch) => ({
      ...batch,
      reads: batch.reads.map((read) =>
        read.kind === "claim" && read.selector
          ? { ...read, selector: `(${read.selector}) AND colour <> 'green'` }
          : read,
      ),
    }),
    /while a consumer has room|passed/,
  ],
  "a removal that leaves the messages": [
    (batch) => ({ ...batch, settlements: without(batch, "removal") }),
    /should be gone|delayed messages/,
  ],
  "a durable subscription that is not written down": [
    (batch) => ({ ...batch, settlements: without(batch, "declare") }),
    /whether \w+ exists/,
  ],
};

for (const [name, [bug, symptom]] of Object.entries(BUGS)) {
  test(`the simulation catches ${name}, and names the seed`, () =>
    assert.rejects(simulateEngine(1, 30, 400, bug), new RegExp(`seed \\d+, step \\d+: .*(${symptom.source})`)));
}
