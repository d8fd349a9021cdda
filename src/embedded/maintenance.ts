import { type Deferred, defer } from "../broker/confirmation.ts";
import { Alarm, pause } from "../broker/primitives/timers.ts";
import type { Committer } from "./commit/committer.ts";
import type { SteadyClock } from "./steady-clock.ts";
import { isDamage } from "./storage/damage/control.ts";
import type { Storage } from "./storage/storage.ts";

/** Maintenance runs at least this often, which is enough for retention and for noticing a jump of the date. */
const LONGEST_WAIT_MS = 60_000;
/** Delayed messages that fall due close together share a commit. */
const SHORTEST_WAIT_MS = 5;
const RETRY_MS = 1000;
/** The store can exceed its size limit by as much as arrives in this time. */
const STORE_CHECK_MS = 250;
const COMPARE_EVERY_MS = 3_600_000;
/** After each slice, the count comparison rests this many times as long, to leave the storage thread to commits. */
const REST_FACTOR = 20;

/** Runs the storage's timed work: delays, retries, expiry, retention, shrinking the file and comparing counts. */
export class Maintenance {
  readonly #committer: Committer;
  readonly #clock: SteadyClock;
  readonly #storeMaxBytes: number;
  readonly #alarm: Alarm;
  readonly #storage: Storage;
  #compareAt = Number.NEGATIVE_INFINITY;
  /** Ends the comparison's rest early. Each rest has a new promise, since a shared one would pile up callbacks. */
  #endOfRest: Deferred<void> | undefined;
  #running = false;
  #stopped = false;

  constructor(committer: Committer, storage: Storage, clock: SteadyClock, storeMaxBytes: number) {
    this.#storeMaxBytes = storeMaxBytes;
    this.#committer = committer;
    this.#storage = storage;
    this.#clock = clock;
    this.#alarm = new Alarm(clock, () => void this.#run());
    clock.onJump = () => this.#stopped || this.#alarm.setWithin(0);
    void this.#run();
  }

  /** Makes maintenance run by `time`, which is in steady time. */
  wakeBy(time: number): void {
    if (this.#stopped) return;
    this.#alarm.setWithin(Math.min(Math.max(time - this.#clock.now(), SHORTEST_WAIT_MS), LONGEST_WAIT_MS));
  }

  noteStored(): void {
    if (this.#storeMaxBytes > 0) this.wakeBy(this.#clock.now() + STORE_CHECK_MS);
  }

  stop(): void {
    this.#stopped = true;
    this.#alarm.cancel();
    this.#endOfRest?.resolve();
  }

  async #run(): Promise<void> {
    // The run in flight may have started too early to see the work that is due now, so schedule another.
    if (this.#running) return this.wakeBy(0);
    this.#running = true;
    const outcome = await this.#committer
      .run(() => ({
        kind: "maintain",
        storedBefore: this.#clock.retainedFrom,
        storeMaxBytes: this.#storeMaxBytes,
        clock: this.#clock.record,
      }))
      .catch(() => undefined);
    this.#running = false;
    if (this.#clock.elapsed() >= this.#compareAt) void this.#compareCounts();
    // A long job goes on at once, with its next slice.
    if (outcome?.finished === false && !this.#stopped) void this.#run();
    else this.wakeBy(outcome?.nextDueAt ?? this.#clock.now() + RETRY_MS);
  }

  async #compareCounts(): Promise<void> {
    const { supervisor } = this.#committer;
    this.#compareAt = Number.POSITIVE_INFINITY;
    try {
      for (let isOver = false; !isOver && !this.#stopped; ) {
        const startedAt = this.#clock.elapsed();
        const { findings, finished } = await this.#storage.ask("compareCounts");
        for (const finding of findings) supervisor.noteDamage(finding);
        isOver = finished;
        const restMs = Math.min(REST_FACTOR * (this.#clock.elapsed() - startedAt), RETRY_MS);
        if (isOver || this.#stopped || restMs <= 0) continue;
        this.#endOfRest = defer();
        await pause(this.#clock, restMs, this.#endOfRest.promise);
      }
    } catch (error) {
      // Any other storage failure will be reported by the next commit.
      if (isDamage(error)) supervisor.noteDamage((error as Error).message);
    }
    this.#compareAt = this.#clock.elapsed() + COMPARE_EVERY_MS;
  }
}
