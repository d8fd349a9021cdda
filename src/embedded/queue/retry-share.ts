/** While retries keep failing, this many fresh messages go for each of them. */
const WIDEST_GAP = 64;
/** When no fresh message waits, retries may run this far into debt before they pause for ones still to come. */
const OVERDRAFT = 1024;
export const PAUSE_MS = 10;
/** A pause in which more fresh messages go than this shows that there is no time to spare. */
const BUSY_PAUSE = 32;

/**
 * Keeps failing messages from taking the place of fresh ones. Retries go first while they succeed. Each that fails
 * again doubles the number of fresh messages owed between two retries, and each that succeeds halves it.
 */
export class RetryShare {
  #gap = 0;
  #debt = 0;
  /** Fresh messages since the last pause began. With none, retries owe nothing. */
  #fresh = 0;

  allows(freshWaiting: boolean): boolean {
    return this.#debt <= (freshWaiting ? 0 : OVERDRAFT);
  }

  noteFresh(): void {
    if (this.#debt > 0) this.#debt--;
    this.#fresh++;
  }

  noteRetry(freshWaiting: boolean): void {
    if (this.#fresh > 0 || freshWaiting) this.#debt += this.#gap;
  }

  noteOutcome(succeeded: boolean): void {
    this.#gap = succeeded ? this.#gap >> 1 : Math.min(2 * this.#gap || 1, WIDEST_GAP);
    if (succeeded) this.#debt = Math.min(this.#debt, this.#gap);
  }

  beginPause(): void {
    this.#fresh = 0;
  }

  /** The lighter the fresh traffic was, the more retries are forgiven. */
  endPause(): void {
    this.#debt = Math.max(this.#debt - WIDEST_GAP * Math.floor(BUSY_PAUSE / this.#fresh), 0);
  }
}
