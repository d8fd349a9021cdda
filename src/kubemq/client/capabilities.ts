import {
  type BrokerFeature,
  type Capabilities,
  type ClientFeature,
  type OperatorFeature,
  requireFeature,
} from "../../broker/capabilities.ts";
import { MAX_POLICY_SECONDS } from "../protocol.ts";

const EMBEDDED = "or run on the embedded broker, without KUBEMQ_ADDRESS";

export const CLIENTS_LACK: Readonly<Record<ClientFeature, string>> = {
  priority: `Give urgent messages a queue of their own, ${EMBEDDED}.`,
  "message groups": `Give each group a queue with one consumer and stompgate-prefetch:1, ${EMBEDDED}.`,
  "de-duplication": `Put the id in a header of your own and let the consumer skip repeats, ${EMBEDDED}.`,
  "length limits": `Set KubeMQ's own limits on a queue's size, ${EMBEDDED}.`,
  "a queue's own time to live":
    "Other gateways would not know of x-message-ttl. Give the queue ttlMs in STOMPGATE_QUEUES_FILE.",
  "a single consumer": `Run one consumer at a time, ${EMBEDDED}.`,
  "selectors on queues": `Give each kind of message a queue of its own, ${EMBEDDED}.`,
  "wildcards on queues": `Subscribe to each queue, ${EMBEDDED}.`,
  "durable subscriptions": `Use /topic-store/, with a group header to share the work, ${EMBEDDED}. With STOMPGATE_DURABLE_SUBSCRIPTIONS=false it is served as an ordinary subscription, which misses what is sent while it is away.`,
  "acknowledged topic subscriptions": `Subscribe with ack:auto, or use a queue, ${EMBEDDED}.`,
  "addresses that keep their routing type": `Begin the name with /queue/ or /topic/, give its routing type in a header, or set CONNECTORS_STOMP_DEFAULT_PATTERN, ${EMBEDDED}.`,
  "auto-delete queues": `Use /temp-queue/, or a queue that stays, ${EMBEDDED}.`,
  "delays on topics": `Send the message to a queue, where a delay works, ${EMBEDDED}.`,
  "consumer priority": `Leave the priority out, so that the consumers take turns, ${EMBEDDED}.`,
};

const OPERATORS_LACK: Readonly<Record<OperatorFeature, string>> = {
  "local storage": "A gateway keeps no data; back up KubeMQ itself.",
  "atomic transactions": "KubeMQ takes each message by itself.",
  // To reach one message we would have to take all before it, and KubeMQ would count those as failed deliveries.
  "actions on single messages": "KubeMQ cannot act on some of a queue's messages, only on all.",
  "pausing a queue": "Stop the queue's consumers instead.",
  "purging a store": "KubeMQ's own retention removes a store's messages.",
  "reading backwards": "Read from the oldest message on.",
  "access to held or delayed messages": "KubeMQ shows only the messages that are waiting.",
  "a list of all responders": "A gateway sees only its own clients.",
};

/** A gateway keeps no state, so it offers only what KubeMQ can carry. */
export const GATEWAY_CAPABILITIES: Capabilities = {
  lacks: { ...CLIENTS_LACK, ...OPERATORS_LACK },
  maxDelayMs: MAX_POLICY_SECONDS * 1000,
};

export function requireOfGateway(feature: BrokerFeature): void {
  requireFeature(GATEWAY_CAPABILITIES, feature);
}
