import { constants } from "node:os";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

const STOP_SIGNALS = ["SIGINT", "SIGTERM"] as const;
type StopSignal = (typeof STOP_SIGNALS)[number];

let stopping: Promise<StopSignal> | undefined;

/** Resolves at the first SIGINT or SIGTERM. From the first call on, neither ends the process by itself. */
export function stopSignal(): Promise<StopSignal> {
  stopping ??= new Promise((resolve) => {
    for (const signal of STOP_SIGNALS) process.on(signal, () => resolve(signal));
  });
  return stopping;
}

/** A command was stopped before its work was done. */
export class Interrupted extends Error {
  readonly #signal: StopSignal;

  constructor(signal: StopSignal) {
    super("interrupted");
    this.#signal = signal;
  }

  /** A shell stops a script or a loop only if its child died of the signal, so we send the signal to ourselves again. */
  async endProcess(): Promise<never> {
    process.removeAllListeners(this.#signal).kill(process.pid, this.#signal);
    await sleep(100);
    process.exit(128 + constants.signals[this.#signal]);
  }
}

/** Turns a signal into a rejection, so that the caller can clean up. The work itself is not stopped. */
export function interruptible<T>(work: Promise<T>): Promise<T> {
  return Promise.race([work, stopSignal().then((signal) => Promise.reject(new Interrupted(signal)))]);
}
