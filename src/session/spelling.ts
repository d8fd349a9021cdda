import { hasWildcard } from "../broker/channel.ts";
import { type Destination, PREFIXES } from "./destination.ts";

/** Turns a message's channel into the `destination` header of its MESSAGE. */
export type Spelling = (channel: string) => string;

function slashed(prefix: string): Spelling {
  return (channel) => prefix + channel.replaceAll(".", "/");
}

// One function for each pattern, so that subscribers can share an encoded head.
const STANDARD: Readonly<Record<Destination["pattern"], Spelling>> = {
  queues: slashed(PREFIXES.queues[0]),
  events: slashed(PREFIXES.events[0]),
  store: slashed(PREFIXES.store[0]),
  commands: slashed(PREFIXES.commands[0]),
  queries: slashed(PREFIXES.queries[0]),
  reply: (name) => PREFIXES.reply[0] + name,
};

/** With `echo`, the subscriber's own prefix and separator are kept. */
export function spellingFor({ pattern, channel, text, prefix }: Destination, echo: boolean): Spelling {
  if (!echo) return STANDARD[pattern];
  if (pattern !== "events" || !hasWildcard(channel)) return () => text;
  return text.includes("/", prefix.length) ? slashed(prefix) : (concrete) => prefix + concrete;
}
