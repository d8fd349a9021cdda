import { z } from "@hono/zod-openapi";
import { ANY_SEGMENTS, EMPTY_SEGMENT, hostOf, prefixOfHost } from "../../broker/channel.ts";
import { channelOf, looseNameOf } from "../../broker/channel-name.ts";
import { exchangeNameOf, routingKeyOf, spaceOfExchange } from "../../broker/router.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import { Tags } from "../../broker/tags.ts";
import { BUILT_IN } from "../../routing/exchanges.ts";
import { hostFor, vhost } from "../channels/name.ts";
import { refuse } from "../http/envelope.ts";
import type { Routes } from "../http/routes.ts";
import { headerMap } from "../messages/outgoing.ts";
import type { AdminOptions } from "../options.ts";
import { Route, Routing } from "../shapes/index.ts";

export function addRouting(routes: Routes, options: AdminOptions): void {
  const { broker, hosts } = options;

  routes.json("GET /api/routing", {
    summary: "A virtual host's exchanges, their bindings, and the queues that those lead to",
    role: "monitor",
    query: z.object({ vhost }),
    answer: Routing,
    handle({ query, operator }) {
      const prefix = prefixOfHost(hostFor(options, operator, "monitor", query.vhost));
      const { router, hosts: declared } = hosts.definitions;
      const byClients = broker.declarations.boundIn(prefix).map(([queue, topic]) => ({
        source: topic,
        destination: queue,
        isToExchange: false,
        label: looseNameOf(routingKeyOf(topic).replaceAll(ANY_SEGMENTS, "#")),
      }));
      const bindings = [...router.bindingsIn(prefix), ...byClients];
      const names = new Set([
        ...BUILT_IN.keys(),
        ...router.namesIn(prefix),
        ...byClients.map(({ source }) => exchangeNameOf(source)),
      ]);
      const queues = new Set(bindings.flatMap(({ destination, isToExchange }) => (isToExchange ? [] : destination)));
      return {
        vhosts: declared.size > 0 ? [...declared.keys()].filter((host) => operator.may("monitor", host)) : ["/"],
        exchanges: [...names].map((name) => {
          const space = prefix + spaceOfExchange(name);
          const { type = "topic", isInternal, alternate } = router.exchangeOf(space) ?? {};
          const unroutable = broker.unroutable.byExchange.get(space) ?? 0;
          return {
            name,
            type,
            internal: isInternal === true,
            alternate: alternate === undefined ? null : exchangeNameOf(alternate),
            unroutable,
          };
        }),
        bindings: bindings.map(({ source, destination, isToExchange, label }) => ({
          source: exchangeNameOf(source),
          destination: isToExchange ? exchangeNameOf(destination) : shownNameOf(destination),
          destination_type: isToExchange ? ("exchange" as const) : ("queue" as const),
          key: label,
        })),
        queues: [...queues].map((queue) => ({
          name: shownNameOf(queue),
          dead_letter_exchange: broker.queueRules.of(queue).deadLetterExchange || null,
        })),
      };
    },
  });

  routes.json("POST /api/routing/route", {
    summary: "Where a message would go; nothing is sent",
    role: "monitor",
    body: z.strictObject({
      vhost,
      exchange: z.string().min(1).max(255),
      routing_key: z.string().max(255).default(""),
      headers: headerMap(60).optional(),
    }),
    answer: Route,
    handle({ body: { exchange, routing_key: written, headers = [], ...body }, operator }) {
      const key = written
        ? channelOf(written, { isLoose: true, wildcards: new Map() }, "literal")
        : { channel: EMPTY_SEGMENT, problem: undefined };
      if (key.problem) refuse(400, `routing_key: ${key.problem}`);
      const prefix = prefixOfHost(hostFor(options, operator, "monitor", body.vhost));
      const topic = prefix + spaceOfExchange(exchange) + key.channel;
      // On the default host's topic exchange, a key could begin as another host's channels do.
      operator.require("monitor", hostOf(topic));
      if (!broker.declarations.exchangeOf(topic)) refuse(404, `There is no exchange ${exchange} in this virtual host`);
      const { topics, queues, isHeard } = broker.routeOf(topic, Tags.of(headers));
      return {
        exchanges: [...new Set(topics.map(exchangeNameOf))],
        queues: queues.map(shownNameOf),
        subscribers: isHeard,
      };
    },
  });
}
