// RabbitMQ, as its STOMP plug-in and a stock broker behave.

import { looseNameOf } from "../../broker/channel-name.ts";
import type { Message } from "../../broker/message.ts";
import type { Death } from "../../broker/queues/dead-letters.ts";
import { SENT_TO } from "../../broker/queues/header-names.ts";
import type { QueueSettings } from "../../broker/queues/settings.ts";
import { DEFAULT_EXCHANGE, exchangeNameOf } from "../../broker/router.ts";
import type { Header } from "../../codec/encoder.ts";
import type { SendDraft } from "../reading/send.ts";
import type { HeaderValue } from "../reading/value.ts";
import type { ProfileSettings } from "../settings.ts";
import { TEMPORARY_REPLY_TO } from "../shared/names.ts";
import { EXPIRATION, spelling, withAmbiguous, X_DELAY } from "../shared/policy.ts";
import { MOST_PREFETCH, STAND_IN, STAND_IN_HABITS } from "../shared/stand-in.ts";
import { MAX_NAME_LENGTH, SELECTOR } from "../shared/subscriptions.ts";
import { ALWAYS, acts, type Definition, habit, harmless, NEVER, refused, type Table } from "../table.ts";
import { ARGUMENTS, declareOnce } from "./arguments.ts";
import { asBound, requireDeclaredQueue, requireOpenExchange } from "./declared.ts";
import { NAMES } from "./names.ts";
import {
  applyPrefetch,
  keepDeliveries,
  LIFETIMES,
  PREFETCH_COUNT,
  REMOVALS,
  SENDERS_LIFETIMES,
} from "./subscriptions.ts";

const STREAMS = "There are no streams. Use `/topic-store/`, and subscribe with `start-from`.";
const DEATH_REASONS = { rejected: "rejected", deliveries: "delivery_limit", expired: "expired", overflow: "maxlen" };
const DEATH_HEADERS = ["first", "last"].flatMap((which) =>
  ["queue", "reason", "exchange"].map((field) => `x-${which}-death-${field}`),
);

// biome-ignore format: reads as a table
const table = ({ foreignHeaders, selectors }: ProfileSettings): Partial<Table> => ({
  destination: NAMES,
  SEND: withAmbiguous(foreignHeaders, [
    { ...EXPIRATION, about: `${EXPIRATION.about} In a transaction, it counts from the COMMIT.`, read: readExpiration },
    X_DELAY,
    harmless("persistent", ["true", "false"], "A queue always keeps its messages."),
    harmless("durable", ["true", "false"], "A queue always keeps its messages.", NEVER),
    ...SENDERS_LIFETIMES,
    acts("user-id", ["guest"], "It must be the sender's login, if the sender has logged in and is not an `impersonator`.", readUserId, { asks: NEVER }),
    harmless("timestamp", ["1700000000"], "Consumers get it as it was sent.", NEVER),
    harmless("message-id", ["m"], "Consumers get the server's own. For the sender's, use `amqp-message-id`.", NEVER),
    acts("priority", ["0", "1", "5", "10"], "It acts in a queue that has `x-max-priority`, or whose [rule](queues.md#settings) has `priority`.",
      (value, send) => { send.asks.plainPriority = value.integer("a whole number", 0); }, { sets: "plainPriority", asks: ALWAYS }),
    spelling("x-deduplication-header", "dedupId", "A queue takes only the first message with this id, as with the plug-in for that."),
    { ...TEMPORARY_REPLY_TO, about: `${TEMPORARY_REPLY_TO.about} The sender is subscribed to it, with that name as the id. A name with no prefix gets \`/reply-queue/\`.`, examples: [...TEMPORARY_REPLY_TO.examples, "mail"], read: readReplyTo },
    ...ARGUMENTS,
    acts(SENT_TO, [], "For a message that is moved into a queue: the `/exchange/` or `/topic/` that its consumers get as its `destination`.", readSentTo),
  ]),
  SUBSCRIBE: [
    selectors === undefined ? harmless("selector", SELECTOR.examples, "It is passed over, as on RabbitMQ, unless STOMPGATE_SELECTORS is set.") : SELECTOR,
    harmless("activemq.selector", SELECTOR.examples, "It is passed over, as on RabbitMQ."),
    PREFETCH_COUNT,
    acts("x-priority", ["1", "5", "-1"], "A queue's consumer gets only what those of a higher priority have no room for.", (value, draft) => { draft.consuming.rank = value.integer(); }),
    refused("x-stream-offset", ["first", "next"], STREAMS, ALWAYS),
    refused("x-stream-filter", ["red"], STREAMS, ALWAYS),
    harmless("x-stream-match-unfiltered", ["true"], "It has no effect without `x-stream-filter`."),
    ...LIFETIMES,
    ...ARGUMENTS,
  ],
  UNSUBSCRIBE: REMOVALS,
  NACK: [acts("requeue", ["true", "false"], "With `false`, the message becomes a dead letter.", (value, nack) => { nack.requeues = !value.isFalse; }, { asks: NEVER })],
  habit: [
    ...STAND_IN_HABITS,
    habit("NACK", "The message comes back, in its old place.", "harmless"),
    habit("NACK on a topic", "A topic subscription whose `ack` is not `auto` reads through a queue of its own, so it has a prefetch and NACK."),
    habit("ack timeout", "It is 30 minutes."),
    habit("large prefetch", `No limit means ${MOST_PREFETCH}.`),
  ],
});

