// A client that has nothing to do with the load. It has a thread of its own, so that the load's work in this process
// does not count as the server's. This file is both ends.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { newDestination } from "../loads.ts";
import { type Target, Wire } from "../wire.ts";

const PAUSE_MS = 5;
/** A bystander that has no answer this long after the load has ended will get none. */
const LAST_ANSWER_MS = 30_000;

/** The longest waits, in milliseconds. */
export interface Waits {
  /** From sending an event to getting it back. */
  readonly roundTrip: number;
  /** From a SEND to a queue to its RECEIPT. */
  readonly receipt: number;
}

/** Gives the bystander's waits while `load` runs. */
export async function waitsDuring(target: Target, load: () => Promise<unknown>): Promise<Waits> {
  const worker = new Worker(new URL(import.meta.url), { workerData: target });
  try {
    await once(worker, "message");
    const result = once(worker, "message");
    result.catch(() => {});
    await load();
    worker.postMessage("stop");
    const answered = await Promise.race([result, sleep(LAST_ANSWER_MS, undefined, { ref: false })]);
    if (!answered) throw new Error("the bystander lost an event or a receipt");
    return answered[0] as Waits;
  } finally {
    await worker.terminate();
  }
}

async function probe(target: Target): Promise<Waits> {
  const [listener, producer] = [await Wire.connect(target), await Wire.connect(target)];
  const [topic, queue] = [newDestination(target, "/topic/"), newDestination(target, "/queue/")];
  await listener.subscribe(topic);
  await producer.subscribe(queue);
  const echo = (): Promise<void> =>
    new Promise((resolve) => {
      listener.onMessage = () => resolve();
      listener.write(`SEND\ndestination:${topic}\n\nx\0`);
    });
  const send = (): Promise<void> => producer.ask(`SEND\ndestination:${queue}\nreceipt:r\n\nx\0`);
  await echo().then(send);

  let running = true;
  parentPort?.once("message", () => {
    running = false;
  });
  parentPort?.postMessage("ready");
  async function longest(act: () => Promise<void>): Promise<number> {
    let most = 0;
    for (; running; await sleep(PAUSE_MS)) {
      const startedAt = performance.now();
      await act();
      most = Math.max(most, performance.now() - startedAt);
    }
    return most;
  }
  const [roundTrip, receipt] = await Promise.all([longest(echo), longest(send)]);
  for (const wire of [listener, producer]) wire.close();
  return { roundTrip, receipt };
}

if (!isMainThread) parentPort?.postMessage(await probe(workerData as Target));
