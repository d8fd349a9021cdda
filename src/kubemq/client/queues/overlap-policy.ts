import type { Clock } from "../../../broker/clock.ts";
import type { KubemqTransaction } from "./transaction.ts";

/** Time enough for a quick consumer to settle what it was just given. */
const LINGER_MS = 15;
const LEAST_PATIENCE_MS = 250;
/** A consumer counts as stuck after this many of its longest recent pauses. */
const PATIENCE_FACTOR = 3;

/**
 * When a Get may go ahead although transactions are still open.
 *
 * For each message settled, KubeMQ moves the next one into that transaction, unseen, and frees it only when the
 * transaction closes. A Get that overlaps passes over such messages. So transactions take turns as long as they keep
 * moving: that keeps the order, and is the quickest way too.
 */
export class OverlapPolicy {
  /** Whether an overlapping Get has passed over messages since the queue was last empty. */
  passesOver = false;
  /** Whether a Get has gone ahead of transactions on which nothing has been settled since. */
  isHolding = false;
  /** Whether quick work is passing a long job, which it would be wrong to make it wait for. */
  #overtaken = false;
  #progressAt = 0;
  #longestPauseMs = 0;
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The first transaction after a time with none. */
  noteStart(): void {
    this.#progressAt = this.#clock.elapsed();
    this.#longestPauseMs /= 2;
    this.#overtaken = false;
  }

  /** Only the oldest transaction's progress brings nearer the moment when none is open. */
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

  /** How long the open transactions may still be expected to close at once. */
  lingerLeftMs(open: Iterable<KubemqTransaction>): number {
    let activeAt = Number.NEGATIVE_INFINITY;
    for (const transaction of open) {
      if (transaction.settling) return LINGER_MS;
      activeAt = Math.max(activeAt, transaction.activeAt);
    }
    return this.isHolding ? 0 : activeAt + LINGER_MS - this.#clock.elapsed();
  }

  /** How much longer order matters more than keeping a consumer's window full. */
  patienceLeftMs(): number {
    if (this.#overtaken) return 0;
    return (
      this.#progressAt + Math.max(LEAST_PATIENCE_MS, PATIENCE_FACTOR * this.#longestPauseMs) - this.#clock.elapsed()
    );
  }
}
