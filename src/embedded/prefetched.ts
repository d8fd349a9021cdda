import { detached, type QueuedMessage, sizeOf } from "../broker/message.ts";

const MAX_BYTES_PER_QUEUE = 4 * 1024 * 1024;
const MAX_BYTES_IN_ALL = 64 * 1024 * 1024;
/** Once the pool is full, a queue reads only for consumers that are waiting, and this much at a time. */
const BYTES_WHEN_FULL = 64 * 1024;

/** The memory that all queues use for reading ahead. */
export class PrefetchPool {
  bytes = 0;

  get isFull(): boolean {
    return this.bytes >= MAX_BYTES_IN_ALL;
  }
}

/** Messages in memory that wait for a consumer, oldest first. */
export class Prefetched {
  readonly #pool: PrefetchPool;
  #messages: QueuedMessage[] = [];
  #bytes = 0;

  constructor(pool: PrefetchPool) {
    this.#pool = pool;
  }

  get length(): number {
    return this.#messages.length;
  }

  get first(): QueuedMessage | undefined {
    return this.#messages[0];
  }

  /** How many more bytes may be read. */
  get room(): number {
    return (this.#pool.isFull ? BYTES_WHEN_FULL : MAX_BYTES_PER_QUEUE) - this.#bytes;
  }

  add(messages: readonly QueuedMessage[]): void {
    for (const message of messages) {
      this.#messages.push(message);
      this.#count(sizeOf(message));
    }
  }

  shift(): void {
    const message = this.#messages.shift();
    if (message) this.#count(-sizeOf(message));
  }

  clear(): QueuedMessage[] {
    this.#count(-this.#bytes);
    return this.#messages.splice(0);
  }

  /** Copies the newest messages, which would otherwise keep their senders' whole reads alive. */
  detachNewest(count: number): void {
    const messages = this.#messages;
    for (let at = Math.max(0, messages.length - count); at < messages.length; at++) {
      const message = messages[at] as QueuedMessage;
      const keptAlive = Math.max(message.body.buffer.byteLength, message.tags.bytes.buffer.byteLength);
      // A read that holds little else than this batch is no waste.
      if (keptAlive > 4 * count * sizeOf(message)) messages[at] = detached(message);
    }
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.#pool.bytes += bytes;
  }
}
