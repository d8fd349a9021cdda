// Finds the ready entries of a queue that a selector matches. A scan walks each priority of each lane once, and
// remembers its position. An entry that becomes ready behind that position comes in by `noteReady`, and is checked
// alone.
import { MAX_PRIORITY } from "../../../broker/message.ts";
import { Selector } from "../../../broker/selector/selector.ts";
import { tagsInRecord } from "../../records.ts";
import type { ChannelRow } from "../channel-rows.ts";
import { bytesOf, type SqlBlob, type Sqlite } from "../file/sqlite.ts";
import { headOfRecord } from "../large-records.ts";
import { byRank, type Rank } from "../storage.ts";

/** The time budget for all the scans of one batch, in estimated nanoseconds. */
export const SCAN_WORK = 8_000_000;
const ROW_WORK = 2000;
const PAGE_ROWS = 256;
const PAGE_BYTES = 1024 * 1024;
/** Enough for the tags of nearly any record. */
const HEAD_BYTES = 2048;
/** A scan that tracks more entries than this is dropped to save memory, and starts again from the beginning. */
const MAX_REMEMBERED = 16_384;
/** Outranks every entry. */
const FIRST: Rank = { priority: MAX_PRIORITY + 1, retryAt: 0, sequence: 0 };

const IS_READY = "e.claimed = 0 AND e.blocked = 0 AND e.visible_at IS NULL";
export const IS_NAMED = `e.channel = ? + 0 AND e.delayed = 0 AND e.sequence IN (SELECT value FROM json_each(?)) AND ${IS_READY}`;
const RANK = "e.sequence, e.priority, e.retry_at AS retryAt";
const HEADS = `SELECT ${RANK}, e.record, substr(r.record, 1, ${HEAD_BYTES}) AS head FROM entries e`;
const RECORDS = "LEFT JOIN records r ON r.id = e.record";
export const IN_LANE = `e.channel = ? + 0 AND (e.retry_at > 0) = ? + 0 AND ${IS_READY}`;
const NEXT_PRIORITY = `SELECT priority FROM entries e INDEXED BY entries_ready WHERE ${IN_LANE} AND e.priority < ? + 0
  ORDER BY e.priority DESC LIMIT 1`;
const PAGE = `${HEADS} INDEXED BY entries_ready ${RECORDS} WHERE ${IN_LANE} AND e.priority = ? + 0
  AND (e.retry_at, e.sequence) > (? + 0, ? + 0) ORDER BY e.retry_at, e.sequence LIMIT ? + 0`;

interface ScannedRow extends Rank {
  readonly record: number;
  readonly head: SqlBlob;
}

/** The first matches in a lane. The entries from `frontier` on have not been scanned yet. */
export interface SelectorMatches {
  readonly sequences: number[];
  readonly frontier: Rank | undefined;
}

class SelectorScan {
  readonly #sqlite: Sqlite;
  readonly #selector: Selector;
  /** By lane and priority, the last entry that was looked at. */
  readonly #cursors = new Map<number, Rank>();
  #found = new Map<number, Rank>();
  readonly #toRevisit = new Set<number>();
  #workLeft = 0;

  constructor(sqlite: Sqlite, selector: string) {
    this.#sqlite = sqlite;
    this.#selector = new Selector(selector);
  }

  get remembered(): number {
    return this.#found.size + this.#toRevisit.size;
  }

  noteReady(sequences: readonly number[]): void {
    for (const sequence of sequences) this.#toRevisit.add(sequence);
  }

