// The headers and names that each broker's STOMP layer reads. This stands in for the profiles' own tables.

export interface Row {
  on: "CONNECT" | "SEND" | "SUBSCRIBE" | "UNSUBSCRIBE" | "NACK" | "destination";
  name: string;
  treatment: "acted on" | "harmless" | "refused";
  about: string;
  examples: readonly string[];
}

function rows(on: Row["on"], treatment: Row["treatment"], examplesByName: Record<string, string[]>): Row[] {
  return Object.entries(examplesByName).map(([name, examples]) => ({ on, name, treatment, about: "", examples }));
}

const BOOLEAN = ["true", "false"];
const PLAIN = { "/queue/": ["/queue/orders"], "/topic/": ["/topic/orders"], "no prefix": ["orders"] };
const JMS_HEADERS = {
  persistent: BOOLEAN,
  priority: ["0", "4", "9"],
  expires: ["0", "1"],
  "correlation-id": ["c1"],
  type: ["invoice"],
  "content-type": ["text/plain"],
  "reply-to": ["/queue/mail", "mail"],
  JMSXGroupID: ["g1", "g2"],
  JMSXGroupSeq: ["1", "-1"],
  AMQ_SCHEDULED_DELAY: ["100", "0"],
};

const ACTIVEMQ = [
  ...rows("destination", "acted on", {
    ...PLAIN,
    "/temp-queue/": ["/temp-queue/orders"],
    "/temp-topic/": ["/temp-topic/orders"],
    "/remote-temp-queue/": ["/remote-temp-queue/orders"],
    "queue://": ["queue://orders", "topic://orders"],
    "a,b": [
      "/queue/orders,/queue/mail",
      "/queue/orders,/topic/mail",
      "/topic/orders,/topic/mail",
      "/queue/orders,mail",
    ],
    "*": ["/topic/orders.*", "/queue/orders.*", "/topic/*.orders"],
    ">": ["/topic/orders.>", "/queue/orders.>"],
    VirtualTopic: ["/queue/Consumer.A.VirtualTopic.orders", "/topic/VirtualTopic.orders"],
    "ActiveMQ.DLQ": ["/queue/ActiveMQ.DLQ"],
  }),
  ...rows("destination", "refused", {
    "?": ["/queue/orders?consumer.exclusive=true"],
    "ActiveMQ.Advisory": ["/topic/ActiveMQ.Advisory.Consumer.Queue.orders"],
  }),
  ...rows("CONNECT", "acted on", { "client-id": ["mail"], "heart-beat": ["0,0", "5000,5000"], "request-id": ["q1"] }),
  ...rows("SEND", "acted on", { ...JMS_HEADERS, timestamp: ["1000"], "amq-msg-type": ["text", "bytes"] }),
  ...rows("SEND", "harmless", {
    JMSXUserID: ["ann"],
    JMSXDeliveryCount: ["3"],
    JMSCorrelationID: ["c2"],
    JMSType: ["order"],
    JMSPriority: ["7"],
    JMSDeliveryMode: ["PERSISTENT"],
    JMSExpiration: ["0"],
    JMSTimestamp: ["1000"],
    JMSRedelivered: ["true"],
    JMSReplyTo: ["mail"],
    "message-id": ["mine"],
    redelivered: ["true"],
    subscription: ["mine"],
    scheduledJobId: ["job"],
  }),
  ...rows("SEND", "refused", {
    AMQ_SCHEDULED_PERIOD: ["100"],
    AMQ_SCHEDULED_REPEAT: ["1"],
    AMQ_SCHEDULED_CRON: ["0 0 29 2 *"],
    transformation: ["jms-byte", "jms-map-json"],
  }),
  ...rows("SUBSCRIBE", "acted on", {
    selector: ["colour = 'red'", "JMSPriority > 4", "JMSType = 'invoice'", "JMSReplyTo IS NULL", "colour <> NULL"],
    browser: BOOLEAN,
    "activemq.browser": ["true"],
    "activemq.selector": ["colour = 'red'"],
    "activemq.prefetchSize": ["1", "2", "0", "-1"],
    "activemq.subscriptionName": ["mail"],
    "activemq.exclusive": BOOLEAN,
    "activemq.priority": ["0", "5"],
    "activemq.noLocal": BOOLEAN,
  }),
  ...rows("SUBSCRIBE", "harmless", {
    "activemq.dispatchAsync": BOOLEAN,
    "activemq.maximumPendingMessageLimit": ["100"],
    "activemq.optimizedAcknowledge": ["true"],
    "activemq.noRangeAcks": ["true"],
    "activemq.retroactive": ["true"],
  }),
  ...rows("SUBSCRIBE", "refused", { transformation: ["jms-json"] }),
  ...rows("UNSUBSCRIBE", "acted on", { "activemq.subscriptionName": ["mail"] }),
];

const DURABLE_NAMES = {
  "durable-subscription-name": ["mail"],
  "durable-subscriber-name": ["mail"],
  "activemq.subscriptionName": ["mail"],
};

