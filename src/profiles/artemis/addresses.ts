// An Artemis address is a queue and a topic of one name. It is ANYCAST once that queue exists, and the queue is kept
// from its first use on, so that a client which names no routing type finds it.

import { requireFeature } from "../../broker/capabilities.ts";
import { ANY_SEGMENTS, DURABLE_PREFIX, hasWildcard } from "../../broker/channel.ts";
import { channelOf, looseNameOf } from "../../broker/channel-name.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import type { Collector } from "../commands.ts";
import { type Destination, invalidDestination, type Named, type Naming } from "../names/destination.ts";
import { Postponed } from "../postponed.ts";
import type { Profile } from "../profile.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft, SubscriptionDraft } from "../reading/subscribe.ts";
import type { ProfileSettings } from "../settings.ts";
import { hasSegment, NO_PREFIX, QUEUE_WILDCARD, TEMPORARY, wildcard, withAllDeadLetters } from "../shared/names.ts";
import { durableQueue, MAX_NAME_LENGTH } from "../shared/subscriptions.ts";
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
    form(QUEUE_WILDCARD.name, ["/queue/orders.*", "/queue/orders.#"],
      "Artemis gives an ANYCAST wildcard copies of what other queues get. Subscribe to each queue, or use MULTICAST.", isQueueWildcard, { treatment: "refused" }),
    form("management address", ["activemq.management", "activemq.notifications"], "Use the [API](api.md) to manage and watch the server.",
      ({ name }) => /^activemq\.(management|notifications)$/.test(name), { treatment: "refused" }),
    { ...NO_PREFIX, read: undefined, about: "A SUBSCRIBE reads the queue of that name if there is one, and otherwise the topic. A SEND reaches both." },
    form(DEAD_LETTER_QUEUE, [], "A subscription to this queue reads every dead-letter queue.", ({ name }) => name === DEAD_LETTER_QUEUE),
    form(EXPIRY_QUEUE, [], "The queue of expired messages.", ({ name }) => name === EXPIRY_QUEUE),
    form("address::queue", ["orders::mail", "/queue/orders::mail", "/topic/orders::mail"],
      "That queue alone, for senders too. Unless it is ANYCAST, it [collects](#durable-subscriptions) the address's topic.", ({ name }) => name.includes("::")),
    form("address::client-id.name", ["orders::mail-a.mail", "/topic/orders::mail-b.mail"],
      "Reads that client's [durable subscription](#durable-subscriptions), if the same identity made it. A SEND to one is refused.", ({ name }) => /::.+\../.test(name)),
    form("address", ["/queue/orders", "/topic/orders"], "`/queue/` means ANYCAST, and `/topic/` MULTICAST.", isAddress, { read: readAddress, isOrdinary: true }),
  ];
}

function isAddress({ pattern }: Named): boolean {
  return pattern === "queues" || pattern === "events";
}

/** A wildcard over dead-letter queues is our own, and takes nothing from a worker. */
function isQueueWildcard(named: Named): boolean {
  const { isSubscribing, routingType, pattern, name } = named;
  const isQueue = (routingType ?? pattern) === "queues" && !holdsDeadLetters(name.replace("/", "."));
  return isSubscribing && isQueue && hasSegment(named, "*", "#");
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

/** Artemis calls a durable subscription's queue `<client-id>.<name>`. */
export function queueNameOf(channel: string): string {
  if (!channel.startsWith(DURABLE_PREFIX)) return looseNameOf(channel);
  const [_identity, ...parts] = channel.slice(DURABLE_PREFIX.length).split(".");
  return parts.map((part) => (part === "%" ? "" : decodeURIComponent(part))).join(".");
}

/** The queue of the durable subscription that an `address::queue` names, if any. Both of its parts may hold dots. */
function durableNamedBy(queue: string, draft: SendDraft | SubscribeDraft): string | undefined {
  const name = looseNameOf(queue);
  if (name.length > MAX_NAME_LENGTH) return undefined;
  return [...name.matchAll(/\./g)]
    .map(({ index }) => durableQueue(draft, name.slice(0, index), name.slice(index + 1)))
    .find((each) => draft.profile.broker.declarations.of(each));
}

/** The queue `<client-id>.<name>`, if an `address::queue` made it before the client asked for that subscription. */
export function madeInAdvance(
  name: string,
  { reader, profile }: SubscriptionDraft,
  rebinding: Collector["rebinding"],
): Collector | undefined {
  const { channel } = channelOf(`${reader.peer.givenId}.${name}`, profile.naming, "literal");
  const { declarations } = profile.broker;
  if (
    !declarations.of(channel)?.bindings.length ||
    declarations.of(durableQueue({ reader }, reader.peer.givenId, name))
  )
    return undefined;
  return { queue: channel, lifetime: "kept", isPublic: true, rebinding };
}

/** For an address with no routing type, or an `address::queue`. */
export function routeSend(address: Destination, send: SendDraft): void {
  const { profile } = send;
  const { channel, queue } = address;
  if (queue) {
    if (durableNamedBy(queue, send))
      throw invalidDestination(
        `${address.text}::${looseNameOf(queue)}`,
        "a durable subscription gets only what is sent to its address",
      );
    const named = queueOf(address, queue);
    const collects = isMulticast(address, queue, profile);
    send.destinations = [collects ? { ...named, isKept: false, topic: channel } : { ...named, address: channel }];
  } else if (!profile.settings.defaultPattern && isAnycast(channel, profile)) {
    // The topic is left out while nobody would get the event, so that a queue's sender needs no access to it.
    const topic = profile.broker.declarations.hasAudience(channel) ? [address] : [];
    send.destinations = [queueOf(address, channel), ...topic];
    send.isAtomic = false;
  }
}

export function routeSubscription(draft: SubscribeDraft): void {
  const { profile } = draft;
  const [address] = draft.destinations as [Destination];
  const { channel, queue, isUntyped, pattern } = address;
  const durable = queue && durableNamedBy(queue, draft);
  if (queue && (durable || isMulticast(address, queue, profile))) {
    const isBound = profile.broker.declarations.of(queue)?.bindings.some(({ topic }) => topic === channel);
    // One reader must not change what the queue collects for the others.
    const rebinding = durable || isBound ? "ignore" : "add";
    draft.destinations = [{ ...address, pattern: "events", isKept: false }];
    if (profile.settings.durableSubscriptions)
      draft.collector = { queue: durable || queue, lifetime: "kept", isPublic: !durable, rebinding };
  } else if (queue) {
    // The ANYCAST queues of an address share what is sent to the address itself.
    const own = { ...queueOf(address, queue), text: `${address.text}::${looseNameOf(queue)}` };
    draft.destinations = queue === channel ? [own] : [own, queueOf(address, channel)];
  } else if (isUntyped && pattern === "events" && !hasStoredSubscription(draft) && isAnycast(channel, profile))
    draft.destinations = [queueOf(address, channel)];
}

/** A durable subscription goes on, even if its topic has since come to share its name with a queue. */
function hasStoredSubscription(draft: SubscribeDraft): boolean {
  const name = SUBSCRIPTION_NAMES.map((header) => draft.get(header)?.text).find(Boolean);
  return Boolean(name && draft.profile.broker.declarations.of(durableQueue(draft, draft.reader.peer.givenId, name)));
}
