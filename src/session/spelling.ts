import { hasWildcard } from "../broker/channel.ts";
import { type Destination, PREFIXES } from "./destination.ts";

/** The `destination` header of a subscription's MESSAGE frames. */
export interface Spelling {
  /** All of it, unless the subscription has a wildcard. */
  readonly start: string;
  readonly rest: (channel: string) => string;
}

const nothing = (): string => "";
const dotted = (channel: string): string => channel;
const slashed = (channel: string): string => channel.replaceAll(".", "/");

export function standardSpellingOf(pattern: Destination["pattern"], channel: string): string {
  return PREFIXES[pattern][0] + (pattern === "reply" ? channel : slashed(channel));
}

/** With `echo`, the subscriber's own prefix and separator are kept. */
export function spellingFor({ pattern, channel, text, prefix }: Destination, echo: boolean): Spelling {
  const [standard] = PREFIXES[pattern];
  if (pattern !== "events" || !hasWildcard(channel)) {
    return { start: echo ? text : standardSpellingOf(pattern, channel), rest: nothing };
  }
  if (!echo) return { start: standard, rest: slashed };
  return { start: prefix, rest: text.includes("/", prefix.length) ? slashed : dotted };
}
