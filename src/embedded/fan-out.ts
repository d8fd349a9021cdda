import { ChannelTrie } from "../broker/channel-trie.ts";
import { type Message, sizeOf } from "../broker/message.ts";
import { offerInTurn } from "../broker/sharing/round-robin.ts";
import type { Scheduler } from "../broker/sharing/scheduler.ts";

/** For the scheduler: the work of asking a receiver, who may turn the message down. */
const OFFER_COST = 32;

interface SubscriberGroup {
  members: number;
  turn: number;
}

interface Member<T> {
  readonly receiver: T;
  readonly group: SubscriberGroup | undefined;
  open: boolean;
}

/** Who gets a message on one channel. */
interface Audience<T> {
  readonly everyone: readonly Member<T>[];
  readonly oneOfEach: readonly (readonly Member<T>[])[];
}

/** Offers a message to every matching receiver outside a group, and to one member of each group, in turn. */
export class FanOut<T> {
  readonly #trie = ChannelTrie.ofSubscriptions<Member<T>>();
  readonly #groups = new Map<string, SubscriberGroup>();
  /** Lasts as long as the trie remembers the match. */
  readonly #audiences = new WeakMap<object, Audience<T>>();
  readonly #turns = new WeakMap<object, number>();
  readonly #scheduler: Scheduler;

  constructor(scheduler: Scheduler) {
    this.#scheduler = scheduler;
  }

  /** Returns the function that removes it, which says whether it was still there. */
  add(filter: string, groupName: string, receiver: T): () => boolean {
    const group = groupName === "" ? undefined : (this.#groups.get(groupName) ?? { members: 0, turn: 0 });
    if (group && group.members++ === 0) this.#groups.set(groupName, group);
    const member: Member<T> = { receiver, group, open: true };
    this.#trie.add(filter, member);
    return () => {
      if (!member.open) return false;
      member.open = false;
      this.#trie.remove(filter, member);
      if (group && --group.members === 0) this.#groups.delete(groupName);
      return true;
    };
  }

  countFor(channel: string): number {
    return this.#trie.match(channel).length;
  }

  /** `offer` returns whether the receiver took it. Returns how many did. */
  deliver<M extends Message>(channel: string, message: M, offer: (receiver: T, message: M) => boolean): number {
    const matches = this.#trie.match(channel);
    const taken =
      this.#groups.size === 0
        ? this.#offerToAll(matches, message, offer)
        : this.#offerWithGroups(matches, message, offer);
    this.#scheduler.spent += sizeOf(message) * taken + OFFER_COST * matches.length;
    return taken;
  }

  #offerToAll<M>(matches: readonly Member<T>[], message: M, offer: (receiver: T, message: M) => boolean): number {
    let taken = 0;
    for (const member of matches) if (member.open && offer(member.receiver, message)) taken++;
    return taken;
  }

  #offerWithGroups<M>(matches: readonly Member<T>[], message: M, offer: (receiver: T, message: M) => boolean): number {
    const { everyone, oneOfEach } = this.#audienceOf(matches);
    const takes = (member: Member<T>): boolean => member.open && offer(member.receiver, message);
    let taken = this.#offerToAll(everyone, message, offer);
    for (const members of oneOfEach) if (offerInTurn(members, this.#takeTurn(members), takes) >= 0) taken++;
    return taken;
  }

  /** Each channel goes round by itself, from a different start, so that neither many channels nor few favour a member. */
  #takeTurn(members: readonly Member<T>[]): number {
    const turn = this.#turns.get(members) ?? (members[0]?.group as SubscriberGroup).turn++;
    this.#turns.set(members, turn + 1);
    return turn;
  }

  #audienceOf(matches: readonly Member<T>[]): Audience<T> {
    let audience = this.#audiences.get(matches);
    if (!audience) {
      const groups = new Map<SubscriberGroup | undefined, Member<T>[]>([[undefined, []]]);
      for (const member of matches) {
        if (!groups.has(member.group)) groups.set(member.group, []);
        groups.get(member.group)?.push(member);
      }
      const [everyone = [], ...oneOfEach] = groups.values();
      audience = { everyone, oneOfEach };
      this.#audiences.set(matches, audience);
    }
    return audience;
  }
}
