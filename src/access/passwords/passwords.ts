import { createHmac, randomBytes } from "node:crypto";
import { availableParallelism } from "node:os";
import type { Clock } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { backOffMs, pause } from "../../broker/primitives/timers.ts";
import { AuthenticationError, type Login } from "../gatekeeper.ts";
import { sourceOf } from "../network/addresses.ts";
import { type CheckQueueLimits, PasswordCheckQueue } from "./check-queue.ts";
import { decoyHash, matchesHash, type PasswordHash } from "./hash.ts";
import type { Users } from "./users-file.ts";

// Two rules hold throughout. An unknown login takes the same path, and the same time, as a wrong password. And every
// new guess waits its turn in the check queue: if a right guess could skip the queue, any delay would reveal a wrong
// one.

/** Checks use about half the cores, and fewer than the four threads that Node shares between hashing and files. */
const CHECK_LIMITS: CheckQueueLimits = {
  running: Math.min(3, Math.ceil(availableParallelism() / 2)),
  waiting: 4096,
  suspectWaitMs: 20_000,
  waitMs: 600_000,
};
const REMEMBERED = 10_000;
const PROMPT_REFUSALS = 3;
/** More than a crowd behind one address gets wrong by accident, and less than a flood does in its first 20 s. */
const FLOOD_FAILURES = 50;
const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 4000;
const FORGIVE_AFTER_MS = 60_000;

export interface LoginAttempt {
  readonly login: string;
  readonly password: string;
}

/** Checks logins against the users file. */
export class Passwords {
  readonly #clock: Clock;
  readonly #checks: PasswordCheckQueue;
  readonly #fingerprintKey = randomBytes(32);
  /** The attempts that scrypt has judged, in two maps so that a flood of wrong guesses cannot evict the right ones. */
  readonly #right = new BoundedMap<string, true>(REMEMBERED);
  readonly #wrong = new BoundedMap<string, true>(REMEMBERED);
  /** By source and login, the last right attempt. Repeating it skips the check queue, until another attempt is made. */
  readonly #passes = new BoundedMap<string, string>(REMEMBERED);
  /** Recent failures, counted both by source and by source and login. */
  readonly #failures = new BoundedMap<string, { count: number; at: number }>(REMEMBERED);
  readonly #delays = new Set<() => void>();
  #users: Users = new Map();
  #decoy = decoyHash();

  constructor(clock: Clock, limits = CHECK_LIMITS) {
    this.#clock = clock;
    this.#checks = new PasswordCheckQueue(limits, clock);
  }

  use(users: Users): void {
    this.#users = users;
    this.#decoy = decoyHash(users.values().next().value);
    // The new decoy makes unknown logins slow again. Known logins must be slow too, or timing would tell them apart.
    this.#wrong.clear();
  }

  /**
   * `attempts` are the possible readings of what one client sent. Resolves to the login of the first right one. With
   * `secret`, they are checked against that in place of the users.
   */
  async verify(
    attempts: readonly LoginAttempt[],
    address: string,
    signal?: AbortSignal,
    secret?: PasswordHash,
  ): Promise<Login> {
    const source = sourceOf(address);
    for (const attempt of attempts) {
      // The hash is read once, because a reload may replace it while the check waits or runs.
      const hash = secret ?? this.#users.get(attempt.login) ?? this.#decoy;
      if (await this.#isRight(attempt, hash, source, signal)) return this.#loginOf(attempt.login, hash);
    }
    for (const login of new Set(attempts.map(({ login }) => login)))
      this.#countFailure(this.#fingerprint(source, login));
    const excess = this.#countFailure(source) - PROMPT_REFUSALS;
    if (excess > 0) await this.#delay(backOffMs(FIRST_DELAY_MS, LONGEST_DELAY_MS, excess - 1), signal);
    throw new AuthenticationError("the login or passcode is wrong", "wrong login or passcode");
  }

  close(): void {
    this.#checks.clear();
    for (const finish of this.#delays) finish();
  }

  #loginOf(identity: string, { key }: PasswordHash): Login {
    const whyWithdrawn = (): string | undefined =>
      this.#users.get(identity)?.key.equals(key) ? undefined : "this user was removed, or the password was changed";
    return { identity, whyWithdrawn };
  }

  async #isRight(
    attempt: LoginAttempt,
    hash: PasswordHash,
    source: string,
    signal: AbortSignal | undefined,
  ): Promise<boolean> {
    const caller = this.#fingerprint(source, attempt.login);
    // The fingerprint includes the stored hash, so no remembered result applies to a changed or removed user.
    const fingerprint = this.#fingerprint(attempt.login, attempt.password, hash.key.toString("base64"));
    if (this.#wrong.has(fingerprint)) return false;
    if (this.#passes.get(caller) === fingerprint) return true;
    this.#passes.delete(caller);
    const request = {
      source,
      signal,
      isSuspect: (): boolean => this.#failuresOf(caller) > 0,
      isAmongGuesses: (): boolean => this.#failuresOf(source) > FLOOD_FAILURES,
    };
    const isRight = await this.#checks.run(request, () => this.#judge(attempt.password, hash, fingerprint));
    if (isRight) this.#passes.set(caller, fingerprint);
    return isRight;
  }

  /** Remembers each result, so that many clients with the same login and password cost only one scrypt. */
  async #judge(password: string, hash: PasswordHash, fingerprint: string): Promise<boolean> {
    if (this.#right.has(fingerprint)) return true;
    if (this.#wrong.has(fingerprint)) return false;
    const isRight = await matchesHash(password, hash);
    (isRight ? this.#right : this.#wrong).set(fingerprint, true);
    return isRight;
  }

  #fingerprint(...parts: string[]): string {
    return createHmac("sha256", this.#fingerprintKey).update(JSON.stringify(parts)).digest("base64");
  }

  #failuresOf(key: string): number {
    const failures = this.#failures.get(key);
    return failures && this.#clock.elapsed() - failures.at < FORGIVE_AFTER_MS ? failures.count : 0;
  }

  #countFailure(key: string): number {
    const count = this.#failuresOf(key) + 1;
    this.#failures.set(key, { count, at: this.#clock.elapsed() });
    return count;
  }

  async #delay(delayMs: number, signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted || this.#delays.size >= CHECK_LIMITS.waiting) return;
    const cutShort = defer();
    const finish = (): void => cutShort.resolve();
    signal?.addEventListener("abort", finish);
    this.#delays.add(finish);
    await pause(this.#clock, delayMs, cutShort.promise);
    signal?.removeEventListener("abort", finish);
    this.#delays.delete(finish);
  }
}
