import { chownSync, existsSync, linkSync, mkdtempSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { systemClock } from "../../../broker/clock.ts";
import { NOT_AUDIT_TRAIL } from "../management/queries.ts";
import { databaseFileIn, explainFailure, fileSizeOf, hasOrphanedLog, lock, sizeWithLog } from "./data-folder.ts";
import { syncFolder } from "./drive.ts";
import { versionOf } from "./schema.ts";
import { Sqlite } from "./sqlite.ts";

/** Left in place, SQLite would apply these to whichever database it found beside them. */
const COMPANIONS = ["-wal", "-shm", "-journal"];

/** Without the audit trail, as `status` counts. The same query serves for every version of the data. */
export function messagesIn(sqlite: Sqlite): number {
  return versionOf(sqlite) === 0
    ? 0
    : sqlite.number(`SELECT total(depth + delayed) FROM channels WHERE ${NOT_AUDIT_TRAIL}`);
}

/** What a data folder holds before a restore or a rebuild. It is locked as a server would lock it, but never upgraded. */
export class OldData {
  readonly #folder: string;
  readonly #file: string;
  readonly #mayReplace: boolean;
  #lock: Sqlite | undefined;

  constructor(folder: string, mayReplace: boolean) {
    this.#folder = folder;
    this.#file = databaseFileIn(folder);
    this.#mayReplace = mayReplace;
  }

  /** Keeps any server out from now on. Throws if one is there, or if there is data that may not be replaced. */
  async claim(): Promise<void> {
    if (this.#lock) return;
    // SQLite would delete the log of an empty database.
    const held = hasOrphanedLog(this.#file) ? "a -wal file without its database" : await this.#lockAndLook();
    if (held && !this.#mayReplace)
      throw new Error(`${this.#folder} holds ${held}; add --replace to set that aside, or give another --data-dir`);
  }

  /** Says where the old data went, if there was any. */
  replaceWith(draft: string, prefix = "replaced-"): string | undefined {
    try {
      // Folds the log in while we have the lock, so that closing has nothing left to do under the old names.
      this.#lock?.exec("PRAGMA journal_mode = DELETE");
    } catch {
      // The log of a damaged database is moved with it.
    }
    // Windows renames no open file, which keeps a server's database safe as well.
    if (process.platform === "win32") this.release();
    const setAside = sizeWithLog(this.#file) > 0 ? this.#setAside(prefix) : undefined;
    for (const ending of COMPANIONS) rmSync(this.#file + ending, { force: true });
    this.#giveToOwner(draft);
    renameSync(draft, this.#file);
    syncFolder(this.#folder);
    return setAside;
  }

  release(): void {
    this.#lock?.close();
    this.#lock = undefined;
  }

  /** Locks the database, and returns words for what it holds, if anything. */
  async #lockAndLook(): Promise<string | undefined> {
    try {
      this.#lock = await Sqlite.open(this.#file);
      lock(this.#lock);
    } catch (cause) {
      if (/malformed|not a database|corrupt/.test(String(cause))) return "a damaged database";
      throw new Error(`cannot restore into ${this.#folder}: ${explainFailure(cause)}`, { cause });
    }
    try {
      const messages = messagesIn(this.#lock);
      return messages > 0 ? `${messages} message${messages === 1 ? "" : "s"}` : undefined;
    } catch (error) {
      return `a database that cannot be read (${(error as Error).message})`;
    }
  }

  /** Even a database with no messages is kept: it may have durable subscriptions. */
  #setAside(prefix: string): string {
    const date = new Date(systemClock.now()).toISOString().slice(0, 19).replaceAll(":", "-");
    const aside = mkdtempSync(join(this.#folder, `${prefix}${date}Z-`));
    const kept = databaseFileIn(aside);
    this.#giveToOwner(aside);
    try {
      // With a link, there is no moment at which a server could start on an empty folder.
      linkSync(this.#file, kept);
    } catch {
      if (existsSync(this.#file)) renameSync(this.#file, kept);
    }
    for (const ending of COMPANIONS)
      if (fileSizeOf(this.#file + ending) > 0) renameSync(this.#file + ending, kept + ending);
    syncFolder(aside);
    return aside;
  }

  /** Under sudo, the server's own account must still be able to use it. */
  #giveToOwner(path: string): void {
    const { uid, gid } = statSync(this.#folder);
    if (process.getuid?.() === 0) chownSync(path, uid, gid);
  }
}
