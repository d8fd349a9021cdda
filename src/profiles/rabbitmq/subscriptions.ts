// On RabbitMQ every subscription reads a queue. These headers say what that queue is called, and how long it lives.

import { createHash } from "node:crypto";
import type { Lifetime } from "../../broker/queues/declarations.ts";
import { SUBSCRIPTION_PREFIX } from "../../broker/queues/policies.ts";
import type { Collector } from "../commands.ts";
import type { Destination } from "../names/destination.ts";
import type { FrameReader } from "../reading/reader.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft, SubscriptionDraft, UnsubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import { ProtocolError } from "../refusals.ts";
import { MOST_PREFETCH } from "../shared/stand-in.ts";
import { durableQueue, queueNamedBy } from "../shared/subscriptions.ts";
import { ALWAYS, acts, type HeaderRow, NEVER } from "../table.ts";
import { declaresNothing } from "./arguments.ts";

const DURABLE = ["durable", "persistent"];

/** Each connection's last `prefetch-count`, which also holds for its later subscriptions. */
const prefetches = new WeakMap<FrameReader, number>();

export const PREFETCH_COUNT: HeaderRow<SubscribeDraft> = acts(
  "prefetch-count",
  ["1", "2", "0"],
  "The most deliveries that await an ACK, here and in the connection's later subscriptions. 0 is no limit, which is the default.",
  (value, { reader }) => void prefetches.set(reader, value.integer("a whole number", 0) || MOST_PREFETCH),
);

export function applyPrefetch(draft: SubscribeDraft): void {
  const count = prefetches.get(draft.reader);
  if (count && draft.ack !== "auto") draft.prefetch(count);
}

/** The queue that `x-queue-name` names, or else, for a durable subscription, that its topic and id name. */
export function lastingQueue(draft: SubscriptionDraft, isDurable: boolean, lifetime: Lifetime): Collector | undefined {
  const name = draft.get("x-queue-name");
  if (name?.text) return { queue: queueNamedBy(name, draft), lifetime, isPublic: true };
  if (!isDurable || !draft.topic) return undefined;
  if (!draft.id)
    throw new ProtocolError("invalid subscription", "A durable subscription needs an id header, which names it.");
  const exported = exportedQueue(draft.topic, draft.id);
  if (draft.profile.broker.queueRules.definitionOf(exported)) return { queue: exported, lifetime, isPublic: true };
  return { queue: durableQueue(draft, draft.topic.channel, draft.id, "id"), lifetime };
}

/** RabbitMQ's name for a durable subscription's queue: a hash of its key and id, as a pair in Erlang's external format. */
function exportedQueue({ text, prefix }: Destination, id: string): string {
  const stringOf = (each: string): Buffer => {
    const bytes = Buffer.from(each);
    return bytes.length === 0
      ? Buffer.of(106)
      : Buffer.concat([Buffer.of(107, bytes.length >> 8, bytes.length), bytes]);
  };
  const pair = [Buffer.of(131, 104, 2), stringOf(text.slice(prefix.length).replaceAll("%2F", "/")), stringOf(id)];
  return SUBSCRIPTION_PREFIX + createHash("md5").update(Buffer.concat(pair)).digest("base64url");
}

function readLifetime(value: HeaderValue, draft: SubscribeDraft | SendDraft): void {
  const { durableSubscriptions, temporaryQueues } = draft.profile.settings;
  const [autoDelete, exclusive] = [draft.get("auto-delete"), draft.get("exclusive")];
  const isOfTopic = draft.kind === "subscribe" && draft.topic !== undefined;
  const isOn = isOfTopic ? durableSubscriptions : temporaryQueues;
  if (!isOn) draft.ignore(value);
  if (!isOn || declaresNothing(draft)) return;
  if (exclusive?.isTrue) draft.declare(exclusive, { isExclusive: true });
  if (!isOfTopic) {
    if (autoDelete?.isTrue) draft.declare(autoDelete, { isAutoDelete: true, awaitsConsumer: draft.kind === "send" });
    return;
  }
  // A topic's queue is auto-delete unless the client says otherwise. `durable` only gives the queue a lasting name.
  const isDurable = DURABLE.some((name) => draft.get(name)?.isTrue);
  const lifetime = !autoDelete?.isFalse ? "consumers" : exclusive?.isTrue ? "connection" : "kept";
  draft.collector = lastingQueue(draft, isDurable, lifetime) ?? draft.collector;
}

function readRemoval(value: HeaderValue, draft: UnsubscribeDraft): void {
  // RabbitMQ keeps the queue of a subscription to an exchange. Only a frame that it would refuse can remove that here.
  if (draft.live?.destination.exchange) draft.ignore(value);
  else if (value.isTrue && (draft.topic || !(draft.live || draft.get("destination"))))
    draft.removes = lastingQueue(draft, true, "kept");
  if (draft.removes) draft.drains = false;
}

/** RabbitMQ gives unanswered deliveries back only when the connection closes, so no other worker starts on them. */
export function keepDeliveries(draft: UnsubscribeDraft): void {
  // Nobody else could get the messages of a queue that ends with its subscription.
  draft.drains = !draft.live?.collector || draft.live.collector.queue !== undefined;
}

// biome-ignore format: reads as a table
export const LIFETIMES: readonly HeaderRow<SubscribeDraft>[] = [
  acts("x-queue-name", ["mail"], "Names the queue that [collects](#durable-subscriptions) the topic. Subscribers that name one queue share it.", readLifetime),
  ...DURABLE.map((name) => acts(name, ["true", "false"], "Without `x-queue-name`, the topic and the `id` name that queue.", readLifetime)),
  acts("auto-delete", ["true", "false"], "The queue is removed when its last consumer leaves. That is the default for a topic's queue.", readLifetime, { asks: ALWAYS }),
  acts("exclusive", ["true", "false"], "No other connection may read the queue, which is removed when this connection closes.", readLifetime),
];

export const SENDERS_LIFETIMES: readonly HeaderRow<SendDraft>[] = ["auto-delete", "exclusive"].map((name) =>
  acts(name, ["true", "false"], "On a queue, as in a SUBSCRIBE.", readLifetime, { asks: NEVER }),
);

export const REMOVALS: readonly HeaderRow<UnsubscribeDraft>[] = DURABLE.map((name) =>
  acts(
    name,
    ["true"],
    "Removes the topic's queue: the one that `x-queue-name` names on this frame, or else the one that the `id` names. For an `/exchange/`, unsubscribe first, and then send this with the `destination`.",
    readRemoval,
    {
      setting: "durableSubscriptions",
    },
  ),
);
