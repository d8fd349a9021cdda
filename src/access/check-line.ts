import type { Clock } from "../broker/clock.ts";
import { AuthenticationError } from "./gatekeeper.ts";

export interface LineLimits {
  /** Checks that run at once. */
  readonly running: number;
  readonly waiting: number;
  readonly waitMs: number;
}

export interface Applicant {
  /** The network that the attempt came from. */
  readonly source: string;
  /** Whether its login has lately been given a wrong password from there. */
  isSuspect(): boolean;
  readonly signal?: AbortSignal | undefined;
}

interface Place {
  readonly applicant: Applicant;
  /** Ends the wait, with a turn or else with a refusal. */
  leave(refusal?: AuthenticationError): void;
}

/**
 * Rations password checks, each of which takes a core for a while. Sources take turns. Within a source, logins
 * that are not suspect go first, and then the newest, so that a backlog of guesses does not stand before a newcomer.
 */
export class CheckLine {
  readonly #limits: LineLimits;
  readonly #clock: Clock;
  /** In the order of their turns. No list is empty. */
  readonly #sources = new Map<string, Place[]>();
  #waiting = 0;
  #running = 0;

  constructor(limits: LineLimits, clock: Clock) {
    this.#limits = limits;
    this.#clock = clock;
  }

  async run<T>(applicant: Applicant, check: () => Promise<T>): Promise<T> {
    if (applicant.signal?.aborted) throw abandoned();
    if (this.#running < this.#limits.running) this.#running++;
    else await this.#wait(applicant);
    try {
      return await check();
    } finally {
      this.#passTurn();
    }
  }

  /** Refuses all who are waiting. */
  clear(): void {
    for (const place of [...this.#sources.values()].flat()) place.leave(abandoned());
  }

  #wait(applicant: Applicant): Promise<void> {
    const { source, signal } = applicant;
    const places = this.#sources.get(source) ?? [];
    this.#sources.set(source, places);
    return new Promise((resolve, reject) => {
      const abandon = (): void => place.leave(abandoned());
      const cancelTimer = this.#clock.after(this.#limits.waitMs, () => place.leave(busy()));
      const place: Place = {
        applicant,
        leave: (refusal) => {
          cancelTimer();
          signal?.removeEventListener("abort", abandon);
          places.splice(places.lastIndexOf(place), 1);
          if (places.length === 0) this.#sources.delete(source);
          this.#waiting--;
          if (refusal) reject(refusal);
          else resolve();
        },
      };
      signal?.addEventListener("abort", abandon);
      places.push(place);
      if (++this.#waiting > this.#limits.waiting) this.#refuseOldestOfLongest();
    });
  }

  #passTurn(): void {
    const [next] = this.#sources;
    if (!next) {
      this.#running--;
      return;
    }
    const [source, places] = next;
    this.#sources.delete(source);
    this.#sources.set(source, places);
    (places.findLast(({ applicant }) => !applicant.isSuspect()) ?? places.at(-1))?.leave();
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
