// What the comparison must know of each broker, beyond its table.
import type { Headers } from "./script.ts";
import { SHORT } from "./script.ts";

export interface Broker {
  /** Shared by all scripts, so one reader takes their messages and hands each to the script that sent it. */
  deadLetterQueues: string[];
  /** The prefix that reads a queue as it is, whatever it was declared with. */
  existingQueue: string;
  /** How long after its time a timer may fire. */
  timerLagMs: number;
  /** The SUBSCRIBE headers that set a window, and how many messages fit in one of that size. */
  windowHeaders: string[];
  messagesIn(size: number): number;
  /** The SUBSCRIBE header that ranks consumers, and the one that shuts the others out. */
  rankHeader?: string;
  exclusiveHeader?: string;
  groupHeaders: string[];
  /** The header that a race inside the broker decides, on what a lost connection gave back. */
  racesAfterLoss?: string;
  /** Headers that mean most together, and would seldom be drawn together. */
  combinations: { prefix: string; subscribe?: Headers; send?: Headers }[];
}

const countOrUnlimited = (size: number) => (size > 0 ? size : Infinity);
const TO_MAIL = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "mail" };
const DURABLE = { durable: "true", "auto-delete": "false" };
const declared = (headers: Headers) => ({ prefix: "/queue/", subscribe: headers, send: headers });

export const BROKERS = {
  activemq: {
    deadLetterQueues: ["/queue/ActiveMQ.DLQ"],
    existingQueue: "/queue/",
    // The scheduler rounds times to half a second, and looks twice a second.
    timerLagMs: 1200,
    windowHeaders: ["activemq.prefetchSize"],
    messagesIn: countOrUnlimited,
    rankHeader: "activemq.priority",
    exclusiveHeader: "activemq.exclusive",
    groupHeaders: ["JMSXGroupID"],
    combinations: [
      { prefix: "/topic/", subscribe: { "activemq.subscriptionName": "mail" } },
      { prefix: "/topic/", subscribe: { "activemq.subscriptionName": "mail" }, send: { persistent: "true" } },
      { prefix: "/queue/", send: { persistent: "true" } },
    ],
  },
  artemis: {
    deadLetterQueues: ["/queue/DLQ", "/queue/ExpiryQueue"],
    existingQueue: "/queue/",
    timerLagMs: 300,
    windowHeaders: ["consumer-window-size", "activemq.prefetchSize"],
    // The size is in bytes, and no MESSAGE is shorter than 150.
    messagesIn: (size) => (size < 0 ? Infinity : Math.ceil((size || 1) / 150)),
    groupHeaders: ["JMSXGroupID", "_AMQ_GROUP_ID"],
    racesAfterLoss: "redelivered",
    combinations: [
      { prefix: "/topic/", subscribe: { "durable-subscription-name": "mail" } },
      { prefix: "", subscribe: { "subscription-type": "ANYCAST" }, send: { "destination-type": "ANYCAST" } },
      { prefix: "", subscribe: { "subscription-type": "MULTICAST", "durable-subscription-name": "mail" } },
    ],
  },
  rabbitmq: {
    deadLetterQueues: [],
    existingQueue: "/amq/queue/",
    timerLagMs: 300,
    windowHeaders: ["prefetch-count"],
    messagesIn: countOrUnlimited,
    rankHeader: "x-priority",
    groupHeaders: [],
    combinations: [
      { prefix: "/topic/", subscribe: DURABLE },
      { prefix: "/topic/", subscribe: { ...DURABLE, "x-queue-name": "mail" } },
      declared(TO_MAIL),
      declared({ ...TO_MAIL, "x-max-length": "2" }),
      declared({ ...TO_MAIL, "x-message-ttl": SHORT }),
      declared({ ...TO_MAIL, "x-queue-type": "quorum" }),
      declared({ "x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "mail" }),
      { prefix: "/topic/", subscribe: { ...DURABLE, ...TO_MAIL, "x-max-length": "2" } },
      { prefix: "/exchange/amq.direct/", subscribe: { ...DURABLE, "x-queue-name": "mail", exclusive: "false" } },
    ],
  },
} satisfies Record<string, Broker>;

export type Profile = keyof typeof BROKERS;

export const brokerOf = (profile: Profile): Broker => BROKERS[profile];
