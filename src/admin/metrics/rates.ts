import type { Clock } from "../../broker/clock.ts";
import type { ChannelInfo } from "../../broker/management/channel-manager.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";

/** The shortest and the longest time over which a rate is taken. */
export const MIN_WINDOW_MS = 200;
const MAX_WINDOW_MS = 10_000;
const MAX_CHANNELS = 5000;

export interface Rates {
  readonly send: number;
  readonly deliver: number;
}

interface Reading {
  readonly at: number;
  readonly sent: number;
  readonly delivered: number;
  readonly rates: Rates | undefined;
}

/** Turns running totals into rates, for the channels that someone is looking at and no others. */
export class RateMeter {
  readonly #readings = new BoundedMap<string, Reading>(MAX_CHANNELS);
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The rates since the last look. Nothing on a first look at a channel that may be busy: look again shortly. */
  measure(channel: ChannelInfo): Rates | undefined {
    const { sent, delivered } = channel;
    const key = `${channel.pattern} ${channel.name}`;
    const at = this.#clock.elapsed();
    const last = this.#readings.get(key);
    if (last && at - last.at < MIN_WINDOW_MS) return last.rates;
    let rates: Rates | undefined;
    // The totals start again when the broker forgets a quiet channel.
    if (last && at - last.at <= MAX_WINDOW_MS && sent >= last.sent && delivered >= last.delivered) {
      const perSecond = (change: number): number => Math.round((change * 10_000) / (at - last.at)) / 10;
      rates = { send: perSecond(sent - last.sent), deliver: perSecond(delivered - last.delivered) };
    } else if (this.#isQuiet(channel)) {
      rates = { send: 0, deliver: 0 };
    }
    this.#readings.set(key, { at, sent, delivered, rates });
    return rates;
  }

  #isQuiet({ consumers, delivered, lastSentAt }: ChannelInfo): boolean {
    return (consumers === 0 || delivered === 0) && this.#clock.now() - (lastSentAt ?? 0) > MAX_WINDOW_MS;
  }
}
