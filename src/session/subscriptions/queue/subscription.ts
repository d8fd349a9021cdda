import { endLease, type Lease, type PacedSubscription, type QueueReceiver } from "../../../broker/broker.ts";
import { requireFeature } from "../../../broker/capabilities.ts";
import { hasWildcard } from "../../../broker/channel.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import type { SubscriptionStatus } from "../../../broker/management/connections.ts";
import type { QueuedMessage } from "../../../broker/message.ts";
import { AckMonitor, USUAL_PATIENCE_MS } from "../../../broker/queues/ack-monitor.ts";
import { TIMED_OUT, type Verdict } from "../../../broker/queues/disposition.ts";
import type { Collector, Consuming } from "../../../profiles/commands.ts";
import { collectedSpellingFor } from "../../../profiles/names/spelling.ts";
import { asDelivered, queueHeadersOf } from "../../../profiles/outgoing.ts";
import type { SessionContext } from "../../context.ts";
import { Subscription, type SubscriptionBasics } from "../subscription.ts";
import { Delivery, stableIdOf } from "./deliveries.ts";

/**
 * The default prefetch: how many deliveries from one queue a connection may have in flight, over all its subscriptions.
 * It applies unless the queue's rule or the profile sets a prefetch.
 */
export const MAX_UNSETTLED = 64;

/** With ack:auto a delivery is in flight only until the socket takes it, so a larger window would gain nothing. */
const MAX_UNWRITTEN = 1000;
/** Roughly what the server's own headers add to a MESSAGE. */
const HEAD_BYTES = 100;

/** The deliveries in flight of all a connection's subscriptions to one queue, which share `MAX_UNSETTLED`. */
interface ChannelShare {
  unsettled: number;
  /** The subscriptions that have paused because the shared limit was reached. */
  readonly waiting: Set<QueueSubscription>;
}

/**
 * Delivers a queue's messages at least once. The window is how many deliveries may be in flight, up to the prefetch. An
 * ack timeout halves the window and a quick answer widens it, so that a slow worker does not drown in redeliveries.
 */
export class QueueSubscription extends Subscription {
  /** The queue's name, which may have wildcards. */
  readonly queue: string;
  readonly collector: Collector | undefined;
  /**
   * Whether the access policy is asked about the topic, and about the queue, before each delivery. Under a wildcard on
   * queues, the broker asks `mayRead` for each queue instead.
   */
  readonly #checks: { readonly topic: boolean; readonly queue: boolean };
  readonly #options: Consuming;
  readonly #share: ChannelShare;
  readonly #upstream: PacedSubscription;
  /** The deliveries in flight, oldest first. */
  readonly #unsettled = new Set<Delivery>();
  readonly #ackMonitor = new AckMonitor();
  /** How many of `#unsettled` have an ACK or NACK in an open transaction. */
  #inTransaction = 0;
  #window = 0;
  #maxWindow = 0;
  /** What is left of a window that counts bytes. The last delivery may take it below 0. */
  #freeBytes: number;
  #maxShared = 0;
  #ackTimeoutMs = 0;
  /** How long the client may leave its deliveries unanswered before it is shown as not acknowledging. */
  #patienceMs = 0;
  /** Whether the next delivery that is abandoned counts as a failure. */
  #blames = true;
  /** Set after an UNSUBSCRIBE with `stompgate-drain`. Called once no delivery is in flight. */
  #onDrained: (() => void) | undefined;

  /** With a `collector`, the destination is a topic, and the queue's binding applies the selector. */
  constructor(
    context: SessionContext,
    basics: SubscriptionBasics,
    options: Consuming,
    collector?: Collector & { channel: string },
  ) {
    const { exclusive, rank, keepsGroups } = options;
    const { destination, selector } = basics;
    const { broker, settings } = context.services;
    if (exclusive) requireFeature(broker.capabilities, "a single consumer");
    if (rank) requireFeature(broker.capabilities, "consumer priority");
    super(context, basics, true, collector && collectedSpellingFor(destination, settings));
    const isExact = !hasWildcard(destination.channel);
    this.queue = collector?.channel ?? destination.channel;
    this.collector = collector;
    this.#checks = {
      topic: isExact && collector !== undefined,
      queue: collector ? collector.isPublic === true : isExact,
    };
    let sibling: Subscription | undefined;
    for (sibling of context.subscriptions.at("queues", this.queue)) if (sibling instanceof QueueSubscription) break;
    this.#share = sibling instanceof QueueSubscription ? sibling.#share : { unsettled: 0, waiting: new Set() };
    this.#options = options;
    this.#freeBytes = (this.ack !== "auto" && options.windowBytes) || Number.POSITIVE_INFINITY;
    if ((options.prefetch ?? 0) > MAX_UNSETTLED) context.reader.noteHabit("large prefetch");
    this.#applySettings();
    const receiver: QueueReceiver = {
      holder: this.holder,
      settlesInOrder: this.ack !== "client-individual",
      selector: collector ? undefined : selector?.text,
      exclusive,
      rank,
      keepsGroups,
      acksOnWrite: this.ack === "auto",
      mayRead: (channel) => this.allows("queues", channel),
      noteMemory: (bytes) => context.memory.add(bytes),
      credit: () => this.#credit(),
      deliver: (message, lease) => this.#deliver(message, lease),
      fail: (error) => this.fail(error),
    };
    this.#upstream = this.attach(broker.subscribeToQueue(this.queue, receiver));
    if (this.ack !== "auto") context.deliveries.ackMonitors.add(this.#ackMonitor);
  }

