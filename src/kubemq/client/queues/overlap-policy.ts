import type { Clock } from "../../../broker/clock.ts";
import type { KubemqTransaction } from "./transaction.ts";

/** Time enough for a quick consumer to settle what it was just given. */
const LINGER_MS = 15;
const LEAST_PATIENCE_MS = 250;
/** A consumer counts as stuck after this many of its longest recent pauses. */
const PATIENCE_FACTOR = 3;

/**
 * Decides when a Get may overlap transactions that are still open. For each message that is settled, KubeMQ moves the
 * next one into the same transaction, without showing it, and frees it only when the transaction closes. An overlapping
 * Get skips such hidden messages. So while the open transactions make progress, the next Get waits: that keeps the
 * order, and is the quickest way too.
 */
export class OverlapPolicy {
  /** True if an overlapping Get has skipped hidden messages since the queue was last empty. */
  passesOver = false;
  /** True if a Get has overlapped open transactions and nothing has been settled since: consumers are holding on. */
  isHolding = false;
  /** True if a newer transaction finished quickly while the oldest stood still. Quick work must not wait for slow. */
  #overtaken = false;
  #progressAt = 0;
  #longestPauseMs = 0;
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Call when a transaction opens while no other is open. */
  noteStart(): void {
    this.#progressAt = this.#clock.elapsed();
    this.#longestPauseMs /= 2;
    this.#overtaken = false;
  }

  /** Only the oldest transaction's verdicts count as progress, since a waiting Get needs that one to close. */
  noteSettled(transaction: KubemqTransaction, isOldest: boolean): void {
    const now = this.#clock.elapsed();
    this.isHolding = false;
    if (!isOldest) {
      this.#overtaken ||= transaction.isFinished && now - transaction.openedAt < LEAST_PATIENCE_MS;
      return;
    }
    if (!this.#overtaken) this.#longestPauseMs = Math.max(0.9 * this.#longestPauseMs, now - this.#progressAt);
    this.#progressAt = now;
    this.#overtaken = false;
  }

  /** How much longer a Get should wait, on the chance that the open transactions are just about to close. */
  lingerLeftMs(open: Iterable<KubemqTransaction>): number {
    let activeAt = Number.NEGATIVE_INFINITY;
    for (const transaction of open) {
      if (transaction.settling) return LINGER_MS;
      activeAt = Math.max(activeAt, transaction.activeAt);
    }
    return this.isHolding ? 0 : activeAt + LINGER_MS - this.#clock.elapsed();
  }

  /** How much longer to hold messages back to keep their order, although a consumer has room for them. */
  patienceLeftMs(): number {
    if (this.#overtaken) return 0;
    return (
      this.#progressAt + Math.max(LEAST_PATIENCE_MS, PATIENCE_FACTOR * this.#longestPauseMs) - this.#clock.elapsed()
    );
  }
}
