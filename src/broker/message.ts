import type { Death } from "./queues/dead-letters.ts";
import { Tags } from "./tags.ts";

export const PATTERNS = ["queues", "events", "store", "commands", "queries"] as const;

/** KubeMQ's five patterns. Each has its own name space of channels. */
export type Pattern = (typeof PATTERNS)[number];
export type RequestPattern = "commands" | "queries";

export function isRequestPattern(pattern: string | undefined): pattern is RequestPattern {
  return pattern === "commands" || pattern === "queries";
}

/** A message is immutable, so one object can serve every subscriber. */
export interface Message {
  /** Dotted, with no wildcard. */
  readonly channel: string;
  readonly metadata: string;
  readonly tags: Tags;
  /** The body and the tags may be views of a larger buffer: see `detached`. */
  readonly body: Uint8Array;
  /** The sender's own id for the message. STOMP senders have none. */
  readonly id?: string;
  readonly clientId?: string;
  /** The SEND had no `content-length`, which means text to ActiveMQ's clients. Only some profiles set it. */
  readonly isText?: boolean | undefined;
  /** For an event that was routed to a queue or another topic: the local name of the topic that it was published on. */
  readonly topic?: string | undefined;
  /** Set for a dead letter, which is an event while it passes through an exchange. */
  readonly death?: Death | undefined;
  /**
   * Identifies the sender, so that it can recognise its own event. Only the embedded broker's live fan-out keeps it.
   */
  readonly origin?: object;
}

export interface StoredMessage extends Message {
  /** From 1 for each channel. */
  readonly sequence: number;
  /** When the message entered this channel; a move renews it. Unix milliseconds, like every time in this folder. */
  readonly timestamp: number;
}

/** The latest time that a `Date` can hold. */
export const LATEST_TIME = 8.64e15;
export const DEFAULT_PRIORITY = 4;
export const MAX_PRIORITY = 255;

/** What a sender asks of a queue for one message. */
export interface QueuePolicy {
  readonly deliverAt?: number;
  readonly expiresAt?: number;
  /** The message expires this long after it reaches its queue, which in a transaction is at the COMMIT. */
  readonly lifeMs?: number;
  /** `expiresAt` came from the queue's `ttlMs`, not from the sender, so a move to another queue drops it. */
  readonly expiresByRule?: boolean | undefined;
  /**
   * If the message expires, it becomes a dead letter in this queue or, with "", in its queue's usual dead-letter queue.
   * This has no effect where a rule or a declaration sets `onExpiry`, nor once the message is a dead letter.
   */
  readonly expiresTo?: string | undefined;
  /** The message expires unless a consumer can take it as it arrives. */
  readonly nowOrNever?: boolean;
  /** Replaces the queue's delivery limit. */
  readonly maxDeliveries?: number;
  /** A local name, as `expiresTo` is. Replaces `dlq.<channel>`. */
  readonly deadLetterChannel?: string;
  /** Up to `MAX_PRIORITY`. A higher one goes first. */
  readonly priority?: number;
  /** Stands for `priority` in a queue that has the setting of that name, and has no effect in any other. */
  readonly plainPriority?: number;
  /** A group's messages go in order, to one consumer at a time. */
  readonly group?: string;
  /** A second message with this id, within the queue's `dedupWindowMs`, is confirmed but not stored. */
  readonly dedupId?: string;
  /** An event is confirmed but not published if one of the latest events on its topic had this id. A restart forgets them. */
  readonly eventId?: string | undefined;
  /** Set if the message is already a dead letter. `priority` and `group` then apply only once it is moved back. */
  readonly death?: Death | undefined;
  /** Set only by the embedded broker, in the queue `DELAYED_EVENTS`: how the message is to be sent to its `topic`. */
  readonly whenDue?: { readonly pattern: "events" | "store"; readonly policy: QueuePolicy } | undefined;
}

export interface QueuedMessage extends StoredMessage {
  /** Counts this delivery, so 1 the first time. When browsing, the deliveries so far. */
  readonly deliveries: number;
  /** The earlier deliveries that count toward the queue's limit. */
  readonly failures: number;
  /** What a consumer last said about a failure. */
  readonly reason?: string | undefined;
  readonly policy: QueuePolicy;
}

export interface Request extends Message {
  readonly pattern: RequestPattern;
  readonly timeoutMs: number;
  /** Tracing context, passed through untouched. */
  readonly span?: Uint8Array;
}

export interface Response {
  readonly executed: boolean;
  readonly error: string;
  readonly metadata: string;
  readonly tags: Tags;
  readonly body: Uint8Array;
  readonly clientId?: string;
  /** Whatever the responder wrote; KubeMQ's SDKs disagree about the unit. */
  readonly timestamp?: bigint;
  readonly span?: Uint8Array;
}

/** Roughly what a message's objects cost. */
const OVERHEAD_BYTES = 384;
/** The most that a character takes, in memory or as UTF-8. */
const BYTES_PER_CHARACTER = 3;
/** A body this large has a buffer to itself, or nearly, and is shared rather than copied. */
export const LARGE_BODY_BYTES = 64 * 1024;

type MessageContent = Pick<Message, "metadata" | "tags" | "body"> &
  Partial<Pick<Message, "channel" | "id" | "clientId">>;

/** The estimated memory that a message holds. Every memory limit counts messages by this. */
export function sizeOf({ channel, metadata, tags, body, id, clientId }: MessageContent): number {
  const characters = metadata.length + (channel?.length ?? 0) + (id?.length ?? 0) + (clientId?.length ?? 0);
  return OVERHEAD_BYTES + body.length + tags.bytes.length + BYTES_PER_CHARACTER * characters;
}

/** A copy that is safe to keep: it pins neither the socket buffer that the message arrived in, nor its sender. */
export function detached<T extends MessageContent>(message: T): T {
  const { tags, body } = message;
  return { ...message, tags: new Tags(ownCopy(tags.bytes), tags.escapeLevel), body: ownCopy(body), origin: undefined };
}

function ownCopy(bytes: Uint8Array): Uint8Array {
  return bytes.length < LARGE_BODY_BYTES ? new Uint8Array(bytes) : bytes;
}
