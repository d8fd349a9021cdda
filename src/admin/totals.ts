import { BrokerError } from "../broker/errors.ts";
import type { BrokerTotals } from "../broker/management.ts";
import type { AdminOptions } from "./options.ts";

const UNKNOWN: BrokerTotals = {
  queued: null,
  deadLetters: null,
  stored: null,
  delayed: null,
  dataBytes: null,
  freeDiskBytes: null,
};
const PATIENCE_MS = 2000;

/** The overview and the metrics matter most when the back end is in trouble, so they never wait long for it. */
export function totalsOf({ broker, outsideClock }: AdminOptions): Promise<BrokerTotals> {
  return new Promise((resolve, reject) => {
    const cancel = outsideClock.after(PATIENCE_MS, () => resolve(UNKNOWN));
    broker.channels
      .totals()
      .then(resolve, (error) => (error instanceof BrokerError ? resolve(UNKNOWN) : reject(error)))
      .finally(cancel);
  });
}
