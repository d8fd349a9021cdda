import { Buffer } from "node:buffer";
import { z } from "@hono/zod-openapi";
import type { Role } from "../../access/policy/roles.ts";
import type { Broker } from "../../broker/broker.ts";
import { offers } from "../../broker/capabilities.ts";
import {
  ANY_SEGMENTS,
  channelProblem,
  DEFAULT_HOST,
  DELAYED_EVENTS,
  existsOnlyIfDeclared,
  holdsDelayedEvents,
  hostCalled,
  hostOf,
  hostPrefixOf,
  isAuditTrail,
  isOwn,
  localNameOf,
  percentEncoded,
  prefixOfHost,
  segmentOf,
} from "../../broker/channel.ts";
import { channelShownAs } from "../../broker/shown-name.ts";
import { refuse } from "../http/envelope.ts";
import type { Operator } from "../http/operator.ts";
import type { AdminOptions } from "../options.ts";

/** Enough for the longest STOMP destination with every byte percent-encoded. */
export const MAX_NAME_BYTES = 2048;

export const anyName = z.string().transform(channelShownAs);

export const vhost = z.string().max(255).optional().describe("A virtual host");

/** A channel that can be read or emptied. The names that the server makes have no fixed limit. */
export const channelName = anyName
  .superRefine((name, context) => {
    const message = localNameOf(name) === DELAYED_EVENTS ? undefined : channelProblem(name, false);
    if (message) context.addIssue({ code: "custom", message });
  })
  .refine((name) => !isAuditTrail(name), "it is the audit trail")
  .describe("In KubeMQ's dotted form: /queue/orders/new is orders.new, or shop:orders.new in the virtual host shop");

/** Sending makes a channel if there is none. */
export const writableChannelName = channelName
  .refine((name) => !hostPrefixOf(localNameOf(name)), "it leads into another virtual host")
  .refine((name) => hostPrefixOf(name) === prefixOfHost(hostOf(name)), "its virtual host is misspelled")
  .refine((name) => !holdsDelayedEvents(name), "only the server puts messages there")
  .refine((name) => isOwn(name) || Buffer.byteLength(name) <= MAX_NAME_BYTES, `it is over ${MAX_NAME_BYTES} bytes`);

/** As a topic is listed, or with `#` for any number of segments. */
export const topicFilter = z
  .string()
  .transform((name) => channelShownAs(name).replace(/(?<=^|\.)#(?=$|\.)/g, ANY_SEGMENTS))
  .superRefine((name, context) => {
    const message = channelProblem(name.replace(/(?<=^|\.)\*\*(?=$|\.)/g, "*"), true);
    if (message) context.addIssue({ code: "custom", message });
  })
  .describe("Dotted. `*` is one segment, `>` the rest, and `#` any number");

/** How a name could hold this text, which may be a destination's or a label's, where "·" parts the segments. */
export function spellingsOf(search: string): string[] {
  const dotted = search.replaceAll("/", ".");
  const parts = search.split("·").map((part) => part.trim());
  const asLabel = parts.map((part) => part && segmentOf(part)).join(".");
  const spellings = [
    search,
    dotted,
    dotted.replace(/[ :;]/g, percentEncoded),
    asLabel,
    channelShownAs(search).replace(/\.%$/, ""),
  ].filter(Boolean);
  return [
    ...new Set(spellings.flatMap((each) => [each, each.replace(/#/g, ANY_SEGMENTS), each.replaceAll("#", "%2A%2A")])),
  ];
}

/** The virtual host that a request names, in which the operator must have this role. */
export function hostFor(options: AdminOptions, operator: Operator, role: Role, name = DEFAULT_HOST): string {
  const host = hostCalled(name, options.settings.defaultVhost);
  operator.require(role, host);
  if (host === DEFAULT_HOST || options.hosts.definitions.hosts.has(host)) return host;
  refuse(404, `There is no virtual host ${name}`);
}

/** For a list: the prefix of the host that the request names, or else of each in which the operator has this role. */
export function prefixesIn(options: AdminOptions, operator: Operator, role: Role, name?: string): string[] | undefined {
  if (!name) return operator.prefixesFor(role);
  const host = hostCalled(name, options.settings.defaultVhost);
  operator.require(role, host);
  return [prefixOfHost(host)];
}

/** A message for such a queue would be dropped, or never read. A gateway knows only its own temporary queues. */
export function refuseIfGone({ capabilities, declarations }: Broker, queue: string): void {
  const isKnown = offers(capabilities, "local storage")
    ? existsOnlyIfDeclared(queue)
    : localNameOf(queue).startsWith(declarations.temporaryPrefix);
  if (isKnown && !declarations.of(queue))
    refuse(404, `The queue ${queue} has gone with its subscription or connection`);
}
