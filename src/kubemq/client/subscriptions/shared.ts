import type { CallOptions } from "@connectrpc/connect";
import type { BrokerSubscription, Receiver } from "../../../broker/broker.ts";
import { hostPrefixOf, isOwn } from "../../../broker/channel.ts";
import type { ActivityLog } from "../../../broker/management/activity.ts";
import type { Message, Pattern } from "../../../broker/message.ts";
import { RoundRobin } from "../../../broker/sharing/round-robin.ts";
import type { KubemqClient } from "../link/connection.ts";
import type { KubemqLink } from "../link/link.ts";
import { wireGroup } from "../wire.ts";
import { type PendingSubscriptions, ResumingStream, type SubscribeRequest } from "./resuming-stream.ts";

/** How to subscribe to one of the patterns that KubeMQ does not store: events, commands or queries. */
export interface SubscriptionSource<Wire, Member> {
  readonly pattern: Pattern;
  open(client: KubemqClient, request: SubscribeRequest, options: CallOptions): AsyncIterable<Wire>;
  messageOf(wire: Wire): Message;
  /** Returns true if the member took the message. */
  offer(member: Member, message: Message, wire: Wire): boolean;
}

/** The local subscribers of one filter and group, and the one subscription to KubeMQ that serves them. */
interface SharedSubscription<Wire, Member> {
  readonly stream: ResumingStream<Wire>;
  readonly members: Set<{ readonly receiver: Member }>;
  /** Only a group's members take turns. */
  readonly rotation: RoundRobin<{ readonly receiver: Member }> | undefined;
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
    // A filter never has a space in it, so the key is unambiguous.
    const key = `${filter} ${group}`;
    const shared = this.#subscriptions.get(key) ?? this.#open(key, filter, group);
    const activity = this.#activity.of(this.#source.pattern, filter);
    const member = { receiver };
    shared.members.add(member);
    shared.rotation?.join(member);
    activity.consumers++;
    return {
      live: shared.stream.whenLive(),
      close: () => {
        if (!shared.members.delete(member)) return;
        shared.rotation?.leave(member);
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
        if ((isOwn(message.channel) && !isOwn(filter)) || hostPrefixOf(message.channel) !== hostPrefixOf(filter))
          return;
        const activity = this.#activity.of(source.pattern, message.channel);
        const offer = ({ receiver }: { receiver: Member }): boolean => source.offer(receiver, message, wire);
        if (shared.rotation) activity.delivered += Number(shared.rotation.offer(offer));
        else for (const member of shared.members) if (offer(member)) activity.delivered++;
      },
      fail: (error) => {
        this.#subscriptions.delete(key);
        for (const { receiver } of shared.members) receiver.fail(error);
      },
    });
    const shared: SharedSubscription<Wire, Member> = {
      stream,
      members: new Set(),
      rotation: group === "" ? undefined : new RoundRobin(),
    };
    this.#subscriptions.set(key, shared);
    return shared;
  }
}
