import process from "node:process";
import type { Runtime } from "./runtime.ts";

/** How far resident memory may grow between two collections. */
const SLACK_BYTES = 64 * 1024 * 1024;
/** Below this, memory is never worth a pause. */
const FLOOR_BYTES = 256 * 1024 * 1024;

/**
 * Buffers that the budget has let go stay resident until the collector runs, and by itself it lets memory double first.
 * The returned check runs it early, once the process is larger than the budget.
 */
export function memoryGuard(budgetBytes: number, runtime: Runtime): () => void {
  const lowestThreshold = Math.max(budgetBytes, FLOOR_BYTES);
  let afterCollecting = 0;
  return () => {
    const resident = process.memoryUsage.rss();
    afterCollecting = Math.min(afterCollecting, resident);
    if (resident < Math.max(lowestThreshold, afterCollecting + SLACK_BYTES)) return;
    runtime.collectGarbage();
    afterCollecting = process.memoryUsage.rss();
  };
}
