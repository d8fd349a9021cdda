import type { StoreStart } from "../../../broker/broker.ts";
import type { ChannelRow } from "../channel-rows.ts";
import type { PutWriter } from "../puts.ts";
import { alongChannel, COLUMN, type MessageReader, packAndFree } from "../reads.ts";
import type { Claim, Read, StorePage } from "../storage.ts";
import type { StorageTransaction } from "../transaction.ts";
import { lastBefore } from "./dates.ts";

export function readStore(
  transaction: StorageTransaction,
  read: Exclude<Read, Claim>,
  reader: MessageReader,
  puts: PutWriter,
): StorePage {
  const { channels } = transaction;
  const channel = channels.find("store", read.channel);
  const lastSequence = channels.lastStored(read.channel);
  if (read.kind === "position") {
    const firstLater = (channel && puts.firstStored(channel, read.puts)) ?? lastSequence + 1;
    return { through: positionOf(transaction, channel, read.start, firstLater - 1), lastSequence };
  }
  if (!channel || read.after >= lastSequence) return { through: Math.max(read.after, lastSequence), lastSequence };
  const { rows, next } = reader.select(alongChannel("store", channel, read.after), read);
  return {
    through: next ? (rows.at(-1)?.columns[COLUMN.sequence] ?? read.after) : lastSequence,
    lastSequence,
    rows: packAndFree(rows),
  };
}

/** The sequence before the first one to deliver. */
function positionOf(
  { sqlite, timestamp }: StorageTransaction,
  channel: ChannelRow | undefined,
  start: StoreStart,
  newest: number,
): number {
  switch (start.from) {
    case "new":
      return newest;
    case "first":
      return 0;
    case "last": {
      // An operator may have discarded the newest message, so look for the last that still exists.
      const last = "SELECT max(sequence) FROM stored WHERE channel = ? AND sequence <= ?";
      return Math.max(0, ((channel && sqlite.number(last, channel.id, newest)) || newest) - 1);
    }
    case "sequence":
      return Math.max(0, Math.min(start.sequence - 1, start.orNew ? newest : Number.POSITIVE_INFINITY));
    case "time":
      return channel ? lastBefore(sqlite, channel, start.time, timestamp) : 0;
  }
}
