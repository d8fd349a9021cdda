// Finds the headers that mean something to another broker and nothing here, for the migration report.
import type { Headers } from "../codec/frame.ts";
import type { RawFrame } from "../codec/raw-frame.ts";
import type { ForeignFeature } from "../telemetry/telemetry.ts";
import type { Destination } from "./destination.ts";
import { SCHEDULE_HEADERS } from "./schedule.ts";

const IGNORED_ON_SEND = ["priority", "destination-type", "x-*", "activemq.*", "AMQ_*", "JMSXGroup*"];
/** For the vocabulary, where `*` makes a prefix. */
export const FOREIGN_ON_SEND = [...SCHEDULE_HEADERS.keys(), "persistent", ...IGNORED_ON_SEND];
const ON_SEND = new RegExp(`^(${IGNORED_ON_SEND.join("|").replaceAll(".", "\\.").replaceAll("*", "[^]*")})$`);
const ON_SUBSCRIPTION =
  /^(priority$|x-|activemq\.|durable|persistent$|auto-delete$|exclusive$|browser$|no-local$|consumer-window-size$|subscription-type$|transformation$)/;

const HONOURED_ON = new Map([
  ["activemq.prefetchSize", "queues"],
  ["activemq.retroactive", "store"],
]);

/** `names` are the frame's watched headers, and `honoured` those that took effect. */
export function foreignInSend(
  { pattern, hasPrefix }: Destination,
  frame: RawFrame,
  names: readonly string[],
  honoured: readonly string[],
): ForeignFeature[] {
  const features: ForeignFeature[] = hasPrefix ? [] : [{ kind: "no prefix" }];
  for (const name of names) {
    if (honoured.includes(name)) continue;
    if (SCHEDULE_HEADERS.has(name)) {
      // Some clients send expires:0 with every message.
      if (frame.value(name) !== "0")
        features.push({ kind: pattern === "queues" ? "header needs setting" : "ignored header", name });
    } else if (name === "persistent" ? pattern === "events" && frame.value(name) === "true" : ON_SEND.test(name)) {
      features.push({ kind: "ignored header", name });
    }
  }
  return features;
}

export function foreignInSubscribe(destination: Destination, headers: Headers): ForeignFeature[] {
  const features: ForeignFeature[] = destination.hasPrefix ? [] : [{ kind: "no prefix" }];
  for (const name of headers.keys()) {
    if (HONOURED_ON.get(name) !== destination.pattern && ON_SUBSCRIPTION.test(name))
      features.push({ kind: "ignored header", name });
  }
  return features;
}
