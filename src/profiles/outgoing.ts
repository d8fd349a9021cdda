// The server's own headers on a queue's MESSAGE.

import type { Message, QueuedMessage } from "../broker/message.ts";
import { DELIVERIES, deathTagsOf } from "../broker/queues/header-names.ts";
import { canCarry, type Version } from "../codec/dialect.ts";
import type { Header } from "../codec/encoder.ts";
import { standardSpellingOf } from "./names/spelling.ts";
import type { Profile } from "./profile.ts";
import { NOTHING } from "./reading/draft.ts";

/** The message, with those of its sender's headers that a consumer gets. */
export function asDelivered<M extends Message>(message: M, { definition }: Profile): M {
  const { lostInDeath, showsTopic } = definition.messages;
  if (!message.death || !lostInDeath) return message;
  const topic = showsTopic && !message.death.via ? undefined : message.topic;
  return { ...message, tags: message.tags.without(lostInDeath), topic };
}

/** `message.deliveries` counts this delivery. */
export function queueHeadersOf(message: QueuedMessage, profile: Profile, version: Version): readonly Header[] {
  const { deliveries, death, topic } = message;
  const { firstDelivery = NOTHING, historyOf, showsTopic } = profile.definition.messages;
  // Most deliveries have nothing to add.
  if (deliveries <= 1 && !death && (topic === undefined || showsTopic || !historyOf)) return firstDelivery;
  const again: Header[] = [
    ["redelivered", "true"],
    [DELIVERIES, String(deliveries)],
  ];
  return [...(deliveries > 1 ? again : firstDelivery), ...historyHeadersOf(message, profile, version)];
}

/** An event has a history too, if it is a dead letter that an exchange has routed. */
export function historyHeadersOf(message: Message, profile: Profile, version: Version): readonly Header[] {
  const { death, channel } = message;
  const { historyOf } = profile.definition.messages;
  const headers = [
    ...(historyOf?.({ deliveries: 1, ...message }, profile.broker.queueRules.of(channel), profile.settings) ?? []),
    ...(death ? deathTagsOf({ ...death, origin: standardSpellingOf("queues", death.origin) }) : []),
  ];
  // STOMP 1.0 and 1.1 cannot carry a line break in a header, and a reason is often a stack trace. Flattening the value
  // saves the header from being left out.
  return headers.map(([name, value]) => [
    name,
    canCarry(name, value, version) ? value : value.replace(/[\r\n\0]+/g, " "),
  ]);
}
