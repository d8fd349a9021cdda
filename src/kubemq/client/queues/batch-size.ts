import type { QueueMessage } from "../../../../gen/kubemq_pb.ts";
import type { Clock } from "../../../broker/clock.ts";
import { NANOSECONDS_PER_MS } from "../../protocol.ts";
import { wireSizeOf } from "../wire.ts";
import type { BacklogPoller } from "./backlog-poller.ts";

const MAX_MESSAGES = 1024;
/** The size to aim at for a reply, going by the previous batch's largest message. KubeMQ never splits a reply. */
const TARGET_BYTES = 4 * 1024 * 1024;
const MAX_POLLS_SKIPPED = 8;
/** If the queue's depth is unknown, a Get asks for this share of the late messages that have come in a row. */
const GUESS_SHARE = 1 / 4;
/**
 * A message is late, which suggests a backlog, if it arrives this much older than the youngest message did. Ages are
 * compared with each other because KubeMQ's clock may differ from ours.
 */
const LATE_MS = 50;
const MAX_CLOCK_SKEW_MS = 1000;

/**
 * Chooses how many messages a Get asks for. KubeMQ answers only when the Get is full or a second has passed, so asking
 * for more than the queue has costs that second. A Get therefore asks for one, unless a backlog is known.
 */
export class BatchSize {
  readonly #poller: BacklogPoller;
  readonly #channel: string;
  readonly #clock: Clock;
  /** At the start and after a lost stream, KubeMQ may have returned messages, and one Get must take them all. */
  #reclaim: "due" | "tried" | "done" = "due";
  /** How many messages we have put back. KubeMQ tends to give those to a single Get too. */
  #putBack = 0;
  #backlog = 0;
  #mayBeMore = false;
  /** The number of late messages in a row that no poll of the backlog had predicted. */
  #streak = 0;
  #leastAgeMs = MAX_CLOCK_SKEW_MS;
  #ceiling = 1;
  #pollsToSkip = 0;
  #skipAfterEmptyPoll = 0;

  constructor(poller: BacklogPoller, channel: string, clock: Clock) {
    this.#clock = clock;
    this.#poller = poller;
    this.#channel = channel;
  }

  /** `held` is the number of messages that we have fetched and not settled. `singly` asks for just one. */
  async choose(credit: number, held: number, singly: boolean): Promise<number> {
    const count = singly ? 1 : await this.#estimate(credit, held);
    return Math.max(count, Math.min(this.#putBack, credit, this.#ceiling));
  }

  /** True if messages that we put back have yet to come again, and a Get may ask for more than one. */
  get expectsMore(): boolean {
    return this.#putBack > 0 && this.#ceiling > 1;
  }

  notePutBack(count: number): void {
    this.#putBack += count;
  }

  async #estimate(credit: number, held: number): Promise<number> {
    if (this.#reclaim === "due" && credit > 1) {
      const backlogs = await this.#poller.of(this.#channel, true);
      if (backlogs) this.#reclaim = "tried";
      return Math.max(Math.min(credit, backlogs?.returned ?? 0), 1);
    }
    const most = Math.min(credit, this.#ceiling);
    if (most === 1 || this.#backlog >= most) return most;
    if (!this.#mayBeMore || this.#pollsToSkip-- > 0) return 1;

    const guess = Math.floor(this.#streak * GUESS_SHARE);
    // Guessing too high costs a second, which is worse than a slow poll, so the poll is urgent if we would guess.
    const depth = (await this.#poller.of(this.#channel, guess > 1))?.depth;
    if (depth === undefined) return Math.max(Math.min(most, this.#backlog || guess), 1);
    this.#backlog = Math.max(depth - held, 0);
    this.#streak = 0;
    const wasted = this.#backlog === 0;
    this.#pollsToSkip = wasted ? this.#skipAfterEmptyPoll : 0;
    this.#skipAfterEmptyPoll = wasted ? Math.min(2 * this.#skipAfterEmptyPoll + 1, MAX_POLLS_SKIPPED) : 0;
    return Math.max(Math.min(most, this.#backlog), 1);
  }

  /** Records a Get's result. A false `mayBeMore` means that the Get had to wait, so the queue was empty. */
  note(asked: number, messages: QueueMessage[], mayBeMore: boolean): void {
    const full = messages.length === asked;
    this.#reclaim = "done";
    const foretold = this.#backlog > 0;
    const last = messages.at(-1);
    this.#backlog = full ? Math.max(this.#backlog - asked, 0) : 0;
    this.#putBack = full ? Math.max(this.#putBack - asked, 0) : 0;
    this.#mayBeMore = full && (asked > 1 || mayBeMore);
    this.#streak = last && this.#isLate(last) && full && !foretold ? this.#streak + asked : 0;
    if (!last) return;
    const largest = messages.reduce((most, message) => Math.max(most, wireSizeOf(message)), 1);
    this.#ceiling = Math.min(Math.ceil(TARGET_BYTES / largest), MAX_MESSAGES, this.#ceiling * 64);
  }

  /** A stream was lost. The cause may be a reply that was too large, so batches start again from one message. */
  noteFailure(): void {
    if (this.#reclaim === "done") this.#reclaim = "due";
    this.#backlog = 0;
    this.#streak = 0;
    this.#ceiling = 1;
  }

  #isLate({ Attributes }: QueueMessage): boolean {
    const ageMs = this.#clock.now() - Number((Attributes?.Timestamp ?? 0n) / NANOSECONDS_PER_MS);
    // Without the lower bound, one jump of either clock would make every later message look late.
    this.#leastAgeMs = Math.max(Math.min(this.#leastAgeMs, ageMs), -MAX_CLOCK_SKEW_MS);
    return ageMs - this.#leastAgeMs > LATE_MS;
  }
}
