import { type EventReceive, Subscribe_EventsStoreType as Start } from "../../../../gen/kubemq_pb.ts";
import type { StoreStart } from "../../../broker/broker.ts";
import type { Clock } from "../../../broker/clock.ts";
import { NANOSECONDS_PER_MS } from "../../protocol.ts";
import type { SubscribeRequest } from "./resuming-stream.ts";

/** KubeMQ starts a little after the time that it is given, so we ask for this much earlier and skip the excess. */
const TIME_MARGIN = 1000n * NANOSECONDS_PER_MS;
/** KubeMQ deletes a channel only after minutes without a subscriber, so after a shorter pause sequences still hold. */
const SAME_CHANNEL_MS = 30_000;

type WireStart = Pick<SubscribeRequest, "EventsStoreTypeData" | "EventsStoreTypeValue">;

/** Where a store subscription stands: what to ask KubeMQ for, and what to make of each event that comes. */
export class StorePosition {
  /** A group's member sees only some of a channel's events, from the group's cursor on, so gaps are normal. */
  readonly #grouped: boolean;
  readonly #clock: Clock;
  #start: StoreStart;
  #pinned: StoreStart | undefined;
  #last: { sequence: bigint; timestamp: bigint } | undefined;
  #pausedAt = Number.NEGATIVE_INFINITY;
  #mayJump = false;

  constructor(start: StoreStart, grouped: boolean, clock: Clock) {
    this.#clock = clock;
    this.#start = start;
    this.#grouped = grouped;
  }

  /** Reopening from "new" or "last" after an outage would miss events, so a reopened stream starts from `time`. */
  pin(time: number): void {
    const start = this.#start;
    if (start.from === "new" || start.from === "last" || (start.from === "sequence" && start.orNew)) {
      this.#pinned = { from: "time", time };
    }
  }

  /** Call when we end the stream ourselves. A stream that opens soon afterwards can then resume by sequence. */
  pause(): void {
    this.#pausedAt = this.#clock.elapsed();
  }

  request(): WireStart {
    const last = this.#last;
    this.#mayJump = this.#clock.elapsed() - this.#pausedAt < SAME_CHANNEL_MS;
    this.#pausedAt = Number.NEGATIVE_INFINITY;
    // After an outage KubeMQ may have recreated the channel, with sequences from 1 again. So only a time is safe then.
    if (last && this.#mayJump) return startAt(Start.StartAtSequence, last.sequence + 1n);
    if (last) return startAt(Start.StartAtTime, last.timestamp - TIME_MARGIN);

    this.#start = this.#pinned ?? this.#start;
    const start = this.#start;
    switch (start.from) {
      case "sequence":
        return startAt(Start.StartAtSequence, BigInt(start.sequence));
      case "time":
        return startAt(Start.StartAtTime, nanoseconds(start.time) - (this.#grouped ? 0n : TIME_MARGIN));
      default:
        return { EventsStoreTypeData: NAMED_STARTS[start.from] };
    }
  }

  /** True while no event has reached the sequence that the subscription starts from. */
  get waitsForSequence(): boolean {
    return !this.#last && this.#start.from === "sequence";
  }

  /** "gap" means that KubeMQ has dropped events before this one. */
  judge({ Sequence: sequence, Timestamp: timestamp }: EventReceive): "next" | "skip" | "gap" {
    const last = this.#last;
    if (!last) return this.#grouped || this.#reachesStart(sequence, timestamp) ? "next" : "skip";
    if (sequence <= last.sequence) return timestamp > last.timestamp ? "next" : "skip";
    // If the stream has just been opened at the next sequence, KubeMQ no longer has the missing events.
    return sequence === last.sequence + 1n || this.#mayJump || this.#grouped ? "next" : "gap";
  }

  advance({ Sequence: sequence, Timestamp: timestamp }: EventReceive): void {
    this.#last = { sequence, timestamp };
    this.#mayJump = false;
  }

  /** Given a start that lies in the future, KubeMQ sends new events at once, so we skip those before the start. */
  #reachesStart(sequence: bigint, timestamp: bigint): boolean {
    const start = this.#start;
    if (start.from === "sequence") return start.orNew === true || sequence >= start.sequence;
    return start.from !== "time" || timestamp >= nanoseconds(start.time);
  }
}

const NAMED_STARTS = { new: Start.StartNewOnly, first: Start.StartFromFirst, last: Start.StartFromLast } as const;
const LARGEST_VALUE = 2n ** 63n - 1n;

function nanoseconds(time: number): bigint {
  return BigInt(Math.ceil(time)) * NANOSECONDS_PER_MS;
}

/** KubeMQ refuses a value of 0. */
function startAt(type: Start, value: bigint): WireStart {
  if (value <= 0n) return { EventsStoreTypeData: Start.StartFromFirst };
  return { EventsStoreTypeData: type, EventsStoreTypeValue: value > LARGEST_VALUE ? LARGEST_VALUE : value };
}
