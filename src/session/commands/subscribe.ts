import { requireFeature } from "../../broker/capabilities.ts";
import { hasWildcard, segmentOf } from "../../broker/channel.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import { isRequestPattern } from "../../broker/message.ts";
import { type Headers, quote } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/raw-frame.ts";
import { type Destination, parseDestinations } from "../destinations/destination.ts";
import { ProtocolError } from "../errors.ts";
import { booleanHeader, routingTypeIn } from "../header-values.ts";
import { type Effect, Stake } from "../receipts.ts";
import { Responses } from "../responses.ts";
import { parseStoreStart } from "../store-start.ts";
import { Browser } from "../subscriptions/browser.ts";
import {
  authorizeCollector,
  type Collector,
  collectorFor,
  declareCollector,
  declareQueue,
  namedSubscription,
  queueSubscription,
  saysDurable,
} from "../subscriptions/declaring.ts";
import type { Deliveries } from "../subscriptions/deliveries.ts";
import { EventSubscription } from "../subscriptions/events.ts";
import { Inbox } from "../subscriptions/inbox.ts";
import { ackModeOf, groupOf, queueOptionsOf, selectorOf } from "../subscriptions/options.ts";
import { QueueSubscription } from "../subscriptions/queue.ts";
import { ResponderSubscription } from "../subscriptions/responder.ts";
import { StoreSubscription } from "../subscriptions/store.ts";
import type { Subscriber, Subscription, SubscriptionBasics } from "../subscriptions/subscription.ts";
import type { SubscriptionTable } from "../subscriptions/table.ts";

export interface SubscribeScope {
  readonly subscriber: Subscriber;
  readonly subscriptions: SubscriptionTable;
  readonly deliveries: Deliveries;
  /** Most connections never answer a request. */
  responses?: Responses;
}

const RESPONDER_HEADER = "stompgate-responder";
const NO_HEADERS: Headers = new Map();

export function subscribe({ ownHeaders: headers }: RawFrame, scope: SubscribeScope): Effect {
  const { subscriber, subscriptions } = scope;
  const { services, client } = subscriber;
  const selector = selectorOf(headers, services.settings);
  const destinations = destinationsOf(subscriber, headers);
  const confirmations: Confirmation[] = [];
  // It takes the place of the one that a reply-to made.
  for (const { isLocal, text } of destinations)
    if (isLocal) for (const made of subscriptions.withId(text)) if (made.isImplicit) subscriptions.remove(made);
  const basics = { id: newId(scope, headers), ack: ackModeOf(headers), selector };
  const opened = destinations.map((destination) => {
    if (destinations.length > 1 && namedSubscription(subscriber, headers))
      throw new ProtocolError(
        "not supported",
        "A durable subscription has one destination. Use a wildcard, or a name for each.",
      );
    return add(scope, () => open(scope, { ...basics, destination }, headers, confirmations));
  });
  const isQueued = opened[0] instanceof QueueSubscription;
  services.foreignFeatures.noteInSubscribe(client, headers, routingTypeOf(subscriber, headers), isQueued);
  // A browser shows what the connection's earlier frames did, too.
  const releases = opened.flatMap((each) =>
    headers.has("receipt") || each instanceof Browser ? [each.holdBack()] : [],
  );
  const afterReceipt = (): void => {
    for (const release of releases) release();
  };
  confirmations.push(...opened.map(({ live }) => live));
  return { confirmations, stake: Stake.subscription, afterReceipt: releases.length > 0 ? afterReceipt : undefined };
}

/** As RabbitMQ does for a temporary `reply-to`, whose name is then the subscription's id. */
export function subscribeToReplies(destination: Destination, scope: SubscribeScope): void {
  const { subscriptions } = scope;
  if (subscriptions.at(destination.pattern, destination.channel).size > 0) return;
  const basics = { id: destination.text, destination, ack: "auto", selector: undefined } as const;
  add(scope, () => open(scope, basics, NO_HEADERS, [])).isImplicit = true;
}

