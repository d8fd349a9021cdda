import type { Lease, PacedSubscription, QueueReceiver } from "../../broker/broker.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import type { QueuedMessage } from "../../broker/message.ts";
import type { Tracker } from "../output/chunk.ts";
import type { SubscriptionStatus } from "../status.ts";
import type { Deliveries, Unanswered, Verdict } from "./deliveries.ts";
import { queueHeadersOf } from "./queue-headers.ts";
import { type Subscriber, Subscription, type SubscriptionBasics } from "./subscription.ts";

/** For each connection and channel, unless the queue has a prefetch of its own. */
const MAX_UNSETTLED = 64;

/** What the SUBSCRIBE asked for. An ack timeout of 0 is none. */
export interface QueueOptions {
  readonly prefetch: number | undefined;
  readonly ackTimeoutMs: number | undefined;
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
  #window = 0;
  #maxWindow = 0;
  #maxShared = 0;
  #ackTimeoutMs = 0;
  #anyAbandoned = false;
  /** Set while it drains. */
  #onDrained: (() => void) | undefined;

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
    this.#applySettings();
    this.#upstream = this.attach(subscriber.services.broker.subscribeToQueue(basics.destination.channel, this));
  }

  get settlesInOrder(): boolean {
    return this.ack !== "client-individual";
  }

  credit(): number {
    const own = this.#window - this.#unsettled.size;
    if (own <= 0) return 0;
    const shared = this.#maxShared - this.#share.unsettled;
    if (shared <= 0) this.#share.waiting.add(this);
    const allowed =
      shared > 0 && this.canWrite() && this.subscriber.client.principal.may("read", "queues", this.destination.channel);
    return allowed ? Math.min(own, shared) : 0;
  }

  deliver(message: QueuedMessage, lease: Lease): void {
    const delivery = new Delivery(this, lease);
    const { counters, version } = this.subscriber.output;
    if (message.deliveries > 1) counters.redeliveries++;
    delivery.number = this.writer.write(message, queueHeadersOf(message, message.deliveries, version), delivery);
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
    void (taken ? delivery.lease.ack() : this.#abandon(delivery));
    this.resume();
  }

  answer(answered: Delivery, verdict: Verdict): Confirmation[] {
    const confirmations: Confirmation[] = [];
    const quickSince = this.subscriber.services.clock.elapsed() - this.#ackTimeoutMs / 4;
    for (const delivery of this.ack === "client" ? this.#unsettled : [answered]) {
      this.#forget(delivery);
      confirmations.push(verdict === "ack" ? delivery.lease.ack() : delivery.lease.nack(verdict));
      if (delivery.takenAt >= quickSince && this.#window < this.#maxWindow) this.#window++;
      if (delivery === answered) break;
      this.#deliveries.noteOvertaken(delivery, this.destination.text);
    }
    this.resume();
    return confirmations;
  }

  expireIfOverdue(delivery: Delivery, now: number): void {
    if (now - delivery.takenAt < this.#ackTimeoutMs) return;
    this.#forget(delivery);
    this.#window = Math.max(1, Math.floor(this.#window / 2));
    this.subscriber.output.counters.ackTimeouts++;
    this.subscriber.services.telemetry.warn("ack timeouts", this.subscriber.client, this.destination.text);
    void delivery.lease.nack();
    this.resume();
  }

  resume(): void {
    if (this.closed) return;
    if (!this.#onDrained) this.#upstream.resume();
    else if (this.#unsettled.size === 0) this.#onDrained();
  }

  override reconsider(): void {
    this.#applySettings();
    this.resume();
  }

  override drain(done: () => void): void {
    this.#upstream.close();
    this.#onDrained = done;
    this.resume();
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
      confirmations.push(this.#abandon(delivery));
    }
    return confirmations;
  }

  #applySettings(): void {
    const { broker, settings } = this.subscriber.services;
    const { prefetch, ackTimeoutMs } = broker.queueRules.of(this.destination.channel);
    const cap = prefetch ?? MAX_UNSETTLED;
    const maxWindow = Math.min(this.#options.prefetch ?? cap, cap);
    if (maxWindow !== this.#maxWindow) this.#window = this.#maxWindow = maxWindow;
    this.#maxShared = prefetch === undefined ? MAX_UNSETTLED : Number.POSITIVE_INFINITY;
    this.#ackTimeoutMs =
      (this.#options.ackTimeoutMs ?? ackTimeoutMs ?? settings.queueAckTimeoutSeconds * 1000) ||
      Number.POSITIVE_INFINITY;
  }

  /** Deliveries are abandoned in the order they were made. */
  #abandon({ lease }: Delivery): Confirmation {
    const oldest = !this.#anyAbandoned;
    this.#anyAbandoned = true;
    return lease.nack({ kind: "abandoned", oldest });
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
