// An Artemis address is a queue and a topic of one name. It is ANYCAST once that queue exists, and the queue is kept
// from its first use on, so that a client which names no routing type finds it.

import { requireFeature } from "../../broker/capabilities.ts";
import { ANY_SEGMENTS, hasWildcard } from "../../broker/channel.ts";
import type { Destination, Named, Naming } from "../names/destination.ts";
import { Postponed } from "../postponed.ts";
import type { Profile } from "../profile.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft } from "../reading/subscribe.ts";
import type { ProfileSettings } from "../settings.ts";
import { NO_PREFIX, QUEUE_WILDCARD, TEMPORARY, wildcard, withAllDeadLetters } from "../shared/names.ts";
import { durableQueue } from "../shared/subscriptions.ts";
import { form, type NameRow } from "../table.ts";

export const EXPIRY_QUEUE = "ExpiryQueue";
const DEAD_LETTER_QUEUE = "DLQ";
export const SUBSCRIPTION_NAMES = ["durable-subscription-name", "durable-subscriber-name", "activemq.subscriptionName"];

// biome-ignore format: reads as a table
export function namesFor({ temporaryQueues }: ProfileSettings): NameRow[] {
  const ordinary = TEMPORARY.map((row): NameRow => ({ ...row, treatment: "harmless", about: "An ordinary address.", prefix: undefined, read: undefined }));
  return [
    ...(temporaryQueues ? TEMPORARY : ordinary),
    wildcard("#", ANY_SEGMENTS, ["/topic/orders.#", "orders.#"], "Any number of segments, or none."),
    { ...QUEUE_WILDCARD, read: undefined },
    { ...NO_PREFIX, read: undefined, about: "A SUBSCRIBE reads the queue of that name if there is one, and otherwise the topic. A SEND reaches both." },
    form(DEAD_LETTER_QUEUE, [], "A subscription to this queue reads every dead-letter queue.", ({ name }) => name === DEAD_LETTER_QUEUE),
    form(EXPIRY_QUEUE, [], "The queue of expired messages.", ({ name }) => name === EXPIRY_QUEUE),
    form("address::queue", ["orders::mail", "/queue/orders::mail", "/topic/orders::mail"],
      "That queue alone, for senders too. Unless it is ANYCAST, it [collects](#durable-subscriptions) the address's topic.", ({ name }) => name.includes("::")),
    form("address", ["/queue/orders", "/topic/orders"], "`/queue/` means ANYCAST, and `/topic/` MULTICAST.", isAddress, { read: readAddress, isOrdinary: true }),
  ];
}

function isAddress({ pattern }: Named): boolean {
  return pattern === "queues" || pattern === "events";
}

function readAddress(named: Named, naming: Naming): Destination[] {
  const [address = "", queue] = named.name.split("::", 2);
  const isOwnQueue = address === DEAD_LETTER_QUEUE || address === EXPIRY_QUEUE;
  const pattern = isOwnQueue ? "queues" : (named.routingType ?? named.pattern);
  const destination = naming.destinationOf({
    ...named,
    name: address,
    pattern,
    use: named.isSubscribing ? "filter" : address.includes("*") ? "literal" : "misplaced",
  });
  const isKept = pattern === "queues" && !hasWildcard(destination.channel);
  if (!isOwnQueue)
    return [{ ...destination, isKept, queue: queue ? naming.channelOf(queue, "literal", named.written) : undefined }];
  const own = { ...destination, isUntyped: false };
  return named.isSubscribing && address === DEAD_LETTER_QUEUE ? withAllDeadLetters(own) : [own];
}

/** Whether the name, which has no routing type, means a queue. Throws `Postponed` if only the disk can tell. */
function isAnycast(name: string, { broker, settings }: Profile): boolean {
  if (settings.defaultPattern) return settings.defaultPattern === "queues";
  if (hasWildcard(name)) return false;
  requireFeature(broker.capabilities, "addresses that keep their routing type");
  const answer = broker.declarations.wasUsed(name);
  if (typeof answer !== "boolean") throw new Postponed(answer);
  return answer;
}

/** Whether the queue of an `address::queue` collects the address's topic. A queue keeps the routing type that it has. */
function isMulticast({ pattern, isUntyped }: Destination, queue: string, profile: Profile): boolean {
  if (profile.broker.declarations.of(queue)?.bindings.length) return true;
  return isUntyped ? !isAnycast(queue, profile) : pattern === "events";
}

function queueOf(address: Destination, channel: string): Destination {
  return { ...address, pattern: "queues", channel, queue: undefined, isKept: true };
}

/** For an address with no routing type, or an `address::queue`. */
export function routeSend(address: Destination, send: SendDraft): void {
  const { profile } = send;
  const { channel, queue } = address;
  if (queue) {
    const named = queueOf(address, queue);
    send.destinations = [isMulticast(address, queue, profile) ? { ...named, isKept: false, topic: channel } : named];
  } else if (!profile.settings.defaultPattern && isAnycast(channel, profile)) {
    // A sender to both must wait for each commit, so the topic is left out while nobody would get the event.
    const topic = profile.broker.declarations.hasAudience(channel) ? [address] : [];
    send.destinations = [queueOf(address, channel), ...topic];
  }
}

export function routeSubscription(draft: SubscribeDraft): void {
  const { profile } = draft;
  const [address] = draft.destinations as [Destination];
  const { channel, queue, isUntyped, pattern } = address;
  if (queue && isMulticast(address, queue, profile)) {
    draft.destinations = [{ ...address, pattern: "events", isKept: false }];
    if (profile.settings.durableSubscriptions) draft.collector = { queue, lifetime: "kept", isPublic: true };
  } else if (queue) {
    // The ANYCAST queues of an address share what is sent to the address itself.
    draft.destinations = [...new Set([queue, channel])].map((name) => ({ ...queueOf(address, name), isAlias: true }));
  } else if (isUntyped && pattern === "events" && !hasStoredSubscription(draft) && isAnycast(channel, profile))
    draft.destinations = [queueOf(address, channel)];
}

/** A durable subscription goes on, even if its topic has since come to share its name with a queue. */
function hasStoredSubscription(draft: SubscribeDraft): boolean {
  const name = SUBSCRIPTION_NAMES.map((header) => draft.get(header)?.text).find(Boolean);
  return Boolean(name && draft.profile.broker.declarations.of(durableQueue(draft, draft.reader.peer.givenId, name)));
}
