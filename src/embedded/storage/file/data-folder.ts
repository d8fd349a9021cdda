// Only SQLite may open the database file here: closing any other descriptor of it would drop SQLite's lock.

import { accessSync, constants, existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { type ProgressReport, StorageLost } from "../storage.ts";
import { drive, syncFile } from "./drive.ts";
import { lastCommitIn } from "./lineage.ts";
import { migrate, versionOf } from "./schema.ts";
import { Sqlite } from "./sqlite.ts";
import { allowShrinking, indexOldMessages } from "./upgrade.ts";

export const IN_MEMORY = ":memory:";
const DATABASE_FILE = "stompgate.db";

/** Written once the database exists, so it tells a truncated database from one whose creation never finished. */
const NOTICE_FILE = "README.txt";
const NOTICE = `Stompgate keeps its queues and event store in ${DATABASE_FILE} and ${DATABASE_FILE}-wal. They belong together.
To copy the data while the server runs, use "stompgate backup".
`;

const IN_A_GROUP =
  "it belongs to a group, so set STOMPGATE_POSTGRES_URL, or take the folder out of the group with stompgate leave-group";

const FOLDER_PROBLEMS: Readonly<Record<string, string>> = {
  EACCES: "this user may not write there",
  EPERM: "this user may not write there",
  EROFS: "its file system is read-only",
  EEXIST: "it is a file, not a folder",
  ENOTDIR: "a part of its path is a file, not a folder",
  ENOENT: "it cannot be created",
  ENOSPC: "its disk is full",
};

export function databaseFileIn(folder: string): string {
  return folder === IN_MEMORY ? IN_MEMORY : resolve(folder, DATABASE_FILE);
}

/**
 * Opens the folder's database for this process alone, creating or upgrading it. A refused folder is left unchanged.
 * A group's member upgrades its folder only when it takes over.
 */
export async function openDataFolder(folder: string, report: ProgressReport, isMember = false): Promise<Sqlite> {
  const file = databaseFileIn(folder);
  if (folder !== IN_MEMORY) prepareFolder(folder);
  let sqlite: Sqlite | undefined;
  try {
    if (folder !== IN_MEMORY) refuseEmptied(folder, file);
    sqlite = await Sqlite.open(file);
    lock(sqlite);
    if (!isMember && lastCommitIn(sqlite)) throw new Error(IN_A_GROUP);
    // Turning on auto_vacuum takes a VACUUM, which costs nothing while the database has no tables.
    if (versionOf(sqlite) === 0) sqlite.exec("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    sqlite.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
       PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -8192;
      PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF`);
    // A power cut can then undo the last commits, but does no damage, and the journal has those commits.
    if (isMember) sqlite.exec("PRAGMA synchronous = NORMAL");
    else {
      if (folder !== IN_MEMORY && drive.fullSync) syncLogAfterWrites(sqlite, file);
      upgrade(sqlite, folder, report);
    }
    return sqlite;
  } catch (cause) {
    sqlite?.close();
    throw new Error(`cannot use ${file}: ${explainFailure(cause)}`, { cause });
  }
}

export function upgrade(sqlite: Sqlite, folder: string, report: ProgressReport): void {
  migrate(sqlite);
  indexOldMessages(sqlite, report);
  if (folder === IN_MEMORY) return;
  allowShrinking(sqlite, folder, report);
  if (!fileSizeOf(join(folder, NOTICE_FILE))) writeFileSync(join(folder, NOTICE_FILE), NOTICE);
}

function syncLogAfterWrites(sqlite: Sqlite, file: string): void {
  let synced = 0;
  sqlite.onCommit = () => {
    const changes = sqlite.number("SELECT total_changes()");
    try {
      if (changes !== synced) syncFile(`${file}-wal`);
      synced = changes;
    } catch (cause) {
      // The commit cannot be undone now, and may not have reached the drive, so its outcome is unknown.
      throw new StorageLost((cause as Error).message, { cause });
    }
  };
}

/** Locks out every other process until the connection is closed. */
export function lock(sqlite: Sqlite): void {
  sqlite.exec("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK");
}

/** The files in the folder, other than the database in use, whose names look like a backup's. */
export function otherDatabasesIn(folder: string): string[] {
  const names = folder === IN_MEMORY ? [] : readdirSync(folder);
  return names.filter((name) => name !== DATABASE_FILE && /\.db\b(?!-)/i.test(name));
}

/** SQLite's message, with what to do about it where we know. */
export function explainFailure(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  if (/database is locked/.test(message)) return "another process is using this data folder";
  if (/malformed|not a database|corrupt/i.test(message)) {
    return `it is damaged (${message}); it was left as it is, so stop the server and run stompgate repair, or restore a backup`;
  }
  return message;
}

function prepareFolder(folder: string): void {
  try {
    // Only the folder's owner may read the messages.
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    accessSync(folder, constants.W_OK);
  } catch (cause) {
    const problem = FOLDER_PROBLEMS[(cause as { code?: string }).code ?? ""] ?? (cause as Error).message;
    throw new Error(
      `cannot use the data folder ${resolve(folder)}, set by STOMPGATE_DATA_DIR (--data-dir): ${problem}`,
      { cause },
    );
  }
}

/** Refuses an empty or truncated file. SQLite would take it for a new database, and delete its WAL. */
function refuseEmptied(folder: string, file: string): void {
  if (hasOrphanedLog(file)) throw new Error("corrupt: the file is empty or missing, but its -wal file is there");
  if (existsSync(file) && fileSizeOf(file) < 512 && fileSizeOf(join(folder, NOTICE_FILE)) === NOTICE.length)
    throw new Error("corrupt: the file is cut short");
}

/** Whether the database is empty or missing although its WAL is not. */
export function hasOrphanedLog(file: string): boolean {
  return fileSizeOf(file) === 0 && fileSizeOf(`${file}-wal`) > 0;
}

/** Returns 0 for a missing file. */
export function fileSizeOf(file: string): number {
  return statSync(file, { throwIfNoEntry: false })?.size ?? 0;
}

/** The size of a database and its WAL together. */
export function sizeWithLog(file: string): number {
  return fileSizeOf(file) + fileSizeOf(`${file}-wal`);
}