export function unsubscribe({ ownHeaders: headers }: RawFrame, scope: SubscribeScope): Effect | undefined {
  const { subscriber, subscriptions } = scope;
  const { settings, broker } = subscriber.services;
  const byName = settings.durableSubscriptions ? namedSubscription(subscriber, headers) : undefined;
  const named = byName && !headers.get("id") && !headers.has("destination") ? [] : namedIn(headers, scope);
  const durable = settings.durableSubscriptions ? durableIn(headers, subscriber, named, byName) : undefined;
  if (durable && broker.declarations.of(durable.queue)?.bindings.length) {
    authorizeCollector(subscriber, durable);
    const readers = subscriptions.all().filter((each) => each.reads("queues", durable.queue));
    const { confirmations } = remove(subscriptions, [...new Set([...named, ...readers])]);
    return { confirmations: [...confirmations, broker.declarations.remove(durable.queue)], stake: Stake.subscription };
  }
  if (!booleanHeader("stompgate-drain", headers.get("stompgate-drain"), false)) return remove(subscriptions, named);
  for (const subscription of named) subscriptions.drain(subscription);
  return undefined;
}

/** The durable subscription that an UNSUBSCRIBE asks to remove. */
function durableIn(
  headers: Headers,
  subscriber: Subscriber,
  [first]: readonly Subscription[],
  byName: Collector | undefined,
): Collector | undefined {
  const live = first instanceof QueueSubscription ? first.collector : undefined;
  if (!saysDurable(headers) || (byName && !live)) return byName;
  if (first) return live;
  const [destination] = headers.has("destination") ? destinationsOf(subscriber, headers) : [];
  return destination && destination.pattern !== "events"
    ? undefined
    : queueSubscription(subscriber, destination, headers, true);
}

function namedIn(headers: Headers, { subscriber, subscriptions }: SubscribeScope): readonly Subscription[] {
  const { version } = subscriber.client;
  const id = headers.get("id");
  // Spring's relay unsubscribes from what it never subscribed to, so an unknown id is harmless.
  if (id) return subscriptions.withId(id);
  if (version === "1.0" && headers.has("destination"))
    return destinationsOf(subscriber, headers).flatMap(({ pattern, channel }) => [
      ...subscriptions.at(pattern, channel),
    ]);
  throw new ProtocolError(
    "invalid subscription",
    `UNSUBSCRIBE needs an id${version === "1.0" ? " or a destination" : ""} header.`,
  );
}

/** Ends every subscription and puts unsettled deliveries back. */
export function unsubscribeAll({ subscriptions, deliveries }: SubscribeScope): Effect {
  deliveries.close();
  return remove(subscriptions, subscriptions.all());
}

function remove(table: SubscriptionTable, subscriptions: readonly Subscription[]): Effect {
  return { confirmations: subscriptions.flatMap((subscription) => table.remove(subscription)), stake: Stake.putBack };
}

function add({ subscriber, subscriptions }: SubscribeScope, make: () => Subscription): Subscription {
  const { maxSubscriptions } = subscriber.services.settings;
  if (subscriptions.size >= maxSubscriptions) {
    throw new ProtocolError(
      "limit exceeded",
      `A connection may have ${maxSubscriptions} subscriptions (STOMPGATE_MAX_SUBSCRIPTIONS).`,
    );
  }
  const subscription = make();
  subscriptions.add(subscription);
  return subscription;
}

