// The first half of a backup, which blocks no commit. Commits go to the WAL, and reach the database file only at a
// checkpoint. With checkpoints turned off the file does not change, so it can be copied a slice at a time between
// commits.
import { closeSync, fdatasyncSync, openSync, readSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { reserveOf } from "../disk-reserve.ts";
import { diskSpaceOf } from "../disk-space.ts";
import type { Sqlite } from "../sqlite.ts";

const SLICE_BYTES = 4 * 1024 * 1024;
/** The offset of SQLite's lock page, which holds no data. Windows would refuse to read it. */
const LOCK_PAGE_AT = 2 ** 30;
/** The offset of the two header bytes that say whether the file has a WAL, and their value if it has none. */
const JOURNAL_MODE_AT = 18;
const NO_LOG = 1;

export class FileCopy {
  readonly target: string;
  readonly #sqlite: Sqlite;
  readonly #source: number;
  readonly #descriptor: number;
  readonly #checkpointPages: number;
  readonly #pageBytes: number;
  readonly #size: number;
  readonly #buffer = new Uint8Array(SLICE_BYTES);
  #copied = 0;

  /** `source` is a descriptor of the database's file. */
  constructor(sqlite: Sqlite, source: number, target: string) {
    this.target = target;
    this.#sqlite = sqlite;
    this.#source = source;
    this.#checkpointPages = sqlite.number("PRAGMA wal_autocheckpoint");
    this.#pageBytes = sqlite.number("PRAGMA page_size");
    this.#size = sqlite.number("PRAGMA page_count") * this.#pageBytes;
    requireRoom(dirname(target), 2 * this.#size - sqlite.number("PRAGMA freelist_count") * this.#pageBytes);
    if (sqlite.number("PRAGMA wal_checkpoint(TRUNCATE)") !== 0) throw new Error("the log could not be folded in");
    this.#descriptor = openSync(target, "wx", 0o600);
    sqlite.exec("PRAGMA wal_autocheckpoint = 0");
  }

  /** Returns true once the copy is complete. */
  copySlice(): boolean {
    const slice = this.#buffer.subarray(0, Math.min(SLICE_BYTES, this.#size - this.#copied));
    const skipped = this.#copied === LOCK_PAGE_AT ? this.#pageBytes : 0;
    slice.fill(0, 0, skipped);
    for (let at = skipped; at < slice.length; ) {
      const read = readSync(this.#source, slice, at, slice.length - at, this.#copied + at);
      if (read === 0) throw new Error("corrupt: the file is cut short");
      at += read;
    }
    if (this.#copied === 0) slice.fill(NO_LOG, JOURNAL_MODE_AT, JOURNAL_MODE_AT + 2);
    writeFileSync(this.#descriptor, slice);
    // Sync each slice, or the OS would flush the whole copy at once and a commit's sync would wait behind it.
    fdatasyncSync(this.#descriptor);
    this.#copied += slice.length;
    return this.#copied === this.#size;
  }

  close(): void {
    this.#sqlite.exec(`PRAGMA wal_autocheckpoint = ${this.#checkpointPages}`);
    closeSync(this.#descriptor);
  }
}

/** The server's own data may be on the same disk, so a backup must leave the disk reserve free. */
function requireRoom(folder: string, bytes: number): void {
  const { totalBytes, freeBytes } = diskSpaceOf(folder);
  const needed = bytes + reserveOf(totalBytes);
  if (totalBytes > 0 && freeBytes < needed) throw new Error(`ENOSPC: it needs ${needed} bytes of free disk`);
}
