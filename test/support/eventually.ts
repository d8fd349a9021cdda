import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

/** Waits for a state that no event announces. */
export async function eventually(condition: () => unknown, what = String(condition), patienceMs = 20_000) {
  for (const deadline = performance.now() + patienceMs; !(await condition()); await sleep(2)) {
    assert.ok(performance.now() < deadline, `gave up waiting for ${what}`);
  }
}
