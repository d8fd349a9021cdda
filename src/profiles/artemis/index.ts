// ActiveMQ Artemis, as a stock broker behaves whose acceptor has /queue/ and /topic/ as its prefixes.

import { looseNameOf } from "../../broker/channel-name.ts";
import { DEFAULT_PRIORITY, type QueuedMessage } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import { ACK_MODES } from "../commands.ts";
import type { RoutingType } from "../names/destination.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft, UnsubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import type { ProfileSettings } from "../settings.ts";
import { routingTypeIn, TEMPORARY_REPLY_TO } from "../shared/names.ts";
import { delay, delayUntil, EXPIRES, keyOf, SCHEDULED_TIME, spelling, withAmbiguous } from "../shared/policy.ts";
import {
  dropIfExpired,
  jmsName,
  MOST_PREFETCH,
  REQUEST_ID,
  STAND_IN,
  STAND_IN_HABITS,
  Stamps,
} from "../shared/stand-in.ts";
import {
  applyWindowToTopics,
  hasName,
  noLocal,
  removalByName,
  SELECTOR,
  subscriptionName,
} from "../shared/subscriptions.ts";
import {
  ALWAYS,
  acts,
  type Definition,
  type HeaderRow,
  habit,
  harmless,
  NEVER,
  refused,
  type Table,
} from "../table.ts";
import {
  EXPIRY_QUEUE,
  madeInAdvance,
  namesFor,
  queueNameOf,
  routeSend,
  routeSubscription,
  SUBSCRIPTION_NAMES,
} from "./addresses.ts";

const USUAL_WINDOW_BYTES = 10_240;
const GROUP_ID = "_AMQ_GROUP_ID";
const DUE_AT = "_AMQ_SCHED_DELIVERY";
const GROUP = spelling(GROUP_ID, "group", "A [group](queues.md#groups) stays with the consumer that first got it.");
const USUAL = { expires: 0, priority: DEFAULT_PRIORITY, persistent: "false" };
const STAMPS = {
  untyped: new Stamps(USUAL),
  queues: new Stamps({ ...USUAL, "destination-type": "ANYCAST" }),
  events: new Stamps({ ...USUAL, "destination-type": "MULTICAST" }),
};

function routingType(name: string): HeaderRow<unknown> {
  const typeIn = (value: HeaderValue): RoutingType => routingTypeIn(value) ?? value.refuse("ANYCAST or MULTICAST");
  const about = "`ANYCAST` means the address's queue, and `MULTICAST` its topic, whatever the prefix.";
  return acts(name, ["ANYCAST", "MULTICAST"], about, undefined, { routingType: typeIn, asks: /^(ANY|MULTI)CAST$/i });
}

function window(name: string): HeaderRow<SubscribeDraft> {
  const about = `The bytes of the deliveries in flight past which no more are sent, ${USUAL_WINDOW_BYTES} by default. 0 is one at a time, and -1 is no limit.`;
  const read = (value: HeaderValue, draft: SubscribeDraft): void => {
    const bytes = value.integer("a number of bytes, or -1");
    draft.consuming.windowBytes = bytes < 0 ? undefined : Math.max(bytes, 1);
    if (bytes >= 0) applyWindowToTopics(draft);
  };
  return acts(name, ["0", "1", "-1", "100000"], about, read, { asks: ALWAYS });
}

/** Artemis takes a delay or a time that is not above 0 for none, and a time wins over a delay. */
function schedule(row: HeaderRow<SendDraft>, from: (send: SendDraft) => number): HeaderRow<SendDraft> {
  const read = (value: HeaderValue, send: SendDraft): void => {
    send.rewrite(value.name);
    if (value.integer() <= 0 || (row !== SCHEDULED_TIME && Number(send.get(SCHEDULED_TIME.name)?.text) > 0)) return;
    const time = from(send) + value.integer();
    delayUntil(time, send);
    send.rewrite(DUE_AT, String(time));
  };
  return { ...row, read };
}

