// Makes a queue what a client has asked it to be: bound to a topic, tied to its consumers, or given settings.

import { offers, requireFeature } from "../../../broker/capabilities.ts";
import { ANY_SEGMENTS, isTemporary } from "../../../broker/channel.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import { type Binding, type Declaration, ORDINARY_QUEUE } from "../../../broker/queues/declarations.ts";
import { spaceOfExchange } from "../../../broker/router.ts";
import { asWritten } from "../../../broker/selector/selector.ts";
import type { Collector, QueueWish } from "../../../profiles/commands.ts";
import { WRITERS_ARGUMENTS } from "../../../profiles/features.ts";
import type { Destination } from "../../../profiles/names/destination.ts";
import { ProtocolError } from "../../../profiles/refusals.ts";
import type { SessionContext } from "../../context.ts";
import type { SubscriptionBasics } from "../subscription.ts";
import { allowedDeclaration, queueExists } from "./existing.ts";

export function authorizeCollector({ client }: SessionContext, queue: string, { isPublic }: Collector): void {
  if (!isPublic) return;
  client.authorize("read", "queues", { channel: queue, text: queue });
  // Binding a queue to a topic puts messages into the queue, so the policy must let the client write to it too.
  if (!client.principal.may("write", "queues", queue))
    client.authorize("write", "queues", { channel: queue, text: queue });
}

export function declareCollector(
  context: SessionContext,
  queue: string,
  collector: Collector,
  { destination, selector }: SubscriptionBasics,
  wish: QueueWish | undefined,
): Confirmation {
  const { client, services } = context;
  const { declarations } = services.broker;
  const { rebinding = "add" } = collector;
  const binding = { topic: destination.channel, selector: selector?.text, ...readerOf(context) };
  authorizeCollector(context, queue, collector);
  const known = declarations.of(queue);
  const earlier = known?.bindings.find(({ topic }) => rebinding !== "add" || topic === binding.topic);
  const differs =
    earlier !== undefined &&
    (earlier.topic !== binding.topic || asWritten(earlier.selector) !== asWritten(binding.selector));
  if (differs && rebinding === "ignore") return declarations.saved(queue);
  if (differs) refuseIfInUse(context, queue, "give it another topic or selector");
  const replaces = differs && rebinding === "replace";
  const stored = (!replaces && known) || ORDINARY_QUEUE;
  const old = rebinding === "move" ? { ...stored, bindings: [] } : stored;
  // A later subscriber cannot change the lifetime of an exclusive queue or of a durable subscription.
  const staysAsItIs = old.holder !== undefined || (old.bindings.length > 0 && old.lifetime === "kept");
  const lifetime = staysAsItIs ? old.lifetime : collector.lifetime;
  const owner = collector.isPublic
    ? undefined
    : (old.owner ?? ((collector.lifetime === "kept" && client.identity) || undefined));
  const holder = old.holder ?? (lifetime !== "kept" && wish?.isExclusive ? client.id : undefined);
  const asked = withSettings(context, { ...withBinding(old, binding), lifetime, owner, holder }, wish);
  const declaration = replaces ? asked : allowedDeclaration(context, queue, asked, wish);
  if (replaces) void declarations.remove(queue);
  if (lifetime === "connection") context.temporaries.adopt(queue, "queues");
  return declarations.declare(queue, declaration);
}

export function endCollector({ services }: SessionContext, queue: string): Confirmation {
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

/** Declares what is asked of a queue that a frame names as its destination. */
export function declareQueue(
  context: SessionContext,
  destination: Destination,
  wish: QueueWish | undefined,
): Confirmation {
  const { client, services } = context;
  const { capabilities, declarations } = services.broker;
  const { channel, topic } = destination;
  const old = declarations.of(channel) ?? ORDINARY_QUEUE;
  let declaration = withSettings(context, old, wish);
  if (topic !== undefined) {
    requireFeature(capabilities, "durable subscriptions");
    client.authorize("read", "events", { channel: topic, text: destination.text });
    declaration = withBinding(declaration, { topic, ...readerOf(context) });
  }
  if (wish && declaration.bindings.length === 0) declaration = withLifetime(context, channel, declaration, wish);
  if (declaration === old) return undefined;
  return declarations.declare(channel, allowedDeclaration(context, channel, declaration, wish));
}

/** Settings such as a length limit can discard messages, so only a client that may read the queue may give them. */
export function declareBySending(context: SessionContext, destination: Destination, wish: QueueWish | undefined): void {
  const { client, services } = context;
  const { channel, topic } = destination;
  const isUnbound = topic !== undefined && !services.broker.declarations.of(channel)?.bindings.length;
  const canBind = offers(services.broker.capabilities, "durable subscriptions");
  const binds = isUnbound && canBind && client.may("read", "events", topic);
  if (!client.may("read", "queues", channel)) {
    if (wish) services.telemetry.noteForeign(WRITERS_ARGUMENTS, client);
  } else if (binds || wish)
    void declareQueue(context, binds ? destination : { ...destination, topic: undefined }, wish);
}

/** Returns the same object if the wish has no settings. */
function withSettings({ client }: SessionContext, declaration: Declaration, wish: QueueWish | undefined): Declaration {
  const { settings, maxUnusedMs } = wish ?? {};
  const { deadLetterChannel: channel, deadLetterExchange: exchange, deadLetterKey: key } = settings ?? {};
  if (channel) client.authorize("write", "queues", { channel, text: channel });
  // With no key, dead letters keep their own, and could reach any topic of the exchange.
  if (exchange)
    client.authorize("write", "events", { channel: spaceOfExchange(exchange) + (key ?? ANY_SEGMENTS), text: exchange });
  const expiring = maxUnusedMs === undefined ? declaration : { ...declaration, maxUnusedMs };
  return settings ? { ...expiring, settings: { ...declaration.settings, ...settings } } : expiring;
}

function withLifetime(context: SessionContext, queue: string, declaration: Declaration, wish: QueueWish): Declaration {
  if (isTemporary(queue) || declaration.holder !== undefined) return declaration;
  const holder = wish.isExclusive ? context.client.id : undefined;
  const lifetime = wish.isAutoDelete ? "consumers" : holder && "connection";
  if (!lifetime || (wish.yields && queueExists(context, queue))) return declaration;
  requireFeature(context.services.broker.capabilities, "auto-delete queues");
  if (lifetime === "connection") context.temporaries.adopt(queue, "queues");
  const awaitsConsumer = (!holder && (declaration.awaitsConsumer || wish.awaitsConsumer)) || undefined;
  return { ...declaration, lifetime, holder, awaitsConsumer };
}

function readerOf({ client: { principal } }: SessionContext): Pick<Binding, "reader" | "roles"> {
  return { reader: principal.identity, roles: principal.roles() };
}

function withBinding(declaration: Declaration, binding: Binding): Declaration {
  const at = declaration.bindings.findIndex(({ topic }) => topic === binding.topic);
  return {
    ...declaration,
    bindings: at < 0 ? [...declaration.bindings, binding] : declaration.bindings.with(at, binding),
  };
}