  /** Call before `matchesIn` in each batch. Drops matches that are no longer ready, and checks newly ready entries. */
  catchUp(queue: ChannelRow, work: number): void {
    const named = (select: string, sequences: number[]): ScannedRow[] =>
      sequences.length === 0
        ? []
        : this.#sqlite.all(`${select} WHERE ${IS_NAMED}`, queue.id, JSON.stringify(sequences));
    const stillReady = named(`SELECT ${RANK} FROM entries e`, [...this.#found.keys()]);
    this.#found = new Map(stillReady.map((rank) => [rank.sequence, rank]));
    this.#workLeft = work;
    while (this.#toRevisit.size > 0 && this.#workLeft > 0) {
      const some: number[] = [];
      for (const sequence of this.#toRevisit) if (some.push(sequence) === this.#pageRows(queue)) break;
      for (const sequence of some) this.#toRevisit.delete(sequence);
      for (const row of named(`${HEADS} ${RECORDS}`, some)) if (!this.#examine(row)) this.#toRevisit.add(row.sequence);
    }
  }

  matchesIn(queue: ChannelRow, lane: number, wanted: number): SelectorMatches {
    const frontier = this.#toRevisit.size > 0 ? FIRST : this.#walk(queue, lane, wanted);
    const first = this.#foundBefore(lane, frontier).sort(byRank);
    return { sequences: first.slice(0, Math.max(wanted, 0) + 1).map(({ sequence }) => sequence), frontier };
  }

  #foundBefore(lane: number, frontier: Rank | undefined): Rank[] {
    const isBefore = (rank: Rank): boolean => !frontier || byRank(rank, frontier) < 0;
    return [...this.#found.values()].filter((rank) => Number(rank.retryAt > 0) === lane && isBefore(rank));
  }

  #walk(queue: ChannelRow, lane: number, wanted: number): Rank | undefined {
    for (let above = FIRST.priority; ; ) {
      const priority = this.#sqlite.first<Pick<Rank, "priority">>(NEXT_PRIORITY, queue.id, lane, above)?.priority;
      if (priority === undefined) return undefined;
      const key = 2 * priority + lane;
      const { retryAt, sequence } = this.#cursors.get(key) ?? FIRST;
      const frontier = { priority, retryAt, sequence: sequence + 1 };
      const isOver = this.#workLeft <= 0 || this.#foundBefore(lane, frontier).length >= wanted;
      const limit = isOver ? 1 : this.#pageRows(queue);
      const rows = this.#sqlite.all<ScannedRow>(PAGE, queue.id, lane, priority, retryAt, sequence, limit);
      if (rows.length === 0) above = priority;
      else if (isOver) return frontier;
      const last = rows.filter((row) => this.#examine(row)).at(-1);
      if (last) this.#cursors.set(key, { priority, retryAt: last.retryAt, sequence: last.sequence });
    }
  }

  /** SQLite loads a whole record to return its first bytes, so a page has fewer rows where messages are large. */
  #pageRows({ bytes, depth }: ChannelRow): number {
    return Math.ceil(Math.min(PAGE_ROWS, (PAGE_BYTES * Math.max(depth, 1)) / (bytes + 1), this.#workLeft / ROW_WORK));
  }

  /** Returns false if the time budget is spent. An unreadable record counts as a match, so that a claim reports it. */
  #examine({ sequence, priority, retryAt, record, head }: ScannedRow): boolean {
    if (this.#workLeft <= 0) return false;
    let bytes = bytesOf(head);
    let tags = tagsInRecord(bytes);
    if (!tags) {
      bytes = headOfRecord(this.#sqlite, record);
      tags = tagsInRecord(bytes);
    }
    if (!tags || this.#selector.matches(tags)) this.#found.set(sequence, { sequence, priority, retryAt });
    this.#workLeft -= ROW_WORK + 4 * bytes.length + (this.#selector.bytes * (tags?.bytes.length ?? 0)) / 64;
    return true;
  }
}

/** The scans, by queue and selector. They are only a cache: a forgotten scan starts again from the beginning. */
export class SelectorScans {
  readonly #sqlite: Sqlite;
  readonly #byQueue = new Map<string, Map<string, SelectorScan>>();

  constructor(sqlite: Sqlite) {
    this.#sqlite = sqlite;
  }

  of(queue: string, selector: string): SelectorScan {
    const scans = this.#byQueue.get(queue) ?? new Map<string, SelectorScan>();
    const scan = scans.get(selector) ?? new SelectorScan(this.#sqlite, selector);
    this.#byQueue.set(queue, scans.set(selector, scan));
    return scan;
  }

  anyIn(queue: string): boolean {
    return this.#byQueue.has(queue);
  }

  /** Notes that existing entries may have become ready. */
  noteReady(queue: string, sequences: readonly number[]): void {
    for (const [selector, scan] of this.#byQueue.get(queue) ?? []) {
      scan.noteReady(sequences);
      if (scan.remembered > MAX_REMEMBERED) this.forget(queue, selector);
    }
  }

  /** Forgets the queue's scan for one selector or, without `selector`, all of its scans. */
  forget(queue: string, selector?: string): void {
    const scans = this.#byQueue.get(queue);
    if (selector === undefined || (scans?.delete(selector) && scans.size === 0)) this.#byQueue.delete(queue);
  }
}
