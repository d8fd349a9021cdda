import type { Lease } from "../../broker/broker.ts";
import type { Clock } from "../../broker/clock.ts";
import type { QueuePolicy } from "../../broker/message.ts";
import {
  type DeadLetter,
  type DeliveryFailure,
  type DeliveryHistory,
  dispositionAfter,
  FAILED,
  type Requeue,
} from "../../broker/queues/disposition.ts";
import type { QueueSettings } from "../../broker/queues/rules.ts";
import type { Committer } from "../commit/committer.ts";
import type { Settlements, SettlementWatcher } from "../commit/settlements.ts";
import type { Entry } from "../records.ts";
import type { Consumer } from "./consumers.ts";
import type { HeldGroup } from "./groups.ts";

/** How a lease ends: its entry is done with, is sent elsewhere, becomes a retry, or takes its old place. */
export type LeaseEnding = "done" | "moved" | "retry" | "old place";

export function comesBack(ending: LeaseEnding): boolean {
  return ending === "retry" || ending === "old place";
}

/** What a lease needs of its queue. */
export interface LeaseOwner {
  readonly services: { readonly committer: Committer; readonly clock: Clock };
  readonly settings: QueueSettings;
  /** Set once the claims are void: what every ending gets. */
  readonly voided: Promise<void> | undefined;
  /** The queue has been removed, so however a lease ends, its message goes. */
  readonly isDiscarded: boolean;
  /** Its holder has ended it. With `settling`, `finished` follows once that is on disk. */
  ended(lease: QueueLease, ending: LeaseEnding, settling: boolean): void;
  finished(lease: QueueLease, ending: LeaseEnding, applied: boolean): void;
}

export class QueueLease implements Lease, DeliveryHistory, SettlementWatcher {
  readonly consumer: Consumer;
  readonly heldGroup: HeldGroup | undefined;
  readonly channel: string;
  readonly sequence: number;
  readonly group: string | undefined;
  readonly isRetry: boolean;
  readonly deliveries: number;
  readonly failures: number;
  readonly reason: string | undefined;
  readonly policy: QueuePolicy;
  readonly record: number;
  readonly size: number;
  readonly #owner: LeaseOwner;
  #ending: LeaseEnding | undefined;

  constructor(owner: LeaseOwner, entry: Entry, consumer: Consumer, heldGroup: HeldGroup | undefined) {
    this.#owner = owner;
    this.consumer = consumer;
    this.heldGroup = heldGroup;
    this.channel = entry.channel;
    this.sequence = entry.sequence;
    this.group = entry.group;
    this.isRetry = entry.retryAt > 0;
    this.deliveries = entry.deliveries;
    this.failures = entry.failures;
    this.reason = entry.reason;
    this.policy = entry.policy;
    this.record = entry.record;
    this.size = entry.size;
  }

  get voided(): Promise<void> | undefined {
    return this.#owner.voided;
  }

  ack(): Promise<void> {
    if (this.#owner.voided) return this.#owner.voided;
    const settlements = this.#begin("done");
    settlements.addTo("remove", this);
    return this.#end(settlements, "done");
  }

  nack(failure: DeliveryFailure = FAILED): Promise<void> {
    const { voided, isDiscarded, settings, services } = this.#owner;
    if (isDiscarded) return this.ack();
    return voided ?? this.#carryOut(dispositionAfter(failure, this, settings, services.clock.now()));
  }

  release(): Promise<void> {
    if (this.#owner.voided || this.#owner.isDiscarded) return this.ack();
    const settlements = this.#begin("old place");
    settlements.addTo("release", this);
    return this.#end(settlements, "old place");
  }

  moveTo(to: string): Promise<void> {
    return this.#owner.voided ?? this.#carryOut({ kind: "move", to });
  }

  settled(applied: boolean): void {
    const ending = this.#ending as LeaseEnding;
    if (this.#owner.voided) return;
    this.#owner.finished(this, ending, applied);
    if (applied) return;
    this.#ending = undefined;
    void this.nack({ kind: "abandoned", oldest: false });
  }

  #carryOut(disposition: Requeue | DeadLetter | { kind: "move"; to: string; death?: undefined }): Promise<void> {
    const { channel, sequence, group } = this;
    const ending = disposition.kind !== "requeue" ? "moved" : disposition.retryAt === undefined ? "old place" : "retry";
    const settlements = this.#begin(ending);
    settlements.list.push(
      disposition.kind === "requeue"
        ? { ...disposition, kind: "defer", channel, sequence, group }
        : { kind: "move", channel, sequence, to: disposition.to, death: disposition.death },
    );
    return this.#end(settlements, ending);
  }

  #begin(ending: LeaseEnding): Settlements {
    if (this.#ending) throw new Error("a lease was ended twice");
    this.#ending = ending;
    return this.#owner.services.committer.settlements;
  }

  /** The disk is told first and the queue second, since the queue's last lease makes it idle. */
  #end(settlements: Settlements, ending: LeaseEnding): Promise<void> {
    const settling = comesBack(ending) || this.group !== undefined || this.#owner.services.committer.isInUnit;
    if (settling) settlements.watchers.push(this);
    this.#owner.ended(this, ending, settling);
    return settlements.confirmed.promise;
  }
}
