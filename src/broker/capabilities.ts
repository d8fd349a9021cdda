import { BrokerError } from "./errors.ts";
import type { QueuePolicy } from "./message.ts";
import type { QueueRule } from "./queues/rules.ts";

export type BrokerFeature =
  | "priority"
  | "message groups"
  | "de-duplication"
  | "length limits"
  | "a single consumer"
  | "selectors on queues"
  | "wildcards on queues"
  | "durable subscriptions"
  | "acknowledged topic subscriptions"
  | "auto-delete queues";

/** What a back end cannot do. */
export interface Capabilities {
  /** For each feature that it lacks, the way round. */
  readonly lacks: Readonly<Partial<Record<BrokerFeature, string>>>;
  /** The longest that it can hold a message back. */
  readonly maxDelayMs: number;
  /** Whether an operator can act on some of a queue's messages, and not only on all. */
  readonly actsOnSelections: boolean;
}

export const EVERYTHING: Capabilities = {
  lacks: {},
  maxDelayMs: Number.POSITIVE_INFINITY,
  actsOnSelections: true,
};

export function requireFeature({ lacks }: Capabilities, feature: BrokerFeature): void {
  const advice = lacks[feature];
  if (advice) throw new BrokerError("unsupported", `This back end cannot offer ${feature}. ${advice}`);
}

export function requireDelay({ maxDelayMs }: Capabilities, delayMs: number): void {
  if (delayMs <= maxDelayMs) return;
  throw new BrokerError("unsupported", `This back end cannot delay a retry past ${maxDelayMs} ms. Ask for less.`);
}

export function requireSelections({ actsOnSelections }: Capabilities): void {
  if (actsOnSelections) return;
  throw new BrokerError("unsupported", "this KubeMQ server cannot act on some of a queue's messages, only on all");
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
    singleConsumer: () => requireFeature(capabilities, "a single consumer"),
    retryDelayMs: (delayMs) => requireDelay(capabilities, delayMs),
    retryMaxDelayMs: (delayMs) => requireDelay(capabilities, delayMs),
  };
  if (value !== false) checks[field as keyof QueueRule]?.(Number(value));
}

/** The error names the field. */
export function requireRule(capabilities: Capabilities, rule: QueueRule): void {
  for (const [field, value] of Object.entries(rule)) {
    try {
      requireSetting(capabilities, field, value);
    } catch (cause) {
      throw new Error(`${field}: ${(cause as Error).message}`, { cause });
    }
  }
}
