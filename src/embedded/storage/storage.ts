// What the broker asks of the disk. Everything here is plain data, because it crosses to the storage thread.
// Bytes travel as bare ArrayBuffers, since one runtime passes a typed array between threads an element at a time.

import type { StoreStart } from "../../broker/broker.ts";
import { AUDIT_TRAIL } from "../../broker/channel.ts";
import type {
  BrokerTotals,
  BrowseQuery,
  ChannelQuery,
  DeathCount,
  DurablePattern,
  FindQuery,
  MessageAction,
  SearchSlice,
} from "../../broker/management/channel-manager.ts";
import type { Pattern } from "../../broker/message.ts";
import type { Death } from "../../broker/queues/dead-letters.ts";
import type { Declaration } from "../../broker/queues/declarations.ts";
import type { HostRules } from "../../broker/queues/policies.ts";
import type { QueueRule } from "../../broker/queues/rules.ts";
import type { QueueLength } from "../../broker/queues/settings.ts";

/** A body larger than this is written in pieces of this size, one piece per commit. */
export const PIECE_BYTES = 2 * 1024 * 1024;
/** A change of the system's date that is larger than this is a jump. */
export const JUMP_MS = 1000;

/** The saved state of the `SteadyClock`, whose fields are described there. */
export interface ClockRecord {
  readonly date: number;
  readonly offset: number;
  readonly leapMs: number;
  /** How much longer retention ignores `leapMs`. */
  readonly doubtMs: number;
  readonly behindMs: number;
}

/** Data from before version 3 has no saved clock, only the date of its last store message. */
export type SavedClock = ClockRecord | Pick<ClockRecord, "date">;

export interface SavedDeclaration {
  readonly declaration: Declaration;
  /** In steady time. Absent while the queue has a consumer. */
  readonly unusedSince: number | undefined;
}

export interface Storage {
  /** Names the data in messages to the operator. */
  readonly name: string;
  /** Called if the storage thread dies unexpectedly, which can happen between calls. */
  onLost?: () => void;
  /**
   * Runs the batch as one transaction, synced before the promise resolves. After a rejection none of the batch took
   * effect, unless the error is a `StorageLost`. Only one commit may be in flight.
   */
  commit(batch: Batch): Promise<CommitResult>;
  /** Reads what is committed. */
  ask<K extends keyof StorageQueries>(
    query: K,
    ...details: Parameters<StorageQueries[K]>
  ): Promise<ReturnType<StorageQueries[K]>>;
  /** Releases every claim, after restarting the storage if it was lost. Call it before the first commit. */
  recover(now: number): Promise<void>;
  close(): Promise<void>;
}

/** Nothing works until `recover`, and whether the last commit took effect is unknown. */
export class StorageLost extends Error {}

/** Reports the progress of a slow start, such as an upgrade, to the operator. */
export type ProgressReport = (message: string, fields: Record<string, string>) => void;

/** The work of one commit, which is carried out in the order of these fields. */
export interface Batch {
  /** In steady time, as are all the times at which something falls due. */
  readonly now: number;
  /** The system's date, for timestamps. */
  readonly date: number;
  /** These two are present only when they have changed. */
  readonly rules?: readonly QueueRule[] | undefined;
  readonly hosts?: ReadonlyMap<string, HostRules> | undefined;
  /** The settlements that do not stand or fall with any put. They are never refused. */
  readonly settlements: readonly Settlement[];
  readonly puts: Puts;
  /** In the order of their puts. A put outside any unit is refused only if the disk is full. */
  readonly units: readonly Unit[];
  readonly tasks: readonly StorageTask[];
  readonly reads: readonly Read[];
}

/** Operations that are applied whole or not at all: the puts from `first` up to `end`, and the settlements. */
export interface Unit {
  readonly first: number;
  readonly end: number;
  readonly settlements: readonly Settlement[];
  /** A full queue that refuses messages takes these puts all the same. */
  readonly ignoresLimits?: boolean;
}

