import type { Lease, PacedSubscription, QueueReceiver } from "../../broker/broker.ts";
import type { QueuedMessage } from "../../broker/message.ts";
import type { Link } from "../link.ts";
import type { Tracker } from "../output/outbox.ts";
import { Stake } from "../receipts.ts";
import type { SubscriptionStatus } from "../status.ts";
import { Subscription, type SubscriptionBasics } from "./subscription.ts";

/** For each connection and channel. */
export const MAX_UNSETTLED = 64;

export type Verdict = "ack" | "nack" | "deadLetter";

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

export class Delivery implements Tracker {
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
}

/**
 * At least once. The window adapts to the worker: a timeout halves it and a quick answer widens it, so that a slow
 * worker does not drown in redeliveries of its own backlog.
 */
export class QueueSubscription extends Subscription implements QueueReceiver {
  readonly #options: QueueOptions;
  readonly #share: ChannelShare;
  readonly #upstream: PacedSubscription;
  /** Oldest first. */
  readonly #unsettled = new Set<Delivery>();
  #window: number;

  constructor(link: Link, basics: SubscriptionBasics, options: QueueOptions) {
    super(link, basics);
    const { channel } = basics.destination;
    const [sibling] = link.subscriptions.at("queues", channel);
    this.#share = sibling instanceof QueueSubscription ? sibling.#share : { unsettled: 0, waiting: new Set() };
    this.#options = options;
    this.#window = options.maxWindow;
    this.#upstream = this.attach(link.services.broker.subscribeToQueue(channel, this));
  }

  credit(): number {
    const own = this.#window - this.#unsettled.size;
    if (own <= 0) return 0;
    const shared = MAX_UNSETTLED - this.#share.unsettled;
    if (shared <= 0) this.#share.waiting.add(this);
    const allowed =
      shared > 0 && this.canWrite() && this.link.principal.may("read", "queues", this.destination.channel);
    return allowed ? Math.min(own, shared) : 0;
  }

  deliver(message: QueuedMessage, lease: Lease): void {
    const delivery = new Delivery(this, lease);
    const redelivered = message.deliveries > 1;
    if (redelivered) this.link.counters.redeliveries++;
    delivery.number = this.writer.write(message, redelivered ? "redelivered:true\n" : "", delivery);
    this.#unsettled.add(delivery);
    this.#share.unsettled++;
    if (this.ack !== "auto") this.link.deliveries.add(delivery);
  }

  written(delivery: Delivery, taken: boolean): void {
    if (!this.#unsettled.has(delivery)) return;
    if (taken && this.ack !== "auto") {
      delivery.takenAt = this.link.services.clock.elapsed();
      return;
    }
    this.#forget(delivery);
    void (taken ? delivery.lease.ack() : delivery.lease.nack());
    this.resume();
  }

  /** Carries out the client's ACK or NACK. */
  answer(answered: Delivery, verdict: Verdict): void {
    const { receipts, deliveries, services } = this.link;
    const quickSince = services.clock.elapsed() - this.#options.ackTimeoutMs / 4;
    for (const delivery of this.ack === "client" ? this.#unsettled : [answered]) {
      this.#forget(delivery);
      receipts.waitFor(delivery.lease[verdict](), Stake.settlement);
      if (delivery.takenAt >= quickSince && this.#window < this.#options.maxWindow) this.#window++;
      if (delivery === answered) break;
      deliveries.noteOvertaken(delivery);
    }
    this.resume();
  }

  expireIfOverdue(delivery: Delivery, now: number): void {
    if (now - delivery.takenAt < this.#options.ackTimeoutMs) return;
    this.#forget(delivery);
    this.#window = Math.max(1, Math.floor(this.#window / 2));
    this.link.counters.ackTimeouts++;
    this.link.services.telemetry.warn("ack timeouts", this.link.client, this.destination.text);
    void delivery.lease.nack();
    this.resume();
  }

  resume(): void {
    if (!this.closed) this.#upstream.resume();
  }

  override status(): SubscriptionStatus {
    return { ...super.status(), unsettled: this.#unsettled.size };
  }

  override close(): void {
    super.close();
    this.#share.waiting.delete(this);
    // With ack:auto the frames are still on their way to the socket, and `written` settles them.
    if (this.ack === "auto") return;
    for (const delivery of this.#unsettled) {
      this.#forget(delivery);
      this.link.receipts.waitFor(delivery.lease.nack(), Stake.putBack);
    }
  }

  #forget(delivery: Delivery): void {
    this.#unsettled.delete(delivery);
    if (this.ack !== "auto") this.link.deliveries.remove(delivery);
    this.#share.unsettled--;
    if (this.#share.waiting.size === 0) return;
    for (const sibling of this.#share.waiting) sibling.resume();
    this.#share.waiting.clear();
  }
}
