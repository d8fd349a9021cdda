import type { QueuedMessage } from "../../broker/message.ts";
import { DELIVERIES, deathTagsOf } from "../../broker/queue-tags.ts";
import { canCarry } from "../../codec/dialect.ts";
import type { Header } from "../../codec/encoder.ts";
import { standardSpellingOf } from "../destinations/spelling.ts";
import { NO_HEADERS } from "../output/message-writer.ts";
import type { Services } from "../services.ts";
import { FIRST_DELIVERY, type Subscriber } from "./subscription.ts";

export function stableIdOf(message: QueuedMessage, { settings, broker }: Services): string | undefined {
  return settings.stableMessageIds ? broker.stableIdOf(message) : undefined;
}

/** What the server says of a queue message that has been delivered `deliveries` times, this one included. */
export function queueHeadersOf(
  { death }: QueuedMessage,
  deliveries: number,
  { services, client }: Subscriber,
): readonly Header[] {
  const first = services.settings.marksFirstDeliveries ? FIRST_DELIVERY : NO_HEADERS;
  if (deliveries <= 1 && !death) return first;
  const headers: Header[] =
    deliveries <= 1
      ? [...first]
      : [
          ["redelivered", "true"],
          [DELIVERIES, String(deliveries)],
        ];
  if (!death) return headers;
  for (const [name, value] of deathTagsOf({ ...death, origin: standardSpellingOf("queues", death.origin) })) {
    // A reason is often a stack trace, and an older version would lose all of it for one line break.
    headers.push([name, canCarry(name, value, client.version) ? value : value.replace(/[\r\n\0]+/g, " ")]);
  }
  return headers;
}