/** Artemis passes over a filter on a MULTICAST `address::queue`, whose readers all share one queue. */
function filter(row: HeaderRow<SubscribeDraft>): HeaderRow<SubscribeDraft> {
  const read = (value: HeaderValue, draft: SubscribeDraft): void =>
    draft.topic?.queue ? draft.ignore(value) : row.read?.(value, draft);
  return { ...row, about: `${row.about} It does nothing on a MULTICAST \`address::queue\`.`, read };
}

function durable(name: string): HeaderRow<SubscribeDraft> {
  const row = subscriptionName(name, "ignore");
  const read = (value: HeaderValue, draft: SubscribeDraft): void => {
    if (draft.topic && !draft.collector?.queue) draft.collector = madeInAdvance(value.text, draft, "ignore");
    row.read?.(value, draft);
  };
  return { ...row, read };
}

/** A client with no name has no durable subscription, so its UNSUBSCRIBE is an ordinary one. */
function removal(name: string): HeaderRow<UnsubscribeDraft> {
  const row = removalByName(name);
  const read = (value: HeaderValue, draft: UnsubscribeDraft): void => {
    draft.removes ??= madeInAdvance(value.text, draft, "replace");
    if (hasName(draft) || !draft.live) row.read?.(value, draft);
  };
  return { ...row, read };
}

// biome-ignore format: reads as a table
const table = (settings: ProfileSettings): Partial<Table> => ({
  CONNECT: [REQUEST_ID],
  destination: namesFor(settings),
  SEND: withAmbiguous(settings.foreignHeaders, [
    routingType("destination-type"),
    { ...EXPIRES, about: `${EXPIRES.about} It then moves to \`${EXPIRY_QUEUE}\`.`, read(value, send) {
      if (value.integer("a Unix time in milliseconds, or 0") <= 0) return;
      EXPIRES.read?.(value, send);
      send.asks.expiresTo = EXPIRY_QUEUE;
    } },
    { ...harmless("persistent", ["true", "false", "True"], "A queue always keeps its messages."), read({ name, text, isTrue }, send) {
      if (text !== String(isTrue)) send.rewrite(name, String(isTrue));
    } },
    harmless("timestamp", ["5"], "Passed on. A message that has none gets the time of its SEND.", NEVER),
    acts("priority", ["0", "4", "9"], "From 0 to 9. In a queue, a higher priority goes first.", (value, send) => {
      const priority = Math.min(Math.max(value.integer(), 0), 9);
      // Many clients send the default with every message, and a gateway refuses any other.
      if (priority !== DEFAULT_PRIORITY) send.asks.priority ??= priority;
    }, { sets: "priority", asks: ALWAYS }),
    jmsName("JMSType", ["order"], "type"), jmsName("JMSCorrelationID", ["c"], "correlation-id"), jmsName("JMSReplyTo", ["/queue/mail"], "reply-to"),
    GROUP,
    { ...GROUP, name: "JMSXGroupID", about: `The same. Consumers get it as \`${GROUP_ID}\`.`, read(value, send) {
      send.rewrite(value.name);
      if (send.get(GROUP_ID)) return;
      GROUP.read?.(value, send);
      send.rewrite(GROUP_ID, value.text);
    } },
    harmless("JMSXGroupSeq", ["1", "-1"], "Passed on. Over STOMP it closes no group, as in Artemis."),
    harmless("_AMQ_GROUP_SEQUENCE", ["1", "-1"], "Passed on. -1 does not close the group, which stays with its consumer."),
    harmless("_AMQ_LVQ_NAME", ["g", "h"], "Passed on. No queue keeps only the last value, as on a stock Artemis."),
    harmless(DUE_AT, ["4102444800000"], "Tells consumers when a delayed message was due. A sender's delays nothing, as in Artemis.", NEVER),
    refused("_AMQ_ROUTING_TYPE", ["1"], "Use `destination-type`.", ALWAYS),
    acts("_AMQ_DUPL_ID", ["g", "h"], "A queue or topic takes only the first message with this id. A topic forgets its ids in a restart.", (value, send) => {
      if (value.text !== "") send.asks.dedupId ??= send.asks.eventId = keyOf(value);
    }, { sets: "dedupId" }),
    schedule(delay("AMQ_SCHEDULED_DELAY"), ({ now }) => now),
    schedule(SCHEDULED_TIME, () => 0),
    settings.temporaryQueues ? TEMPORARY_REPLY_TO : harmless("reply-to", ["mail"], "Passed on as it is."),
  ]),
  SUBSCRIBE: [
    routingType("subscription-type"),
    acts("ack", ["Client"], "Any other value than `auto` or `client-individual` means `client`.", ({ text }, draft) => { draft.ack = ACK_MODES.find((mode) => mode === text) ?? "client"; }),
    filter(SELECTOR),
    harmless("activemq.selector", ["n > 1"], "Passed over, as in Artemis. Use `selector`."),
    ...SUBSCRIPTION_NAMES.map(durable),
    window("activemq.prefetchSize"), window("consumer-window-size"),
    ...["activemq.noLocal", "no-local"].map((name) => filter(noLocal(name, "connection"))),
  ],
  UNSUBSCRIBE: ["durable-subscriber-name", "durable-subscription-name", "activemq.subscriptionName"].map(removal),
  habit: [
    ...STAND_IN_HABITS,
    habit("NACK", "The message becomes a dead letter."),
    habit("NACK on a topic", "It does nothing, unless the subscription sets a window.", "harmless"),
    habit("ack timeout", "There is none."),
    habit("large prefetch", "The window counts bytes."),
  ],
});

