// Rows carry the system's date, right or wrong, and it is never rewritten. In `stored` it does not fall as ids rise,
// except after a row that `setbacks` names. A date that lies ahead of the present counts as that of its setback.
import type { ChannelRow } from "./channel-rows.ts";
import type { Sqlite } from "./sqlite.ts";
import { type ClockRecord, JUMP_MS } from "./storage.ts";

const LAST_ID = "SELECT coalesce(max(id), 0) FROM stored";
const CLOCK = "SELECT date, offset_ms AS offset, leap_ms AS leapMs, doubt_ms AS doubtMs FROM clock";

/** SQL for the date that a row of `stored` counts as, when the present is the parameter ?1. */
export const BELIEVED_DATE = `iif(stored_at <= ?1, stored_at,
  coalesce((SELECT at FROM setbacks WHERE last_id >= id ORDER BY last_id LIMIT 1), ?1))`;

/** Data of earlier versions has only its last store message to go by. */
export function savedClock(sqlite: Sqlite): ClockRecord | undefined {
  const last = sqlite.first<{ date: number }>("SELECT stored_at AS date FROM stored ORDER BY id DESC LIMIT 1");
  const saved = sqlite.first<ClockRecord>(CLOCK) ?? (last && { ...last, offset: 0, leapMs: 0, doubtMs: 0 });
  return saved && { ...saved };
}

export function saveClock(sqlite: Sqlite, { date, offset, leapMs, doubtMs }: ClockRecord): void {
  sqlite.run("INSERT OR REPLACE INTO clock VALUES (1, ?, ?, ?, ?)", date, offset, leapMs, doubtMs);
}

/** The latest date that has been given to a row since the last setback, as far as the data tells. */
export function lastTimestampIn(sqlite: Sqlite): number {
  const since = "id > (SELECT coalesce(max(last_id), 0) FROM setbacks)";
  const stored = sqlite.number(`SELECT stored_at FROM stored WHERE ${since} ORDER BY id DESC LIMIT 1`);
  return Math.max(stored, Math.floor(sqlite.number("SELECT date FROM clock")));
}

/** The date for new rows. After a small step back it stands still until the clock has caught up. */
export function nextTimestamp(sqlite: Sqlite, last: number, date: number): number {
  if (date >= last - JUMP_MS) return Math.max(last, Math.floor(date));
  sqlite.run(`INSERT OR REPLACE INTO setbacks VALUES ((${LAST_ID}), ?)`, Math.floor(date));
  return Math.floor(date);
}

/** The date that a channel's oldest message counts as. */
export function believedDate(sqlite: Sqlite, date: number, present: number): number {
  return date <= present ? date : sqlite.number("SELECT at FROM setbacks ORDER BY last_id DESC LIMIT 1") || present;
}

/** After rows have left `stored`, whose highest ids SQLite then uses again. The last setback stays, for the queues. */
export function trimSetbacks(sqlite: Sqlite): void {
  sqlite.run(`UPDATE OR REPLACE setbacks SET last_id = (${LAST_ID}) WHERE last_id > (${LAST_ID})`);
  sqlite.run(`DELETE FROM setbacks
    WHERE last_id < (SELECT min(id) FROM stored) AND last_id < (SELECT max(last_id) FROM setbacks)`);
}

/** The sequence before the channel's first message at or after `time`. */
export function lastBefore(sqlite: Sqlite, channel: ChannelRow, time: number, present: number): number {
  type Row = { id: number; date: number; believed: number };
  const sql = `SELECT id, stored_at AS date, ${BELIEVED_DATE} AS believed FROM stored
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
    skipWhile(({ id, date }) => id <= end && date < Math.min(time, present + 1));
    const found = rowFrom(low + 1);
    if (found && found.id <= end && found.believed >= time) break;
    skipWhile(({ id }) => id <= end);
  }
  return low;
}
