import { channelProblem } from "../../broker/channel.ts";
import { type Headers, quote } from "../../codec/frame.ts";
import type { RawFrame } from "../../codec/raw-frame.ts";
import { type Destination, parseDestination } from "../destination.ts";
import { ProtocolError } from "../errors.ts";
import { noteForeignInSubscribe } from "../foreign-features.ts";
import { booleanHeader, invalidHeader, wholeNumberHeader } from "../header-values.ts";
import { type Effect, Stake } from "../receipts.ts";
import type { SessionSettings } from "../services.ts";
import { parseStoreStart } from "../store-start.ts";
import { Browser } from "../subscriptions/browser.ts";
import type { Deliveries } from "../subscriptions/deliveries.ts";
import { EventSubscription } from "../subscriptions/events.ts";
import { Inbox } from "../subscriptions/inbox.ts";
import { type QueueOptions, QueueSubscription } from "../subscriptions/queue.ts";
import { StoreSubscription } from "../subscriptions/store.ts";
import {
  ACK_MODES,
  type AckMode,
  type Subscriber,
  type Subscription,
  type SubscriptionBasics,
} from "../subscriptions/subscription.ts";
import type { SubscriptionTable } from "../subscriptions/table.ts";

const MAX_GROUP_LENGTH = 255;

export interface SubscribeScope {
  readonly subscriber: Subscriber;
  readonly subscriptions: SubscriptionTable;
  readonly deliveries: Deliveries;
}

export function subscribe({ headers }: RawFrame, scope: SubscribeScope): Effect {
  const { subscriber, subscriptions } = scope;
  const { client } = subscriber;
  const { maxSubscriptions } = subscriber.services.settings;
  if (headers.get("selector")) {
    client.noteForeign({ kind: "selector" });
    throw new ProtocolError(
      "selectors not supported",
      "Remove the selector header. Put what you select on into the destination, or filter in the client.",
    );
  }
  const destination = destinationOf(subscriber, headers);
  const basics = { destination, id: newId(scope, headers), ack: ackModeOf(headers) };
  if (subscriptions.size >= maxSubscriptions) {
    throw new ProtocolError(
      "limit exceeded",
      `A connection may have ${maxSubscriptions} subscriptions (STOMPGATE_MAX_SUBSCRIPTIONS).`,
    );
  }
  const subscription = open(scope, basics, headers);
  subscriptions.add(subscription);
  noteForeignInSubscribe(client, destination, headers);
  // A browser shows what the connection's earlier frames did, too.
  const afterReceipt = headers.has("receipt") || subscription instanceof Browser ? subscription.holdBack() : undefined;
  return { confirmations: [subscription.live], stake: Stake.subscription, afterReceipt };
}

export function unsubscribe({ headers }: RawFrame, scope: SubscribeScope): Effect | undefined {
  const named = namedIn(headers, scope);
  if (!booleanHeader("stompgate-drain", headers.get("stompgate-drain"), false))
    return remove(scope.subscriptions, named);
  for (const subscription of named) scope.subscriptions.drain(subscription);
  return undefined;
}

function namedIn(headers: Headers, { subscriber, subscriptions }: SubscribeScope): Subscription[] {
  const { version } = subscriber.client;
  const id = headers.get("id");
  if (id) {
    // Spring's relay unsubscribes from what it never subscribed to, so an unknown id is harmless.
    const subscription = subscriptions.withId(id);
    return subscription ? [subscription] : [];
  }
  if (version === "1.0" && headers.has("destination")) {
    const { pattern, channel } = destinationOf(subscriber, headers);
    return [...subscriptions.at(pattern, channel)];
  }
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

function open(
  { subscriber, subscriptions, deliveries }: SubscribeScope,
  basics: SubscriptionBasics,
  headers: Headers,
): Subscription {
  const { settings, clock } = subscriber.services;
  const { destination } = basics;
  const { pattern } = destination;
  if (pattern === "reply") return new Inbox(subscriber, basics);
  if (pattern === "commands" || pattern === "queries") {
    throw new ProtocolError(
      "cannot subscribe to RPC destinations",
      "A STOMP client can only send commands and queries. The responder is a KubeMQ SDK program on the gRPC side.",
    );
  }
  subscriber.client.authorize("read", pattern, destination);
  if (pattern === "queues") {
    if (booleanHeader("browser", headers.get("browser"), false)) return new Browser(subscriber, basics);
    let sibling: Subscription | undefined;
    for (sibling of subscriptions.at(pattern, destination.channel)) if (sibling instanceof QueueSubscription) break;
    return new QueueSubscription(subscriber, basics, queueOptionsOf(headers, settings), deliveries, sibling);
  }
  if (pattern === "events") return new EventSubscription(subscriber, basics, groupOf(headers));
  return new StoreSubscription(subscriber, basics, groupOf(headers), parseStoreStart(headers, clock.now()));
}

function destinationOf({ services, client }: Subscriber, headers: Headers): Destination {
  const { defaultPattern } = services.settings;
  return parseDestination(headers.get("destination"), {
    defaultPattern,
    subscribing: true,
    noteForeign: (feature) => client.noteForeign(feature),
  });
}

function newId({ subscriber, subscriptions }: SubscribeScope, headers: Headers): string | undefined {
  const { version } = subscriber.client;
  const id = headers.get("id");
  if (!id && version !== "1.0")
    throw new ProtocolError("invalid subscription", `SUBSCRIBE needs an id header in STOMP ${version}.`);
  if (id && subscriptions.withId(id)) {
    throw new ProtocolError(
      "invalid subscription",
      `This connection already has a subscription with the id ${quote(id)}.`,
    );
  }
  return id || undefined;
}

function ackModeOf(headers: Headers): AckMode {
  const text = headers.get("ack") ?? "auto";
  const mode = ACK_MODES.find((each) => each === text);
  if (!mode)
    throw new ProtocolError(
      "invalid subscription",
      `ack must be auto, client or client-individual, not ${quote(text)}.`,
    );
  return mode;
}

function groupOf(headers: Headers): string {
  const group = headers.get("group") ?? "";
  if (group !== "" && (group.length > MAX_GROUP_LENGTH || group.includes("/") || channelProblem(group, false))) {
    throw invalidHeader(
      "group",
      `a name of up to ${MAX_GROUP_LENGTH} characters with no white space, "/", ":", ";" or wildcard`,
      group,
    );
  }
  return group;
}

function queueOptionsOf(headers: Headers, settings: SessionSettings): QueueOptions {
  // To RabbitMQ 0 is no limit; to ActiveMQ it is one message at a time.
  const rabbitPrefetch = wholeNumberHeader(headers, "prefetch-count", "a whole number") || undefined;
  const activePrefetch = wholeNumberHeader(headers, "activemq.prefetchSize", "a whole number");
  const capMs = Math.max(settings.maxAckTimeoutSeconds, settings.queueAckTimeoutSeconds) * 1000;
  const ackTimeoutMs = wholeNumberHeader(
    headers,
    "ack-timeout",
    `milliseconds up to ${capMs} (STOMPGATE_MAX_ACK_TIMEOUT_SECONDS), or 0 for no timeout`,
    0,
    capMs,
  );
  const asked = [rabbitPrefetch, activePrefetch].filter((count) => count !== undefined);
  return { prefetch: asked.length === 0 ? undefined : Math.max(1, Math.min(...asked)), ackTimeoutMs };
}
