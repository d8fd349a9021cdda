// What becomes of a queue message that was not acknowledged. Both back ends carry out these decisions.

import { DELAYED_EVENTS, hostPrefixOf, inHostOf, isOwn, localNameOf, segmentOf } from "../channel.ts";
import { LATEST_TIME, type Message, type QueuedMessage, type QueuePolicy } from "../message.ts";
import { backOffMs } from "../primitives/timers.ts";
import { routingKeyOf, spaceOfExchange } from "../router.ts";
import { type Death, deadLetterChannelOf, holdsDeadLetters } from "./dead-letters.ts";
import type { QueueSettings } from "./settings.ts";

/** Why a delivery ended without an ACK. */
export type DeliveryFailure =
  /** A NACK or an ack timeout. `delayMs` replaces the queue's retry delay. */
  | {
      readonly kind: "failed";
      readonly delayMs?: number | undefined;
      readonly reason?: string | undefined;
      /** If there is no delay, the message returns to its old place and is not treated as a retry. */
      readonly keepsPlace?: boolean;
    }
  /** The consumer asks for a dead letter. */
  | { readonly kind: "rejected"; readonly delayMs?: number | undefined; readonly reason?: string | undefined }
  /** The consumer left. Only its oldest delivery may be what made it leave, so only that one counts as a failure. */
  | { readonly kind: "abandoned"; readonly oldest: boolean };

/** A consumer's answer to a delivery. */
export type Verdict = "ack" | DeliveryFailure;

/**
 * With no `retryDelayMs`, a message's first failures are retried at once, as on KubeMQ, and later ones with back-off.
 * Without the back-off, a worker whose database is down would use up a message's deliveries in seconds.
 */
const PROMPT_RETRIES = 5;
const FIRST_BACK_OFF_MS = 100;

export const FAILED: DeliveryFailure = { kind: "failed" };
/** Has the effect of `FAILED`. A trace tells the two apart. */
export const TIMED_OUT: DeliveryFailure = { kind: "failed" };

export type DeliveryHistory = Pick<QueuedMessage, "channel" | "deliveries" | "failures" | "reason" | "policy">;

export interface Requeue {
  readonly kind: "requeue";
  readonly deliveries: number;
  readonly failures: number;
  readonly reason: string | undefined;
  /** When the retry is due. If absent, the message returns to its old place in the queue. */
  readonly retryAt: number | undefined;
}

export interface DeadLetter {
  readonly kind: "dead";
  readonly to: string;
  readonly death: Death;
}

export function dispositionAfter(
  failure: DeliveryFailure,
  message: DeliveryHistory,
  settings: QueueSettings,
  now: number,
): Requeue | DeadLetter {
  const { channel, deliveries } = message;
  const abandoned = failure.kind === "abandoned";
  const counts = !abandoned || failure.oldest;
  const failures = message.failures + Number(counts);
  const reason = (!abandoned && failure.reason) || message.reason;
  const rejected = failure.kind === "rejected";
  if (mayDie(channel, settings) && (rejected || (counts && failures >= deliveryLimit(message, settings))))
    return deadLetter({ ...message, reason }, rejected ? "rejected" : "deliveries", settings, now);
  if (abandoned) return { kind: "requeue", deliveries, failures, reason, retryAt: undefined };
  const delayMs = failure.delayMs ?? retryDelayAfter(failures, settings);
  const keepsPlace = !rejected && failure.keepsPlace && delayMs === 0;
  const retryAt = keepsPlace ? undefined : Math.min(now + delayMs, LATEST_TIME);
  return { kind: "requeue", deliveries, failures, reason, retryAt };
}

/** A dead letter does not become one again, unless a definitions file gives its queue a dead-letter exchange. */
function mayDie(channel: string, { deadLetterExchange }: QueueSettings): boolean {
  return deadLetterExchange !== undefined || !holdsDeadLetters(channel);
}

/** How long a message waits after this many failures. */
export function retryDelayAfter(failures: number, { retryDelayMs, retryMaxDelayMs }: QueueSettings): number {
  // A rule's `retryDelayMs` applies even if it is above `retryMaxDelayMs`.
  if (retryDelayMs !== undefined) return backOffMs(retryDelayMs, Math.max(retryMaxDelayMs, retryDelayMs), failures - 1);
  return failures <= PROMPT_RETRIES ? 0 : backOffMs(FIRST_BACK_OFF_MS, retryMaxDelayMs, failures - PROMPT_RETRIES - 1);
}

