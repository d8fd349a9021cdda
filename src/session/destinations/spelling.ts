import { hasWildcard, isOwn } from "../../broker/channel.ts";
import type { Message } from "../../broker/message.ts";
import type { Behaviours } from "../profiles.ts";
import { type Destination, PREFIXES } from "./destination.ts";
import { looseNameOf } from "./names.ts";

/** The `destination` header of a subscription's MESSAGE frames. */
export interface Spelling {
  /** All of it, unless the subscription has a wildcard. */
  readonly start: string;
  readonly rest: (message: Message) => string;
}

type Rules = Pick<Behaviours, "echoDestination" | "looseNames">;

const nothing = (): string => "";
const asItIs = (name: string): string => name;
const slashed = (channel: string): string => channel.replaceAll(".", "/");

export function standardSpellingOf(pattern: Destination["pattern"], channel: string): string {
  return PREFIXES[pattern][0] + (pattern === "reply" ? channel : slashed(channel));
}

export function spellingFor(destination: Destination, rules: Rules): Spelling {
  const { pattern, channel } = destination;
  const { start, spell } = partsOf(destination, rules);
  if (pattern !== "reply" && hasWildcard(channel)) return { start, rest: (message) => spell(message.channel) };
  return { start: wholeOf(destination, rules), rest: nothing };
}

/** For a topic that is read through a queue, which others may have bound to other topics. */
export function collectedSpellingFor(destination: Destination, rules: Rules): Spelling {
  const { channel, space } = destination;
  const { start, spell } = partsOf(destination, rules);
  const whole = wholeOf(destination, rules);
  const rest = ({ topic, channel: queue }: Message): string => {
    if (topic === channel) return whole;
    if (topic === undefined) return standardSpellingOf("queues", queue);
    return (space ? topic.startsWith(space) : !isOwn(topic))
      ? start + spell(topic)
      : standardSpellingOf("events", topic);
  };
  return { start: "", rest };
}

function wholeOf(destination: Destination, rules: Rules): string {
  const { pattern, channel, text } = destination;
  if (rules.echoDestination || (pattern !== "reply" && isOwn(channel))) return text;
  return standardSpellingOf(pattern, rules.looseNames && pattern !== "reply" ? looseNameOf(channel) : channel);
}

/** An echo keeps the subscriber's own prefix and separator. */
function partsOf(
  { pattern, text, prefix, space }: Destination,
  rules: Rules,
): { start: string; spell(channel: string): string } {
  const echoes = rules.echoDestination || space !== "";
  const separated = !echoes || text.includes("/", prefix.length) ? slashed : asItIs;
  const unescaped = rules.looseNames ? looseNameOf : asItIs;
  return {
    start: echoes ? prefix : PREFIXES[pattern][0],
    spell: (channel) => separated(unescaped(channel.slice(space.length))),
  };
}
