import type { Clock } from "../../../broker/clock.ts";
import { detached, type Response, sizeOf } from "../../../broker/message.ts";

const MAX_BYTES = 32 * 1024 * 1024;
const MAX_ENTRY_BYTES = MAX_BYTES / 8;
/** The memory counted for an entry besides its response. Counting it also limits the number of entries. */
const ENTRY_BYTES = 1024;
/**
 * SDKs that use these gRPC libraries may send `CacheTTL` in milliseconds even when it is below 1000. The `user-agent`
 * names only the library, never the SDK.
 */
const SENDS_MILLISECONDS = /\bgrpc-(go\/|java|csharp\/|python\/1\.[12]\d\.)/;

/**
 * Some SDKs send `CacheTTL` in seconds and some in milliseconds. Where it could be either, the shorter time is taken,
 * so that no answer is older than the asker allowed.
 */
export function lifeMsOf(cacheTtl: number, userAgent: string): number {
  return cacheTtl >= 1000 || SENDS_MILLISECONDS.test(userAgent) ? cacheTtl : cacheTtl * 1000;
}

interface CachedResponse {
  readonly response: Response;
  readonly bytes: number;
  readonly keptAt: number;
  readonly lifeMs: number;
}

/** Answers to queries, kept for as long as their askers said. When it is full, the least recently used go. */
export class QueryCache {
  readonly #clock: Clock;
  readonly #entries = new Map<string, CachedResponse>();
  #bytes = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** An answer must be young enough both for the query that fetched it and for this one. */
  get(key: string, maxAgeMs: number): Response | undefined {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    this.#remove(key);
    const ageMs = this.#clock.elapsed() - entry.keptAt;
    if (ageMs >= entry.lifeMs) return undefined;
    this.#add(key, entry);
    return ageMs < maxAgeMs ? entry.response : undefined;
  }

  set(key: string, response: Response, lifeMs: number): void {
    this.#remove(key);
    const bytes = ENTRY_BYTES + 2 * key.length + sizeOf(response);
    if (bytes > MAX_ENTRY_BYTES) return;
    // The span belongs to the first asker's trace.
    const kept = { ...detached(response), span: undefined };
    this.#add(key, { response: kept, bytes, keptAt: this.#clock.elapsed(), lifeMs });
    for (const oldest of this.#entries.keys()) {
      if (this.#bytes <= MAX_BYTES) break;
      this.#remove(oldest);
    }
  }

  #add(key: string, entry: CachedResponse): void {
    this.#entries.set(key, entry);
    this.#bytes += entry.bytes;
  }

  #remove(key: string): void {
    this.#bytes -= this.#entries.get(key)?.bytes ?? 0;
    this.#entries.delete(key);
  }
}
