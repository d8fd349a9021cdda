/** The longest that a consumer may stay silent before it is overdue, unless it or its queue sets an ack timeout. */
export const USUAL_PATIENCE_MS = 60_000;

const NEVER = Number.POSITIVE_INFINITY;

/**
 * Tells a consumer that has stopped answering its deliveries from one that is only slow. A consumer is overdue once it
 * has been silent for its patience, and for twice as long as its slowest answer so far. Ack timeouts and redeliveries
 * do not end a silence. Times are elapsed milliseconds.
 */
export class AckMonitor {
  #silentSince = NEVER;
  #slowestMs = 0;
  #patienceMs = USUAL_PATIENCE_MS;

  delivered(now: number, patienceMs: number): void {
    this.#patienceMs = this.#silentSince === NEVER ? patienceMs : Math.max(this.#patienceMs, patienceMs);
    this.#silentSince = Math.min(this.#silentSince, now);
  }

  /** An answer that comes after its ack timeout also ends the silence. Such an answer has no `deliveredAt`. */
  answered(now: number, owesMore: boolean, deliveredAt = Number.NEGATIVE_INFINITY): void {
    this.#slowestMs = Math.max(this.#slowestMs, now - Math.max(this.#silentSince, deliveredAt));
    this.#silentSince = owesMore ? now : NEVER;
  }

  /** Call when the consumer has given back all its deliveries, and so owes no answer. */
  excuse(): void {
    this.#silentSince = NEVER;
  }

  isOverdue(now: number): boolean {
    return now - this.#silentSince >= Math.max(this.#patienceMs, 2 * this.#slowestMs);
  }
}
