// The one way in which a rate is worked out: from two readings of the same running totals.

/** Running totals at one moment. A total that was not read is left out. */
export interface Reading {
  /** In elapsed milliseconds. */
  readonly at: number;
  readonly sent?: number;
  readonly delivered?: number;
  readonly settled?: number;
}

/** Messages a second, under the API's names. */
export type Rates = Record<"send_rate" | "deliver_rate" | "settle_rate", number | null>;

/** A rate is null if a reading lacks its total, or if the total started again from 0 in between. */
export function ratesBetween(before: Reading, after: Reading): Rates {
  const seconds = (after.at - before.at) / 1000;
  const rateOf = (from: number | undefined, to: number | undefined): number | null =>
    from === undefined || to === undefined || to < from ? null : Math.round((100 * (to - from)) / seconds) / 100;
  return {
    send_rate: rateOf(before.sent, after.sent),
    deliver_rate: rateOf(before.delivered, after.delivered),
    settle_rate: rateOf(before.settled, after.settled),
  };
}
