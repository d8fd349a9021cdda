import type { ActivityLog, ChannelActivity } from "../../../broker/activity.ts";
import type { BrokerCounters, PacedSubscription, QueueReceiver } from "../../../broker/broker.ts";
import type { Clock } from "../../../broker/clock.ts";
import type { BrokerError } from "../../../broker/errors.ts";
import type { QueuedMessage } from "../../../broker/message.ts";
import type { Link } from "../link.ts";
import { queuedOf } from "../wire.ts";
import { Consumers } from "./consumers.ts";
import type { Downstream } from "./downstream.ts";
import { type Fetched, Fetcher } from "./fetcher.ts";
import { KubemqLease, type Lessor } from "./lease.ts";
import { Pace } from "./pace.ts";
import type { Survey } from "./survey.ts";
import { Transaction, type Verdict } from "./transaction.ts";

const MAX_CREDIT = 1024;
/** Fetched messages that nobody here has room for go back after this long, for other gateways. */
const UNWANTED_MS = 1000;
/** A consumer that holds on to its messages gets this many in a transaction each, where they cannot hide others. */
const SINGLE_TRANSACTIONS = 16;

export interface QueueContext {
  readonly link: Link;
  readonly survey: Survey;
  readonly clock: Clock;
  readonly counters: BrokerCounters;
  readonly maxDeliveries: number;
}

/** The part of a Get's reply that is not delivered yet. No other Get is made while there is one. */
interface Undelivered {
  readonly transaction: Transaction;
  readonly messages: QueuedMessage[];
  /** It came ahead of messages that another of our transactions may be hiding. */
  early: boolean;
}

