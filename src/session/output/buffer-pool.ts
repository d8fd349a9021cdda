const SMALLEST_POWER = 10;
const LARGEST_POWER = 19;
const MAX_POOLED_BYTES = 16 * 1024 * 1024;

export const LARGEST_POOLED_BUFFER = 2 ** LARGEST_POWER;

/** Lends output buffers for the length of one write, so that an idle connection holds none and a busy one makes no garbage. */
export class BufferPool {
  readonly #free: Uint8Array[][] = Array.from({ length: LARGEST_POWER + 1 }, () => []);
  #pooledBytes = 0;

  /** The buffer may be larger than asked for, and holds old bytes. */
  take(minBytes: number): Uint8Array {
    if (minBytes > LARGEST_POOLED_BUFFER) return new Uint8Array(minBytes);
    const power = Math.max(powerFor(minBytes), SMALLEST_POWER);
    const buffer = this.#free[power]?.pop();
    if (!buffer) return new Uint8Array(2 ** power);
    this.#pooledBytes -= buffer.length;
    return buffer;
  }

  give(buffer: Uint8Array): void {
    if (buffer.length > LARGEST_POOLED_BUFFER || this.#pooledBytes + buffer.length > MAX_POOLED_BYTES) return;
    this.#free[powerFor(buffer.length)]?.push(buffer);
    this.#pooledBytes += buffer.length;
  }
}

function powerFor(bytes: number): number {
  return 32 - Math.clz32(bytes - 1);
}
