import { Buffer } from "node:buffer";
import { channelProblem } from "../broker/channel.ts";
import type { Pattern } from "../broker/message.ts";
import { quote } from "../codec/frame.ts";
import type { ForeignFeature } from "../telemetry/telemetry.ts";
import { ProtocolError } from "./errors.ts";

export type DefaultPattern = "events" | "queues" | "store" | "none";

export interface Destination {
  readonly pattern: Pattern | "reply";
  /** Dotted. For an inbox, its name as written. */
  readonly channel: string;
  /** As the client wrote it. */
  readonly text: string;
  /** The part of `text` before the name. */
  readonly prefix: string;
  /** False when the pattern is the default one. */
  readonly hasPrefix: boolean;
}

/** The first prefix of each pattern is the one that a MESSAGE carries. */
export const PREFIXES = {
  queues: ["/queue/", "/queues/"],
  events: ["/topic/", "/events/"],
  store: ["/topic-store/", "/store/", "/events-store/"],
  commands: ["/command/", "/commands/"],
  queries: ["/query/", "/queries/"],
  reply: ["/reply/"],
} as const satisfies Record<Destination["pattern"], readonly string[]>;

const REPLIES = "subscribe to /reply/<name> for the answers to commands and queries, or use a queue with a unique name";

/** Other brokers' prefixes, which would otherwise be read as part of a name. */
const FOREIGN_PREFIXES = new Map([
  ["/exchange/", "use /topic/<name> to reach every subscriber, or /queue/<name> to reach one"],
  ["/amq/queue/", "use /queue/<name>"],
  ["/temp-queue/", REPLIES],
  ["/temp-topic/", REPLIES],
]);

const PATTERN_BY_PREFIX = new Map(
  Object.entries(PREFIXES).flatMap(([pattern, prefixes]) =>
    prefixes.map((prefix) => [prefix as string, pattern as Destination["pattern"]]),
  ),
);
const ALL_PREFIXES = [...PATTERN_BY_PREFIX.keys(), ...FOREIGN_PREFIXES.keys()];
const MAX_DESTINATION_BYTES = 512;

export interface DestinationRules {
  readonly defaultPattern: DefaultPattern;
  readonly subscribing: boolean;
  noteForeign?(feature: ForeignFeature): void;
}

export function parseDestination(text: string | undefined, rules: DestinationRules): Destination {
  if (text === undefined)
    throw new ProtocolError("invalid destination", "The frame needs a destination header, such as /queue/orders.");
  const invalid = (problem: string): ProtocolError =>
    new ProtocolError("invalid destination", `Cannot use ${quote(text)}: ${problem}.`);
  if (exceedsBytes(text, MAX_DESTINATION_BYTES))
    throw invalid(`a destination may have ${MAX_DESTINATION_BYTES} bytes at most`);

  // Stomp.Net puts its own prefix in front of any name, so the innermost one counts.
  let innermost = "";
  let nameAt = 0;
  for (let prefix = prefixAt(text, 0); prefix; prefix = innermost === "/reply/" ? undefined : prefixAt(text, nameAt)) {
    innermost = prefix;
    nameAt += prefix.length;
  }
  const advice = FOREIGN_PREFIXES.get(innermost);
  if (advice) {
    rules.noteForeign?.({ kind: "foreign prefix", name: innermost });
    throw invalid(`${innermost} belongs to another broker; ${advice}`);
  }

  const pattern = PATTERN_BY_PREFIX.get(innermost) ?? rules.defaultPattern;
  if (pattern === "none") {
    rules.noteForeign?.({ kind: "no prefix" });
    throw invalid("it must begin with /queue/, /topic/, /topic-store/, /command/, /query/ or /reply/");
  }
  if (innermost === "" && text.startsWith("/")) nameAt = 1;
  const name = text.slice(nameAt);
  const channel = pattern === "reply" ? name : name.replaceAll("/", ".");
  const problem =
    pattern === "reply" && name !== "" ? undefined : channelProblem(channel, rules.subscribing && pattern === "events");
  if (problem) throw invalid(text.startsWith(" ") ? "there is a space after the header's colon" : problem);
  return { pattern, channel, text, prefix: text.slice(0, nameAt), hasPrefix: innermost !== "" };
}

function prefixAt(text: string, position: number): string | undefined {
  return text[position] === "/" ? ALL_PREFIXES.find((prefix) => text.startsWith(prefix, position)) : undefined;
}

/** Whether the text's UTF-8 form is longer than `limit`. */
export function exceedsBytes(text: string, limit: number): boolean {
  return text.length * 3 > limit && Buffer.byteLength(text) > limit;
}
