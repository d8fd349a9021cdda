/** While retries keep failing, at most this many fresh messages are delivered for each retry. */
const WIDEST_GAP = 64;
/**
 * With no fresh message waiting, retries go on until this many are owed. They then pause, to leave room for new ones.
 */
const OVERDRAFT = 1024;
export const PAUSE_MS = 10;
/** If more fresh messages than this go out during a pause, the consumers are busy, and no debt is forgiven. */
const BUSY_PAUSE = 32;

/**
 * Keeps failing messages from crowding out fresh ones. Each retry runs up a debt of `#gap` fresh messages, to be
 * delivered before the next retry. A retry that fails again doubles the gap, and one that succeeds halves it.
 */
export class RetryShare {
  #gap = 0;
  #debt = 0;
  /** Fresh messages delivered since the last pause began. While there are none, and none waits, retries add no debt. */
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

  /** The fewer fresh messages went out during the pause, the more debt is forgiven. With none, all of it is. */
  endPause(): void {
    this.#debt = Math.max(this.#debt - WIDEST_GAP * Math.floor(BUSY_PAUSE / this.#fresh), 0);
  }
}
