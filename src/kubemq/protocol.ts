// Facts of KubeMQ's protocol that both the client and the service go by.

import type { Pattern } from "../broker/message.ts";

/** KubeMQ's cap on a delay, an expiry and a visibility time. */
export const MAX_POLICY_SECONDS = 43_200;
/** The most that one request can take, or look at, from the head of a queue. */
export const MAX_RECEIVED_MESSAGES = 1024;

/** KubeMQ's cap, which it also writes into every message whose sender set none. */
export const KUBEMQ_MAX_DELIVERIES = 1024;

export const NANOSECONDS_PER_MS = 1_000_000n;

/** KubeMQ's SDKs manage channels by sending queries here. */
export const MANAGEMENT_CHANNEL = "kubemq.cluster.internal.requests";

/** A pattern's name on that channel. */
export function channelTypeOf(pattern: Pattern): string {
  return pattern === "store" ? "events_store" : pattern;
}
