import { channelProblem } from "../../broker/channel.ts";
import { type Frame, type Headers, quote } from "../../codec/frame.ts";
import { type Destination, parseDestination } from "../destination.ts";
import { ProtocolError } from "../errors.ts";
import { foreignInSubscribe } from "../foreign-features.ts";
import { invalidHeader, wholeNumberHeader } from "../header-values.ts";
import type { Link } from "../link.ts";
import type { SessionSettings } from "../services.ts";
import { parseStoreStart } from "../store-start.ts";
import { EventSubscription } from "../subscriptions/events.ts";
import { Inbox } from "../subscriptions/inbox.ts";
import { MAX_UNSETTLED, type QueueOptions, QueueSubscription } from "../subscriptions/queue.ts";
import { StoreSubscription } from "../subscriptions/store.ts";
import { ACK_MODES, type AckMode, type Subscription, type SubscriptionBasics } from "../subscriptions/subscription.ts";

const MAX_GROUP_LENGTH = 255;

export function subscribe(link: Link, { headers }: Frame): void {
  const { maxSubscriptions } = link.services.settings;
  if (headers.get("selector")) {
    link.noteForeign({ kind: "selector" });
    throw new ProtocolError(
      "selectors not supported",
      "Remove the selector header. Put what you select on into the destination, or filter in the client.",
    );
  }
  const destination = destinationOf(link, headers);
  const basics = { destination, id: newId(link, headers), ack: ackModeOf(headers) };
  if (link.subscriptions.size >= maxSubscriptions) {
    throw new ProtocolError(
      "limit exceeded",
      `A connection may have ${maxSubscriptions} subscriptions (STOMPGATE_MAX_SUBSCRIPTIONS).`,
    );
  }
  link.subscriptions.add(open(link, basics, headers));
  for (const feature of foreignInSubscribe(destination, headers)) link.noteForeign(feature);
}

export function unsubscribe(link: Link, { headers }: Frame): void {
  const { subscriptions, version } = link;
  const id = headers.get("id");
  if (id) {
    // Spring's relay unsubscribes from what it never subscribed to, so an unknown id is harmless.
    const subscription = subscriptions.withId(id);
    if (subscription) subscriptions.remove(subscription);
  } else if (version === "1.0" && headers.has("destination")) {
    const { pattern, channel } = destinationOf(link, headers);
    for (const subscription of [...subscriptions.at(pattern, channel)]) subscriptions.remove(subscription);
  } else {
    throw new ProtocolError(
      "invalid subscription",
      `UNSUBSCRIBE needs an id${version === "1.0" ? " or a destination" : ""} header.`,
    );
  }
}

function open(link: Link, basics: SubscriptionBasics, headers: Headers): Subscription {
  const { settings, clock } = link.services;
  const { destination } = basics;
  const { pattern } = destination;
  if (pattern === "reply") return new Inbox(link, basics);
  if (pattern === "commands" || pattern === "queries") {
    throw new ProtocolError(
      "cannot subscribe to RPC destinations",
      "A STOMP client can only send commands and queries. The responder is a KubeMQ SDK program on the gRPC side.",
    );
  }
  link.authorize("read", pattern, destination);
  if (pattern === "queues") return new QueueSubscription(link, basics, queueOptionsOf(headers, settings));
  if (pattern === "events") return new EventSubscription(link, basics, groupOf(headers));
  return new StoreSubscription(link, basics, groupOf(headers), parseStoreStart(headers, clock.now()));
}

function destinationOf(link: Link, headers: Headers): Destination {
  const { defaultPattern } = link.services.settings;
  return parseDestination(headers.get("destination"), {
    defaultPattern,
    subscribing: true,
    noteForeign: (feature) => link.noteForeign(feature),
  });
}

function newId({ version, subscriptions }: Link, headers: Headers): string | undefined {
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
  const rabbitPrefetch = wholeNumberHeader(headers, "prefetch-count", "a whole number") || MAX_UNSETTLED;
  const activePrefetch = wholeNumberHeader(headers, "activemq.prefetchSize", "a whole number") ?? MAX_UNSETTLED;
  const capMs = Math.max(settings.maxAckTimeoutSeconds, settings.queueAckTimeoutSeconds) * 1000;
  const ackTimeoutMs = wholeNumberHeader(
    headers,
    "ack-timeout",
    `milliseconds from 1 to ${capMs} (STOMPGATE_MAX_ACK_TIMEOUT_SECONDS)`,
    1,
    capMs,
  );
  return {
    maxWindow: Math.max(1, Math.min(rabbitPrefetch, activePrefetch, MAX_UNSETTLED)),
    ackTimeoutMs: ackTimeoutMs ?? settings.queueAckTimeoutSeconds * 1000,
  };
}
