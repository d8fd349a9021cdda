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
