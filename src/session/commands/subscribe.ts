import { offers, requireFeature } from "../../broker/capabilities.ts";
import { DURABLE_PREFIX, hasWildcard, segmentOf } from "../../broker/channel.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import { isRequestPattern } from "../../broker/message.ts";
import { quote } from "../../codec/frame.ts";
import type { Collector, SubscribeCommand, UnsubscribeCommand } from "../../profiles/commands.ts";
import type { Destination } from "../../profiles/names/destination.ts";
import { groupFor } from "../../profiles/reading/subscribe.ts";
import { ProtocolError } from "../../profiles/refusals.ts";
import type { SessionContext } from "../context.ts";
import { PendingReceipt } from "../output/pending-receipt.ts";
import { type Effect, FailureImpact } from "../receipts.ts";
import { Responses } from "../rpc/responses.ts";
import { EventSubscription } from "../subscriptions/events.ts";
import { QueueBrowser } from "../subscriptions/queue/browser.ts";
import {
  authorizeCollector,
  declareCollector,
  declareQueue,
  endCollector,
  refuseIfInUse,
} from "../subscriptions/queue/declaring.ts";
import { QueueSubscription } from "../subscriptions/queue/subscription.ts";
import { ReplySubscription } from "../subscriptions/reply.ts";
import { ResponderSubscription } from "../subscriptions/responder.ts";
import { StoreSubscription } from "../subscriptions/store.ts";
import type { Subscription, SubscriptionBasics } from "../subscriptions/subscription.ts";
import { newTemporaryChannel } from "../temporaries.ts";

export function subscribe(command: SubscribeCommand, context: SessionContext, receiptId: string | undefined): Effect {
  const { subscriptions, temporaries } = context;
  const { id, ack, selector } = command;
  const destinations = command.destinations.map((destination) => temporaries.resolve(destination));
  const confirmations: Confirmation[] = [];
  // A SEND with a temporary `reply-to` may have subscribed to that queue already. This SUBSCRIBE replaces that one.
  for (const { isLocal, text } of destinations)
    if (isLocal) for (const made of subscriptions.withId(text)) if (made.isImplicit) subscriptions.remove(made);
  if (id && !command.sharesId && subscriptions.withId(id).size > 0)
    throw new ProtocolError(
      "invalid subscription",
      `This connection already has a subscription with the id ${quote(id)}.`,
    );
  const opened: Subscription[] = [];
  try {
    for (const destination of destinations)
      opened.push(add(context, () => open(context, { id, ack, selector, destination }, command, confirmations)));
  } catch (error) {
    // A postponed frame is handled again from the start, and would otherwise open these subscriptions twice.
    subscriptions.removeEach(opened);
    throw error;
  }
  confirmations.push(...opened.map(({ live }) => live));
  const effect = { confirmations, impact: FailureImpact.subscription };
  // Messages must follow the RECEIPT. A browser waits even with no RECEIPT, so that it shows what earlier frames sent.
  const paused = opened.filter((each) => receiptId !== undefined || each instanceof QueueBrowser);
  if (paused.length === 0) return effect;
  const receipt = new PendingReceipt(context.outbox);
  for (const each of paused) each.receipt = receipt;
  const afterReceipt = (): void => {
    receipt.written();
    for (const each of paused) if (!each.closed) each.resume();
  };
  return { ...effect, afterReceipt };
}

/** Subscribes the sender to its own temporary destination, with that destination's name as the id. */
export function subscribeToReplies(destination: Destination, context: SessionContext): void {
  if (context.subscriptions.at(destination.pattern, destination.channel).size > 0) return;
  const { prefetches } = context.services.profile.definition;
  const basics = { id: destination.text, destination, ack: "auto", selector: undefined } as const;
  const make = (): Subscription =>
    destination.pattern === "queues"
      ? new QueueSubscription(context, basics, { prefetches })
      : new EventSubscription(context, basics, "");
  add(context, make).isImplicit = true;
}

