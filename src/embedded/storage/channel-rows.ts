import type { Pattern } from "../../broker/message.ts";
import type { Sqlite } from "./sqlite.ts";

export interface ChannelRow {
  readonly id: number;
  readonly pattern: Pattern;
  readonly name: string;
  lastSequence: number;
  depth: number;
  bytes: number;
  delayed: number;
  claimed: number;
  pinned: number;
}

const SELECT =
  "SELECT id, pattern, name, last_sequence AS lastSequence, depth, bytes, delayed, claimed, pinned FROM channels";

/** The channels that one transaction touches. Each is read once, changed in memory, and written once by `save`. */
export class ChannelRows {
  readonly #sqlite: Sqlite;
  readonly #loaded = new Map<number, { readonly row: ChannelRow; readonly original: ChannelRow }>();
  readonly #byName = new Map<string, ChannelRow | undefined>();
  readonly #forgotten = new Set<ChannelRow>();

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
      claimed: 0,
      pinned: 0,
    });
    this.#byName.set(`${pattern} ${name}`, row);
    return row;
  }

  withId(id: number): ChannelRow {
    const row = this.#loaded.get(id)?.row ?? this.#sqlite.first<ChannelRow>(`${SELECT} WHERE id = ?`, id);
    if (!row) throw new Error(`corrupt: messages refer to the missing channel ${id}`);
    return this.#track(row);
  }

  /** Lets an empty store channel go, although that restarts its numbering. */
  forget(row: ChannelRow): void {
    this.#forgotten.add(row);
  }

  save(): void {
    const sqlite = this.#sqlite;
    for (const { row, original } of this.#loaded.values()) {
      const { id, lastSequence, depth, bytes, delayed, claimed, pinned } = row;
      if (claimed > 0 && original.claimed === 0) sqlite.run("INSERT INTO claims VALUES (?)", id);
      if (claimed === 0 && original.claimed > 0) sqlite.run("DELETE FROM claims WHERE channel = ?", id);
      const numbered = row.pattern === "store" && lastSequence > 0 && !this.#forgotten.has(row);
      if (depth + delayed + claimed + pinned === 0 && !numbered) {
        sqlite.run("DELETE FROM channels WHERE id = ?", id);
      } else if (COUNTS.some((count) => row[count] !== original[count])) {
        const update =
          "UPDATE channels SET last_sequence = ?, depth = ?, bytes = ?, delayed = ?, claimed = ?, pinned = ? WHERE id = ?";
        sqlite.run(update, lastSequence, depth, bytes, delayed, claimed, pinned, id);
      }
    }
  }

  #track(row: ChannelRow): ChannelRow {
    const loaded = this.#loaded.get(row.id) ?? { row, original: { ...row } };
    this.#loaded.set(row.id, loaded);
    return loaded.row;
  }
}

const COUNTS = ["lastSequence", "depth", "bytes", "delayed", "claimed", "pinned"] as const;
