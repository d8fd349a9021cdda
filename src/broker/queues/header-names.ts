// The names under which a queue's features travel with a message: as STOMP headers, and as KubeMQ's tags.

import { BrokerError } from "../errors.ts";
import type { Message, QueuePolicy } from "../message.ts";
import type { Death } from "./dead-letters.ts";
import type { QueueSettings } from "./settings.ts";

export const PRIORITY = "stompgate-priority";
export const GROUP = "stompgate-group";
export const DEDUP_ID = "stompgate-dedup-id";
export const SENT_TO = "stompgate-sent-to";
/** Marks the messages of a connection that skips its own. STOMP clients never see it. */
export const SENDER = "stompgate-sender";
/** KubeMQ's messages have no fields for these, so a gateway sends them as tags. */
export const EXPIRES_AT = "stompgate-expires-at";
export const EXPIRES_BY_RULE = "stompgate-expires-by-rule";
export const EXPIRES_TO = "stompgate-expires-to";
export const DELIVERIES = "stompgate-deliveries";
export const FAILURES = "stompgate-failures";
export const LAST_REASON = "stompgate-last-reason";
export const FIRST_ID = "stompgate-first-id";
export const IS_TEXT = "stompgate-text";
export const TOPIC = "stompgate-topic";

export const DEATH_TAGS = {
  origin: "stompgate-dead-origin",
  cause: "stompgate-dead-cause",
  reason: "stompgate-dead-reason",
  deliveries: "stompgate-dead-deliveries",
  at: "stompgate-dead-at",
} as const satisfies Record<Exclude<keyof Death, "first" | "topic" | "via" | "route">, string>;

/** Only the server writes these. A sender's headers with these names are not passed on. */
export const SERVER_TAGS: readonly string[] = [
  EXPIRES_AT,
  EXPIRES_BY_RULE,
  EXPIRES_TO,
  DELIVERIES,
  FAILURES,
  LAST_REASON,
  FIRST_ID,
  IS_TEXT,
  TOPIC,
  ...Object.values(DEATH_TAGS),
];

export const MAX_KEY_LENGTH = 512;

export function deathTagsOf(death: Death): [name: string, value: string][] {
  return Object.entries(DEATH_TAGS).flatMap(([field, name]) => {
    const value = death[field as keyof Death];
    return value === undefined ? [] : [[name, String(value)] as [string, string]];
  });
}

/** The priority, group and de-duplication id in a sender's headers or tags. Undefined if there are none. */
function orderingOf(
  lookUp: (name: string) => string | undefined,
  settings: Pick<QueueSettings, "priority">,
): QueuePolicy | undefined {
  const priorityName = settings.priority && lookUp(PRIORITY) === undefined ? "priority" : PRIORITY;
  const priority = lookUp(priorityName);
  const group = checkedKey(GROUP, lookUp(GROUP));
  const dedupId = checkedKey(DEDUP_ID, lookUp(DEDUP_ID));
  if (priority !== undefined && !/^\d$/.test(priority))
    throw new BrokerError("invalid", `The header ${priorityName} must be a whole number from 0 to 9.`);
  if ((priority ?? group ?? dedupId) === undefined) return undefined;
  return { priority: priority === undefined ? undefined : Number(priority), group, dedupId };
}

/** Reads `orderingOf` from the tags of a message that did not come by STOMP. Returns the arguments for `enqueue`. */
export function withOrdering(
  message: Message,
  settings: QueueSettings,
  policy?: QueuePolicy,
): [Message, QueuePolicy | undefined] {
  const ordering = orderingOf((name) => message.tags.get(name), settings);
  if (!ordering) return [message, policy];
  const delivered = ordering.dedupId === undefined ? message : { ...message, tags: message.tags.without([DEDUP_ID]) };
  return [delivered, { ...policy, ...ordering }];
}

export function checkedKey(name: string, value: string | undefined): string | undefined {
  if (value === undefined || (value !== "" && value.length <= MAX_KEY_LENGTH && !value.includes("\0"))) return value;
  throw new BrokerError("invalid", `The header ${name} must be text of 1 to ${MAX_KEY_LENGTH} characters.`);
}
