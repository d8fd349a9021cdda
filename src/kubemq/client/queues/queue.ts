import type { BrokerCounters, PacedSubscription, QueueReceiver } from "../../../broker/broker.ts";
import type { Cancel } from "../../../broker/clock.ts";
import type { BrokerError } from "../../../broker/errors.ts";
import type { ActivityLog, ChannelActivity } from "../../../broker/management/activity.ts";
import type { Message } from "../../../broker/message.ts";
import { coalesced } from "../../../broker/primitives/microtasks.ts";
import { dispositionInsteadOfDelivery, hasExpired } from "../../../broker/queues/disposition.ts";
import type { QueueRules } from "../../../broker/queues/rules.ts";
import { RoundRobin } from "../../../broker/sharing/round-robin.ts";
import type { KubemqLink } from "../link/link.ts";
import { type FetchedMessage, queuedOf } from "../wire.ts";
import type { BacklogPoller } from "./backlog-poller.ts";
import type { DownstreamClient } from "./downstream.ts";
import { type Fetched, Fetcher } from "./fetcher.ts";
import { KubemqLease } from "./lease.ts";
import { OverlapPolicy } from "./overlap-policy.ts";
import type { QueueSender } from "./sender.ts";
import { KubemqTransaction } from "./transaction.ts";

const MAX_CREDIT = 1024;
/** If no consumer here has room for fetched messages, they go back after this long, for other gateways to take. */
const UNWANTED_MS = 1000;
/** While consumers hold on to messages, up to this many transactions fetch one message each, and so hide none. */
const SINGLE_TRANSACTIONS = 16;

export interface QueueContext {
  readonly link: KubemqLink;
  readonly rules: QueueRules;
  readonly sender: QueueSender;
  /** The memory of the unsettled messages that are kept so that they can be copied. */
  readonly kept: { bytes: number; readonly limit: number };
  readonly poller: BacklogPoller;
  readonly counters: BrokerCounters;
  /** Sends a dead letter through its exchange. */
  publish(event: Message): Promise<void>;
}

interface GatewayConsumer {
  readonly receiver: QueueReceiver;
  /** The number of leases that this consumer has not ended. */
  held: number;
}

/** The part of a Get's reply that is not delivered yet. No other Get is made until it is delivered or given back. */
interface Undelivered {
  readonly transaction: KubemqTransaction;
  readonly messages: FetchedMessage[];
  /** True if these messages may have overtaken older ones, which another of our transactions is hiding. */
  early: boolean;
}

/** One queue's local consumers, fed by Gets that ask for no more than they have room for. */
export class GatewayQueue {
  readonly context: QueueContext;
  readonly channel: string;
  readonly #activityLog: ActivityLog;
  readonly #onUnused: () => void;
  readonly #consumers = new Set<GatewayConsumer>();
  /** Remembers who failed a message by the message's id, because its sequence changes with each NAck. */
  readonly #turns = new RoundRobin<GatewayConsumer, string>(({ receiver }) => receiver.credit());
  readonly #overlap: OverlapPolicy;
  readonly #fetcher: Fetcher;
  readonly #open = new Map<DownstreamClient, KubemqTransaction>();
  readonly #leases = new Map<KubemqLease, GatewayConsumer>();
  readonly #copying = new Set<Promise<unknown>>();
  /** The sequences that were delivered on a stream that was then lost. KubeMQ does not count those deliveries. */
  readonly #lost = new Set<number>();
  #undelivered: Undelivered | undefined;
  #lastSequence = Number.POSITIVE_INFINITY;
  #fetching = false;
  #lingered = false;
  readonly #stepSoon = coalesced(() => this.#step());
  #cancelStep: Cancel | undefined;

  constructor(context: QueueContext, channel: string, activityLog: ActivityLog, onUnused: () => void) {
    this.context = context;
    this.channel = channel;
    this.#activityLog = activityLog;
    this.#onUnused = onUnused;
    this.#overlap = new OverlapPolicy(context.link.clock);
    this.#fetcher = new Fetcher(this);
  }

