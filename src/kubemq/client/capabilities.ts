import type { Capabilities } from "../../broker/capabilities.ts";
import { MAX_POLICY_SECONDS } from "../protocol.ts";

const EMBEDDED = "or run on the embedded broker, without KUBEMQ_ADDRESS";

/** A gateway keeps no state, so it offers only what KubeMQ can carry. */
export const GATEWAY_CAPABILITIES: Capabilities = {
  maxDelayMs: MAX_POLICY_SECONDS * 1000,
  // To reach one message we would have to take all before it, and KubeMQ would count that against them.
  actsOnSelections: false,
  lacks: {
    priority: `Give urgent messages a queue of their own, ${EMBEDDED}.`,
    "message groups": `Give each group a queue with one consumer and prefetch-count:1, ${EMBEDDED}.`,
    "de-duplication": `Put the id in a header of your own and let the consumer skip repeats, ${EMBEDDED}.`,
    "length limits": `Set KubeMQ's own limits on a queue's size, ${EMBEDDED}.`,
    "a single consumer": `Run one consumer at a time, ${EMBEDDED}.`,
    "selectors on queues": `Give each kind of message a queue of its own, ${EMBEDDED}.`,
    "wildcards on queues": `Subscribe to each queue, ${EMBEDDED}.`,
    "durable subscriptions": `Use /topic-store/, with a group header to share the work, ${EMBEDDED}. With STOMPGATE_DURABLE_SUBSCRIPTIONS=false it is served as an ordinary subscription, which misses what is sent while it is away.`,
    "acknowledged topic subscriptions": `Subscribe with ack:auto, or use a queue, ${EMBEDDED}.`,
    "auto-delete queues": `Use /temp-queue/, or a queue that stays, ${EMBEDDED}.`,
  },
};
