// ActiveMQ Classic, as its STOMP transport and a stock broker behave.

import { ANY_SEGMENTS, isOwn } from "../../broker/channel.ts";
import { DEFAULT_PRIORITY, type QueuedMessage } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import { ACK_MODES, type Collector } from "../commands.ts";
import { spellingOf } from "../names/spelling.ts";
import type { ConnectDraft } from "../reading/connect.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft, SubscriptionDraft, UnsubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import type { ProfileSettings } from "../settings.ts";
import { TEMPORARY_REPLY_TO } from "../shared/names.ts";
import { withAmbiguous } from "../shared/policy.ts";
import { dropIfExpired, MOST_PREFETCH, STAND_IN, STAND_IN_HABITS, Stamps } from "../shared/stand-in.ts";
import {
  applyWindowToTopics,
  durableQueue,
  hasName,
  noLocal,
  removalByName,
  SELECTOR,
  subscriptionName,
} from "../shared/subscriptions.ts";
import { acts, type Definition, type HeaderRow, habit, harmless, NEVER, refused, type Table } from "../table.ts";
import { MESSAGE_ROWS } from "./message.ts";
import { NAMES } from "./names.ts";

const USUAL_PREFETCH = 1000;
const STAMPS = new Stamps({ expires: 0, priority: DEFAULT_PRIORITY });

/** Classic passes over the header, and so would quietly make a queue of what an Artemis program means as a topic. */
function multicast(name: string): HeaderRow<SendDraft | SubscribeDraft> {
  return {
    ...refused(
      name,
      ["ANYCAST", "MULTICAST"],
      "A name with no prefix is a queue, and cannot be `MULTICAST`. Begin it with `/topic/`.",
      NEVER,
    ),
    read(value, draft) {
      const isQueue = draft.destinations.some(({ isUntyped, pattern }) => isUntyped && pattern !== "events");
      if (isQueue && /^MULTICAST$/i.test(value.text)) draft.refuse(value);
    },
  };
}

/** Classic gives a nameless client a name that it cannot come back under, so its subscription ends with the connection. */
function namelessCollector({ text }: HeaderValue, draft: SubscriptionDraft): Collector {
  const queue = durableQueue(draft, draft.reader.peer.id, text);
  return { queue, lifetime: "connection", rebinding: "replace", isOptional: true };
}

const NAMED = subscriptionName("activemq.subscriptionName", "replace");
const REMOVAL = removalByName(NAMED.name);

function readName(value: HeaderValue, draft: SubscribeDraft): void {
  if (!value.text || !draft.topic) draft.ignore(value);
  else if (hasName(draft)) {
    NAMED.read?.(value, draft);
    keepBacklog(draft);
  } else if (draft.destinations.length === 1) {
    draft.collector = namelessCollector(value, draft);
    draft.declare(value, { isExclusive: true });
  }
}

/**
 * A stored subscription may have been made from the same destination where `a::b` meant the topic `a`, and `#` was a
 * wildcard. Its client has not changed the topic, so what it has collected must not be discarded.
 */