export const RABBITMQ: Definition = {
  ...STAND_IN,
  defaults: { ...STAND_IN.defaults, selectors: undefined, queueAckTimeoutSeconds: 1800 },
  product: "RabbitMQ/4.2.5",
  prefetches: { usual: MOST_PREFETCH, most: MOST_PREFETCH },
  messages: {
    hasStableIds: true,
    escapesLineFeeds: true,
    showsTopic: true,
    firstDelivery: [["redelivered", "false"]],
    lostInDeath: ["expiration", ...DEATH_HEADERS],
    historyOf,
  },
  holdsReceipts: true,
  table,
  onSend(draft) {
    requireOpenExchange(draft);
    declareOnce(draft);
  },
  onSubscribe(draft) {
    draft.needsId = false;
    if (draft.profile.settings.temporaryQueues && draft.get("ack")?.text.startsWith("client"))
      draft.collector = { queue: undefined, lifetime: "consumers" };
  },
  afterSubscribe(draft) {
    // This comes after the rows, so that a durable subscription's name does not depend on its exchange's type.
    draft.destinations = draft.destinations.map((each) => asBound(each, draft.profile));
    requireDeclaredQueue(draft);
    declareOnce(draft);
    applyPrefetch(draft);
  },
  onUnsubscribe(draft) {
    draft.needsId = false;
    if (!draft.id) draft.destinations = draft.destinations.map((each) => asBound(each, draft.profile));
    keepDeliveries(draft);
  },
  onNack(draft) {
    draft.keepsPlace = true;
  },
};

function readExpiration(value: HeaderValue, send: SendDraft): void {
  if (send.transaction && /^[1-9]/.test(value.text)) send.asks.lifeMs = value.whole();
  else EXPIRATION.read?.(value, send);
}

/** Consumers may trust this header, because RabbitMQ checks it. */
function readUserId(value: HeaderValue, { reader: { peer } }: SendDraft): void {
  if (peer.identity && !peer.mayImpersonate && value.text !== peer.identity)
    value.refuse("the sender's own login, unless that has the tag impersonator");
}

function readSentTo(value: HeaderValue, send: SendDraft): void {
  const [topic] =
    value.text.length <= MAX_NAME_LENGTH ? send.profile.naming.read(value.text, { isSubscribing: false }) : [];
  if (topic?.pattern !== "events" || topic.isLocal || send.destinations[0]?.pattern !== "queues")
    value.refuse("an /exchange/ or a /topic/, on a SEND to a queue");
  send.sentTo = topic;
  send.rewrite(value.name);
}

function readReplyTo(value: HeaderValue, send: SendDraft): void {
  if (/^[^/]+$/.test(value.text)) send.rewrite(value.name, `/reply-queue/${value.text}`);
  TEMPORARY_REPLY_TO.read?.(value, send);
  if (!send.replyTo) return;
  const { destination, addressPrefix } = send.replyTo;
  const prefix = destination.pattern === "queues" ? "/reply-queue/" : addressPrefix;
  send.replyTo = { destination, addressPrefix: prefix, subscribes: true };
}

function historyOf({ deliveries, death, topic }: Message & { deliveries: number }, queue: QueueSettings): Header[] {
  const headers: Header[] =
    queue.countsDeliveries && deliveries > 1 ? [["x-delivery-count", String(deliveries - 1)]] : [];
  if (!death?.cause) return headers;
  const last = valuesOf(death, topic);
  const values = [...(death.first ? valuesOf(death.first, topic) : last), ...last];
  return [...headers, ...DEATH_HEADERS.map((name, index): Header => [name, values[index] as string])];
}

/** `usualTopic` is where the message had come from, unless the death has a record of that. */
function valuesOf(death: Death, usualTopic: string | undefined): string[] {
  const { origin, cause = "rejected", topic = usualTopic } = death;
  const exchange = topic ? exchangeNameOf(topic) : DEFAULT_EXCHANGE;
  return [looseNameOf(origin), DEATH_REASONS[cause], exchange === DEFAULT_EXCHANGE ? "" : exchange];
}
