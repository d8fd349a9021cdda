import { type EventReceive, Subscribe_EventsStoreType as Start } from "../../../../gen/kubemq_pb.ts";
import type { StoreStart } from "../../../broker/broker.ts";
import type { Clock } from "../../../broker/clock.ts";
import { NANOSECONDS_PER_MS } from "../../protocol.ts";
import type { SubscribeRequest } from "./resuming-stream.ts";

/** KubeMQ turns a time into an age and back, and so starts a little late. We ask for earlier, and skip. */
const TIME_MARGIN = 1000n * NANOSECONDS_PER_MS;
/** KubeMQ deletes a channel only after whole minutes without a subscriber. */
const SAME_CHANNEL_MS = 30_000;

type WireStart = Pick<SubscribeRequest, "EventsStoreTypeData" | "EventsStoreTypeValue">;

/** Where a store subscription stands: what to ask KubeMQ for, and what to make of each event that comes. */
export class StorePosition {
  /** A group's members each see part of a channel, from wherever the group's cursor stands. */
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

  /** "New" and "last" would mean something else after an outage, so once they are in force they become a time. */
  pin(time: number): void {
    const start = this.#start;
    if (start.from === "new" || start.from === "last" || (start.from === "sequence" && start.orNew)) {
      this.#pinned = { from: "time", time };
    }
  }

  /** Says that we are ending the stream ourselves, so the next one will find the same channel. */
  pause(): void {
    this.#pausedAt = this.#clock.elapsed();
  }

  request(): WireStart {
    const last = this.#last;
    this.#mayJump = this.#clock.elapsed() - this.#pausedAt < SAME_CHANNEL_MS;
    this.#pausedAt = Number.NEGATIVE_INFINITY;
    // A channel that KubeMQ has made anew counts from 1 again. A sequence would miss its events; a time finds them.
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

  /** Whether the events that are skipped are new ones, before a first sequence that lies ahead. */
  get waitsForSequence(): boolean {
    return !this.#last && this.#start.from === "sequence";
  }

  /** "gap" means that KubeMQ has dropped events before this one. */
  judge({ Sequence: sequence, Timestamp: timestamp }: EventReceive): "next" | "skip" | "gap" {
    const last = this.#last;
    if (!last) return this.#grouped || this.#reachesStart(sequence, timestamp) ? "next" : "skip";
    if (sequence <= last.sequence) return timestamp > last.timestamp ? "next" : "skip";
    // When we have just asked for the next by its number, what is missing is no longer kept.
    return sequence === last.sequence + 1n || this.#mayJump || this.#grouped ? "next" : "gap";
  }

  advance({ Sequence: sequence, Timestamp: timestamp }: EventReceive): void {
    this.#last = { sequence, timestamp };
    this.#mayJump = false;
  }

  /** KubeMQ does not wait for a sequence or a time that lies ahead. */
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
