// What a definitions file lets a user do in one virtual host. The patterns see the names that RabbitMQ would have.

import { ANY_SEGMENTS, hasWildcard, isOwn } from "../../broker/channel.ts";
import { looseNameOf } from "../../broker/channel-name.ts";
import type { Pattern } from "../../broker/message.ts";
import { resourceNameOf } from "../../broker/queues/policies.ts";
import { DEFAULT_EXCHANGE, exchangeNameOf, routingKeyOf } from "../../broker/router.ts";
import type { Permission } from "../gatekeeper.ts";

export type Right = Permission | "configure";

export class Permissions {
  /** By exchange, the patterns for routing keys. */
  readonly topics = new Map<string, Readonly<Record<Permission, RegExp>>>();
  readonly #patterns: Readonly<Record<Right, RegExp>>;
  /** Most users have these patterns, which then need not be tried on each message. */
  readonly #allowsAll: boolean;

  constructor(patterns: Readonly<Record<Right, RegExp>>) {
    this.#patterns = patterns;
    this.#allowsAll = Object.values(patterns).every(({ source }) => /^\^?\.\*\$?$/.test(source));
  }

  get isUnlimited(): boolean {
    return this.#allowsAll && this.topics.size === 0;
  }

  /** Like each method here, returns the right that is missing, in words for the client, or undefined if none is. */
  lackFor(action: Permission, pattern: Pattern, channel: string): string | undefined {
    if (this.isUnlimited) return undefined;
    if (pattern === "queues" && action === "write") return this.#lack(action, "the exchange", DEFAULT_EXCHANGE);
    // Under a wildcard, each matching channel is asked about when it has a message.
    if (pattern !== "events") return hasWildcard(channel) ? undefined : this.lackOnName(action, channel);
    // Such a filter matches the topics of several exchanges.
    if (hasWildcard(channel) && isOwn(channel) && hasWildcard(channel.split(".", 3).join()))
      return "read on every exchange";
    const lack = this.#lack(action, "the exchange", exchangeNameOf(channel));
    return lack ?? (action === "write" ? this.lackOnKey(action, channel) : undefined);
  }

  /** For a queue, a store or a channel of requests. */
  lackOnName(right: Right, channel: string): string | undefined {
    return this.#lack(right, "the name", resourceNameOf(channel));
  }

  /** A subscriber's key is checked as it was written, wildcards and all, and the keys of its messages are not. */
  lackOnKey(action: Permission, topic: string): string | undefined {
    const pattern = this.topics.get(exchangeNameOf(topic))?.[action];
    const key = pattern && looseNameOf(routingKeyOf(topic).replaceAll(ANY_SEGMENTS, "#")).replaceAll("%2F", "/");
    return !pattern || pattern.test(key as string) ? undefined : `${action} on the routing key ${JSON.stringify(key)}`;
  }

  #lack(right: Right, kind: string, name: string): string | undefined {
    return this.#patterns[right].test(name) ? undefined : `${right} on ${kind} ${JSON.stringify(name)}`;
  }
}
