import { standsAt } from "./bytes.ts";

/** A header name that the scan looks out for. */
export interface Term {
  readonly name: string;
  readonly bytes: Uint8Array;
  /** It stands for every name that begins with it. */
  readonly isPrefix: boolean;
  /** It belongs to the frame, and is not passed on with the message. */
  readonly isReserved: boolean;
}

const utf8 = new TextEncoder();

/** The few headers that a reader of frames acts on. No name here may need an escape. */
export class Vocabulary {
  readonly #byFirstByte: Term[][] = Array.from({ length: 256 }, () => []);

  /** Names in `watched` are passed on too, and one that ends in `*` is a prefix. The first match counts. */
  constructor(reserved: readonly string[], watched: readonly string[] = []) {
    for (const text of new Set(["content-length", ...reserved, ...watched])) {
      const name = text.replace(/\*$/, "");
      const term = { name, bytes: utf8.encode(name), isPrefix: name !== text, isReserved: !watched.includes(text) };
      this.#byFirstByte[name.charCodeAt(0)]?.push(term);
    }
  }

  find(bytes: Uint8Array, start: number, end: number): Term | undefined {
    const terms = this.#byFirstByte[bytes[start] as number] as Term[];
    for (let index = 0; index < terms.length; index++) {
      const term = terms[index] as Term;
      const fits = term.isPrefix ? term.bytes.length <= end - start : term.bytes.length === end - start;
      if (fits && standsAt(term.bytes, bytes, start)) return term;
    }
    return undefined;
  }
}
