import { setTimeout as sleep } from "node:timers/promises";
import { type Draft, drafts } from "../messages.ts";

/** Messages that may be unconfirmed at once, and that consumers may hold at once: four STOMP windows. */
export const BATCH = 256;
/** Sent and not yet received. The bound keeps KubeMQ from dropping events, and a queue from growing. */
const MAX_UNDER_WAY = 8 * BATCH;
const DRAIN_MS = 30_000;

export type Pattern = "queues" | "events" | "store";

/** Counts one run, and holds its producers back when its consumers lag. */
export class Load {
  readonly channel = `bench.${crypto.randomUUID()}`;
  readonly #drafts = drafts();
  #taken = 0;
  #sent = 0;
  #received = 0;
  #running = true;
  #waiting: (() => void)[] = [];

  next(): Draft {
    return this.#drafts[this.#taken++ % this.#drafts.length] as Draft;
  }

  receive(count: number): void {
    this.#received += count;
    if (this.#sent - this.#received < MAX_UNDER_WAY) for (const wake of this.#waiting.splice(0)) wake();
  }

  /** Messages received in a second. It throws if any that was sent never arrives. */
  async measure(seconds: number, count: number, senders: (() => Promise<unknown>)[]): Promise<number> {
    const producing = Promise.all(senders.map((send) => this.#produce(count, send)));
    await Promise.race([producing, sleep(seconds * 250)]);
    const [startedAt, before] = [performance.now(), this.#received];
    await Promise.race([producing, sleep(seconds * 1000)]);
    const rate = ((this.#received - before) * 1000) / (performance.now() - startedAt);
    this.#running = false;
    for (const wake of this.#waiting) wake();
    await producing;
    for (const deadline = Date.now() + DRAIN_MS; this.#received < this.#sent; await sleep(10)) {
      if (Date.now() > deadline) throw new Error(`${this.#sent - this.#received} of ${this.#sent} never arrived`);
    }
    return rate;
  }

  async #produce(count: number, send: () => Promise<unknown>): Promise<void> {
    while (this.#running) {
      if (this.#sent - this.#received >= MAX_UNDER_WAY) await new Promise<void>((wake) => this.#waiting.push(wake));
      this.#sent += count;
      await send();
    }
  }
}
