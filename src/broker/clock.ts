export type Cancel = () => void;

/** Time is passed in, so that a test of a 30 s timeout takes none. */
export interface Clock {
  /** Unix milliseconds. It names moments, and jumps when the system's date is set. */
  now(): number;
  /** Milliseconds that never jump, for durations. */
  elapsed(): number;
  after(delayMs: number, action: () => void): Cancel;
}

/** Runtimes fire a longer timer at once. A caller that waits longer must check the time when it wakes. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, Math.min(Math.max(delayMs, 0), LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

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

  /** Says whether that is sooner than it was set for. */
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

/** The system's date can be set, so a wait for one looks at it this often. */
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
