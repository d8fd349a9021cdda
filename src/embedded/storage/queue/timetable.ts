// Finds the entries whose time has come. In an index by time alone, scattered delays would dirty a page for each new
// message. So each index is cut into 256 parts, and 4,096 consecutive records go into the same part: a commit writes to
// one small part, and a search looks at the front of every part.
import type { Sqlite } from "../file/sqlite.ts";
import { SLICE_ROWS } from "../transaction.ts";
import { type EntryRow, SELECT_ENTRIES } from "./entries.ts";

const PARTS = JSON.stringify([...Array(256).keys()]);

/** The indexes' own expression. */
export function partOf(record: string): string {
  return `${record} >> 12 & 255`;
}

interface Timetable {
  /** A slice of the entries that are due, the earliest first. */
  due(sqlite: Sqlite, now: number): EntryRow[];
  /** The earliest time of any entry. */
  next(sqlite: Sqlite): number;
}

function timetable(index: string, time: string, condition: string): Timetable {
  const inPart = `INDEXED BY ${index} WHERE ${condition} AND ${partOf("record")}`;
  // SQLite leaves a part at its first row that is too late for the LIMIT, so a large backlog is not sorted whole.
  const due = `${SELECT_ENTRIES} ${inPart} IN (SELECT value FROM json_each(?)) AND ${time} <= ? + 0
    ORDER BY ${time}, channel, delayed, sequence LIMIT ${SLICE_ROWS}`;
  const next = `SELECT min((SELECT ${time} FROM entries ${inPart} = value ORDER BY ${time} LIMIT 1)) FROM json_each(?)`;
  return {
    due: (sqlite, now) => sqlite.all(due, PARTS, now),
    next: (sqlite) => sqlite.number(next, PARTS) || Number.POSITIVE_INFINITY,
  };
}

export const HIDDEN = timetable("entries_hidden", "visible_at", "visible_at IS NOT NULL");
export const EXPIRING = timetable("entries_expiry", "expires_at", "expires_at IS NOT NULL AND claimed = 0");
