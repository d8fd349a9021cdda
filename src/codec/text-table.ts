import { standsAt } from "./bytes.ts";
import type { Version } from "./dialect.ts";

interface Entry<T> {
  readonly bytes: Uint8Array;
  readonly version: Version;
  readonly value: T;
}

/** Unknown to clients, so that none can choose texts that displace another's. */
const SEED = (Math.random() * 2 ** 32) | 0;

/** What recurring header texts mean, by their bytes, so that a known one costs no string. When full, it starts afresh. */
export class TextTable<T> {
  readonly #maxEntries: number;
  readonly #byHash = new Map<number, Entry<T>>();

  constructor(maxEntries: number) {
    this.#maxEntries = maxEntries;
  }

  get(bytes: Uint8Array, start: number, end: number, version: Version): T | undefined {
    const entry = this.#byHash.get(hashOf(bytes, start, end));
    const found = entry?.version === version && entry.bytes.length === end - start;
    return found && standsAt(entry.bytes, bytes, start) ? entry.value : undefined;
  }

  set(bytes: Uint8Array, start: number, end: number, version: Version, value: T): void {
    if (this.#byHash.size >= this.#maxEntries) this.#byHash.clear();
    this.#byHash.set(hashOf(bytes, start, end), { bytes: bytes.slice(start, end), version, value });
  }
}

/** FNV-1a, cut to a size that every engine keeps as an integer. */
function hashOf(bytes: Uint8Array, start: number, end: number): number {
  let hash = SEED;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ (bytes[at] as number), 0x01000193);
  return hash >> 1;
}
