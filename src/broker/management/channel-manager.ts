import type { Pattern, QueuedMessage, StoredMessage } from "../message.ts";
import type { Death } from "../queues/dead-letters.ts";
import type { Declaration } from "../queues/declarations.ts";

export type DurablePattern = "queues" | "store";

/** The embedded broker keeps an emptied queue's last sequence this long, so that no sequence is soon used again. */
export const NUMBERING_KEPT_MS = 24 * 3_600_000;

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
  readonly isPaused?: boolean;
  readonly declaration?: Declaration | undefined;
  /** Since when a declared queue has had no consumer. */
  readonly unusedSince?: number | undefined;
  // The remaining fields count only what this process has seen.
  readonly consumers: number;
  readonly unsettled: number;
  /** Running totals, from which rates follow. They start again when a long-quiet channel is forgotten. */
  readonly sent: number;
  readonly sentBytes: number;
  readonly delivered: number;
  readonly expired: number;
  /** Messages that were turned away because the queue was full. */
  readonly refused: number;
  readonly lastSentAt: number | null;
}

export interface ChannelQuery {
  readonly pattern?: Pattern;
  /** Only the channels of the virtual hosts with these prefixes. */
  readonly hosts?: readonly string[] | undefined;
  /** Only this name and those that sort after it. */
  readonly from?: string | undefined;
  /** Text that the name must hold. */
  readonly search?: string;
  /** The name must hold one of these, in any case. */
  readonly spellings?: readonly string[] | undefined;
  /** The whole name. */
  readonly name?: string;
  /** "depth" is deepest first. "busy" has only channels that were sent to, the latest first. The default is "name". */
  readonly order?: "name" | "depth" | "busy";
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

export const MESSAGE_STATES = ["waiting", "held", "delayed", "retry"] as const;
export type MessageState = (typeof MESSAGE_STATES)[number];

export interface MessageFilter {
  /** Text in the body or in a header's value, in any case. */
  readonly search?: string | undefined;
  readonly state?: MessageState | undefined;
  /** This and `reason` match only dead letters. "" matches a dead letter that has no cause, or no reason. */
  readonly cause?: string | undefined;
  readonly reason?: string | undefined;
}

export interface FindQuery extends MessageFilter {
  /** The search starts after this sequence or, if `backwards`, before it. */
  readonly from: number;
  readonly backwards?: boolean;
  readonly limit: number;
}

/**
 * For a queue's message, `policy` has the priority, the group and, as `deliverAt`, the end of a delay or of the wait
 * for a retry. `sequence` is the one that the message got on entering the queue, even after its delay has ended.
 */
export interface FoundMessage {
  readonly message: StoredMessage | QueuedMessage;
  readonly state?: MessageState | undefined;
  readonly holder?: ConsumerIdentity | undefined;
}

/** One slice of a search. */
export interface SearchSlice {
  /** In the order of the search. */
  readonly messages: FoundMessage[];
  /** The `from` of the next slice, if there is more. */
  readonly next: number | undefined;
  /** Whether there are messages on the other side of `from`. */
  readonly anyBehind: boolean;
  readonly scanned: number;
  /** How many messages the back end has but cannot show. */
  readonly outOfReach: number;
}

export type DeathCount = Pick<Death, "cause" | "reason"> & { readonly count: number };

export type MessageAction =
  | { readonly kind: "discard" }
  | { readonly kind: "move"; readonly to: string }
  /** Returns a dead letter to its origin. */
  | { readonly kind: "move back" }
  /** Ends a delay, or the wait for a retry. */
  | { readonly kind: "deliver now" };

export interface ActionResult {
  readonly count: number;
  /** How many messages were left alone, because they are in flight to a consumer. */
  readonly held: number | null;
  /** How many messages were named but not found, or were of a kind that the action does not apply to. */
  readonly skipped: number;
  /** How many of `count` go on waiting, behind an earlier message of their group. Absent if none. */
  readonly behindGroup?: number;
}

/** Every total that a back end reports. A total is `null` if the back end cannot tell it. */
export const UNKNOWN_TOTALS = {
  queued: null,
  /** The part of `queued` that is in `dlq.` queues. */
  deadLetters: null,
  stored: null,
  /** Not part of `queued`. */
  delayed: null,
  /** Messages that could not be read, and were set aside. */
  damaged: null,
  /** How often this process has met damaged data. */
  damageFound: null,
  /** The size of the data's files. */
  dataBytes: null,
  freeDiskBytes: null,
} as const;

export type BrokerTotals = { readonly [Total in keyof typeof UNKNOWN_TOTALS]: number | null };

/** What an operator can ask of a back end. A method that the back end lacks rejects with the failure "unsupported". */
export interface ChannelManager {
  list(query: ChannelQuery): Promise<{ channels: ChannelInfo[]; total: number }>;
  totals(): Promise<BrokerTotals>;
  /** Reads what a consumer could get now, without consuming. A queue gives `QueuedMessage`s. */
  browse(pattern: DurablePattern, channel: string, query: BrowseQuery): Promise<(StoredMessage | QueuedMessage)[]>;
  /** Searches one bounded slice of a channel's messages, including delayed ones. */
  find(pattern: DurablePattern, channel: string, query: FindQuery): Promise<SearchSlice>;
  /** Counts the dead letters in one slice of a queue. A cause and reason may come more than once. */
  countDeaths(
    queue: string,
    from: number,
  ): Promise<Pick<SearchSlice, "next" | "outOfReach"> & { deaths: DeathCount[] }>;
  /**
   * Acts on the messages in `sequences`, or else on all that the channel has now, but on none beyond `through`. A
   * store's messages can only be discarded.
   */
  act(
    pattern: DurablePattern,
    channel: string,
    action: MessageAction,
    sequences?: readonly number[],
    through?: number,
  ): Promise<ActionResult>;
  /** A paused queue takes messages in and delivers none, also after a restart. */
  setPaused(queue: string, isPaused: boolean): Promise<void>;
  /** Keeps a channel in the list even while it is empty and unused. */
  create(pattern: Pattern, channel: string): Promise<void>;
  /** Purges a channel and undoes `create`, but not a pause. A declared queue loses its bindings and its consumers too. */
  delete(pattern: Pattern, channel: string): Promise<void>;
  /** Writes a consistent copy of all data to a new file, which is a whole `stompgate.db`. */
  backup(file: string): Promise<void>;
}

/** One channel's row, if it is listed. */
export async function infoOf(
  channels: Pick<ChannelManager, "list">,
  pattern: Pattern,
  name: string,
): Promise<ChannelInfo | undefined> {
  return (await channels.list({ pattern, name, offset: 0, limit: 1 })).channels[0];
}

/** Discards a channel's messages, except deliveries in flight. Returns how many it discarded. */
export async function purge(
  channels: Pick<ChannelManager, "act">,
  pattern: DurablePattern,
  channel: string,
): Promise<number> {
  return (await channels.act(pattern, channel, { kind: "discard" })).count;
}

/** Names a consumer to an operator. */
export interface ConsumerIdentity {
  readonly connectionId: string;
  readonly clientId: string;
}
