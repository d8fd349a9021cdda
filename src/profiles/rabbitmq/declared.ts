// RabbitMQ refuses an exchange, or an `/amq/queue/`, that has not been declared.

import { EMPTY_SEGMENT, isOwn } from "../../broker/channel.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import { type Exchange, exchangeNameOf, ignoresKeys, spaceOf } from "../../broker/router.ts";
import { type Destination, invalidDestination } from "../names/destination.ts";
import { Postponed } from "../postponed.ts";
import type { Profile } from "../profile.ts";
import type { SendDraft } from "../reading/send.ts";
import type { SubscribeDraft } from "../reading/subscribe.ts";
import { ProtocolError } from "../refusals.ts";

/** Undefined unless the destination belongs to an exchange other than `amq.topic`. */
function exchangeOf({ pattern, channel, text }: Destination, { broker }: Profile): Exchange | undefined {
  if (pattern !== "events" || !isOwn(channel) || spaceOf(channel) === "") return undefined;
  const exchange = broker.declarations.exchangeOf(channel);
  if (exchange) return exchange;
  const name = JSON.stringify(exchangeNameOf(channel));
  throw invalidDestination(
    text,
    `there is no exchange ${name} in this virtual host; declare it in STOMPGATE_DEFINITIONS_FILE`,
  );
}

export function requireOpenExchange({ destinations, profile }: SendDraft): void {
  for (const destination of destinations)
    if (exchangeOf(destination, profile)?.isInternal)
      throw new ProtocolError(
        "access denied",
        `The exchange ${JSON.stringify(exchangeNameOf(destination.channel))} is internal: only other exchanges send to it.`,
      );
}

/** A subscription's destination, with its key read as its exchange's type has it. */
export function asBound(destination: Destination, profile: Profile): Destination {
  const exchange = exchangeOf(destination, profile);
  if (!exchange || exchange.type === "topic" || !destination.exchange) return destination;
  const key = ignoresKeys(exchange) ? "" : destination.text.slice(destination.prefix.length);
  const name = key ? profile.naming.channelOf(key, "literal") : EMPTY_SEGMENT;
  return { ...destination, channel: spaceOf(destination.channel) + name };
}

export function requireDeclaredQueue(draft: SubscribeDraft): void {
  const { queueRules, declarations, capabilities } = draft.profile.broker;
  const written = draft.get("destination")?.text ?? "";
  const { channel } = draft.destinations[0] as Destination;
  // A gateway cannot know what the clients of other gateways have declared.
  if (!written.startsWith("/amq/queue/") || !queueRules.hostOf(channel) || capabilities.lacks["local storage"]) return;
  const answer =
    holdsDeadLetters(channel) || queueRules.definitionOf(channel) !== undefined || declarations.wasUsed(channel);
  if (typeof answer !== "boolean") throw new Postponed(answer);
  if (!answer)
    throw invalidDestination(
      written,
      "there is no such queue in this virtual host; declare it in STOMPGATE_DEFINITIONS_FILE, or subscribe to /queue/<name>",
    );
}
