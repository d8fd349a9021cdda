import type { Cancel, Clock } from "../clock.ts";
import { defer } from "../confirmation.ts";

/** Resolves after `delayMs`, or sooner if `early` settles. It leaves no timer behind. */
export function pause(clock: Clock, delayMs: number, early?: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(delayMs, resolve);
    const finish = (): void => {
      cancel();
      resolve();
    };
    early?.then(finish, finish);
  });
}

/** Settles as `work` does, or rejects with `tooLate()` after `delayMs`. The rejection need not be observed. */
export function withTimeout<T>(clock: Clock, delayMs: number, work: Promise<T>, tooLate: () => Error): Promise<T> {
  const { promise, resolve, reject } = defer<T>();
  const cancel = clock.after(delayMs, () => reject(tooLate()));
  work.then(resolve, reject).finally(cancel);
  return promise;
}

/** Exponential back-off: `firstMs`, doubled for each earlier failure, up to `longestMs`. */
export function backOffMs(firstMs: number, longestMs: number, earlierFailures: number): number {
  return firstMs && Math.min(firstMs * 2 ** earlierFailures, longestMs);
}

/** A timer that rings at the earliest of the times it is set for. */
export class Alarm {
  readonly #clock: Clock;
  readonly #action: () => void;
  #dueAt = Number.POSITIVE_INFINITY;
  #cancel: Cancel | undefined;

  constructor(clock: Clock, action: () => void) {
    this.#clock = clock;
    this.#action = action;
  }

  /** Rings within `delayMs`. Returns false if the alarm was already set to ring by then. */
  setWithin(delayMs: number): boolean {
    const dueAt = this.#clock.elapsed() + delayMs;
    if (dueAt >= this.#dueAt) return false;
    this.#cancel?.();
    this.#dueAt = dueAt;
    this.#cancel = this.#clock.after(delayMs, () => {
      this.cancel();
      this.#action();
    });
    return true;
  }

  cancel(): void {
    this.#cancel?.();
    this.#dueAt = Number.POSITIVE_INFINITY;
  }
}

/** Calls `onQuiet` after each `quietMs` without a `touch`. A touch only stores the time, and sets no new timer. */
export class Watchdog {
  readonly #clock: Clock;
  readonly #quietMs: number;
  readonly #onQuiet: () => void;
  #lastActivity: number;
  #cancel: Cancel | undefined;

  constructor(clock: Clock, quietMs: number, onQuiet: () => void) {
    this.#clock = clock;
    this.#quietMs = quietMs;
    this.#onQuiet = onQuiet;
    this.#lastActivity = clock.elapsed();
    this.#cancel = clock.after(quietMs, () => this.#check());
  }

  touch(): void {
    this.#lastActivity = this.#clock.elapsed();
  }

  stop(): void {
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #check(): void {
    const remaining = this.#lastActivity + this.#quietMs - this.#clock.elapsed();
    this.#cancel = this.#clock.after(remaining > 0 ? Math.ceil(remaining) : this.#quietMs, () => this.#check());
    if (remaining > 0) return;
    this.touch();
    this.#onQuiet();
  }
}

/** The system's date can jump, so `atDate` checks it at least this often. */
const DATE_CHECK_MS = 10_000;

export function atDate(clock: Clock, date: number, action: () => void): Cancel {
  const wait = (): Cancel =>
    clock.after(Math.min(date - clock.now(), DATE_CHECK_MS), () => {
      if (clock.now() >= date) action();
      else cancel = wait();
    });
  let cancel = wait();
  return () => cancel();
}
