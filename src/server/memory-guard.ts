import { totalmem } from "node:os";
import process from "node:process";
import { residentBytes } from "../telemetry/resident.ts";
import type { Runtime } from "./runtime.ts";

/** Between two forced collections, resident memory may grow by this part of the budget, up to `MOST_SLACK_BYTES`. */
const SLACK_SHARE = 1 / 8;
const MOST_SLACK_BYTES = 64 * 1024 * 1024;
/** A collection pauses the server, so none is forced while the process is smaller than this. */
const FLOOR_BYTES = 256 * 1024 * 1024;

/**
 * The part of a container's memory that the budget may have. The runtime, garbage and copies of large messages need the
 * rest.
 */
const BUDGET_SHARE = 1 / 4;

/** The memory that the container, or else the machine, has for this process. */
export function containerMemoryLimit(): number {
  return Math.min(process.constrainedMemory() || Number.POSITIVE_INFINITY, totalmem());
}

export function budgetWithin(memoryLimit: number, wantedBytes: number): number {
  return Math.min(Math.floor(memoryLimit * BUDGET_SHARE), wantedBytes);
}

/**
 * Freed buffers stay resident until the garbage collector runs, and the collector may wait until memory has doubled.
 * The returned function forces a collection once the process is larger than the budget.
 */
export function memoryGuard(budgetBytes: number, runtime: Runtime): () => void {
  const lowestThreshold = Math.max(budgetBytes, FLOOR_BYTES);
  const slack = Math.min(budgetBytes * SLACK_SHARE, MOST_SLACK_BYTES);
  let afterCollecting = 0;
  return () => {
    const resident = residentBytes();
    if (resident === null) return;
    afterCollecting = Math.min(afterCollecting, resident);
    if (resident < Math.max(lowestThreshold, afterCollecting + slack)) return;
    runtime.collectGarbage();
    afterCollecting = residentBytes() ?? resident;
  };
}
