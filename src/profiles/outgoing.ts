// The server's own headers on a queue's MESSAGE.

import type { QueuedMessage } from "../broker/message.ts";
import { DELIVERIES, deathTagsOf } from "../broker/queues/header-names.ts";
import { canCarry, type Version } from "../codec/dialect.ts";
import type { Header } from "../codec/encoder.ts";
import { standardSpellingOf } from "./names/spelling.ts";
import type { Profile } from "./profile.ts";
import { NOTHING } from "./reading/draft.ts";

/** The message, with those of its sender's headers that a consumer gets. */
export function asDelivered(message: QueuedMessage, { definition }: Profile): QueuedMessage {
  const { lostInDeath, showsTopic } = definition.messages;
  if (!message.death || !lostInDeath) return message;
  return { ...message, tags: message.tags.without(lostInDeath), topic: showsTopic ? undefined : message.topic };
}

/** `message.deliveries` counts this delivery. */
export function queueHeadersOf(message: QueuedMessage, profile: Profile, version: Version): readonly Header[] {
  const { deliveries, death, topic, channel } = message;
  const { firstDelivery = NOTHING, historyOf } = profile.definition.messages;
  // Most deliveries have nothing to add.
  if (deliveries <= 1 && !death && (topic === undefined || !historyOf)) return firstDelivery;
  const again: Header[] = [
    ["redelivered", "true"],
    [DELIVERIES, String(deliveries)],
  ];
  const headers = [
    ...(deliveries > 1 ? again : firstDelivery),
    ...(historyOf?.(message, profile.broker.queueRules.of(channel), profile.settings) ?? []),
    ...(death ? deathTagsOf({ ...death, origin: standardSpellingOf("queues", death.origin) }) : []),
  ];
  // STOMP 1.0 and 1.1 cannot carry a line break in a header, and a reason is often a stack trace. Flattening the value
  // saves the header from being left out.
  return headers.map(([name, value]) => [
    name,
    canCarry(name, value, version) ? value : value.replace(/[\r\n\0]+/g, " "),
  ]);
}
