import { DELAYED_EVENTS } from "../channel.ts";
import { ChannelTrie } from "../channel-trie.ts";
import type { Clock } from "../clock.ts";
import { LATEST_TIME, type QueuePolicy } from "../message.ts";
import { holdsDeadLetters } from "./dead-letters.ts";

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
  // Only a declaration sets the rest.
  /** Replaces `dlq.<channel>`. */
  readonly deadLetterChannel?: string;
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

/** `queue` is dotted, and may hold wildcards. */
export type QueueRule = Partial<QueueSettings> & { readonly queue: string };

const DEFAULTS = {
  retryMaxDelayMs: 60_000,
  onOverflow: "refuse",
  priority: false,
  singleConsumer: false,
  dedupWindowMs: 600_000,
} as const;

/** No rule applies to delayed events, and however many crashes interrupt one, it does not become a dead letter. */
const OF_DELAYED_EVENTS: QueueSettings = { ...DEFAULTS, maxDeliveries: Number.POSITIVE_INFINITY };

/** A client's declaration may lower these settings below a rule's value, but not raise them. */
const LIMITS = ["maxLength", "maxBytes", "ttlMs", "maxDeliveries"] as const;

/** What a client has declared of one queue. */
export interface DeclaredSettings {
  readonly asked: Partial<QueueSettings>;
  /** Set if the queue is bound to a topic: "kept" for a durable subscription, "passing" if it ends with its clients. */
  readonly subscription?: "kept" | "passing" | undefined;
}

/** The client's settings that take effect: those that the operator's rules have not `set`, and stricter limits. */
function allowedOf({ asked, subscription }: DeclaredSettings, set: Partial<QueueSettings>): Partial<QueueSettings> {
  const isStricter = (field: string): boolean =>
    LIMITS.some((limit) => limit === field && (asked[limit] as number) < (set[limit] as number));
  const allowed: { -readonly [Field in keyof QueueSettings]?: QueueSettings[Field] } = Object.fromEntries(
    Object.entries(asked).filter(([field]) => !(field in set) || isStricter(field)),
  );
  // If a rule's length or size limit is in force, the client may not choose what happens at that limit.
  const isSetByRule = (limit: "maxLength" | "maxBytes"): boolean => limit in set && !(limit in allowed);
  if (isSetByRule("maxLength") || isSetByRule("maxBytes")) delete allowed.onOverflow;
  // A full bound queue that refuses messages makes the topic's publishers fail. A subscriber must not be able to cause
  // that, so only the operator's limit on a durable subscription may refuse.
  const refuses = (allowed.onOverflow ?? set.onOverflow ?? DEFAULTS.onOverflow) === "refuse";
  if (refuses && (subscription === "passing" || (subscription && hasLimit(allowed))))
    allowed.onOverflow = asked.onExpiry === "dead-letter" ? "dead-letter" : "discard";
  if (allowed.ttlMs) allowed.capsExpiry = true;
  if (hasLimit(allowed) && !hasLimit(set)) allowed.limitsOnlyWaiting = true;
  return allowed;
}

/** The settings of every queue. For each field, the first matching rule that sets it wins. */
export class QueueRules {
  readonly #fallback: QueueSettings;
  #list: readonly QueueRule[] = [];
  /** Maps each rule's queue filter to the rule's position in `#list`. */
  #trie = new ChannelTrie<number>();
  /** Merged settings, keyed by the trie's cached match, so they are dropped when the trie's cache is. */
  readonly #merged = new WeakMap<object, QueueSettings>();
  /** By queue: the client's declared settings, and a cache of those merged with the rules. */
  readonly #declared = new Map<string, { readonly own: DeclaredSettings; merged?: QueueSettings }>();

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

  /** Sets or clears a client's settings for a queue. A dead-letter queue ignores them: only rules may limit it. */
  declare(channel: string, own: DeclaredSettings | undefined): void {
    if (own && !holdsDeadLetters(channel)) this.#declared.set(channel, { own });
    else this.#declared.delete(channel);
  }

  of(channel: string): QueueSettings {
    const declared = this.#declared.size === 0 ? undefined : this.#declared.get(channel);
    if (!declared) return this.#byRules(channel);
    declared.merged ??= { ...this.#byRules(channel), ...this.#allowedIn(channel) };
    return declared.merged;
  }

  /** Where a queue's setting came from, or undefined for the default. A rule's position counts from 1. */
  sourceOf(
    channel: string,
    field: keyof QueueSettings,
  ): "declaration" | { position: number; queue: string } | undefined {
    if (this.#allowedIn(channel)[field] !== undefined) return "declaration";
    const rule = this.#rulesFor(channel).find((each) => each[field] !== undefined);
    return rule && { position: this.#list.indexOf(rule) + 1, queue: rule.queue };
  }

  #allowedIn(channel: string): Partial<QueueSettings> {
    const own = this.#declared.get(channel)?.own;
    return own ? allowedOf(own, this.#setByRules(channel)) : {};
  }

  #setByRules(channel: string): Partial<QueueSettings> {
    return Object.assign({}, ...this.#rulesFor(channel).reverse());
  }

  #byRules(channel: string): QueueSettings {
    if (channel === DELAYED_EVENTS) return OF_DELAYED_EVENTS;
    if (this.#list.length === 0) return this.#fallback;
    const matches = this.#trie.match(channel);
    if (matches.length === 0) return this.#fallback;
    let settings = this.#merged.get(matches);
    if (!settings) {
      settings = { ...this.#fallback, ...this.#setByRules(channel) };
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
