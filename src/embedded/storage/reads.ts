import { crc32 } from "node:zlib";
import type { StoreStart } from "../../broker/broker.ts";
import type { DurablePattern } from "../../broker/management.ts";
import type { ChannelRow, ChannelRows } from "./channel-rows.ts";
import type { Sqlite } from "./sqlite.ts";
import { type Claim, type Page, type Read, ROW_FIELDS, type Rows } from "./storage.ts";

export const TABLES = { queues: "queued", store: "stored" } as const;
const COLUMNS = {
  queues: "sequence, stored_at, deliveries, expires_at, origin, checksum, record",
  store: "sequence, stored_at, 0 AS deliveries, NULL AS expires_at, NULL AS origin, checksum, record",
} as const;

/** For all the reads of one batch. Those that come after it is spent get nothing, and ask again. */
const MAX_BATCH_BYTES = 16 * 1024 * 1024;

interface MessageRow {
  readonly sequence: number;
  readonly stored_at: number;
  readonly deliveries: number;
  readonly expires_at: number | null;
  readonly origin: string | null;
  readonly checksum: number;
  /** libsql gives an ArrayBuffer. */
  readonly record: Uint8Array | ArrayBuffer;
}

interface Range {
  readonly after: number;
  readonly through: number;
  readonly maxCount: number;
  readonly maxBytes: number;
}

/** Carries out the reads of one batch. */
export class Reader {
  readonly #sqlite: Sqlite;
  readonly #channels: ChannelRows;
  #bytesLeft = MAX_BATCH_BYTES;

  constructor(sqlite: Sqlite, channels: ChannelRows) {
    this.#sqlite = sqlite;
    this.#channels = channels;
  }

  /** `firstSent` is the sequence of the first message that this batch sent to the channel. */
  read(read: Read, firstSent: number | undefined): Page {
    const channel = this.#channels.find(read.kind === "claim" ? "queues" : "store", read.channel);
    const lastSequence = channel?.lastSequence ?? 0;
    if (read.kind === "position")
      return { through: this.#position(channel, read.start, lastSequence - read.later), lastSequence };
    if (!channel) return { through: read.after, lastSequence };
    if (read.kind === "page") return this.page("store", channel, { ...read, through: lastSequence });
    if (read.again.length > 0) return this.#readAgain(channel, read);
    const page =
      read.held > 0 && firstSent === read.after + 1
        ? { through: read.after + read.held, lastSequence, tookHeld: true }
        : this.page("queues", channel, { ...read, through: lastSequence });
    channel.claimed = Math.max(channel.claimed, page.through);
    return page;
  }

  page(pattern: DurablePattern, channel: ChannelRow, range: Range): Page {
    const { rows, through } = this.#select(pattern, channel, range);
    return { through, lastSequence: channel.lastSequence, rows: pack(rows) };
  }

  #readAgain(channel: ChannelRow, { again, maxCount, maxBytes }: Claim): Page {
    const rows: MessageRow[] = [];
    const bytesAtStart = this.#bytesLeft;
    let through = 0;
    for (const sequence of again) {
      if (rows.length >= maxCount || bytesAtStart - this.#bytesLeft >= maxBytes || this.#bytesLeft <= 0) break;
      rows.push(
        ...this.#select("queues", channel, { after: sequence - 1, through: sequence, maxCount: 1, maxBytes }).rows,
      );
      through = sequence;
    }
    return { through, lastSequence: channel.lastSequence, rows: pack(rows) };
  }

  #select(pattern: DurablePattern, channel: ChannelRow, range: Range): { rows: MessageRow[]; through: number } {
    if (range.after >= range.through || this.#bytesLeft <= 0) return { rows: [], through: range.after };
    const from = `FROM ${TABLES[pattern]} WHERE channel = ? AND sequence > ? AND sequence <= ? ORDER BY sequence LIMIT ?`;
    // Sizes come first, so that a page of huge messages is never loaded whole.
    const { sizes } = this.#sqlite.first<{ sizes: string }>(
      `SELECT json_group_array(size) AS sizes FROM (SELECT length(record) AS size ${from})`,
      channel.id,
      range.after,
      range.through,
      range.maxCount,
    ) as { sizes: string };
    const available = JSON.parse(sizes) as number[];
    let count = 0;
    let bytes = 0;
    while (count < available.length && (count === 0 || bytes < range.maxBytes)) bytes += available[count++] as number;
    this.#bytesLeft -= bytes;

    const rows = this.#sqlite.all<MessageRow>(
      `SELECT ${COLUMNS[pattern]} ${from}`,
      channel.id,
      range.after,
      range.through,
      count,
    );
    // The checksum does not cover the index, and a repeated sequence would be leased twice.
    const inOrder = ({ sequence }: MessageRow, index: number): boolean =>
      Number.isInteger(sequence) && sequence > (rows[index - 1]?.sequence ?? range.after) && sequence <= range.through;
    if (!rows.every(inOrder)) throw new Error(`corrupt: the index of ${JSON.stringify(channel.name)} is out of order`);
    const damaged = rows.findIndex((row) => crc32(bytesOf(row)) !== row.checksum);
    if (damaged === 0)
      throw new Error(`corrupt: message ${rows[0]?.sequence} of ${JSON.stringify(channel.name)} fails its checksum`);
    if (damaged > 0) rows.length = damaged;
    const complete = rows.length === available.length && available.length < range.maxCount;
    return { rows, through: complete ? range.through : (rows.at(-1)?.sequence ?? range.after) };
  }

  /** The sequence before the first one to deliver. */
  #position(channel: ChannelRow | undefined, start: StoreStart, newest: number): number {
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
        return channel ? this.#lastBefore(channel, start.time) : 0;
    }
  }

  /** A binary search: timestamps never fall as sequences rise. */
  #lastBefore(channel: ChannelRow, time: number): number {
    const sql = "SELECT stored_at FROM stored WHERE channel = ? AND sequence >= ? ORDER BY sequence LIMIT 1";
    let low = 0;
    let high = channel.lastSequence;
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      const row = this.#sqlite.first<{ stored_at: number }>(sql, channel.id, middle);
      if (row && row.stored_at < time) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}

function bytesOf({ record }: MessageRow): Uint8Array {
  return ArrayBuffer.isView(record) ? record : new Uint8Array(record);
}

function pack(rows: MessageRow[]): Rows | undefined {
  if (rows.length === 0) return undefined;
  const fields = new Float64Array(rows.length * ROW_FIELDS);
  const records = new Uint8Array(rows.reduce((total, row) => total + row.record.byteLength, 0));
  let end = 0;
  rows.forEach((row, index) => {
    records.set(bytesOf(row), end);
    end += row.record.byteLength;
    fields.set([row.sequence, row.stored_at, row.deliveries, row.expires_at ?? 0, end], index * ROW_FIELDS);
  });
  return { fields: fields.buffer, origins: rows.map((row) => row.origin), records: records.buffer };
}
