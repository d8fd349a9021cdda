import { crc32 } from "node:zlib";
import { type EventReceive, Subscribe_SubscribeType } from "../../../../gen/kubemq_pb.ts";
import type { BrokerSubscription, EventReceiver } from "../../../broker/broker.ts";
import { ANY_SEGMENTS } from "../../../broker/channel.ts";
import { ChannelTrie } from "../../../broker/channel-trie.ts";
import { eventOf } from "../wire.ts";
import type { SharedSubscriptions, SubscriptionSource } from "./shared.ts";

export const EVENT_SOURCE: SubscriptionSource<EventReceive, EventReceiver> = {
  pattern: "events",
  open: (client, request, options) =>
    client.subscribeToEvents({ ...request, SubscribeTypeData: Subscribe_SubscribeType.Events }, options),
  messageOf: eventOf,
  offer: (receiver, message) => receiver.deliver(message),
};

export function subscribeToEvents(
  subscriptions: SharedSubscriptions<EventReceive, EventReceiver>,
  filter: string,
  group: string,
  receiver: EventReceiver,
): BrokerSubscription {
  const anyAt = filter.indexOf(ANY_SEGMENTS);
  if (anyAt < 0) return subscriptions.join(filter, group, receiver);
  // KubeMQ has no wildcard for zero or more segments. So we subscribe to the prefix before it, and filter here.
  const wanted = ChannelTrie.ofSubscriptions<true>();
  wanted.add(filter, true);
  const choosy: EventReceiver = {
    deliver: (message) => wanted.match(message.channel).length > 0 && receiver.deliver(message),
    fail: (error) => receiver.fail(error),
  };
  const start = filter.slice(0, anyAt);
  const isTail = filter.length === anyAt + ANY_SEGMENTS.length;
  // Members with different filters would discard each other's events, so each filter gets its own group in KubeMQ.
  const name = isTail || group === "" ? group : `${group}.${crc32(filter)}`;
  const parts = [`${start}>`, ...(start ? [start.slice(0, -1)] : [])].map((each) =>
    subscriptions.join(each, name, isTail ? receiver : choosy),
  );
  const live = Promise.all(parts.map((part) => part.live)).then(() => {});
  live.catch(() => {});
  const close = (): void => {
    for (const part of parts) part.close();
  };
  return { live, close };
}
