import type { BrokerSubscription, Receiver } from "../broker/broker.ts";
import { ChannelTrie } from "../broker/channel-trie.ts";
import type { ChannelActivity } from "../broker/management/activity.ts";
import type { Message } from "../broker/message.ts";
import { candidateFinder } from "../broker/selector/candidates.ts";
import type { Selector } from "../broker/selector/selector.ts";
import { RoundRobin } from "../broker/sharing/round-robin.ts";

interface SubscriberGroup {
  readonly name: string;
  members: number;
  /** Where in the group the next channel's rotation starts. */
  nextStart: number;
}

/** There can be very many, so this is a class and not closures. */
class Subscriber<T> implements BrokerSubscription {
  readonly live = undefined;
  readonly receiver: T;
  readonly group: SubscriberGroup | undefined;
  open = true;
  readonly filter: string;
  readonly activity: ChannelActivity;
  readonly #onClose: (subscriber: Subscriber<T>) => void;

  constructor(
    receiver: T,
    group: SubscriberGroup | undefined,
    filter: string,
    activity: ChannelActivity,
    onClose: (subscriber: Subscriber<T>) => void,
  ) {
    this.receiver = receiver;
    this.group = group;
    this.filter = filter;
    this.activity = activity;
    this.#onClose = onClose;
  }

  close(): void {
    if (!this.open) return;
    this.open = false;
    this.#onClose(this);
  }
}

/** Who gets a message on one channel. */
interface Audience<T> {
  readonly everyone: readonly Subscriber<T>[];
  readonly groups: readonly RoundRobin<Subscriber<T>>[];
}

/** Offers a message to every matching receiver outside a group, and to one member of each group, in turn. */
export class FanOut<T extends Receiver & { readonly selector?: Selector | undefined }> {
  readonly #trie = ChannelTrie.ofSubscriptions<Subscriber<T>>();
  readonly #groups = new Map<string, SubscriberGroup>();
  /** Keyed by the trie's cached match, so an audience is rebuilt whenever the trie's cache is cleared. */
  readonly #audiences = new WeakMap<object, Audience<T>>();
  readonly #candidatesAmong = candidateFinder(({ receiver }: Subscriber<T>) => receiver.selector);

  subscribe(filter: string, groupName: string, receiver: T, activity: ChannelActivity): BrokerSubscription {
    const group =
      groupName === "" ? undefined : (this.#groups.get(groupName) ?? { name: groupName, members: 0, nextStart: 0 });
    if (group && group.members++ === 0) this.#groups.set(groupName, group);
    const member = new Subscriber(receiver, group, filter, activity, this.#remove);
    this.#trie.add(filter, member);
    activity.consumers++;
    return member;
  }

  readonly #remove = (member: Subscriber<T>): void => {
    const { filter, group, activity } = member;
    this.#trie.remove(filter, member);
    if (group && --group.members === 0) this.#groups.delete(group.name);
    activity.consumers--;
  };

  countFor(channel: string): number {
    return this.#trie.match(channel).length;
  }

  /** `offer` returns whether the receiver took the message. Returns how many receivers took it. */
  deliver<M extends Message>(message: M, offer: (receiver: T, message: M) => boolean): number {
    const matches = this.#trie.match(message.channel);
    const audience = this.#groups.size === 0 ? undefined : this.#audienceOf(matches);
    let taken = 0;
    for (const member of this.#candidatesAmong(audience?.everyone ?? matches, message.tags))
      if (member.open && offer(member.receiver, message)) taken++;
    return audience ? taken + offerToGroups(audience, message, offer) : taken;
  }

  #audienceOf(matches: readonly Subscriber<T>[]): Audience<T> {
    let audience = this.#audiences.get(matches);
    if (!audience) {
      const byGroup = new Map<SubscriberGroup | undefined, Subscriber<T>[]>([[undefined, []]]);
      for (const member of matches) if (!byGroup.get(member.group)?.push(member)) byGroup.set(member.group, [member]);
      const [everyone = [], ...groups] = byGroup.values();
      audience = { everyone, groups: groups.map(rotationOf) };
      this.#audiences.set(matches, audience);
    }
    return audience;
  }
}

function offerToGroups<T, M>({ groups }: Audience<T>, message: M, offer: (receiver: T, message: M) => boolean): number {
  const accepts = ({ receiver }: Subscriber<T>): boolean => offer(receiver, message);
  let taken = 0;
  for (const group of groups) if (group.offer(accepts)) taken++;
  return taken;
}

/**
 * Each channel has a rotation of its own. Each rotation starts one member further on, or else the first member would get
 * every message when there are many channels with one message each.
 */
function rotationOf<T>(members: readonly Subscriber<T>[]): RoundRobin<Subscriber<T>> {
  const rotation = new RoundRobin<Subscriber<T>>(({ open }) => Number(open));
  const start = (members[0]?.group as SubscriberGroup).nextStart++ % members.length;
  for (const member of [...members.slice(start), ...members.slice(0, start)]) rotation.join(member);
  return rotation;
}
