import type { Clock } from "../../broker/clock.ts";
import type { ChannelInfo } from "../../broker/management/channel-manager.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { type Rates, type Reading, ratesBetween } from "../metrics/rates.ts";

/** The shortest and the longest time over which a rate is taken. */
export const MIN_WINDOW_MS = 200;
const MAX_WINDOW_MS = 10_000;
const MAX_CHANNELS = 5000;

type ChannelRates = Omit<Rates, "settle_rate">;

/**
 * The latest reading of each channel that the API has listed. The history cannot give a listing its rates, because
 * the history samples only the busiest and the deepest channels.
 */
export class ChannelLooks {
  readonly #latest = new BoundedMap<string, Reading & { readonly rates: ChannelRates }>(MAX_CHANNELS);
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The rates since the previous look. They are null on a first look at a channel that may be busy: look again shortly. */
  ratesOf(channel: ChannelInfo): ChannelRates {
    const key = `${channel.pattern} ${channel.name}`;
    const now = { at: this.#clock.elapsed(), sent: channel.sent, delivered: channel.delivered };
    const before = this.#latest.get(key);
    if (before && now.at - before.at < MIN_WINDOW_MS) return before.rates;
    const isRecent = before !== undefined && now.at - before.at <= MAX_WINDOW_MS;
    const measured = isRecent ? ratesBetween(before, now) : undefined;
    const assumed = this.#isQuiet(channel) ? 0 : null;
    const rates = { send_rate: measured?.send_rate ?? assumed, deliver_rate: measured?.deliver_rate ?? assumed };
    this.#latest.set(key, { ...now, rates });
    return rates;
  }

  #isQuiet({ consumers, delivered, lastSentAt }: ChannelInfo): boolean {
    return (consumers === 0 || delivered === 0) && this.#clock.now() - (lastSentAt ?? 0) > MAX_WINDOW_MS;
  }
}
