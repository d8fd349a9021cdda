import { TEMPORARY_PREFIX } from "../../broker/channel.ts";
import { NUMBERING_KEPT_MS } from "../../broker/management/channel-manager.ts";
import type { Pattern } from "../../broker/message.ts";
import type { QueueLength } from "../../broker/queues/settings.ts";
import type { Sqlite } from "./file/sqlite.ts";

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
}

const SELECT = `SELECT id, pattern, name, last_sequence AS lastSequence, depth, bytes, delayed,
  delayed_bytes AS delayedBytes, claimed, pinned, paused, removed_through AS removedThrough FROM channels`;
const UPDATE = `UPDATE channels SET last_sequence = ?, depth = ?, bytes = ?, delayed = ?, delayed_bytes = ?, claimed = ?,
  pinned = ?, paused = ?, removed_through = ? WHERE id = ?`;
// biome-ignore format: a list of names
const COUNTS = [
  "lastSequence", "depth", "bytes", "delayed", "delayedBytes", "claimed", "pinned", "paused", "removedThrough",
] as const;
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

/** The channels that one transaction touches. Each is read once, changed in memory, and written once by `save`. */
export class ChannelRows {
  readonly #sqlite: Sqlite;
  readonly #loaded = new Map<number, { readonly row: ChannelRow; readonly original: ChannelRow }>();
  readonly #byName = new Map<string, ChannelRow | undefined>();

  constructor(sqlite: Sqlite) {
    this.#sqlite = sqlite;
  }

  find(pattern: Pattern, name: string): ChannelRow | undefined {
    const key = `${pattern} ${name}`;
    if (!this.#byName.has(key)) {
      const row = this.#sqlite.first<ChannelRow>(`${SELECT} WHERE name = ? AND pattern = ?`, name, pattern);
      this.#byName.set(key, row && this.#track(row));
    }
    return this.#byName.get(key);
  }

  findOrAdd(pattern: Pattern, name: string): ChannelRow {
    const found = this.find(pattern, name);
    if (found) return found;
    const { lastInsertRowid } = this.#sqlite
      .statement("INSERT INTO channels (pattern, name) VALUES (?, ?)")
      .run(pattern, name);
    const row = this.#track({
      id: Number(lastInsertRowid),
      pattern,
      name,
      lastSequence: 0,
      depth: 0,
      bytes: 0,
      delayed: 0,
      delayedBytes: 0,
      claimed: 0,
      pinned: 0,
      paused: 0,
      removedThrough: 0,
    });
    const emptied = EMPTIED[pattern];
    if (emptied)
      row.lastSequence = this.#sqlite.number(`DELETE FROM ${emptied} WHERE name = ? RETURNING last_sequence`, name);
    this.#byName.set(`${pattern} ${name}`, row);
    return row;
  }

  withId(id: number): ChannelRow {
    const row = this.#loaded.get(id)?.row ?? this.#sqlite.first<ChannelRow>(`${SELECT} WHERE id = ?`, id);
    if (!row) throw new Error(`corrupt: messages refer to the missing channel ${id}`);
    return this.#track(row);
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
        sqlite.run(UPDATE, ...COUNTS.map((field) => row[field]), id);
      }
    }
  }

  #track(row: ChannelRow): ChannelRow {
    const loaded = this.#loaded.get(row.id) ?? { row, original: { ...row } };
    this.#loaded.set(row.id, loaded);
    return loaded.row;
  }
}
