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
  /** Most messages have the channel of the one before, so the last one that passed is remembered. */
  #passed = { action: "", pattern: "", channel: "" };

  constructor(patterns: Readonly<Record<Right, RegExp>>) {
    this.#patterns = patterns;
  }

  /** Like each method here, returns the right that is missing, in words for the client, or undefined if none is. */
  lackFor(action: Permission, pattern: Pattern, channel: string): string | undefined {
    const passed = this.#passed;
    if (passed.channel === channel && passed.action === action && passed.pattern === pattern) return undefined;
    let lack: string | undefined;
    // Such a filter matches the topics of several exchanges.
    if (pattern === "events" && isOwn(channel) && hasWildcard(channel.split(".", 3).join()))
      lack = "read on every exchange";
    else if (pattern === "events")
      lack =
        this.#lack(action, "the exchange", exchangeNameOf(channel)) ??
        (action === "write" ? this.lackOnKey(action, channel) : undefined);
    else if (pattern === "queues" && action === "write") lack = this.#lack(action, "the exchange", DEFAULT_EXCHANGE);
    // Under a wildcard, each matching channel is asked about when it has a message.
    else if (!hasWildcard(channel)) lack = this.lackOnName(action, channel);
    if (!lack) this.#passed = { action, pattern, channel };
    return lack;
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
