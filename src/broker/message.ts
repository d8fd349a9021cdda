export const PATTERNS = ["queues", "events", "store", "commands", "queries"] as const;

/** KubeMQ's five patterns. Each has its own name space of channels. */
export type Pattern = (typeof PATTERNS)[number];
export type RequestPattern = "commands" | "queries";

export type Tags = ReadonlyMap<string, string>;
export const NO_TAGS: Tags = new Map();

/** Never changed once made, so one object can serve every subscriber. */
export interface Message {
  /** Dotted, with no wildcard. */
  readonly channel: string;
  readonly metadata: string;
  readonly tags: Tags;
  /** May be a view of a larger buffer: copy a small body that is kept for long. */
  readonly body: Uint8Array;
  /** The sender's own id for the message. STOMP senders have none. */
  readonly id?: string;
  readonly clientId?: string;
}

export interface StoredMessage extends Message {
  /** From 1 for each channel. */
  readonly sequence: number;
  /** Unix milliseconds, like every time in this folder. */
  readonly timestamp: number;
}

/** What a sender asks of a queue for one message. */
export interface QueuePolicy {
  readonly deliverAt?: number;
  readonly expiresAt?: number;
  /** Replaces the server's own limit. */
  readonly maxDeliveries?: number;
  /** Replaces `dlq.<channel>`. */
  readonly deadLetterChannel?: string;
}

export interface QueuedMessage extends StoredMessage {
  /** Counts this delivery, so 1 the first time. When browsing, the deliveries so far. */
  readonly deliveries: number;
  readonly policy: QueuePolicy;
  /** The queue that a dead letter came from. */
  readonly deadLetteredFrom?: string;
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

const DEAD_LETTER_PREFIX = "dlq.";

export function deadLetterChannelOf(channel: string): string {
  return DEAD_LETTER_PREFIX + channel;
}

/** The queue whose dead letters `channel` holds, if it is such a queue. */
export function originOfDeadLetters(channel: string): string | undefined {
  return channel.startsWith(DEAD_LETTER_PREFIX) ? channel.slice(DEAD_LETTER_PREFIX.length) : undefined;
}
