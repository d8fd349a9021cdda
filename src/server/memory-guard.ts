import { totalmem } from "node:os";
import process from "node:process";
import type { Runtime } from "./runtime.ts";

/** How far resident memory may grow between two collections, as a part of the budget, and at most. */
const SLACK_SHARE = 1 / 8;
const MOST_SLACK_BYTES = 64 * 1024 * 1024;
/** Below this, memory is never worth a pause. */
const FLOOR_BYTES = 256 * 1024 * 1024;

/** The runtime, garbage and the copies of a large message take the rest of a container's memory. */
const BUDGET_SHARE = 1 / 4;

/** The memory that the container, or else the machine, has for this process. */
export function containerMemoryLimit(): number {
  return Math.min(process.constrainedMemory() || Number.POSITIVE_INFINITY, totalmem());
}

export function budgetWithin(memoryLimit: number, wantedBytes: number): number {
  return Math.min(Math.floor(memoryLimit * BUDGET_SHARE), wantedBytes);
}

/**
 * Buffers that the budget has let go stay resident until the collector runs, and by itself it lets memory double first.
 * The returned check runs it early, once the process is larger than the budget.
 */
export function memoryGuard(budgetBytes: number, runtime: Runtime): () => void {
  const lowestThreshold = Math.max(budgetBytes, FLOOR_BYTES);
  const slack = Math.min(budgetBytes * SLACK_SHARE, MOST_SLACK_BYTES);
  let afterCollecting = 0;
  return () => {
    const resident = process.memoryUsage.rss();
    afterCollecting = Math.min(afterCollecting, resident);
    if (resident < Math.max(lowestThreshold, afterCollecting + slack)) return;
    runtime.collectGarbage();
    afterCollecting = process.memoryUsage.rss();
  };
}