/** All the new messages of a batch, in two buffers: many small objects are slow to pass between threads. */
export interface Puts {
  readonly targets: readonly { readonly pattern: DurablePattern; readonly channel: string }[];
  /** Float64s, a `PUT` for each message. */
  readonly fields: ArrayBuffer;
  readonly records: ArrayBuffer;
  /** The groups, de-duplication ids and deaths. A field refers to one by its position here, counting from 1. */
  readonly texts: readonly string[];
}

/**
 * The offset of each field within one put. An absent value is 0.
 * - `claim`: the queue wants the message in memory at once.
 * - `large`: the id of a large record, written earlier, to use in place of one in `records`.
 * - `shared`: a `RecordSharing`.
 * - `dropped`: the queue was removed after the message was sent.
 */
// biome-ignore format: reads as a table
export const PUT = {
  target: 0, recordEnd: 1, size: 2, deliverAt: 3, expiresAt: 4, priority: 5, group: 6, dedupId: 7, claim: 8, large: 9,
  shared: 10, dropped: 11, death: 12, byRule: 13, length: 14,
} as const;

/** An event that goes to several bound queues is a run of puts in one unit. Only the first put carries the record. */
export const RecordSharing = { none: 0, first: 1, again: 2 } as const;
export type RecordSharing = (typeof RecordSharing)[keyof typeof RecordSharing];

/** A change that is sent again if its commit fails. "discard" deletes a large record that no message owns. */
export type Settlement =
  | EntrySettlement
  | { readonly kind: "discard"; readonly large: number }
  | { readonly kind: "declare"; readonly channel: string; readonly saved: SavedDeclaration | undefined }
  /** Removes all that the queue holds now. `serial` rises with each removal, so that a repeat can be ignored. */
  | { readonly kind: "removal"; readonly channel: string; readonly serial: number }
  /** Deletes the unclaimed entry with this number (see `entriesBeyond`). If there is none, the unit is refused. */
  | { readonly kind: "withdraw"; readonly channel: string; readonly number: number }
  /** The last consumer with this selector has left. */
  | { readonly kind: "unselect"; readonly channel: string; readonly selector: string };

/** What has happened to claimed entries. `groups` are those that the entries are in. */
export type EntrySettlement = { readonly channel: string } & (
  | {
      readonly kind: "remove" | "release";
      readonly sequences: number[];
      readonly records: number[];
      readonly groups: string[];
      bytes: number;
    }
  | {
      readonly kind: "defer";
      readonly sequence: number;
      readonly group: string | undefined;
      readonly deliveries: number;
      readonly failures: number;
      readonly reason: string | undefined;
      readonly retryAt: number | undefined;
    }
  | { readonly kind: "move"; readonly sequence: number; readonly to: string; readonly death: Death | undefined }
  /** The queue has no entries in memory any more. */
  | { readonly kind: "idle" }
);

/** A long task does one slice per commit, so that it does not hold up other work. */
export type StorageTask =
  /**
   * Makes due entries visible and expires old ones. Deletes store messages that are older than `storedBefore`, or that
   * take the store past `storeMaxBytes`. May also shrink the file by a step.
   */
  | {
      readonly kind: "maintain";
      readonly storedBefore: number;
      readonly storeMaxBytes: number;
      readonly clock: ClockRecord;
    }
  /** Appends to the large record with the id `large`, or starts a new record if that is 0. */
  | { readonly kind: "piece"; readonly large: number; readonly bytes: ArrayBuffer }
  /** An operator's action on unclaimed messages (those in `sequences`, or all) above `after` and up to `through`. */
  | {
      readonly kind: "act";
      readonly pattern: DurablePattern;
      readonly channel: string;
      readonly action: MessageAction;
      /** In ascending order. */
      readonly sequences: readonly number[] | undefined;
      readonly after: number;
      readonly through: number | undefined;
      /** How many of the batch's puts came before the action. The action leaves later puts alone. */
      readonly puts: number;
    }
  /** Sets aside the channel's first run of unreadable messages. The result is `finished` if there were none. */
  | { readonly kind: "set aside"; readonly pattern: DurablePattern; readonly channel: string }
  /** Deletes what these queues held when they were removed. */
  | { readonly kind: "sweep"; readonly channels: readonly string[] }
  /** Finds out whether a queue is pinned, or has messages other than those that a removal has yet to sweep. */
  | { readonly kind: "look up"; readonly channel: string }
  | { readonly kind: "pin"; readonly pattern: Pattern; readonly channel: string }
  | { readonly kind: "pause"; readonly channel: string; readonly isPaused: boolean }
  /** With `forget`, an empty store channel numbers from 1 again. */
  | { readonly kind: "unpin"; readonly pattern: Pattern; readonly channel: string; readonly forget: boolean }
  /** Writes something, to learn whether the disk works again. */
  | { readonly kind: "probe" };

