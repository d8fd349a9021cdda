import { crc32 } from "node:zlib";
import type { DurablePattern } from "../../broker/management/channel-manager.ts";
import type { ChannelRow } from "./channel-rows.ts";
import { bytesOf, type SqlBlob, type Sqlite, type SqlValue } from "./file/sqlite.ts";
import { free } from "./free.ts";
import { readLarge } from "./large-records.ts";
import { type PageSize, type Rank, ROW, type Rows } from "./storage.ts";

/** The byte budget for all the reads of one batch, which share it equally. */
const BATCH_BYTES = 3 * 1024 * 1024;
/** Once the budget is spent, a read may still take this much. If its next message is larger, it must ask again. */
const LEAST_BYTES = 16 * 1024;
/** A read considers at least this many rows, even if the channel's mean message size says that fewer will fit. */
const LEAST_ROWS = 32;
/** A row takes as long to read as this many bytes. */
const ROW_COST = 512;

/** A SQLite driver returns JSON items faster than columns, so all columns but the record come as one JSON array. */
export type MessageColumns = [
  sequence: number,
  priority: number,
  retryAt: number,
  recordBytes: number,
  checksum: number,
  timestamp: number,
  /** The row's id in `records`, or its negated id in `stored`. */
  record: number,
  rare?: RareColumns | null,
];

/** Positions in `MessageColumns`, and in `RareColumns`. */
export const COLUMN = {
  sequence: 0,
  priority: 1,
  retryAt: 2,
  recordBytes: 3,
  checksum: 4,
  record: 6,
  rare: 7,
} as const;
export const RARE_COLUMN = { visibleAt: 6 } as const;

type RareColumns = [
  deliveries: number,
  failures: number,
  expiresAt: number | null,
  group: string | null,
  reason: string | null,
  death: string | null,
  visibleAt: number | null,
  byRule: number | null,
];

export interface MessageRow {
  readonly columns: MessageColumns;
  readonly record: Uint8Array;
  /** Set to `record` if the record was assembled from pieces. It then has its own buffer, and needs no copying. */
  readonly assembled?: Uint8Array<ArrayBuffer>;
}

export interface MessageQuery {
  readonly channel: ChannelRow;
  readonly sql: { readonly columns: string; readonly records: string };
  readonly values: readonly SqlValue[];
  /** The page ends before the first message for which this returns false. */
  readonly accepts?: (columns: MessageColumns, first: MessageColumns) => boolean;
}

function recordLength(record: string, owner: string): string {
  return `coalesce(nullif(length(${record}), 0), (SELECT length FROM large_records WHERE owner = ${owner}), 0)`;
}

function selecting(columns: string, record: string, from: string): MessageQuery["sql"] {
  return {
    columns: `SELECT '[' || group_concat(row) || ']' AS rows FROM (SELECT json_array(${columns}) AS row ${from} LIMIT ? + 0)`,
    records: `SELECT ${record} AS record ${from} LIMIT ? + 0`,
  };
}

/** `index` is empty or an INDEXED BY clause. `rest` is what follows WHERE, and refers to the entry as `e`. */
export function selectingEntries(index: string, rest: string, outerTable = ""): MessageQuery["sql"] {
  const columns = `e.sequence, e.priority, e.retry_at, ${recordLength("r.record", "e.record")}, r.checksum, e.stored_at, e.record,
    iif(e.deliveries = 0 AND coalesce(e.expires_at, e.group_name, e.death) IS NULL, NULL,
      json_array(e.deliveries, e.failures, e.expires_at, e.group_name, e.reason, e.death, e.visible_at, e.by_rule))`;
  return selecting(
    columns,
    "r.record",
    `FROM ${outerTable} entries e ${index} LEFT JOIN records r ON r.id = e.record WHERE ${rest}`,
  );
}

/** Excludes the set-aside rows of `stored`. It uses only the row id, from the index, so it reads no damaged page. */
export const NOT_SET_ASIDE = "NOT EXISTS (SELECT 1 FROM damaged WHERE damaged.record = -stored.id)";

function selectingStored(rest: string, outerTable = ""): MessageQuery["sql"] {
  const columns = `sequence, 0, 0, ${recordLength("record", "-stored.id")}, checksum, stored_at, -stored.id`;
  return selecting(columns, "record", `FROM ${outerTable} stored WHERE ${NOT_SET_ASIDE} AND ${rest}`);
}

const ALONG = {
  queues: selectingEntries("", "e.channel = ? AND e.delayed = 0 AND e.sequence > ? ORDER BY e.sequence"),
  store: selectingStored("channel = ? AND sequence > ? ORDER BY sequence"),
};

/** With the list of sequences as the outer table, rows come in its order. ORDER BY would load every record to sort. */
const EACH_NAMED = "json_each(?) CROSS JOIN";
const NAMED = {
  queues: selectingEntries("", "e.channel = ? AND e.delayed IN (0, 1) AND e.sequence = value", EACH_NAMED),
  store: selectingStored("channel = ? AND sequence = value", EACH_NAMED),
};

export function namedInChannel(
  pattern: DurablePattern,
  channel: ChannelRow,
  sequences: readonly number[],
): MessageQuery {
  return { channel, sql: NAMED[pattern], values: [JSON.stringify(sequences), channel.id] };
}

