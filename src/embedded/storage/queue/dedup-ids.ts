// The de-duplication ids that queues have seen. Their hashed keys are random, so inserting each straight into the
// sorted table `dedup_ids` would write a page per key. Keys go to `dedup_log` and to memory instead, and are merged
// into the sorted table one range of keys at a time. A round is one pass over all the ranges.
import { hash } from "node:crypto";
import type { Sqlite } from "../file/sqlite.ts";

const MAX_IN_MEMORY = 65_536;
/** 96 bits of SHA-256, in base64. The first two characters name the key's range. */
const KEY_LENGTH = 16;
const DIGITS = [..."+/0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"];
const RANGES = DIGITS.flatMap((first) => DIGITS.map((second) => first + second));
/** Even with little traffic, a round starts this often, so that expired keys are deleted. */
const ROUND_MS = 600_000;
const RANGES_IN_A_SLICE = 32;

type Remembered = [key: string, forgetAt: number];

const STORE = "INSERT OR REPLACE INTO dedup_ids SELECT value ->> 0, value ->> 1 FROM json_each(?)";
const LOOK_UP = `SELECT json_group_array(dedup_ids.key) AS keys FROM json_each(?) CROSS JOIN dedup_ids
  ON dedup_ids.key = value WHERE forget_at > ?`;

export function dedupKeyOf(queue: string, id: string): string {
  return hash("sha256", `${queue} ${id}`, "base64").slice(0, KEY_LENGTH);
}

/** A rollback does not undo changes to this object, so it must be replaced after a failed transaction. */
export class DedupIds {
  readonly #sqlite: Sqlite;
  /** By range, the keys that may not be in the table yet. */
  readonly #recent = new Map<string, Map<string, number>>();
  #recentCount = 0;
  #loaded = false;
  #nextRange = 0;
  #sweeping = false;
  /** When the current round began, and the last row of `dedup_log` at that time. */
  #round = { beganAt: Number.NEGATIVE_INFINITY, lastLogRow: 0 };

  constructor(sqlite: Sqlite) {
    this.#sqlite = sqlite;
  }

  /** Returns those of `keys` that were seen before and have not expired. */
  knownOf(keys: readonly string[], now: number): Set<string> {
    this.#load();
    const stored = this.#sqlite.first<{ keys: string }>(LOOK_UP, JSON.stringify(keys), now)?.keys as string;
    const recent = keys.filter((key) => (this.#recent.get(rangeOf(key))?.get(key) ?? 0) > now);
    return new Set([...recent, ...(JSON.parse(stored) as string[])]);
  }

  remember(ids: readonly Remembered[], now: number): void {
    this.#load();
    this.#sqlite.run("INSERT INTO dedup_log (ids) VALUES (?)", JSON.stringify(ids));
    this.#addRecent(ids);
    while (this.#recentCount > MAX_IN_MEMORY) this.#mergeRange(now);
  }

  /** Merges a few ranges, if a round is due or under way. Returns true if there is nothing more to do for now. */
  sweep(now: number): boolean {
    if (Math.abs(now - this.#round.beganAt) < ROUND_MS && !this.#sweeping) return true;
    if (this.#sqlite.number("SELECT EXISTS (SELECT 1 FROM dedup_ids) OR EXISTS (SELECT 1 FROM dedup_log)") === 0) {
      this.#sweeping = false;
      return true;
    }
    this.#load();
    for (let left = RANGES_IN_A_SLICE; left > 0; left--) {
      this.#mergeRange(now);
      this.#sweeping = this.#nextRange > 0;
      if (!this.#sweeping) break;
    }
    return !this.#sweeping;
  }

  #load(): void {
    if (this.#loaded) return;
    for (const { ids } of this.#sqlite.all<{ ids: string }>("SELECT ids FROM dedup_log ORDER BY id"))
      this.#addRecent(JSON.parse(ids) as Remembered[]);
    this.#loaded = true;
  }

  #addRecent(ids: readonly Remembered[]): void {
    for (const [key, forgetAt] of ids) {
      const range = this.#recent.get(rangeOf(key)) ?? new Map<string, number>();
      this.#recentCount -= range.size;
      this.#recent.set(rangeOf(key), range.set(key, forgetAt));
      this.#recentCount += range.size;
    }
  }

  /** By the end of a round, all keys logged before it began are in the sorted table, so those log rows are deleted. */
  #mergeRange(now: number): void {
    const sqlite = this.#sqlite;
    if (this.#nextRange === 0)
      this.#round = { beganAt: now, lastLogRow: sqlite.number("SELECT max(id) FROM dedup_log") };
    const name = RANGES[this.#nextRange] as string;
    const range = this.#recent.get(name);
    if (range) sqlite.run(STORE, JSON.stringify([...range]));
    sqlite.run("DELETE FROM dedup_ids WHERE key BETWEEN ? AND ? AND forget_at <= ?", name, `${name}~`, now);
    this.#recent.delete(name);
    this.#recentCount -= range?.size ?? 0;
    this.#nextRange = (this.#nextRange + 1) % RANGES.length;
    if (this.#nextRange === 0) sqlite.run("DELETE FROM dedup_log WHERE id <= ?", this.#round.lastLogRow);
  }
}

function rangeOf(key: string): string {
  return key.slice(0, 2);
}
