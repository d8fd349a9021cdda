// Bounds the work of one turn of the event loop, and shares it. Work is counted in bytes of output, since one frame can
// reach any number of subscribers, and in time, since machines differ. Once a turn is spent, a job that took little
// last time still goes at once, and the others wait in line.
import type { Clock } from "../clock.ts";

const TURN_BYTES = 8 * 1024 * 1024;
const TURN_MS = 10;
/** A turn may last as long as the writes that the last one caused, up to this, or writing would take all the time. */
const LONGEST_TURN_MS = 20;
/** What a job may do however busy the turn is. The clock is read once for this much. */
const STEP_BYTES = 32 * 1024;
/** A message for more receivers than this is heavy work, since each costs a write to a socket. */
export const WIDE_AUDIENCE = 16;

/** One job's part of a turn. */
export interface Slice {
  /** True until its first step is taken, at least. */
  readonly goesOn: boolean;
  /** It has passed the line, and is meant for light work. */
  readonly isOutOfTurn: boolean;
}

/** Work that comes again and again. */
export interface Job {
  readonly isWaiting: boolean;
  /** Does one slice, now or in its turn. `isHeavy` says so beforehand. */
  run(isHeavy?: boolean): void;
}

interface ScheduledJob {
  readonly work: (slice: Slice) => void;
  isWaiting: boolean;
  wasHeavy: boolean;
}

class TimedSlice implements Slice {
  readonly isOutOfTurn: boolean;
  readonly #scheduler: Scheduler;
  readonly #end: number;
  readonly #deadline: number;
  #checkAt: number;

  constructor(scheduler: Scheduler, bytes: number, deadline: number) {
    this.isOutOfTurn = bytes === 0;
    this.#scheduler = scheduler;
    this.#end = scheduler.spent + bytes;
    this.#deadline = deadline;
    this.#checkAt = scheduler.spent + STEP_BYTES;
  }

  get goesOn(): boolean {
    const { spent, clock } = this.#scheduler;
    if (spent < this.#checkAt) return true;
    if (spent >= this.#end || clock.elapsed() >= this.#deadline) return false;
    this.#checkAt = spent + STEP_BYTES;
    return true;
  }
}

export class Scheduler {
  /** All the work so far. Whoever does some adds to it. */
  spent = 0;
  readonly clock: Clock;
  /** A turn is taken to last until someone finds it spent, so that a quiet server pays nothing for turns. */
  #turnEnd = TURN_BYTES;
  #turnDeadline: number;
  #nextTurnDue = false;
  readonly #afterSockets: (resume: () => void) => void;
  readonly #line = new Set<ScheduledJob>();

  /** `afterSockets` calls back once the sockets have been served. */
  constructor(clock: Clock, afterSockets: (resume: () => void) => void = setImmediate) {
    this.clock = clock;
    this.#afterSockets = afterSockets;
    this.#turnDeadline = clock.elapsed() + TURN_MS;
  }

  /** Whether heavy work has to wait. */
  get isBusy(): boolean {
    return this.#line.size > 0 || this.#isSpent;
  }

  job(work: (slice: Slice) => void): Job {
    const job = { work, isWaiting: false, wasHeavy: false, run: (isHeavy = false) => this.#run(job, isHeavy) };
    return job;
  }

  /** Does `work` for each item, a slice at a time. It must not throw, and adds its cost to `spent`. */
  each<T>(items: Iterable<T>, work: (item: T) => void): Promise<void> {
    const remaining = items[Symbol.iterator]();
    return new Promise((resolve) => {
      const job: Job = this.job((slice) => {
        for (let next = remaining.next(); !next.done; next = remaining.next()) {
          work(next.value);
          if (!slice.goesOn) return job.run();
        }
        resolve();
      });
      job.run();
    });
  }

  get #isSpent(): boolean {
    return this.spent >= this.#turnEnd || this.clock.elapsed() >= this.#turnDeadline;
  }

  #run(job: ScheduledJob, isHeavy: boolean): void {
    if (job.isWaiting) return;
    if (!this.isBusy) {
      // Not just what is left of the turn: to cut modest work in two doubles its writes to sockets.
      this.#work(job, TURN_BYTES, this.clock.elapsed() + TURN_MS / 2);
      return;
    }
    this.#planNextTurn();
    job.isWaiting = isHeavy || job.wasHeavy;
    if (job.isWaiting) this.#line.add(job);
    else this.#work(job, 0, 0);
  }

  #work(job: ScheduledJob, bytes: number, deadline: number): void {
    const before = this.spent;
    // So that a job which asks for more from inside its work goes behind the others.
    job.wasHeavy = true;
    job.work(new TimedSlice(this, bytes, deadline));
    job.wasHeavy = this.spent - before >= STEP_BYTES;
  }

  #planNextTurn(): void {
    if (this.#nextTurnDue) return;
    this.#nextTurnDue = true;
    this.#afterSockets(() => this.#beginTurn());
  }

  #beginTurn(): void {
    const jobs = this.#line.size;
    const turnMs = Math.min(Math.max(this.clock.elapsed() - this.#turnDeadline, TURN_MS), LONGEST_TURN_MS);
    this.#nextTurnDue = false;
    this.#turnEnd = this.spent + TURN_BYTES;
    this.#turnDeadline = this.clock.elapsed() + (jobs > 0 ? turnMs : TURN_MS);
    for (const job of this.#line) {
      this.#line.delete(job);
      job.isWaiting = false;
      this.#work(job, TURN_BYTES / jobs, this.clock.elapsed() + turnMs / jobs);
      if (this.#isSpent) break;
    }
    if (this.#line.size > 0) this.#planNextTurn();
  }
}
