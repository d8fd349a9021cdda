import type { PacedSubscription, QueueReceiver } from "../../broker/broker.ts";
import { localNameOf, TEMPORARY_PREFIX } from "../../broker/channel.ts";
import { BrokerError } from "../../broker/errors.ts";
import { candidateFinder } from "../../broker/selector/candidates.ts";
import type { ChannelPuts } from "../commit/batch.ts";
import type { EmbeddedBroker } from "../embedded-broker.ts";
import { Queue } from "./queue.ts";

/** Limited because each distinct selector scans every message of the queue. */
const MAX_SELECTORS = 1000;
const NONE: readonly Queue[] = [];
/** How much `wanting` may spend on selectors, by their size times that of the tags. It comes to a millisecond or two. */
const MAX_MATCHING_WORK = 2 ** 29;

const candidatesAmong = candidateFinder((queue: Queue) => queue.compiledSelector);

/** The queues that are in memory. A channel has one for each selector among its consumers. */
export class OpenQueues {
  readonly #broker: EmbeddedBroker;
  /** The lists are replaced, never changed, so a caller may iterate over one while queues open and retire. */
  readonly #byChannel = new Map<string, readonly Queue[]>();
  readonly #emptying = new Map<string, Promise<unknown>>();
  readonly #paused = new Set<string>();

  constructor(broker: EmbeddedBroker) {
    this.#broker = broker;
  }

  of(channel: string): readonly Queue[] {
    return this.#byChannel.get(channel) ?? NONE;
  }

  all(): Queue[] {
    return [...this.#byChannel.values()].flat();
  }

  hasConsumers(channel: string): boolean {
    return this.of(channel).some(({ consumers }) => consumers.all.size > 0);
  }

  /** True while a removed queue's rows are being deleted. None of its entries may be claimed until then. */
  isEmptying(channel: string): boolean {
    return this.#emptying.has(channel);
  }

  isPaused(channel: string): boolean {
    return this.#paused.has(channel);
  }

  setPaused(channel: string, isPaused: boolean): void {
    if (isPaused) this.#paused.add(channel);
    else if (!this.#paused.delete(channel)) return;
    for (const queue of this.of(channel)) queue.reconsider();
  }

  /**
   * The queues that may want any of these puts. A queue that is woken reads in a commit, which costs far more than trying
   * its selector here. If there is too much to try, all are given, and the storage thread does it in slices.
   */
  wanting({ channel, puts }: ChannelPuts): readonly Queue[] {
    const queues = this.of(channel);
    if (queues.length === 0) return queues;
    const woken = new Set<Queue>();
    let work = 0;
    for (const { message } of puts) {
      if (woken.size === queues.length || work > MAX_MATCHING_WORK) break;
      for (const queue of candidatesAmong(queues, message.tags)) {
        work += (queue.compiledSelector?.bytes ?? 0) * (message.tags.bytes.length + 64);
        if (work <= MAX_MATCHING_WORK && !woken.has(queue) && queue.matches(message)) woken.add(queue);
      }
    }
    return work > MAX_MATCHING_WORK ? queues : [...woken];
  }

  /** Releases the claims on all that the channel's queues have read ahead. */
  releaseWaiting(channel: string): void {
    for (const queue of this.of(channel)) queue.releaseWaiting();
  }

  emptied(channel: string): Promise<unknown> | undefined {
    return this.#emptying.get(channel);
  }

  subscribe(channel: string, receiver: QueueReceiver): PacedSubscription {
    const { selector } = receiver;
    const wasUsed = this.hasConsumers(channel);
    const alike = this.of(channel).find((each) => each.selector === selector && !each.isDiscarded);
    const subscription = (alike ?? this.#open(channel, selector)).subscribe(receiver);
    if (!wasUsed) this.#broker.declarations.noteUse(channel, true);
    return subscription;
  }

  /** For a removed queue: fails its consumers. New consumers get no messages until `emptied` resolves. */
  discard(channel: string, emptied: Promise<void>): void {
    this.#emptying.set(channel, emptied);
    if (channel.includes(TEMPORARY_PREFIX)) this.#paused.delete(channel);
    void emptied.then(() => {
      if (this.emptied(channel) === emptied) this.#emptying.delete(channel);
      for (const queue of this.of(channel)) queue.grew();
    });
    const open = this.of(channel);
    if (open.length === 0) return;
    const error = new BrokerError("removed", `The queue ${JSON.stringify(localNameOf(channel))} has been removed.`);
    for (const queue of open) queue.isDiscarded = true;
    for (const queue of open) queue.dismissConsumers(error);
  }

  consumerLeft({ channel, isDiscarded }: Queue): void {
    if (!isDiscarded && !this.hasConsumers(channel)) this.#broker.declarations.noteUse(channel, false);
  }

  retire(queue: Queue): void {
    const others = this.of(queue.channel).filter((each) => each !== queue);
    if (others.length > 0) this.#byChannel.set(queue.channel, others);
    else this.#byChannel.delete(queue.channel);
  }

  #open(channel: string, selector: string | undefined): Queue {
    const others = this.of(channel);
    if (others.length > MAX_SELECTORS)
      throw new BrokerError("limit", `A queue's consumers may have ${MAX_SELECTORS} different selectors at most.`);
    const rivals = others.find(({ isDiscarded }) => !isDiscarded)?.consumers;
    const queue = new Queue(channel, selector, rivals, this.#broker);
    this.#byChannel.set(channel, [...others, queue]);
    // The queue that had the channel to itself may have read ahead entries that the new selector matches.
    if (others.length === 1) others[0]?.releaseWaiting();
    return queue;
  }
}
