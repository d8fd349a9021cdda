import type { Lease } from "../../../broker/broker.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import type { Verdict } from "../../../broker/queues/disposition.ts";
import type { WriteTracker } from "../../output/chunk.ts";
import type { UnsettledDelivery } from "./deliveries.ts";

/** The subscription that made it. */
export interface DeliveryOwner {
  written(delivery: Delivery, taken: boolean): void;
  answer(delivery: Delivery, verdict: Verdict): Confirmation[];
  expireIfOverdue(delivery: Delivery, now: number): void;
  covered(delivery: Delivery): Delivery[];
  /** It has joined its first transaction, or left its last. */
  transactionsChanged(delivery: Delivery): void;
  conclude(delivery: Delivery, verdict: Verdict): void;
}

/** One delivery of a queue message to a STOMP client. */
export class Delivery implements WriteTracker, UnsettledDelivery {
  readonly lease: Lease;
  readonly stableId: string | undefined;
  number = 0;
  state: UnsettledDelivery["state"] = "open";
  /** How many have an answer for it. */
  transactions = 0;
  /** The time to answer runs from when the socket took the frame. */
  takenAt = Number.POSITIVE_INFINITY;
  readonly #owner: DeliveryOwner;

  constructor(owner: DeliveryOwner, lease: Lease, stableId: string | undefined) {
    this.#owner = owner;
    this.lease = lease;
    this.stableId = stableId;
  }

  written(taken: boolean): void {
    this.#owner.written(this, taken);
  }

  answer(verdict: Verdict): Confirmation[] {
    return this.#owner.answer(this, verdict);
  }

  expireIfOverdue(now: number): void {
    this.#owner.expireIfOverdue(this, now);
  }

  covered(): Delivery[] {
    return this.#owner.covered(this);
  }

  joinTransaction(): void {
    if (this.transactions++ === 0) this.#owner.transactionsChanged(this);
  }

  leaveTransaction(): void {
    if (--this.transactions === 0 && this.state === "open") this.#owner.transactionsChanged(this);
  }

  take(verdict: Verdict): Lease {
    this.#owner.conclude(this, verdict);
    return this.lease;
  }
}
