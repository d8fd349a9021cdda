const SMALLEST_POWER = 10;
const LARGEST_POWER = 19;
const MAX_POOLED_BYTES = 16 * 1024 * 1024;

export const LARGEST_POOLED_BUFFER = 2 ** LARGEST_POWER;

/**
 * Lends output buffers for the length of one write, so that an idle connection holds none and a busy one makes no
 * garbage. Free buffers are held weakly. A garbage collector lets the heap grow to a multiple of the live memory, so
 * buffers kept after a burst would cost several times their size for ever.
 */
export class BufferPool {
  readonly #free: WeakRef<Uint8Array>[][] = Array.from({ length: LARGEST_POWER + 1 }, () => []);

  /** The buffer may be larger than asked for, and holds old bytes. */
  take(minBytes: number): Uint8Array {
    if (minBytes > LARGEST_POOLED_BUFFER) return new Uint8Array(minBytes);
    const power = Math.max(powerFor(minBytes), SMALLEST_POWER);
    const free = this.#free[power] as WeakRef<Uint8Array>[];
    while (free.length > 0) {
      const buffer = free.pop()?.deref();
      if (buffer) return buffer;
    }
    return new Uint8Array(2 ** power);
  }

  give(buffer: Uint8Array): void {
    const free = this.#free[powerFor(buffer.length)];
    if (free && free.length * buffer.length < MAX_POOLED_BYTES) free.push(new WeakRef(buffer));
  }
}

function powerFor(bytes: number): number {
  return 32 - Math.clz32(bytes - 1);
}
