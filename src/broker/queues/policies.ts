// What a definitions file says of queues, and how RabbitMQ combines a queue's arguments with its policies. All of it is
// plain data, because the storage thread gets a copy.

import { DURABLE_PREFIX, isOwn } from "../channel.ts";
import { looseNameOf } from "../channel-name.ts";
import { DEFAULT_EXCHANGE } from "../router.ts";
import { holdsDeadLetters } from "./dead-letters.ts";
import { hasLimit, LIMITS, type OpenSettings, type QueueSettings } from "./settings.ts";

export type QueueType = "classic" | "quorum";

export interface DefinedQueue {
  readonly type: QueueType;
  readonly isAutoDelete: boolean;
  readonly settings: Partial<QueueSettings>;
}

export interface DefinedPolicy {
  readonly pattern: RegExp;
  readonly types: readonly QueueType[];
  readonly settings: Partial<QueueSettings>;
}

/** One virtual host's queues and limits. */
export interface HostRules {
  /** By local name. */
  readonly queues: Map<string, DefinedQueue>;
  /** In each list, only the first that matches a queue applies. */
  readonly policies: DefinedPolicy[];
  readonly operatorPolicies: DefinedPolicy[];
  defaultType: QueueType;
  maxQueues?: number | undefined;
  maxBytes?: number | undefined;
}

/** A quorum queue has two priorities, normal and high, and dead-letters a message that comes back more than 20 times. */
export const QUORUM = { countsDeliveries: true, priority: true, minPriority: 4, maxPriority: 5 };
export const QUORUM_DELIVERIES = 21;

/** Begins RabbitMQ's name for the queue of a subscription to an exchange. */
export const SUBSCRIPTION_PREFIX = "stomp-subscription-";
const MADE_UP = "0".repeat(22);

/** The name that the patterns of policies and permissions see: the one that RabbitMQ would have for a local name. */
export function resourceNameOf(queue: string): string {
  if (!isOwn(queue)) return looseNameOf(queue).replaceAll("%2F", "/");
  return (queue.startsWith(DURABLE_PREFIX) ? SUBSCRIPTION_PREFIX : "amq.gen-") + MADE_UP;
}

/** The file's settings for the queue with this local name. `asked` is what a client has declared. */
export function definedSettingsOf(
  host: HostRules,
  queue: string,
  asked: Partial<QueueSettings>,
  isSubscription: boolean,
): Partial<QueueSettings> {
  const defined = host.queues.get(queue);
  // A broad policy would otherwise expire the dead letters that we keep where RabbitMQ would have lost them.
  if (!defined && holdsDeadLetters(queue)) return {};
  const name = resourceNameOf(isSubscription && isOwn(queue) ? DURABLE_PREFIX : queue);
  const type = defined?.type ?? (asked.countsDeliveries ? "quorum" : isOwn(queue) ? "classic" : host.defaultType);
  const [policy, ofOperator] = [host.policies, host.operatorPolicies].map(
    (list) => list.find(({ pattern, types }) => types.includes(type) && pattern.test(name))?.settings,
  );
  const layers = [policy, ofOperator, defined?.settings];
  const set: OpenSettings = Object.assign({}, type === "quorum" && QUORUM, ...layers);
  for (const limit of LIMITS)
    if (limit in set) set[limit] = Math.min(...layers.map((layer) => layer?.[limit] ?? Number.POSITIVE_INFINITY));

  const hasOwnExchange = asked.onExpiry === "dead-letter" && !defined;
  const { deadLetterExchange: exchange, deadLetterKey: key } = set;
  if (hasOwnExchange) {
    delete set.deadLetterExchange;
    if (asked.deadLetterKey) delete set.deadLetterKey;
  } else if (exchange !== undefined) {
    // Both fields are set, even to undefined, so that a client cannot send these dead letters elsewhere.
    Object.assign(set, { deadLetterChannel: exchange === "" ? key : undefined, deadLetterKey: key });
    if (exchange === "" && key === undefined) set.deadLetterExchange = DEFAULT_EXCHANGE;
  }
  const deadLetters = hasOwnExchange || exchange !== undefined;
  if (deadLetters) set.onExpiry = "dead-letter";
  if (deadLetters && type === "quorum" && !asked.maxDeliveries) set.maxDeliveries ??= QUORUM_DELIVERIES;
  if (hasLimit(set) || (deadLetters && asked.onOverflow === "discard"))
    if (set.onOverflow !== "refuse") set.onOverflow = deadLetters ? "dead-letter" : "discard";
  if (hasLimit(set)) set.limitsOnlyWaiting = true;
  if (set.ttlMs) set.capsExpiry = true;
  return set;
}
