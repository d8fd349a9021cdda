// What a dead letter is, and the queues that hold them. When a message becomes one is decided in disposition.ts.

export const CAUSES = ["rejected", "deliveries", "expired", "overflow"] as const;

/** How a message became a dead letter. For one made by KubeMQ or by data version 1, only `origin` is certain. */
export interface Death {
  /** The queue that it came from. */
  readonly origin: string;
  readonly cause?: (typeof CAUSES)[number];
  readonly reason?: string | undefined;
  readonly deliveries?: number;
  readonly at?: number;
  /** Set if the message had been a dead letter before. A gateway does not keep it. */
  readonly first?: Pick<Death, "origin" | "cause"> | undefined;
}

export const DEAD_LETTER_PREFIX = "dlq.";

export function deadLetterChannelOf(channel: string): string {
  return DEAD_LETTER_PREFIX + channel;
}

/** For the dead-letter queue `dlq.<queue>`, returns `<queue>`. */
export function originOfDeadLetters(channel: string): string | undefined {
  return holdsDeadLetters(channel) ? channel.slice(DEAD_LETTER_PREFIX.length) : undefined;
}

export function holdsDeadLetters(channel: string): boolean {
  return channel.startsWith(DEAD_LETTER_PREFIX);
}
