// What a destination may begin with. The dashboard reads this too, so it imports nothing but types.
import type { Pattern } from "../../broker/message.ts";

/** The first prefix of each pattern is the one that a MESSAGE carries. */
export const PREFIXES = {
  queues: ["/queue/", "/queues/"],
  events: ["/topic/", "/events/"],
  store: ["/topic-store/", "/store/", "/events-store/"],
  commands: ["/command/", "/commands/"],
  queries: ["/query/", "/queries/"],
  reply: ["/reply/"],
} as const satisfies Record<Pattern | "reply", readonly string[]>;

/** Takes the prefix off a whole destination. */
export function readDestination(text: string): { pattern: Pattern | undefined; rest: string } {
  for (const [pattern, prefixes] of Object.entries(PREFIXES)) {
    const prefix = prefixes.find((each) => text.startsWith(each));
    if (prefix && pattern !== "reply") return { pattern: pattern as Pattern, rest: text.slice(prefix.length) };
  }
  return { pattern: undefined, rest: text };
}
