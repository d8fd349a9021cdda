import { hasWildcard, isOwn } from "../../broker/channel.ts";
import { looseNameOf } from "../../broker/channel-name.ts";
import type { Message } from "../../broker/message.ts";
import { exchangeDestinationOf } from "../../broker/router.ts";
import type { ProfileSettings } from "../settings.ts";
import type { Destination } from "./destination.ts";
import { PREFIXES } from "./prefixes.ts";

/** The `destination` header of a subscription's MESSAGE frames. */
export interface Spelling {
  /** The part of the header that is the same for every message. `rest` gives the remainder, as under a wildcard. */
  readonly start: string;
  readonly rest: (message: Message) => string;
}

type SpellingRules = Pick<ProfileSettings, "echoDestination" | "looseNames">;

const nothing = (): string => "";
const asItIs = (name: string): string => name;
const slashed = (channel: string): string => channel.replaceAll(".", "/");

export function standardSpellingOf(pattern: Destination["pattern"], channel: string): string {
  return PREFIXES[pattern][0] + (pattern === "reply" ? channel : slashed(channel));
}

/** The destination to show for a channel that the subscriber did not name, such as a message's original topic. */
export function spellingOf(pattern: "events" | "queues", channel: string, rules: SpellingRules): string {
  const ofExchange = pattern === "events" && exchangeDestinationOf(channel);
  if (ofExchange) return ofExchange;
  return rules.echoDestination ? PREFIXES[pattern][0] + looseNameOf(channel) : standardSpellingOf(pattern, channel);
}

/** With `showsTopic`, a message that was routed here from a topic names that topic. */
export function spellingFor(destination: Destination, rules: SpellingRules, showsTopic?: boolean): Spelling {
  const { pattern, channel } = destination;
  const whole = wholeOf(destination, rules);
  const isExact = pattern === "reply" || destination.isAlias || !hasWildcard(channel);
  if (pattern === "events" && exchangeDestinationOf(channel) && destination.exchange)
    return { start: "", rest: (message) => spellingOf("events", message.topic ?? message.channel, rules) };
  const { start, spell } = isExact ? { start: whole, spell: nothing } : partsOf(destination, rules);
  if (!showsTopic) return { start, rest: isExact ? nothing : (message) => spell(message.channel) };
  return {
    start: "",
    rest: ({ topic, channel: own }) => (topic === undefined ? start + spell(own) : spellingOf("events", topic, rules)),
  };
}

/** For a topic that is read through a queue. Other clients may have bound that queue to other topics, or sent to it. */
export function collectedSpellingFor(destination: Destination, rules: SpellingRules): Spelling {
  const { start, known, spell } = partsOf(destination, rules);
  const whole = wholeOf(destination, rules);
  const rest = ({ topic, channel: queue }: Message): string => {
    if (topic !== undefined && destination.exchange && isOwn(topic)) return spellingOf("events", topic, rules);
    if (topic === destination.channel) return whole;
    if (topic === undefined) return destination.queue ? whole : spellingOf("queues", queue, rules);
    if (!isOwn(destination.channel) && !isOwn(topic) && topic.startsWith(known)) return start + spell(topic);
    return spellingOf("events", topic, rules);
  };
  return { start: "", rest };
}

function wholeOf(destination: Destination, rules: SpellingRules): string {
  const { pattern, channel, text } = destination;
  if (rules.echoDestination || (pattern !== "reply" && isOwn(channel))) return text;
  return standardSpellingOf(pattern, rules.looseNames && pattern !== "reply" ? looseNameOf(channel) : channel);
}

interface SpellingParts {
  readonly start: string;
  /** The part of a channel that `start` stands for. */
  readonly known: string;
  spell(channel: string): string;
}

/**
 * With `echoDestination`, a MESSAGE's destination repeats what the subscriber wrote before the first wildcard. The rest
 * is joined with the separator, "." or "/", that the subscriber used at that point.
 */
function partsOf({ pattern, channel, text, prefix }: Destination, rules: SpellingRules): SpellingParts {
  const unescaped = rules.looseNames ? looseNameOf : asItIs;
  if (!rules.echoDestination)
    return { start: PREFIXES[pattern][0], known: "", spell: (other) => slashed(unescaped(other)) };
  const segments = channel.split(".");
  const literal = Math.max(segments.findIndex(hasWildcard), 0);
  const written = text.slice(prefix.length).split(/([./])/);
  const separated = written[Math.max(2 * literal - 1, 1)] === "/" ? slashed : asItIs;
  const known = segments.slice(0, literal).join(".");
  const start = prefix + written.slice(0, Math.max(2 * literal - 1, 0)).join("");
  return { start, known, spell: (other) => separated(unescaped(other.slice(known.length))) };
}
