// The ways to ask for a subscription that several profiles have.

import { DURABLE_PREFIX, segmentOf } from "../../broker/channel.ts";
import type { Collector } from "../commands.ts";
import type { SubscribeDraft, SubscriptionDraft, UnsubscribeDraft } from "../reading/subscribe.ts";
import type { HeaderValue } from "../reading/value.ts";
import { ProtocolError } from "../refusals.ts";
import { acts, type HeaderRow } from "../table.ts";

export const MAX_NAME_LENGTH = 768;

export const SELECTOR: HeaderRow<SubscribeDraft> = acts(
  "selector",
  ["n > 1", "kind = 'red'"],
  "Only the messages that [match](#selectors) are delivered.",
  ({ text }, draft) => {
    if (text.trim()) draft.selectorText = text;
  },
  {
    setting: "selectors",
    asks: /./,
    elsewhere: {
      refusal: "selectors not supported",
      instead: "Remove it. Put what you select on into the destination, or filter in the client.",
    },
  },
);

/** Names a durable subscription's queue. The client's identity is part of the name, so no two identities share one. */
export function durableQueue({ reader }: Pick<SubscriptionDraft, "reader">, ...parts: string[]): string {
  if (parts.join("").length > MAX_NAME_LENGTH) {
    const what = "its client-id and name, or its destination and id";
    throw new ProtocolError(
      "invalid subscription",
      `A durable subscription may have ${MAX_NAME_LENGTH} characters in ${what}.`,
    );
  }
  return DURABLE_PREFIX + [reader.peer.identity, ...parts].map(segmentOf).join(".");
}

/** Whether the client can be recognised when it comes back. */
export function hasName({ reader: { peer } }: SubscriptionDraft): boolean {
  return Boolean(peer.givenId || peer.identity);
}

function namedCollector(
  { name, text }: HeaderValue,
  draft: SubscriptionDraft,
  rebinding: Collector["rebinding"],
): Collector {
  if (!hasName(draft))
    throw new ProtocolError("invalid subscription", `With ${name}, the CONNECT needs a client-id header.`);
  return { queue: durableQueue(draft, draft.reader.peer.givenId, text), lifetime: "kept", rebinding };
}

/** A header that names a durable subscription, as in JMS. Of several such headers, the one that is first in the table counts. */
export function subscriptionName(name: string, rebinding: Collector["rebinding"]): HeaderRow<SubscribeDraft> {
  const about = "With CONNECT's `client-id`, names a [durable subscription](#durable-subscriptions) to a topic.";
  const read = (value: HeaderValue, draft: SubscribeDraft): void => {
    if (value.text && draft.topic && !draft.collector?.queue) draft.collector = namedCollector(value, draft, rebinding);
  };
  return acts(name, ["s", "t"], about, read, { setting: "durableSubscriptions", asks: /./ });
}

export function removalByName(name: string): HeaderRow<UnsubscribeDraft> {
  const read = (value: HeaderValue, draft: UnsubscribeDraft): void => {
    if (value.text) draft.removes ??= namedCollector(value, draft, "replace");
  };
  return acts(name, ["s", "t"], "Removes that durable subscription.", read, {
    setting: "durableSubscriptions",
    asks: /./,
  });
}

/** The queue that a header such as `x-queue-name` names. */
export function queueNamedBy(value: HeaderValue, { profile }: Pick<SubscriptionDraft, "profile">): string {
  if (value.text.length > MAX_NAME_LENGTH) value.refuse(`${MAX_NAME_LENGTH} characters at most`);
  return profile.naming.channelOf(value.text, profile.naming.isLoose ? "literal" : "misplaced");
}

export function noLocal(name: string, sender: SubscribeDraft["skips"] = "client"): HeaderRow<SubscribeDraft> {
  return acts(name, ["true", "false"], "The subscription skips what its own connection sends.", (value, draft) => {
    draft.skips = value.isTrue && draft.destinations.every(({ pattern }) => pattern !== "reply") ? sender : undefined;
  });
}

/** A topic has no window of its own, so a subscriber that acknowledges and sets one reads through a queue. Call after the `ack` row. */
export function applyWindowToTopics(draft: SubscribeDraft): void {
  if (draft.ack !== "auto") draft.collector ??= { queue: undefined, lifetime: "consumers", isOptional: true };
}
