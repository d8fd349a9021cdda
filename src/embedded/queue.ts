// A queue that has consumers or unsettled deliveries. Its backlog stays on disk: every message up to `#claimed` is in
// exactly one of `#ready`, `#redeliveries`, `#returned` and `#leased`, or is gone, and the rest have not been read.
import type { ChannelActivity } from "../broker/activity.ts";
import type { BrokerCounters, PacedSubscription, QueueReceiver } from "../broker/broker.ts";
import type { Clock } from "../broker/clock.ts";
import type { BrokerError } from "../broker/errors.ts";
import { type QueuedMessage, sizeOf } from "../broker/message.ts";
import type { BatchReader, Committer } from "./committer.ts";
import { QueueLease } from "./lease.ts";
import type { Outgoing, Sent } from "./outgoing.ts";
import { Prefetched, type PrefetchPool } from "./prefetched.ts";
import { asStored, decodeRows } from "./records.ts";
import type { Claim, Page } from "./storage/storage.ts";

/** Reading ahead starts at what the consumers hold, and grows up to this while they keep running dry. */
const MAX_READ_AHEAD = 2048;

export interface QueueServices {
  readonly committer: Committer;
  readonly clock: Clock;
  readonly counters: BrokerCounters;
  readonly pool: PrefetchPool;
  readonly maxDeliveries: number;
  retire(queue: Queue): void;
}

export interface Consumer {
  readonly receiver: QueueReceiver;
  /** Whether it is in the line of those who may have credit. */
  inLine: boolean;
}

export class Queue implements BatchReader {
  readonly channel: string;
  readonly services: QueueServices;
  readonly #activity: ChannelActivity;
  readonly #consumers = new Set<Consumer>();
  #line: Consumer[] = [];
  readonly #ready: Prefetched;
  readonly #redeliveries: Prefetched;
  /** Put back, and to be read again: a lease keeps no body. */
  readonly #returned = new Set<number>();
  /** Who last failed each message that was put back. */
  readonly #failedBy = new Map<number, Consumer>();
  readonly #leased = new Set<number>();
  #claimed = 0;
  #lastSequence = Number.POSITIVE_INFINITY;
  #readAhead = 0;
  #lastReadCount = 0;
  #planned: { readonly claim: Claim; readonly held: readonly Sent[] } | undefined;
  #dispatchDue = false;
  #retired = false;

  constructor(channel: string, services: QueueServices, activity: ChannelActivity) {
    this.channel = channel;
    this.services = services;
    this.#activity = activity;
    this.#ready = new Prefetched(services.pool);
    this.#redeliveries = new Prefetched(services.pool);
  }

