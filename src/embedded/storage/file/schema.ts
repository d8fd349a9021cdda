import type { Sqlite } from "./sqlite.ts";

/** "STMG", in the file's header. */
const APPLICATION_ID = 0x53544d47;

/**
 * Entry n takes the data from version n to n + 1. A released entry never changes: add another, and a fixture.
 * Every table needs a primary key, or a group's journal would miss its changes.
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
  // upgrade.ts finishes this step, a slice at a time. It renames `queued` to `records`, of whose columns only `id`,
  // `checksum` and `record` are used from here on.
  `DROP INDEX queued_order;
   DROP INDEX queued_expiry;
   CREATE TABLE upgrade AS SELECT 0 AS indexed_through;
   ALTER TABLE channels ADD COLUMN delayed_bytes INTEGER NOT NULL DEFAULT 0;
   ALTER TABLE channels ADD COLUMN lifetime TEXT NOT NULL DEFAULT 'kept';
   CREATE TABLE entries ( -- a message's place in a queue
     channel INTEGER NOT NULL,
     delayed INTEGER NOT NULL, -- by its sender; in the key, so that a walk along the queue skips them all at once
     sequence INTEGER NOT NULL,
     record INTEGER NOT NULL,
     size INTEGER NOT NULL, -- of the body
     stored_at INTEGER NOT NULL,
     priority INTEGER NOT NULL DEFAULT 4,
     claimed INTEGER NOT NULL DEFAULT 0, -- if it is in the server's memory: the queue's last sequence when it went there
     blocked INTEGER NOT NULL DEFAULT 0, -- behind another entry of its group
     shared INTEGER NOT NULL DEFAULT 0, -- entries of other queues may have the same record
     deliveries INTEGER NOT NULL DEFAULT 0,
     failures INTEGER NOT NULL DEFAULT 0,
     retry_at INTEGER NOT NULL DEFAULT 0, -- its place among the retries; 0 is among the fresh
     visible_at INTEGER, -- NULL once that time has come
     expires_at INTEGER,
     group_name TEXT,
     reason TEXT,
     death TEXT, -- JSON: a Death, with the priority and group that moving it back restores
     PRIMARY KEY (channel, delayed, sequence)
   ) WITHOUT ROWID;
   CREATE INDEX entries_ready ON entries (channel, retry_at > 0, priority DESC, retry_at, sequence)
     WHERE claimed = 0 AND blocked = 0 AND visible_at IS NULL;
   CREATE INDEX entries_hidden ON entries (visible_at) WHERE visible_at IS NOT NULL;
   CREATE INDEX entries_expiry ON entries (expires_at) WHERE expires_at IS NOT NULL AND claimed = 0;
   CREATE INDEX entries_group ON entries (channel, group_name, blocked, sequence) WHERE group_name IS NOT NULL;
   CREATE INDEX entries_shared ON entries (record) WHERE shared = 1;
   CREATE TABLE dedup_ids (key TEXT PRIMARY KEY, forget_at INTEGER NOT NULL) WITHOUT ROWID; -- see dedup-ids.ts
   CREATE TABLE dedup_log (id INTEGER PRIMARY KEY, ids TEXT NOT NULL); -- JSON: [[key, forget_at], ...]
   CREATE TABLE emptied ( -- queues that have left the table of channels
     name TEXT PRIMARY KEY,
     last_sequence INTEGER NOT NULL,
     forget_at INTEGER NOT NULL
   ) WITHOUT ROWID;
   CREATE INDEX emptied_due ON emptied (forget_at);
   CREATE TABLE bindings ( -- topics whose events a queue collects
     channel INTEGER NOT NULL,
     topic TEXT NOT NULL,
     selector TEXT,
     owner TEXT,
     used_at INTEGER NOT NULL,
     PRIMARY KEY (channel, topic)
   ) WITHOUT ROWID;`,
  `CREATE TABLE large_records ( -- see large-records.ts
     id INTEGER PRIMARY KEY AUTOINCREMENT,
     owner INTEGER UNIQUE,
     length INTEGER NOT NULL,
     checksum INTEGER NOT NULL
   );
   CREATE TABLE pieces (large INTEGER NOT NULL, start INTEGER NOT NULL, bytes BLOB NOT NULL, UNIQUE (large, start));
   CREATE TABLE setbacks ( -- see dates.ts
     last_id INTEGER PRIMARY KEY,
     at INTEGER NOT NULL,
     offset_ms INTEGER NOT NULL
   );
   CREATE TABLE clock ( -- one row; see steady-clock.ts
     id INTEGER PRIMARY KEY,
     date INTEGER NOT NULL,
     offset_ms INTEGER NOT NULL,
     leap_ms INTEGER NOT NULL,
     doubt_ms INTEGER NOT NULL,
     behind_ms INTEGER NOT NULL
   );
   CREATE TABLE emptied_stores (name TEXT PRIMARY KEY, last_sequence INTEGER NOT NULL) WITHOUT ROWID;
   INSERT INTO emptied_stores SELECT name, last_sequence FROM channels WHERE pattern = 'store' AND depth + pinned = 0;
   DELETE FROM channels WHERE pattern = 'store' AND depth + pinned = 0;`,
  // Nothing ever wrote `bindings` or `channels.lifetime`. From here on, records may have a topic and the text flag.
  `DROP TABLE bindings;
   CREATE TABLE declarations (queue TEXT PRIMARY KEY, saved TEXT NOT NULL); -- JSON: a SavedDeclaration
   ALTER TABLE channels ADD COLUMN removed_through INTEGER NOT NULL DEFAULT 0; -- see removals.ts
   CREATE INDEX channels_removed ON channels (name) WHERE removed_through > 0;
   CREATE TABLE last_removal (id INTEGER PRIMARY KEY, serial INTEGER NOT NULL); -- one row`,
  `ALTER TABLE channels ADD COLUMN paused INTEGER NOT NULL DEFAULT 0;
   CREATE INDEX channels_paused ON channels (name) WHERE paused = 1`,
  `ALTER TABLE entries ADD COLUMN by_rule INTEGER; -- whether the queue's ttlMs gave expires_at; NULL in older entries
   ALTER TABLE entries ADD COLUMN sent_as INTEGER; -- its first sequence, if the end of its delay gave it another
   CREATE INDEX entries_renumbered ON entries (channel, sent_as) WHERE sent_as IS NOT NULL;
   CREATE TABLE damaged ( -- messages that could not be read, and were set aside; see set-aside.ts
     id INTEGER PRIMARY KEY,
     pattern TEXT NOT NULL,
     channel TEXT NOT NULL,
     sequence INTEGER NOT NULL,
     record INTEGER, -- its id in \`records\`, or its negated id in \`stored\`; NULL once a stored one has been removed
     at INTEGER NOT NULL
   );
   CREATE INDEX damaged_record ON damaged (record);
   CREATE TABLE unfreed (record INTEGER PRIMARY KEY) -- records that damage kept from being deleted with their entries
  `,
  `ALTER TABLE pieces RENAME TO unkeyed;
   CREATE TABLE pieces (large INTEGER NOT NULL, start INTEGER NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (large, start));
   INSERT OR FAIL INTO pieces SELECT * FROM unkeyed;
   DROP TABLE unkeyed;
   CREATE TABLE terms ( -- empty unless the folder is in a group; see lineage.ts
     term TEXT PRIMARY KEY,
     position INTEGER NOT NULL, -- of the term's last commit
     group_id TEXT NOT NULL
   ) WITHOUT ROWID`,
  `DROP INDEX entries_hidden; -- see timetable.ts
   DROP INDEX entries_expiry;
   CREATE INDEX entries_hidden ON entries (record >> 12 & 255, visible_at) WHERE visible_at IS NOT NULL;
   CREATE INDEX entries_expiry ON entries (record >> 12 & 255, expires_at) WHERE expires_at IS NOT NULL AND claimed = 0;
   ALTER TABLE channels ADD COLUMN pending_from INTEGER NOT NULL DEFAULT 0; -- a record; see pending.ts
   CREATE TABLE pending (
     record INTEGER PRIMARY KEY,
     size INTEGER NOT NULL,
     stored_at INTEGER NOT NULL,
     places TEXT NOT NULL -- JSON: [[channel, sequence], ...]
   )`,
];

/** Reads the data's version without changing anything. Throws for another program's data, or a newer release's. */
export function versionOf(sqlite: Sqlite, migrations = MIGRATIONS): number {
  const version = sqlite.number("PRAGMA user_version");
  const application = sqlite.number("PRAGMA application_id");
  const empty = sqlite.all("SELECT 1 FROM sqlite_schema LIMIT 1").length === 0;
  if (application !== APPLICATION_ID && !empty) throw new Error("it is not a Stompgate database");
  if (version > migrations.length) {
    throw new Error(
      `a newer release wrote it (data version ${version}; this one reads up to ${migrations.length}), so upgrade Stompgate`,
    );
  }
  return version;
}

export function hasTable(sqlite: Sqlite, name: string): boolean {
  return sqlite.all("SELECT 1 FROM sqlite_schema WHERE name = ?", name).length > 0;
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
