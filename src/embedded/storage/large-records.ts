// A large record is written in pieces, over several commits, and then attached to its message's row, whose own `record`
// column is empty. The large record's `owner` is that row's id in `records`, or its negated id in `stored`.
import { crc32 } from "node:zlib";
import { bytesOf, type SqlBlob, type Sqlite } from "./file/sqlite.ts";
import { free } from "./free.ts";

const UNOWNED = "SELECT length, checksum FROM large_records WHERE id = ? AND owner IS NULL";
const WHOLE_HEAD = `SELECT coalesce((SELECT bytes FROM pieces WHERE start = 0
  AND large = (SELECT id FROM large_records WHERE owner = ?1)), (SELECT record FROM records WHERE id = ?1)) AS head`;

function unowned(sqlite: Sqlite, large: number): { length: number; checksum: number } {
  const row = sqlite.first<{ length: number; checksum: number }>(UNOWNED, large);
  if (!row) throw new Error(`the large record ${large} is gone`);
  return row;
}

/** Appends to the large record with the id `large`, or starts a new record if that is 0. Returns the record's id. */
export function addPiece(sqlite: Sqlite, large: number, bytes: Uint8Array): number {
  const id = large || sqlite.number("INSERT INTO large_records (length, checksum) VALUES (0, 0) RETURNING id");
  const { length, checksum } = unowned(sqlite, id);
  sqlite.run("INSERT INTO pieces VALUES (?, ?, ?)", id, length, bytes);
  const update = "UPDATE large_records SET length = ?, checksum = ? WHERE id = ?";
  sqlite.run(update, length + bytes.length, crc32(bytes, checksum), id);
  return id;
}

/** Attaches a finished large record to its message's row. Returns the record's checksum. */
export function giveLarge(sqlite: Sqlite, large: number, owner: number): number {
  const { checksum } = unowned(sqlite, large);
  sqlite.run("UPDATE large_records SET owner = ? WHERE id = ?", owner, large);
  return checksum;
}

/** If a piece is missing, the rest of the record stays zero, so the caller's checksum test fails. */
export function readLarge(sqlite: Sqlite, owner: number, length: number): Uint8Array<ArrayBuffer> {
  const record = new Uint8Array(length);
  const large = sqlite.number("SELECT id FROM large_records WHERE owner = ?", owner);
  for (let at = 0; at < length; ) {
    const sql = "SELECT bytes FROM pieces WHERE large = ? AND start = ?";
    const piece = bytesOf(sqlite.first<{ bytes: SqlBlob }>(sql, large, at)?.bytes);
    if (piece.length === 0 || at + piece.length > length) break;
    record.set(piece, at);
    at += piece.length;
    free(piece.buffer);
  }
  return record;
}

/** A queue message's record or, if that is large, its first piece. Either has all that comes before the body. */
export function headOfRecord(sqlite: Sqlite, record: number): Uint8Array {
  return bytesOf(sqlite.first<{ head: SqlBlob }>(WHOLE_HEAD, record)?.head);
}

export function removeLarge(sqlite: Sqlite, firstOwner: number, lastOwner: number): void {
  const isOrphan = "NOT EXISTS (SELECT 1 FROM records WHERE records.id = owner)";
  removeWhere(sqlite, `owner BETWEEN ? AND ? AND ${isOrphan}`, firstOwner, lastOwner);
}

/** Deletes a large record that was never attached to a message. Without `large`, deletes all such records. */
export function discardLarge(sqlite: Sqlite, large?: number): void {
  if (large === undefined) removeWhere(sqlite, "owner IS NULL");
  else removeWhere(sqlite, "id = ? AND owner IS NULL", large);
}

function removeWhere(sqlite: Sqlite, condition: string, ...values: number[]): void {
  const removed = sqlite.all<{ id: number }>(`DELETE FROM large_records WHERE ${condition} RETURNING id`, ...values);
  for (const { id } of removed) sqlite.run("DELETE FROM pieces WHERE large = ?", id);
}