export function unsubscribe(
  { id, destinations, drains, removes }: UnsubscribeCommand,
  context: SessionContext,
): Effect | undefined {
  const { subscriptions, temporaries } = context;
  const { declarations } = context.services.broker;
  // Spring's relay unsubscribes from what it never subscribed to, so an unknown id is harmless.
  const named = id
    ? [...subscriptions.withId(id)]
    : destinations
        .map((each) => temporaries.resolve(each))
        .flatMap(({ pattern, channel }) => [...subscriptions.at(pattern, channel)]);
  const queue = removes?.queue;
  if (queue && declarations.of(queue)?.bindings.length) {
    authorizeCollector(context, queue, removes);
    context.client.authorizeDeclaring(queue, "configure");
    const readers = subscriptions.all().filter((each) => each.reads("queues", queue));
    const confirmations = subscriptions.removeEach([...new Set([...named, ...readers])]);
    if (removes.rebinding === "replace") refuseIfInUse(context, queue, "remove it");
    return { confirmations: [...confirmations, endCollector(context, queue)], impact: FailureImpact.subscription };
  }
  if (drains) {
    for (const subscription of named) subscriptions.drain(subscription);
    return undefined;
  }
  for (const subscription of named) subscription.noteUnsubscribed();
  const confirmations = subscriptions.removeEach(named);
  if (!queue) return { confirmations, impact: FailureImpact.putBack };
  // An earlier UNSUBSCRIBE may have removed the durable subscription, with that removal not yet on disk. A crash would
  // bring the subscription back, so the RECEIPT waits for the disk.
  confirmations.push(declarations.saved(queue));
  return { confirmations, impact: FailureImpact.subscription };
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
  command: SubscribeCommand,
  declared: Confirmation[],
): Subscription {
  const { client, temporaries } = context;
  const { destination, selector } = basics;
  const { group, collector } = command;
  const { pattern } = destination;
  const isRequest = isRequestPattern(pattern);
  if (isRequest !== command.isResponder) {
    throw isRequest
      ? new ProtocolError(
          "cannot subscribe to RPC destinations",
          "To ask, SEND with a reply-to. To answer commands or queries, SUBSCRIBE with stompgate-responder:true.",
        )
      : new ProtocolError("invalid subscription", "stompgate-responder is for /command/ and /query/ destinations.");
  }
  if (pattern === "reply") {
    if (selector) throw new ProtocolError("not supported", "An inbox gets every reply. Remove the selector header.");
    return new ReplySubscription(context, basics);
  }
  if (!temporaries.owns(destination)) client.authorize("read", pattern, destination);
  if (isRequest) {
    context.responses ??= new Responses(context);
    return new ResponderSubscription(context, basics, group, context.responses);
  }
  if (pattern === "queues") return openQueue(context, basics, command, declared);
  if (pattern === "store") return new StoreSubscription(context, basics, group, command.start);
  // On RabbitMQ each subscription to an exchange has a queue, on which the client needs every right.
  if (!destination.isLocal) client.authorizeDeclaring(collector?.queue ?? DURABLE_PREFIX, "configure", "write", "read");
  return collector
    ? openCollector(context, basics, command, collector, declared)
    : new EventSubscription(context, basics, group);
}

function openCollector(
  context: SessionContext,
  basics: SubscriptionBasics,
  { consuming, declares }: SubscribeCommand,
  collector: Collector,
  declared: Confirmation[],
): Subscription {
  const { services } = context;
  const { capabilities } = services.broker;
  if (!offers(capabilities, "durable subscriptions")) {
    if (collector.isOptional) return new EventSubscription(context, basics, "");
    // This back end cannot bind a queue to a topic. But a shared queue that needs no ACKs and ends with its consumers
    // behaves like a group, so a group stands in for the queue.
    if (collector.queue && collector.lifetime !== "kept" && basics.ack === "auto")
      return new EventSubscription(context, basics, groupFor(segmentOf(collector.queue), basics.selector?.text));
    requireFeature(capabilities, collector.queue ? "durable subscriptions" : "acknowledged topic subscriptions");
  }
  const queue = collector.queue ?? newTemporaryChannel(services);
  declared.push(declareCollector(context, queue, collector, basics, declares));
  return new QueueSubscription(context, basics, consuming, { ...collector, channel: queue });
}

function openQueue(
  context: SessionContext,
  basics: SubscriptionBasics,
  command: SubscribeCommand,
  declared: Confirmation[],
): Subscription {
  const { capabilities, declarations } = context.services.broker;
  const { destination, selector } = basics;
  const isWildcard = hasWildcard(destination.channel);
  if (command.isBrowser) {
    if (isWildcard) throw new ProtocolError("not supported", "A browser shows one queue. Name it with no wildcard.");
    return new QueueBrowser(context, basics);
  }
  if (selector) requireFeature(capabilities, "selectors on queues");
  if (command.declares || destination.isKept) context.client.authorizeDeclaring(destination.channel, "configure");
  if (isWildcard) requireFeature(capabilities, "wildcards on queues");
  else declared.push(declareQueue(context, destination, command.declares));
  if (destination.isKept) declared.push(declarations.keep(destination.channel));
  return new QueueSubscription(context, basics, command.consuming);
}
