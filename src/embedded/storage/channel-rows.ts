import { TEMPORARY_PREFIX } from "../../broker/channel.ts";
import { NUMBERING_KEPT_MS } from "../../broker/management/channel-manager.ts";
import type { Pattern } from "../../broker/message.ts";
import type { QueueLength } from "../../broker/queues/settings.ts";
import type { Sqlite, SqlValue } from "./file/sqlite.ts";

export interface ChannelRow {
  readonly id: number;
  readonly pattern: Pattern;
  readonly name: string;
  lastSequence: number;
  depth: number;
  bytes: number;
  delayed: number;
  delayedBytes: number;
  /** An upper bound on the sequences of the queue's claimed entries. It is reset to 0 when the queue goes idle. */
  claimed: number;
  pinned: number;
  paused: number;
  /** The tombstone of a removed queue: entries up to this sequence only wait to be swept. 0 if there is none. */
  removedThrough: number;
  /** The record of the queue's first pending entry, or 0. */
  pendingFrom: number;
}

// biome-ignore format: a list of names
const COUNTS = [
  "lastSequence", "depth", "bytes", "delayed", "delayedBytes", "claimed", "pinned", "paused", "removedThrough", "pendingFrom",
] as const;
const COLUMNS = COUNTS.map((field) => field.replace(/[A-Z]/, (capital) => `_${capital.toLowerCase()}`));
const SELECT = `SELECT json_group_array(json_array(channels.id, pattern, name, ${COLUMNS})) AS rows`;
const BY_NAME = `${SELECT} FROM json_each(?) CROSS JOIN channels ON name = value AND pattern = ? || ''`;
const ADD = `UPDATE OR FAIL channels SET ${COLUMNS.map((column) => `${column} = ${column} + ?`)}
  WHERE id IN (SELECT value FROM json_each(?))`;
/** The tables that keep the last sequence of an empty channel, whose row in `channels` is deleted. */
const EMPTIED: Partial<Record<Pattern, string>> = { queues: "emptied", store: "emptied_stores" };

/** Adds a message to a channel's counts, or with -1 takes a message off them. */
export function count(row: ChannelRow, change: 1 | -1, size: number, delayed: boolean | number = false): void {
  if (delayed) {
    row.delayed += change;
    row.delayedBytes += change * size;
  } else {
    row.depth += change;
    row.bytes += change * size;
  }
}

/** `ChannelRows.save` deletes the row of an empty channel. */
export function isEmpty({ depth, delayed, claimed, pinned, paused }: ChannelRow): boolean {
  return depth + delayed + claimed + pinned + paused === 0;
}

export function lengthOf({ depth, delayed, bytes, delayedBytes }: ChannelRow): QueueLength {
  return { count: depth + delayed, bytes: bytes + delayedBytes };
}

type Values = [id: number, pattern: Pattern, name: string, ...counts: number[]];

function rowOf([id, pattern, name, ...counts]: Values): ChannelRow {
  const row = { id, pattern, name } as ChannelRow;
  COUNTS.forEach((field, index) => {
    row[field] = counts[index] ?? 0;
  });
  return row;
}

/**
 * The channels that one transaction touches. Each is read once, changed in memory, and written once by `save`. A
 * broadcast touches thousands, so they are read, and written, many to a statement.
 */
export class ChannelRows {
  readonly #sqlite: Sqlite;
  readonly #writePending: ((queue: ChannelRow) => void) | undefined;
  readonly #loaded = new Map<number, { readonly row: ChannelRow; readonly original: ChannelRow }>();
  readonly #byName: Partial<Record<Pattern, Map<string, ChannelRow | undefined>>> = {};

  /** `writePending` is called before a queue with pending entries is handed out, except by `forPuts`. */
  constructor(sqlite: Sqlite, writePending?: (queue: ChannelRow) => void) {
    this.#sqlite = sqlite;
    this.#writePending = writePending;
  }

