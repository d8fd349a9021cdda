import type { Lease } from "../../../broker/broker.ts";
import type { Cancel } from "../../../broker/clock.ts";
import type { QueuedMessage } from "../../../broker/message.ts";
import { BoundedMap } from "../../../broker/primitives/bounded-map.ts";
import type { AckMonitor } from "../../../broker/queues/ack-monitor.ts";
import type { SessionContext } from "../../context.ts";
import type { WriteTracker } from "../../output/chunk.ts";
import type { QueueSubscription } from "./subscription.ts";

/** What a delivery and its lease cost in memory. Neither keeps the body. */
const DELIVERY_BYTES = 640;
const SWEEP_INTERVAL_MS = 1000;
/** How many deliveries that a later delivery's ACK settled are remembered, to warn of ACKs out of order. */
const MAX_OVERTAKEN = 256;

/** How many ids of deliveries that were put back unanswered are remembered. */
const MAX_LAPSED = 20_000;
/** How many ids of deliveries that timed out are remembered, so that a late ACK or NACK can be recognised. */
const MAX_TIMED_OUT = 1024;

export function stableIdOf(
  message: QueuedMessage,
  { profile, broker }: SessionContext["services"],
): string | undefined {
  return profile.definition.messages.hasStableIds ? broker.stableIdOf(message) : undefined;
}

/** One delivery of a queue message to a STOMP client. */
export class Delivery implements WriteTracker {
  readonly subscription: QueueSubscription;
  readonly lease: Lease;
  /** The `message-id`, if that is the same on every delivery of the message. */
  readonly stableId: string | undefined;
  /** The number in the delivery's id. */
  number = 0;
  /** About the size of its frame. */
  bytes = 0;
  state: "open" | "acknowledged" | "returned" = "open";
  /** How many open transactions hold an ACK or NACK for the delivery. UNSUBSCRIBE puts it back only at 0. */
  transactions = 0;
  /** When the socket took the frame. The ack timeout runs from then. */
  takenAt = Number.POSITIVE_INFINITY;

  constructor(subscription: QueueSubscription, lease: Lease, stableId: string | undefined) {
    this.subscription = subscription;
    this.lease = lease;
    this.stableId = stableId;
  }

  written(taken: boolean): void {
    this.subscription.written(this, taken);
  }
}

/** A connection's deliveries in flight, which wait for an ACK or NACK, by their ids. */
export class Deliveries {
  /** One monitor for each queue subscription whose `ack` mode is not auto. */
  readonly ackMonitors = new Set<AckMonitor>();
  readonly #context: SessionContext;
  readonly #unanswered = new Map<number, Delivery>();
  /** By number, the destinations of deliveries that were settled by the answer to a later delivery on ack:client. */
  readonly #overtaken = new BoundedMap<number, string>(MAX_OVERTAKEN);
  #byStableId: Map<string, Delivery> | undefined;
  #lapsed: BoundedMap<string, true> | undefined;
  #timedOut: BoundedMap<string, () => void> | undefined;
  #cancelSweep: Cancel | undefined;

  constructor(context: SessionContext) {
    this.#context = context;
  }

  get size(): number {
    return this.#unanswered.size;
  }

  add(delivery: Delivery): void {
    this.#unanswered.set(delivery.number, delivery);
    this.#context.memory.add(DELIVERY_BYTES);
    if (delivery.stableId !== undefined) {
      this.#byStableId ??= new Map();
      this.#byStableId.set(delivery.stableId, delivery);
    }
    this.#cancelSweep ??= this.#context.services.clock.after(SWEEP_INTERVAL_MS, () => this.#sweep());
  }

  remove(delivery: Delivery): void {
    if (this.#unanswered.delete(delivery.number)) this.#context.memory.add(-DELIVERY_BYTES);
    if (delivery.stableId !== undefined) this.#byStableId?.delete(delivery.stableId);
  }

  /** Notes that the delivery was put back unanswered. A transaction that answers it later must then fail at COMMIT. */
  noteLapsed({ number, stableId }: Delivery): void {
    const { idPrefix, services } = this.#context;
    if (!services.settings.transactions) return;
    this.#lapsed ??= new BoundedMap(MAX_LAPSED);
    this.#lapsed.set(idPrefix + number, true);
    if (stableId !== undefined) this.#lapsed.set(stableId, true);
  }

  noteTimedOut({ number, stableId }: Delivery, onLateAnswer: () => void): void {
    this.#timedOut ??= new BoundedMap(MAX_TIMED_OUT);
    this.#timedOut.set(this.#context.idPrefix + number, onLateAnswer);
    if (stableId !== undefined) this.#timedOut.set(stableId, onLateAnswer);
  }

  /** Call for an ACK or NACK that matches no delivery. If its delivery timed out, the worker is slow but alive. */
  noteUnmatched(id: string | undefined): void {
    if (id !== undefined) this.#timedOut?.get(id)?.();
  }

  /** Whether any subscription has stopped acknowledging its deliveries. */
  anyOverdue(): boolean {
    const now = this.#context.services.clock.elapsed();
    return [...this.ackMonitors].some((monitor) => monitor.isOverdue(now));
  }

  hasLapsed(id: string | undefined): boolean {
    return id !== undefined && this.#lapsed?.has(id) === true;
  }

  /** Returns undefined for a delivery that has timed out, was answered already, or belongs to another connection. */
  find(id: string | undefined): Delivery | undefined {
    const { idPrefix, services, client } = this.#context;
    if (!id?.startsWith(idPrefix)) return id === undefined ? undefined : this.#byStableId?.get(id);
    const digits = id.slice(idPrefix.length);
    if (!/^[1-9]\d*$/.test(digits)) return undefined;
    const number = Number(digits);
    const delivery = this.#unanswered.get(number);
    const overtakenOn = delivery ? undefined : this.#overtaken.get(number);
    if (overtakenOn) {
      // The client answers a delivery that a later ACK has already settled. That happens when concurrent workers share
      // an ack:client subscription, and so acknowledge each other's unfinished work.
      this.#overtaken.delete(number);
      services.telemetry.warn("acks out of order", client, overtakenOn);
    }
    return delivery;
  }

  /** Notes that the answer to a later delivery settled this one. */
  noteOvertaken({ number, subscription }: Delivery): void {
    this.#overtaken.set(number, subscription.destination.text);
  }

  close(): void {
    this.#cancelSweep?.();
  }

  #sweep(): void {
    const { clock } = this.#context.services;
    const now = clock.elapsed();
    for (const delivery of this.#unanswered.values()) delivery.subscription.expireIfOverdue(delivery, now);
    this.#cancelSweep = this.#unanswered.size > 0 ? clock.after(SWEEP_INTERVAL_MS, () => this.#sweep()) : undefined;
  }
}
