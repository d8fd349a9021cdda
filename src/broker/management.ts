import type { Declaration } from "./declarations.ts";
import type { Pattern, QueuedMessage, StoredMessage } from "./message.ts";

export type DurablePattern = "queues" | "store";

/** A figure is `null` when the pattern has none or the back end cannot tell. */
export interface ChannelInfo {
  readonly pattern: Pattern;
  readonly name: string;
  /** Messages kept: for a queue, those waiting and those unsettled, but not the delayed. */
  readonly depth: number | null;
  readonly bytes: number | null;
  readonly delayed: number | null;
  readonly oldestTimestamp: number | null;
  readonly firstSequence: number | null;
  readonly lastSequence: number | null;
  readonly declaration?: Declaration | undefined;
  /** Since when a declared queue has had no consumer. */
  readonly unusedSince?: number | undefined;
  // The rest is what this process has seen.
  readonly consumers: number;
  readonly unsettled: number;
  /** Running totals, from which rates follow. They start again when a long-quiet channel is forgotten. */
  readonly sent: number;
  readonly sentBytes: number;
  readonly delivered: number;
  readonly expired: number;
  readonly lastSentAt: number | null;
}

export interface ChannelQuery {
  readonly pattern?: Pattern;
  /** Text that the name must hold. */
  readonly search?: string;
  /** The whole name. */
  readonly name?: string;
  /** "depth" is deepest first. The default is "name". */
  readonly order?: "name" | "depth";
  readonly offset: number;
  readonly limit: number;
}

export interface BrowseQuery {
  /** Only messages with a higher sequence. */
  readonly after: number;
  readonly limit: number;
  /** The page ends early once its bodies reach this size; it holds one message at least. */
  readonly maxBytes: number;
}

export interface BrokerTotals {
  readonly queued: number | null;
  /** The part of `queued` that is in `dlq.` queues. */
  readonly deadLetters: number | null;
  readonly stored: number | null;
  /** Not part of `queued`. */
  readonly delayed: number | null;
  /** Of the data's files. */
  readonly dataBytes: number | null;
  readonly freeDiskBytes: number | null;
}

/** What an operator can ask of a back end. One that cannot do it rejects with the failure "unsupported". */
export interface ChannelManager {
  list(query: ChannelQuery): Promise<{ channels: ChannelInfo[]; total: number }>;
  totals(): Promise<BrokerTotals>;
  /** Reads without consuming. A queue gives `QueuedMessage`s. */
  browse(pattern: DurablePattern, channel: string, query: BrowseQuery): Promise<(StoredMessage | QueuedMessage)[]>;
  /** Discards what is kept, unsettled deliveries aside, and says how many. */
  purge(pattern: DurablePattern, channel: string): Promise<number>;
  /** Moves what waits in the queue `dlq.<name>` back to `<name>`, and says how many. */
  restoreDeadLetters(deadLetterChannel: string): Promise<number>;
  /** Keeps a channel in the list even while it is empty and unused. */
  create(pattern: Pattern, channel: string): Promise<void>;
  /** Purges a channel and undoes `create`. A declared queue loses its bindings and its consumers too. */
  delete(pattern: Pattern, channel: string): Promise<void>;
  /** Writes a consistent copy of all data to a new file, which is a whole `stompgate.db`. */
  backup(file: string): Promise<void>;
}
