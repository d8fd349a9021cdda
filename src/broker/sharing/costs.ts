import { trieBytesOf } from "../channel-trie.ts";

/** For a queue or a store that has consumers, besides its messages. */
export const OPEN_CHANNEL_BYTES = 6 * 1024;
/** For one queue's copy of an event, until it is committed. */
export const COPY_BYTES = 1024;

export function subscriptionBytesOf(pattern: string, channel: string): number {
  return pattern === "queues" || pattern === "store" ? OPEN_CHANNEL_BYTES : trieBytesOf(channel);
}