/** One queue's local consumers, fed by Gets that ask for no more than they have room for. */
export class Queue implements Lessor {
  readonly maxDeliveries: number;
  readonly #context: QueueContext;
  readonly #channel: string;
  readonly #activityLog: ActivityLog;
  readonly #onUnused: () => void;
  readonly #consumers = new Consumers();
  readonly #pace = new Pace();
  readonly #fetcher: Fetcher;
  readonly #open = new Map<Downstream, Transaction>();
  readonly #leases = new Set<KubemqLease>();
  /** Sequences that were delivered on a stream since lost. KubeMQ hands them out again as if they were new. */
  readonly #lost = new Set<number>();
  #undelivered: Undelivered | undefined;
  #lastSequence = Number.POSITIVE_INFINITY;
  #fetching = false;
  #lingered = false;
  #stepDue = false;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(context: QueueContext, channel: string, activityLog: ActivityLog, onUnused: () => void) {
    this.maxDeliveries = context.maxDeliveries;
    this.#context = context;
    this.#channel = channel;
    this.#activityLog = activityLog;
    this.#onUnused = onUnused;
    this.#fetcher = new Fetcher(context.link, context.survey, channel, {
      credit: () => this.#consumers.credit(MAX_CREDIT),
      held: () => this.#leases.size,
      noteEnded: (stream) => this.#forget(stream),
      fail: (refusal) => this.#fail(refusal),
    });
  }

  /** Resolves when the verdicts given so far have reached KubeMQ. */
  get settling(): Promise<unknown> {
    return Promise.all([...this.#open.values()].map((transaction) => transaction.settling));
  }

  get #activity(): ChannelActivity {
    return this.#activityLog.of("queues", this.#channel);
  }

  subscribe(receiver: QueueReceiver): PacedSubscription {
    const { link } = this.#context;
    const consumer = this.#consumers.add(receiver);
    this.#activity.consumers++;
    this.#stepSoon();
    return {
      live: link.isUp ? undefined : link.withinGrace(link.whenUp()),
      resume: () => {
        this.#consumers.resume(consumer);
        this.#stepSoon();
      },
      close: () => {
        if (this.#consumers.remove(consumer)) this.#activity.consumers--;
        this.#stepSoon();
      },
    };
  }

  noteEnded(lease: KubemqLease, verdict: Verdict): void {
    this.#leases.delete(lease);
    this.#activity.unsettled--;
    lease.consumer.held--;
    if (verdict === "nack" || verdict === "return") this.#fetcher.size.notePutBack(1);
    if (verdict === "nack" && lease.message.id) this.#consumers.noteRefusal(lease.message.id, lease.consumer);
  }

  noteDeadLetter(): void {
    this.#context.counters.deadLettered++;
  }

  #stepSoon(): void {
    if (this.#stepDue) return;
    this.#stepDue = true;
    queueMicrotask(() => {
      this.#stepDue = false;
      this.#step();
    });
  }

  #step(): void {
    clearTimeout(this.#timer);
    if (this.#context.link.isClosed) return;
    const waitMs = this.#undelivered ? this.#deliver(this.#undelivered) : this.#fetchWhenDue();
    if (waitMs !== undefined) this.#timer = setTimeout(() => this.#step(), waitMs);
    if (this.#consumers.all.size + this.#open.size + this.#leases.size > 0 || this.#fetching) return;
    this.#fetcher.close();
    this.#onUnused();
  }

  /** Says how soon to look again, if nothing else prompts it. */
  #fetchWhenDue(): number | undefined {
    if (this.#fetching || this.#consumers.credit(1) === 0) return undefined;
    const pace = this.#pace;
    if (this.#open.size > 0) {
      const keepOrder = pace.passesOver && !this.#wouldStarve();
      const waitMs = Math.max(pace.lingerLeftMs(this.#open.values()), keepOrder ? pace.patienceLeftMs() : 0);
      if (waitMs > 0) {
        this.#lingered = true;
        return waitMs;
      }
    }
    pace.isHolding = this.#open.size > 0 && (pace.isHolding || this.#lingered);
    void this.#fetch(pace.isHolding && this.#open.size < SINGLE_TRANSACTIONS);
    return undefined;
  }

  async #fetch(singly: boolean): Promise<void> {
    const overlaps = this.#open.size > 0;
    this.#fetching = true;
    this.#lingered = false;
    const fetched = await this.#fetcher.fetch(singly);
    this.#fetching = false;
    if (fetched?.messages.length === 0) this.#pace.passesOver = false;
    else if (fetched?.stream.isOpen) this.#accept(fetched, overlaps);
    this.#step();
  }

  #accept({ stream, transactionId, messages: wire }: Fetched, overlaps: boolean): void {
    if (this.#open.size === 0) this.#pace.noteStart();
    const transaction = new Transaction(stream, transactionId, wire.length, (changed) => this.#noteSettled(changed));
    this.#open.set(stream, transaction);
    const messages = wire.map((message) => {
      const { ReceiveCount = 1, Sequence } = message.Attributes ?? {};
      const seenBefore = this.#lost.size > 0 && this.#lost.delete(Number(Sequence));
      return queuedOf(message, this.#channel, Math.max(ReceiveCount, seenBefore ? 2 : 1));
    });
    const early = overlaps && (messages[0]?.sequence ?? 0) > this.#lastSequence + 1;
    this.#pace.passesOver ||= early;
    this.#undelivered = { transaction, messages, early };
    // A Get for one that was waiting while we put several back has the rest hidden in it. A larger one shows them.
    if (wire.length === 1 && this.#fetcher.size.expectsMore && this.#consumers.credit(2) === 2)
      this.#giveBack(this.#undelivered);
  }

  #deliver(undelivered: Undelivered): number | undefined {
    const { transaction, messages } = undelivered;
    if (undelivered.early) {
      // With the others closed, the next Get brings these and whatever was hidden, in order.
      if (this.#open.size === 1 || this.#consumers.all.size === 0) return this.#giveBack(undelivered);
      const waitMs = this.#pace.patienceLeftMs();
      if (waitMs > 0 && !this.#wouldStarve()) return waitMs;
      undelivered.early = false;
    }
    const now = this.#context.clock.now();
    let taken = 0;
    while (taken < messages.length && this.#offer(transaction, messages[taken] as QueuedMessage, now)) taken++;
    messages.splice(0, taken);
    if (messages.length === 0) {
      this.#undelivered = undefined;
      return this.#fetchWhenDue();
    }
    // Only closing the transaction returns them uncounted, and it cannot close while it has a lease out.
    if (transaction.undecided > messages.length) return undefined;
    const waitMs = this.#consumers.all.size === 0 ? 0 : transaction.activeAt + UNWANTED_MS - performance.now();
    return waitMs > 0 ? waitMs : this.#giveBack(undelivered);
  }

  /** A lone consumer that holds nothing is only waiting for its last verdicts to be confirmed. */
  #wouldStarve(): boolean {
    return this.#leases.size > 0 && this.#consumers.anyStarved;
  }

  #offer(transaction: Transaction, message: QueuedMessage, now: number): boolean {
    if ((message.policy.expiresAt ?? Number.POSITIVE_INFINITY) <= now) {
      transaction.decide(message.sequence, "ack");
      this.#context.counters.expired++;
      this.#activity.expired++;
    } else {
      const consumer = this.#consumers.takeTurn(message.id ?? "");
      if (!consumer) return false;
      const lease = new KubemqLease(this, transaction, consumer, message);
      this.#leases.add(lease);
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

  #noteSettled(transaction: Transaction): void {
    this.#pace.noteSettled(transaction, transaction === this.#open.values().next().value);
    this.#lingered = false;
    if (transaction.isFinished && this.#open.delete(transaction.stream)) this.#fetcher.recycle(transaction.stream);
    this.#stepSoon();
  }

  #forget(stream: Downstream): void {
    const transaction = this.#open.get(stream);
    if (!transaction) return;
    this.#open.delete(stream);
    this.#fetcher.size.noteFailure();
    if (this.#undelivered?.transaction === transaction) this.#undelivered = undefined;
    if (this.#lost.size > MAX_CREDIT * 16) this.#lost.clear();
    for (const lease of this.#leases) if (lease.transaction === transaction) this.#lost.add(lease.message.sequence);
    this.#stepSoon();
  }

  #fail(refusal: BrokerError): void {
    for (const consumer of this.#consumers.all) {
      this.#consumers.remove(consumer);
      this.#activity.consumers--;
      if (!this.#context.link.isClosed) consumer.receiver.fail(refusal);
    }
  }
}
