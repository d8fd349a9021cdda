// Finds the headers that mean something to another broker and nothing here, for the migration report.
import { GROUP, PRIORITY } from "../broker/queue-tags.ts";
import type { Headers } from "../codec/frame.ts";
import type { RawFrame } from "../codec/raw-frame.ts";
import type { ConnectedClient } from "./client.ts";
import type { Destination } from "./destination.ts";
import { SCHEDULE_HEADERS } from "./schedule.ts";

/** Ours, where they do nothing: the first two outside a queue, and the last anywhere but on a NACK. */
const MISPLACED = [PRIORITY, GROUP, "stompgate-delay"];
const IGNORED_ON_SEND = ["priority", "destination-type", "x-*", "activemq.*", "AMQ_*", "JMSXGroup*", ...MISPLACED];
/** For the vocabulary, where `*` makes a prefix. */
export const FOREIGN_ON_SEND = [...SCHEDULE_HEADERS.keys(), "persistent", ...IGNORED_ON_SEND];
const ON_SEND = new RegExp(`^(${IGNORED_ON_SEND.join("|").replaceAll(".", "\\.").replaceAll("*", "[^]*")})$`);
const ON_SUBSCRIPTION =
  /^(priority$|x-|activemq\.|durable|persistent$|auto-delete$|exclusive$|browser$|no-local$|consumer-window-size$|subscription-type$|transformation$)/;

const HONOURED_ON = new Map([
  ["activemq.prefetchSize", "queues"],
  ["browser", "queues"],
  ["activemq.retroactive", "store"],
]);

/** `names` are the frame's watched headers, and `honoured` those that took effect. */
export function noteForeignInSend(
  client: ConnectedClient,
  { pattern, hasPrefix }: Destination,
  frame: RawFrame,
  names: readonly string[],
  honoured: readonly string[],
): void {
  if (!hasPrefix) client.noteForeign({ kind: "no prefix" });
  for (const name of names) {
    if (honoured.includes(name)) continue;
    if (SCHEDULE_HEADERS.has(name)) {
      // Some clients send expires:0 with every message.
      if (frame.value(name) !== "0" || name === "expiration")
        client.noteForeign({ kind: pattern === "queues" ? "header needs setting" : "ignored header", name });
    } else if (name === "persistent" ? pattern === "events" && frame.value(name) === "true" : ON_SEND.test(name)) {
      client.noteForeign({ kind: "ignored header", name });
    }
  }
}

export function noteForeignInSubscribe(client: ConnectedClient, destination: Destination, headers: Headers): void {
  if (!destination.hasPrefix) client.noteForeign({ kind: "no prefix" });
  for (const name of headers.keys()) {
    if (HONOURED_ON.get(name) !== destination.pattern && ON_SUBSCRIPTION.test(name))
      client.noteForeign({ kind: "ignored header", name });
  }
}
