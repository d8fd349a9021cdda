// A row keeps the system date at which it was written, even if that date was wrong. In `stored`, dates never fall as
// ids rise, except at a setback: the date was set back, and the table `setbacks` has the new date and the last id
// before it. A row from before a setback counts as no younger than the setback's date.
import type { ChannelRow } from "../channel-rows.ts";
import type { Sqlite } from "../file/sqlite.ts";
import { type Batch, type ClockRecord, JUMP_MS, type SavedClock } from "../storage.ts";

const LAST_ID = "SELECT coalesce(max(id), 0) FROM stored";
const CLOCK =
  "SELECT date, offset_ms AS offset, leap_ms AS leapMs, doubt_ms AS doubtMs, behind_ms AS behindMs FROM clock";
/** A setback's date, plus any net jump ahead since: such a jump shows that the setback itself was the mistake. */
const SETBACK_DATE = "at + max(coalesce((SELECT offset_ms FROM clock), 0) - offset_ms, 0)";

/** SQL for the date that a row of `stored` counts as: its own, capped by the present (?1) and by later setbacks. */
export const BELIEVED_DATE = `min(stored_at, ?1,
  coalesce((SELECT min(${SETBACK_DATE}) FROM setbacks WHERE last_id >= id), ?1))`;

export function savedClock(sqlite: Sqlite): SavedClock | undefined {
  const saved =
    sqlite.first<ClockRecord>(CLOCK) ??
    sqlite.first<{ date: number }>("SELECT stored_at AS date FROM stored ORDER BY id DESC LIMIT 1");
  return saved && { ...saved };
}

export function saveClock(sqlite: Sqlite, { date, offset, leapMs, doubtMs, behindMs }: ClockRecord): void {
  sqlite.run("INSERT OR REPLACE INTO clock VALUES (1, ?, ?, ?, ?, ?)", date, offset, leapMs, doubtMs, behindMs);
}

/** The latest date that has been given to a row since the last setback, as far as the data tells. */
export function lastTimestampIn(sqlite: Sqlite): number {
  const since = "id > (SELECT coalesce(max(last_id), 0) FROM setbacks)";
  const stored = sqlite.number(`SELECT stored_at FROM stored WHERE ${since} ORDER BY id DESC LIMIT 1`);
  return Math.max(stored, Math.floor(sqlite.number("SELECT date FROM clock")));
}

/** The date for new rows. It stands still through a small step back of the clock; a larger step is a setback. */
export function nextTimestamp(sqlite: Sqlite, last: number, { now, date }: Pick<Batch, "now" | "date">): number {
  if (date >= last - JUMP_MS) return Math.max(last, Math.floor(date));
  sqlite.run(`INSERT OR REPLACE INTO setbacks VALUES ((${LAST_ID}), ?, ?)`, Math.floor(date), Math.round(date - now));
  return Math.floor(date);
}

/** The date to report for a channel's oldest message. A future date gives way to the last setback's, or the present. */
export function believedDate(sqlite: Sqlite, date: number, present: number): number {
  return date <= present ? date : sqlite.number("SELECT at FROM setbacks ORDER BY last_id DESC LIMIT 1") || present;
}

/**
 * Call after deleting from `stored`. SQLite reuses the highest ids, so no setback may point past the last row. Setbacks
 * from before the first row are deleted, except the latest, which `believedDate` still needs for queues.
 */
export function trimSetbacks(sqlite: Sqlite): void {
  sqlite.run(`UPDATE OR REPLACE setbacks SET last_id = (${LAST_ID}) WHERE last_id > (${LAST_ID})`);
  sqlite.run(`DELETE FROM setbacks
    WHERE last_id < (SELECT min(id) FROM stored) AND last_id < (SELECT max(last_id) FROM setbacks)`);
}

/** The sequence before the channel's first message at or after `time`. */
export function lastBefore(sqlite: Sqlite, channel: ChannelRow, time: number, present: number): number {
  type Row = { id: number; date: number };
  const sql = `SELECT id, ${BELIEVED_DATE} AS date FROM stored
    WHERE channel = ?2 AND sequence >= ?3 ORDER BY sequence LIMIT 1`;
  const rowFrom = (sequence: number): Row | undefined => sqlite.first<Row>(sql, present, channel.id, sequence);
  let low = 0;
  const skipWhile = (holds: (row: Row) => boolean): void => {
    for (let high = channel.lastSequence; low < high; ) {
      const middle = Math.ceil((low + high) / 2);
      const row = rowFrom(middle);
      if (row && holds(row)) low = middle;
      else high = middle - 1;
    }
  };
  // One binary search for each stretch between setbacks.
  for (let first = rowFrom(1); first; first = rowFrom(low + 1)) {
    const end = sqlite.number("SELECT min(last_id) FROM setbacks WHERE last_id >= ?", first.id) || Number.MAX_VALUE;
    skipWhile(({ id, date }) => id <= end && date < time);
    if ((rowFrom(low + 1)?.id ?? end) <= end) break;
  }
  return low;
}
