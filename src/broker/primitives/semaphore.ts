/** Lets a fixed number of holders in at a time, in the order that they asked. */
export class Semaphore {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(permits: number) {
    this.#free = permits;
  }

  get isFull(): boolean {
    return this.#free <= 0;
  }

  /** Waits for a permit, and returns the function that releases it. If `overtake` resolves, enters over the limit. */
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