export function alongChannel(pattern: DurablePattern, channel: ChannelRow, after: number): MessageQuery {
  return { channel, sql: ALONG[pattern], values: [channel.id, after] };
}

/** Reads messages within one batch's byte budget, and verifies their checksums. */
export class MessageReader {
  /** How many reads, the current one included, have yet to take their share of the budget. */
  readsLeft = 1;
  readonly #sqlite: Sqlite;
  #bytesLeft = BATCH_BYTES;

  constructor(sqlite: Sqlite) {
    this.#sqlite = sqlite;
  }

  /** `next` is the first message that did not fit. */
  select(selection: MessageQuery, { maxCount, maxBytes }: PageSize): { rows: MessageRow[]; next: Rank | undefined } {
    const { channel, sql, values, accepts } = selection;
    const share = Math.max(this.#bytesLeft / this.readsLeft, LEAST_BYTES);
    const meanSize = channel.bytes / Math.max(channel.depth, 1) + 1;
    const likelyToFit = Math.ceil(Math.min(share / (meanSize + ROW_COST), maxBytes / meanSize));
    const wanted = Math.min(Math.max(maxCount, 0), Math.max(likelyToFit, LEAST_ROWS));
    // Sizes come first, so that a page of huge messages is never loaded whole.
    const found = this.#sqlite.first<{ rows: string | null }>(sql.columns, ...values, wanted + 1);
    const available = JSON.parse(found?.rows ?? "[]") as MessageColumns[];
    const refused = accepts ? available.findIndex((columns) => !accepts(columns, available[0] as MessageColumns)) : -1;
    if (refused >= 0) available.length = refused;
    let count = 0;
    let bytes = 0;
    for (; count < Math.min(available.length, wanted) && (count === 0 || bytes < maxBytes); count++) {
      const size = (available[count] as MessageColumns)[COLUMN.recordBytes];
      if (bytes + size + count * ROW_COST > share && (count > 0 || this.#bytesLeft <= 0)) break;
      bytes += size;
    }
    this.#bytesLeft -= bytes + count * ROW_COST;

    const records = count ? this.#sqlite.all<{ record: SqlBlob }>(sql.records, ...values, count) : [];
    const rows = records.map(({ record }, index): MessageRow => {
      const columns = available[index] as MessageColumns;
      const own = bytesOf(record);
      if (own.length >= columns[COLUMN.recordBytes]) return { columns, record: own };
      const assembled = readLarge(this.#sqlite, columns[COLUMN.record], columns[COLUMN.recordBytes]);
      return { columns, record: assembled, assembled };
    });
    const name = JSON.stringify(channel.name);
    // The checksum does not cover the index, and a repeated sequence would be leased twice.
    const sequences = new Set(
      rows.map(({ columns }) => columns[COLUMN.sequence]).filter((each) => each <= channel.lastSequence),
    );
    if (sequences.size < count) throw new Error(`corrupt: the index of ${name} is out of order`);
    const damaged = rows.findIndex(
      ({ columns, record }) => record.length === 0 || crc32(record) !== columns[COLUMN.checksum],
    );
    if (damaged === 0)
      throw new Error(`corrupt: message ${rows[0]?.columns[COLUMN.sequence]} of ${name} fails its checksum`);
    if (damaged > 0) rows.length = damaged;
    const next = available[rows.length];
    return {
      rows,
      next: next && { sequence: next[COLUMN.sequence], priority: next[COLUMN.priority], retryAt: next[COLUMN.retryAt] },
    };
  }
}

/** Packs the rows and frees their large buffers, so `rows` must not be used afterwards. */
export function packAndFree(rows: readonly MessageRow[]): Rows | undefined {
  const packed = packRows(rows);
  for (const { record } of rows) if (record.buffer !== packed?.records) free(record.buffer);
  return packed;
}

export function packRows(rows: readonly MessageRow[]): Rows | undefined {
  if (rows.length === 0) return undefined;
  const fields = new Float64Array(rows.length * ROW.length);
  const whole = rows.length === 1 ? rows[0]?.assembled : undefined;
  const records = whole ?? new Uint8Array(rows.reduce((total, { record }) => total + record.length, 0));
  const texts: string[] = [];
  let end = 0;
  rows.forEach(({ columns, record }, index) => {
    const [sequence, priority, retryAt, , , timestamp, recordId, rare] = columns;
    const [deliveries, failures, expiresAt, group, reason, death, , byRule] = rare ?? [];
    const at = index * ROW.length;
    if (!whole) records.set(record, end);
    end += record.length;
    fields[at + ROW.sequence] = sequence;
    fields[at + ROW.timestamp] = timestamp;
    fields[at + ROW.deliveries] = deliveries ?? 0;
    fields[at + ROW.failures] = failures ?? 0;
    fields[at + ROW.priority] = priority;
    fields[at + ROW.retryAt] = retryAt;
    fields[at + ROW.expiresAt] = expiresAt ?? 0;
    fields[at + ROW.byRule] = byRule ?? 0;
    fields[at + ROW.group] = group ? texts.push(group) : 0;
    fields[at + ROW.reason] = reason ? texts.push(reason) : 0;
    fields[at + ROW.death] = death ? texts.push(death) : 0;
    fields[at + ROW.record] = recordId;
    fields[at + ROW.recordEnd] = end;
  });
  return { fields: fields.buffer, records: records.buffer, texts };
}