  subscribe(receiver: QueueReceiver): PacedSubscription {
    const consumer: Consumer = { receiver, inLine: false };
    const resume = (): void => {
      if (consumer.inLine || !this.#consumers.has(consumer)) return;
      consumer.inLine = true;
      this.#line.push(consumer);
      this.#scheduleDispatch();
    };
    this.#consumers.add(consumer);
    this.#activity.consumers++;
    resume();
    return { live: undefined, resume, close: () => this.#unsubscribe(consumer) };
  }

  /** More messages are on disk. */
  grew(lastSequence = Number.POSITIVE_INFINITY): void {
    this.#lastSequence = lastSequence;
    this.#scheduleDispatch();
  }

  /** A lease has ended. With `returned`, its message is to be delivered again. */
  endLease(sequence: number, returned: boolean, failedBy?: Consumer): void {
    if (!this.#leased.delete(sequence)) throw new Error("a lease was ended twice");
    this.#activity.unsettled--;
    if (returned) {
      this.#returned.add(sequence);
      if (failedBy) this.#failedBy.set(sequence, failedBy);
      this.services.committer.read(this);
    }
    this.#retireIfIdle();
  }

  /** Lets the disk decide about every message that is not with a consumer. Returns the sequences of those that are. */
  surrenderWaiting(): number[] {
    for (const { sequence } of [...this.#redeliveries.clear(), ...this.#ready.clear()]) this.#returned.add(sequence);
    this.#scheduleDispatch();
    return [...this.#leased];
  }

  plan(outgoing: Outgoing): Claim | undefined {
    if (this.#consumers.size === 0) return undefined;
    const credit = this.#totalCredit();
    const rereading = this.#returned.size > 0;
    const buffer = rereading ? this.#redeliveries : this.#ready;
    const ahead = this.services.pool.isFull ? 0 : this.#aheadTarget();
    const maxCount = Math.min(credit + ahead, 2 * MAX_READ_AHEAD) - buffer.length;
    const maxBytes = buffer.room;
    if (maxCount <= 0 || maxBytes <= 0) return undefined;

    const again = rereading ? [...this.#returned].sort((a, b) => a - b) : [];
    const target = rereading ? undefined : outgoing.find("queues", this.channel);
    if (!rereading && !target && this.#claimed >= this.#lastSequence) return undefined;
    const held = target ? firstThatFit(target.sent, maxCount, maxBytes) : [];
    const claim: Claim = {
      kind: "claim",
      channel: this.channel,
      after: this.#claimed,
      again,
      held: held.length,
      maxCount,
      maxBytes,
    };
    this.#planned = { claim, held };
    return claim;
  }

  take(page: Page, timestamp: number): void {
    const planned = this.#planned;
    this.#planned = undefined;
    if (this.#retired || !planned) return;
    const { claim, held } = planned;
    const messages = page.tookHeld
      ? held.map(({ message, policy }, index) => asStored(message, policy, claim.after + 1 + index, timestamp))
      : decodeRows(page.rows, this.channel, 1);
    if (claim.again.length > 0) {
      const found = new Set(messages.map(({ sequence }) => sequence));
      for (const sequence of claim.again) {
        if (sequence > page.through) break;
        this.#returned.delete(sequence);
        if (!found.has(sequence)) this.#failedBy.delete(sequence);
      }
      this.#redeliveries.add(messages);
    } else {
      this.#claimed = page.through;
      this.#lastReadCount = page.tookHeld ? 0 : messages.length;
      this.#ready.add(messages);
    }
    this.#lastSequence = page.lastSequence;
    this.#dispatch();
    if (page.tookHeld) this.#ready.detachNewest(messages.length);
  }

  fail(error: BrokerError): void {
    for (const consumer of [...this.#consumers]) {
      this.#unsubscribe(consumer);
      consumer.receiver.fail(error);
    }
  }

  /** At shutdown. With leases still out, the claim stays on disk and they count as delivered at the next start. */
  close(): void {
    for (const consumer of [...this.#consumers]) this.#unsubscribe(consumer);
  }

  #unsubscribe(consumer: Consumer): void {
    if (!this.#consumers.delete(consumer)) return;
    if (consumer.inLine) this.#line = this.#line.filter((each) => each !== consumer);
    this.#activity.consumers--;
    this.#retireIfIdle();
  }

  #retireIfIdle(): void {
    if (this.#consumers.size > 0 || this.#leased.size > 0) return;
    this.#retired = true;
    this.#ready.clear();
    this.#redeliveries.clear();
    if (this.#claimed > 0 || this.#planned)
      void this.services.committer.settle({ kind: "unclaim", channel: this.channel });
    this.services.retire(this);
  }

  /** Those without credit leave the line, so that their next `resume` is heard. */
  #totalCredit(): number {
    let total = 0;
    this.#line = this.#line.filter((consumer) => {
      const credit = consumer.receiver.credit();
      total += Math.max(credit, 0);
      consumer.inLine = credit > 0;
      return consumer.inLine;
    });
    return total;
  }

  #aheadTarget(): number {
    return Math.min(Math.max(this.#leased.size, this.#readAhead), MAX_READ_AHEAD);
  }

  #scheduleDispatch(): void {
    if (this.#dispatchDue) return;
    this.#dispatchDue = true;
    queueMicrotask(() => {
      this.#dispatchDue = false;
      this.#dispatch();
    });
  }

  #dispatch(): void {
    for (;;) {
      // What was put back goes first, even while it is being read again.
      const source = this.#redeliveries.length > 0 || this.#returned.size > 0 ? this.#redeliveries : this.#ready;
      const message = source.first;
      if (!message) break;
      if (this.#dropIfExpired(message)) {
        source.shift();
        continue;
      }
      const consumer = this.#nextConsumer(source === this.#ready ? undefined : this.#failedBy.get(message.sequence));
      if (!consumer) break;
      source.shift();
      if (source !== this.#ready) this.#failedBy.delete(message.sequence);
      this.#leased.add(message.sequence);
      this.#activity.unsettled++;
      this.#activity.delivered++;
      consumer.receiver.deliver(message, new QueueLease(this, message, consumer));
    }
    this.#readOn();
  }

  #readOn(): void {
    const backlog = this.#claimed < this.#lastSequence;
    const ranDry =
      this.#ready.length === 0 && this.#returned.size === 0 && this.#nextConsumer(undefined, false) !== undefined;
    if (backlog && ranDry) this.#readAhead = Math.max(this.#readAhead, this.#lastReadCount);
    const low =
      this.#returned.size > 0
        ? this.#redeliveries.length === 0
        : backlog && this.#ready.length <= this.#aheadTarget() / 2;
    if (low && this.#consumers.size > 0) this.services.committer.read(this);
  }

  #dropIfExpired({ policy, sequence, body }: QueuedMessage): boolean {
    if (policy.expiresAt === undefined || policy.expiresAt > this.services.clock.now()) return false;
    void this.services.committer.remove(this.channel, sequence, body.length);
    this.#failedBy.delete(sequence);
    this.services.counters.expired++;
    this.#activity.expired++;
    return true;
  }

  /** Consumers take turns. `avoid` is chosen only if no other has credit. */
  #nextConsumer(avoid: Consumer | undefined, takeTurn = true): Consumer | undefined {
    const line = this.#line;
    let fallback: Consumer | undefined;
    for (let consumer = line[0]; consumer && consumer !== fallback; consumer = line[0]) {
      if (consumer.receiver.credit() <= 0) {
        consumer.inLine = false;
        line.shift();
        continue;
      }
      if (takeTurn && line.length > 1) line.push(line.shift() as Consumer);
      if (consumer !== avoid) return consumer;
      fallback = consumer;
    }
    return fallback;
  }
}

function firstThatFit(sent: readonly Sent[], maxCount: number, maxBytes: number): readonly Sent[] {
  let count = 0;
  for (let bytes = 0; count < sent.length && count < maxCount && bytes < maxBytes; count++)
    bytes += sizeOf((sent[count] as Sent).message);
  return count === sent.length ? sent : sent.slice(0, count);
}
