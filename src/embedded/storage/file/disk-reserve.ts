import { diskSpaceOf } from "./disk-space.ts";
import type { Sqlite } from "./sqlite.ts";

export const MAX_RESERVE_BYTES = 64 * 1024 * 1024;
export const PAGE_BYTES = 4096;
/** A message is written to the WAL and then to the database. */
const COPIES = 2;

/** How much of a disk of this size is kept free. */
export function reserveOf(totalBytes: number): number {
  return Math.min(MAX_RESERVE_BYTES, Math.floor(totalBytes / 4));
}

/**
 * Refuses new messages shortly before the disk is full. Claims and ACKs are writes too, so on a completely full disk
 * consumers could not empty the queue that filled it.
 */
export class DiskReserve {
  readonly #folder: string;
  readonly #sqlite: Sqlite;
  readonly #reserveBytes: number;
  /** How many bytes may be written before the free space is measured again. */
  #allowance = 0;

  constructor(folder: string, sqlite: Sqlite) {
    this.#folder = folder;
    this.#sqlite = sqlite;
    this.#reserveBytes = reserveOf(diskSpaceOf(folder).totalBytes);
    // Checkpoint often enough that the WAL, and the pages that a checkpoint adds to the file, fit in the reserve.
    if (this.#reserveBytes > 0)
      sqlite.exec(`PRAGMA wal_autocheckpoint = ${Math.ceil(this.#reserveBytes / 4 / PAGE_BYTES)}`);
  }

  /** Returns true if the disk has room for `bytes` more, and assumes that they will be written. */
  take(bytes: number): boolean {
    this.#allowance -= COPIES * (bytes + PAGE_BYTES);
    // Some file systems report no size at all.
    if (this.#allowance >= 0 || this.#reserveBytes === 0) return true;
    const { freeBytes } = diskSpaceOf(this.#folder);
    const freePages = this.#sqlite.number("PRAGMA freelist_count");
    const spare = freeBytes + freePages * PAGE_BYTES - this.#reserveBytes - COPIES * bytes;
    this.#allowance = Math.min(spare, this.#reserveBytes / 8);
    return spare >= 0;
  }
}