  /** Resolves when the verdicts given so far have reached KubeMQ. */
  get settling(): Promise<unknown> {
    return Promise.all([...this.#copying, ...[...this.#open.values()].map((transaction) => transaction.settling)]);
  }

  get hasIdleConsumer(): boolean {
    return this.#turns.room(1) > 0;
  }

  /** The most messages that could be delivered now. */
  get credit(): number {
    return this.#turns.room(MAX_CREDIT);
  }

  /** The number of messages that consumers hold and have not settled. */
  get held(): number {
    return this.#leases.size;
  }

  get #activity(): ChannelActivity {
    return this.#activityLog.of("queues", this.channel);
  }

  subscribe(receiver: QueueReceiver): PacedSubscription {
    const { link } = this.context;
    const consumer = { receiver, held: 0 };
    this.#consumers.add(consumer);
    this.#turns.join(consumer);
    this.#activity.consumers++;
    this.#stepSoon();
    return {
      live: link.isUp ? undefined : link.withinGrace(link.whenUp()),
      resume: () => {
        if (this.#consumers.has(consumer)) this.#turns.join(consumer);
        this.#stepSoon();
      },
      close: () => {
        this.#remove(consumer);
        this.#stepSoon();
      },
    };
  }

  noteEnded(lease: KubemqLease, failed: boolean): void {
    const consumer = this.#leases.get(lease);
    if (!consumer) return;
    this.#leases.delete(lease);
    this.#activity.unsettled--;
    consumer.held--;
    if (failed && lease.message.id) this.#turns.noteFailure(lease.message.id, consumer);
  }

  /** A message, or its copy, is at the end of this queue again. */
  notePutBack(): void {
    this.#fetcher.size.notePutBack(1);
  }

  noteCopying(done: Promise<void>): void {
    const over: Promise<unknown> = done.catch(() => {}).then(() => this.#copying.delete(over));
    this.#copying.add(over);
  }

  #remove(consumer: GatewayConsumer): void {
    this.#turns.leave(consumer);
    if (this.#consumers.delete(consumer)) this.#activity.consumers--;
  }

  #step(): void {
    this.#cancelStep?.();
    if (this.context.link.isClosed) return;
    const waitMs = this.#undelivered ? this.#deliver(this.#undelivered) : this.#fetchWhenDue();
    if (waitMs !== undefined) this.#cancelStep = this.context.link.clock.after(waitMs, () => this.#step());
    if (this.#consumers.size + this.#open.size + this.#leases.size > 0 || this.#fetching) return;
    this.#fetcher.close();
    this.#onUnused();
  }

  /** Starts a Get if one is due. If the Get has to wait, returns the milliseconds until the next check. */
  #fetchWhenDue(): number | undefined {
    if (this.#fetching || this.#turns.room(1) === 0) return undefined;
    const overlap = this.#overlap;
    if (this.#open.size > 0) {
      const keepOrder = overlap.passesOver && !this.#wouldStarve();
      const waitMs = Math.max(overlap.lingerLeftMs(this.#open.values()), keepOrder ? overlap.patienceLeftMs() : 0);
      if (waitMs > 0) {
        this.#lingered = true;
        return waitMs;
      }
    }
    overlap.isHolding = this.#open.size > 0 && (overlap.isHolding || this.#lingered);
    void this.#fetch(overlap.isHolding && this.#open.size < SINGLE_TRANSACTIONS);
    return undefined;
  }

  async #fetch(singly: boolean): Promise<void> {
    const overlaps = this.#open.size > 0;
    this.#fetching = true;
    this.#lingered = false;
    const fetched = await this.#fetcher.fetch(singly);
    this.#fetching = false;
    if (fetched?.messages.length === 0) this.#overlap.passesOver = false;
    else if (fetched?.stream.isOpen) this.#accept(fetched, overlaps);
    this.#step();
  }

  #accept({ stream, transactionId, messages: wire }: Fetched, overlaps: boolean): void {
    if (this.#open.size === 0) this.#overlap.noteStart();
    const transaction = new KubemqTransaction(stream, transactionId, wire.length, this.context.link.clock, (changed) =>
      this.#noteSettled(changed),
    );
    this.#open.set(stream, transaction);
    const messages = wire.map((message) => {
      const { ReceiveCount = 1, Sequence } = message.Attributes ?? {};
      const seenBefore = this.#lost.size > 0 && this.#lost.delete(Number(Sequence));
      const fetched = queuedOf(message, this.channel, Math.max(ReceiveCount, 1));
      return seenBefore ? { ...fetched, deliveries: Math.max(fetched.deliveries, 2) } : fetched;
    });
    const early = overlaps && (messages[0]?.sequence ?? 0) > this.#lastSequence + 1;
    this.#overlap.passesOver ||= early;
    this.#undelivered = { transaction, messages, early };
    // If we put several messages back while a Get for one was waiting, that Get's transaction hides the others. Giving
    // its message back lets a larger Get fetch them all.
    if (wire.length === 1 && this.#fetcher.size.expectsMore && this.#turns.room(2) === 2)
      this.#giveBack(this.#undelivered);
  }

  #deliver(undelivered: Undelivered): number | undefined {
    const { transaction, messages } = undelivered;
    if (undelivered.early) {
      // Once the other transactions are closed, a new Get brings these messages and the hidden ones, in order.
      if (this.#open.size === 1 || this.#consumers.size === 0) return this.#giveBack(undelivered);
      const waitMs = this.#overlap.patienceLeftMs();
      if (waitMs > 0 && !this.#wouldStarve()) return waitMs;
      undelivered.early = false;
    }
    const now = this.context.link.clock.now();
    let taken = 0;
    while (taken < messages.length && this.#offer(transaction, messages[taken] as FetchedMessage, now)) taken++;
    messages.splice(0, taken);
    if (messages.length === 0) {
      this.#undelivered = undefined;
      return this.#fetchWhenDue();
    }
    // Only closing the transaction returns these messages uncounted, and it cannot close while a consumer has a lease.
    if (transaction.undecided > messages.length) return undefined;
    const waitMs =
      this.#consumers.size === 0 ? 0 : transaction.activeAt + UNWANTED_MS - this.context.link.clock.elapsed();
    return waitMs > 0 ? waitMs : this.#giveBack(undelivered);
  }

  /** True if one consumer has room and no message while another holds some. If none holds any, the wait is short. */
  #wouldStarve(): boolean {
    return this.#leases.size > 0 && this.#turns.room(1, ({ held }) => held === 0) > 0;
  }

  #offer(transaction: KubemqTransaction, message: FetchedMessage, now: number): boolean {
    const disposition = dispositionInsteadOfDelivery(message, this.context.rules.of(this.channel), now);
    if (disposition) {
      if (disposition === "discard") transaction.decide(message.sequence, "ack");
      else new KubemqLease(this, transaction, message).deadLetter(disposition);
      if (hasExpired(disposition)) {
        this.context.counters.expired++;
        this.#activity.expired++;
      }
    } else {
      const consumer = this.#turns.take(message.id);
      if (!consumer) return false;
      const lease = new KubemqLease(this, transaction, message);
      this.#leases.set(lease, consumer);
      consumer.held++;
      this.#activity.unsettled++;
      this.#activity.delivered++;
      consumer.receiver.deliver(message, lease);
    }
    this.#lastSequence = message.sequence;
    return true;
  }

  #giveBack({ transaction, messages }: Undelivered): undefined {
    this.#undelivered = undefined;
    this.#fetcher.size.notePutBack(messages.length);
    for (const { sequence } of messages) transaction.decide(sequence, "return");
  }

  #noteSettled(transaction: KubemqTransaction): void {
    this.#overlap.noteSettled(transaction, transaction === this.#open.values().next().value);
    this.#lingered = false;
    if (transaction.isFinished && this.#open.delete(transaction.stream)) this.#fetcher.recycle(transaction.stream);
    this.#stepSoon();
  }

  /** A stream has ended, so KubeMQ has taken back every unsettled message of its transaction. */
  noteStreamEnded(stream: DownstreamClient): void {
    const transaction = this.#open.get(stream);
    if (!transaction) return;
    this.#open.delete(stream);
    this.#fetcher.size.noteFailure();
    if (this.#undelivered?.transaction === transaction) this.#undelivered = undefined;
    if (this.#lost.size > MAX_CREDIT * 16) this.#lost.clear();
    for (const lease of this.#leases.keys())
      if (lease.transaction === transaction) this.#lost.add(lease.message.sequence);
    this.#stepSoon();
  }

  fail(refusal: BrokerError): void {
    for (const consumer of this.#consumers) {
      this.#remove(consumer);
      if (!this.context.link.isClosed) consumer.receiver.fail(refusal);
    }
  }
}
