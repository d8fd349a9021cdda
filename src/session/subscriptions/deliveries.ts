import type { Cancel } from "../../broker/clock.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import type { Setback } from "../../broker/fate.ts";
import type { Subscriber } from "./subscription.ts";

const SWEEP_INTERVAL_MS = 1000;
/** How many deliveries settled by a later one's ACK are remembered. */
const MAX_OVERTAKEN = 256;

export type Verdict = "ack" | Setback;

/** A queue delivery that waits for an ACK or NACK. */
export interface Unanswered {
  /** The number in its id. */
  readonly number: number;
  /** Carries out the client's ACK or NACK. */
  answer(verdict: Verdict): Confirmation[];
  expireIfOverdue(now: number): void;
}

/** A connection's unanswered deliveries, by their ids. */
export class Deliveries {
  readonly #subscriber: Subscriber;
  readonly #waiting = new Map<number, Unanswered>();
  /** Their destinations. */
  readonly #overtaken = new Map<number, string>();
  #cancelSweep: Cancel | undefined;

  constructor(subscriber: Subscriber) {
    this.#subscriber = subscriber;
  }

  get size(): number {
    return this.#waiting.size;
  }

  add(delivery: Unanswered): void {
    this.#waiting.set(delivery.number, delivery);
    this.#cancelSweep ??= this.#subscriber.services.clock.after(SWEEP_INTERVAL_MS, () => this.#sweep());
  }

  remove(delivery: Unanswered): void {
    this.#waiting.delete(delivery.number);
  }

  /** An id that is late, repeated or from another connection finds nothing. */
  find(id: string | undefined): Unanswered | undefined {
    const { output, services, client } = this.#subscriber;
    if (!id?.startsWith(output.idPrefix)) return undefined;
    const digits = id.slice(output.idPrefix.length);
    if (!/^[1-9]\d*$/.test(digits)) return undefined;
    const number = Number(digits);
    const delivery = this.#waiting.get(number);
    const overtakenOn = delivery ? undefined : this.#overtaken.get(number);
    if (overtakenOn) {
      // The sign of concurrent workers on ack:client, which acknowledge each other's unfinished work.
      this.#overtaken.delete(number);
      services.telemetry.warn("acks out of order", client, overtakenOn);
    }
    return delivery;
  }

  /** Notes that the answer to a later delivery settled this one. */
  noteOvertaken(delivery: Unanswered, destination: string): void {
    this.#overtaken.set(delivery.number, destination);
    if (this.#overtaken.size > MAX_OVERTAKEN) this.#overtaken.delete(this.#overtaken.keys().next().value as number);
  }

  close(): void {
    this.#cancelSweep?.();
  }

  #sweep(): void {
    const { clock } = this.#subscriber.services;
    const now = clock.elapsed();
    for (const delivery of this.#waiting.values()) delivery.expireIfOverdue(now);
    this.#cancelSweep = this.#waiting.size > 0 ? clock.after(SWEEP_INTERVAL_MS, () => this.#sweep()) : undefined;
  }
}
