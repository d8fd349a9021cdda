// What a SUBSCRIBE asks a queue to be: bound to a topic, tied to its consumers, or given settings.
import { requireFeature } from "../../../broker/capabilities.ts";
import { DURABLE_PREFIX, segmentOf } from "../../../broker/channel.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { type Binding, type Declaration, type Lifetime, ORDINARY_QUEUE } from "../../../broker/queues/declarations.ts";
import type { Headers } from "../../../codec/frame.ts";
import { type Destination, queueNamed } from "../../destinations/destination.ts";
import { newTemporaryChannel } from "../../destinations/temporaries.ts";
import { ProtocolError } from "../../errors.ts";
import { SUBSCRIPTION_NAMES } from "../../foreign-features.ts";
import { withArguments } from "../../headers/queue-arguments.ts";
import { booleanHeader, invalidHeader } from "../../headers/values.ts";
import type { SessionContext, SubscriptionBasics } from "../subscription.ts";

const MAX_NAME_LENGTH = 768;

/** The queue through which a topic is read. */
export interface SubscriptionQueue {
  readonly queue: string;
  readonly lifetime: Lifetime;
  /** The client chose the queue's name, so the policy for queues holds too. */
  readonly isPublic: boolean;
  /** With another topic or selector, it is a new subscription. */
  readonly startsAfresh?: boolean;
}

function flag(headers: Headers, name: string): boolean | undefined {
  return headers.has(name) ? booleanHeader(name, headers.get(name), false) : undefined;
}

export function saysDurable(headers: Headers): boolean {
  return flag(headers, "durable") === true || flag(headers, "persistent") === true;
}

/** Its owner is in the name, so no two identities can mean the same one. */
function durableQueue({ client }: SessionContext, ...parts: string[]): string {
  if (parts.join("").length > MAX_NAME_LENGTH) {
    const what = "its client-id and name, or its destination and id";
    throw new ProtocolError(
      "invalid subscription",
      `A durable subscription may have ${MAX_NAME_LENGTH} characters in ${what}.`,
    );
  }
  return DURABLE_PREFIX + [client.principal.identity, ...parts].map(segmentOf).join(".");
}

/** One that is named in ActiveMQ's way. */
export function namedSubscription(context: SessionContext, headers: Headers): SubscriptionQueue | undefined {
  const header = SUBSCRIPTION_NAMES.find((name) => headers.get(name));
  if (!header) return undefined;
  const { givenId, principal } = context.client;
  const name = headers.get(header) as string;
  if (!givenId && !principal.identity)
    throw new ProtocolError("invalid subscription", `With ${header}, the CONNECT needs a client-id header.`);
  return { queue: durableQueue(context, givenId, name), lifetime: "kept", isPublic: false, startsAfresh: true };
}

/** One that is asked for in RabbitMQ's way, or Artemis's. */
export function queueSubscription(
  context: SessionContext,
  destination: Destination | undefined,
  headers: Headers,
  isDurable: boolean,
): SubscriptionQueue | undefined {
  const name = headers.get("x-queue-name") || destination?.queue;
  const lifetime = isDurable || destination?.queue ? "kept" : "consumers";
  if (name && name.length > MAX_NAME_LENGTH)
    throw invalidHeader("x-queue-name", `${MAX_NAME_LENGTH} characters at most`, name);
  if (name) return { queue: queueNamed(name, context.services.settings), lifetime, isPublic: true };
  if (!isDurable || !destination) return undefined;
  const id = headers.get("id");
  if (!id)
    throw new ProtocolError("invalid subscription", "A durable subscription needs an id header, which names it.");
  return { queue: durableQueue(context, destination.channel, id, "id"), lifetime, isPublic: false };
}

