/** Divides a number of bytes equally among those who hold some now. */
export class FairShare {
  /** What each may hold. */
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

  /** A crowd that holds next to nothing takes nothing from the others' share. */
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
