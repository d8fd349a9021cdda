/** The silence allowed a consumer that nobody has given an ack timeout of its own. */
export const USUAL_PATIENCE_MS = 60_000;

const NEVER = Number.POSITIVE_INFINITY;

/**
 * Tells a consumer that does not answer its deliveries from one that is only slow. Its silence runs on through timeouts
 * and redeliveries, and may last twice as long as any that it has ended before. Times are elapsed milliseconds.
 */
export class AckMonitor {
  #silentSince = NEVER;
  #slowestMs = 0;
  #patienceMs = USUAL_PATIENCE_MS;

  delivered(now: number, patienceMs: number): void {
    this.#patienceMs = this.#silentSince === NEVER ? patienceMs : Math.max(this.#patienceMs, patienceMs);
    this.#silentSince = Math.min(this.#silentSince, now);
  }

  /** A late answer counts too, and has no `deliveredAt`. */
  answered(now: number, owesMore: boolean, deliveredAt = Number.NEGATIVE_INFINITY): void {
    this.#slowestMs = Math.max(this.#slowestMs, now - Math.max(this.#silentSince, deliveredAt));
    this.#silentSince = owesMore ? now : NEVER;
  }

  /** It has given back all that it held. */
  excuse(): void {
    this.#silentSince = NEVER;
  }

  isOverdue(now: number): boolean {
    return now - this.#silentSince >= Math.max(this.#patienceMs, 2 * this.#slowestMs);
  }
}
