import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Scheduler } from "../../src/broker/sharing/scheduler.ts";
import { MIB } from "../faults/support.ts";
import { FakeClock } from "../support/fake-clock.ts";

/** A job of so many steps, each of which costs that many bytes and milliseconds. */
function jobOf(scheduler: Scheduler, steps: number, bytes: number, ms = 0) {
  const progress = { done: 0 };
  const job = scheduler.job((slice) => {
    for (; progress.done < steps && slice.goesOn; progress.done++) {
      scheduler.outputBytes += bytes;
      (scheduler.clock as FakeClock).advance(ms);
    }
    if (progress.done < steps) job.run();
  });
  job.run();
  return progress;
}

for (const [limit, bytes, ms] of [
  ["output", MIB / 4, 0],
  ["time", MIB / 32, 1],
] as const) {
  test(`a turn is bounded by ${limit}, heavy jobs share it equally, and a light one does not wait`, async () => {
    const scheduler = new Scheduler(new FakeClock());
    const jobs = [1, 2, 3].map(() => jobOf(scheduler, 1000, bytes, ms));
    const total = () => jobs.reduce((sum, { done }) => sum + done, 0);
    for (let before = 0; total() < 2000; await setImmediate()) {
      assert.ok((total() - before) * bytes <= 16 * MIB && (total() - before) * ms <= 20, `${total() - before} steps`);
      before = total();
      assert.equal(jobOf(scheduler, 3, 100).done, 3);
    }
    for (const { done } of jobs) assert.ok(done > 600, `one job has done only ${done} of ${total()} steps`);
    while (total() < 3000) await setImmediate();
  });
}