export interface TaskResult {
  /** What this slice of an action did. `after` and `through` are the range for the next slice. */
  readonly acted?: Record<"count" | "held" | "skipped" | "behindGroup" | "after" | "through", number>;
  readonly finished?: boolean;
  readonly found?: boolean;
  readonly nextDueAt?: number;
  readonly large?: number;
  /** The queues whose sweep is over. */
  readonly swept?: readonly string[];
  /** The task was skipped, because the disk is nearly full. */
  readonly noRoom?: boolean;
}

export interface PageSize {
  readonly maxCount: number;
  /** A page holds one message at least, however large. */
  readonly maxBytes: number;
}

/** An entry's place in its lane: highest priority first, then earliest `retryAt`, then lowest sequence. */
export interface Rank {
  readonly priority: number;
  readonly retryAt: number;
  readonly sequence: number;
}

export function byRank(a: Rank, b: Rank): number {
  return b.priority - a.priority || a.retryAt - b.retryAt || a.sequence - b.sequence;
}

/**
 * Takes the first ready entries into memory. The disk notes which, so that after a crash every message that may have
 * been delivered comes back as a redelivery.
 */
export interface Claim {
  readonly kind: "claim";
  readonly channel: string;
  readonly selector?: string | undefined;
  /** Set if the claim competes by its consumers' rank with other claims on the channel. The highest goes first. */
  readonly rank?: number | undefined;
  /** The fresh lane, then the retry lane. `exhausted` means that the lane had no entries on disk before this batch. */
  readonly lanes: readonly (PageSize & { readonly exhausted: boolean })[];
  /** Groups that a consumer holds, and how many of each group's next entries (followers) that consumer can take. */
  readonly follow: readonly (PageSize & { readonly group: string })[];
}

export type Read =
  | Claim
  | ({ readonly kind: "page"; readonly channel: string; readonly after: number } & PageSize)
  /** Finds where a store subscription starts. `puts` is how many of the batch's puts came before the subscription. */
  | { readonly kind: "position"; readonly channel: string; readonly start: StoreStart; readonly puts: number };

export interface StorePage {
  /** The read covered every sequence up to this one. */
  readonly through: number;
  readonly lastSequence: number;
  readonly rows?: Rows | undefined;
}

export interface ClaimResult {
  /** For each lane: how many of the rows are from that lane, and the rank of its first entry left on disk. */
  readonly lanes: readonly { readonly count: number; readonly next: Rank | undefined }[];
  /** The followers come first, then the lanes. */
  readonly rows: Rows | undefined;
  /** The groups that have no more followers to claim for now. */
  readonly followed: readonly string[];
}

export type ReadResult = StorePage | ClaimResult | { readonly failure: string };

export interface Rows {
  /** Float64s, a `ROW` for each message. */
  readonly fields: ArrayBuffer;
  readonly records: ArrayBuffer;
  /** The fields `group`, `reason` and `death` refer to these by position, counting from 1. */
  readonly texts: readonly string[];
}

// biome-ignore format: reads as a table
export const ROW = {
  sequence: 0, timestamp: 1, deliveries: 2, failures: 3, priority: 4, retryAt: 5, expiresAt: 6, group: 7, reason: 8,
  death: 9, record: 10, recordEnd: 11, byRule: 12, length: 13,
} as const;

export type UnitRefusal = readonly [
  unit: number,
  failure: "no room" | "queue full" | "limit" | "removed",
  channel: string,
];

