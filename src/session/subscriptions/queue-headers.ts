import type { QueuedMessage } from "../../broker/message.ts";
import { DELIVERIES, deathTagsOf } from "../../broker/queue-tags.ts";
import { canCarry, type Version } from "../../codec/dialect.ts";
import type { Header } from "../../codec/encoder.ts";
import { NO_HEADERS } from "../output/message-writer.ts";
import { standardSpellingOf } from "../spelling.ts";

/** What the server says of a queue message that has been delivered `deliveries` times, this one included. */
export function queueHeadersOf({ death }: QueuedMessage, deliveries: number, version: Version): readonly Header[] {
  if (deliveries <= 1 && !death) return NO_HEADERS;
  const headers: Header[] = [];
  if (deliveries > 1) headers.push(["redelivered", "true"], [DELIVERIES, String(deliveries)]);
  if (!death) return headers;
  for (const [name, value] of deathTagsOf({ ...death, origin: standardSpellingOf("queues", death.origin) })) {
    // A reason is often a stack trace, and an older version would lose all of it for one line break.
    headers.push([name, canCarry(name, value, version) ? value : value.replace(/[\r\n\0]+/g, " ")]);
  }
  return headers;
}
