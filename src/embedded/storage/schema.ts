import type { Sqlite } from "./sqlite.ts";

/** "STMG", in the file's header. */
const APPLICATION_ID = 0x53544d47;

/**
 * Entry n takes the data from version n to n + 1. A released entry never changes: add another, and a fixture.
 * `record` is described in records.ts. It comes last in each row, so that the other columns are read without it.
 */
export const MIGRATIONS: readonly string[] = [
  `CREATE TABLE channels (
     id INTEGER PRIMARY KEY,
     pattern TEXT NOT NULL,
     name TEXT NOT NULL,
     last_sequence INTEGER NOT NULL DEFAULT 0,
     depth INTEGER NOT NULL DEFAULT 0,
     bytes INTEGER NOT NULL DEFAULT 0,
     delayed INTEGER NOT NULL DEFAULT 0,
     claimed INTEGER NOT NULL DEFAULT 0, -- queue messages up to here may have been delivered by the running server
     pinned INTEGER NOT NULL DEFAULT 0, -- listed even while empty
     UNIQUE (name, pattern)
   );
   CREATE TABLE claims (channel INTEGER PRIMARY KEY); -- the channels with claimed > 0, for a quick start
   CREATE TABLE queued (
     id INTEGER PRIMARY KEY,
     channel INTEGER NOT NULL,
     sequence INTEGER NOT NULL,
     stored_at INTEGER NOT NULL,
     deliveries INTEGER NOT NULL DEFAULT 0,
     expires_at INTEGER,
     origin TEXT, -- the queue that a dead letter came from
     size INTEGER NOT NULL, -- of the body
     checksum INTEGER NOT NULL, -- CRC-32 of the record
     record BLOB NOT NULL
   );
   CREATE UNIQUE INDEX queued_order ON queued (channel, sequence);
   CREATE INDEX queued_expiry ON queued (expires_at) WHERE expires_at IS NOT NULL;
   CREATE TABLE delayed (
     id INTEGER PRIMARY KEY,
     channel INTEGER NOT NULL,
     due_at INTEGER NOT NULL,
     expires_at INTEGER,
     size INTEGER NOT NULL,
     checksum INTEGER NOT NULL,
     record BLOB NOT NULL
   );
   CREATE INDEX delayed_due ON delayed (due_at);
   CREATE INDEX delayed_channel ON delayed (channel);
   CREATE TABLE stored (
     id INTEGER PRIMARY KEY, -- rises with stored_at
     channel INTEGER NOT NULL,
     sequence INTEGER NOT NULL,
     stored_at INTEGER NOT NULL,
     size INTEGER NOT NULL,
     checksum INTEGER NOT NULL,
     record BLOB NOT NULL
   );
   CREATE UNIQUE INDEX stored_order ON stored (channel, sequence);
   CREATE TABLE probe (id INTEGER PRIMARY KEY, writes INTEGER NOT NULL);`,
  // Records of form 2 begin here, which an older release must not try to read. Those of form 1 stay as they are.
  "SELECT 1",
];

/** Reads the data's version without changing anything. Throws if the data is not ours to use. */
export function versionOf(sqlite: Sqlite, migrations = MIGRATIONS): number {
  const version = sqlite.first<{ user_version: number }>("PRAGMA user_version")?.user_version ?? 0;
  const application = sqlite.first<{ application_id: number }>("PRAGMA application_id")?.application_id;
  const empty = sqlite.all("SELECT 1 FROM sqlite_schema LIMIT 1").length === 0;
  if (application !== APPLICATION_ID && !empty) throw new Error("it is not a Stompgate database");
  if (version > migrations.length) {
    throw new Error(
      `a newer release wrote it (data version ${version}; this one reads up to ${migrations.length}), so upgrade Stompgate`,
    );
  }
  return version;
}

/** Each step is a transaction, so a crash leaves the data at one version or the next. */
export function migrate(sqlite: Sqlite, migrations = MIGRATIONS): void {
  for (let version = versionOf(sqlite, migrations); version < migrations.length; version++) {
    sqlite.transaction(() => {
      sqlite.exec(migrations[version] as string);
      sqlite.exec(`PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${version + 1}`);
    });
  }
}
