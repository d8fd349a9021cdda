import type { Lease } from "../../broker/broker.ts";
import type { Clock } from "../../broker/clock.ts";
import { type DeadLetter, FAILED, fateAfter, type History, type Return, type Setback } from "../../broker/fate.ts";
import type { QueuePolicy } from "../../broker/message.ts";
import type { QueueSettings } from "../../broker/queue-rules.ts";
import type { Committer } from "../committer.ts";
import type { Entry } from "../records.ts";
import type { Settlements, Watcher } from "../settlements.ts";
import type { Consumer } from "./consumers.ts";
import type { HeldGroup } from "./groups.ts";

/** How a lease ends: its entry is done with, is sent elsewhere, becomes a retry, or takes its old place. */
export type Ending = "done" | "moved" | "retry" | "returned";

export function comesBack(ending: Ending): boolean {
  return ending === "retry" || ending === "returned";
}

/** What a lease needs of its queue. */
export interface Lessor {
  readonly services: { readonly committer: Committer; readonly clock: Clock };
  readonly settings: QueueSettings;
  /** Set once the claims are void: what every ending gets. */
  readonly voided: Promise<void> | undefined;
  /** The queue has been removed, so however a lease ends, its message goes. */
  readonly isDiscarded: boolean;
  /** Its holder has ended it. With `settling`, `finished` follows once that is on disk. */
  ended(lease: QueueLease, ending: Ending, settling: boolean): void;
  finished(lease: QueueLease, ending: Ending, applied: boolean): void;
}

export class QueueLease implements Lease, History, Watcher {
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
  readonly #lessor: Lessor;
  #ending: Ending | undefined;

  constructor(lessor: Lessor, entry: Entry, consumer: Consumer, heldGroup: HeldGroup | undefined) {
    this.#lessor = lessor;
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
    return this.#lessor.voided;
  }

  ack(): Promise<void> {
    if (this.#lessor.voided) return this.#lessor.voided;
    const settlements = this.#begin("done");
    settlements.addTo("remove", this);
    return this.#end(settlements, "done");
  }

  nack(setback: Setback = FAILED): Promise<void> {
    const { voided, isDiscarded, settings, services } = this.#lessor;
    if (isDiscarded) return this.ack();
    return voided ?? this.#carryOut(fateAfter(setback, this, settings, services.clock.now()));
  }

  release(): Promise<void> {
    if (this.#lessor.voided || this.#lessor.isDiscarded) return this.ack();
    const settlements = this.#begin("returned");
    settlements.addTo("release", this);
    return this.#end(settlements, "returned");
  }

  moveTo(to: string): Promise<void> {
    return this.#lessor.voided ?? this.#carryOut({ kind: "move", to });
  }

  settled(applied: boolean): void {
    const ending = this.#ending as Ending;
    if (this.#lessor.voided) return;
    this.#lessor.finished(this, ending, applied);
    if (applied) return;
    this.#ending = undefined;
    void this.nack({ kind: "abandoned", oldest: false });
  }

  #carryOut(fate: Return | DeadLetter | { kind: "move"; to: string; death?: undefined }): Promise<void> {
    const { channel, sequence, group } = this;
    const ending = fate.kind !== "return" ? "moved" : fate.retryAt === undefined ? "returned" : "retry";
    const settlements = this.#begin(ending);
    settlements.list.push(
      fate.kind === "return"
        ? { ...fate, kind: "defer", channel, sequence, group }
        : { kind: "move", channel, sequence, to: fate.to, death: fate.death },
    );
    return this.#end(settlements, ending);
  }

  #begin(ending: Ending): Settlements {
    if (this.#ending) throw new Error("a lease was ended twice");
    this.#ending = ending;
    return this.#lessor.services.committer.settlements;
  }

  /** The disk is told first and the queue second, since the queue's last lease makes it idle. */
  #end(settlements: Settlements, ending: Ending): Promise<void> {
    const settling = comesBack(ending) || this.group !== undefined || this.#lessor.services.committer.isInUnit;
    if (settling) settlements.watchers.push(this);
    this.#lessor.ended(this, ending, settling);
    return settlements.confirmed.promise;
  }
}
