// No runtime reports every accept that fails for want of a file descriptor, so this tries to open one itself.
import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import type { Clock } from "../broker/clock.ts";
import { Alarm } from "../broker/primitives/timers.ts";
import type { Log } from "../telemetry/telemetry.ts";

const CHECK_INTERVAL_MS = 5000;
const WARNING_INTERVAL_MS = 60_000;
const REMEDIES: Readonly<Record<string, string>> = {
  EMFILE: "Raise the process's limit (ulimit -n, LimitNOFILE), or lower CONNECTORS_STOMP_MAX_CONNECTIONS.",
  ENFILE: "Raise the system's limit on open files.",
};

/** Logs that the process has run out of file descriptors. */
export class DescriptorWatch {
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #alarm: Alarm;
  #quietUntil = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock, log: Log) {
    this.#clock = clock;
    this.#log = log;
    this.#alarm = new Alarm(clock, () => this.start());
  }

  /** Checks now, and then from time to time. */
  start(): void {
    this.check();
    this.#alarm.setWithin(CHECK_INTERVAL_MS);
  }

  /** Call after each accept too, so that a shortage that ends between two timed checks is still seen. */
  check(): void {
    try {
      closeSync(openSync(devNull, "r"));
    } catch (error) {
      const { code = "" } = error as NodeJS.ErrnoException;
      const advice = REMEDIES[code];
      if (!advice || this.#clock.elapsed() < this.#quietUntil) return;
      this.#quietUntil = this.#clock.elapsed() + WARNING_INTERVAL_MS;
      this.#log.warn("Out of file descriptors: new connections cannot be accepted", { code, advice });
    }
  }

  stop(): void {
    this.#alarm.cancel();
  }
}
