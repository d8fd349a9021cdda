// A member's folder, in the storage thread. It follows the journal until the member leads, and then writes through it.
import { systemClock } from "../../broker/clock.ts";
import { Database, type JournaledTransaction } from "../storage/database.ts";
import { DataFile } from "../storage/file/data-file.ts";
import { databaseFileIn, openDataFolder, upgrade } from "../storage/file/data-folder.ts";
import { PAGE_BYTES, reserveOf } from "../storage/file/disk-reserve.ts";
import { diskSpaceOf } from "../storage/file/disk-space.ts";
import { type CommitId, type GroupCommit, holdsCommit, lastCommitIn, noteCommit } from "../storage/file/lineage.ts";
import { hasTable, versionOf } from "../storage/file/schema.ts";
import type { Sqlite } from "../storage/file/sqlite.ts";
import type { ProgressReport } from "../storage/storage.ts";
import { Journal } from "./journal.ts";
import type { PostgresSettings } from "./postgres.ts";

/** A standby reads a patchset as one string of hex digits, and a string cannot be much longer than this makes it. */
const MAX_PATCHSET_BYTES = 200 * 1024 * 1024;
export const TOO_LARGE = `a commit may change ${MAX_PATCHSET_BYTES} bytes at most in a group`;

export interface FolderState {
  /** Undefined if the folder was never in a group. */
  readonly last: GroupCommit | undefined;
  readonly version: number;
  readonly hasData: boolean;
  readonly liveBytes: number;
  /** Of its disk. Between the two lies a margin, so that members whose disks fill together do not keep changing places. */
  readonly isFull: boolean;
  readonly hasRoom: boolean;
}

export type ReplicaCalls = Pick<Replica, "state" | "holds" | "apply" | "lead" | "note" | "appendTo">;

/** Numbers each transaction that changes anything, and commits it once `append` has taken its patchset. */
export function journaled(
  sqlite: Sqlite,
  { term, groupId }: Omit<GroupCommit, "position">,
  append: (last: CommitId, patchset: Uint8Array) => Promise<void>,
): JournaledTransaction {
  let known: CommitId | undefined;
  const changes = (): number => sqlite.number("SELECT total_changes()");
  return (work) => {
    const last = known ?? lastCommitIn(sqlite) ?? { term, position: 0 };
    const [before, next] = [changes(), { term, groupId, position: last.position + 1 }];
    const numbered = (): ReturnType<typeof work> => {
      const result = work();
      if (changes() !== before) noteCommit(sqlite, next);
      return result;
    };
    return sqlite.shippedTransaction(numbered, async (patchset) => {
      if (patchset.length > MAX_PATCHSET_BYTES) throw new Error(TOO_LARGE);
      if (patchset.length === 0) return;
      await append(last, patchset);
      known = next;
    });
  };
}

export class Replica {
  /** Present once the member leads. */
  database: Database | undefined;
  readonly #folder: string;
  readonly #sqlite: Sqlite;
  readonly #report: ProgressReport;
  readonly #file: DataFile;
  #journal: Journal | undefined;
  #generation = 0;

  private constructor(folder: string, sqlite: Sqlite, report: ProgressReport) {
    this.#folder = folder;
    this.#sqlite = sqlite;
    this.#report = report;
    this.#file = new DataFile(databaseFileIn(folder), sqlite);
  }

  static async open(folder: string, report: ProgressReport): Promise<Replica> {
    return new Replica(folder, await openDataFolder(folder, report, true), report);
  }

  state(): FolderState {
    const sqlite = this.#sqlite;
    const hasRows = (table: string): boolean =>
      hasTable(sqlite, table) && !!sqlite.first(`SELECT 1 FROM ${table} LIMIT 1`);
    const freePages = sqlite.number("PRAGMA freelist_count");
    const { totalBytes, freeBytes } = diskSpaceOf(this.#folder);
    const reserves = (freeBytes + freePages * PAGE_BYTES) / reserveOf(totalBytes);
    return {
      last: lastCommitIn(sqlite),
      version: versionOf(sqlite),
      hasData: ["channels", "declarations", "emptied_stores"].some(hasRows),
      liveBytes: (sqlite.number("PRAGMA page_count") - freePages) * PAGE_BYTES,
      isFull: reserves < 1.5,
      hasRoom: reserves > 2,
    };
  }

  holds(commit: CommitId): boolean {
    return holdsCommit(this.#sqlite, commit);
  }

  apply(patchsets: readonly ArrayBuffer[]): void {
    this.#sqlite.transaction(() => {
      for (const patchset of patchsets) this.#sqlite.apply(new Uint8Array(patchset));
    });
    this.#file.shrink(systemClock.elapsed(), true);
  }

  lead(settings: PostgresSettings, term: string, groupId: string): void {
    const [sqlite, journal] = [this.#sqlite, new Journal(settings)];
    upgrade(sqlite, this.#folder, this.#report);
    // Marked before it seeds the journal, or after a crash the folder could not be told from a stranger's.
    if (!lastCommitIn(sqlite)) this.note({ term, groupId, position: 0 });
    const append = async (last: CommitId, patchset: Uint8Array): Promise<void> => {
      if (!(await journal.append(this.#generation, term, last, patchset)))
        throw new Error("the journal has another writer, or has lost commits");
    };
    this.#journal = journal;
    this.database = new Database(this.#folder, sqlite, journaled(sqlite, { term, groupId }, append));
  }

  /** For a commit that came to the journal as a snapshot. */
  note(commit: GroupCommit): void {
    this.#sqlite.transaction(() => noteCommit(this.#sqlite, commit));
  }

  appendTo(generation: number): void {
    this.#generation = generation;
  }

  async close(): Promise<void> {
    this.#journal?.close();
    if (this.database) await this.database.close();
    else this.#sqlite.close();
  }
}
