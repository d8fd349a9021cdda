import { detached, sizeOf } from "../../broker/message.ts";
import type { FairShare } from "../../broker/sharing/fair-share.ts";
import type { Entry } from "../records.ts";
import { byRank, type PageSize, type Rank } from "../storage/storage.ts";

/**
 * Stands for a rank on disk that is not known. It outranks every entry, so nothing is delivered until the next claim.
 */
const UNKNOWN: Rank = { priority: Number.POSITIVE_INFINITY, retryAt: 0, sequence: 0 };

/**
 * A queue's fresh entries, or its retries: those read ahead into memory, and the rank of the first one left on disk.
 */
export class Lane {
  onDisk: Rank | undefined = UNKNOWN;
  bytes = 0;
  readonly #share: FairShare;
  /** In order of rank. */
  #entries: Entry[] = [];

  constructor(share: FairShare) {
    this.#share = share;
  }

  /** The entry that must be delivered next, if that entry is in memory. */
  get first(): Entry | undefined {
    const entry = this.#entries[0];
    return entry && (!this.onDisk || byRank(entry, this.onDisk) < 0) ? entry : undefined;
  }

  /** The rank of the entry that must be delivered next, in memory or on disk. */
  get next(): Rank | undefined {
    return this.first ?? this.onDisk;
  }

  get isUnknown(): boolean {
    return this.onDisk === UNKNOWN;
  }

  /** How many entries in memory outrank all those on disk, and so can be delivered without a read. */
  get usable(): number {
    let count = this.#entries.length;
    while (count > 0 && this.onDisk && byRank(this.#entries[count - 1] as Entry, this.onDisk) > 0) count--;
    return count;
  }

  /** Called when the disk has new ready entries, which may outrank those in memory. */
  grew(): void {
    this.onDisk = UNKNOWN;
  }

  /** How much to claim in order to have `count` usable entries, within the lane's share of read-ahead memory. */
  demand(count: number): PageSize {
    const maxBytes = this.#share.limit - this.bytes;
    const have = this.isUnknown ? this.#entries.length : this.usable;
    return { maxCount: maxBytes > 0 ? Math.max(count - have, 0) : 0, maxBytes };
  }

  /**
   * Removes and returns the entries that the disk outranks, if they number more than `count` or the lane's memory is
   * full.
   */
  evictOutranked(count: number): Entry[] {
    if (!this.onDisk || this.isUnknown) return [];
    const { usable } = this;
    const inTheWay = this.#entries.length - usable > count || this.demand(count).maxBytes <= 0;
    return inTheWay ? this.remove((_, index) => index >= usable) : [];
  }

  add(entries: readonly Entry[]): void {
    let sorted = true;
    for (const entry of entries) {
      const last = this.#entries[this.#entries.length - 1];
      if (last && byRank(last, entry) > 0) sorted = false;
      this.#entries.push(entry);
      this.bytes += sizeOf(entry);
    }
    if (!sorted) this.#entries.sort(byRank);
  }

  shift(): void {
    const entry = this.#entries.shift();
    if (entry) this.bytes -= sizeOf(entry);
  }

  remove(matches: (entry: Entry, index: number) => boolean): Entry[] {
    const [kept, removed]: [Entry[], Entry[]] = [[], []];
    for (const [index, entry] of this.#entries.entries()) (matches(entry, index) ? removed : kept).push(entry);
    for (const entry of removed) this.bytes -= sizeOf(entry);
    this.#entries = kept;
    return removed;
  }

  /**
   * The `count` entries from `sequence` on were just sent, so their bytes are views of socket buffers. This copies each
   * entry that would keep a much larger buffer alive.
   */
  detachFrom(sequence: number, count: number): void {
    this.#entries.forEach((entry, index, entries) => {
      if (entry.sequence < sequence) return;
      const keptAlive = Math.max(entry.body.buffer.byteLength, entry.tags.bytes.buffer.byteLength);
      // A buffer that holds little besides these `count` entries wastes no memory.
      if (keptAlive > 4 * count * sizeOf(entry)) entries[index] = detached(entry);
    });
  }
}