export const ARTEMIS: Definition = {
  ...STAND_IN,
  defaults: { ...STAND_IN.defaults, temporaryQueues: undefined, defaultPattern: undefined, maxDeliveries: 10 },
  product: "ActiveMQ-Artemis/2.40.0",
  prefetches: { usual: MOST_PREFETCH, most: MOST_PREFETCH },
  messages: {
    hasStableIds: true,
    marksText: "1.0",
    escapesLineFeeds: true,
    firstDelivery: [["redelivered", "false"]],
    // A program that sends a dead letter on, with its headers, must not have it expire again or go the old way.
    lostInDeath: [
      "expires",
      "destination-type",
      "_AMQ_ORIG_ADDRESS",
      "_AMQ_ORIG_QUEUE",
      "_AMQ_ORIG_ROUTING_TYPE",
      "_AMQ_ACTUAL_EXPIRY",
    ],
    historyOf,
  },
  table,
  onSend(send) {
    const [first] = send.destinations;
    const type =
      first?.isUntyped || (first?.pattern !== "queues" && first?.pattern !== "events") ? "untyped" : first.pattern;
    send.stamps = STAMPS[type].missingFrom(send.frame, send.profile.clock);
    if (first?.isUntyped || first?.queue) routeSend(first, send);
    if (send.policy) dropIfExpired(send);
  },
  onSubscribe(draft) {
    const { consuming } = draft;
    draft.dialect = "artemis";
    draft.needsId = false;
    draft.id ??= `subscription/${draft.destinations[0]?.text.slice(draft.destinations[0].prefix.length)}`;
    consuming.transactedAcksMakeRoom = consuming.keepsGroups = consuming.unsubscribesFreely = true;
    consuming.windowBytes = USUAL_WINDOW_BYTES;
    routeSubscription(draft);
  },
  onNack(nack) {
    nack.requeues = false;
  },
};

function historyOf({ death, topic, tags }: QueuedMessage): Header[] {
  if (!death) return [];
  const type = tags.get("destination-type");
  const headers: [string, string | false | undefined][] = [
    ["expires", "0"],
    ["_AMQ_ORIG_ADDRESS", looseNameOf(topic ?? death.origin)],
    ["_AMQ_ORIG_QUEUE", queueNameOf(death.origin)],
    ["_AMQ_ORIG_ROUTING_TYPE", type && (/^ANYCAST$/i.test(type) ? "1" : "0")],
    ["_AMQ_ACTUAL_EXPIRY", death.cause === "expired" && death.at?.toString()],
  ];
  return headers.filter((header): header is [string, string] => Boolean(header[1]));
}
