// What a dead letter is, and the queues that hold them. When a message becomes one is decided in disposition.ts.

import { hostPrefixOf, localNameOf } from "../channel.ts";

export const CAUSES = ["rejected", "deliveries", "expired", "overflow"] as const;

/** How a message became a dead letter. For one made by KubeMQ or by data version 1, only `origin` is certain. */
export interface Death {
  /** The local name of the queue that it came from. */
  readonly origin: string;
  readonly cause?: (typeof CAUSES)[number];
  readonly reason?: string | undefined;
  readonly deliveries?: number;
  readonly at?: number;
  /** Set if the message had been a dead letter before. A gateway does not keep it. */
  readonly first?: Pick<Death, "origin" | "cause" | "topic"> | undefined;
  /** The topic by which it had come to that queue, or "" for none. If this is absent, the message's own `topic` tells. */
  readonly topic?: string | undefined;
  /** Set if it goes through an exchange. Without a key, it keeps the one that it had. */
  readonly via?: { readonly exchange: string; readonly key?: string | undefined } | undefined;
  /** The queues that have dead-lettered the message since a consumer last had it, kept to detect a cycle. */
  readonly route?: readonly string[] | undefined;
}

export const DEAD_LETTER_PREFIX = "dlq.";

export function deadLetterChannelOf(channel: string): string {
  return hostPrefixOf(channel) + DEAD_LETTER_PREFIX + localNameOf(channel);
}

/** For the dead-letter queue `dlq.<queue>`, returns the local name `<queue>`. */
export function originOfDeadLetters(channel: string): string | undefined {
  const origin = localNameOf(channel).slice(DEAD_LETTER_PREFIX.length);
  // A client may choose any name after `dlq.`, even one that leads into another virtual host.
  return holdsDeadLetters(channel) && !hostPrefixOf(origin) ? origin : undefined;
}

export function holdsDeadLetters(channel: string): boolean {
  return channel.startsWith(DEAD_LETTER_PREFIX, hostPrefixOf(channel).length);
}
