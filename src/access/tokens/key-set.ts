// jose's own remote set forgets its keys in an outage, and asks a failing provider again for every token.
import { type CryptoKey, createLocalJWKSet, errors, type JWSHeaderParameters } from "jose";
import type { Clock } from "../../broker/clock.ts";
import type { LogWriter } from "../../broker/log.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import { namesOf } from "./keys.ts";

/** How soon a key that the provider has withdrawn stops counting. */
const REFRESH_MS = 300_000;
const RETRY_MS = 30_000;
/** Tokens that no known key fits cause this many fetches at once, and then one in each interval. */
const BURST = 3;
const INTERVAL_MS = 5000;
const TIMEOUT_MS = 5000;
const MAX_BYTES = 1024 * 1024;

/** An identity provider's public keys: the last good ones, kept fresh. */
export class KeySet {
  /** Why the last fetch failed, if it did. */
  failure: string | undefined;
  readonly #url: string;
  readonly #clock: Clock;
  readonly #log: Pick<LogWriter, "info" | "warn">;
  readonly #nextRefresh: Alarm;
  readonly #closed = new AbortController();
  #find: ReturnType<typeof createLocalJWKSet> | undefined;
  #fetching: Promise<void> | undefined;
  #nextAllowedAt = Number.NEGATIVE_INFINITY;

  constructor(url: string, clock: Clock, log: Pick<LogWriter, "info" | "warn">) {
    this.#url = url;
    this.#clock = clock;
    this.#log = log;
    this.#nextRefresh = new Alarm(clock, () => void this.refresh());
  }

  /** Those known now that could have signed a token with this header. */
  async keysFor(header: JWSHeaderParameters): Promise<CryptoKey[]> {
    const keys: CryptoKey[] = [];
    for (const alg of namesOf(header.alg ?? "")) {
      try {
        if (this.#find) keys.push(await this.#find({ ...header, alg }));
      } catch (error) {
        if (error instanceof errors.JWKSMultipleMatchingKeys) for await (const key of error) keys.push(key);
      }
    }
    return keys;
  }

  /** For a token that no key fits. Gives nothing if it is too soon to fetch. */
  lookAgain(): Promise<void> | undefined {
    if (this.#fetching) return this.#fetching;
    const now = this.#clock.elapsed();
    if (now >= this.#nextAllowedAt) return this.refresh();
    // The key may be a new one after all, and its owner will be back.
    this.#nextRefresh.setWithin(this.#nextAllowedAt - now);
    return undefined;
  }

  /** Never rejects. */
  refresh(): Promise<void> {
    this.#fetching ??= this.#replaceKeys().finally(() => {
      this.#fetching = undefined;
    });
    return this.#fetching;
  }

  close(): void {
    this.#closed.abort();
    this.#nextRefresh.cancel();
  }

  async #replaceKeys(): Promise<void> {
    const earliest = this.#clock.elapsed() - (BURST - 1) * INTERVAL_MS;
    this.#nextAllowedAt = Math.max(this.#nextAllowedAt, earliest) + INTERVAL_MS;
    this.#nextRefresh.cancel();
    const before = this.failure;
    try {
      this.#find = parseKeySet(await this.#download());
      this.failure = undefined;
    } catch (error) {
      const { message, cause } = error as Error;
      this.failure = (cause as Error | undefined)?.message || message;
    }
    if (this.#closed.signal.aborted) return;
    this.#nextRefresh.setWithin(this.failure ? RETRY_MS : REFRESH_MS);
    if (this.failure === before) return;
    const effect = this.#find ? "the last good keys stay" : "its tokens are refused";
    if (this.failure) this.#log.warn(`Cannot fetch STOMPGATE_JWKS_URL, so ${effect}`, { cause: this.failure });
    else this.#log.info("STOMPGATE_JWKS_URL answers again");
  }

  async #download(): Promise<string> {
    const late = new AbortController();
    const cancel = this.#clock.after(TIMEOUT_MS, () => late.abort(new Error(`no answer in ${TIMEOUT_MS / 1000} s`)));
    try {
      // A redirect could lead off https.
      const signal = AbortSignal.any([late.signal, this.#closed.signal]);
      const headers = { accept: "application/jwk-set+json, application/json" };
      const response = await fetch(this.#url, { signal, redirect: "manual", headers });
      if (response.status !== 200) throw new Error(`the answer is HTTP ${response.status}`);
      const chunks: Uint8Array[] = [];
      let bytes = 0;
      for await (const chunk of response.body ?? []) {
        bytes += chunk.length;
        if (bytes > MAX_BYTES) throw new Error(`the answer is over ${MAX_BYTES} bytes`);
        chunks.push(chunk);
      }
      return new TextDecoder().decode(Buffer.concat(chunks));
    } finally {
      cancel();
      late.abort();
    }
  }
}

function parseKeySet(text: string): ReturnType<typeof createLocalJWKSet> {
  try {
    const set = JSON.parse(text);
    // None at all is more likely a fault than a wish to lock everyone out.
    if (set.keys.length > 0) return createLocalJWKSet(set);
  } catch {
    // One explanation serves for all.
  }
  const advice = text.includes('"jwks_uri"') ? "; use the address in its jwks_uri" : "";
  throw new Error(`the answer is not a JSON key set with keys in it${advice}`);
}
