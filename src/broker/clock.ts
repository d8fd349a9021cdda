export type Cancel = () => void;

/** Time is passed in, so that a test of a 30 s timeout takes none. */
export interface Clock {
  /** The date, in Unix milliseconds. It jumps when the system's date is set. */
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
