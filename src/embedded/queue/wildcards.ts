// A wildcard subscription to queues becomes a consumer of each matching queue, once that queue has messages.

import type { Lease, PacedSubscription, QueueReceiver } from "../../broker/broker.ts";
import { holdsDelayedEvents } from "../../broker/channel.ts";
import { ChannelTrie } from "../../broker/channel-trie.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { ConsumerIdentity } from "../../broker/management/channel-manager.ts";
import type { QueuedMessage } from "../../broker/message.ts";
import { coalesced } from "../../broker/primitives/microtasks.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import { OPEN_CHANNEL_BYTES } from "../../broker/sharing/costs.ts";
import type { EmbeddedBroker } from "../embedded-broker.ts";
import type { OpenQueues } from "./open-queues.ts";

/** A subscription leaves its empty queues once it has joined this many, and again whenever that number has doubled. */
const FIRST_SWEEP = 64;
const NAMES_PER_PAGE = 1000;
/** The memory counted for each queue that a subscription has joined. */
const MEMBERSHIP_BYTES = 1024;

/** A wildcard's receiver, as one of its queues sees it. There can be very many, so this is a class and not closures. */
class Membership implements QueueReceiver {
  readonly settlesInOrder: boolean | undefined;
  readonly selector: string | undefined;
  readonly exclusive: boolean | undefined;
  readonly rank: number | undefined;
  readonly acksOnWrite: boolean | undefined;
  readonly keepsGroups: boolean | undefined;
  readonly holder: ConsumerIdentity | undefined;
  readonly bytes: number;
  subscription: PacedSubscription | undefined;
  readonly #channel: string;
  readonly #wildcard: WildcardSubscription;

  constructor(channel: string, wildcard: WildcardSubscription, opensQueue: boolean) {
    const { receiver } = wildcard;
    this.settlesInOrder = receiver.settlesInOrder;
    this.selector = receiver.selector;
    this.exclusive = receiver.exclusive;
    this.rank = receiver.rank;
    this.acksOnWrite = receiver.acksOnWrite;
    this.keepsGroups = receiver.keepsGroups;
    this.holder = receiver.holder;
    this.bytes = MEMBERSHIP_BYTES + (opensQueue ? OPEN_CHANNEL_BYTES : 0);
    this.#channel = channel;
    this.#wildcard = wildcard;
  }

  credit(): number {
    const { receiver, waiting } = this.#wildcard;
    const room = receiver.mayRead?.(this.#channel) === false ? 0 : receiver.credit();
    if (room <= 0) waiting.add(this.#channel);
    return room;
  }

  deliver(message: QueuedMessage, lease: Lease): void {
    this.#wildcard.receiver.deliver(message, lease);
  }

  fail(error: BrokerError): void {
    this.#wildcard.leave(this.#channel);
    if (error.failure !== "removed") this.#wildcard.receiver.fail(error);
  }
}

class WildcardSubscription {
  readonly receiver: QueueReceiver;
  /** The queues that found the receiver without credit, the longest waiting first. */
  readonly waiting = new Set<string>();
  closed = false;
  readonly #filter: string;
  readonly #queues: OpenQueues;
  readonly #joined = new Map<string, Membership>();
  #sweepAt = FIRST_SWEEP;
  /** Runs in a microtask, because a receiver may call `resume` just before its credit rises. */
  readonly resume = coalesced(() => this.closed || this.#wakeWaiting());

  constructor(filter: string, receiver: QueueReceiver, queues: OpenQueues) {
    this.#filter = filter;
    this.receiver = receiver;
    this.#queues = queues;
  }

  /** Dead-letter queues match only a filter for dead letters, or a consumer of `>` would get back what it rejected. */
  join(channel: string): void {
    const { receiver } = this;
    if (this.closed || this.#joined.has(channel) || holdsDeadLetters(channel) !== holdsDeadLetters(this.#filter))
      return;
    if (holdsDelayedEvents(channel) || receiver.mayRead?.(channel) === false) return;
    if (this.#joined.size >= this.#sweepAt) this.#leaveEmptyQueues();
    const isOpen = this.#queues.of(channel).some(({ selector }) => selector === receiver.selector);
    const membership = new Membership(channel, this, !isOpen);
    try {
      membership.subscription = this.#queues.subscribe(channel, membership);
      this.#joined.set(channel, membership);
      receiver.noteMemory?.(membership.bytes);
    } catch (error) {
      receiver.fail(error as BrokerError);
    }
  }

  /** Wakes no more queues than the receiver has credit for. An empty queue does not count. */
  #wakeWaiting(): void {
    let room = this.receiver.credit();
    if (room <= 0) return;
    for (const channel of this.waiting) {
      if (room <= 0) {
        // The queues just woken may turn out to have nothing for this consumer, so check again after they have run.
        this.resume();
        return;
      }
      this.waiting.delete(channel);
      this.#joined.get(channel)?.subscription?.resume();
      if (!this.#isEmpty(channel) && this.receiver.mayRead?.(channel) !== false) room--;
    }
  }

  close(): void {
    this.closed = true;
    for (const channel of this.#joined.keys()) this.leave(channel);
  }

  #isEmpty(channel: string): boolean {
    return this.#queues.of(channel).every((queue) => queue.isEmpty);
  }

  #leaveEmptyQueues(): void {
    for (const channel of this.#joined.keys()) if (this.#isEmpty(channel)) this.leave(channel);
    this.#sweepAt = Math.max(2 * this.#joined.size, FIRST_SWEEP);
  }

  leave(channel: string): void {
    const membership = this.#joined.get(channel);
    if (!membership) return;
    membership.subscription?.close();
    this.receiver.noteMemory?.(-membership.bytes);
    this.#joined.delete(channel);
    this.waiting.delete(channel);
  }
}

export class QueueWildcards {
  readonly #broker: EmbeddedBroker;
  readonly #trie = ChannelTrie.ofSubscriptions<WildcardSubscription>();
  readonly #all = new Set<WildcardSubscription>();

  constructor(broker: EmbeddedBroker) {
    this.#broker = broker;
  }

  subscribe(filter: string, receiver: QueueReceiver): PacedSubscription {
    const subscription = new WildcardSubscription(filter, receiver, this.#broker.queues);
    this.#trie.add(filter, subscription);
    this.#all.add(subscription);
    const live = this.#joinExisting(filter, subscription);
    live.catch(() => {});
    const close = (): void => {
      if (subscription.closed) return;
      this.#trie.remove(filter, subscription);
      this.#all.delete(subscription);
      subscription.close();
    };
    return { live, resume: subscription.resume, close };
  }

  /** Called when a queue has new entries, so that the matching subscriptions join it. */
  grew(channel: string): void {
    if (this.#all.size > 0) for (const subscription of this.#trie.match(channel)) subscription.join(channel);
  }

  /** After a commit of unknown outcome, a wildcard could miss a queue that has gained messages. */
  failAll(error: BrokerError): void {
    for (const { receiver } of [...this.#all]) receiver.fail(error);
  }

  async #joinExisting(filter: string, subscription: WildcardSubscription): Promise<void> {
    const prefix = filter.replace(/\.?[*>].*/, "");
    for (let after: string | undefined = ""; after !== undefined && !subscription.closed; ) {
      const names = await this.#broker.channels.queueNames(prefix, after, NAMES_PER_PAGE);
      for (const name of names) if (this.#trie.match(name).includes(subscription)) subscription.join(name);
      after = names[NAMES_PER_PAGE - 1];
    }
  }
}
