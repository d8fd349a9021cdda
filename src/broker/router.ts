// What a back end needs to know of exchanges. An exchange's messages are events, on topics that begin with its name.

import { hostPrefixOf, OWN_PREFIX, segmentOf, textOfSegment } from "./channel.ts";
import { looseNameOf } from "./channel-name.ts";
import type { HostRules } from "./queues/policies.ts";
import type { Tags } from "./tags.ts";

const EXCHANGE_PREFIX = `${OWN_PREFIX}exchange.`;
/** The exchange of the ordinary topics, which have no prefix. */
export const TOPIC_EXCHANGE = "amq.topic";
/** Leads to the queue that the routing key names. RabbitMQ calls it "", except in permissions. Only dead letters use it. */
export const DEFAULT_EXCHANGE = "amq.default";
export const EXCHANGE_TYPES = ["direct", "topic", "fanout", "headers"] as const;
const MAX_COUNTED_EXCHANGES = 100_000;

export interface Exchange {
  readonly type: (typeof EXCHANGE_TYPES)[number];
  /** Only other exchanges may send to it. */
  readonly isInternal?: boolean | undefined;
  /** The `spaceOf` the exchange that gets what matches no binding and no subscriber of this one. */
  readonly alternate?: string | undefined;
}

/** Where one message goes. */
export interface EventRoute {
  readonly queues: readonly string[];
  /** For each exchange that the message reaches, the topic that the exchange's subscribers read. */
  readonly topics: readonly string[];
}

/** What the operator has defined. */
export interface Router {
  /** By prefix. It is empty unless there is a definitions file. */
  readonly hosts: ReadonlyMap<string, HostRules>;
  exchangeOf(topic: string): Exchange | undefined;
  /**
   * Undefined if the event goes to its own topic and nowhere else. `isHeard` says whether a topic has subscribers.
   * Without `tags`, the route is the widest that any headers could give.
   */
  route(topic: string, tags: Tags | undefined, isHeard: (topic: string) => boolean): EventRoute | undefined;
}

export const NO_ROUTER: Router = { hosts: new Map(), exchangeOf: () => undefined, route: () => undefined };

/** How the local names of an exchange's topics begin. The routing key follows. */
export function spaceOfExchange(exchange: string): string {
  return exchange === TOPIC_EXCHANGE ? "" : `${EXCHANGE_PREFIX}${segmentOf(exchange)}.`;
}

/** All of a topic's name that comes before its routing key: the prefixes of its virtual host and its exchange. */
export function spaceOf(topic: string): string {
  const host = hostPrefixOf(topic);
  const end = topic.startsWith(EXCHANGE_PREFIX, host.length)
    ? topic.indexOf(".", host.length + EXCHANGE_PREFIX.length)
    : -1;
  return end < 0 ? host : topic.slice(0, end + 1);
}

export function exchangeNameOf(topic: string): string {
  const name = spaceOf(topic).slice(hostPrefixOf(topic).length + EXCHANGE_PREFIX.length, -1);
  return textOfSegment(name) || TOPIC_EXCHANGE;
}

/** In the form of a channel's name. */
export function routingKeyOf(topic: string): string {
  return topic.slice(spaceOf(topic).length);
}

/** The topic as a client writes it, if it belongs to an exchange other than `TOPIC_EXCHANGE`. */
export function exchangeDestinationOf(topic: string): string | undefined {
  const exchange = exchangeNameOf(topic);
  if (exchange === TOPIC_EXCHANGE) return undefined;
  const key = looseNameOf(routingKeyOf(topic));
  return exchange === DEFAULT_EXCHANGE ? `/queue/${key}` : `/exchange/${exchange}${key && "/"}${key}`;
}

export function ignoresKeys(exchange: Exchange | undefined): boolean {
  return exchange?.type === "fanout" || exchange?.type === "headers";
}

/** Counts the messages that reached no queue and no subscriber. */
export class Unroutable {
  /** By the `spaceOf` the topics of their exchange. */
  readonly byExchange = new Map([["", 0]]);

  count(topic: string): void {
    const space = spaceOf(topic);
    const before = this.byExchange.get(space);
    if (before !== undefined || this.byExchange.size < MAX_COUNTED_EXCHANGES)
      this.byExchange.set(space, (before ?? 0) + 1);
  }
}
