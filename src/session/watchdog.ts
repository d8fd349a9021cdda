import type { Cancel, Clock } from "../broker/clock.ts";

/** Acts whenever nothing has happened for a while. Noting that something did is one assignment, not a new timer. */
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
