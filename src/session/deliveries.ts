import type { Cancel } from "../broker/clock.ts";
import type { Link } from "./link.ts";
import type { Delivery, QueueSubscription } from "./subscriptions/queue.ts";

const SWEEP_INTERVAL_MS = 1000;
/** How many deliveries settled by a later one's ACK are remembered. */
const MAX_OVERTAKEN = 256;

/** A connection's queue deliveries that wait for an ACK or NACK, by the number in their id. */
export class Deliveries {
  readonly #link: Link;
  readonly #waiting = new Map<number, Delivery>();
  readonly #overtaken = new Map<number, QueueSubscription>();
  #cancelSweep: Cancel | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  get size(): number {
    return this.#waiting.size;
  }

  add(delivery: Delivery): void {
    this.#waiting.set(delivery.number, delivery);
    this.#cancelSweep ??= this.#link.services.clock.after(SWEEP_INTERVAL_MS, () => this.#sweep());
  }

  remove(delivery: Delivery): void {
    this.#waiting.delete(delivery.number);
  }

  /** An id that is late, repeated or from another connection finds nothing. */
  find(id: string | undefined): Delivery | undefined {
    const { messageIdPrefix, services, client } = this.#link;
    if (!id?.startsWith(messageIdPrefix)) return undefined;
    const digits = id.slice(messageIdPrefix.length);
    if (!/^[1-9]\d*$/.test(digits)) return undefined;
    const number = Number(digits);
    const delivery = this.#waiting.get(number);
    const overtakenOn = delivery ? undefined : this.#overtaken.get(number);
    if (overtakenOn) {
      // The sign of concurrent workers on ack:client, which acknowledge each other's unfinished work.
      this.#overtaken.delete(number);
      services.telemetry.warn("acks out of order", client, overtakenOn.destination.text);
    }
    return delivery;
  }

  /** Notes that the answer to a later delivery settled this one. */
  noteOvertaken(delivery: Delivery): void {
    this.#overtaken.set(delivery.number, delivery.subscription);
    if (this.#overtaken.size > MAX_OVERTAKEN) this.#overtaken.delete(this.#overtaken.keys().next().value as number);
  }

  close(): void {
    this.#cancelSweep?.();
  }

  #sweep(): void {
    const { clock } = this.#link.services;
    const now = clock.elapsed();
    for (const delivery of this.#waiting.values()) delivery.subscription.expireIfOverdue(delivery, now);
    this.#cancelSweep = this.#waiting.size > 0 ? clock.after(SWEEP_INTERVAL_MS, () => this.#sweep()) : undefined;
  }
}
