import type { QueueReceiver } from "../../broker/broker.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import type { SettledEntry } from "../commit/settlements.ts";
import type { Queue } from "./queue.ts";
import { RankedTurns, type Tier } from "./ranks.ts";

/** How many groups' keepers a channel remembers, as many as ActiveMQ Classic does. The longest idle is forgotten. */
const MAX_KEPT_GROUPS = 1024;

export interface Consumer {
  readonly receiver: QueueReceiver;
  readonly queue: Queue;
  readonly tier: Tier;
  /** Tells the consumer's queue that the consumer may have credit again. */
  readonly wake: () => void;
  /** How many of the consumer's leases are open or settling. */
  held: number;
  /**
   * How many leases the consumer has ended whose commit is still to come. It gets their credit back only after that
   * commit, because the commit may make an entry ready that must be delivered first.
   */
  settling: number;
  /**
   * The first entry of each group that the consumer keeps and had no credit for. These stay claimed, without their
   * bodies, so that the entries behind them can go to other consumers.
   */
  readonly parked: SettledEntry[];
  /** How many of `settling` are parked entries on their way back to the disk. */
  unparking: number;
}

/** A channel's consumers, whatever their selectors, the longest-standing first. */
interface ChannelConsumers {
  readonly all: Set<Consumer>;
  /** Those that asked to be exclusive. Absent until there is one. */
  exclusives?: Set<Consumer>;
  /** The exclusive consumer that gets every message. One of a higher rank takes over as it comes. */
  exclusive?: Consumer | undefined;
  /** The consumer that gets every message if the queue has `singleConsumer`. It stays that until it leaves. */
  active?: Consumer | undefined;
  held: number;
  /** How many consumers have a rank other than 0. */
  ranked: number;
  /** By group, the consumer that keeps it. */
  keepers?: Map<string, Consumer>;
}

/** The first of those with the highest rank. The search ends at one of `topRank`, which none can exceed. */
function highestOf(consumers: Iterable<Consumer>, topRank?: number): Consumer | undefined {
  let highest: Consumer | undefined;
  for (const each of consumers) {
    if (each.tier.rank === topRank) return each;
    if (!highest || each.tier.rank > highest.tier.rank) highest = each;
  }
  return highest;
}

/** Who may take a queue's next message. */
export class Consumers {
  readonly all = new Set<Consumer>();
  /** How many leases are open or settling, including those of consumers that have left. */
  held = 0;
  single = false;
  isPaused = false;
  readonly turns: RankedTurns;
  readonly #queue: Queue;
  readonly #channel: ChannelConsumers;
  /** The consumers with settling leases. They may have dropped out of `turns` for lack of credit. */
  readonly #settling = new Set<Consumer>();

  /** `rivals` are the consumers of another `Queue` on the same channel, which has a different selector. */
  constructor(queue: Queue, rivals: Consumers | undefined) {
    this.#queue = queue;
    this.#channel = rivals ? rivals.#channel : { all: new Set(), held: 0, ranked: 0 };
    this.turns = new RankedTurns(
      (consumer) => this.creditOf(consumer),
      queue.broker.clock,
      () => queue.dispatch(),
    );
  }

  get anySettling(): boolean {
    return this.#settling.size > 0;
  }

  /** Whether any consumer of the channel, whatever its selector, has a rank. */
  get anyRanked(): boolean {
    return this.#channel.ranked > 0;
  }

  /** The highest rank that will have credit once the settling leases are committed. */
  get topRank(): number | undefined {
    return highestOf([...this.all].filter((consumer) => this.creditAfterCommit(consumer) > 0))?.tier.rank;
  }

  add(receiver: QueueReceiver, wake: () => void): Consumer {
    const channel = this.#channel;
    const tier = this.turns.add(receiver.rank ?? 0);
    const consumer = { receiver, queue: this.#queue, tier, wake, held: 0, settling: 0, parked: [], unparking: 0 };
    this.all.add(consumer);
    channel.all.add(consumer);
    channel.active ??= consumer;
    if (tier.rank !== 0) channel.ranked++;
    if (!receiver.exclusive) return consumer;
    channel.exclusives = (channel.exclusives ?? new Set()).add(consumer);
    channel.exclusive = highestOf([channel.exclusive ?? consumer, consumer]);
    return consumer;
  }

  remove(consumer: Consumer): boolean {
    if (!this.all.delete(consumer)) return false;
    const channel = this.#channel;
    const { all, keepers, exclusives } = channel;
    this.turns.remove(consumer);
    all.delete(consumer);
    exclusives?.delete(consumer);
    if (consumer.tier.rank !== 0) channel.ranked--;
    if (consumer.receiver.keepsGroups)
      for (const [group, keeper] of keepers ?? []) if (keeper === consumer) keepers?.delete(group);
    if (consumer === channel.active) channel.active = highestOf(all, this.anyRanked ? undefined : 0);
    if (consumer === channel.exclusive) {
      channel.exclusive = highestOf(exclusives ?? [], consumer.tier.rank);
      if (!channel.exclusive) for (const each of all) each.wake();
    }
    this.#soleConsumer?.wake();
    return true;
  }

  /** Puts the consumer back in the rotation. Returns true if the consumer was out of it. */
  resume(consumer: Consumer): boolean {
    return this.all.has(consumer) && consumer.tier.turns.join(consumer);
  }

  /** The consumer that this group stays with, which may have another selector. A sole consumer gets every group. */
  keeperOf(group: string): Consumer | undefined {
    return this.#soleConsumer ? undefined : this.#channel.keepers?.get(group);
  }

  /** Notes that the consumer has got a message of this group. */
  noteGroup(group: string, consumer: Consumer): void {
    const channel = this.#channel;
    if (!consumer.receiver.keepsGroups) channel.keepers?.delete(group);
    else channel.keepers = (channel.keepers ?? new BoundedMap(MAX_KEPT_GROUPS)).set(group, consumer);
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

  /** The consumer that gets every message, if any. */
  get #soleConsumer(): Consumer | undefined {
    return this.#channel.exclusive ?? (this.single ? this.#channel.active : undefined);
  }
}