const ARTEMIS = [
  ...rows("destination", "acted on", {
    ...PLAIN,
    "::": ["orders::mail", "/topic/orders::mail", "/queue/orders::mail", "orders::orders"],
    "*": ["/topic/orders.*", "orders.*", "/queue/orders.*"],
    "#": ["/topic/orders.#", "orders.#"],
    DLQ: ["DLQ", "ExpiryQueue"],
  }),
  ...rows("CONNECT", "acted on", { "client-id": ["mail"], "heart-beat": ["0,0", "5000,5000"], "request-id": ["q1"] }),
  ...rows("SEND", "acted on", {
    ...JMS_HEADERS,
    "destination-type": ["ANYCAST", "MULTICAST"],
    AMQ_SCHEDULED_TIME: ["0", "1"],
    _AMQ_GROUP_ID: ["g1", "g2"],
    _AMQ_DUPL_ID: ["d1", "d2"],
  }),
  ...rows("SEND", "harmless", { _AMQ_LVQ_NAME: ["k"], JMSXUserID: ["ann"], timestamp: ["1000"] }),
  ...rows("SEND", "refused", { _AMQ_SCHED_DELIVERY: ["1"] }),
  ...rows("SUBSCRIBE", "acted on", {
    ...DURABLE_NAMES,
    selector: ["colour = 'red'", "AMQPriority > 4", "AMQDurable = 'DURABLE'", "convert_string_expressions:total > 10"],
    "subscription-type": ["ANYCAST", "MULTICAST"],
    "consumer-window-size": ["0", "1", "-1"],
    "activemq.prefetchSize": ["1", "0"],
    "no-local": BOOLEAN,
    "activemq.noLocal": BOOLEAN,
  }),
  ...rows("UNSUBSCRIBE", "acted on", DURABLE_NAMES),
];

const QUEUE_ARGUMENTS = {
  durable: BOOLEAN,
  "auto-delete": BOOLEAN,
  exclusive: BOOLEAN,
  "x-queue-name": ["mail"],
  "x-message-ttl": ["100", "0", "600000"],
  "x-expires": ["100", "600000"],
  "x-max-length": ["1", "2", "0"],
  "x-max-length-bytes": ["40"],
  "x-max-priority": ["5", "10"],
  "x-dead-letter-exchange": ["", "amq.topic"],
  "x-dead-letter-routing-key": ["mail"],
  "x-queue-type": ["classic", "quorum"],
};
const STREAM_ARGUMENTS = {
  "x-max-age": ["1h"],
  "x-stream-max-segment-size-bytes": ["1000000"],
  "x-stream-filter-size-bytes": ["32"],
};

const RABBITMQ = [
  ...rows("destination", "acted on", {
    ...PLAIN,
    "/amq/queue/": ["/amq/queue/orders"],
    "/exchange/": ["/exchange/amq.topic/orders", "/exchange/amq.direct/orders", "/exchange/amq.topic/orders.*"],
    "amq.fanout": ["/exchange/amq.fanout", "/exchange/amq.fanout/orders"],
    "another exchange": ["/exchange/orders/mail", "/exchange//orders"],
    "/temp-queue/": ["/temp-queue/orders"],
    "/reply-queue/": ["/reply-queue/orders"],
    "*": ["/topic/orders.*", "/topic/*.orders"],
    "#": ["/topic/orders.#"],
    "%2F": ["/queue/orders%2Fmail", "/queue/orders/mail"],
  }),
  ...rows("CONNECT", "acted on", { "heart-beat": ["0,0", "5000,5000"] }),
  ...rows("SEND", "acted on", {
    ...QUEUE_ARGUMENTS,
    persistent: BOOLEAN,
    priority: ["0", "4", "9"],
    expiration: ["100", "0", "600000"],
    "reply-to": ["/temp-queue/mail", "/queue/mail", "mail"],
    "user-id": ["guest", "ann"],
  }),
  ...rows("SEND", "harmless", {
    "content-type": ["text/plain"],
    "content-encoding": ["identity"],
    "correlation-id": ["c1"],
    "amqp-message-id": ["a1"],
    "app-id": ["shop"],
    timestamp: ["1000"],
    type: ["invoice"],
  }),
  ...rows("SEND", "refused", { ...STREAM_ARGUMENTS, "message-id": ["mine"], CC: ["mail"], BCC: ["mail"] }),
  ...rows("SUBSCRIBE", "acted on", {
    ...QUEUE_ARGUMENTS,
    persistent: BOOLEAN,
    "prefetch-count": ["1", "2", "0"],
    "x-priority": ["0", "5", "-1"],
  }),
  ...rows("SUBSCRIBE", "refused", {
    ...STREAM_ARGUMENTS,
    "x-stream-offset": ["first", "next"],
    "x-stream-filter": ["red"],
    "x-stream-match-unfiltered": ["true"],
  }),
  ...rows("UNSUBSCRIBE", "acted on", { durable: BOOLEAN, persistent: BOOLEAN, "x-queue-name": ["mail"] }),
  ...rows("NACK", "acted on", { requeue: BOOLEAN }),
];

const KUBEMQ = [
  ...rows("destination", "acted on", { ...PLAIN, "/": ["/queue/orders/mail", "/topic/orders/mail"] }),
  ...rows("SEND", "harmless", { delay: ["100"] }),
];

export const TABLES: Record<"kubemq" | "activemq" | "artemis" | "rabbitmq", readonly Row[]> = {
  kubemq: KUBEMQ,
  activemq: ACTIVEMQ,
  artemis: ARTEMIS,
  rabbitmq: RABBITMQ,
};
