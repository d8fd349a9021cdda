import type { Lease, PacedSubscription, QueueReceiver } from "../../broker/broker.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import type { QueuedMessage } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import { NO_HEADERS } from "../output/message-writer.ts";
import type { Tracker } from "../output/outbox.ts";
import type { SubscriptionStatus } from "../status.ts";
import type { Deliveries, Unanswered, Verdict } from "./deliveries.ts";
import { type Subscriber, Subscription, type SubscriptionBasics } from "./subscription.ts";

/** For each connection and channel. */
export const MAX_UNSETTLED = 64;

const REDELIVERED: readonly Header[] = [["redelivered", "true"]];

export interface QueueOptions {
  readonly maxWindow: number;
  readonly ackTimeoutMs: number;
}

/** What a connection's subscriptions to one queue have in common. */
interface ChannelShare {
  unsettled: number;
  /** Those that stopped because of it. */
  readonly waiting: Set<QueueSubscription>;
}

class Delivery implements Tracker, Unanswered {
  readonly subscription: QueueSubscription;
  readonly lease: Lease;
  number = 0;
  /** The time to answer runs from when the socket took the frame. */
  takenAt = Number.POSITIVE_INFINITY;

  constructor(subscription: QueueSubscription, lease: Lease) {
    this.subscription = subscription;
    this.lease = lease;
  }

  settled(taken: boolean): void {
    this.subscription.written(this, taken);
  }

  answer(verdict: Verdict): Confirmation[] {
    return this.subscription.answer(this, verdict);
  }

  expireIfOverdue(now: number): void {
    this.subscription.expireIfOverdue(this, now);
  }
}

/**
 * At least once. The window adapts to the worker: a timeout halves it and a quick answer widens it, so that a slow
 * worker does not drown in redeliveries of its own backlog.
 */
export class QueueSubscription extends Subscription implements QueueReceiver {
  readonly #options: QueueOptions;
  readonly #deliveries: Deliveries;
  readonly #share: ChannelShare;
  readonly #upstream: PacedSubscription;
  /** Oldest first. */
  readonly #unsettled = new Set<Delivery>();
  #window: number;

  /** `sibling` is another of the connection's subscriptions to this queue, if it has one. */
  constructor(
    subscriber: Subscriber,
    basics: SubscriptionBasics,
    options: QueueOptions,
    deliveries: Deliveries,
    sibling: Subscription | undefined,
  ) {
    super(subscriber, basics);
    this.#deliveries = deliveries;
    this.#share = sibling instanceof QueueSubscription ? sibling.#share : { unsettled: 0, waiting: new Set() };
    this.#options = options;
    this.#window = options.maxWindow;
    this.#upstream = this.attach(subscriber.services.broker.subscribeToQueue(basics.destination.channel, this));
  }

  credit(): number {
    const own = this.#window - this.#unsettled.size;
    if (own <= 0) return 0;
    const shared = MAX_UNSETTLED - this.#share.unsettled;
    if (shared <= 0) this.#share.waiting.add(this);
    const allowed =
      shared > 0 && this.canWrite() && this.subscriber.client.principal.may("read", "queues", this.destination.channel);
    return allowed ? Math.min(own, shared) : 0;
  }

  deliver(message: QueuedMessage, lease: Lease): void {
    const delivery = new Delivery(this, lease);
    const redelivered = message.deliveries > 1;
    if (redelivered) this.subscriber.output.counters.redeliveries++;
    delivery.number = this.writer.write(message, redelivered ? REDELIVERED : NO_HEADERS, delivery);
    this.#unsettled.add(delivery);
    this.#share.unsettled++;
    if (this.ack !== "auto") this.#deliveries.add(delivery);
  }

  written(delivery: Delivery, taken: boolean): void {
    if (!this.#unsettled.has(delivery)) return;
    if (taken && this.ack !== "auto") {
      delivery.takenAt = this.subscriber.services.clock.elapsed();
      return;
    }
    this.#forget(delivery);
    void (taken ? delivery.lease.ack() : delivery.lease.nack());
    this.resume();
  }

  answer(answered: Delivery, verdict: Verdict): Confirmation[] {
    const confirmations: Confirmation[] = [];
    const quickSince = this.subscriber.services.clock.elapsed() - this.#options.ackTimeoutMs / 4;
    for (const delivery of this.ack === "client" ? this.#unsettled : [answered]) {
      this.#forget(delivery);
      confirmations.push(delivery.lease[verdict]());
      if (delivery.takenAt >= quickSince && this.#window < this.#options.maxWindow) this.#window++;
      if (delivery === answered) break;
      this.#deliveries.noteOvertaken(delivery, this.destination.text);
    }
    this.resume();
    return confirmations;
  }

  expireIfOverdue(delivery: Delivery, now: number): void {
    if (now - delivery.takenAt < this.#options.ackTimeoutMs) return;
    this.#forget(delivery);
    this.#window = Math.max(1, Math.floor(this.#window / 2));
    this.subscriber.output.counters.ackTimeouts++;
    this.subscriber.services.telemetry.warn("ack timeouts", this.subscriber.client, this.destination.text);
    void delivery.lease.nack();
    this.resume();
  }

  resume(): void {
    if (!this.closed) this.#upstream.resume();
  }

  override status(): SubscriptionStatus {
    return { ...super.status(), unsettled: this.#unsettled.size };
  }

  override close(): Confirmation[] {
    const confirmations = super.close();
    this.#share.waiting.delete(this);
    // With ack:auto the frames are still on their way to the socket, and `written` settles them.
    if (this.ack === "auto") return confirmations;
    for (const delivery of this.#unsettled) {
      this.#forget(delivery);
      confirmations.push(delivery.lease.nack());
    }
    return confirmations;
  }

  #forget(delivery: Delivery): void {
    this.#unsettled.delete(delivery);
    if (this.ack !== "auto") this.#deliveries.remove(delivery);
    this.#share.unsettled--;
    if (this.#share.waiting.size === 0) return;
    for (const sibling of this.#share.waiting) sibling.resume();
    this.#share.waiting.clear();
  }
}