/** Adds to `declared` what the subscription's RECEIPT must wait for. */
function open(
  scope: SubscribeScope,
  basics: SubscriptionBasics,
  headers: Headers,
  declared: Confirmation[],
): Subscription {
  const { subscriber, deliveries } = scope;
  const { services, client, temporaries } = subscriber;
  const { destination, selector } = basics;
  const { pattern } = destination;
  const isRequest = isRequestPattern(pattern);
  if (isRequest !== booleanHeader(RESPONDER_HEADER, headers.get(RESPONDER_HEADER), false)) {
    throw isRequest
      ? new ProtocolError(
          "cannot subscribe to RPC destinations",
          `To ask, SEND with a reply-to. To answer commands or queries, SUBSCRIBE with ${RESPONDER_HEADER}:true.`,
        )
      : new ProtocolError("invalid subscription", `${RESPONDER_HEADER} is for /command/ and /query/ destinations.`);
  }
  if (pattern === "reply") {
    if (selector) throw new ProtocolError("not supported", "An inbox gets every reply. Remove the selector header.");
    return new Inbox(subscriber, basics);
  }
  if (!temporaries.owns(destination.channel)) client.authorize("read", pattern, destination);
  if (isRequest) {
    scope.responses ??= new Responses(subscriber);
    return new ResponderSubscription(subscriber, basics, groupOf(headers, selector), scope.responses);
  }
  if (pattern === "queues") return openQueue(scope, basics, headers, declared);
  if (pattern === "store")
    return new StoreSubscription(
      subscriber,
      basics,
      groupOf(headers, selector),
      parseStoreStart(headers, services.clock.now()),
    );
  const collector = collectorFor(subscriber, basics, headers);
  if (!collector) return new EventSubscription(subscriber, basics, groupOf(headers, selector));
  // Sharing with no acks and nothing kept is what a group is.
  if (
    services.broker.capabilities.lacks["durable subscriptions"] &&
    collector.lifetime !== "kept" &&
    basics.ack === "auto"
  )
    return new EventSubscription(
      subscriber,
      basics,
      groupOf(new Map([["group", segmentOf(collector.queue)]]), selector),
    );
  const options = { ...queueOptionsOf(headers, subscriber), collector };
  declared.push(declareCollector(subscriber, collector, basics, headers));
  return new QueueSubscription(subscriber, basics, options, deliveries, undefined);
}

function openQueue(
  scope: SubscribeScope,
  basics: SubscriptionBasics,
  headers: Headers,
  declared: Confirmation[],
): Subscription {
  const { subscriber, subscriptions, deliveries } = scope;
  const { capabilities } = subscriber.services.broker;
  const { destination, selector } = basics;
  const isWildcard = hasWildcard(destination.channel);
  if (booleanHeader("browser", headers.get("browser"), false)) {
    if (isWildcard) throw new ProtocolError("not supported", "A browser shows one queue. Name it with no wildcard.");
    return new Browser(subscriber, basics);
  }
  const options = queueOptionsOf(headers, subscriber);
  if (selector) requireFeature(capabilities, "selectors on queues");
  if (isWildcard) requireFeature(capabilities, "wildcards on queues");
  else declared.push(declareQueue(subscriber, destination, headers));
  let sibling: Subscription | undefined;
  for (sibling of subscriptions.at("queues", destination.channel)) if (sibling instanceof QueueSubscription) break;
  return new QueueSubscription(subscriber, basics, options, deliveries, sibling);
}

/** Only a topic has durable subscriptions, so asking for one says that the name is a topic's. */
function routingTypeOf({ services }: Subscriber, headers: Headers): "queues" | "events" | undefined {
  if (!services.settings.routingTypes) return undefined;
  const name = headers.has("subscription-type") ? "subscription-type" : "destination-type";
  const isDurable = headers.has("durable-subscription-name") || headers.has("durable-subscriber-name");
  return routingTypeIn(name, headers.get(name)) ?? (isDurable ? "events" : undefined);
}

function destinationsOf(subscriber: Subscriber, headers: Headers): Destination[] {
  const purpose = { subscribing: true, defaultPattern: routingTypeOf(subscriber, headers) };
  const named = parseDestinations(headers.get("destination"), subscriber.services.settings, purpose);
  return named.map((destination) => subscriber.temporaries.resolve(destination));
}

function newId({ subscriber, subscriptions }: SubscribeScope, headers: Headers): string | undefined {
  const { version } = subscriber.client;
  const id = headers.get("id");
  if (!id && version !== "1.0")
    throw new ProtocolError("invalid subscription", `SUBSCRIBE needs an id header in STOMP ${version}.`);
  if (id && subscriptions.withId(id).length > 0) {
    throw new ProtocolError(
      "invalid subscription",
      `This connection already has a subscription with the id ${quote(id)}.`,
    );
  }
  return id || undefined;
}
