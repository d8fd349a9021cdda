import type { ForeignFeature } from "./telemetry.ts";

// biome-ignore format: names and their advice read as a table
const BY_NAMES: readonly (readonly [names: readonly string[], advice: string])[] = [
  [["priority", "x-max-priority", "activemq.priority", "x-priority"],
    "Send stompgate-priority, from 0 to 9, or give the queue the setting priority in STOMPGATE_QUEUES_FILE. On a gateway, give urgent work a queue of its own."],
  [["persistent"],
    "Queues and /topic-store/ always keep their messages, and /topic/ never does. Choose by the prefix."],
  [["durable", "auto-delete", "activemq.subscriptionName", "activemq.subcriptionName", "durable-subscription-name", "durable-subscriber-name"],
    "Queues are always durable. In place of a durable topic subscription, use /topic-store/ and resume with start-from:sequence, one past the last kubemq-sequence handled."],
  [["activemq.retroactive", "x-stream-offset"],
    "Use /topic-store/ and subscribe with start-from: first, last, sequence, time or time-delta."],
  [["exclusive", "activemq.exclusive", "x-single-active-consumer"],
    "Give the queue the setting singleConsumer in STOMPGATE_QUEUES_FILE. On a gateway, run one consumer."],
  [["JMSXGroupID", "JMSXGroupSeq"],
    "Send the group as stompgate-group. On a gateway, send each group, or each hash of groups, to a queue with one consumer."],
  [["stompgate-priority", "stompgate-group"],
    "Priority and groups work on a SEND to /queue/ only."],
  [["stompgate-delay"],
    "This header delays the retry after a NACK. To delay a SEND, use x-delay."],
  [["browser"],
    "Only a queue can be browsed. Reading a topic or the store takes nothing from anyone."],
  [["activemq.noLocal", "no-local"],
    "A connection receives its own events. Put a sender header on each and skip your own."],
  [["consumer-window-size"],
    "Subscribe with prefetch-count, which counts messages."],
  [["activemq.maximumPendingMessageLimit", "activemq.prefetchSize"],
    "Outside queues there is no prefetch. CONNECTORS_STOMP_SUB_BUFF_SIZE sets how many events wait for a slow subscriber."],
  [["activemq.dispatchAsync", "transformation", "x-queue-type", "x-queue-mode"],
    "Nothing to do: there is one kind of queue, delivery is always asynchronous, and bodies pass through unchanged."],
  [["x-message-ttl"],
    "Give the queue the setting ttlMs in STOMPGATE_QUEUES_FILE."],
  [["x-expires"],
    "An empty queue with no subscribers costs nothing and needs no expiry. One that holds messages stays until it is drained or purged."],
  [["x-max-length", "x-max-length-bytes", "x-overflow"],
    "Give the queue the settings maxLength, maxBytes and onOverflow in STOMPGATE_QUEUES_FILE. A gateway has no length limits."],
  [["x-dead-letter-exchange", "x-dead-letter-routing-key", "x-delivery-limit"],
    "Dead letters go to /queue/dlq/<name>, after the queue's maxDeliveries (STOMPGATE_QUEUES_FILE) or a NACK with requeue:false."],
  [["x-queue-name"],
    "The destination names the queue. To share a topic among workers, subscribe with a group header."],
  [["AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_REPEAT", "AMQ_SCHEDULED_CRON"],
    "A message is scheduled once. Have the consumer send the next one with AMQ_SCHEDULED_DELAY."],
  [["AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_TIME", "x-delay", "delay", "expiration", "expires"],
    "Delay and expiry work on a SEND to /queue/ only."],
  [["destination-type", "subscription-type"],
    "The prefix chooses the pattern: /queue/ for ANYCAST and /topic/ for MULTICAST."],
  [["/exchange/"],
    "Use /topic/<exchange>/<routing key>. Subscribers filter with the wildcards * and >."],
  [["/amq/queue/"],
    "Use /queue/<name>."],
  [["/temp-queue/", "/temp-topic/"],
    "For commands and queries, subscribe to /reply/<name>. Between STOMP clients, reply on a queue or topic with a unique name."],
];

const ADVICE = new Map(BY_NAMES.flatMap(([names, advice]) => names.map((name) => [name, advice] as const)));

const BY_KIND: Readonly<Record<ForeignFeature["kind"], string>> = {
  "ignored header":
    "The server does not act on it. On a SEND it reaches consumers as an ordinary header; if that is all you need, there is nothing to do.",
  "header needs setting":
    "Set STOMPGATE_FOREIGN_HEADERS=true to have it take effect. If it is your application's own header, there is nothing to do.",
  "foreign prefix": "Use /queue/, /topic/ or /topic-store/.",
  transaction:
    "Send each frame by itself and ask for a receipt: it confirms that frame and all before it. Put what must happen together in one message.",
  selector:
    "Put the value that you select on in the destination, such as /topic/orders/eu, and subscribe to that or to a wildcard.",
  "no prefix":
    "Begin the destination with /queue/, /topic/ or /topic-store/. Otherwise CONNECTORS_STOMP_DEFAULT_PATTERN decides, and its default, events, keeps nothing for an absent subscriber.",
};

/** Whether another broker is known to use this header or prefix. */
export function isWellKnown(name: string): boolean {
  return ADVICE.has(name);
}

/** What to do instead. */
export function adviceOn(kind: ForeignFeature["kind"], name: string): string {
  return (kind !== "header needs setting" && ADVICE.get(name)) || BY_KIND[kind];
}
