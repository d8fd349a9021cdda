import { ChannelTrie } from "../channel-trie.ts";
import type { Clock } from "../clock.ts";
import type { QueuePolicy } from "../message.ts";
import { holdsDeadLetters } from "./dead-letters.ts";

/** How one queue behaves. */
export interface QueueSettings {
  readonly maxDeliveries: number;
  readonly retryDelayMs: number;
  readonly retryMaxDelayMs: number;
  /** These two are absent where the consumer's protocol has its own default. An ack timeout of 0 is none. */
  readonly ackTimeoutMs?: number;
  readonly prefetch?: number;
  readonly ttlMs?: number;
  readonly onExpiry: "discard" | "dead-letter";
  readonly maxLength?: number;
  readonly maxBytes?: number;
  readonly onOverflow: "refuse" | "dead-letter";
  readonly priority: boolean;
  readonly singleConsumer: boolean;
  readonly dedupWindowMs: number;
  /** Replaces `dlq.<channel>`. Only a declaration sets it. */
  readonly deadLetterChannel?: string;
}

/** `queue` is dotted, and may hold wildcards. */
export type QueueRule = Partial<QueueSettings> & { readonly queue: string };

const DEFAULTS = {
  retryDelayMs: 0,
  retryMaxDelayMs: 60_000,
  onExpiry: "discard",
  onOverflow: "refuse",
  priority: false,
  singleConsumer: false,
  dedupWindowMs: 600_000,
} as const;

/** The settings of every queue. For each field, the first matching rule that sets it wins. */
export class QueueRules {
  readonly #fallback: QueueSettings;
  #list: readonly QueueRule[] = [];
  /** The rules' positions. */
  #trie = new ChannelTrie<number>();
  /** Lasts as long as the trie remembers the match. */
  readonly #merged = new WeakMap<object, QueueSettings>();
  /** What clients have declared, and that over the rules' settings. */
  readonly #declared = new Map<string, { readonly own: Partial<QueueSettings>; merged?: QueueSettings }>();

  constructor(maxDeliveries: number) {
    this.#fallback = { ...DEFAULTS, maxDeliveries };
  }

  /** A new array after each `use`. */
  get list(): readonly QueueRule[] {
    return this.#list;
  }

  use(rules: readonly QueueRule[]): void {
    this.#list = [...rules];
    this.#trie = new ChannelTrie();
    for (const [position, { queue }] of rules.entries()) this.#trie.add(queue, position);
    for (const declared of this.#declared.values()) declared.merged = undefined;
  }

  /** Gives one queue settings that win over the rules, or takes them away. */
  declare(channel: string, own: Partial<QueueSettings> | undefined): void {
    if (own) this.#declared.set(channel, { own });
    else this.#declared.delete(channel);
  }

  of(channel: string): QueueSettings {
    const declared = this.#declared.size === 0 ? undefined : this.#declared.get(channel);
    if (!declared) return this.#byRules(channel);
    declared.merged ??= { ...this.#byRules(channel), ...declared.own };
    return declared.merged;
  }

  /** What gave a queue one of its settings, unless that is the fallback. A rule's position counts from 1. */
  sourceOf(
    channel: string,
    field: keyof QueueSettings,
  ): "declaration" | { position: number; queue: string } | undefined {
    if (this.#declared.get(channel)?.own[field] !== undefined) return "declaration";
    const rule = this.#rulesFor(channel).find((each) => each[field] !== undefined);
    return rule && { position: this.#list.indexOf(rule) + 1, queue: rule.queue };
  }

  #byRules(channel: string): QueueSettings {
    if (this.#list.length === 0) return this.#fallback;
    const matches = this.#trie.match(channel);
    if (matches.length === 0) return this.#fallback;
    let settings = this.#merged.get(matches);
    if (!settings) {
      settings = Object.assign({}, this.#fallback, ...this.#rulesFor(channel).reverse()) as QueueSettings;
      this.#merged.set(matches, settings);
    }
    return settings;
  }

  #rulesFor(channel: string): QueueRule[] {
    const positions = this.#trie.match(channel).toSorted((a, b) => a - b);
    const rules = positions.map((position) => this.#list[position] as QueueRule);
    return rules.filter(({ queue }) => !holdsDeadLetters(channel) || holdsDeadLetters(queue));
  }
}

/** Everything that a queue keeps, delayed and unsettled messages too. The bytes are those of bodies. */
export interface QueueLength {
  readonly count: number;
  readonly bytes: number;
}

/** What a queue does when it is full, if it has a limit. */
export function overflowOf(settings: QueueSettings): QueueSettings["onOverflow"] | undefined {
  return (settings.maxLength ?? settings.maxBytes) === undefined ? undefined : settings.onOverflow;
}

export function fits({ maxLength, maxBytes }: QueueSettings, count: number, bytes: number): boolean {
  return count <= (maxLength ?? count) && bytes <= (maxBytes ?? bytes);
}

/** When a message that names no life of its own expires, if it can be delivered from `from`. */
export function expiryOf({ ttlMs }: QueueSettings, from: number): number | undefined {
  return ttlMs === undefined ? undefined : from + ttlMs;
}

/** Time enough for the back end to keep a message and hand it on. */
const ONE_TRY_MS = 5000;

/** Turns `nowOrNever` into an expiry. */
export function withImmediateExpiry(policy: QueuePolicy, hasIdleConsumer: () => boolean, clock: Clock): QueuePolicy {
  if (!policy.nowOrNever) return policy;
  const expiresAt = clock.now() + (hasIdleConsumer() ? ONE_TRY_MS : 0);
  return { ...policy, expiresAt: Math.min(expiresAt, policy.expiresAt ?? expiresAt) };
}

/** A sender's policy, with the queue's life if it names none. */
export function withExpiry<Policy extends QueuePolicy | undefined>(
  policy: Policy,
  settings: QueueSettings,
  clock: Clock,
): Policy | QueuePolicy {
  if (settings.ttlMs === undefined || policy?.expiresAt !== undefined) return policy;
  return { ...policy, expiresAt: expiryOf(settings, policy?.deliverAt ?? clock.now()) };
}
