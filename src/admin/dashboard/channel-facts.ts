import { ANY_SEGMENTS, hasWildcard, isOwn } from "../../broker/channel.ts";
import { channelPath, type Data } from "./api.ts";
import { type Child, h } from "./dom.ts";
import { duration } from "./format.ts";
import { badge, figure, muted } from "./parts.ts";
import type { Column } from "./table.ts";

export type Channel = Data<"Channel">;
export type Pattern = Channel["pattern"];
export type ChannelName = Pick<Channel, "pattern" | "name">;

export const PATTERNS: Record<Pattern, { label: string; prefix: string }> = {
  queues: { label: "Queue", prefix: "/queue/" },
  events: { label: "Topic", prefix: "/topic/" },
  store: { label: "Store", prefix: "/topic-store/" },
  commands: { label: "Command", prefix: "/command/" },
  queries: { label: "Query", prefix: "/query/" },
};

export const PATTERN_LABELS = Object.fromEntries(Object.entries(PATTERNS).map(([key, { label }]) => [key, label]));

const BEHIND_SECONDS = 60;
const SERVER_MADE = /^(dlq\.)?_stompgate\.(durable|temporary)\.(.+)$/;

export function isPattern(text: string): text is Pattern {
  return Object.hasOwn(PATTERNS, text);
}

/** No client writes a name that the server made, so that is given as the API takes it. */
export function destinationOf({ pattern, name }: ChannelName): string {
  return isOwn(name) ? name : PATTERNS[pattern].prefix + name.replaceAll(".", "/").replaceAll(ANY_SEGMENTS, "#");
}

function decodeSegment(segment: string): string {
  try {
    return segment === "%" ? "" : decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** The names that the server makes all begin alike, so they are shown by the parts that their clients chose. */
export function labelOf({ name }: ChannelName): string {
  const [, deadLetters = "", family, rest] = SERVER_MADE.exec(name) ?? [];
  if (!rest) return name.replaceAll(ANY_SEGMENTS, "#");
  // A fourth segment only marks a subscription that is named by its topic and id.
  const parts = rest.split(".").slice(0, 3).map(decodeSegment).filter(Boolean);
  return deadLetters + (family === "durable" ? parts.join(" · ").replaceAll(ANY_SEGMENTS, "#") : rest);
}

/** A channel's name holds these characters only percent-encoded. */
export function encodeLoose(name: string): string {
  return name.replace(/[ :;]/g, encodeURIComponent);
}

/** Reads a name as people type it: dotted, with slashes, or as a whole destination. */
export function readDestination(text: string): { pattern: Pattern | undefined; name: string } {
  const pattern = (Object.keys(PATTERNS) as Pattern[]).find((each) => text.startsWith(PATTERNS[each].prefix));
  return { pattern, name: text.slice(pattern ? PATTERNS[pattern].prefix.length : 0).replaceAll("/", ".") };
}

/** A wildcard's row stands for its subscribers, and holds nothing. */
export function keepsMessages({ pattern, name }: ChannelName): boolean {
  return (pattern === "queues" || pattern === "store") && !hasWildcard(name);
}

/** The queue whose dead letters this one holds, if it does. */
export function originOf({ pattern, name }: ChannelName): string | undefined {
  return pattern === "queues" && name.startsWith("dlq.") ? name.slice("dlq.".length) : undefined;
}

/** Why a queue's messages are not moving, if they are not. */
export function troubleOf(channel: Channel): HTMLElement | undefined {
  if (channel.pattern !== "queues" || !channel.depth) return undefined;
  if (originOf(channel)) return badge("Dead letters", "bad");
  if (channel.consumers === 0 && channel.unsettled === 0 && !channel.deliver_rate) return badge("No consumers", "warn");
  if ((channel.oldest_age_seconds ?? 0) < BEHIND_SECONDS) return undefined;
  return badge(channel.deliver_rate ? "Falling behind" : "Not moving", "warn");
}

export function channelLink(channel: ChannelName): HTMLElement {
  return h("a", { class: "name", href: `#/${channelPath(channel)}`, title: channel.name }, labelOf(channel));
}

export function kindBadge({ kind }: Channel): Child {
  return kind !== "ordinary" && badge(kind.charAt(0).toUpperCase() + kind.slice(1));
}

export function oldestOf(channel: Channel): Child {
  return channel.depth === 0 || !keepsMessages(channel) ? muted("–") : figure(channel.oldest_age_seconds, duration);
}

function rate(value: number | null): Child {
  return value === null ? muted("–") : figure(value);
}

export const CHANNEL_COLUMNS: Column<Channel>[] = [
  {
    title: "Channel",
    cell: (row) => h("span", { class: "inline wrapping" }, channelLink(row), kindBadge(row), troubleOf(row)),
  },
  { title: "Pattern", cell: (row) => muted(PATTERNS[row.pattern].label) },
  { title: "Depth", kind: "number", cell: (row) => (keepsMessages(row) ? figure(row.depth) : muted("–")) },
  { title: "Oldest", kind: "number", cell: oldestOf },
  { title: "Consumers", kind: "number", cell: (row) => figure(row.consumers) },
  {
    title: "Unsettled",
    kind: "number",
    cell: (row) => (row.pattern === "queues" ? figure(row.unsettled) : muted("–")),
  },
  { title: "In/s", kind: "number", cell: (row) => rate(row.send_rate) },
  { title: "Out/s", kind: "number", cell: (row) => rate(row.deliver_rate) },
];
