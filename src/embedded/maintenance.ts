import type { Cancel, Clock } from "../broker/clock.ts";
import type { Committer } from "./committer.ts";

/** Retention needs no more, and a change of the system's date is noticed. */
const LONGEST_WAIT_MS = 60_000;
/** Delayed messages that fall due close together share a commit. */
const SHORTEST_WAIT_MS = 5;
const RETRY_MS = 1000;

/** Wakes the storage when a delay ends, a message expires or retention is due. */
export class Maintenance {
  readonly #committer: Committer;
  readonly #clock: Clock;
  readonly #retentionMs: number;
  readonly #onExpired: (channel: string, count: number) => void;
  #dueAt = Number.POSITIVE_INFINITY;
  #cancel: Cancel | undefined;
  #stopped = false;

  /** A retention of 0 is for ever. */
  constructor(
    committer: Committer,
    clock: Clock,
    retentionMs: number,
    onExpired: (channel: string, count: number) => void,
  ) {
    this.#committer = committer;
    this.#clock = clock;
    this.#retentionMs = retentionMs || Number.POSITIVE_INFINITY;
    this.#onExpired = onExpired;
    void this.#run();
  }

  wakeBy(time: number): void {
    if (time >= this.#dueAt || this.#stopped) return;
    const now = this.#clock.now();
    const waitMs = Math.min(Math.max(time - now, SHORTEST_WAIT_MS), LONGEST_WAIT_MS);
    if (now + waitMs >= this.#dueAt) return;
    this.#cancel?.();
    this.#dueAt = now + waitMs;
    this.#cancel = this.#clock.after(waitMs, () => void this.#run());
  }

  stop(): void {
    this.#stopped = true;
    this.#cancel?.();
  }

  async #run(): Promise<void> {
    this.#cancel?.();
    this.#dueAt = Number.POSITIVE_INFINITY;
    const outcome = await this.#committer
      .run(() => ({ kind: "maintain", storedBefore: Math.max(0, this.#clock.now() - this.#retentionMs) }))
      .catch(() => undefined);
    for (const [channel, count] of outcome?.expired ?? []) this.#onExpired(channel, count);
    const now = this.#clock.now();
    const nextDueAt = outcome?.nextDueAt ?? now + RETRY_MS;
    // A long job goes on at once, with its next slice.
    if (outcome?.finished === false && !this.#stopped) void this.#run();
    else this.wakeBy(Math.min(nextDueAt, now + LONGEST_WAIT_MS));
  }
}
