import { crc32 } from "node:zlib";
import type { ChannelRow, ChannelRows } from "./channel-rows.ts";
import type { Sqlite, SqlValue } from "./sqlite.ts";
import { SEND_FIELDS, type Sends, type Settlement } from "./storage.ts";

/** What the steps of one transaction share. */
export interface Transaction {
  readonly sqlite: Sqlite;
  readonly channels: ChannelRows;
  /** The real time, for what is due. */
  readonly now: number;
  /** The time for new rows. */
  readonly timestamp: number;
  /** Queues that gained messages in other ways than by a send. */
  readonly grown: Set<string>;
}

/** Returns the first sequence given out for each target. */
export function insertSends({ sqlite, channels, timestamp }: Transaction, sends: Sends): number[] {
  const fields = new Float64Array(sends.fields);
  const records = new Uint8Array(sends.records);
  const rows = sends.targets.map(({ pattern, channel }) => channels.findOrAdd(pattern, channel));
  const firstSequences = rows.map((row) => row.lastSequence + 1);
  const queued: SqlValue[] = [];
  const stored: SqlValue[] = [];
  const delayed: SqlValue[] = [];

  for (let at = 0, start = 0; at < fields.length; at += SEND_FIELDS) {
    const row = rows[fields[at] as number] as ChannelRow;
    const record = records.subarray(start, fields[at + 1]);
    const size = fields[at + 2] as number;
    const deliverAt = fields[at + 3];
    const expiresAt = fields[at + 4] || null;
    start += record.length;
    if (deliverAt) {
      delayed.push(row.id, deliverAt, expiresAt, size, crc32(record), record);
      row.delayed++;
      continue;
    }
    const sequence = append(row, size);
    if (row.pattern === "queues") queued.push(row.id, sequence, timestamp, expiresAt, size, crc32(record), record);
    else stored.push(row.id, sequence, timestamp, size, crc32(record), record);
  }
  sqlite.insert("queued", ["channel", "sequence", "stored_at", "expires_at", "size", "checksum", "record"], queued);
  sqlite.insert("stored", ["channel", "sequence", "stored_at", "size", "checksum", "record"], stored);
  sqlite.insert("delayed", ["channel", "due_at", "expires_at", "size", "checksum", "record"], delayed);
  return firstSequences;
}

export function settle(transaction: Transaction, settlement: Settlement): void {
  const { sqlite, channels } = transaction;
  const row = channels.find("queues", settlement.channel);
  if (!row) return;
  switch (settlement.kind) {
    case "remove":
      for (const [first, last] of runsOf(settlement.sequences)) {
        row.depth -= sqlite.run(
          "DELETE FROM queued WHERE channel = ? AND sequence BETWEEN ? AND ?",
          row.id,
          first,
          last,
        );
      }
      row.bytes -= settlement.bytes;
      break;
    case "count":
      sqlite.run(
        "UPDATE queued SET deliveries = ? WHERE channel = ? AND sequence = ?",
        settlement.deliveries,
        row.id,
        settlement.sequence,
      );
      break;
    case "move":
      move(transaction, row, settlement.sequence, settlement.to, settlement.dead);
      break;
    case "unclaim":
      row.claimed = 0;
      break;
  }
}

/** Puts a queue message at the end of a queue, as one never delivered. A dead letter no longer expires. */
export function move(
  { sqlite, channels, timestamp, grown }: Transaction,
  from: ChannelRow,
  sequence: number,
  to: string,
  dead: boolean,
): void {
  const found = sqlite.first<{ id: number; size: number }>(
    "SELECT id, size FROM queued WHERE channel = ? AND sequence = ?",
    from.id,
    sequence,
  );
  if (!found) return;
  const target = channels.findOrAdd("queues", to);
  discount(from, found.size);
  sqlite.run(
    "UPDATE queued SET channel = ?, sequence = ?, stored_at = ?, deliveries = 0, origin = ?, expires_at = iif(?, NULL, expires_at) WHERE id = ?",
    target.id,
    append(target, found.size),
    timestamp,
    dead ? from.name : null,
    Number(dead),
    found.id,
  );
  grown.add(to);
}

/** Counts one more message in the channel, and returns its sequence. */
export function append(row: ChannelRow, size: number): number {
  row.depth++;
  row.bytes += size;
  return ++row.lastSequence;
}

export function discount(row: ChannelRow, size: number): void {
  row.depth--;
  row.bytes -= size;
}

/** Consumers answer mostly in order, so a few ranges cover many messages. */
function runsOf(sequences: number[]): [number, number][] {
  const runs: [number, number][] = [];
  for (const sequence of Float64Array.from(sequences).sort()) {
    const last = runs[runs.length - 1];
    if (last?.[1] === sequence - 1) last[1] = sequence;
    else runs.push([sequence, sequence]);
  }
  return runs;
}
