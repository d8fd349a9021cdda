/** Divides a pool of bytes equally among the holders that use it now. */
export class FairShare {
  /** The bytes that each holder may have. */
  limit: number;
  readonly #total: number;
  readonly #least: number;
  readonly #most: number;
  readonly #holders = new Set<object>();

  /** The limit stays between `least` and `most`. */
  constructor(total: number, least: number, most: number) {
    this.#total = total;
    this.#least = least;
    this.#most = most;
    this.limit = this.#divide();
  }

  /**
   * Records a holder's bytes. One with very few is not counted, so that idle holders do not shrink the others' share.
   */
  note(holder: object, bytes: number): void {
    const before = this.#holders.size;
    if (bytes > this.#least / 4) this.#holders.add(holder);
    else if (before > 0) this.#holders.delete(holder);
    if (this.#holders.size !== before) this.limit = this.#divide();
  }

  #divide(): number {
    return Math.min(Math.max(this.#total / Math.max(this.#holders.size, 1), this.#least), this.#most);
  }
}
