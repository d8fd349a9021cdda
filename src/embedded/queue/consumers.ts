import type { QueueReceiver } from "../../broker/broker.ts";
import { RoundRobin } from "../../broker/sharing/round-robin.ts";

export interface Consumer {
  readonly receiver: QueueReceiver;
  /** Tells its queue that it may have room. */
  readonly wake: () => void;
  /** Its leases that are open or settling. */
  held: number;
  /** Leases that it has ended and whose room it gets back after the commit, which may bring an entry that goes first. */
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
  /** The leases of all who ever were here. */
  held = 0;
  single = false;
  isPaused = false;
  readonly turns = new RoundRobin<Consumer, number>((consumer) => this.creditOf(consumer));
  readonly #channel: ChannelConsumers;
  /** Those with leases that are settling, who may have left the line for it. */
  readonly #settling = new Set<Consumer>();

  /** `rivals` read the same channel with another selector. */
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

  /** Says whether that is news. */
  resume(consumer: Consumer): boolean {
    return this.all.has(consumer) && this.turns.join(consumer);
  }

  creditOf(consumer: Consumer): number {
    return this.creditAfterCommit(consumer) - consumer.settling;
  }

  /** A single consumer starts once the one before it has settled all that it had. */
  creditAfterCommit(consumer: Consumer): number {
    if (this.isPaused) return 0;
    const only = this.#soleConsumer;
    if (only && (consumer !== only || consumer.held < this.#channel.held)) return 0;
    return this.all.has(consumer) ? consumer.receiver.credit() : 0;
  }

  /** Their room together, added up no further than `enough`. */
  credit(enough: number): number {
    return this.turns.room(enough);
  }

  /** The same once the next commit is over. */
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

  /** The one who gets everything, if there is such. */
  get #soleConsumer(): Consumer | undefined {
    const { all, exclusive } = this.#channel;
    if (exclusive.size > 0) return exclusive.values().next().value;
    return this.single ? all.values().next().value : undefined;
  }
}