function keepBacklog(draft: SubscribeDraft): void {
  const { collector, profile } = draft;
  const channel = draft.topic?.channel ?? "";
  const asBefore = channel.replace(/%3A%3A.*/, "").replace(/(?<=^|\.)#(?=$|\.)/g, ANY_SEGMENTS);
  if (
    collector?.queue &&
    asBefore !== channel &&
    profile.broker.declarations.of(collector.queue)?.bindings[0]?.topic === asBefore
  )
    draft.collector = { ...collector, rebinding: "move" };
}

function readRemoval(value: HeaderValue, draft: UnsubscribeDraft): void {
  if (hasName(draft)) REMOVAL.read?.(value, draft);
  else draft.removes = namelessCollector(value, draft);
}

// biome-ignore format: reads as a table
const table = ({ foreignHeaders }: ProfileSettings): Partial<Table> => ({
  CONNECT: [
    acts("receipt", ["1"], "The same as `request-id`. No RECEIPT follows.", readRequestId, { asks: NEVER }),
    acts("request-id", ["2"], "CONNECTED repeats it as `response-id` and `receipt-id`.", readRequestId),
  ],
  destination: NAMES,
  SEND: withAmbiguous(foreignHeaders, [
    ...MESSAGE_ROWS,
    { ...TEMPORARY_REPLY_TO, read: (value, send) => (send.get("JMSReplyTo") ? undefined : TEMPORARY_REPLY_TO.read?.(value, send)) },
    multicast("destination-type"),
  ]),
  SUBSCRIBE: [
    acts("ack", ["Client"], "Any other value than `client` or `client-individual` means `auto`.", ({ text }, draft) => { draft.ack = ACK_MODES.find((mode) => mode === text) ?? "auto"; }),
    SELECTOR,
    { ...SELECTOR, name: "activemq.selector" },
    { ...NAMED, about: `${NAMED.about} Without one, it lasts as long as the connection.`, read: readName },
    harmless("activemq.subcriptionName", ["s"], "Classic no longer reads this misspelling, so the subscription is an ordinary one."),
    acts("activemq.prefetchSize", ["1", "2", "0", "-1"], `The most deliveries in flight, ${USUAL_PREFETCH} by default. 0 is 1.`, readPrefetch),
    acts("activemq.priority", ["1", "5"], "A queue's consumer gets only what those of a higher priority have no room for.", (value, draft) => { draft.consuming.rank = value.signed; }),
    acts("activemq.exclusive", ["true", "false"], "The first such consumer gets all of the queue's messages until it leaves.", (value, draft) => { draft.consuming.exclusive = value.isTrue; }),
    noLocal("activemq.noLocal"),
    acts("activemq.browser", ["true"], "The same as `browser`.", (value, draft) => { draft.isBrowser = value.isTrue; }),
    acts("activemq.retroactive", ["true"], "A store subscription starts from the first message. A topic keeps none, as on a stock broker.", (value, draft) => {
      if (value.isTrue) draft.start = { from: "first" };
    }),
    harmless("activemq.dispatchAsync", ["true", "false"], "Delivery is always asynchronous."),
    harmless("activemq.maximumPendingMessageLimit", ["0", "10"], "Events wait for a slow reader up to the server's own limit."),
    harmless("activemq.optimizedAcknowledge", ["true"], "It changes only how a JMS client acknowledges."),
    harmless("activemq.noRangeAcks", ["true"], "It changes only how a JMS client acknowledges."),
    harmless("transformation", ["jms-xml"], "Bodies pass through unchanged."),
    multicast("subscription-type"), multicast("destination-type"),
  ],
  UNSUBSCRIBE: [{ ...REMOVAL, read: readRemoval }],
  habit: [
    ...STAND_IN_HABITS,
    habit("NACK", "The message becomes a dead letter. Under `ack:client`, the earlier ones still await their ACK."),
    habit("NACK on a topic", "It does nothing, unless the subscription has a prefetch below the default.", "harmless"),
    habit("ack timeout", "There is none."),
    habit("large prefetch", `A subscription may ask for up to ${MOST_PREFETCH}.`),
  ],
});

export const ACTIVEMQ: Definition = {
  ...STAND_IN,
  product: "ActiveMQ/5.17.2",
  prefetches: { usual: USUAL_PREFETCH, most: MOST_PREFETCH },
  messages: {
    hasStableIds: true,
    marksText: true,
    escapesLineFeeds: true,
    lostInDeath: ["expires", "originalExpiration", "original-destination"],
    historyOf,
  },
  table,
  onSend(send) {
    if (send.policy) dropIfExpired(send);
    send.stamps = STAMPS.missingFrom(send.frame, send.profile.clock);
  },
  onSubscribe(draft) {
    const { consuming } = draft;
    draft.sharesId = consuming.transactedAcksMakeRoom = consuming.keepsGroups = consuming.nacksSingly = true;
  },
  afterSubscribe(draft) {
    // Only a durable subscription, whose selector must be the same each time, needs a mark that outlasts the connection.
    if (draft.skips && !draft.collector?.queue) draft.skips = "connection";
  },
  onNack(nack) {
    nack.requeues = false;
  },
};

function readRequestId({ text }: HeaderValue, draft: ConnectDraft): void {
  draft.connected.set("response-id", text).set("receipt-id", text);
  draft.receipt = undefined;
}

function readPrefetch({ signed: count }: HeaderValue, draft: SubscribeDraft): void {
  if (count === undefined || count < 0) return;
  draft.prefetch(count);
  if (count < USUAL_PREFETCH) applyWindowToTopics(draft);
}

function historyOf({ channel, death, topic, tags }: QueuedMessage, _: unknown, settings: ProfileSettings): Header[] {
  // A queue that only collects for a subscription has a name that no client knows, so its topic is shown.
  const isFromTopic = topic !== undefined && (death ? isOwn(death.origin) : !isOwn(channel));
  if (!death && !isFromTopic) return [];
  const origin = isFromTopic
    ? spellingOf("events", topic, settings)
    : spellingOf("queues", death?.origin ?? "", settings);
  const headers: Header[] = [["original-destination", origin]];
  if (!death) return headers;
  // With its old `expires`, a dead letter that a consumer sent back would expire again at once.
  headers.push(["expires", "0"], ["originalExpiration", tags.get("originalExpiration") ?? tags.get("expires") ?? "0"]);
  if (death.cause === "expired") headers.push(["dlqDeliveryFailureCause", "Message Expired"]);
  return headers;
}
