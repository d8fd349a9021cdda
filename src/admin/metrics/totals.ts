import { BrokerError } from "../../broker/errors.ts";
import { type BrokerTotals, UNKNOWN_TOTALS } from "../../broker/management/channel-manager.ts";
import { withTimeout } from "../../broker/primitives/timers.ts";
import type { AdminOptions } from "../options.ts";

const PATIENCE_MS = 2000;

export function takesMessages({ broker, group }: AdminOptions): boolean {
  return broker.available && group?.isActive !== false;
}

/** The overview and the metrics matter most when the back end is in trouble, so they never wait long for it. */
export function totalsOf({ broker, outsideClock, group }: AdminOptions): Promise<BrokerTotals> {
  if (group?.isActive === false) return Promise.resolve(UNKNOWN_TOTALS);
  const tooLate = (): BrokerError => new BrokerError("timeout", "The back end gave no totals in time.");
  return withTimeout(outsideClock, PATIENCE_MS, broker.channels.totals(), tooLate).catch((error: unknown) => {
    if (error instanceof BrokerError) return UNKNOWN_TOTALS;
    throw error;
  });
}
