import type { CallOptions } from "@connectrpc/connect";
import type { ActivityLog } from "../../broker/activity.ts";
import type { Receiver, Subscription } from "../../broker/broker.ts";
import { isOwn } from "../../broker/channel.ts";
import { type Message, type Pattern, sizeOf } from "../../broker/message.ts";
import type { Call } from "./connection.ts";
import { Feed, type Openings, type SubscribeRequest } from "./feed.ts";
import type { Link } from "./link.ts";
import { wireGroup } from "./wire.ts";

/** How to get what KubeMQ passes on without keeping it: events, commands or queries. */
export interface Source<Wire, Member> {
  readonly pattern: Pattern;
  open(client: Call["client"], request: SubscribeRequest, options: CallOptions): AsyncIterable<Wire>;
  messageOf(wire: Wire): Message;
  /** Says whether the member took it. */
  offer(member: Member, message: Message, wire: Wire): boolean;
}

/** The local subscribers of one filter and group, and the one subscription to KubeMQ that serves them. */
interface Audience<Wire, Member> {
  readonly feed: Feed<Wire>;
  readonly members: Set<{ readonly receiver: Member }>;
}

export class Audiences<Wire, Member extends Receiver> {
  readonly #link: Link;
  readonly #openings: Openings;
  readonly #activity: ActivityLog;
  readonly #source: Source<Wire, Member>;
  readonly #audiences = new Map<string, Audience<Wire, Member>>();

  constructor(link: Link, openings: Openings, activity: ActivityLog, source: Source<Wire, Member>) {
    this.#link = link;
    this.#openings = openings;
    this.#activity = activity;
    this.#source = source;
  }

  join(filter: string, group: string, receiver: Member): Subscription {
    // A filter holds no space.
    const key = `${filter} ${group}`;
    const audience = this.#audiences.get(key) ?? this.#open(key, filter, group);
    const member = { receiver };
    const activity = this.#activity.of(this.#source.pattern, filter);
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

  #open(key: string, filter: string, group: string): Audience<Wire, Member> {
    const source = this.#source;
    const members: Audience<Wire, Member>["members"] = new Set();
    const request = { ClientID: this.#link.clientId, Channel: filter, Group: wireGroup(group) };
    const feed = new Feed<Wire>(this.#link, this.#openings, filter, {
      open: (client, options) => source.open(client, request, options),
      receive: (wire) => {
        const message = source.messageOf(wire);
        if (isOwn(message.channel) && !isOwn(filter)) return;
        this.#link.scheduler.spent += sizeOf(message) * (group === "" ? members.size : 1);
        let deliveries = 0;
        for (const member of members) {
          if (!source.offer(member.receiver, message, wire)) continue;
          deliveries++;
          if (group === "") continue;
          // To the back of the line, unless it has just left.
          if (members.delete(member)) members.add(member);
          break;
        }
        this.#activity.of(source.pattern, message.channel).delivered += deliveries;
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
