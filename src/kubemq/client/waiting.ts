import type { Clock } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";

/** Settles as `work` does, or rejects with `tooLate()` after `delayMs`. The rejection need not be observed. */
export function within<T>(clock: Clock, delayMs: number, work: Promise<T>, tooLate: () => Error): Promise<T> {
  const { promise, resolve, reject } = defer<T>();
  const cancel = clock.after(delayMs, () => reject(tooLate()));
  work.then(resolve, reject).finally(cancel);
  return promise;
}

/** Lets a fixed number of holders in at a time, in the order that they asked. */
export class Turnstile {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(places: number) {
    this.#free = places;
  }

  get isFull(): boolean {
    return this.#free <= 0;
  }

  /** Gives the function that leaves again. When `overtake` resolves, the caller is let in although it is full. */
  async enter(overtake?: Promise<void>): Promise<() => void> {
    if (this.isFull) {
      await new Promise<void>((resolve) => {
        const admit = (): void => {
          if (!this.#waiting.delete(admit)) return;
          this.#free--;
          resolve();
        };
        this.#waiting.add(admit);
        overtake?.then(admit);
      });
    } else this.#free--;
    let inside = true;
    return () => {
      if (!inside) return;
      inside = false;
      if (++this.#free > 0) this.#waiting.values().next().value?.();
    };
  }
}
