import type { Lease } from "../../broker/broker.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import type { Verdict } from "../../broker/fate.ts";
import type { Tracker } from "../output/chunk.ts";
import type { Unanswered } from "./deliveries.ts";

/** The subscription that made it. */
export interface Deliverer {
  written(delivery: Delivery, taken: boolean): void;
  answer(delivery: Delivery, verdict: Verdict): Confirmation[];
  expireIfOverdue(delivery: Delivery, now: number): void;
  covered(delivery: Delivery): Delivery[];
  /** The first transaction has taken hold of it, or the last has let go. */
  heldChanged(delivery: Delivery): void;
  conclude(delivery: Delivery, verdict: Verdict): void;
}

/** One delivery of a queue message to a STOMP client. */
export class Delivery implements Tracker, Unanswered {
  readonly lease: Lease;
  readonly stableId: string | undefined;
  number = 0;
  state: Unanswered["state"] = "open";
  /** By how many transactions. */
  holds = 0;
  /** The time to answer runs from when the socket took the frame. */
  takenAt = Number.POSITIVE_INFINITY;
  readonly #deliverer: Deliverer;

  constructor(deliverer: Deliverer, lease: Lease, stableId: string | undefined) {
    this.#deliverer = deliverer;
    this.lease = lease;
    this.stableId = stableId;
  }

  settled(taken: boolean): void {
    this.#deliverer.written(this, taken);
  }

  answer(verdict: Verdict): Confirmation[] {
    return this.#deliverer.answer(this, verdict);
  }

  expireIfOverdue(now: number): void {
    this.#deliverer.expireIfOverdue(this, now);
  }

  covered(): Delivery[] {
    return this.#deliverer.covered(this);
  }

  hold(): void {
    if (this.holds++ === 0) this.#deliverer.heldChanged(this);
  }

  letGo(): void {
    if (--this.holds === 0 && this.state === "open") this.#deliverer.heldChanged(this);
  }

  take(verdict: Verdict): Lease {
    this.#deliverer.conclude(this, verdict);
    return this.lease;
  }
}
