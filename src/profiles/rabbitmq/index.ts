// RabbitMQ, as its STOMP plug-in and a stock broker behave.

import type { QueuedMessage } from "../../broker/message.ts";
import type { QueueSettings } from "../../broker/queues/rules.ts";
import type { Header } from "../../codec/encoder.ts";
import { looseNameOf } from "../names/channel-name.ts";
import type { SendDraft } from "../reading/send.ts";
import type { HeaderValue } from "../reading/value.ts";
import type { ProfileSettings } from "../settings.ts";
import { TEMPORARY_REPLY_TO } from "../shared/names.ts";
import { EXPIRATION, spelling, withAmbiguous, X_DELAY } from "../shared/policy.ts";
import { MOST_PREFETCH, STAND_IN, STAND_IN_HABITS } from "../shared/stand-in.ts";
import { SELECTOR } from "../shared/subscriptions.ts";
import { ALWAYS, acts, type Definition, habit, harmless, NEVER, refused, type Table } from "../table.ts";
import { ARGUMENTS } from "./arguments.ts";
import { NAMES } from "./names.ts";
import { LIFETIMES, REMOVALS } from "./subscriptions.ts";

const STREAMS = "There are no streams. Use `/topic-store/`, and subscribe with `start-from`.";
const DEATH_REASONS = { rejected: "rejected", deliveries: "delivery_limit", expired: "expired", overflow: "maxlen" };

// biome-ignore format: reads as a table
const table = ({ foreignHeaders, selectors }: ProfileSettings): Partial<Table> => ({
  destination: NAMES,
  SEND: withAmbiguous(foreignHeaders, [
    EXPIRATION,
    X_DELAY,
    harmless("persistent", ["true", "false"], "A queue always keeps its messages."),
    acts("priority", ["0", "1", "5", "10"], "It acts in a queue that has `x-max-priority`, or whose [rule](queues.md#settings) has `priority`.",
      (value, send) => { send.asks.plainPriority = value.integer("a whole number", 0); }, { sets: "plainPriority", asks: ALWAYS }),
    spelling("x-deduplication-header", "dedupId", "A queue takes only the first message with this id, as with the plug-in for that."),
    { ...TEMPORARY_REPLY_TO, about: `${TEMPORARY_REPLY_TO.about} The sender is subscribed to it, with that name as the id.`, read: readReplyTo },
    ...ARGUMENTS,
  ]),
  SUBSCRIBE: [
    selectors === undefined ? harmless("selector", SELECTOR.examples, "It is passed over, as on RabbitMQ, unless STOMPGATE_SELECTORS is set.") : SELECTOR,
    acts("prefetch-count", ["1", "2", "0"], "The most deliveries in flight. 0 is no limit, which is the default.", (value, draft) => draft.prefetch(value.integer("a whole number", 0) || MOST_PREFETCH)),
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
    habit("NACK", "The message comes back.", "harmless"),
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
    historyOf,
  },
  holdsReceipts: true,
  table,
  onSubscribe(draft) {
    draft.needsId = false;
    if (draft.profile.settings.temporaryQueues && draft.get("ack")?.text.startsWith("client"))
      draft.collector = { queue: undefined, lifetime: "consumers" };
  },
  onUnsubscribe(draft) {
    draft.needsId = false;
  },
};

function readReplyTo(value: HeaderValue, send: SendDraft): void {
  TEMPORARY_REPLY_TO.read?.(value, send);
  if (!send.replyTo) return;
  const { destination, addressPrefix } = send.replyTo;
  const prefix = destination.pattern === "queues" ? "/reply-queue/" : addressPrefix;
  send.replyTo = { destination, addressPrefix: prefix, subscribes: true };
}

function historyOf({ deliveries, death, topic, tags }: QueuedMessage, queue: QueueSettings): Header[] {
  const headers: Header[] =
    queue.countsDeliveries && deliveries > 1 ? [["x-delivery-count", String(deliveries - 1)]] : [];
  if (!death?.cause) return headers;
  const about = {
    queue: looseNameOf(death.origin),
    reason: DEATH_REASONS[death.cause],
    exchange: topic === undefined ? "" : "amq.topic",
  };
  for (const which of ["first", "last"])
    for (const [field, value] of Object.entries(about))
      if (tags.get(`x-${which}-death-${field}`) === undefined) headers.push([`x-${which}-death-${field}`, value]);
  return headers;
}
