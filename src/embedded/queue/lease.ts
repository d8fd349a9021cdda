import type { Lease } from "../../broker/broker.ts";
import { inHostOf } from "../../broker/channel.ts";
import type { QueuePolicy } from "../../broker/message.ts";
import type { Death } from "../../broker/queues/dead-letters.ts";
import {
  type DeliveryFailure,
  type DeliveryHistory,
  dispositionAfter,
  FAILED,
} from "../../broker/queues/disposition.ts";
import type { Settlements } from "../commit/settlements.ts";
import type { Entry } from "../records.ts";
import type { Consumer } from "./consumers.ts";
import type { HeldGroup } from "./groups.ts";
import type { Queue } from "./queue.ts";

/** How a lease ends: its entry is done with, is sent elsewhere, becomes a retry, or takes its old place. */
export type LeaseEnding = "done" | "moved" | "retry" | "old place";

/** Copies what it needs of its entry, so that the entry's body can be freed while the delivery is in flight. */
export class QueueLease implements Lease, DeliveryHistory {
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
  readonly queue: Queue;
  isOpen = true;

  constructor(queue: Queue, entry: Entry, consumer: Consumer, heldGroup: HeldGroup | undefined) {
    this.queue = queue;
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

  ack(unit?: Settlements): Promise<void> {
    return this.#end("done", unit, (settlements) => settlements.addTo("remove", this));
  }

  nack(failure: DeliveryFailure = FAILED, unit?: Settlements): Promise<void> {
    const { isDiscarded, settings, broker } = this.queue;
    if (isDiscarded) return this.ack(unit);
    const disposition = dispositionAfter(failure, this, settings, broker.clock.now());
    if (disposition.kind === "dead") return this.moveTo(disposition.to, disposition.death, unit);
    const { channel, sequence, group } = this;
    return this.#end(disposition.retryAt === undefined ? "old place" : "retry", unit, ({ list }) =>
      list.push({ ...disposition, kind: "defer", channel, sequence, group }),
    );
  }

  release(): Promise<void> {
    if (this.queue.isDiscarded) return this.ack();
    return this.#end("old place", undefined, (settlements) => settlements.addTo("release", this));
  }

  moveTo(name: string, death?: Death, unit?: Settlements): Promise<void> {
    const { channel, sequence } = this;
    const to = inHostOf(channel, name);
    return this.#end("moved", unit, ({ list }) => list.push({ kind: "move", channel, sequence, to, death }));
  }

  /** With no `unit`, the ending goes into the next batch by itself. */
  #end(ending: LeaseEnding, unit: Settlements | undefined, record: (settlements: Settlements) => void): Promise<void> {
    const { queue } = this;
    if (queue.voided) return queue.voided;
    if (!this.isOpen) throw new Error("a lease was ended twice");
    this.isOpen = false;
    const settlements = unit ?? queue.broker.committer.settlements;
    // The ending is recorded first, because a queue whose last lease has ended records that it holds nothing.
    record(settlements);
    queue.ended(this, ending, settlements, unit !== undefined);
    return settlements.confirmed.promise;
  }
}
