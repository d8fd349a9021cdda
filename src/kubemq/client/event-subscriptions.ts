import { crc32 } from "node:zlib";
import { Subscribe_SubscribeType } from "../../../gen/kubemq_pb.ts";
import type { ActivityLog } from "../../broker/activity.ts";
import type { EventReceiver, Subscription } from "../../broker/broker.ts";
import { ANY_SEGMENTS, isOwn } from "../../broker/channel.ts";
import { ChannelTrie } from "../../broker/channel-trie.ts";
import { type Message, sizeOf } from "../../broker/message.ts";
import { Feed, type Openings } from "./feed.ts";
import type { Link } from "./link.ts";
import { eventOf, wireGroup } from "./wire.ts";

interface Member {
  readonly receiver: EventReceiver;
}

/** The local subscribers of one filter and group, and the one subscription to KubeMQ that serves them. */
interface Audience {
  readonly feed: Feed;
  readonly members: Set<Member>;
}

export class EventSubscriptions {
  readonly #link: Link;
  readonly #openings: Openings;
  readonly #activity: ActivityLog;
  readonly #audiences = new Map<string, Audience>();

  constructor(link: Link, openings: Openings, activity: ActivityLog) {
    this.#link = link;
    this.#openings = openings;
    this.#activity = activity;
  }

  subscribe(filter: string, group: string, receiver: EventReceiver): Subscription {
    const anyAt = filter.indexOf(ANY_SEGMENTS);
    if (anyAt < 0) return this.#subscribe(filter, group, receiver);
    // KubeMQ has no such wildcard, so it is asked for all that begins alike.
    const wanted = ChannelTrie.ofSubscriptions<true>();
    wanted.add(filter, true);
    const choosy: EventReceiver = {
      deliver: (message) => wanted.match(message.channel).length > 0 && receiver.deliver(message),
      fail: (error) => receiver.fail(error),
    };
    const start = filter.slice(0, anyAt);
    const isTail = filter.length === anyAt + ANY_SEGMENTS.length;
    // Members with other filters would throw away each other's messages.
    const name = isTail || group === "" ? group : `${group}.${crc32(filter)}`;
    const parts = [`${start}>`, ...(start ? [start.slice(0, -1)] : [])].map((each) =>
      this.#subscribe(each, name, isTail ? receiver : choosy),
    );
    const live = Promise.all(parts.map((part) => part.live)).then(() => {});
    live.catch(() => {});
    const close = (): void => {
      for (const part of parts) part.close();
    };
    return { live, close };
  }

  #subscribe(filter: string, group: string, receiver: EventReceiver): Subscription {
    // A filter holds no space.
    const key = `${filter} ${group}`;
    const audience = this.#audiences.get(key) ?? this.#open(key, filter, group);
    const member = { receiver };
    const activity = this.#activity.of("events", filter);
    audience.members.add(member);
    activity.consumers++;
    return {
      live: audience.feed.whenLive(),
      close: () => {
        if (!audience.members.delete(member)) return;
        activity.consumers--;
        if (audience.members.size > 0) return;
        audience.feed.close();
        if (this.#audiences.get(key) === audience) this.#audiences.delete(key);
      },
    };
  }

  #open(key: string, filter: string, group: string): Audience {
    const members = new Set<Member>();
    const deliver = group === "" ? deliverToAll : deliverToOne;
    const feed = new Feed(this.#link, this.#openings, filter, {
      request: () => ({
        SubscribeTypeData: Subscribe_SubscribeType.Events,
        ClientID: this.#link.clientId,
        Channel: filter,
        Group: wireGroup(group),
      }),
      receive: (event) => {
        if (isOwn(event.Channel) && !isOwn(filter)) return;
        const message = eventOf(event);
        this.#link.scheduler.spent += sizeOf(message) * (group === "" ? members.size : 1);
        const deliveries = deliver(members, message);
        this.#activity.of("events", event.Channel).delivered += deliveries;
      },
      fail: (error) => {
        this.#audiences.delete(key);
        for (const { receiver } of members) receiver.fail(error);
      },
    });
    const audience = { feed, members };
    this.#audiences.set(key, audience);
    return audience;
  }
}

function deliverToAll(members: Set<Member>, message: Message): number {
  let deliveries = 0;
  for (const { receiver } of members) if (receiver.deliver(message)) deliveries++;
  return deliveries;
}

function deliverToOne(members: Set<Member>, message: Message): number {
  for (const member of members) {
    if (!member.receiver.deliver(message)) continue;
    // To the back of the line, unless it has just left.
    if (members.delete(member)) members.add(member);
    return 1;
  }
  return 0;
}
