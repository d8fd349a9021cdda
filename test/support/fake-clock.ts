import type { Clock } from "../../src/broker/clock.ts";

/** A clock that moves only when a test says so. */
export class FakeClock implements Clock {
  #start: number;
  #elapsed = 0;
  #timers = new Set<{ due: number; action: () => void }>();

  constructor(start = Date.now()) {
    this.#start = start;
  }

  get timers() {
    return this.#timers.size;
  }

  now() {
    return this.#start + this.#elapsed;
  }

  elapsed() {
    return this.#elapsed;
  }

  after(delayMs: number, action: () => void) {
    const timer = { due: this.#elapsed + Math.max(delayMs, 0), action };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Sets the date ahead or back, as an operator or a time server does. No time passes. */
  jump(ms: number) {
    this.#start += ms;
  }

  /** Fires the timers that are due within `ms` without moving, and says whether there were any. */
  hasten(ms: number) {
    const soon = [...this.#timers].filter(({ due }) => due <= this.#elapsed + ms);
    for (const timer of soon) if (this.#timers.delete(timer)) timer.action();
    return soon.length > 0;
  }

  /** Fires the timers that fall due, in order. */
  advance(ms: number) {
    const end = this.#elapsed + ms;
    for (;;) {
      let next: { due: number; action: () => void } | undefined;
      for (const timer of this.#timers) if (timer.due <= end && (!next || timer.due < next.due)) next = timer;
      if (!next) break;
      this.#timers.delete(next);
      this.#elapsed = Math.max(this.#elapsed, next.due);
      next.action();
    }
    this.#elapsed = end;
  }
}
