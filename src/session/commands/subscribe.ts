import { offers, requireFeature } from "../../broker/capabilities.ts";
import { hasWildcard, segmentOf } from "../../broker/channel.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import { isRequestPattern } from "../../broker/message.ts";
import { type Headers, quote } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";
import type { SessionContext } from "../context.ts";
import { type Destination, parseDestinations } from "../destinations/destination.ts";
import { ProtocolError } from "../errors.ts";
import { parseStoreStart } from "../headers/store-start.ts";
import { booleanHeader, routingTypeIn } from "../headers/values.ts";
import { PendingReceipt } from "../output/pending-receipt.ts";
import { type Effect, FailureImpact } from "../receipts.ts";
import { Responses } from "../rpc/responses.ts";
import { EventSubscription } from "../subscriptions/events.ts";
import { ackModeOf, groupOf, queueOptionsOf, selectorOf } from "../subscriptions/options.ts";
import { QueueBrowser } from "../subscriptions/queue/browser.ts";
import {
  authorizeSubscriptionQueue,
  declareQueue,
  declareSubscriptionQueue,
  endSubscriptionQueue,
  namedSubscription,
  queueSubscription,
  refuseIfInUse,
  type SubscriptionQueue,
  saysDurable,
  subscriptionQueueFor,
} from "../subscriptions/queue/declaring.ts";
import { QueueSubscription } from "../subscriptions/queue/subscription.ts";
import { ReplySubscription } from "../subscriptions/reply.ts";
import { ResponderSubscription } from "../subscriptions/responder.ts";
import { StoreSubscription } from "../subscriptions/store.ts";
import type { Subscription, SubscriptionBasics } from "../subscriptions/subscription.ts";

const RESPONDER_HEADER = "stompgate-responder";
const NO_HEADERS: Headers = new Map();

export function subscribe({ trimmedHeaders: headers }: RawFrame, context: SessionContext): Effect {
  const { services, client, subscriptions } = context;
  const selector = selectorOf(headers, services.settings);
  const destinations = destinationsOf(context, headers);
  const confirmations: Confirmation[] = [];
  // A SEND with a temporary `reply-to` may have subscribed to that queue already. This SUBSCRIBE replaces that one.
  for (const { isLocal, text } of destinations)
    if (isLocal) for (const made of subscriptions.withId(text)) if (made.isImplicit) subscriptions.remove(made);
  const basics = { id: newId(context, headers), ack: ackModeOf(headers), selector };
  if (destinations.length > 1 && namedSubscription(context, headers))
    throw new ProtocolError(
      "not supported",
      "A durable subscription has one destination. Use a wildcard, or a name for each.",
    );
  const opened: Subscription[] = [];
  try {
    for (const destination of destinations)
      opened.push(add(context, () => open(context, { ...basics, destination }, headers, confirmations)));
  } catch (error) {
    // A postponed frame is handled again from the start, and would otherwise open these subscriptions twice.
    subscriptions.removeEach(opened);
    throw error;
  }
  const isQueued = opened[0] instanceof QueueSubscription;
  services.foreignFeatures.noteInSubscribe(client, headers, routingTypeOf(context, headers), isQueued);
  confirmations.push(...opened.map(({ live }) => live));
  const effect = { confirmations, impact: FailureImpact.subscription };
  // Messages must follow the RECEIPT. A browser waits even with no RECEIPT, so that it shows what earlier frames sent.
  const paused = opened.filter((each) => headers.has("receipt") || each instanceof QueueBrowser);
  if (paused.length === 0) return effect;
  const receipt = new PendingReceipt(context.outbox);
  for (const each of paused) each.receipt = receipt;
  const afterReceipt = (): void => {
    receipt.written();
    for (const each of paused) if (!each.closed) each.resume();
  };
  return { ...effect, afterReceipt };
}

/** Subscribes the sender to its temporary `reply-to` queue, as RabbitMQ does, with the queue's name as the id. */
export function subscribeToReplies(destination: Destination, context: SessionContext): void {
  const { subscriptions } = context;
  if (subscriptions.at(destination.pattern, destination.channel).size > 0) return;
  const basics = { id: destination.text, destination, ack: "auto", selector: undefined } as const;
  add(context, () => open(context, basics, NO_HEADERS, [])).isImplicit = true;
}

export function unsubscribe({ trimmedHeaders: headers }: RawFrame, context: SessionContext): Effect | undefined {
  const { subscriptions } = context;
  const { settings, broker } = context.services;
  const byName = settings.durableSubscriptions ? namedSubscription(context, headers) : undefined;
  const named = byName && !headers.get("id") && !headers.has("destination") ? [] : namedIn(headers, context);
  const durable = settings.durableSubscriptions ? durableIn(headers, context, named, byName) : undefined;
  if (durable && broker.declarations.of(durable.queue)?.bindings.length) {
    authorizeSubscriptionQueue(context, durable);
    const readers = subscriptions.all().filter((each) => each.reads("queues", durable.queue));
    const confirmations = subscriptions.removeEach([...new Set([...named, ...readers])]);
    if (durable.startsAfresh) refuseIfInUse(context, durable.queue, "remove it");
    return {
      confirmations: [...confirmations, endSubscriptionQueue(context, durable.queue)],
      impact: FailureImpact.subscription,
    };
  }
  if (booleanHeader("stompgate-drain", headers.get("stompgate-drain"), false)) {
    for (const subscription of named) subscriptions.drain(subscription);
    return undefined;
  }
  const confirmations = subscriptions.removeEach(named);
  if (!durable) return { confirmations, impact: FailureImpact.putBack };
  // An earlier UNSUBSCRIBE may have removed the durable subscription, with that removal not yet on disk. A crash would
  // bring the subscription back, so the RECEIPT waits for the disk.
  confirmations.push(broker.declarations.saved(durable.queue));
  return { confirmations, impact: FailureImpact.subscription };
}