  /** Reads these channels together, ahead of their use. Returns all that are known of the pattern, by name. */
  load(pattern: Pattern, names: readonly string[]): Map<string, ChannelRow | undefined> {
    const known = this.#byName[pattern] ?? new Map<string, ChannelRow | undefined>();
    const wanted = names.filter((name) => !known.has(name));
    this.#byName[pattern] = known;
    if (wanted.length === 0) return known;
    for (const name of wanted) known.set(name, undefined);
    for (const row of this.#select(BY_NAME, JSON.stringify(wanted), pattern)) known.set(row.name, row);
    return known;
  }

  find(pattern: Pattern, name: string): ChannelRow | undefined {
    const row = this.load(pattern, [name]).get(name);
    return row && this.#whole(row);
  }

  findOrAdd(pattern: Pattern, name: string): ChannelRow {
    return this.#whole(this.forPuts(pattern, name));
  }

  /** Like `findOrAdd`, but leaves pending entries as they are. */
  forPuts(pattern: Pattern, name: string): ChannelRow {
    const known = this.load(pattern, [name]);
    const found = known.get(name);
    if (found) return found;
    const { lastInsertRowid } = this.#sqlite
      .statement("INSERT INTO channels (pattern, name) VALUES (?, ?)")
      .run(pattern, name);
    const row = this.#track(rowOf([Number(lastInsertRowid), pattern, name]));
    const emptied = EMPTIED[pattern];
    if (emptied)
      row.lastSequence = this.#sqlite.number(`DELETE FROM ${emptied} WHERE name = ? RETURNING last_sequence`, name);
    known.set(name, row);
    return row;
  }

  withId(id: number): ChannelRow {
    const row = this.#loaded.get(id)?.row ?? this.#select(`${SELECT} FROM channels WHERE id = ?`, id)[0];
    if (!row) throw new Error(`corrupt: messages refer to the missing channel ${id}`);
    return this.#whole(row);
  }

  get touched(): ChannelRow[] {
    return Array.from(this.#loaded.values(), ({ row }) => row);
  }

  /** Each touched row, with what it was when the transaction began. */
  get changes(): Iterable<{ readonly row: ChannelRow; readonly original: ChannelRow }> {
    return this.#loaded.values();
  }

  lastStored(name: string): number {
    const emptied = "SELECT last_sequence FROM emptied_stores WHERE name = ?";
    return this.find("store", name)?.lastSequence ?? this.#sqlite.number(emptied, name);
  }

  /** Lets a store channel number from 1 again, if it is empty. */
  forgetStore(name: string): void {
    const row = this.findOrAdd("store", name);
    if (row.depth === 0) row.lastSequence = 0;
  }

  save(now: number): void {
    const sqlite = this.#sqlite;
    const byChange = new Map<string, number[]>();
    for (const { row, original } of this.#loaded.values()) {
      const { id, name, lastSequence, claimed } = row;
      if (claimed > 0 && original.claimed === 0) sqlite.run("INSERT INTO claims VALUES (?)", id);
      if (claimed === 0 && original.claimed > 0) sqlite.run("DELETE FROM claims WHERE channel = ?", id);
      if (isEmpty(row)) {
        sqlite.run("DELETE FROM channels WHERE id = ?", id);
        if (row.pattern === "queues" && lastSequence > 0 && !name.includes(TEMPORARY_PREFIX))
          sqlite.run("INSERT OR REPLACE INTO emptied VALUES (?, ?, ?)", name, lastSequence, now + NUMBERING_KEPT_MS);
        if (row.pattern === "store" && lastSequence > 0)
          sqlite.run("INSERT OR REPLACE INTO emptied_stores VALUES (?, ?)", name, lastSequence);
      } else if (COUNTS.some((field) => row[field] !== original[field])) {
        const change = JSON.stringify(COUNTS.map((field) => row[field] - original[field]));
        if (!byChange.get(change)?.push(id)) byChange.set(change, [id]);
      }
    }
    for (const [change, ids] of byChange) sqlite.run(ADD, ...JSON.parse(change), JSON.stringify(ids));
  }

  #select(sql: string, ...values: SqlValue[]): ChannelRow[] {
    const { rows } = this.#sqlite.first(sql, ...values) as { rows: string };
    return (JSON.parse(rows) as Values[]).map((each) => this.#track(rowOf(each)));
  }

  #whole(row: ChannelRow): ChannelRow {
    if (row.pendingFrom) this.#writePending?.(row);
    return row;
  }

  #track(row: ChannelRow): ChannelRow {
    const loaded = this.#loaded.get(row.id) ?? { row, original: { ...row } };
    this.#loaded.set(row.id, loaded);
    return loaded.row;
  }
}
