import type { CallOptions } from "@connectrpc/connect";
import type { ActivityLog } from "../../broker/activity.ts";
import type { Receiver, Subscription } from "../../broker/broker.ts";
import { isOwn } from "../../broker/channel.ts";
import { type Message, type Pattern, sizeOf } from "../../broker/message.ts";
import { offerInTurn } from "../../broker/turns.ts";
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
class Audience<Wire, Member> {
  readonly feed: Feed<Wire>;
  readonly members = new Set<{ readonly receiver: Member }>();
  /** The members as a list, made when a group's turn is taken. */
  #line: { readonly receiver: Member }[] | undefined;
  #turn = 0;

  constructor(feed: Feed<Wire>) {
    this.feed = feed;
  }

  /** Returns the function that removes it, which says whether it was still there. */
  add(receiver: Member): () => boolean {
    const member = { receiver };
    this.members.add(member);
    this.#line = undefined;
    return () => {
      this.#line = undefined;
      return this.members.delete(member);
    };
  }

  /** These two say how many took it. */
  offerToAll(offer: (receiver: Member) => boolean): number {
    let taken = 0;
    for (const { receiver } of this.members) if (offer(receiver)) taken++;
    return taken;
  }

  offerToOne(offer: (receiver: Member) => boolean): number {
    this.#line ??= [...this.members];
    const taker = offerInTurn(this.#line, this.#turn, (member) => this.members.has(member) && offer(member.receiver));
    if (taker < 0) return 0;
    this.#turn = taker + 1;
    return 1;
  }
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
    const activity = this.#activity.of(this.#source.pattern, filter);
    const remove = audience.add(receiver);
    activity.consumers++;
    return {
      live: audience.feed.whenLive(),
      close: () => {
        if (!remove()) return;
        activity.consumers--;
        if (audience.members.size > 0) return;
        audience.feed.close();
        if (this.#audiences.get(key) === audience) this.#audiences.delete(key);
      },
    };
  }

  #open(key: string, filter: string, group: string): Audience<Wire, Member> {
    const source = this.#source;

    const request = { ClientID: this.#link.clientId, Channel: filter, Group: wireGroup(group) };
    const feed = new Feed<Wire>(this.#link, this.#openings, filter, {
      open: (client, options) => source.open(client, request, options),
      receive: (wire) => {
        const message = source.messageOf(wire);
        if (isOwn(message.channel) && !isOwn(filter)) return;
        this.#link.scheduler.spent += sizeOf(message) * (group === "" ? audience.members.size : 1);
        const offer = (receiver: Member): boolean => source.offer(receiver, message, wire);
        const deliveries = group === "" ? audience.offerToAll(offer) : audience.offerToOne(offer);
        this.#activity.of(source.pattern, message.channel).delivered += deliveries;
      },
      fail: (error) => {
        this.#audiences.delete(key);
        for (const { receiver } of audience.members) receiver.fail(error);
      },
    });
    const audience: Audience<Wire, Member> = new Audience(feed);
    this.#audiences.set(key, audience);
    return audience;
  }
}
