// What a SUBSCRIBE asks a queue to be: bound to a topic, tied to its consumers, or given settings.

import { requireFeature } from "../../../broker/capabilities.ts";
import { DURABLE_PREFIX, isTemporary, segmentOf } from "../../../broker/channel.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { type Binding, type Declaration, type Lifetime, ORDINARY_QUEUE } from "../../../broker/queues/declarations.ts";
import type { Headers } from "../../../codec/frame.ts";
import type { SessionContext } from "../../context.ts";
import { type Destination, queueNamed } from "../../destinations/destination.ts";
import { newTemporaryChannel } from "../../destinations/temporaries.ts";
import { ProtocolError } from "../../errors.ts";
import { SUBSCRIPTION_NAMES } from "../../foreign-features.ts";
import { declaresNothing, withArguments } from "../../headers/queue-arguments.ts";
import { booleanHeader, invalidHeader } from "../../headers/values.ts";
import type { SubscriptionBasics } from "../subscription.ts";
import { allowedDeclaration, queueExists } from "./existing.ts";

const MAX_NAME_LENGTH = 768;

/** The queue through which a topic is read. */
export interface SubscriptionQueue {
  readonly queue: string;
  readonly lifetime: Lifetime;
  /** True if the client chose the queue's name. The access policy for queues then applies, as well as the topic's. */
  readonly isPublic: boolean;
  /** If true, subscribing with another topic or selector discards the queue and starts an empty one, as in JMS. */
  readonly startsAfresh?: boolean;
}

function flag(headers: Headers, name: string): boolean | undefined {
  return headers.has(name) ? booleanHeader(name, headers.get(name), false) : undefined;
}

export function saysDurable(headers: Headers): boolean {
  return flag(headers, "durable") === true || flag(headers, "persistent") === true;
}

/** Names a durable subscription's queue. The client's identity is part of the name, so no two identities share one. */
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

/** The durable subscription that a header such as `activemq.subscriptionName` names, if the frame has such a header. */
export function namedSubscription(context: SessionContext, headers: Headers): SubscriptionQueue | undefined {
  const header = SUBSCRIPTION_NAMES.find((name) => headers.get(name));
  if (!header) return undefined;
  const { givenId, principal } = context.client;
  const name = headers.get(header) as string;
  if (!givenId && !principal.identity)
    throw new ProtocolError("invalid subscription", `With ${header}, the CONNECT needs a client-id header.`);
  return { queue: durableQueue(context, givenId, name), lifetime: "kept", isPublic: false, startsAfresh: true };
}

/** The queue that RabbitMQ's `x-queue-name` or `durable` asks for, or Artemis's `address::queue`. */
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

/** The queue through which a SUBSCRIBE reads its topic, or undefined if the subscription gets events directly. */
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
  // Binding a queue to a topic puts messages into the queue, so the client must be allowed to write to it too.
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
  const { queue, startsAfresh } = subscriptionQueue;
  const known = declarations.of(queue);
  const earlier = known?.bindings.find(({ topic }) => startsAfresh || topic === binding.topic);
  const differs = earlier !== undefined && (earlier.topic !== binding.topic || earlier.selector !== binding.selector);
  if (differs) refuseIfInUse(context, queue, "give it another topic or selector");
  const replaces = differs && startsAfresh;
  const old = (!replaces && known) || ORDINARY_QUEUE;
  // A later subscriber cannot change the lifetime of an exclusive queue or of a durable subscription.
  const staysAsItIs = old.holder !== undefined || (old.bindings.length > 0 && old.lifetime === "kept");
  const lifetime = staysAsItIs ? old.lifetime : subscriptionQueue.lifetime;
  const owner =
    old.owner ?? ((subscriptionQueue.lifetime === "kept" && !old.outlivesBindings && identity) || undefined);
  const holder = old.holder ?? (lifetime === "kept" ? undefined : holderIn(context, headers));
  const asked = withArguments(
    { ...withBinding(old, binding), lifetime, owner, holder },
    headers,
    services.settings,
    client,
  );
  const declaration = replaces ? asked : allowedDeclaration(context, queue, asked);
  if (replaces) void declarations.remove(queue);
  return declarations.declare(queue, declaration);
}

export function endSubscriptionQueue({ services }: SessionContext, queue: string): Confirmation {
  const { declarations } = services.broker;
  const declaration = declarations.of(queue);
  return declaration?.outlivesBindings
    ? declarations.declare(queue, { ...declaration, bindings: [] })
    : declarations.remove(queue);
}

export function refuseIfInUse({ services }: SessionContext, queue: string, deed: string): void {
  if (!services.broker.declarations.hasConsumers(queue)) return;
  const advice = `To ${deed}, unsubscribe its consumers first. For a second subscription, use another name.`;
  throw new ProtocolError("invalid subscription", `This subscription is in use. ${advice}`);
}

/** Declares what a SUBSCRIBE to a queue asks of it: arguments, a lifetime, or a virtual topic's binding. */
export function declareQueue(context: SessionContext, destination: Destination, headers: Headers): Confirmation {
  const { client, services } = context;
  const { settings, broker } = services;
  const { channel, topic } = destination;
  const old = broker.declarations.of(channel) ?? ORDINARY_QUEUE;
  let declaration = withArguments(old, headers, settings, client);
  if (topic !== undefined) {
    requireFeature(broker.capabilities, "durable subscriptions");
    client.authorize("read", "events", { channel: topic, text: destination.text });
    declaration = withBinding(declaration, { topic, ...readerOf(client) });
  }
  if (declaration.bindings.length === 0) declaration = withLifetime(context, channel, declaration, headers);
  if (declaration === old) return undefined;
  return broker.declarations.declare(channel, allowedDeclaration(context, channel, declaration));
}

function withLifetime(context: SessionContext, queue: string, declaration: Declaration, headers: Headers): Declaration {
  const { settings, broker } = context.services;
  if (!settings.temporaryQueues || !settings.autoDeleteQueues || declaresNothing(headers)) return declaration;
  if (isTemporary(queue) || declaration.holder !== undefined) return declaration;
  const holder = holderIn(context, headers);
  const lifetime = flag(headers, "auto-delete") ? "consumers" : holder && "connection";
  // If the queue exists, RabbitMQ's clients expect an ERROR, which `allowedDeclaration` gives. For other clients the
  // header is ignored.
  if (!lifetime || (!settings.queueArguments && queueExists(context, queue))) return declaration;
  requireFeature(broker.capabilities, "auto-delete queues");
  if (lifetime === "connection") context.temporaries.adopt(queue, "queues");
  return { ...declaration, lifetime, holder };
}

function holderIn({ services, client }: SessionContext, headers: Headers): string | undefined {
  return services.settings.queueArguments && flag(headers, "exclusive") ? client.id : undefined;
}

function readerOf({ principal }: SessionContext["client"]): Pick<Binding, "reader" | "roles"> {
  return { reader: principal.identity, roles: principal.roles() };
}

function withBinding(declaration: Declaration, binding: Binding): Declaration {
  const at = declaration.bindings.findIndex(({ topic }) => topic === binding.topic);
  return {
    ...declaration,
    bindings: at < 0 ? [...declaration.bindings, binding] : declaration.bindings.with(at, binding),
  };
}
