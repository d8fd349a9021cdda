import { sizeOf } from "../../broker/message.ts";
import type { BufferAccount } from "../../broker/sharing/budget.ts";
import type { FairShare } from "../../broker/sharing/fair-share.ts";
import type { Put } from "../commit/batch.ts";
import type { ReadAhead } from "../read-ahead.ts";
import { asStored, decodeRows, type Entry } from "../records.ts";
import type { Claim, ClaimResult } from "../storage/storage.ts";
import { Lane } from "./lane.ts";

/** The cap on read-ahead. A queue reads ahead as many entries as are in flight, and more while consumers run dry. */
export const MAX_READ_AHEAD = 2048;

/** The claimed entries of a queue that wait in memory, and how many more to claim. */
export class ReadAheadWindow {
  readonly fresh: Lane;
  readonly retries: Lane;
  readonly lanes: readonly Lane[];
  readonly #share: FairShare;
  readonly #account: BufferAccount;
  #readAhead = 0;
  /**
   * True from when the window had to give up its memory until a consumer next waits for the disk. It stops read-ahead.
   */
  #wasShed = false;
  #lastReadCount = 0;
  #lastSize = 0;
  /** This queue's puts in the commit in flight. */
  #puts: readonly Put[] = [];

  constructor(memory: ReadAhead, shed: () => void) {
    this.#share = memory.share;
    this.#account = memory.open(shed);
    this.fresh = new Lane(memory.share);
    this.retries = new Lane(memory.share);
    this.lanes = [this.fresh, this.retries];
  }

  /** How many entries to read ahead, beyond the consumers' credit, when `leased` deliveries are in flight. */
  ahead(leased: number): number {
    const fits = !this.#wasShed && this.#lastSize <= this.#share.limit;
    return fits ? Math.min(Math.max(leased, this.#readAhead), MAX_READ_AHEAD) : 0;
  }

  get bytes(): number {
    return this.fresh.bytes + this.retries.bytes;
  }

  /** Reports the window's size to the `ReadAhead` memory that all queues share. */
  report(): void {
    const { bytes } = this;
    this.#account.update(bytes);
    this.#share.note(this, bytes);
  }

  close(): void {
    this.#account.close();
    this.#share.note(this, 0);
  }

  /**
   * Called when a consumer has credit but the next entry is still on disk, which shows that read-ahead is too short.
   */
  noteRanDry(): void {
    this.#wasShed = false;
    this.#readAhead = Math.max(this.#readAhead, this.#lastReadCount);
  }

  noteShed(): void {
    this.#wasShed = true;
    this.#readAhead = 0;
  }

  isLow(ahead: number): boolean {
    return this.lanes.some((lane) => lane.onDisk !== undefined && lane.usable <= ahead / 2);
  }

  /**
   * Plans a claim that brings each lane up to `count` entries. If no fresh entry is left on disk, the first of `puts`
   * are claimed as they are written, so that they need not be read back.
   */
  plan(count: number, puts: readonly Put[]): Claim["lanes"] {
    const lanes = this.lanes.map((lane) => ({ ...lane.demand(count), exhausted: lane.onDisk === undefined }));
    let { maxCount, maxBytes, exhausted } = lanes[0] as Claim["lanes"][number];
    for (const put of exhausted ? puts : []) {
      if (maxCount <= 0 || maxBytes <= 0) break;
      if (put.policy.deliverAt) continue;
      put.claim = true;
      maxCount--;
      maxBytes -= sizeOf(put.message);
    }
    this.#puts = puts;
    return lanes;
  }

  /**
   * Adds a claim's entries to the lanes, except for the followers. `put` are the entries that were claimed as written.
   */
  take(
    { lanes, rows }: ClaimResult,
    channel: string,
    timestamp: number,
  ): { all: Entry[]; followers: Entry[]; put: Entry[] } {
    const put = this.claimedPuts(timestamp);
    const read = decodeRows(rows, channel, 1);
    const all = read.length > 0 ? [...put, ...read] : put;
    this.#lastSize = all.at(-1)?.size ?? this.#lastSize;
    this.#lastReadCount = lanes[0]?.count ?? 0;
    for (let index = lanes.length - 1; index >= 0; index--) {
      const [lane, { count, next }] = [this.lanes[index] as Lane, lanes[index] as ClaimResult["lanes"][number]];
      lane.onDisk = next;
      lane.add(read.splice(read.length - count));
    }
    this.fresh.add(put);
    return { all, followers: read, put };
  }

  /** The planned puts that the commit has claimed. */
  claimedPuts(timestamp: number): Entry[] {
    const entries: Entry[] = [];
    for (const put of this.#puts) if (put.claim) entries.push(asStored(put, timestamp));
    this.forgetPlan();
    return entries;
  }

  forgetPlan(): void {
    this.#puts = [];
  }

  grew(): void {
    for (const lane of this.lanes) lane.grew();
  }

  remove(matches: (entry: Entry) => boolean): Entry[] {
    const removed = this.lanes.flatMap((lane) => lane.remove(matches));
    this.report();
    return removed;
  }
}
