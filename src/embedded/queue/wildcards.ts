// A subscription to many queues is a consumer of each one that has had messages.

import type { Lease, PacedSubscription, QueueReceiver } from "../../broker/broker.ts";
import { ChannelTrie } from "../../broker/channel-trie.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { ConsumerIdentity } from "../../broker/management/channel-manager.ts";
import type { QueuedMessage } from "../../broker/message.ts";
import { coalesced } from "../../broker/primitives/microtasks.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import { OPEN_CHANNEL_BYTES } from "../../broker/sharing/costs.ts";
import type { EmbeddedBroker } from "../embedded-broker.ts";
import type { OpenQueues } from "./open-queues.ts";

/** It lets go of the empty queues whenever their number has doubled, from this many on. */
const FIRST_SWEEP = 64;
const NAMES_PER_PAGE = 1000;
/** What being one of a queue's consumers costs in memory. */
const MEMBERSHIP_BYTES = 1024;

/** A wildcard's receiver, as one of its queues sees it. There can be very many, so it has no closures of its own. */
class Membership implements QueueReceiver {
  readonly settlesInOrder: boolean | undefined;
  readonly selector: string | undefined;
  readonly exclusive: boolean | undefined;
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
  /** The queues that have been told that there is no room, the longest waiting first. */
  readonly waiting = new Set<string>();
  closed = false;
  readonly #filter: string;
  readonly #queues: OpenQueues;
  readonly #joined = new Map<string, Membership>();
  #sweepAt = FIRST_SWEEP;
  /** The receiver may say that it has room just before it has. */
  readonly resume = coalesced(() => this.closed || this.#wakeWaiting());

  constructor(filter: string, receiver: QueueReceiver, queues: OpenQueues) {
    this.#filter = filter;
    this.receiver = receiver;
    this.#queues = queues;
  }

  /** A worker for every queue would otherwise get back each message that it had rejected. */
  join(channel: string): void {
    const { receiver } = this;
    if (this.closed || this.#joined.has(channel) || holdsDeadLetters(channel) !== holdsDeadLetters(this.#filter))
      return;
    if (receiver.mayRead?.(channel) === false) return;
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

  /** Wakes no more queues than there is room for. One that has nothing leaves its turn to the next. */
  #wakeWaiting(): void {
    let room = this.receiver.credit();
    if (room <= 0) return;
    for (const channel of this.waiting) {
      if (room <= 0) {
        // Those that it has woken may turn out to have nothing for this consumer.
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

  /** The queue has new entries. */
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
