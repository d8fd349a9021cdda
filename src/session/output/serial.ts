export const MAX_DIGITS = 16;
const ZERO = 48;
const NINE = 57;

/** A counter kept as ASCII digits, because dividing a number into them for each message showed in the profile. */
export class Serial {
  readonly #digits = new Uint8Array(MAX_DIGITS).fill(ZERO);
  #first = MAX_DIGITS - 1;

  advance(): void {
    const digits = this.#digits;
    let at = MAX_DIGITS - 1;
    for (; digits[at] === NINE; at--) digits[at] = ZERO;
    digits[at] = (digits[at] as number) + 1;
    if (at < this.#first) this.#first = at;
  }

  /** Writes `opening` and then the number, and returns where they end. */
  writeAfter(opening: Uint8Array, target: Uint8Array, start: number): number {
    target.set(opening, start);
    let end = start + opening.length;
    for (let at = this.#first; at < MAX_DIGITS; at++) target[end++] = this.#digits[at] as number;
    return end;
  }
}
