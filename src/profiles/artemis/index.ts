// ActiveMQ Artemis, as a stock broker behaves whose acceptor has /queue/ and /topic/ as its prefixes.

import { DEFAULT_PRIORITY, type QueuedMessage } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import { ACK_MODES } from "../commands.ts";
import { looseNameOf } from "../names/channel-name.ts";
import type { RoutingType } from "../names/destination.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import type { ProfileSettings } from "../settings.ts";
import { TEMPORARY_REPLY_TO } from "../shared/names.ts";
import { delay, delayUntil, EXPIRES, SCHEDULED_TIME, spelling, withAmbiguous } from "../shared/policy.ts";
import { dropIfExpired, MOST_PREFETCH, REQUEST_ID, STAND_IN, STAND_IN_HABITS, Stamps } from "../shared/stand-in.ts";
import { applyWindowToTopics, noLocal, removalByName, SELECTOR, subscriptionName } from "../shared/subscriptions.ts";
import { ALWAYS, acts, type Definition, type HeaderRow, habit, harmless, NEVER, type Table } from "../table.ts";
import { EXPIRY_QUEUE, namesFor, routeSend, routeSubscription, SUBSCRIPTION_NAMES } from "./addresses.ts";

const USUAL_WINDOW_BYTES = 10_240;
const USUAL = { expires: 0, priority: DEFAULT_PRIORITY, persistent: "false" };
const STAMPS = {
  untyped: new Stamps(USUAL),
  queues: new Stamps({ ...USUAL, "destination-type": "ANYCAST" }),
  events: new Stamps({ ...USUAL, "destination-type": "MULTICAST" }),
};

function routingType(name: string): HeaderRow<unknown> {
  const typeIn = (value: HeaderValue): RoutingType =>
    /^ANYCAST$/i.test(value.text)
      ? "queues"
      : /^MULTICAST$/i.test(value.text)
        ? "events"
        : value.refuse("ANYCAST or MULTICAST");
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

/** Artemis takes a delay or a time that is not above 0 for none. */
function schedule(row: HeaderRow<SendDraft>, from: (send: SendDraft) => number): HeaderRow<SendDraft> {
  const read = (value: HeaderValue, send: SendDraft): void => {
    if (value.integer() > 0) delayUntil(from(send) + value.integer(), send);
    send.rewrite(value.name);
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
    harmless("persistent", ["true", "false"], "A queue always keeps its messages."),
    harmless("timestamp", ["5"], "Passed on. A message that has none gets the time of its SEND.", NEVER),
    acts("priority", ["0", "4", "9"], "From 0 to 9. In a queue, a higher priority goes first.", (value, send) => {
      const priority = Math.min(Math.max(value.integer(), 0), 9);
      // Many clients send the default with every message, and a gateway refuses any other.
      if (priority !== DEFAULT_PRIORITY) send.asks.priority ??= priority;
    }, { sets: "priority", asks: ALWAYS }),
    ...["JMSXGroupID", "_AMQ_GROUP_ID"].map((name) => spelling(name, "group", "A [group](queues.md#groups) stays with the consumer that first got it.")),
    spelling("_AMQ_DUPL_ID", "dedupId", "A queue takes only the first message with this id."),
    schedule(delay("AMQ_SCHEDULED_DELAY"), ({ profile }) => profile.clock.now()),
    schedule(SCHEDULED_TIME, () => 0),
    settings.temporaryQueues ? TEMPORARY_REPLY_TO : harmless("reply-to", ["mail"], "Passed on as it is."),
  ]),
  SUBSCRIBE: [
    routingType("subscription-type"),
    acts("ack", ["Client"], "Any other value than `auto` or `client-individual` means `client`.", ({ text }, draft) => { draft.ack = ACK_MODES.find((mode) => mode === text) ?? "client"; }),
    SELECTOR,
    ...SUBSCRIPTION_NAMES.map((name) => subscriptionName(name, "ignore")),
    window("activemq.prefetchSize"), window("consumer-window-size"),
    noLocal("no-local"), noLocal("activemq.noLocal"),
  ],
  UNSUBSCRIBE: SUBSCRIPTION_NAMES.map(removalByName),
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
    marksText: true,
    escapesLineFeeds: true,
    firstDelivery: [["redelivered", "false"]],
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
    consuming.transactedAcksMakeRoom = consuming.keepsGroups = true;
    consuming.windowBytes = USUAL_WINDOW_BYTES;
    routeSubscription(draft);
  },
  onNack(nack) {
    nack.requeues = false;
  },
};

function historyOf({ death, topic }: QueuedMessage): Header[] {
  if (!death) return [];
  return [
    ["_AMQ_ORIG_ADDRESS", looseNameOf(topic ?? death.origin)],
    ["_AMQ_ORIG_QUEUE", looseNameOf(death.origin)],
  ];
}