/** Returns undefined if the message may be delivered. `message.deliveries` includes the delivery about to be made. */
export function dispositionInsteadOfDelivery(
  message: DeliveryHistory,
  settings: QueueSettings,
  now: number,
): DeadLetter | "discard" | undefined {
  const { channel, failures, policy } = message;
  const expired = isPastExpiry(policy, now);
  // Crash recovery counts a failure without checking the delivery limit, so the limit is checked here too.
  if (!expired && (failures < deliveryLimit(message, settings) || !mayDie(channel, settings))) return undefined;
  const waiting = { ...message, deliveries: message.deliveries - 1 };
  return expired ? dispositionOnExpiry(waiting, settings, now) : deadLetter(waiting, "deliveries", settings, now);
}

export function isPastExpiry({ expiresAt }: QueuePolicy, now: number): boolean {
  return expiresAt !== undefined && expiresAt <= now;
}

export function hasExpired(disposition: DeadLetter | "discard"): boolean {
  return disposition === "discard" || disposition.death.cause === "expired";
}

type DeadLetterSource = Pick<DeliveryHistory, "channel" | "deliveries" | "reason"> &
  Partial<Pick<DeliveryHistory, "policy">>;

export function dispositionOnExpiry(
  message: DeadLetterSource,
  settings: QueueSettings,
  now: number,
): DeadLetter | "discard" {
  const { channel, policy } = message;
  // A sender's wish is followed once, so a message cannot go round between queues that each expire it.
  const wish = settings.onExpiry || policy?.death || holdsDeadLetters(channel) ? undefined : policy?.expiresTo;
  // The rule that gave the message its life has gone, and with it what the rule said of expired messages.
  const isOrphan = policy?.expiresByRule && settings.ttlMs === undefined && !holdsDeadLetters(channel);
  const onExpiry = settings.onExpiry ?? (isOrphan ? "dead-letter" : "discard");
  if (wish === undefined && onExpiry !== "dead-letter") return "discard";
  const dead = deadLetter(message, "expired", settings, now);
  return wish && wish !== dead.death.origin ? { ...dead, to: inHostOf(channel, wish) } : dead;
}

export function dispositionOnOverflow(
  message: DeadLetterSource,
  settings: QueueSettings,
  now: number,
): DeadLetter | "discard" {
  return settings.onOverflow === "discard" ? "discard" : deadLetter(message, "overflow", settings, now);
}

export function deadLetter(
  message: DeadLetterSource,
  cause: NonNullable<Death["cause"]>,
  settings: QueueSettings,
  at: number,
): DeadLetter {
  const { channel, reason, deliveries, policy } = message;
  const { deadLetterChannel, deadLetterExchange: exchange, deadLetterKey: key } = settings;
  // As on KubeMQ, the sender's dead-letter queue is used only for failed deliveries, not for expiry or overflow.
  const named = cause === "rejected" || cause === "deliveries" ? policy?.deadLetterChannel : undefined;
  const death = { origin: localNameOf(channel), cause, reason, deliveries, at };
  const to = named || deadLetterChannel;
  if (to || !exchange) return { kind: "dead", to: to ? inHostOf(channel, to) : deadLetterChannelOf(channel), death };
  return { kind: "dead", to: inHostOf(channel, DELAYED_EVENTS), death: { ...death, via: { exchange, key } } };
}

/** The event that a dead letter becomes in the exchange that its `death` names. */
export function asDeadEvent(message: Message, death: Death): Message & { readonly death: Death } {
  const { channel, metadata, tags, body, id, clientId, isText, topic = "" } = message;
  const { exchange, key } = death.via as NonNullable<Death["via"]>;
  const arrival = death.topic ?? topic;
  const routingKey = key ?? (arrival ? routingKeyOf(arrival) : death.origin);
  // On `amq.topic`, a key such as a subscription's own name would lead out of the exchange.
  const name =
    spaceOfExchange(exchange) + (isOwn(routingKey) || hostPrefixOf(routingKey) ? segmentOf(routingKey) : routingKey);
  const first = death.first && { ...death.first, topic: death.first.topic ?? topic };
  const content = { metadata, tags, body, id, clientId, isText };
  return { ...content, channel: hostPrefixOf(channel) + name, death: { ...death, topic: arrival, first } };
}

/** Of the `queues` that a dead event is routed to, those that get it. One that nobody would get stays a dead letter. */
export function queuesForDead(event: Message, death: Death, queues: readonly string[], isHeard: boolean): string[] {
  // A message that no consumer rejected would go round for ever.
  const passed = death.cause === "rejected" ? [] : [death.origin, ...(death.route ?? [])];
  const onward = queues.filter((queue) => !passed.includes(localNameOf(queue)));
  return onward.length > 0 || isHeard ? onward : [deadLetterChannelOf(inHostOf(event.channel, death.origin))];
}

export function deliveryLimit({ policy }: Pick<DeliveryHistory, "policy">, { maxDeliveries }: QueueSettings): number {
  return policy.maxDeliveries || maxDeliveries;
}
