// A queue's settings, and what they mean for one message. Where they come from is in rules.ts.

import type { Clock } from "../clock.ts";
import { DEFAULT_PRIORITY, LATEST_TIME, type QueuePolicy } from "../message.ts";

/** How one queue behaves. */
export interface QueueSettings {
  readonly maxDeliveries: number;
  /** If absent, `retryDelayAfter` uses its default back-off. */
  readonly retryDelayMs?: number;
  readonly retryMaxDelayMs: number;
  /** If this or `prefetch` is absent, the consumer's protocol supplies a default. 0 means no ack timeout. */
  readonly ackTimeoutMs?: number;
  readonly prefetch?: number;
  readonly ttlMs?: number;
  /** If absent, a message's own `expiresTo` decides, and a message without one is discarded. */
  readonly onExpiry?: "discard" | "dead-letter";
  readonly maxLength?: number;
  readonly maxBytes?: number;
  readonly onOverflow: "refuse" | "dead-letter" | "discard";
  readonly priority: boolean;
  readonly singleConsumer: boolean;
  readonly dedupWindowMs: number;
  /** A local name. Replaces `dlq.<channel>`, and wins over `deadLetterExchange`. */
  readonly deadLetterChannel?: string | undefined;
  // Only a declaration or a definitions file sets the rest.
  /** Routes the dead letters, by `deadLetterKey` or else by their own keys. "" is no exchange. */
  readonly deadLetterExchange?: string | undefined;
  readonly deadLetterKey?: string | undefined;
  /** A definitions file's queue is emptied after this long with no consumer. */
  readonly maxUnusedMs?: number;
  /** The highest `plainPriority` that counts. If it is set, a message that has no priority has the lowest. */
  readonly maxPriority?: number;
  /** A lower `plainPriority` counts as this one. */
  readonly minPriority?: number;
  /** `ttlMs` is a client's, and so also shortens the expiry that a message has of its own. */
  readonly capsExpiry?: boolean;
  /** The length limits are a client's. No message is taken out to make room for those that consumers hold. */
  readonly limitsOnlyWaiting?: boolean;
  /** A redelivery tells its consumer how many deliveries came before it, in the profile's own header. */
  readonly countsDeliveries?: boolean;
}

export type OpenSettings = { -readonly [Field in keyof QueueSettings]?: QueueSettings[Field] };

/** A client's declaration may lower these settings below the operator's value, but not raise them. */
export const LIMITS = ["maxLength", "maxBytes", "ttlMs", "maxDeliveries", "maxUnusedMs"] as const;

/** Everything that a queue keeps, delayed and unsettled messages too. The bytes are those of bodies. */
export interface QueueLength {
  readonly count: number;
  readonly bytes: number;
}

export function hasLimit({ maxLength, maxBytes }: Partial<QueueSettings>): boolean {
  return (maxLength ?? maxBytes) !== undefined;
}

/** What a queue does when it is full, if it has a limit. */
export function overflowOf(settings: QueueSettings): QueueSettings["onOverflow"] | undefined {
  return hasLimit(settings) ? settings.onOverflow : undefined;
}

/** Whether a full queue takes out its oldest message for a new one. */
export function makesRoom(settings: QueueSettings): boolean {
  return hasLimit(settings) && settings.onOverflow !== "refuse";
}

export function fits({ maxLength, maxBytes }: QueueSettings, count: number, bytes: number): boolean {
  return count <= (maxLength ?? count) && bytes <= (maxBytes ?? bytes);
}

/** When a message with no expiry of its own expires, given the time `from` at which it becomes deliverable. */
export function expiryOf({ ttlMs }: QueueSettings, from: number): number | undefined {
  return ttlMs === undefined ? undefined : from + ttlMs;
}

/** Long enough for the back end to store a message and deliver it to an idle consumer. */
const ONE_TRY_MS = 5000;

/** Turns `plainPriority` into a priority, if the queue obeys it. */
export function withPriority(policy: QueuePolicy, settings: QueueSettings): QueuePolicy {
  const { priority, minPriority = 0, maxPriority } = settings;
  const asked = policy.plainPriority ?? (maxPriority === undefined ? undefined : 0);
  if (!priority || asked === undefined || policy.priority !== undefined || policy.death) return policy;
  return { ...policy, priority: Math.min(Math.max(asked, minPriority), maxPriority ?? 9) };
}

/** A queue that was declared with priorities ranks its dead letters too, or a retry would lose its rank on the way back. */
export function deadLetterPriorityIn(
  { minPriority = 0, maxPriority }: QueueSettings,
  alive = DEFAULT_PRIORITY,
): number {
  return maxPriority === undefined ? DEFAULT_PRIORITY : Math.min(Math.max(alive, minPriority), maxPriority);
}

/** Turns `nowOrNever`, or a queue's `ttlMs` of 0, into an expiry. */
export function withImmediateExpiry(
  policy: QueuePolicy,
  { ttlMs }: QueueSettings,
  hasIdleConsumer: () => boolean,
  clock: Clock,
): QueuePolicy {
  if (!policy.nowOrNever && (ttlMs !== 0 || policy.deliverAt !== undefined)) return policy;
  const expiresAt = clock.now() + (hasIdleConsumer() ? ONE_TRY_MS : 0);
  return { ...policy, expiresAt: Math.min(expiresAt, policy.expiresAt ?? expiresAt) };
}

/** Adds an expiry from the queue's `ttlMs` to a sender's policy, unless the sender's own expiry holds. */
export function withExpiry<Policy extends QueuePolicy | undefined>(
  policy: Policy,
  settings: QueueSettings,
  clock: Clock,
): Policy | QueuePolicy {
  if (policy?.lifeMs !== undefined) {
    const { lifeMs, deliverAt = clock.now(), expiresAt = LATEST_TIME } = policy;
    const dated: QueuePolicy = { ...policy, lifeMs: undefined, expiresAt: Math.min(deliverAt + lifeMs, expiresAt) };
    return withExpiry(dated, settings, clock);
  }
  if (settings.ttlMs === undefined) return policy;
  const expiresAt = (policy?.deliverAt ?? clock.now()) + settings.ttlMs;
  if (policy?.expiresAt !== undefined && (!settings.capsExpiry || policy.expiresAt <= expiresAt)) return policy;
  return { ...policy, expiresAt, expiresByRule: true };
}
