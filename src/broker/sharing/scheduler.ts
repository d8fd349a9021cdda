// Bounds the work of one turn of the event loop, and shares it among clients. Work is measured by the clock, and by the
// bytes that it queues for sockets: writing those happens after the job has returned, so the clock does not see it.
// Once a turn is spent, a job that was light last time still runs at once, briefly. All other jobs wait in line.
import type { Clock } from "../clock.ts";

const TURN_MS = 10;
const TURN_BYTES = 4 * 1024 * 1024;
/** A turn may last as long as the writes that the last one caused, up to this, or writing would take all the time. */
const LONGEST_TURN_MS = 20;
/** The smallest slice, however busy the turn is. A job that needs more than this counts as heavy. */
const LIGHT_MS = 0.25;
const LIGHT_BYTES = 32 * 1024;
/**
 * A job is heavy, too, if one step takes this long. The figure is far above `LIGHT_MS` because the system may suspend
 * the process in mid-step, and a light job that was taken for a heavy one would wait behind the whole line.
 */
const HEAVY_STEP_MS = 2;
/** Reading the clock is a few percent of a small SEND, so once this many steps have fitted, it is read only so often. */
const CLOCK_STRIDE = 8;
/** A message for more receivers than this is heavy work, since each receiver costs a write to a socket. */
export const WIDE_AUDIENCE = 16;

/** One job's part of a turn. */
export class Slice {
  /** The job has asked for more than the slice allows. */
  ranOut = false;
  readonly #scheduler: Scheduler;
  readonly #deadline: number;
  readonly #outputLimit: number;
  #steps = 0;

  constructor(scheduler: Scheduler, deadline: number, outputLimit: number) {
    this.#scheduler = scheduler;
    this.#deadline = deadline;
    this.#outputLimit = outputLimit;
  }

  /** Ask before each step. The first step is always allowed. */
  get goesOn(): boolean {
    const { outputBytes, clock } = this.#scheduler;
    const steps = this.#steps++;
    if (steps === 0) return true;
    const readsClock = steps < CLOCK_STRIDE || steps % CLOCK_STRIDE === 0;
    this.ranOut ||= outputBytes >= this.#outputLimit || (readsClock && clock.elapsed() >= this.#deadline);
    return !this.ranOut;
  }
}

/** Work that comes again and again, such as carrying out one connection's frames. */
export interface Job {
  readonly work: (slice: Slice) => void;
  isWaiting: boolean;
  wasHeavy: boolean;
  /** Does one slice, now or in the job's turn. `isHeavy` says beforehand that the job must not jump the line. */
  run(isHeavy?: boolean): void;
}

export class Scheduler {
  /** All output so far. Whoever queues a message for a socket adds its size. */
  outputBytes = 0;
  /** True while a job that has jumped the line is running. */
  isOutOfTurn = false;
  readonly clock: Clock;
  /** A turn is taken to last until someone finds it spent, so that a quiet server pays nothing for turns. */
  #turnOutputLimit = TURN_BYTES;
  #turnDeadline: number;
  #nextTurnDue = false;
  readonly #afterSockets: (resume: () => void) => void;
  readonly #line = new Set<Job>();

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
    const job: Job = { work, isWaiting: false, wasHeavy: false, run: (isHeavy = false) => this.#run(job, isHeavy) };
    return job;
  }

  /** Does `work`, which must not throw, for each item, a slice at a time. */
  each<T>(items: Iterable<T>, work: (item: T) => void): Promise<void> {
    const remaining = items[Symbol.iterator]();
    let next = remaining.next();
    return new Promise((resolve) => {
      const job: Job = this.job((slice) => {
        for (; !next.done; next = remaining.next()) {
          if (!slice.goesOn) return job.run(true);
          work(next.value);
        }
        resolve();
      });
      job.run();
    });
  }

  /**
   * For heavy work that a job has come upon out of turn. The work joins the line, and the job's slice ends, so that the
   * job's next step comes after this work.
   */
  inTurn(work: () => void): Promise<void> {
    // A job that is out of turn has only this much output, so counting it ends the slice.
    this.outputBytes += LIGHT_BYTES;
    return new Promise((resolve) => this.job(() => resolve(work())).run(true));
  }

  get #isSpent(): boolean {
    return this.outputBytes >= this.#turnOutputLimit || this.clock.elapsed() >= this.#turnDeadline;
  }

  #run(job: Job, isHeavy: boolean): void {
    if (job.isWaiting) return;
    if (!this.isBusy) {
      // The job gets more than what is left of the turn, because cutting modest work in two doubles its socket writes.
      this.#work(job, TURN_MS / 2, TURN_BYTES);
      return;
    }
    this.#planNextTurn();
    job.isWaiting = isHeavy || job.wasHeavy;
    if (job.isWaiting) this.#line.add(job);
    else this.#work(job, 0, 0);
  }

  #work(job: Job, ms: number, bytes: number): void {
    const { outputBytes, isOutOfTurn } = this;
    const startedAt = this.clock.elapsed();
    // A job that asks for another slice from inside its work goes behind the others.
    job.wasHeavy = true;
    this.isOutOfTurn = ms === 0;
    const slice = new Slice(this, startedAt + Math.max(ms, LIGHT_MS), outputBytes + Math.max(bytes, LIGHT_BYTES));
    job.work(slice);
    this.isOutOfTurn = isOutOfTurn;
    job.wasHeavy =
      slice.ranOut ||
      this.outputBytes - outputBytes >= LIGHT_BYTES ||
      this.clock.elapsed() - startedAt >= HEAVY_STEP_MS;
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
    this.#turnOutputLimit = this.outputBytes + TURN_BYTES;
    this.#turnDeadline = this.clock.elapsed() + (jobs > 0 ? turnMs : TURN_MS);
    for (const job of this.#line) {
      this.#line.delete(job);
      job.isWaiting = false;
      this.#work(job, turnMs / jobs, TURN_BYTES / jobs);
      if (this.#isSpent) break;
    }
    if (this.#line.size > 0) this.#planNextTurn();
  }
}
