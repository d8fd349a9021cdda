// Routes a message through exchanges as RabbitMQ does. All bindings are in one trie, as filters on their exchanges' topics.

import { EMPTY_SEGMENT, hostPrefixOf, localNameOf, OWN_PREFIX } from "../broker/channel.ts";
import { ChannelTrie } from "../broker/channel-trie.ts";
import type { HostRules } from "../broker/queues/policies.ts";
import {
  DEFAULT_EXCHANGE,
  type EventRoute,
  type Exchange,
  exchangeNameOf,
  ignoresKeys,
  type Router,
  spaceOf,
  spaceOfExchange,
} from "../broker/router.ts";
import type { Tags } from "../broker/tags.ts";

/** Every virtual host has these. */
export const BUILT_IN: ReadonlyMap<string, Exchange> = new Map([
  ["amq.direct", { type: "direct" }],
  ["amq.fanout", { type: "fanout" }],
  ["amq.headers", { type: "headers" }],
  ["amq.match", { type: "headers" }],
  ["amq.topic", { type: "topic" }],
]);
const BUILT_IN_BY_SPACE = new Map([...BUILT_IN].map(([name, exchange]) => [spaceOfExchange(name), exchange]));
const MAX_ROUTES = 16_384;
const WIDEST_KEPT = 64;
const DEFAULT_SPACE = spaceOfExchange(DEFAULT_EXCHANGE);

export interface ExchangeBinding {
  /** The `spaceOf` the exchange that it leads from. */
  readonly source: string;
  /** The routing keys that it matches, in the form of a channel's filter. */
  readonly filter: string;
  /** A queue, or the `spaceOf` an exchange. */
  readonly destination: string;
  readonly isToExchange: boolean;
  /** On a headers exchange: the values to match. Null matches any value, and one that is not text matches none. */
  readonly headers?: { readonly match: "every" | "some"; readonly wanted: [string, unknown][] } | undefined;
  /** The key and the arguments as the file has them, for an operator to read. */
  readonly label: string;
}

export class Exchanges implements Router {
  readonly hosts: ReadonlyMap<string, HostRules>;
  /** By space. A built-in one is here only if a policy has changed it. */
  readonly #declared: ReadonlyMap<string, Exchange>;
  readonly #bindings: readonly ExchangeBinding[];
  readonly #trie = ChannelTrie.ofSubscriptions<ExchangeBinding>();
  /** By topic, recent routes that depend neither on headers nor on subscribers. Null is a plain one. */
  readonly #routes = new Map<string, EventRoute | null>();

  constructor(
    hosts: Exchanges["hosts"] = new Map(),
    declared: ReadonlyMap<string, Exchange> = new Map(),
    bindings: readonly ExchangeBinding[] = [],
  ) {
    this.hosts = hosts;
    this.#declared = declared;
    this.#bindings = bindings;
    for (const binding of bindings) this.#trie.add(binding.source + binding.filter, binding);
  }

  namesIn(host: string): string[] {
    return [...this.#declared.keys()].filter((space) => hostPrefixOf(space) === host).map(exchangeNameOf);
  }

  bindingsIn(host: string): ExchangeBinding[] {
    return this.#bindings.filter(({ source }) => hostPrefixOf(source) === host);
  }

  exchangeOf(topic: string): Exchange | undefined {
    return this.#exchangeAt(spaceOf(topic));
  }

  route(topic: string, tags: Tags | undefined, isHeard: (topic: string) => boolean): EventRoute | undefined {
    if (this.hosts.size === 0 && !topic.startsWith(OWN_PREFIX)) return undefined;
    const known = this.#routes.get(topic);
    if (known !== undefined) return known ?? undefined;
    let isFixed = true;
    const first = spaceOf(topic);
    const key = topic.slice(first.length);
    // A loop over a set also visits what is added meanwhile. So each exchange is visited once, even in a cycle.
    const spaces = new Set([first]);
    const queues = new Set<string>();
    const topics: string[] = [];
    if (first.endsWith(DEFAULT_SPACE) && this.hosts.get(hostPrefixOf(first))?.queues.has(key))
      queues.add(hostPrefixOf(first) + key);
    let headers: Map<string, string> | undefined;
    for (const space of spaces) {
      // The keys of `amq.topic` are ordinary channels, and this one would be the name of one of the server's own.
      if (key.startsWith(OWN_PREFIX) && localNameOf(space) === "") continue;
      const exchange = this.#exchangeAt(space);
      isFixed &&= !ignoresKeys(exchange);
      const keyed = space === first ? topic : space + key;
      const subscribed = ignoresKeys(exchange) ? space + EMPTY_SEGMENT : keyed;
      topics.push(subscribed);
      // A subscription may have been made with a key, before the exchange was declared to ignore keys.
      if (subscribed !== keyed && isHeard(keyed)) topics.push(keyed);
      let isMatched = false;
      for (const binding of this.#trie.match(keyed)) {
        if (binding.headers && tags) {
          headers ??= new Map(tags);
          if (!matchesHeaders(binding.headers, headers)) continue;
        }
        isMatched ||= tags !== undefined || !binding.headers;
        (binding.isToExchange ? spaces : queues).add(binding.destination);
      }
      if (exchange?.alternate === undefined || isMatched) continue;
      isFixed = false;
      if (!isHeard(subscribed)) spaces.add(exchange.alternate);
    }
    const isPlain = queues.size === 0 && topics.length <= 1 && (topics[0] ?? topic) === topic;
    const route = isPlain ? undefined : { queues: [...queues], topics };
    if (this.#routes.size >= MAX_ROUTES) this.#routes.clear();
    if (isFixed && queues.size + topics.length <= WIDEST_KEPT) this.#routes.set(topic, route ?? null);
    return route;
  }

  #exchangeAt(space: string): Exchange | undefined {
    return this.#declared.get(space) ?? BUILT_IN_BY_SPACE.get(localNameOf(space));
  }
}

function matchesHeaders(
  { match, wanted }: NonNullable<ExchangeBinding["headers"]>,
  sent: Map<string, string>,
): boolean {
  return wanted[match](([name, value]) => (value === null ? sent.has(name) : sent.get(name) === value));
}
