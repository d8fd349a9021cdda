// Checks a whole database, of any version. It reads every page, so it is for copies, never for a running server's file.
import { crc32 } from "node:zlib";
import { PENDING_ENTRIES } from "../queue/pending.ts";
import { SLICE_ROWS, sliceOf } from "../transaction.ts";
import { hasTable } from "./schema.ts";
import { bytesOf, type SqlBlob, type Sqlite } from "./sqlite.ts";

const TABLES_OF_RECORDS = `SELECT t.name FROM sqlite_schema t WHERE type = 'table'
  AND (SELECT count(*) FROM pragma_table_info(t.name) WHERE name IN ('checksum', 'record')) = 2`;

/** No checksum covers entries and channel counts, so they are cross-checked. Each query finds one kind of problem. */
const DISAGREEMENTS = {
  "a message has lost its record": "SELECT 1 FROM places WHERE record NOT IN (SELECT id FROM records)",
  "two messages claim one record": "SELECT 1 FROM entries GROUP BY record HAVING count(*) > 1 AND min(shared) = 0",
  "a channel holds other messages than it has counted": `SELECT 1 FROM (
    SELECT channel, count(*) AS count FROM places GROUP BY 1 UNION ALL SELECT channel, count(*) FROM stored GROUP BY 1
    UNION ALL SELECT id, -depth - delayed FROM channels) GROUP BY channel HAVING sum(count) != 0`,
};

export interface CheckedRecord {
  readonly id: number;
  /** The row's id, negated if the table is `stored`. The tables `large_records` and `damaged` refer to it so. */
  readonly owner: number;
  readonly isIntact: boolean;
  readonly length: number;
  /** Absent for a large record, which is stored in pieces. */
  readonly bytes: Uint8Array | undefined;
}

/** Throws at the first damage. Messages that a server has set aside as unreadable do not count. */
export function checkData(sqlite: Sqlite): void {
  const [verdict] = Object.values(sqlite.first<object>("PRAGMA integrity_check(1)") ?? {});
  if (verdict !== "ok") throw new Error(`malformed: ${String(verdict).split("\n").at(-1)}`);
  const isSetAside = (owner: number): unknown =>
    hasTable(sqlite, "damaged") && sqlite.first("SELECT 1 FROM damaged WHERE record = ?", owner);
  for (const { name } of sqlite.all<{ name: string }>(TABLES_OF_RECORDS))
    for (const { owner, isIntact } of recordsIn(sqlite, name))
      if (!isIntact && !isSetAside(owner)) throw new Error("corrupt: a message fails its checksum");
  // There is no table `records` until the upgrade from version 1 has finished.
  if (!hasTable(sqlite, "records")) return;
  const pending = hasTable(sqlite, "pending") ? `UNION ALL SELECT channel, record FROM (${PENDING_ENTRIES})` : "";
  for (const [problem, sql] of Object.entries(DISAGREEMENTS))
    if (sqlite.first(`WITH places AS (SELECT channel, record FROM entries ${pending}) ${sql} LIMIT 1`))
      throw new Error(`corrupt: ${problem}`);
}

/** Checks each record of the table. The caller may change or delete rows while it iterates. */
export function* recordsIn(sqlite: Sqlite, table: string): Generator<CheckedRecord> {
  const sizes = `SELECT id, length(record) AS size FROM ${table} WHERE id > ? ORDER BY id LIMIT ${SLICE_ROWS}`;
  const rows = `SELECT id, checksum, record FROM ${table} WHERE id > ? AND id <= ?`;
  const hasPieces = hasTable(sqlite, "pieces");
  for (let after = Number.MIN_SAFE_INTEGER; ; ) {
    const through = sliceOf(sqlite.all<{ id: number; size: number }>(sizes, after)).at(-1)?.id;
    if (through === undefined) return;
    for (const row of sqlite.all<{ id: number; checksum: number; record: SqlBlob }>(rows, after, through)) {
      const owner = table === "stored" ? -row.id : row.id;
      const own = bytesOf(row.record);
      const bytes = own.length === 0 && hasPieces ? undefined : own;
      const [checksum, length] = bytes ? [crc32(bytes), bytes.length] : sumOfPieces(sqlite, owner);
      yield { id: row.id, owner, isIntact: length > 0 && checksum === row.checksum, length, bytes };
    }
    after = through;
  }
}

/** Reads a piece at a time, since the record may be 100 MiB. Returns a length of 0 if the pieces do not add up. */
function sumOfPieces(sqlite: Sqlite, owner: number): [checksum: number, length: number] {
  const large = sqlite.first<{ id: number; length: number }>("SELECT * FROM large_records WHERE owner = ?", owner);
  const sql = "SELECT bytes FROM pieces WHERE large = ? AND start = ?";
  for (let [checksum, length] = [0, 0]; ; ) {
    const piece = bytesOf(sqlite.first<{ bytes: SqlBlob }>(sql, large?.id ?? 0, length)?.bytes);
    if (piece.length === 0) return [checksum, length === large?.length ? length : 0];
    checksum = crc32(piece, checksum);
    length += piece.length;
  }
}
