// A channel's name, as the API has it, as people type it and as a page shows it.

import type { Role } from "../../../access/policy/roles.ts";
import {
  ANY_SEGMENTS,
  hasWildcard,
  hostOf,
  isOwn,
  localNameOf,
  prefixOfHost,
  textOfSegment,
} from "../../../broker/channel.ts";
import { looseNameOf } from "../../../broker/channel-name.ts";
import type { Pattern } from "../../../broker/message.ts";
import { holdsDeadLetters } from "../../../broker/queues/dead-letters.ts";
import { channelShownAs, shownNameOf } from "../../../broker/shown-name.ts";
import { PREFIXES, readDestination } from "../../../profiles/names/prefixes.ts";
import type { Data } from "../api/client.ts";
import { may, server } from "../state/server.ts";

export type Channel = Data<"Channel">;

export type ChannelName = Pick<Channel, "pattern" | "name">;

export const PATTERN_LABELS: Readonly<Record<Pattern, string>> = {
  queues: "Queue",
  events: "Topic",
  store: "Store",
  commands: "Command",
  queries: "Query",
};

const SERVER_MADE = /^((?:[^:]+:)?(?:dlq\.)?)_stompgate\.(durable|temporary)\.(.+)$/;

export function isPattern(text: string): text is Pattern {
  return Object.hasOwn(PATTERN_LABELS, text);
}

/** No client writes a name that the server made, so that is given as the API takes it. */
export function destinationOf({ pattern, name }: ChannelName): string {
  const { local } = placeOf(name);
  if (isOwn(local)) return local;
  return (local.startsWith("/") ? local : PREFIXES[pattern][0] + local.replaceAll(".", "/")).replaceAll(
    ANY_SEGMENTS,
    "#",
  );
}

/** A listed name's virtual host, and what the channel is called there. */
export function placeOf(name: string): { vhost: string; local: string } {
  const channel = channelShownAs(name);
  return { vhost: hostOf(channel), local: shownNameOf(localNameOf(channel)) };
}

export function mayIn({ name }: ChannelName, role: Role): boolean {
  return may(role, placeOf(name).vhost);
}

/** A loose name is shown decoded. Those that the server makes begin alike, so only the parts that clients chose show. */
export function labelOf({ name }: Pick<ChannelName, "name">): string {
  const [, deadLetters = "", family, rest] = SERVER_MADE.exec(name) ?? [];
  const label = looseNameOf(name.replaceAll(ANY_SEGMENTS, "#"));
  // A colon stays encoded where it would make the name look like one of another virtual host.
  if (!rest) return hostInFrontOf(label) && !hostInFrontOf(name) ? label.replace(":", "%3A") : label;
  // A fourth segment only marks a subscription that is named by its topic and id.
  const parts = rest.split(".").slice(0, 3).map(textOfSegment).map(shownNameOf).map(looseNameOf).filter(Boolean);
  return deadLetters + (family === "durable" ? parts.join(" · ").replaceAll(ANY_SEGMENTS, "#") : rest);
}

/** Such as "the queue orders.new": a queue and a store may share a name. */
export function phraseOf(channel: ChannelName): string {
  return `the ${PATTERN_LABELS[channel.pattern].toLowerCase()} ${labelOf(channel)}`;
}

/** In the API, and after `#/` in the dashboard. */
export function channelPath({ pattern, name }: { pattern: string; name: string }): string {
  return `channels/${pattern}/${encodeURIComponent(name)}`;
}

/** Where the server has several virtual hosts, the one that the text begins with, and its colon. Otherwise "". */
export function hostInFrontOf(text: string): string {
  return ((server.value.overview?.vhosts ?? 1) > 1 && /^[^:/]+:(?!:|\/\/)/.exec(text)?.[0]) || "";
}

/** A bare name gets the pattern's prefix. The server reads a whole destination as it would in a SEND. */
export function asDestination(local: string, pattern: Pattern): string {
  return /^(\/|\w+:\/\/)/.test(local) ? local : PREFIXES[pattern][0] + local;
}

/** Reads a name as people type it: dotted, with slashes, or as a whole destination. Its usual host is `vhost`. */
export function readName(typed: string, expected: Pattern, vhost: string): string {
  const named = hostInFrontOf(typed);
  const host = named || shownNameOf(prefixOfHost(vhost));
  const text = typed.slice(named.length);
  if (expected === "events" && text.startsWith("/exchange/")) return host + text;
  const { pattern = expected, rest } = readDestination(text);
  const noun = PATTERN_LABELS[expected].toLowerCase();
  if (pattern !== expected) throw new Error(`${text} is not a ${noun}`);
  // A browser would drop a segment of dots from an address.
  if (/^[./]*$/.test(rest)) throw new Error(`The ${noun} needs a name`);
  return host + rest.replaceAll("/", ".").replace(/[ :;]/g, encodeURIComponent);
}

/** A wildcard's row stands for its subscribers, and holds nothing. */
export function keepsMessages({ pattern, name }: ChannelName): boolean {
  return (pattern === "queues" || pattern === "store") && !hasWildcard(name);
}

/** A sender may name any queue for its dead letters, so one with another name can hold some too. */
export function isNamedForDeadLetters({ pattern, name }: ChannelName): boolean {
  return pattern === "queues" && holdsDeadLetters(channelShownAs(name));
}
