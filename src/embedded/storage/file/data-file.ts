import { closeSync, openSync } from "node:fs";
import { dirname } from "node:path";
import type { BrokerTotals } from "../../../broker/management/channel-manager.ts";
import { FileCopy } from "./backup/file-copy.ts";
import { sizeWithLog } from "./data-folder.ts";
import { PAGE_BYTES } from "./disk-reserve.ts";
import { diskSpaceOf } from "./disk-space.ts";
import type { Sqlite } from "./sqlite.ts";

/** The file starts to shrink once this many pages, and this share of all pages, are free. It stops with a few left. */
const LEAST_FREE_PAGES = (4 * 1024 * 1024) / PAGE_BYTES;
const LEAST_FREE_SHARE = 1 / 4;
const PAGES_LEFT_FREE = 64;
/** Shrinking waits this long, and again while pages are still being freed: a draining backlog is not worth moving. */
const SETTLE_MS = 5000;
const STEP_MS = 20;
const STEP_PAGES = 512;
/** SQLite searches the whole free list for each page that it vacuums, so a step is smaller when the list is long. */
const STEP_WORK = 64_000_000;

/** The database as a file: its size, its shrinking and its backup. */
export class DataFile {
  readonly #path: string;
  readonly #sqlite: Sqlite;
  readonly #canShrink: boolean;
  /** Opened for backups, and closed last, since closing any descriptor of the file drops SQLite's lock. */
  #descriptor: number | undefined;
  #copy: FileCopy | undefined;
  /** Present while shrinking is planned: when the next step is due, and how many pages were free at the last check. */
  #shrinking: { readonly at: number; readonly freePages: number } | undefined;

  constructor(path: string, sqlite: Sqlite) {
    this.#path = path;
    this.#sqlite = sqlite;
    this.#canShrink = sqlite.number("PRAGMA auto_vacuum") !== 0;
  }

  get sizes(): Pick<BrokerTotals, "dataBytes" | "freeDiskBytes"> {
    const { totalBytes, freeBytes } = diskSpaceOf(dirname(this.#path));
    return {
      dataBytes: sizeWithLog(this.#path),
      freeDiskBytes: totalBytes ? freeBytes : null,
    };
  }

  /** Call after a commit that may have freed pages. Shrinks a step if `mayStep`, and returns when the next is due. */
  shrink(now: number, mayStep: boolean): number {
    try {
      if (!this.#shrinking) this.#shrinking = this.#planShrinking(now);
      else if (mayStep && now >= this.#shrinking.at) this.#shrinking = this.#step(now, this.#shrinking.freePages);
    } catch {
      // The commit has already succeeded, so do not fail it. If the disk is failing, the next commit will report that.
      this.#shrinking = undefined;
    }
    return this.#shrinking?.at ?? Number.POSITIVE_INFINITY;
  }

  backUp(target: string): boolean {
    // A backup and a group's snapshot take turns: the caller asks again until the other copy is complete.
    if (this.#copy && this.#copy.target !== target) return false;
    this.#descriptor ??= openSync(this.#path, "r");
    this.#copy ??= new FileCopy(this.#sqlite, this.#descriptor, target);
    let isOver = true;
    try {
      isOver = this.#copy.copySlice();
      return isOver;
    } finally {
      if (isOver) this.#endCopy();
    }
  }

  /** Calls `closeDatabase` after ending any backup, which needs SQLite, and before closing `#descriptor`. */
  close(closeDatabase: () => void): void {
    this.#endCopy();
    closeDatabase();
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }

  #endCopy(): void {
    const copy = this.#copy;
    this.#copy = undefined;
    copy?.close();
  }

  #planShrinking(now: number): { at: number; freePages: number } | undefined {
    const freePages = this.#canShrink ? this.#sqlite.number("PRAGMA freelist_count") : 0;
    const isSparse =
      freePages >= LEAST_FREE_PAGES && freePages >= LEAST_FREE_SHARE * this.#sqlite.number("PRAGMA page_count");
    return isSparse ? { at: now + SETTLE_MS, freePages } : undefined;
  }

  #step(now: number, freeBefore: number): { at: number; freePages: number } | undefined {
    const freePages = this.#sqlite.number("PRAGMA freelist_count");
    if (this.#copy || freePages > freeBefore + LEAST_FREE_PAGES) return { at: now + SETTLE_MS, freePages };
    const pages = Math.min(freePages - PAGES_LEFT_FREE, STEP_PAGES, Math.ceil(STEP_WORK / freePages));
    if (pages <= 0) return undefined;
    // The pragma returns a row for each page, and Deno's `exec` would stop at the first row.
    this.#sqlite.all(`PRAGMA incremental_vacuum(${pages})`);
    // The file itself is truncated only by a checkpoint.
    this.#sqlite.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    return freePages - pages > PAGES_LEFT_FREE ? { at: now + STEP_MS, freePages } : undefined;
  }
}
