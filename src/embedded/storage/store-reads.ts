import type { StoreStart } from "../../broker/broker.ts";
import type { ChannelRow } from "./channel-rows.ts";
import type { PutWriter } from "./puts.ts";
import { alongChannel, packRows, type Reader } from "./reads.ts";
import type { Sqlite } from "./sqlite.ts";
import type { Claim, Read, StorePage } from "./storage.ts";
import type { Transaction } from "./transaction.ts";

export function readStore(
  { sqlite, channels }: Transaction,
  read: Exclude<Read, Claim>,
  reader: Reader,
  puts: PutWriter,
): StorePage {
  const channel = channels.find("store", read.channel);
  const lastSequence = channel?.lastSequence ?? 0;
  if (read.kind === "position") {
    const firstLater = (channel && puts.firstStored(channel, read.puts)) ?? lastSequence + 1;
    return { through: positionOf(sqlite, channel, read.start, firstLater - 1), lastSequence };
  }
  if (!channel || read.after >= lastSequence) return { through: read.after, lastSequence };
  const { rows, next } = reader.select(alongChannel("store", channel, read.after), read);
  return { through: next ? (rows.at(-1)?.columns[0] ?? read.after) : lastSequence, lastSequence, rows: packRows(rows) };
}

/** The sequence before the first one to deliver. */
function positionOf(sqlite: Sqlite, channel: ChannelRow | undefined, start: StoreStart, newest: number): number {
  switch (start.from) {
    case "new":
      return newest;
    case "first":
      return 0;
    case "last":
      return Math.max(0, newest - 1);
    case "sequence":
      return Math.max(0, Math.min(start.sequence - 1, start.orNew ? newest : Number.POSITIVE_INFINITY));
    case "time":
      return channel ? lastBefore(sqlite, channel, start.time) : 0;
  }
}

/** A binary search: timestamps never fall as sequences rise. */
function lastBefore(sqlite: Sqlite, channel: ChannelRow, time: number): number {
  const sql = "SELECT stored_at FROM stored WHERE channel = ? AND sequence >= ? ORDER BY sequence LIMIT 1";
  let low = 0;
  let high = channel.lastSequence;
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    const row = sqlite.first<{ stored_at: number }>(sql, channel.id, middle);
    if (row && row.stored_at < time) low = middle;
    else high = middle - 1;
  }
  return low;
}
