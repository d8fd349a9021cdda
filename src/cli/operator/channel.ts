import { ANY_SEGMENTS, localNameOf, percentEncoded, textOfSegment } from "../../broker/channel.ts";
import { PATTERNS, type Pattern } from "../../broker/message.ts";
import { channelShownAs, shownNameOf } from "../../broker/shown-name.ts";
import { type Destination, Naming } from "../../profiles/names/destination.ts";
import { readDestination } from "../../profiles/names/prefixes.ts";
import { standardSpellingOf } from "../../profiles/names/spelling.ts";
import { EXCHANGES } from "../../profiles/rabbitmq/names.ts";
import { TEMPORARY } from "../../profiles/shared/names.ts";
import { tableOf } from "../../profiles/tables.ts";
import { remark } from "../terminal.ts";
import { type AdminClient, type AdminQuery, AdminRefusal } from "./admin-client.ts";

export interface ChannelRef {
  readonly pattern: Pattern;
  /** As the API lists it. */
  readonly name: string;
}

export const CHANNEL_HELP = `A channel is a destination, such as /queue/orders/new, or a queue's name with dots, such as orders.new. In the virtual host shop, put shop: before it.`;

/** The server's profile is not known here, so take what any of them would. */
const NAMING = new Naming([...tableOf("kubemq").destination, ...EXCHANGES, ...TEMPORARY], {
  looseNames: true,
  defaultPattern: "none",
});

const KINDS: Readonly<Record<Pattern, string>> = {
  queues: "a queue",
  events: "a topic",
  store: "a store (/topic-store/...)",
  commands: "a command",
  queries: "a query",
};

/** A bare name has the first of `patterns`, unless the pattern is written before it, as in `store:a/b`. */
export function channelOf(text: string, patterns: readonly [Pattern, ...Pattern[]]): ChannelRef {
  const channel = parse(text, patterns[0]);
  if (channel && patterns.includes(channel.pattern)) return channel;
  throw new Error(`${text} is not ${[...new Set(patterns)].map((pattern) => KINDS[pattern]).join(" or ")}`);
}

/** For a name with wildcards, what the API's search takes. With no prefix it means queues and stores alike. */
export function manyChannelsOf(text: string): AdminQuery | undefined {
  if (!/(^|[./:])[*>]($|[./])/.test(text)) return undefined;
  const [, named, host, local = ""] = /^(?:(queues|store):)?(?:([^:/]+):)?(.*)$/s.exec(text) ?? [];
  const { pattern = named, rest } = readDestination(local);
  if (rest.startsWith("/") || (pattern && pattern !== "queues" && pattern !== "store"))
    throw new Error(`${text} is not ${KINDS.queues} or ${KINDS.store}`);
  const channels = rest.replaceAll("/", ".").replace(/[ :;]/g, percentEncoded);
  return { channels, pattern, vhost: host && textOfSegment(host) };
}

function parse(text: string, usual: Pattern): ChannelRef | undefined {
  if (text === "") throw new Error("the channel's name is empty");
  const pattern = PATTERNS.find((each) => text.startsWith(`${each}:`));
  if (pattern) return { pattern, name: text.slice(pattern.length + 1) };
  const [, host, local] = /^([^:/]+:)(\/.*)$/s.exec(text) ?? [];
  const inHost = local === undefined ? undefined : parse(local, usual);
  if (local !== undefined) return inHost && { ...inHost, name: host + inHost.name };
  if (!text.includes("/")) return { pattern: usual, name: text };
  // No STOMP client can reach a channel with a slash in its name, so a name such as orders/new is likely a slip.
  if (!text.startsWith("/"))
    throw new Error(`write ${standardSpellingOf(usual, text)}, or ${usual}:${text} if the name itself has a slash`);
  const [destination] = NAMING.read(text, { isSubscribing: usual === "events" }) as [Destination];
  if (destination.pattern === "reply" || destination.isLocal) return undefined;
  return { pattern: destination.pattern, name: shownNameOf(destination.channel) };
}

/** Text that `channelOf` reads as this channel: its destination, or pattern:name if STOMP cannot spell the name. */
export function labelOf({ pattern, name }: ChannelRef): string {
  const local = shownNameOf(localNameOf(channelShownAs(name)));
  const host = name.slice(0, name.length - local.length);
  const destination =
    host + (local.startsWith("/exchange/") ? local.replaceAll(ANY_SEGMENTS, "#") : standardSpellingOf(pattern, local));
  try {
    const read = parse(destination, pattern);
    if (read?.pattern === pattern && read.name === name) return destination;
  } catch {
    // The destination is not valid, for example because it is too long.
  }
  return `${pattern}:${name}`;
}

export function pathOf({ pattern, name }: ChannelRef): string {
  // A URL's own rules would take "." and ".." for steps along the path.
  if (/^\.*$/.test(name)) throw new Error(`${JSON.stringify(name)} is not a channel's name`);
  return `/channels/${pattern}/${encodeURIComponent(name)}`;
}

/** Every name is a valid channel, so a misspelt name would look like an empty channel. Never rejects. */
export async function remarkIfUnused(api: AdminClient, channel: ChannelRef): Promise<void> {
  try {
    await api.get(pathOf(channel));
  } catch (error) {
    if (error instanceof AdminRefusal && error.status === 404)
      await remark(`${labelOf(channel)} is not in use; check the name with stompgate channels`);
  }
}
