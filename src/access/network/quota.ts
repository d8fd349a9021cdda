/** Counts what each of many holders has, up to one limit. 0 is no limit. */
export class Quota {
  readonly limit: number;
  readonly #counts = new Map<string, number>();

  constructor(limit: number) {
    this.limit = limit;
  }

  /** Returns the function that gives it back, to be called once, or nothing if the holder is at the limit. */
  take(holder: string): (() => void) | undefined {
    if (this.limit === 0 || holder === "") return giveNothing;
    const count = this.#counts.get(holder) ?? 0;
    if (count >= this.limit) return undefined;
    this.#counts.set(holder, count + 1);
    return () => {
      const left = (this.#counts.get(holder) as number) - 1;
      if (left > 0) this.#counts.set(holder, left);
      else this.#counts.delete(holder);
    };
  }
}

function giveNothing(): void {}
