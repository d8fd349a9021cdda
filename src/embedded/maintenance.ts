import { Alarm, type Clock } from "../broker/clock.ts";
import type { Committer } from "./committer.ts";

/** Retention needs no more, and a change of the system's date is noticed. */
const LONGEST_WAIT_MS = 60_000;
/** Delayed messages that fall due close together share a commit. */
const SHORTEST_WAIT_MS = 5;
const RETRY_MS = 1000;

/** Wakes the storage when a delay or the wait for a retry ends, a message expires or retention is due. */
export class Maintenance {
  readonly #committer: Committer;
  readonly #clock: Clock;
  readonly #retentionMs: number;
  readonly #alarm: Alarm;
  #running = false;
  #stopped = false;

  /** A retention of 0 is for ever. */
  constructor(committer: Committer, clock: Clock, retentionMs: number) {
    this.#committer = committer;
    this.#clock = clock;
    this.#retentionMs = retentionMs || Number.POSITIVE_INFINITY;
    this.#alarm = new Alarm(clock, () => void this.#run());
    void this.#run();
  }

  wakeBy(time: number): void {
    if (this.#stopped) return;
    this.#alarm.setWithin(Math.min(Math.max(time - this.#clock.now(), SHORTEST_WAIT_MS), LONGEST_WAIT_MS));
  }

  stop(): void {
    this.#stopped = true;
    this.#alarm.cancel();
  }

  async #run(): Promise<void> {
    if (this.#running) return;
    this.#running = true;
    const outcome = await this.#committer
      .run(() => ({ kind: "maintain", storedBefore: Math.max(0, this.#clock.now() - this.#retentionMs) }))
      .catch(() => undefined);
    this.#running = false;
    // A long job goes on at once, with its next slice.
    if (outcome?.finished === false && !this.#stopped) void this.#run();
    else this.wakeBy(outcome?.nextDueAt ?? this.#clock.now() + RETRY_MS);
  }
}
