import { trieBytesOf } from "../channel-trie.ts";

/** The memory counted for a queue or store channel that has consumers, not including its messages. */
export const OPEN_CHANNEL_BYTES = 6 * 1024;
/** The memory counted for each bound queue's copy of an event, until the copy is committed. */
export const COPY_BYTES = 1024;

export function subscriptionBytesOf(pattern: string, channel: string): number {
  return pattern === "queues" || pattern === "store" ? OPEN_CHANNEL_BYTES : trieBytesOf(channel);
}
