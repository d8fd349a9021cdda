import { localNameOf } from "../../broker/channel.ts";
import type { Clock } from "../../broker/clock.ts";
import { ConnectionTraffic, type SubscriptionStatus } from "../../broker/management/connections.ts";
import type { Pattern } from "../../broker/message.ts";
import { AckMonitor } from "../../broker/queues/ack-monitor.ts";
import type { Reporter } from "./options.ts";

/** A subscription, or the reader of a queue, as an operator sees it. */
export type SubscriptionRow = { -readonly [Key in keyof SubscriptionStatus]: SubscriptionStatus[Key] };

/** Why deliveries are no longer unsettled. "returned" means that their stream ended and they went back to the queue. */
export type DeliveryEnding = "answered" | "timed out" | "returned";

/** Counts one connection's traffic, for its own row and for the server's totals. */
export class PeerTraffic extends ConnectionTraffic {
  readonly rows = new Set<SubscriptionRow>();
  bytesIn = 0;
  unsettled = 0;
  readonly #totals: Reporter["counters"]["grpc"];
  readonly #clock: Clock;
  readonly #answers = new AckMonitor();
  #listed = 0;

  constructor(totals: Reporter["counters"]["grpc"], clock: Clock) {
    super();
    this.#totals = totals;
    this.#clock = clock;
  }

  get isNotAcknowledging(): boolean {
    return this.#answers.isOverdue(this.#clock.elapsed());
  }

  /** Adds a subscription to those that an operator sees. To remove it, delete the returned row from `rows`. */
  list(pattern: Pattern, channel: string): SubscriptionRow {
    const id = String(++this.#listed);
    const row = { id, destination: localNameOf(channel), pattern, channel, ack: "auto", unsettled: 0, dropped: 0 };
    this.rows.add(row);
    return row;
  }

  countIn(): void {
    this.messagesIn++;
    this.#totals.sent++;
  }

  countOut(count = 1): void {
    this.messagesOut += count;
    this.#totals.delivered += count;
  }

  countSettled(count: number): void {
    this.#totals.settled += count;
  }

  /** Counts deliveries that wait for an ACK or a NACK. The client has `patienceMs` to answer. */
  countHeld(count: number, patienceMs: number): void {
    this.countOut(count);
    this.unsettled += count;
    this.#answers.delivered(this.#clock.elapsed(), patienceMs);
  }

  countEnded(count: number, ending: DeliveryEnding): void {
    this.unsettled -= count;
    if (ending === "answered") {
      this.countSettled(count);
      this.noteAnswer();
    } else if (ending === "timed out") this.ackTimeouts += count;
    else if (this.unsettled === 0) this.#answers.excuse();
  }

  /**
   * Notes that the client has answered a delivery, even if too late. `moreMs` is any extra time that it has asked for.
   */
  noteAnswer(moreMs?: number): void {
    const now = this.#clock.elapsed();
    this.#answers.answered(now, this.unsettled > 0);
    if (moreMs) this.#answers.delivered(now, moreMs);
  }
}
