import { Buffer } from "node:buffer";
import { OWN_PREFIX, segmentOf, TEMPORARY_PREFIX } from "../../broker/channel.ts";
import type { Pattern } from "../../broker/message.ts";
import { deadLetterChannelOf } from "../../broker/queues/dead-letters.ts";
import { quote } from "../../codec/frame.ts";
import type { ForeignFeature } from "../../telemetry/telemetry.ts";
import { ProtocolError } from "../errors.ts";
import { type Behaviours, type DefaultPattern, type FeatureTest, howToAllow } from "../profiles.ts";
import { channelOf, type WildcardUse } from "./names.ts";
import { PREFIXES } from "./prefixes.ts";

export interface Destination {
  readonly pattern: Pattern | "reply";
  /** The broker's dotted name. For a /reply/ inbox, or an unresolved temporary destination, the name as written. */
  readonly channel: string;
  /** The destination as written, except that aliases such as `/amq/queue/` and `queue://` become the usual prefix. */
  readonly text: string;
  /** The part of `text` before the name. */
  readonly prefix: string;
  /** The part of `channel` before the name. It is "" except for an exchange, whose channels share a prefix. */
  readonly space: string;
  /** True for /temp-queue/ and /temp-topic/, whose names mean a different channel on each connection. */
  readonly isLocal: boolean;
  /** If true, each MESSAGE has `text` as its destination, although `channel` has a wildcard. */
  readonly isAlias?: boolean;
  /** For a virtual topic's consumer queue: the topic that the queue is bound to. */
  readonly topic?: string | undefined;
  /** For a topic written as `address::queue`: the queue that collects its events. */
  readonly queue?: string | undefined;
}

export const EXCHANGE_PREFIX = `${OWN_PREFIX}exchange.`;
export const REMOTE_TOPIC_PREFIX = "/remote-temp-topic/";
export const VIRTUAL_TOPIC_QUEUE = /^Consumer[./][^./]+[./](?=VirtualTopic[./].)/;

interface KnownPrefix {
  readonly pattern: Destination["pattern"];
  readonly kind?: "local" | "remote" | "exchange";
  readonly isOn?: FeatureTest;
  /** What the ERROR suggests while the prefix is off. A prefix with no advice is read as part of the name while off. */
  readonly advice?: string;
}

const REPLIES = "subscribe to /reply/<name> for the answers to commands and queries, or use a queue with a unique name";
const temporary: FeatureTest = (has) => has.temporaryQueues;
const exchanges: FeatureTest = (has) => has.exchanges;
const composite: FeatureTest = (has) => has.compositeDestinations;

// biome-ignore format: reads as a table
export const KNOWN_PREFIXES: ReadonlyMap<string, KnownPrefix> = new Map<string, KnownPrefix>([
  ...Object.entries(PREFIXES).flatMap(([pattern, all]) => all.map((prefix) => [prefix, { pattern }] as [string, KnownPrefix])),
  ["/exchange/", { pattern: "events", kind: "exchange", isOn: exchanges, advice: "use /topic/<name> to reach every subscriber, or /queue/<name> to reach one" }],
  ["/amq/queue/", { pattern: "queues", isOn: exchanges, advice: "use /queue/<name>" }],
  ["/temp-queue/", { pattern: "queues", kind: "local", isOn: temporary, advice: REPLIES }],
  ["/temp-topic/", { pattern: "events", kind: "local", isOn: temporary, advice: REPLIES }],
  ["/reply-queue/", { pattern: "queues", kind: "remote", isOn: temporary }],
  ["/remote-temp-queue/", { pattern: "queues", kind: "remote", isOn: temporary }],
  [REMOTE_TOPIC_PREFIX, { pattern: "events", kind: "remote", isOn: temporary }],
  ["queue://", { pattern: "queues", isOn: composite }],
  ["topic://", { pattern: "events", isOn: composite }],
]);

