// A subscription to many queues is a consumer of each one that has had messages.
import type { PacedSubscription, QueueReceiver } from "../../broker/broker.ts";
import { ChannelTrie } from "../../broker/channel-trie.ts";
import type { BrokerError } from "../../broker/errors.ts";
import { coalesced } from "../../broker/primitives/microtasks.ts";
import { holdsDeadLetters } from "../../broker/queues/dead-letters.ts";
import type { OpenQueues } from "./open-queues.ts";

/** It lets go of the empty queues whenever their number has doubled, from this many on. */
const FIRST_SWEEP = 64;
const NAMES_PER_PAGE = 1000;

/** The names of queues that hold messages, in order, from after `after` on. */
export type QueueNames = (prefix: string, after: string, limit: number) => Promise<string[]>;

class WildcardSubscription {
  readonly #filter: string;
  readonly #receiver: QueueReceiver;
  readonly #queues: OpenQueues;
  readonly #joined = new Map<string, PacedSubscription>();
  /** The queues that have been told that there is no room, the longest waiting first. */
  readonly #waiting = new Set<string>();
  #sweepAt = FIRST_SWEEP;
  /** Those that it woke may turn out to have nothing for this consumer. */
  readonly #recheck = coalesced(() => this.closed || this.resume());
  closed = false;

  constructor(filter: string, receiver: QueueReceiver, queues: OpenQueues) {
    this.#filter = filter;
    this.#receiver = receiver;
    this.#queues = queues;
  }

  /** A worker for every queue would otherwise get back each message that it had rejected. */
  join(channel: string): void {
    const receiver = this.#receiver;
    if (this.closed || this.#joined.has(channel) || holdsDeadLetters(channel) !== holdsDeadLetters(this.#filter))
      return;
    if (receiver.mayRead?.(channel) === false) return;
    if (this.#joined.size >= this.#sweepAt) this.#sweep();
    const { settlesInOrder, selector, exclusive, holder } = receiver;
    const credit = (): number => {
      const room = receiver.mayRead?.(channel) === false ? 0 : receiver.credit();
      if (room <= 0) this.#waiting.add(channel);
      return room;
    };
    const fail = (error: BrokerError): void => {
      this.#leave(channel);
      if (error.failure !== "removed") receiver.fail(error);
    };
    const deliver = receiver.deliver.bind(receiver);
    try {
      this.#joined.set(
        channel,
        this.#queues.subscribe(channel, { settlesInOrder, selector, exclusive, holder, credit, deliver, fail }),
      );
    } catch (error) {
      receiver.fail(error as BrokerError);
    }
  }

  /** Wakes no more queues than there is room for. One that has nothing leaves its turn to the next. */
  resume(): void {
    let room = this.#receiver.credit();
    if (room <= 0) return;
    for (const channel of this.#waiting) {
      if (room <= 0) {
        this.#recheck();
        return;
      }
      this.#waiting.delete(channel);
      this.#joined.get(channel)?.resume();
      if (!this.#isEmpty(channel) && this.#receiver.mayRead?.(channel) !== false) room--;
    }
  }

  close(): void {
    this.closed = true;
    for (const channel of this.#joined.keys()) this.#leave(channel);
  }

  #isEmpty(channel: string): boolean {
    return this.#queues.of(channel).every((queue) => queue.isEmpty);
  }

  #sweep(): void {
    for (const channel of this.#joined.keys()) if (this.#isEmpty(channel)) this.#leave(channel);
    this.#sweepAt = Math.max(2 * this.#joined.size, FIRST_SWEEP);
  }

  #leave(channel: string): void {
    this.#joined.get(channel)?.close();
    this.#joined.delete(channel);
    this.#waiting.delete(channel);
  }
}

export class QueueWildcards {
  readonly #queues: OpenQueues;
  readonly #names: QueueNames;
  readonly #trie = ChannelTrie.ofSubscriptions<WildcardSubscription>();
  #count = 0;

  constructor(queues: OpenQueues, names: QueueNames) {
    this.#queues = queues;
    this.#names = names;
  }

  subscribe(filter: string, receiver: QueueReceiver): PacedSubscription {
    const subscription = new WildcardSubscription(filter, receiver, this.#queues);
    this.#trie.add(filter, subscription);
    this.#count++;
    const live = this.#joinExisting(filter, subscription);
    live.catch(() => {});
    const close = (): void => {
      if (subscription.closed) return;
      this.#trie.remove(filter, subscription);
      this.#count--;
      subscription.close();
    };
    return { live, resume: () => subscription.resume(), close };
  }

  /** The queue has new ready entries. */
  grew(channel: string): void {
    if (this.#count > 0) for (const subscription of this.#trie.match(channel)) subscription.join(channel);
  }

  async #joinExisting(filter: string, subscription: WildcardSubscription): Promise<void> {
    const prefix = filter.replace(/\.?[*>].*/, "");
    for (let after: string | undefined = ""; after !== undefined && !subscription.closed; ) {
      const names = await this.#names(prefix, after, NAMES_PER_PAGE);
      for (const name of names) if (this.#trie.match(name).includes(subscription)) subscription.join(name);
      after = names[NAMES_PER_PAGE - 1];
    }
  }
}
