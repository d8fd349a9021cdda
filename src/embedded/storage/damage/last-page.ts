// Every new message goes into the last page of `records` or `stored`, so damage to that page would stop all queues, or
// the whole store. The cure is to copy the readable rows to a new table. SQLite cannot drop a damaged table, so the old
// table stays in the file until a repair.
import type { Sqlite } from "../file/sqlite.ts";
import { PLACED_RECORDS } from "../queue/pending.ts";
import { SLICE_ROWS } from "../transaction.ts";
import { unlessDamaged } from "./control.ts";

/** The prefix that a replaced table's name is given. */
export const ABANDONED_PREFIX = "abandoned_";
const LOST = "SELECT id, channel, sequence FROM stored INDEXED BY stored_order WHERE id NOT IN (SELECT id FROM fresh)";

/** `ids` lists a table's row ids without reading its pages. `settle` accounts for the rows that could not be copied. */
const TABLES = {
  records: {
    ids: `SELECT DISTINCT id FROM (${PLACED_RECORDS})`,
    // A lost record becomes an empty row. That keeps its id taken, and fails the checksum, so its message is set aside.
    settle: `INSERT OR IGNORE INTO fresh (id, channel, sequence, stored_at, size, checksum, record)
      SELECT id, 0, 0, 0, 0, 0, '' FROM (${PLACED_RECORDS});
      DELETE FROM unfreed`,
  },
  stored: {
    ids: "SELECT id FROM stored INDEXED BY stored_order",
    settle: `INSERT INTO damaged (pattern, channel, sequence, at) SELECT 'store', name, sequence, unixepoch() * 1000
        FROM (${LOST}) lost JOIN channels ON channels.id = channel WHERE -lost.id NOT IN (SELECT record FROM damaged WHERE record < 0);
      UPDATE damaged SET record = NULL WHERE -record IN (SELECT id FROM (${LOST}));
      UPDATE large_records SET owner = NULL WHERE -owner IN (SELECT id FROM (${LOST}));
      UPDATE channels SET (depth, bytes) = (SELECT count(*), total(size) FROM fresh WHERE channel = channels.id)
        WHERE id IN (SELECT channel FROM (${LOST}));
      DROP INDEX stored_order; CREATE UNIQUE INDEX stored_order ON fresh (channel, sequence)`,
  },
};

function meetsDamage(work: () => number): boolean {
  return unlessDamaged<number | undefined>(work, undefined) === undefined;
}

function replace(sqlite: Sqlite, table: keyof typeof TABLES): void {
  const { sql } = sqlite.first("SELECT sql FROM sqlite_schema WHERE name = ?", table) as { sql: string };
  const { ids } = sqlite.first(`SELECT json_group_array(id) AS ids FROM (${TABLES[table].ids})`) as { ids: string };
  const all = Float64Array.from(JSON.parse(ids) as number[]).sort();
  sqlite.exec(`DROP TABLE IF EXISTS fresh; CREATE TABLE fresh ${sql.slice(sql.indexOf("("))}`);
  const insert = `INSERT INTO fresh SELECT * FROM ${table} WHERE id IN (SELECT value FROM json_each(?))`;
  // A copy that meets damage is split in two and retried. Each INSERT commits alone, so a failure undoes no other.
  const copy = (some: Float64Array): void => {
    if (!meetsDamage(() => sqlite.run(insert, JSON.stringify([...some]))) || some.length === 1) return;
    copy(some.subarray(0, some.length >> 1));
    copy(some.subarray(some.length >> 1));
  };
  for (let at = 0; at < all.length; at += SLICE_ROWS) copy(all.subarray(at, at + SLICE_ROWS));
  const abandoned = `${ABANDONED_PREFIX}${table}_${sqlite.number("SELECT count(*) FROM sqlite_schema")}`;
  const swap = `ALTER TABLE ${table} RENAME TO ${abandoned}; ALTER TABLE fresh RENAME TO ${table}`;
  sqlite.transaction(() => sqlite.exec(`${TABLES[table].settle}; ${swap}`));
}

/** Replaces each table whose last page is damaged, and returns true if there was one. Call it outside a transaction. */
export function replaceBlockedTables(sqlite: Sqlite): boolean {
  const isBlocked = (table: string): boolean => meetsDamage(() => sqlite.number(`SELECT max(id) FROM ${table}`));
  const blocked = (["records", "stored"] as const).filter(isBlocked);
  for (const table of blocked) replace(sqlite, table);
  return blocked.length > 0;
}