export const MAX_DESTINATION_BYTES = 512;
/** Finds a list of destinations. A comma may be part of a name, so only a comma before a prefix counts. */
const LIST = new RegExp(`,\\s*(${[...KNOWN_PREFIXES.keys()].join("|")})`);
const OTHER_WILDCARD = /(^|[./])[#+]($|[./])/;

export interface DestinationUse {
  readonly subscribing: boolean;
  /** Replaces the server's default pattern for a name with no prefix. */
  readonly defaultPattern?: DefaultPattern | undefined;
  readonly maxBytes?: number | undefined;
}

/** Parses a `destination` header. A list gives several destinations, and so does the shared dead-letter queue. */
export function parseDestinations(
  text: string | undefined,
  has: Behaviours,
  purpose: DestinationUse,
): [Destination, ...Destination[]] {
  if (text === undefined)
    throw new ProtocolError("invalid destination", "The frame needs a destination header, such as /queue/orders.");
  const { maxBytes = MAX_DESTINATION_BYTES } = purpose;
  if (exceedsBytes(text, maxBytes)) throw invalid(text, `a destination may have ${maxBytes} bytes at most`);
  const mayBeList = !text.startsWith("/reply/");
  const isList = has.compositeDestinations && mayBeList;
  if (mayBeList && !isList && LIST.test(text))
    throw invalid(
      text,
      `it is a list; name one destination in each frame. To allow lists, ${howToAllow(composite, has)}`,
    );
  const parts = isList
    ? text
        .replace(/\?.*/s, "")
        .split(",")
        .map((part, index) => (index ? part.trim() : part.trimEnd()))
    : [text];
  // If the first part of a list has a prefix, ActiveMQ takes a later part with no prefix for a queue.
  const implied = prefixOf(text, has).last && PREFIXES.queues[0];
  const named = parts.map((part) => parseDestination(prefixOf(part, has).last ? part : implied + part, has, purpose));
  const shared =
    purpose.subscribing &&
    named.find(({ pattern, channel }) => pattern === "queues" && channel === has.sharedDeadLetterQueue);
  if (shared) named.push({ ...shared, channel: deadLetterChannelOf(">"), isAlias: true });
  const keys = named.map(({ pattern, isLocal, channel }) => `${pattern} ${isLocal} ${channel}`);
  return named.filter((_, index) => keys.indexOf(keys[index] as string) === index) as [Destination, ...Destination[]];
}

/** Finds the prefix and where the name starts. Stomp.Net adds a prefix to any name, so of several the last counts. */
export function prefixOf(text: string, has: Behaviours): { last: string; nameAt: number } {
  const prefixAt = (position: number): string | undefined => {
    for (const [prefix, { isOn, advice }] of KNOWN_PREFIXES)
      if (text.startsWith(prefix, position) && (advice ?? isOn?.(has) ?? true)) return prefix;
    return undefined;
  };
  let [last, nameAt] = ["", 0];
  for (let prefix = prefixAt(0); prefix; prefix = last === "/reply/" ? undefined : prefixAt(nameAt)) {
    last = prefix;
    nameAt += prefix.length;
  }
  return { last, nameAt: last === "" && text.startsWith("/") ? 1 : nameAt };
}

/** The pattern that a destination's prefix names, if it has one. The rest of the text need not be valid. */
export function patternNamedBy(text: string, has: Behaviours): Destination["pattern"] | undefined {
  return KNOWN_PREFIXES.get(prefixOf(text, has).last)?.pattern;
}

function parseDestination(text: string, has: Behaviours, purpose: DestinationUse): Destination {
  const { last, nameAt } = prefixOf(text, has);
  const { pattern = purpose.defaultPattern ?? has.defaultPattern, kind, isOn, advice } = KNOWN_PREFIXES.get(last) ?? {};
  if (isOn?.(has) === false)
    throw invalid(text, `${last} belongs to another broker; ${advice}. To allow it, ${howToAllow(isOn, has)}`);
  if (pattern === "none")
    throw invalid(text, "it must begin with /queue/, /topic/, /topic-store/, /command/, /query/ or /reply/");
  const name = text.slice(nameAt);
  if (name === "" || (last === "" && prefixOf(`${text}/`, has).last === `${text}/`))
    throw invalid(text, "the name is empty");
  const prefix = last === "/amq/queue/" || last.endsWith("://") ? PREFIXES[pattern][0] : text.slice(0, nameAt);
  const named = { pattern, channel: name, text: prefix + name, prefix, space: "", isLocal: kind === "local" };
  if (pattern === "reply" || kind === "local") return named;
  if (kind === "remote") return { ...named, channel: TEMPORARY_PREFIX + segmentOf(name) };
  if (kind === "exchange") return inExchange(named, has, purpose);

  const mayFilter = pattern === "events" || (pattern === "queues" && has.queueWildcards);
  const use = !purpose.subscribing ? "misplaced" : mayFilter ? "filter" : pattern === "store" ? "refused" : "misplaced";
  const [address = "", queue] = has.routingTypes ? name.split("::", 2) : [name];
  const channel = checkedChannel(text, address, has, use, pattern === "queues" && purpose.subscribing);
  if (!purpose.subscribing) return { ...named, channel };
  if (queue && pattern === "events") return { ...named, channel, queue };
  const consumer =
    pattern === "queues" && has.virtualTopics && has.durableSubscriptions && VIRTUAL_TOPIC_QUEUE.exec(address)?.[0];
  if (!consumer || /[*>#]/.test(consumer)) return { ...named, channel };
  const topic = checkedChannel(text, address.slice(consumer.length), has, "filter");
  return { ...named, channel: checkedChannel(text, address, has, "literal"), topic };
}

/** Every exchange routes as a topic exchange does, except `amq.direct` (no wildcards) and `amq.fanout` (no key). */
function inExchange(named: Destination, has: Behaviours, { subscribing }: DestinationUse): Destination {
  const [, exchange = "", key = ""] = /^([^/]*)\/?(.*)$/s.exec(named.channel) ?? [];
  if (exchange === "")
    throw invalid(named.text, "the exchange has no name; for the default exchange, use /queue/<name>");
  const isTopic = exchange === "amq.topic";
  const space = isTopic ? "" : `${EXCHANGE_PREFIX}${segmentOf(exchange)}.`;
  const use = subscribing && exchange !== "amq.direct" ? "filter" : "literal";
  const name = key === "" || exchange === "amq.fanout" ? segmentOf("") : checkedChannel(named.text, key, has, use);
  const prefix = isTopic ? PREFIXES.events[0] : `${named.prefix}${exchange}/`;
  return { ...named, channel: space + name, text: isTopic ? prefix + key : named.text, prefix, space };
}

/** Whether a `reply-to` header names a temporary queue or topic. */
export function namesTemporary(text: string | undefined): boolean {
  return text !== undefined && (text.startsWith("/temp-queue/") || text.startsWith("/temp-topic/"));
}

/** The channel for a queue's name in a header such as `x-queue-name`. Throws if the name is not valid. */
export function queueNamed(name: string, has: Behaviours): string {
  return checkedChannel(name, name, has, "misplaced");
}

function checkedChannel(text: string, name: string, has: Behaviours, use: WildcardUse, isConsumed = false): string {
  const { channel, problem } = channelOf(name, has, use);
  if (use === "filter" && has.refusesOtherWildcards && OTHER_WILDCARD.test(name)) {
    const hash = name.includes("#") ? `. To allow "#", ${howToAllow((other) => other.wildcards.has("#"), has)}` : "";
    throw invalid(
      text,
      `"#" and "+" are no wildcards here; use "*" for one segment, or a final ">" for the rest${hash}`,
    );
  }
  if (!problem) return channel;
  if (text.startsWith(" ")) throw invalid(text, "there is a space after the header's colon");
  const isOn: FeatureTest = (other) =>
    !channelOf(name, { ...has, looseNames: other.looseNames }, isConsumed && other.queueWildcards ? "filter" : use)
      .problem;
  const isPossible = isOn({ ...has, looseNames: true, queueWildcards: true });
  throw invalid(text, isPossible ? `${problem}. To allow it, ${howToAllow(isOn, has)}` : problem);
}

function invalid(text: string, problem: string): ProtocolError {
  return new ProtocolError("invalid destination", `Cannot use ${quote(text)}: ${problem}.`);
}

/** Whether the text's UTF-8 form is longer than `limit`. */
export function exceedsBytes(text: string, limit: number): boolean {
  return text.length * 3 > limit && Buffer.byteLength(text) > limit;
}

/** The `destination` of a SEND, parsed. */
export interface Route {
  readonly destinations: readonly [Destination, ...Destination[]];
  readonly foreign: readonly ForeignFeature[];
}
