/** While retries keep failing, this many fresh messages go for each of them. */
const WIDEST_GAP = 32;
/** When no fresh message waits, retries may run this far into debt before they pause for ones still to come. */
const OVERDRAFT = 512;
export const PAUSE_MS = 10;

/**
 * Keeps failing messages from taking the place of fresh ones. Retries go first while they succeed. Each that fails
 * again doubles the number of fresh messages owed between two retries, and each that succeeds halves it.
 */
export class RetryShare {
  #gap = 0;
  #debt = 0;
  /** Whether fresh messages are flowing, and whether one has gone since the last pause began. */
  #busy = false;
  #freshSincePause = false;

  allows(freshWaiting: boolean): boolean {
    return this.#debt <= (freshWaiting ? 0 : OVERDRAFT);
  }

  noteFresh(): void {
    if (this.#debt > 0) this.#debt--;
    this.#busy = this.#freshSincePause = true;
  }

  noteRetry(freshWaiting: boolean): void {
    if (this.#busy || freshWaiting) this.#debt += this.#gap;
  }

  noteOutcome(succeeded: boolean): void {
    this.#gap = succeeded ? this.#gap >> 1 : Math.min(2 * this.#gap || 1, WIDEST_GAP);
    if (succeeded) this.#debt = Math.min(this.#debt, this.#gap);
  }

  beginPause(): void {
    this.#freshSincePause = false;
  }

  endPause(): void {
    this.#debt = 0;
    this.#busy = this.#freshSincePause;
  }
}
