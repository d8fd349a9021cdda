import type { Version } from "../dialect.ts";

/** Unknown to clients, so that none can choose texts that crowd one slot. */
const SEED = (Math.random() * 2 ** 32) | 0;
const BYTES_PER_ENTRY = 64;
/** A full table turns away this many times its size before it starts afresh, so a larger set still finds a share. */
const PATIENCE = 8;

/**
 * What recurring header texts mean, by their bytes, so that a known one costs no string. It is a few flat arrays,
 * because with many destinations in turn a `Map` of objects waits for memory longer than the whole parse takes.
 */
export class TextTable<T> {
  readonly #maxEntries: number;
  /** Open addressing, at most half full. A slot has an entry's index plus one. */
  readonly #slots: Uint16Array;
  /** Entry `n` has the text from `bounds[n]` to `bounds[n + 1]`. */
  readonly #texts: Uint8Array;
  readonly #bounds: Int32Array;
  #versions: Version[] = [];
  #values: T[] = [];
  #turnedAway = 0;

  /** `maxEntries` is a power of two, below 65,536. */
  constructor(maxEntries: number) {
    this.#maxEntries = maxEntries;
    this.#slots = new Uint16Array(2 * maxEntries);
    this.#texts = new Uint8Array(BYTES_PER_ENTRY * maxEntries);
    this.#bounds = new Int32Array(maxEntries + 1);
  }

  get(bytes: Uint8Array, start: number, end: number, version: Version): T | undefined {
    const taken = this.#slots[this.#slotOf(bytes, start, end, version)] as number;
    return taken === 0 ? undefined : this.#values[taken - 1];
  }

  /** Remembers a new text, if there is room. */
  add(bytes: Uint8Array, start: number, end: number, version: Version, value: T): void {
    const entry = this.#values.length;
    const textStart = this.#bounds[entry] as number;
    const textEnd = textStart + end - start;
    if (entry === this.#maxEntries || textEnd > this.#texts.length) {
      if (++this.#turnedAway === PATIENCE * this.#maxEntries) this.#clear();
      return;
    }
    this.#slots[this.#slotOf(bytes, start, end, version)] = entry + 1;
    this.#texts.set(bytes.subarray(start, end), textStart);
    this.#bounds[entry + 1] = textEnd;
    this.#versions.push(version);
    this.#values.push(value);
  }

  /** The slot that has the text, or the free one where it belongs. */
  #slotOf(bytes: Uint8Array, start: number, end: number, version: Version): number {
    const slots = this.#slots;
    for (let probe = hashOf(bytes, start, end); ; probe++) {
      const slot = probe & (slots.length - 1);
      const entry = (slots[slot] as number) - 1;
      if (entry < 0 || (this.#versions[entry] === version && this.#hasText(entry, bytes, start, end))) return slot;
    }
  }

  #hasText(entry: number, bytes: Uint8Array, start: number, end: number): boolean {
    const texts = this.#texts;
    const shift = (this.#bounds[entry] as number) - start;
    if (this.#bounds[entry + 1] !== end + shift) return false;
    for (let at = start; at < end; at++) if (bytes[at] !== texts[at + shift]) return false;
    return true;
  }

  #clear(): void {
    this.#slots.fill(0);
    this.#versions = [];
    this.#values = [];
    this.#turnedAway = 0;
  }
}

/** FNV-1a, with the high bits folded into the low ones that choose the slot. */
function hashOf(bytes: Uint8Array, start: number, end: number): number {
  let hash = SEED;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ (bytes[at] as number), 0x01000193);
  return Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) >>> 16;
}
