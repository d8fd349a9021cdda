import { AUDIT_TRAIL } from "../../../broker/channel.ts";
import { count } from "../channel-rows.ts";
import { SLICE_ROWS, type StorageTransaction, sliceOf } from "../transaction.ts";
import { BELIEVED_DATE, trimSetbacks } from "./dates.ts";

export interface StoredRow {
  readonly id: number;
  readonly channel: number;
  readonly size: number;
}

/** The audit trail has a limit of its own. Under the store's limits, a client could push it out by sending. */
const AUDIT_ID = `coalesce((SELECT id FROM channels WHERE pattern = 'store' AND name = '${AUDIT_TRAIL}'), 0)`;
const OLDEST = `SELECT id, channel, size, stored_at FROM stored WHERE channel <> ${AUDIT_ID} ORDER BY id LIMIT`;
const SLICE = `${OLDEST} ${SLICE_ROWS}`;
/** Stops at the first row that is young enough, so a row dated too early by a slow clock waits for those before it. */
const TOO_OLD = `SELECT id, channel, size FROM (${SLICE})
  WHERE id < coalesce((SELECT id FROM (${SLICE}) WHERE ${BELIEVED_DATE} >= ?2 LIMIT 1), 9e18)`;

const FORGET_DAMAGED = "UPDATE damaged SET record = NULL WHERE record IN (SELECT value FROM json_each(?))";

export function removeStored(transaction: StorageTransaction, rows: readonly StoredRow[]): void {
  const { sqlite, channels } = transaction;
  for (const { id, channel, size } of rows) {
    sqlite.run("DELETE FROM stored WHERE id = ?", id);
    transaction.removeLarge(-id, -id);
    count(channels.withId(channel), -1, size);
  }
  if (rows.length === 0) return;
  trimSetbacks(sqlite);
  // SQLite may reuse the deleted ids, and a new row must not be taken for a damaged one.
  sqlite.run(FORGET_DAMAGED, JSON.stringify(rows.map(({ id }) => -id)));
}

/** Removes one slice of the messages that are past retention. Returns how many it removed. */
export function removeTooOld(transaction: StorageTransaction, storedBefore: number): number {
  const rows = sliceOf(transaction.sqlite.all<StoredRow>(TOO_OLD, transaction.timestamp, storedBefore));
  removeStored(transaction, rows);
  return rows.length;
}

/**
 * Removes one slice of the oldest messages, of any channel, while the store is over `maxBytes`, and returns how many.
 * The slice grows by the batch's `puts`, or senders could add messages faster than they are removed.
 */
export function removeExcess(transaction: StorageTransaction, maxBytes: number, puts: number): number {
  const { sqlite, channels } = transaction;
  const touched = channels.touched.filter(({ pattern, name }) => pattern === "store" && name !== AUDIT_TRAIL);
  const untouched = `SELECT total(bytes) FROM channels
    WHERE pattern = 'store' AND id <> ${AUDIT_ID} AND id NOT IN (SELECT value FROM json_each(?))`;
  let excess = sqlite.number(untouched, JSON.stringify(touched.map(({ id }) => id))) - maxBytes;
  for (const { bytes } of touched) excess += bytes;
  const oldest = excess > 0 ? sliceOf(sqlite.all<StoredRow>(`${OLDEST} ? + 0`, SLICE_ROWS + puts)) : [];
  const rows = oldest.filter(({ size }) => {
    excess -= size;
    return excess + size > 0;
  });
  removeStored(transaction, rows);
  return rows.length;
}
