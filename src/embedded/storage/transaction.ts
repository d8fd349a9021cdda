import type { QueueRules } from "../../broker/queues/rules.ts";
import { type ChannelRow, ChannelRows } from "./channel-rows.ts";
import type { DamageControl } from "./damage/control.ts";
import type { Sqlite } from "./file/sqlite.ts";
import { removeLarge } from "./large-records.ts";
import type { DedupIds } from "./queue/dedup-ids.ts";
import type { PendingEntries } from "./queue/pending.ts";
import type { SelectorScans } from "./queue/selector-scans.ts";

/** The most rows that a long job handles in one transaction. */
export const SLICE_ROWS = 2000;
const SLICE_BYTES = 32 * 1024 * 1024;

export function sliceOf<T extends { readonly size: number }>(rows: T[]): T[] {
  let bytes = 0;
  return rows.filter(({ size }) => {
    bytes += size;
    return bytes - size < SLICE_BYTES;
  });
}

/** State that outlasts a transaction. A rollback does not undo changes to it, so it is then built afresh. */
export interface StorageCaches {
  readonly dedupIds: DedupIds;
  readonly pending: PendingEntries;
  readonly scans: SelectorScans;
  /** By prefix, as of the last commit: see host-bytes.ts. */
  readonly hostBytes: Map<string, number>;
}

/** What the steps of one transaction share, and what they have to report. */
export class StorageTransaction {
  readonly sqlite: Sqlite;
  readonly channels: ChannelRows;
  readonly rules: QueueRules;
  readonly dedupIds: DedupIds;
  readonly pending: PendingEntries;
  readonly scans: SelectorScans;
  readonly hostBytes: StorageCaches["hostBytes"];
  readonly damage: DamageControl;
  /** Steady time, for what is due. */
  readonly now: number;
  /** The date for new rows. */
  readonly timestamp: number;
  /** Queues in which entries have become ready, and those in which new ones are. */
  readonly grown = new Set<string>();
  readonly arrived = new Set<ChannelRow>();
  /** Groups that may have been left with only blocked entries. `unblockGroups` handles them. */
  readonly changedGroups = new Map<ChannelRow, Set<string>>();
  /** How many entries of each queue were claimed as they were put. */
  readonly claimedPuts = new Map<ChannelRow, number>();
  /** Queues that consumers have given entries back to, since `trimGivenBack` last ran. */
  readonly givenBack = new Set<ChannelRow>();
  /** How many entries of each queue this transaction's claims are going to ask for. */
  readonly wanted = new Map<string, number>();
  /** By queue: the highest rank whose claim ran out of time or bytes. Lower ranks must leave it what it may want. */
  readonly unservedRanks = new Map<string, number>();
  readonly expired = new Map<string, number>();
  /** How many messages full queues have discarded. */
  overflowed = 0;
  deadLettered = 0;
  readonly gotDeadLetters = new Set<ChannelRow>();
  dueAt = Number.POSITIVE_INFINITY;
  /** Whether any entry shares its record. It is looked up on first use. */
  hasShared: boolean | undefined;
  #hasLarge: boolean | undefined;

  constructor(
    sqlite: Sqlite,
    rules: QueueRules,
    { dedupIds, pending, scans, hostBytes }: StorageCaches,
    damage: DamageControl,
    now: number,
    timestamp: number,
  ) {
    this.sqlite = sqlite;
    this.channels = new ChannelRows(sqlite, (queue) => pending.write(queue));
    this.pending = pending;
    this.rules = rules;
    this.dedupIds = dedupIds;
    this.scans = scans;
    this.hostBytes = hostBytes;
    this.damage = damage;
    this.now = now;
    this.timestamp = timestamp;
  }

  /** Removes the large records of these owners, if they have any. */
  removeLarge(firstOwner: number, lastOwner: number): void {
    this.#hasLarge ??= this.sqlite.number("SELECT EXISTS (SELECT 1 FROM large_records)") === 1;
    if (this.#hasLarge) removeLarge(this.sqlite, firstOwner, lastOwner);
  }

  /** Notes that existing entries may have become ready. Selector scans may have passed them already. */
  noteReady({ name }: ChannelRow, sequences: readonly number[]): void {
    this.grown.add(name);
    this.scans.noteReady(name, sequences);
  }

  noteGroup(queue: ChannelRow, group: string | null | undefined): void {
    if (group) this.changedGroups.set(queue, (this.changedGroups.get(queue) ?? new Set<string>()).add(group));
  }

  noteDue(time: number | null | undefined): void {
    if (time && time < this.dueAt) this.dueAt = time;
  }
}
