import type { Cancel, Clock } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import type { LogWriter } from "../../broker/log.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { pause } from "../../broker/primitives/timers.ts";
import { TOO_LARGE } from "../journal/replica.ts";
import { isDamage } from "../storage/damage/control.ts";
import { explainFailure } from "../storage/file/data-folder.ts";
import type { Storage } from "../storage/storage.ts";

const RETRY_MS = 250;
/** If the storage needs more restarts than this within `PERIOD_MS`, the server gives up on it. */
const MAX_STARTS = 5;
const PERIOD_MS = 60_000;
const MAX_FINDINGS = 1000;

/** Tracks whether the storage works, words its failures for the operator and for clients, and restarts it. */
export class Supervisor {
  /** False from a failure until the disk takes a write again. */
  healthy = true;
  /** How often damage has been met. */
  damageFound = 0;
  readonly #findings = new BoundedMap<string, true>(MAX_FINDINGS);
  readonly #storage: Storage;
  readonly #clock: Clock;
  readonly #log: LogWriter;
  readonly #probe: () => void;
  readonly #lost = defer<Error>();
  #starts: number[] = [];
  #cancelRetry: Cancel | undefined;
  readonly #stopping = defer();
  #stopped = false;

  /** `probe` commits a small write, to find out whether the disk works again. */
  constructor(storage: Storage, clock: Clock, log: LogWriter, probe: () => void) {
    this.#storage = storage;
    this.#clock = clock;
    this.#log = log;
    this.#probe = probe;
  }

  get lost(): Promise<Error> {
    return this.#lost.promise;
  }

  noteWrite(): void {
    if (!this.healthy) this.#log.info("Storage works again", { file: this.#storage.name });
    this.healthy = true;
  }

  /** Schedules a probe of the disk, and returns the error for clients. `retry` becomes that error's `retry`. */
  noteFailure(cause: unknown, retry?: Promise<void>): BrokerError {
    if (this.healthy) this.#log.error("Storage has failed", { file: this.#storage.name, error: explainFailure(cause) });
    this.healthy = false;
    if (isDamage(cause)) this.damageFound++;
    if (!this.#stopped) {
      this.#cancelRetry ??= this.#clock.after(RETRY_MS, () => {
        this.#cancelRetry = undefined;
        if (!this.healthy) this.#probe();
      });
    }
    let problem = /full/.test(String(cause)) ? "The server's disk is full" : "The server could not write to its disk";
    if (String(cause).includes(TOO_LARGE)) problem = `The server refused a transaction, because ${TOO_LARGE}`;
    if (isDamage(cause)) problem = "The server's data is damaged, and its operator must run stompgate repair";
    return new BrokerError("unavailable", `${problem}. Send whatever got no receipt again later.`, { cause, retry });
  }

  /** The same damage is met again and again, so each finding is logged once. */
  noteDamage(finding: string): void {
    this.damageFound++;
    if (!this.#findings.has(finding))
      this.#log.error("Stored data is damaged", { file: this.#storage.name, error: explainFailure(finding) });
    this.#findings.set(finding, true);
  }

  /** Restarts the storage, and returns true if it is back. After a false, the storage is never tried again. */
  async recover(fault: unknown): Promise<boolean> {
    const file = this.#storage.name;
    this.healthy = false;
    if (this.#stopped) return false;
    this.#log.error("Storage is starting again", { file, error: (fault as Error).stack ?? String(fault) });
    let cause = fault;
    while (!this.#stopped && this.#mayStart()) {
      try {
        await this.#storage.recover(this.#clock.now());
        this.noteWrite();
        return true;
      } catch (error) {
        cause = error;
        await pause(this.#clock, RETRY_MS, this.#stopping.promise);
      }
    }
    this.stop();
    this.#log.error("Storage cannot be brought back", { file, error: explainFailure(cause) });
    this.#lost.resolve(new Error(`the storage in ${file} cannot be brought back: ${explainFailure(cause)}`, { cause }));
    return false;
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelRetry?.();
    this.#stopping.resolve();
  }

  #mayStart(): boolean {
    const now = this.#clock.elapsed();
    this.#starts = [...this.#starts.filter((time) => now - time < PERIOD_MS), now];
    return this.#starts.length <= MAX_STARTS;
  }
}
