import { standsAt } from "../bytes.ts";

/** A header name that the scan looks out for. */
export interface KnownHeader {
  readonly name: string;
  readonly bytes: Uint8Array;
  /** It stands for every name that begins with it. */
  readonly isPrefix: boolean;
  /** It belongs to the frame, and is not passed on with the message. */
  readonly isReserved: boolean;
}

const utf8 = new TextEncoder();

/** Two bytes, since many of our own names begin alike. */
function openingAt(bytes: Uint8Array, start: number): number {
  return ((bytes[start] as number) * 31 + (bytes[start + 1] as number)) & 255;
}

/** The few headers that a reader of frames acts on. Each name has two characters or more, and needs no escape. */
export class Vocabulary {
  readonly #byOpening: KnownHeader[][] = Array.from({ length: 256 }, () => []);
  /** By opening, a bit for each length that a name may have, modulo 32. Most other names are told by that alone. */
  readonly #lengths = new Int32Array(256);

  /** Names in `watched` are passed on too, and one that ends in `*` is a prefix. The first match counts. */
  constructor(reserved: readonly string[], watched: readonly string[] = []) {
    const both = reserved.find((name) => watched.includes(name));
    if (both) throw new Error(`the header ${both} cannot be both reserved and watched`);
    for (const text of new Set(["content-length", ...reserved, ...watched])) {
      const name = text.replace(/\*$/, "");
      const term = { name, bytes: utf8.encode(name), isPrefix: name !== text, isReserved: !watched.includes(text) };
      const opening = openingAt(term.bytes, 0);
      this.#byOpening[opening]?.push(term);
      this.#lengths[opening] = (this.#lengths[opening] as number) | (term.isPrefix ? -1 : 1 << name.length);
    }
  }

  find(bytes: Uint8Array, start: number, end: number): KnownHeader | undefined {
    const opening = openingAt(bytes, start);
    if (((this.#lengths[opening] as number) & (1 << (end - start))) === 0) return undefined;
    return this.#findAmong(this.#byOpening[opening] as KnownHeader[], bytes, start, end);
  }

  #findAmong(terms: readonly KnownHeader[], bytes: Uint8Array, start: number, end: number): KnownHeader | undefined {
    for (let index = 0; index < terms.length; index++) {
      const term = terms[index] as KnownHeader;
      const fits = term.isPrefix ? term.bytes.length <= end - start : term.bytes.length === end - start;
      if (fits && standsAt(term.bytes, bytes, start)) return term;
    }
    return undefined;
  }
}
