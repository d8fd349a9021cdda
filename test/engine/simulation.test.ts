import assert from "node:assert/strict";
import { test } from "node:test";
import { SEED } from "../faults/support.ts";
import { simulateEngine } from "./simulation.ts";

test("a short run of random sends, answers, leavers, disk faults and crashes keeps to the model", async () => {
  const totals = await simulateEngine(SEED, 2, 400);
  assert.ok(Object.values(totals).every(Boolean), "the runs did next to nothing");
});
