// What the broker asks of the disk. Everything here is plain data, because it crosses to the storage thread.
// Bytes travel as bare ArrayBuffers, since one runtime passes a typed array between threads an element at a time.
import type { StoreStart } from "../../broker/broker.ts";
import type { BrokerTotals, BrowseQuery, ChannelQuery, DurablePattern } from "../../broker/management.ts";
import type { Pattern } from "../../broker/message.ts";

export interface Storage {
  /** Names the data in messages to the operator. */
  readonly name: string;
  /** One transaction, synced before it resolves. If it rejects, none of it took effect. One at a time. */
  commit(batch: Batch): Promise<Outcome>;
  /** Reads what is committed. */
  ask<K extends keyof Questions>(question: K, ...details: Parameters<Questions[K]>): Promise<ReturnType<Questions[K]>>;
  close(): Promise<void>;
}

/** Carried out in this order. */
export interface Batch {
  readonly now: number;
  readonly sends: Sends;
  readonly settlements: readonly Settlement[];
  readonly tasks: readonly Task[];
  readonly reads: readonly Read[];
}

/** All the new messages of a batch, in two buffers: many small objects are slow to pass between threads. */
export interface Sends {
  readonly targets: readonly { readonly pattern: DurablePattern; readonly channel: string }[];
  /** Float64s. For each message: its target's index, where its record ends, its body's size, deliverAt or 0, expiresAt or 0. */
  readonly fields: ArrayBuffer;
  readonly records: ArrayBuffer;
}
export const SEND_FIELDS = 5;

/** What has happened to claimed queue messages. */
export type Settlement =
  | { readonly kind: "remove"; readonly channel: string; readonly sequences: number[]; bytes: number }
  | { readonly kind: "count"; readonly channel: string; readonly sequence: number; readonly deliveries: number }
  | {
      readonly kind: "move";
      readonly channel: string;
      readonly sequence: number;
      readonly to: string;
      readonly dead: boolean;
    }
  /** Nothing of this queue is in memory any more. */
  | { readonly kind: "unclaim"; readonly channel: string };

/** Long jobs do a slice at a time, so that other work goes on between. */
export type Task =
  /** Releases delayed messages that are due, and drops what has expired or was stored before `storedBefore`. */
  | { readonly kind: "maintain"; readonly storedBefore: number }
  /** Discards messages, or moves them to `to`, up to `through` if given, but for those in `keep`. */
  | {
      readonly kind: "empty";
      readonly pattern: DurablePattern;
      readonly channel: string;
      readonly to: string | undefined;
      readonly through: number | undefined;
      readonly keep: readonly number[];
    }
  | { readonly kind: "pin"; readonly pattern: Pattern; readonly channel: string }
  /** With `forget`, an empty store channel numbers from 1 again. */
  | { readonly kind: "unpin"; readonly pattern: Pattern; readonly channel: string; readonly forget: boolean }
  /** Writes something, to learn whether the disk works again. */
  | { readonly kind: "probe" };

export interface TaskOutcome {
  readonly count?: number;
  readonly through?: number;
  readonly finished?: boolean;
  readonly nextDueAt?: number;
  readonly expired?: readonly (readonly [channel: string, count: number])[];
}

interface PageSize {
  readonly maxCount: number;
  /** A page holds one message at least, however large. */
  readonly maxBytes: number;
}

/**
 * Takes queue messages into memory. The disk notes how far, so that after a crash every message that may have been
 * delivered comes back as a redelivery.
 */
export interface Claim extends PageSize {
  readonly kind: "claim";
  readonly channel: string;
  readonly after: number;
  /** Sequences up to `after` to read once more, ascending. If there are any, nothing else is read. */
  readonly again: readonly number[];
  /** The caller still holds this many messages that it sent in this batch. If they come next, they are not read back. */
  readonly held: number;
}

export type Read =
  | Claim
  | ({ readonly kind: "page"; readonly channel: string; readonly after: number } & PageSize)
  /** Finds where a store subscription starts. `later` messages of this batch were sent after it. */
  | { readonly kind: "position"; readonly channel: string; readonly start: StoreStart; readonly later: number };

export interface Page {
  /** The read covered every sequence up to this one. */
  readonly through: number;
  readonly lastSequence: number;
  /** Absent when none were read, or the held ones were taken. */
  readonly rows?: Rows;
  readonly tookHeld?: boolean;
  /** Why it could not be read. */
  readonly failure?: string;
}

export interface Rows {
  /** Float64s. For each message: sequence, timestamp, deliveries, expiresAt or 0, and where its record ends. */
  readonly fields: ArrayBuffer;
  /** For each message, the queue that it is a dead letter of. */
  readonly origins: readonly (string | null)[];
  readonly records: ArrayBuffer;
}
export const ROW_FIELDS = 5;

export interface Outcome {
  /** The disk is nearly full: the sends were left out, and the rest was done. */
  readonly noRoom?: boolean;
  /** The time given to the batch's messages, which never runs backwards. */
  readonly timestamp: number;
  /** For each target, the sequence of its first message that was not delayed. */
  readonly firstSequences: readonly number[];
  /** Queues that gained messages in other ways than by a send. */
  readonly grown: readonly string[];
  readonly tasks: readonly TaskOutcome[];
  readonly pages: readonly Page[];
}

export interface KeptChannel {
  readonly pattern: Pattern;
  readonly name: string;
  readonly depth: number;
  readonly bytes: number;
  readonly delayed: number;
  readonly oldestTimestamp: number | null;
  readonly firstSequence: number | null;
  readonly lastSequence: number;
}

export interface Questions {
  /** `alsoKnown` are channels that exist only in memory, to be listed among the rest. */
  channels(
    query: ChannelQuery,
    alsoKnown: readonly (readonly [Pattern, string])[],
  ): { channels: KeptChannel[]; total: number };
  totals(): BrokerTotals;
  browse(pattern: DurablePattern, channel: string, query: BrowseQuery): Rows | undefined;
  backup(file: string): void;
}