/** Nothing, if the subscription is to get its events as they pass. */
export function subscriptionQueueFor(
  context: SessionContext,
  { destination, ack }: SubscriptionBasics,
  headers: Headers,
): SubscriptionQueue | undefined {
  const { settings, broker } = context.services;
  if (settings.durableSubscriptions && !destination.isLocal) {
    const isDurable = saysDurable(headers) && flag(headers, "auto-delete") === false;
    const byName = (): SubscriptionQueue | undefined => namedSubscription(context, headers);
    const byQueue = (): SubscriptionQueue | undefined => queueSubscription(context, destination, headers, isDurable);
    const subscriptionQueue = settings.queueArguments ? (byQueue() ?? byName()) : (byName() ?? byQueue());
    if (subscriptionQueue) return subscriptionQueue;
  }
  if (!settings.acknowledgedTopics || !settings.temporaryQueues || ack === "auto" || headers.get("group"))
    return undefined;
  requireFeature(broker.capabilities, "acknowledged topic subscriptions");
  return { queue: newTemporaryChannel(context.services), lifetime: "consumers", isPublic: false };
}

export function authorizeSubscriptionQueue({ client }: SessionContext, { queue, isPublic }: SubscriptionQueue): void {
  // A binding writes to its queue.
  if (isPublic)
    for (const action of ["read", "write"] as const)
      client.authorize(action, "queues", { channel: queue, text: queue });
}

export function declareSubscriptionQueue(
  context: SessionContext,
  subscriptionQueue: SubscriptionQueue,
  basics: SubscriptionBasics,
  headers: Headers,
): Confirmation {
  const { client, services } = context;
  const { declarations, capabilities } = services.broker;
  const { identity } = client.principal;
  const binding = { topic: basics.destination.channel, selector: basics.selector?.text, ...readerOf(client) };
  requireFeature(capabilities, "durable subscriptions");
  authorizeSubscriptionQueue(context, subscriptionQueue);
  const known = declarations.of(subscriptionQueue.queue);
  const isSame = known?.bindings.some(
    ({ topic, selector }) => topic === binding.topic && selector === binding.selector,
  );
  const replaces = known !== undefined && subscriptionQueue.startsAfresh && !isSame;
  const old = (!replaces && known) || ORDINARY_QUEUE;
  // A visitor does not shorten the life of a subscription that is kept.
  const lifetime = old.bindings.length > 0 && old.lifetime === "kept" ? "kept" : subscriptionQueue.lifetime;
  const owner = old.owner ?? ((subscriptionQueue.lifetime === "kept" && identity) || undefined);
  const declaration = withArguments({ ...bound(old, binding), lifetime, owner }, headers, services.settings, client);
  if (replaces) void declarations.remove(subscriptionQueue.queue);
  return declarations.declare(subscriptionQueue.queue, declaration);
}

/** For a SUBSCRIBE to the queue itself. */
export function declareQueue(context: SessionContext, destination: Destination, headers: Headers): Confirmation {
  const { client, services, temporaries } = context;
  const { settings, broker } = services;
  const { channel, topic } = destination;
  const old = broker.declarations.of(channel) ?? ORDINARY_QUEUE;
  let declaration = withArguments(old, headers, settings, client);
  if (topic !== undefined) {
    requireFeature(broker.capabilities, "durable subscriptions");
    client.authorize("read", "events", { channel: topic, text: destination.text });
    declaration = bound(declaration, { topic, ...readerOf(client) });
  }
  if (settings.temporaryQueues && declaration.lifetime === "kept" && declaration.bindings.length === 0) {
    const isExclusive = settings.queueArguments && flag(headers, "exclusive");
    if (flag(headers, "auto-delete")) declaration = { ...declaration, lifetime: "consumers" };
    else if (isExclusive) declaration = { ...declaration, lifetime: "connection" };
    if (declaration.lifetime !== "kept") requireFeature(broker.capabilities, "auto-delete queues");
    if (declaration.lifetime === "connection") temporaries.adopt(channel, "queues");
  }
  return declaration === old ? undefined : broker.declarations.declare(channel, declaration);
}

function readerOf({ principal }: SessionContext["client"]): Pick<Binding, "reader" | "roles"> {
  return { reader: principal.identity, roles: principal.roles() };
}

function bound(declaration: Declaration, binding: Binding): Declaration {
  const at = declaration.bindings.findIndex(({ topic }) => topic === binding.topic);
  return {
    ...declaration,
    bindings: at < 0 ? [...declaration.bindings, binding] : declaration.bindings.with(at, binding),
  };
}
