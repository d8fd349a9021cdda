import { BrokerError } from "../broker/errors.ts";
import { type BrokerTotals, UNKNOWN_TOTALS } from "../broker/management.ts";
import type { AdminOptions } from "./options.ts";

const PATIENCE_MS = 2000;

/** The overview and the metrics matter most when the back end is in trouble, so they never wait long for it. */
export function totalsOf({ broker, outsideClock }: AdminOptions): Promise<BrokerTotals> {
  return new Promise((resolve, reject) => {
    const cancel = outsideClock.after(PATIENCE_MS, () => resolve(UNKNOWN_TOTALS));
    broker.channels
      .totals()
      .then(resolve, (error) => (error instanceof BrokerError ? resolve(UNKNOWN_TOTALS) : reject(error)))
      .finally(cancel);
  });
}
