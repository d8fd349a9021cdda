import type { QueuedMessage } from "../../../broker/message.ts";
import { DELIVERIES, deathTagsOf } from "../../../broker/queues/header-names.ts";
import { canCarry } from "../../../codec/dialect.ts";
import type { Header } from "../../../codec/encoder.ts";
import type { SessionContext } from "../../context.ts";
import { spellingOf, standardSpellingOf } from "../../destinations/spelling.ts";
import { NO_HEADERS } from "../../output/message-writer.ts";
import type { SessionServices } from "../../services.ts";
import { FIRST_DELIVERY } from "../subscription.ts";

export function stableIdOf(message: QueuedMessage, { settings, broker }: SessionServices): string | undefined {
  return settings.stableMessageIds ? broker.stableIdOf(message) : undefined;
}

/** The server's own headers for a queue message that has been delivered `deliveries` times, this time included. */
export function queueHeadersOf(
  { death, topic }: QueuedMessage,
  deliveries: number,
  { services, client }: SessionContext,
): readonly Header[] {
  const { settings } = services;
  const first = settings.marksFirstDeliveries ? FIRST_DELIVERY : NO_HEADERS;
  const namesOrigin = settings.originIn === "own header" && (death ?? topic?.startsWith("VirtualTopic."));
  // Most deliveries have nothing to add.
  if (deliveries <= 1 && !death && !namesOrigin) return first;
  const headers: Header[] =
    deliveries > 1
      ? [
          ["redelivered", "true"],
          [DELIVERIES, String(deliveries)],
        ]
      : [...first];
  if (namesOrigin) {
    const origin =
      topic === undefined ? spellingOf("queues", death?.origin ?? "", settings) : spellingOf("events", topic, settings);
    headers.push(["original-destination", origin]);
  }
  if (!death) return headers;
  for (const [name, value] of deathTagsOf({ ...death, origin: standardSpellingOf("queues", death.origin) })) {
    // STOMP 1.0 and 1.1 cannot carry a line break in a header, and a reason is often a stack trace. Flattening the
    // value saves the header from being left out.
    headers.push([name, canCarry(name, value, client.version) ? value : value.replace(/[\r\n\0]+/g, " ")]);
  }
  return headers;
}
