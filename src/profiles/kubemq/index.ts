// KubeMQ's own connector. It borrows other brokers' rows where passing over them would lose messages in silence, and
// for the settings that turn one feature on.

import { lastingQueue } from "../rabbitmq/subscriptions.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft, UnsubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import type { ProfileSettings } from "../settings.ts";
import { hasSegment, routingTypeIn, TEMPORARY, TEMPORARY_REPLY_TO, VIRTUAL_TOPIC, wildcard } from "../shared/names.ts";
import { AMBIGUOUS, delay, SCHEDULED_TIME, X_DELAY } from "../shared/policy.ts";
import { removalByName, SELECTOR, subscriptionName } from "../shared/subscriptions.ts";
import {
  ALWAYS,
  acts,
  type Definition,
  form,
  type HeaderRow,
  harmless,
  type NameRow,
  NEVER,
  type Table,
} from "../table.ts";

export const KUBEMQ_DEFAULTS: ProfileSettings = {
  transactions: false,
  selectors: false,
  durableSubscriptions: true,
  temporaryQueues: false,
  looseNames: false,
  foreignHeaders: false,
  echoDestination: false,
  defaultPattern: "events",
  heartbeatMs: 10_000,
  queueAckTimeoutSeconds: 30,
  maxDeliveries: 1024,
};

const SUBSCRIPTION_NAMES = [
  "activemq.subscriptionName",
  "activemq.subcriptionName",
  "durable-subscription-name",
  "durable-subscriber-name",
];
const DURABLE = { setting: "durableSubscriptions" } as const;

/** It would be read as an ordinary character, and the subscription would wait for ever. */
function noWildcard(name: string): NameRow {
  const about = `"${name}" is no wildcard here. Use "*" for one segment, or a final ">" for the rest.`;
  const isIn: NameRow["isIn"] = (named) =>
    (named.use === "filter" || VIRTUAL_TOPIC.isIn(named)) && hasSegment(named, name);
  return form(name, [], about, isIn, { treatment: "refused" });
}

function routingType(name: string): HeaderRow<unknown> {
  const about = "`ANYCAST` makes a name with no prefix a queue, and `MULTICAST` a topic.";
  return acts(name, ["ANYCAST", "MULTICAST"], about, undefined, { routingType: routingTypeIn });
}

// biome-ignore format: reads as a table
const TABLE: Partial<Table> = {
  destination: [wildcard(">", ">", ["/topic/orders.>"], "One or more segments, at the end of a topic."), noWildcard("#"), noWildcard("+"), ...TEMPORARY, VIRTUAL_TOPIC],
  SEND: [
    routingType("destination-type"),
    X_DELAY, delay("AMQ_SCHEDULED_DELAY"), SCHEDULED_TIME, ...AMBIGUOUS,
    acts("priority", ["1", "9"], "From 0 to 9. It acts in a queue whose [rule](queues.md#settings) has `priority`.", readPriority, { sets: "plainPriority", asks: ALWAYS }),
    harmless("persistent", ["true"], "Queues, durable subscriptions and the store always keep their messages."),
    TEMPORARY_REPLY_TO,
  ],
  SUBSCRIBE: [
    routingType("subscription-type"), routingType("destination-type"),
    SELECTOR,
    // Stomp.Net cannot add `start-from` to a SUBSCRIBE, but it can send this.
    acts("activemq.retroactive", ["true"], "A store subscription starts from the first message.", (value, draft) => {
      if (draft.destinations[0]?.pattern !== "store") draft.ignore(value);
      else if (value.isTrue) draft.start = { from: "first" };
    }),
    ...SUBSCRIPTION_NAMES.map((name) => subscriptionName(name, "replace")),
    ...["durable", "persistent"].map((name) => acts(name, ["true"], "With `auto-delete:false`, asks for a [durable subscription](#durable-subscriptions) to a topic.", readLasting, DURABLE)),
    acts("x-queue-name", ["mail"], "The subscribers of a topic that name one queue [share](#durable-subscriptions) it.", readLasting, DURABLE),
    acts("auto-delete", ["true", "false"], "With STOMPGATE_TEMPORARY_QUEUES, a new queue is removed when its last consumer leaves.", (value, draft) => {
      if (draft.topic) return;
      if (!draft.profile.settings.temporaryQueues) draft.ignore(value);
      else if (value.boolean()) draft.declare(value, { isAutoDelete: true, yields: true });
    }),
    prefetch("prefetch-count", "0 leaves it as it is.", (count) => count || undefined),
    prefetch("activemq.prefetchSize", "0 is 1.", (count) => count),
  ],
  UNSUBSCRIBE: [
    ...SUBSCRIPTION_NAMES.map(removalByName),
    ...["durable", "persistent"].map((name) => acts(name, ["true"], "Removes the durable subscription.", readRemoval, DURABLE)),
  ],
  NACK: [acts("requeue", ["true", "false"], "With `false`, the message becomes a dead letter.", (value, nack) => { nack.requeues = value.boolean(); }, { asks: NEVER })],
};

export const KUBEMQ: Definition = {
  defaults: {},
  limits: { headers: 64, headBytes: 8192, destinationBytes: 512, tags: 32, tagBytes: 4096, countsWaitingEvents: true },
  foreignPrefixes: ["x-", "activemq.", "AMQ_", "_AMQ_"],
  messages: {},
  table: () => TABLE,
};

function readPriority(value: HeaderValue, send: SendDraft): void {
  const { queueRules } = send.profile.broker;
  const isRanked = send.destinations.some(
    ({ pattern, channel }) => pattern === "queues" && queueRules.of(channel).priority,
  );
  if (!isRanked) send.ignore(value);
  // A durable subscription's queue may have the rule, too.
  if (isRanked || /^\d$/.test(value.text)) send.asks.plainPriority = value.whole("a whole number from 0 to 9", 0, 9);
}

function prefetch(
  name: string,
  aboutZero: string,
  meant: (count: number) => number | undefined,
): HeaderRow<SubscribeDraft> {
  return acts(name, ["1", "2"], `Lowers the prefetch. ${aboutZero}`, (value, draft) => {
    if (!draft.readsQueue) return draft.ignore(value);
    const count = meant(value.whole());
    if (count !== undefined) draft.prefetch(count);
  });
}

function readLasting(_: HeaderValue, draft: SubscribeDraft): void {
  if (!draft.topic) return;
  const saysDurable = ["durable", "persistent"].some((name) => draft.get(name)?.boolean());
  const isKept = saysDurable && draft.get("auto-delete")?.boolean() === false;
  draft.collector ??= lastingQueue(draft, isKept, isKept ? "kept" : "consumers");
}

function readRemoval(value: HeaderValue, draft: UnsubscribeDraft): void {
  if (!value.boolean()) return;
  if (draft.live) draft.removes ??= draft.live.collector?.queue ? draft.live.collector : undefined;
  else if (draft.topic || !draft.get("destination")) draft.removes ??= lastingQueue(draft, true, "kept");
}