export interface CommitResult {
  /** The disk is nearly full: every put that `needsRoom` was left out, each with its unit, and the rest was done. */
  readonly noRoom: boolean;
  /** The units that were left out, by position: the disk, a queue or a virtual host was full, or a message to withdraw was not there. */
  readonly refused: readonly UnitRefusal[];
  /** The date given to the batch's messages. */
  readonly timestamp: number;
  /** Float64s. For each put its sequence, negated if it is claimed, or 0 if it was not kept. */
  readonly sequences: ArrayBuffer;
  /** The id of the first row that the batch added to `records`. The later rows have consecutive ids. */
  readonly firstRecord: number;
  /** The queues in which entries have become ready, other than by being put. */
  readonly grown: readonly string[];
  /** By their positions, the targets that got a put which is ready and was not claimed as it was written. */
  readonly arrived: readonly number[];
  /** The new lengths of the queues that the batch touched, if they refuse messages when full. */
  readonly lengths: readonly (readonly [channel: string, length: QueueLength])[];
  /** The same for the virtual hosts that have a limit on bytes. */
  readonly hostBytes: readonly (readonly [prefix: string, bytes: number])[];
  readonly expired: readonly (readonly [channel: string, count: number])[];
  readonly deadLettered: number;
  readonly overflowed: number;
  /** The first time at which an entry that this batch wrote falls due or expires, or the file is to shrink. */
  readonly dueAt: number;
  /** Descriptions of the damage that the commit met and worked around. */
  readonly damage: readonly string[];
  readonly tasks: readonly TaskResult[];
  readonly pages: readonly ReadResult[];
}

export interface ChannelSummary {
  readonly pattern: Pattern;
  readonly name: string;
  readonly depth: number;
  readonly bytes: number;
  readonly delayed: number;
  readonly oldestTimestamp: number | null;
  readonly firstSequence: number | null;
  readonly lastSequence: number;
  readonly isPaused: boolean;
}

export interface FoundRows extends Pick<SearchSlice, "next" | "anyBehind" | "scanned"> {
  readonly rows: Rows | undefined;
  /** One for each row. */
  readonly places: readonly EntryPlace[];
}

/** What an operator sees of an entry besides its message. `number` is explained at `entriesBeyond`. */
export type EntryPlace = readonly [
  sequence: number,
  number: number,
  delayed: number,
  visibleAt: number | null,
  expiresByRule: number | null,
];

export interface StorageQueries {
  /** `alsoKnown` are channels that exist only in memory, to be listed among the rest. */
  channels(
    query: ChannelQuery,
    alsoKnown: readonly (readonly [Pattern, string])[],
  ): { channels: ChannelSummary[]; total: number };
  /** The summaries are in the order of `names`. */
  namedChannels(names: readonly (readonly [Pattern, string])[]): ChannelSummary[];
  totals(): BrokerTotals;
  pausedQueues(): string[];
  clock(): SavedClock | undefined;
  declarations(): [queue: string, SavedDeclaration][];
  /** The serial number of the last removal, or 0. */
  lastRemoval(): number;
  /** The sorted names of the queues that begin with `prefix` and hold messages. */
  queueNames(prefix: string, after: string, limit: number): string[];
  browse(pattern: DurablePattern, channel: string, query: BrowseQuery): Rows | undefined;
  /** `held` lists the sequences that are in flight to consumers. Only a filter by state needs it. */
  find(pattern: DurablePattern, channel: string, query: FindQuery, held: readonly number[]): FoundRows;
  countDeaths(queue: string, from: number): { deaths: DeathCount[]; next: number | undefined };
  /** Does the next slice of a pass over all channels, which compares their stored counts with their actual rows. */
  compareCounts(): { findings: string[]; finished: boolean };
  /** Copies the next slice of the data, as it was at the first call. Returns true once the copy is complete. */
  backUp(file: string): boolean;
}

/**
 * Whether a put must leave the disk's reserve alone. One for the audit trail need not, so that the purge which makes
 * room is on record. It has a unit to itself, which is kept when the rest of its batch is refused.
 */
export function needsRoom(channel: string): boolean {
  return channel !== AUDIT_TRAIL;
}
