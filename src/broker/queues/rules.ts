import { holdsDelayedEvents, hostPrefixOf, localNameOf } from "../channel.ts";
import { ChannelTrie } from "../channel-trie.ts";
import { holdsDeadLetters } from "./dead-letters.ts";
import { type DefinedQueue, definedSettingsOf, type HostRules } from "./policies.ts";
import { hasLimit, LIMITS, type OpenSettings, type QueueSettings } from "./settings.ts";

/** `queue` is a local name, and may hold wildcards. Without the prefix of one `host`, the rule is for every host. */
export type QueueRule = Partial<QueueSettings> & { readonly queue: string; readonly host?: string };

const DEFAULTS = {
  retryMaxDelayMs: 60_000,
  onOverflow: "refuse",
  priority: false,
  singleConsumer: false,
  dedupWindowMs: 600_000,
} as const;

/** No rule applies to delayed events, and however many crashes interrupt one, it does not become a dead letter. */
const OF_DELAYED_EVENTS: QueueSettings = { ...DEFAULTS, maxDeliveries: Number.POSITIVE_INFINITY };

const MAX_CACHED = 65_536;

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
  const allowed: OpenSettings = Object.fromEntries(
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

/** The settings of every queue. For each field, the first matching rule that sets it wins, and then the definitions file. */
export class QueueRules {
  /** A new array after each `use`. */
  list: readonly QueueRule[] = [];
  /** By prefix. */
  hosts: ReadonlyMap<string, HostRules> = new Map();
  readonly #fallback: QueueSettings;
  /** Maps each rule's queue filter to the rule's position in `list`. */
  #trie = new ChannelTrie<number>();
  readonly #declared = new Map<string, DeclaredSettings>();
  readonly #cache = new Map<string, QueueSettings>();

  constructor(maxDeliveries: number) {
    this.#fallback = { ...DEFAULTS, maxDeliveries };
  }

  use(rules: readonly QueueRule[], hosts = this.hosts): void {
    this.list = [...rules];
    this.hosts = hosts;
    this.#trie = new ChannelTrie();
    for (const [position, { queue }] of rules.entries()) this.#trie.add(queue, position);
    this.#cache.clear();
  }

  /** Sets or clears a client's settings for a queue. A dead-letter queue ignores them: only the operator may limit it. */
  declare(channel: string, own: DeclaredSettings | undefined): void {
    if (own && !holdsDeadLetters(channel)) this.#declared.set(channel, own);
    else this.#declared.delete(channel);
    this.#cache.delete(channel);
  }

  of(channel: string): QueueSettings {
    if (holdsDelayedEvents(channel)) return OF_DELAYED_EVENTS;
    if (this.list.length + this.hosts.size === 0 && !this.#declared.has(channel)) return this.#fallback;
    let settings = this.#cache.get(channel);
    if (!settings) {
      if (this.#cache.size >= MAX_CACHED) this.#cache.clear();
      const set = this.#setByOperator(channel);
      settings = { ...this.#fallback, ...set, ...this.#allowedIn(channel, set) };
      this.#cache.set(channel, settings);
    }
    return settings;
  }

  /** Undefined unless the server has a definitions file. */
  hostOf(channel: string): HostRules | undefined {
    return this.hosts.size === 0 ? undefined : this.hosts.get(hostPrefixOf(channel));
  }

  definitionOf(channel: string): DefinedQueue | undefined {
    return this.hostOf(channel)?.queues.get(localNameOf(channel));
  }

  *definedQueues(): Iterable<string> {
    for (const [prefix, { queues }] of this.hosts) for (const name of queues.keys()) yield prefix + name;
  }

  /** Where a queue's setting came from, or undefined for the default. A rule's position counts from 1. */
  sourceOf(
    channel: string,
    field: keyof QueueSettings,
  ): "declaration" | "definitions" | { position: number; queue: string } | undefined {
    const set = this.#setByOperator(channel);
    if (this.#allowedIn(channel, set)[field] !== undefined) return "declaration";
    const rule = this.#rulesFor(channel).find((each) => each[field] !== undefined);
    if (rule) return { position: this.list.indexOf(rule) + 1, queue: rule.queue };
    return set[field] === undefined ? undefined : "definitions";
  }

  #allowedIn(channel: string, set: Partial<QueueSettings>): Partial<QueueSettings> {
    const own = this.#declared.get(channel);
    return own ? allowedOf(own, set) : {};
  }

  #setByOperator(channel: string): Partial<QueueSettings> {
    const host = this.hostOf(channel);
    const { asked = {}, subscription } = this.#declared.get(channel) ?? {};
    const isWithdrawn = !host && this.hosts.size > 0 && !holdsDeadLetters(channel);
    // A host that has been taken out of the definitions may have had a dead-letter exchange for this queue.
    const defined = isWithdrawn
      ? { onExpiry: "dead-letter" }
      : host && definedSettingsOf(host, localNameOf(channel), asked, subscription !== undefined);
    return Object.assign({}, defined, ...this.#rulesFor(channel).reverse());
  }

  #rulesFor(channel: string): QueueRule[] {
    const prefix = hostPrefixOf(channel);
    const positions = this.#trie.match(localNameOf(channel)).toSorted((a, b) => a - b);
    return positions
      .map((position) => this.list[position] as QueueRule)
      .filter(({ queue, host = prefix }) => host === prefix && (!holdsDeadLetters(channel) || holdsDeadLetters(queue)));
  }
}
