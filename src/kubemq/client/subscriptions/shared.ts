import type { CallOptions } from "@connectrpc/connect";
import type { BrokerSubscription, Receiver } from "../../../broker/broker.ts";
import { isOwn } from "../../../broker/channel.ts";
import type { ActivityLog } from "../../../broker/management/activity.ts";
import { type Message, type Pattern, sizeOf } from "../../../broker/message.ts";
import { offerInTurn } from "../../../broker/sharing/round-robin.ts";
import type { ClientCall } from "../link/connection.ts";
import type { KubemqLink } from "../link/link.ts";
import { wireGroup } from "../wire.ts";
import { type PendingSubscriptions, ResumingStream, type SubscribeRequest } from "./resuming-stream.ts";

/** How to get what KubeMQ passes on without keeping it: events, commands or queries. */
export interface SubscriptionSource<Wire, Member> {
  readonly pattern: Pattern;
  open(client: ClientCall["client"], request: SubscribeRequest, options: CallOptions): AsyncIterable<Wire>;
  messageOf(wire: Wire): Message;
  /** Says whether the member took it. */
  offer(member: Member, message: Message, wire: Wire): boolean;
}

/** The local subscribers of one filter and group, and the one subscription to KubeMQ that serves them. */
class SharedSubscription<Wire, Member> {
  readonly stream: ResumingStream<Wire>;
  readonly members = new Set<{ readonly receiver: Member }>();
  /** The members as a list, made when a group's turn is taken. */
  #line: { readonly receiver: Member }[] | undefined;
  #turn = 0;

  constructor(stream: ResumingStream<Wire>) {
    this.stream = stream;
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

export class SharedSubscriptions<Wire, Member extends Receiver> {
  readonly #link: KubemqLink;
  readonly #pending: PendingSubscriptions;
  readonly #activity: ActivityLog;
  readonly #source: SubscriptionSource<Wire, Member>;
  readonly #subscriptions = new Map<string, SharedSubscription<Wire, Member>>();

  constructor(
    link: KubemqLink,
    pending: PendingSubscriptions,
    activity: ActivityLog,
    source: SubscriptionSource<Wire, Member>,
  ) {
    this.#link = link;
    this.#pending = pending;
    this.#activity = activity;
    this.#source = source;
  }

  join(filter: string, group: string, receiver: Member): BrokerSubscription {
    // A filter holds no space.
    const key = `${filter} ${group}`;
    const shared = this.#subscriptions.get(key) ?? this.#open(key, filter, group);
    const activity = this.#activity.of(this.#source.pattern, filter);
    const remove = shared.add(receiver);
    activity.consumers++;
    return {
      live: shared.stream.whenLive(),
      close: () => {
        if (!remove()) return;
        activity.consumers--;
        if (shared.members.size > 0) return;
        shared.stream.close();
        if (this.#subscriptions.get(key) === shared) this.#subscriptions.delete(key);
      },
    };
  }

  #open(key: string, filter: string, group: string): SharedSubscription<Wire, Member> {
    const source = this.#source;

    const request = { ClientID: this.#link.clientId, Channel: filter, Group: wireGroup(group) };
    const stream = new ResumingStream<Wire>(this.#link, this.#pending, filter, {
      open: (client, options) => source.open(client, request, options),
      receive: (wire) => {
        const message = source.messageOf(wire);
        if (isOwn(message.channel) && !isOwn(filter)) return;
        this.#link.scheduler.spent += sizeOf(message) * (group === "" ? shared.members.size : 1);
        const offer = (receiver: Member): boolean => source.offer(receiver, message, wire);
        const deliveries = group === "" ? shared.offerToAll(offer) : shared.offerToOne(offer);
        this.#activity.of(source.pattern, message.channel).delivered += deliveries;
      },
      fail: (error) => {
        this.#subscriptions.delete(key);
        for (const { receiver } of shared.members) receiver.fail(error);
      },
    });
    const shared: SharedSubscription<Wire, Member> = new SharedSubscription(stream);
    this.#subscriptions.set(key, shared);
    return shared;
  }
}
