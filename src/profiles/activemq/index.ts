// ActiveMQ Classic, as its STOMP transport and a stock broker behave.

import { DEFAULT_PRIORITY, type QueuedMessage } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import { ACK_MODES } from "../commands.ts";
import { spellingOf } from "../names/spelling.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import type { ProfileSettings } from "../settings.ts";
import { TEMPORARY_REPLY_TO } from "../shared/names.ts";
import { delay, EXPIRES, spelling, withAmbiguous } from "../shared/policy.ts";
import { dropIfExpired, MOST_PREFETCH, REQUEST_ID, STAND_IN, STAND_IN_HABITS, Stamps } from "../shared/stand-in.ts";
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
import { NAMES } from "./names.ts";

const USUAL_PREFETCH = 1000;
const REPEATS = "A message is scheduled once. Have its consumer send the next one.";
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

/** Classic gives a nameless client a name that it cannot come back under, so its subscription is an ordinary one. */
function durable(name: string): HeaderRow<SubscribeDraft> {
  const row = subscriptionName(name, "replace");
  return {
    ...row,
    read: (value, draft) => (hasName(draft) && draft.topic ? row.read?.(value, draft) : draft.ignore(value)),
  };
}

// biome-ignore format: reads as a table
const table = ({ foreignHeaders }: ProfileSettings): Partial<Table> => ({
  CONNECT: [
    REQUEST_ID,
    acts("receipt", ["1"], "CONNECTED repeats it as `receipt-id`, and no RECEIPT follows.", ({ text }, draft) => {
      const id = draft.get("request-id")?.text ?? text;
      draft.connected.set("response-id", id).set("receipt-id", id);
      draft.receipt = undefined;
    }, { asks: NEVER }),
  ],
  destination: NAMES,
  SEND: withAmbiguous(foreignHeaders, [
    { ...EXPIRES, about: `${EXPIRES.about} With \`persistent:true\`, it then becomes a dead letter.`, read: readExpires },
    harmless("persistent", ["true", "false"], "A queue always keeps its messages."),
    harmless("timestamp", ["5"], "Passed on. A message that has none gets the time of its SEND.", NEVER),
    acts("priority", ["0", "4", "9"], "From 0 to 9. It acts in a queue whose [rule](queues.md#settings) has `priority`, which stands for `prioritizedMessages`.",
      (value, send) => { send.asks.plainPriority = Math.max(value.integer(), 0); }, { sets: "plainPriority", asks: ALWAYS }),
    spelling("JMSXGroupID", "group", "A [group](queues.md#groups) stays with the consumer that first got it."),
    delay("AMQ_SCHEDULED_DELAY"),
    refused("AMQ_SCHEDULED_REPEAT", ["0", "1"], REPEATS),
    refused("AMQ_SCHEDULED_CRON", ["0 0 1 1 *"], REPEATS),
    acts("AMQ_SCHEDULED_PERIOD", ["100"], "It has no effect without repeats. Consumers do not get the header.", ({ name }, send) => send.rewrite(name)),
    acts("amq-msg-type", ["text", "bytes"], "`text` or `bytes` decides whether the MESSAGE has `content-length`, in place of the SEND's having one.", (value, send) => {
      if (!/^(text|bytes)$/i.test(value.text)) value.refuse("text or bytes");
      send.isText = /^t/i.test(value.text) && !send.body.includes(0);
    }),
    harmless("transformation", ["jms-byte"], "Bodies pass through unchanged."),
    TEMPORARY_REPLY_TO,
    multicast("destination-type"),
  ]),
  SUBSCRIBE: [
    acts("ack", ["Client"], "Any other value than `client` or `client-individual` means `auto`.", ({ text }, draft) => { draft.ack = ACK_MODES.find((mode) => mode === text) ?? "auto"; }),
    SELECTOR,
    { ...SELECTOR, name: "activemq.selector" },
    durable("activemq.subscriptionName"), durable("activemq.subcriptionName"),
    acts("activemq.prefetchSize", ["1", "2", "-1"], `The most deliveries in flight, ${USUAL_PREFETCH} by default. 0 is 1.`, readPrefetch),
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
    harmless("transformation", ["jms-xml"], "Bodies pass through unchanged."),
    multicast("subscription-type"), multicast("destination-type"),
  ],
  UNSUBSCRIBE: [removalByName("activemq.subscriptionName"), removalByName("activemq.subcriptionName")],
  habit: [
    ...STAND_IN_HABITS,
    habit("NACK", "The message becomes a dead letter."),
    habit("NACK on a topic", "It does nothing, unless the subscription has a prefetch below the default.", "harmless"),
    habit("ack timeout", "There is none."),
    habit("large prefetch", `A subscription may ask for up to ${MOST_PREFETCH}.`),
  ],
});

export const ACTIVEMQ: Definition = {
  ...STAND_IN,
  product: "ActiveMQ/5.17.2",
  prefetches: { usual: USUAL_PREFETCH, most: MOST_PREFETCH },
  messages: { hasStableIds: true, marksText: true, escapesLineFeeds: true, historyOf },
  table,
  onSend(send) {
    if (send.policy) dropIfExpired(send);
    send.stamps = STAMPS.missingFrom(send.frame, send.profile.clock);
  },
  onSubscribe(draft) {
    draft.sharesId = draft.consuming.transactedAcksMakeRoom = draft.consuming.keepsGroups = true;
  },
  onNack(nack) {
    nack.requeues = false;
  },
};

function readExpires(value: HeaderValue, send: SendDraft): void {
  // Classic takes a negative time for none.
  if (value.integer("a Unix time in milliseconds, or 0") <= 0) return;
  EXPIRES.read?.(value, send);
  if (send.get("persistent")?.text === "true") send.asks.expiresTo = "";
}

function readPrefetch({ signed: count }: HeaderValue, draft: SubscribeDraft): void {
  if (count === undefined || count < 0) return;
  draft.prefetch(count);
  if (count < USUAL_PREFETCH) applyWindowToTopics(draft);
}

function historyOf({ death, topic }: QueuedMessage, _: unknown, settings: ProfileSettings): Header[] {
  if (!death && !topic?.startsWith("VirtualTopic.")) return [];
  const origin =
    topic === undefined ? spellingOf("queues", death?.origin ?? "", settings) : spellingOf("events", topic, settings);
  return [["original-destination", origin]];
}
