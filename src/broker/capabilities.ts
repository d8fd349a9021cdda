import { BrokerError } from "./errors.ts";
import type { QueuePolicy } from "./message.ts";
import type { QueueRule } from "./queues/rules.ts";

/** What a client's frames can ask for. */
export type ClientFeature =
  | "priority"
  | "message groups"
  | "de-duplication"
  | "length limits"
  | "a queue's own time to live"
  | "a single consumer"
  | "selectors on queues"
  | "wildcards on queues"
  | "durable subscriptions"
  | "acknowledged topic subscriptions"
  | "auto-delete queues"
  | "delays on topics"
  | "consumer priority"
  | "addresses that keep their routing type";

/** What the management app can ask for. */
export type OperatorFeature =
  /** The data is in this process, which so can back it up, limit it, time its commits and read it at any moment. */
  | "local storage"
  | "atomic transactions"
  | "actions on single messages"
  | "pausing a queue"
  | "purging a store"
  | "reading backwards"
  | "access to held or delayed messages"
  | "a list of all responders";

export type BrokerFeature = ClientFeature | OperatorFeature;

/** The one place where a back end says what it cannot do. Callers ask here, and refusals are worded from here. */
export interface Capabilities {
  /** For each feature that the back end lacks, what to do instead. */
  readonly lacks: Readonly<Partial<Record<BrokerFeature, string>>>;
  /** The longest delay that a message can have. */
  readonly maxDelayMs: number;
}

export const EVERYTHING: Capabilities = { lacks: {}, maxDelayMs: Number.POSITIVE_INFINITY };

export function offers({ lacks }: Capabilities, feature: BrokerFeature): boolean {
  return lacks[feature] === undefined;
}

export function requireFeature({ lacks }: Capabilities, feature: BrokerFeature): void {
  const advice = lacks[feature];
  if (advice) throw new BrokerError("unsupported", `This back end cannot offer ${feature}. ${advice}`);
}

export function requireDelay({ maxDelayMs }: Capabilities, delayMs: number): void {
  if (delayMs <= maxDelayMs) return;
  throw new BrokerError("unsupported", `This back end cannot delay a retry past ${maxDelayMs} ms. Ask for less.`);
}

export function requirePolicy(capabilities: Capabilities, { priority, group, dedupId }: QueuePolicy): void {
  if (priority !== undefined) requireFeature(capabilities, "priority");
  if (group !== undefined) requireFeature(capabilities, "message groups");
  if (dedupId !== undefined) requireFeature(capabilities, "de-duplication");
}

export function requireSetting(capabilities: Capabilities, field: string, value: unknown): void {
  const checks: Partial<Record<keyof QueueRule, (value: number) => void>> = {
    priority: () => requireFeature(capabilities, "priority"),
    dedupWindowMs: () => requireFeature(capabilities, "de-duplication"),
    maxLength: () => requireFeature(capabilities, "length limits"),
    maxBytes: () => requireFeature(capabilities, "length limits"),
    onOverflow: () => requireFeature(capabilities, "length limits"),
    maxUnusedMs: () => requireFeature(capabilities, "auto-delete queues"),
    singleConsumer: () => requireFeature(capabilities, "a single consumer"),
    retryDelayMs: (delayMs) => requireDelay(capabilities, delayMs),
    retryMaxDelayMs: (delayMs) => requireDelay(capabilities, delayMs),
  };
  if (value !== false) checks[field as keyof QueueRule]?.(Number(value));
}

/** The error names the field. */
export function requireRule(capabilities: Capabilities, rule: Partial<QueueRule>): void {
  for (const [field, value] of Object.entries(rule)) {
    try {
      requireSetting(capabilities, field, value);
    } catch (cause) {
      throw new Error(`${field}: ${(cause as Error).message}`, { cause });
    }
  }
}