/** The durable subscription that an UNSUBSCRIBE asks to remove. */
function durableIn(
  headers: Headers,
  context: SessionContext,
  [first]: readonly Subscription[],
  byName: SubscriptionQueue | undefined,
): SubscriptionQueue | undefined {
  const live = first instanceof QueueSubscription ? first.subscriptionQueue : undefined;
  if (!saysDurable(headers) || (byName && !live)) return byName;
  if (first) return live;
  const [destination] = headers.has("destination") ? destinationsOf(context, headers) : [];
  return destination && destination.pattern !== "events"
    ? undefined
    : queueSubscription(context, destination, headers, true);
}

function namedIn(headers: Headers, context: SessionContext): readonly Subscription[] {
  const { subscriptions, version } = context;
  const id = headers.get("id");
  // Spring's relay unsubscribes from what it never subscribed to, so an unknown id is harmless.
  if (id) return subscriptions.withId(id);
  if (version === "1.0" && headers.has("destination"))
    return destinationsOf(context, headers).flatMap(({ pattern, channel }) => [...subscriptions.at(pattern, channel)]);
  throw new ProtocolError(
    "invalid subscription",
    `UNSUBSCRIBE needs an id${version === "1.0" ? " or a destination" : ""} header.`,
  );
}

function add({ services, subscriptions }: SessionContext, make: () => Subscription): Subscription {
  const { maxSubscriptions } = services.settings;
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

/** Makes the subscription for one destination. Adds to `declared` the confirmation of any queue that this declares. */
function open(
  context: SessionContext,
  basics: SubscriptionBasics,
  headers: Headers,
  declared: Confirmation[],
): Subscription {
  const { services, client, temporaries } = context;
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
    return new ReplySubscription(context, basics);
  }
  if (!temporaries.owns(destination)) client.authorize("read", pattern, destination);
  if (isRequest) {
    context.responses ??= new Responses(context);
    return new ResponderSubscription(context, basics, groupOf(headers, selector), context.responses);
  }
  if (pattern === "queues") return openQueue(context, basics, headers, declared);
  if (pattern === "store")
    return new StoreSubscription(
      context,
      basics,
      groupOf(headers, selector),
      parseStoreStart(headers, services.clock.now()),
    );
  const subscriptionQueue = subscriptionQueueFor(context, basics, headers);
  if (!subscriptionQueue) return new EventSubscription(context, basics, groupOf(headers, selector));
  // This back end cannot bind a queue to a topic. But a shared queue that needs no ACKs and ends with its consumers
  // behaves like a group, so a group stands in for the queue.
  if (
    !offers(services.broker.capabilities, "durable subscriptions") &&
    subscriptionQueue.lifetime !== "kept" &&
    basics.ack === "auto"
  )
    return new EventSubscription(
      context,
      basics,
      groupOf(new Map([["group", segmentOf(subscriptionQueue.queue)]]), selector),
    );
  const options = { ...queueOptionsOf(headers, context), subscriptionQueue };
  declared.push(declareSubscriptionQueue(context, subscriptionQueue, basics, headers));
  return new QueueSubscription(context, basics, options);
}

function openQueue(
  context: SessionContext,
  basics: SubscriptionBasics,
  headers: Headers,
  declared: Confirmation[],
): Subscription {
  const { subscriptions } = context;
  const { capabilities } = context.services.broker;
  const { destination, selector } = basics;
  const isWildcard = hasWildcard(destination.channel);
  if (booleanHeader("browser", headers.get("browser"), false)) {
    if (isWildcard) throw new ProtocolError("not supported", "A browser shows one queue. Name it with no wildcard.");
    return new QueueBrowser(context, basics);
  }
  const options = queueOptionsOf(headers, context);
  if (selector) requireFeature(capabilities, "selectors on queues");
  if (isWildcard) requireFeature(capabilities, "wildcards on queues");
  else declared.push(declareQueue(context, destination, headers));
  let sibling: Subscription | undefined;
  for (sibling of subscriptions.at("queues", destination.channel)) if (sibling instanceof QueueSubscription) break;
  return new QueueSubscription(context, basics, options, sibling);
}

/** The pattern for a name with no prefix. Only topics have durable subscriptions, so asking for one implies a topic. */
function routingTypeOf({ services }: SessionContext, headers: Headers): "queues" | "events" | undefined {
  const { settings } = services;
  const name = headers.has("subscription-type") ? "subscription-type" : "destination-type";
  const isDurable = headers.has("durable-subscription-name") || headers.has("durable-subscriber-name");
  return (
    routingTypeIn(name, headers.get(name), settings) ?? (isDurable && settings.routingTypes ? "events" : undefined)
  );
}

function destinationsOf(context: SessionContext, headers: Headers): Destination[] {
  const purpose = { subscribing: true, defaultPattern: routingTypeOf(context, headers) };
  const named = parseDestinations(headers.get("destination"), context.services.settings, purpose);
  return named.map((destination) => context.temporaries.resolve(destination));
}

function newId({ subscriptions, version }: SessionContext, headers: Headers): string | undefined {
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