  #credit(): number {
    const freed = this.#options.transactedAcksMakeRoom ? this.#inTransaction : 0;
    const own = Math.min(this.#window - this.#unsettled.size + freed, Math.ceil(this.#freeBytes / HEAD_BYTES));
    if (own <= 0) return 0;
    const shared = this.#maxShared - this.#share.unsettled;
    if (shared <= 0) this.#share.waiting.add(this);
    const allowed =
      shared > 0 &&
      this.canWrite() &&
      (!this.#checks.queue || this.allows("queues", this.queue)) &&
      (!this.#checks.topic || this.allows("events", this.destination.channel));
    return allowed ? Math.min(own, shared) : 0;
  }

  #deliver(message: QueuedMessage, lease: Lease): void {
    const { context } = this;
    const stableId = stableIdOf(message, context.services);
    // On a gateway, an SDK's sender may have given two messages one id. The second then gets a numbered id.
    const delivery = new Delivery(this, lease, this.context.deliveries.find(stableId) ? undefined : stableId);
    if (message.deliveries > 1) context.counters.redeliveries++;
    delivery.number = this.writer.write(
      asDelivered(message, context.services.profile),
      queueHeadersOf(message, context.services.profile, context.version),
      delivery,
      delivery.stableId,
    );
    delivery.bytes = HEAD_BYTES + message.tags.bytes.length + message.body.length;
    this.#freeBytes -= delivery.bytes;
    this.#unsettled.add(delivery);
    this.#share.unsettled++;
    if (this.ack !== "auto") this.context.deliveries.add(delivery);
  }

  written(delivery: Delivery, taken: boolean): void {
    if (!this.#unsettled.has(delivery)) return;
    if (taken && this.ack !== "auto") {
      delivery.takenAt = this.context.services.clock.elapsed();
      this.#ackMonitor.delivered(delivery.takenAt, this.#patienceMs);
      return;
    }
    if (taken) this.context.counters.settled++;
    this.#forget(delivery, taken ? "acknowledged" : "returned");
    void (taken ? delivery.lease.ack() : this.#abandon(delivery));
    this.resume();
  }

  answer(answered: Delivery, verdict: Verdict): Confirmation[] {
    const confirmations: Confirmation[] = [];
    for (const delivery of this.covered(answered, verdict)) {
      this.conclude(delivery, verdict);
      confirmations.push(endLease(delivery.lease, verdict));
      if (delivery !== answered) this.context.deliveries.noteOvertaken(delivery);
    }
    this.resume();
    return confirmations;
  }

  covered(answered: Delivery, verdict: Verdict): Delivery[] {
    if (this.ack !== "client" || (verdict !== "ack" && this.#options.nacksSingly)) return [answered];
    const covered: Delivery[] = [];
    for (const delivery of this.#unsettled) {
      if (delivery.transactions === 0 || delivery === answered) covered.push(delivery);
      if (delivery === answered) break;
    }
    return covered;
  }

  /** Records the client's answer, and frees the delivery's place in the window. The caller ends the lease and resumes. */
  conclude(delivery: Delivery, verdict: Verdict): void {
    this.#forget(delivery, verdict === "ack" ? "acknowledged" : "returned");
    const now = this.context.services.clock.elapsed();
    this.context.counters.settled++;
    this.#noteAnswer(now, delivery.takenAt);
    if (this.#window < this.#maxWindow && now - delivery.takenAt <= this.#ackTimeoutMs / 4) this.#window++;
  }

  /** A transaction has taken an ACK or NACK for the delivery. That shows the worker to be alive, as any answer does. */
  joinTransaction(delivery: Delivery): void {
    if (delivery.transactions++ > 0) return;
    this.#countInTransaction(delivery, 1);
    this.#noteAnswer(this.context.services.clock.elapsed(), delivery.takenAt);
    this.resume();
  }

  /** A transaction that answered the delivery has ended. After an ABORT, the delivery is unanswered again. */
  leaveTransaction(delivery: Delivery): void {
    if (--delivery.transactions > 0 || delivery.state !== "open") return;
    this.#countInTransaction(delivery, -1);
    this.#ackMonitor.delivered(this.context.services.clock.elapsed(), this.#patienceMs);
    if (this.closed) this.#putBack(delivery);
    else this.resume();
  }

  expireIfOverdue(delivery: Delivery, now: number): void {
    if (now - delivery.takenAt < this.#ackTimeoutMs) return;
    this.#forget(delivery, "returned");
    this.context.deliveries.noteLapsed(delivery);
    this.context.deliveries.noteTimedOut(delivery, () => this.#noteAnswer(this.context.services.clock.elapsed()));
    if (this.#options.ackTimeoutMs === undefined) this.context.reader.noteHabit("ack timeout");
    this.#window = Math.max(1, Math.floor(this.#window / 2));
    this.context.traffic.ackTimeouts++;
    this.context.counters.ackTimeouts++;
    this.context.services.telemetry.warn("ack timeouts", this.context.client, this.destination.text);
    void delivery.lease.nack(TIMED_OUT);
    this.resume();
  }

  override resume(): void {
    if (this.closed) return;
    if (!this.#onDrained) this.#upstream.resume();
    else if (this.#unsettled.size === 0) this.#onDrained();
  }

  override reconsider(): void {
    this.#applySettings();
    this.resume();
  }

  override noteUnsubscribed(): void {
    if (this.#options.unsubscribesFreely) this.#blames = false;
  }

  override drain(done: () => void): void {
    this.#upstream.close();
    this.#onDrained = done;
    this.resume();
  }

  override reads(pattern: string, channel: string): boolean {
    return super.reads(pattern, channel) || (pattern === "queues" && channel === this.queue);
  }

  override status(): SubscriptionStatus {
    return { ...super.status(), pattern: "queues", channel: this.queue, unsettled: this.#unsettled.size };
  }

  override close(): Confirmation[] {
    const confirmations = super.close();
    this.#share.waiting.delete(this);
    this.context.deliveries.ackMonitors.delete(this.#ackMonitor);
    // With ack:auto the frames are still on their way to the socket, and `written` settles them.
    if (this.ack === "auto") return confirmations;
    for (const delivery of this.#unsettled)
      if (delivery.transactions === 0) confirmations.push(this.#putBack(delivery));
    return confirmations;
  }

  #putBack(delivery: Delivery): Confirmation {
    this.#forget(delivery, "returned");
    this.context.deliveries.noteLapsed(delivery);
    return this.#abandon(delivery);
  }

  #countInTransaction({ bytes }: Delivery, change: 1 | -1): void {
    this.#inTransaction += change;
    if (this.#options.transactedAcksMakeRoom) this.#freeBytes += change * bytes;
  }

  #noteAnswer(now: number, takenAt?: number): void {
    this.#ackMonitor.answered(now, this.#unsettled.size > this.#inTransaction, takenAt);
  }

  #applySettings(): void {
    const { broker, settings } = this.context.services;
    const { prefetch, ackTimeoutMs } = broker.queueRules.of(this.queue);
    const limits = prefetch === undefined ? this.#options.prefetches : { usual: prefetch, most: prefetch };
    const { usual = MAX_UNSETTLED, most = MAX_UNSETTLED } = limits ?? {};
    const maxWindow = Math.min(this.#options.prefetch ?? usual, this.ack === "auto" ? MAX_UNWRITTEN : most, most);
    if (maxWindow !== this.#maxWindow) this.#window = this.#maxWindow = maxWindow;
    this.#maxShared = limits ? Number.POSITIVE_INFINITY : MAX_UNSETTLED;
    const ownTimeoutMs = this.#options.ackTimeoutMs ?? ackTimeoutMs;
    this.#ackTimeoutMs = (ownTimeoutMs ?? settings.queueAckTimeoutSeconds * 1000) || Number.POSITIVE_INFINITY;
    this.#patienceMs = ownTimeoutMs || Math.min(this.#ackTimeoutMs, USUAL_PATIENCE_MS);
  }

  /** Call for the oldest delivery first. Only the oldest can have made the consumer leave, so it alone is blamed. */
  #abandon({ lease }: Delivery): Confirmation {
    const oldest = this.#blames;
    this.#blames = false;
    return lease.nack({ kind: "abandoned", oldest });
  }

  #forget(delivery: Delivery, state: Delivery["state"]): void {
    delivery.state = state;
    if (delivery.transactions > 0) this.#countInTransaction(delivery, -1);
    this.#freeBytes += delivery.bytes;
    this.#unsettled.delete(delivery);
    if (this.ack !== "auto") this.context.deliveries.remove(delivery);
    this.#share.unsettled--;
    if (this.#share.waiting.size === 0) return;
    for (const sibling of this.#share.waiting) sibling.resume();
    this.#share.waiting.clear();
  }
}
