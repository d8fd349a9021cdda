// Finds the headers that mean something to another broker and nothing here, for the migration report.
import type { Headers } from "../codec/frame.ts";
import type { ForeignFeature } from "../telemetry/telemetry.ts";
import type { Destination } from "./destination.ts";
import { SCHEDULE_HEADERS } from "./schedule.ts";

const ON_SEND = /^(priority$|x-|activemq\.|AMQ_|JMSXGroup|destination-type$)/;
const ON_SUBSCRIPTION =
  /^(priority$|x-|activemq\.|durable|persistent$|auto-delete$|exclusive$|browser$|no-local$|consumer-window-size$|subscription-type$|transformation$)/;

const HONOURED_ON = new Map([
  ["activemq.prefetchSize", "queues"],
  ["activemq.retroactive", "store"],
]);

/** `honoured` names the headers that took effect. */
export function foreignInSend(destination: Destination, tags: Headers, honoured: readonly string[]): ForeignFeature[] {
  const features: ForeignFeature[] = destination.hasPrefix ? [] : [{ kind: "no prefix" }];
  for (const [name, value] of tags) {
    if (honoured.includes(name)) continue;
    if (SCHEDULE_HEADERS.has(name)) {
      // Some clients send expires:0 with every message.
      if (value !== "0")
        features.push({ kind: destination.pattern === "queues" ? "header needs setting" : "ignored header", name });
    } else if (ON_SEND.test(name) || (name === "persistent" && value === "true" && destination.pattern === "events")) {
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
