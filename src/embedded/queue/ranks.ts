import type { Clock } from "../../broker/clock.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import { RoundRobin } from "../../broker/sharing/round-robin.ts";
import type { Consumer } from "./consumers.ts";

/** How long lower ranks wait for a socket to take the frames that fill a higher consumer's window. */
const WRITE_PATIENCE_MS = 100;

/** The consumers of one rank. */
export interface Tier {
  readonly rank: number;
  readonly turns: RoundRobin<Consumer, number>;
  members: number;
  /** The last consumer that got a message and `acksOnWrite`, and the elapsed time until which it is waited for. */
  awaited?: { readonly consumer: Consumer; readonly until: number } | undefined;
}

/** A `RoundRobin` for each rank of consumer. A rank gets a message only if no higher rank has room for it. */
export class RankedTurns {
  readonly #roomOf: (consumer: Consumer) => number;
  readonly #clock: Clock;
  /** The highest rank is first. */
  #tiers: Tier[] = [];
  readonly #patience: Alarm;

  /** `dispatch` is called when lower ranks have waited long enough. */
  constructor(roomOf: (consumer: Consumer) => number, clock: Clock, dispatch: () => void) {
    this.#roomOf = roomOf;
    this.#clock = clock;
    this.#patience = new Alarm(clock, dispatch);
  }

  /** Counts one more consumer of this rank, which then joins the `turns` of the returned tier. */
  add(rank: number): Tier {
    let tier = this.#tiers.find((each) => each.rank === rank);
    if (!tier) {
      tier = { rank, turns: new RoundRobin(this.#roomOf), members: 0 };
      this.#tiers = [...this.#tiers, tier].sort((a, b) => b.rank - a.rank);
    }
    tier.members++;
    return tier;
  }

  remove(consumer: Consumer): void {
    const { tier } = consumer;
    tier.turns.leave(consumer);
    if (tier.awaited?.consumer === consumer) tier.awaited = undefined;
    if (--tier.members === 0) this.#tiers = this.#tiers.filter((each) => each !== tier);
    if (this.#tiers.length <= 1) this.#patience.cancel();
  }

  noteDelivery(consumer: Consumer): void {
    if (consumer.receiver.acksOnWrite && consumer.tier !== this.#tiers.at(-1))
      consumer.tier.awaited = { consumer, until: this.#clock.elapsed() + WRITE_PATIENCE_MS };
  }

  /** Returns the consumer whose turn it is. `retry` is the sequence of a message that a consumer may have failed. */
  take(retry?: number): Consumer | undefined {
    for (const tier of this.#tiers) {
      const consumer = tier.turns.take(retry);
      if (consumer || this.#waitsFor(tier)) return consumer;
    }
    return undefined;
  }

  /** As in `RoundRobin`, for all ranks together. */
  room(enough: number, counts?: (consumer: Consumer) => boolean): number {
    let total = 0;
    for (const { turns } of this.#tiers) if (total < enough) total += turns.room(enough - total, counts);
    return total;
  }

  #waitsFor(tier: Tier): boolean {
    const leftMs = tier.awaited && tier !== this.#tiers.at(-1) ? tier.awaited.until - this.#clock.elapsed() : 0;
    if (leftMs <= 0) return false;
    this.#patience.setWithin(leftMs);
    return true;
  }
}
