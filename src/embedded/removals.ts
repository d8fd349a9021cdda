// Removes what a queue holds at one moment, and nothing sent later. The disk's part is storage/queue/removals.ts.

import type { Clock } from "../broker/clock.ts";
import { type Deferred, defer } from "../broker/confirmation.ts";
import { Alarm } from "../broker/primitives/timers.ts";
import type { Committer } from "./commit/committer.ts";

const QUEUES_PER_SWEEP = 500;
const RETRY_MS = 1000;

export class Removals {
  readonly #committer: Committer;
  readonly #retry: Alarm;
  /** The removed queues that are still to be swept, the longest waiting first. */
  readonly #unswept = new Map<string, Deferred<void>>();
  #serial: number;
  #sweeping = false;

  /** `serial` is the serial number of the last removal on disk. */
  constructor(committer: Committer, clock: Clock, serial: number) {
    this.#committer = committer;
    this.#retry = new Alarm(clock, () => void this.#sweep());
    this.#serial = serial;
  }

  /** Removes the queue's messages in the next commit. Resolves once none of them is left on disk to be claimed. */
  start(channel: string): Promise<void> {
    const swept = defer();
    this.#committer.dropUnwritten(channel);
    this.#committer.settlements.list.push({ kind: "removal", channel, serial: ++this.#serial });
    const earlier = this.#unswept.get(channel);
    if (earlier) void swept.promise.then(earlier.resolve);
    this.#unswept.set(channel, swept);
    void this.#sweep();
    return swept.promise;
  }

  /** Stops sweeping. The next start finds the tombstones and finishes the sweeps. */
  close(): void {
    this.#retry.cancel();
    for (const swept of this.#unswept.values()) swept.resolve();
    this.#unswept.clear();
  }

  async #sweep(): Promise<void> {
    if (this.#sweeping) return;
    this.#sweeping = true;
    try {
      while (this.#unswept.size > 0) await this.#sweepSome();
    } catch {
      if (this.#unswept.size > 0) this.#retry.setWithin(RETRY_MS);
    }
    this.#sweeping = false;
  }

  async #sweepSome(): Promise<void> {
    const some = new Map<string, Deferred<void>>();
    const outcome = await this.#committer.run(() => {
      for (const [channel, swept] of this.#unswept) if (some.set(channel, swept).size === QUEUES_PER_SWEEP) break;
      return { kind: "sweep", channels: [...some.keys()] };
    });
    const finished = new Set(outcome.swept);
    for (const [channel, swept] of some) {
      // The queue was removed again during this commit, and that removal needs its own sweep.
      if (this.#unswept.get(channel) !== swept) continue;
      this.#unswept.delete(channel);
      if (finished.has(channel)) swept.resolve();
      else this.#unswept.set(channel, swept);
    }
  }
}
