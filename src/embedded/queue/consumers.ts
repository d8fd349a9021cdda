import type { QueueReceiver } from "../../broker/broker.ts";
import { RoundRobin } from "../../broker/sharing/round-robin.ts";

export interface Consumer {
  readonly receiver: QueueReceiver;
  /** Tells the consumer's queue that the consumer may have credit again. */
  readonly wake: () => void;
  /** How many of the consumer's leases are open or settling. */
  held: number;
  /**
   * How many leases the consumer has ended whose commit is still to come. It gets their credit back only after that
   * commit, because the commit may make an entry ready that must be delivered first.
   */
  settling: number;
}

/** A channel's consumers, whatever their selectors, the longest-standing first. */
interface ChannelConsumers {
  readonly all: Set<Consumer>;
  readonly exclusive: Set<Consumer>;
  held: number;
}

/** Who may take a queue's next message. */
export class Consumers {
  readonly all = new Set<Consumer>();
  /** How many leases are open or settling, including those of consumers that have left. */
  held = 0;
  single = false;
  isPaused = false;
  readonly turns = new RoundRobin<Consumer, number>((consumer) => this.creditOf(consumer));
  readonly #channel: ChannelConsumers;
  /** The consumers with settling leases. They may have dropped out of `turns` for lack of credit. */
  readonly #settling = new Set<Consumer>();

  /** `rivals` are the consumers of another `Queue` on the same channel, which has a different selector. */
  constructor(rivals?: Consumers) {
    this.#channel = rivals ? rivals.#channel : { all: new Set(), exclusive: new Set(), held: 0 };
  }

  get anySettling(): boolean {
    return this.#settling.size > 0;
  }

  add(receiver: QueueReceiver, wake: () => void): Consumer {
    const consumer = { receiver, wake, held: 0, settling: 0 };
    this.all.add(consumer);
    this.#channel.all.add(consumer);
    if (receiver.exclusive) this.#channel.exclusive.add(consumer);
    return consumer;
  }

  remove(consumer: Consumer): boolean {
    const { all, exclusive } = this.#channel;
    this.turns.leave(consumer);
    all.delete(consumer);
    if (exclusive.delete(consumer)) for (const each of all) each.wake();
    this.#soleConsumer?.wake();
    return this.all.delete(consumer);
  }

  /** Puts the consumer back in the rotation. Returns true if the consumer was out of it. */
  resume(consumer: Consumer): boolean {
    return this.all.has(consumer) && this.turns.join(consumer);
  }

  creditOf(consumer: Consumer): number {
    return this.creditAfterCommit(consumer) - consumer.settling;
  }

  /**
   * The consumer's credit once its settling leases are committed. If one consumer gets all messages, the others have no
   * credit, and that one has none until every other consumer's leases have ended.
   */
  creditAfterCommit(consumer: Consumer): number {
    if (this.isPaused) return 0;
    const only = this.#soleConsumer;
    if (only && (consumer !== only || consumer.held < this.#channel.held)) return 0;
    return this.all.has(consumer) ? consumer.receiver.credit() : 0;
  }

  /** The credit of all consumers together. The sum stops at `enough`. */
  credit(enough: number): number {
    return this.turns.room(enough);
  }

  /** Like `credit`, but as it will be once the settling leases are committed. */
  totalAfterCommit(enough: number): number {
    let total = this.turns.room(enough, (consumer) => consumer.settling === 0);
    for (const consumer of this.#settling) total += Math.max(this.creditAfterCommit(consumer), 0);
    return Math.min(total, enough);
  }

  noteLeased(consumer: Consumer): void {
    consumer.held++;
    this.held++;
    this.#channel.held++;
  }

  noteSettling(consumer: Consumer): void {
    if (consumer.settling++ === 0) this.#settling.add(consumer);
  }

  noteEnded(consumer: Consumer, wasSettling: boolean): void {
    consumer.held--;
    this.held--;
    this.#channel.held--;
    if (wasSettling && --consumer.settling === 0) this.#settling.delete(consumer);
    if (wasSettling) this.resume(consumer);
    this.#soleConsumer?.wake();
  }

  /**
   * The consumer that gets every message, if any: the first exclusive one or, in a single-consumer queue, the oldest.
   */
  get #soleConsumer(): Consumer | undefined {
    const { all, exclusive } = this.#channel;
    if (exclusive.size > 0) return exclusive.values().next().value;
    return this.single ? all.values().next().value : undefined;
  }
}
