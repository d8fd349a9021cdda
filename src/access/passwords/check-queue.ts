import type { Clock } from "../../broker/clock.ts";
import { AuthenticationError } from "../gatekeeper.ts";

export interface CheckQueueLimits {
  /** Checks that run at once. */
  readonly running: number;
  readonly waiting: number;
  /** How long a login may wait if it is suspect or among guesses, and any other. After a restart, all need a check. */
  readonly suspectWaitMs: number;
  readonly waitMs: number;
}

export interface CheckRequest {
  /** The network that the attempt came from. */
  readonly source: string;
  /** Whether its login has lately been given a wrong password from there. */
  isSuspect(): boolean;
  /** Whether its source has many failures. Newer guesses could then bury it, and it is better told to try again. */
  isAmongGuesses?(): boolean;
  readonly signal?: AbortSignal | undefined;
}

interface QueuedCheck {
  readonly request: CheckRequest;
  /** Ends the wait, with a turn or else with a refusal. */
  leave(refusal?: AuthenticationError): void;
}

/**
 * Rations password checks, each of which takes a core for a while. Sources take turns. Within a source, logins
 * that are not suspect go first, and then the newest, so that a backlog of guesses does not stand before a newcomer.
 */
export class PasswordCheckQueue {
  readonly #limits: CheckQueueLimits;
  readonly #clock: Clock;
  /** In the order of their turns. No list is empty. */
  readonly #sources = new Map<string, QueuedCheck[]>();
  #waiting = 0;
  #running = 0;

  constructor(limits: CheckQueueLimits, clock: Clock) {
    this.#limits = limits;
    this.#clock = clock;
  }

  async run<T>(request: CheckRequest, check: () => Promise<T>): Promise<T> {
    if (request.signal?.aborted) throw abandoned();
    if (this.#running < this.#limits.running) this.#running++;
    else await this.#wait(request);
    try {
      return await check();
    } finally {
      this.#passTurn();
    }
  }

  /** Refuses all who are waiting. */
  clear(): void {
    for (const queued of [...this.#sources.values()].flat()) queued.leave(abandoned());
  }

  #wait(request: CheckRequest): Promise<void> {
    const { source, signal } = request;
    const waiting = this.#sources.get(source) ?? [];
    this.#sources.set(source, waiting);
    return new Promise((resolve, reject) => {
      const abandon = (): void => queued.leave(abandoned());
      const { suspectWaitMs, waitMs } = this.#limits;
      const giveUp = (): void => queued.leave(busy());
      let cancelTimer = this.#clock.after(suspectWaitMs, () => {
        if (request.isSuspect() || request.isAmongGuesses?.()) giveUp();
        else cancelTimer = this.#clock.after(waitMs - suspectWaitMs, giveUp);
      });
      const queued: QueuedCheck = {
        request,
        leave: (refusal) => {
          cancelTimer();
          signal?.removeEventListener("abort", abandon);
          waiting.splice(waiting.lastIndexOf(queued), 1);
          if (waiting.length === 0) this.#sources.delete(source);
          this.#waiting--;
          if (refusal) reject(refusal);
          else resolve();
        },
      };
      signal?.addEventListener("abort", abandon);
      waiting.push(queued);
      if (++this.#waiting > this.#limits.waiting) this.#refuseOldestOfLongest();
    });
  }

  #passTurn(): void {
    const [next] = this.#sources;
    if (!next) {
      this.#running--;
      return;
    }
    const [source, waiting] = next;
    this.#sources.delete(source);
    this.#sources.set(source, waiting);
    (waiting.findLast(({ request }) => !request.isSuspect()) ?? waiting.at(-1))?.leave();
  }

  #refuseOldestOfLongest(): void {
    const longest = [...this.#sources.values()].reduce((most, each) => (each.length > most.length ? each : most));
    longest[0]?.leave(busy());
  }
}

function busy(): AuthenticationError {
  return new AuthenticationError("too many passwords are waiting to be checked; try again shortly", "too many logins");
}

function abandoned(): AuthenticationError {
  return new AuthenticationError("the login was given up before its password was checked", "abandoned");
}
