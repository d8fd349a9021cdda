// Bounds the work of one turn of the event loop, and shares it. Work is counted in bytes of output, since one frame can
// reach any number of subscribers. A job that took little last time goes at once; the others wait in line.

const TURN_BYTES = 8 * 1024 * 1024;
/** What a job may do however busy the turn is. */
const LEAST_SLICE_BYTES = 32 * 1024;

/** Takes a step, and more for as long as the scheduler's `spent` is below `until`. */
export type Work = (until: number) => void;

/** Work that comes again and again. */
export interface Job {
  readonly isWaiting: boolean;
  /** Does one slice, now or in its turn. */
  run(): void;
}

interface Entry {
  readonly work: Work;
  isWaiting: boolean;
  isHeavy: boolean;
}

export class Scheduler {
  /** All the work so far. Whoever does some adds to it. */
  spent = 0;
  #turnEnd = TURN_BYTES;
  #nextTurnDue = false;
  readonly #line = new Set<Entry>();

  /** Whether heavy work has to wait. */
  get isBusy(): boolean {
    return this.spent >= this.#turnEnd || this.#line.size > 0;
  }

  job(work: Work): Job {
    const job = { work, isWaiting: false, isHeavy: false, run: () => this.#run(job) };
    return job;
  }

  #run(job: Entry): void {
    if (job.isWaiting) return;
    const { isBusy } = this;
    if (isBusy) this.#planNextTurn();
    if (isBusy && job.isHeavy) {
      job.isWaiting = true;
      this.#line.add(job);
    } else this.#slice(job, isBusy ? 0 : this.#turnEnd - this.spent);
  }

  #slice(job: Entry, bytes: number): void {
    const before = this.spent;
    // So that a job which asks for more from inside its work goes behind the others.
    job.isHeavy = true;
    job.work(before + Math.max(bytes, LEAST_SLICE_BYTES));
    job.isHeavy = this.spent - before >= LEAST_SLICE_BYTES;
  }

  #planNextTurn(): void {
    if (this.#nextTurnDue) return;
    this.#nextTurnDue = true;
    setImmediate(() => this.#beginTurn());
  }

  #beginTurn(): void {
    this.#nextTurnDue = false;
    this.#turnEnd = this.spent + TURN_BYTES;
    const share = TURN_BYTES / this.#line.size;
    for (const job of this.#line) {
      if (this.spent >= this.#turnEnd) break;
      this.#line.delete(job);
      job.isWaiting = false;
      this.#slice(job, share);
    }
    if (this.#line.size > 0) this.#planNextTurn();
  }
}
