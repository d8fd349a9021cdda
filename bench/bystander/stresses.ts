// What one party can do that must not harm the others. Each stress sets itself up, and gives the part to be watched.
// That part throws if a message was lost or a connection was closed.
import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { connectMany, fill, finish, newDestination } from "../loads.ts";
import { type Target, Wire } from "../wire.ts";

export interface Stress {
  readonly budgetMib?: number;
  /** `hasSmallBudget` if the server has less than the default. */
  prepare(target: Target, hasSmallBudget?: boolean): Promise<() => Promise<unknown>>;
}

const MIB = 1024 * 1024;
const SYNC = "UNSUBSCRIBE\nid:none\nreceipt:r\n\n\0";

function sends(destination: string, count: number, bodyBytes: number, lines = ""): Buffer {
  const frame = `SEND\ndestination:${destination}\n${lines}content-length:${bodyBytes}\n\n${"x".repeat(bodyBytes)}\0`;
  return Buffer.alloc(count * frame.length, frame);
}

/** Gives the function that says how many messages they have had in all. */
function counting(wires: readonly Wire[]): () => number {
  let received = 0;
  for (const wire of wires) wire.onMessage = () => void received++;
  return () => received;
}

async function sendAndSync(wire: Wire, frames: Buffer): Promise<void> {
  wire.write(frames);
  await wire.ask(SYNC);
}

function fanOut(prefix: string, publishers: number, each: number, readers: number, bodyBytes = 32): Stress["prepare"] {
  return async (target) => {
    const destination = newDestination(target, prefix);
    const [senders, wires] = [await connectMany(target, publishers), await connectMany(target, readers)];
    const received = counting(wires);
    for (const wire of wires) await wire.subscribe(destination);
    return async () => {
      await Promise.all(senders.map((sender) => sendAndSync(sender, sends(destination, each, bodyBytes))));
      await finish([...senders, ...wires], () => publishers * each * readers - received());
    };
  };
}

function flood(producers: number, each: number, bodyBytes: number): Stress["prepare"] {
  return async (target) => {
    const wires = await connectMany(target, producers);
    const frames = sends(newDestination(target, "/queue/"), each, bodyBytes);
    return async () => {
      await Promise.all(wires.map((wire) => sendAndSync(wire, frames)));
      await finish(wires, () => 0);
    };
  };
}

function replays(connections: number, channels: number, count: number): Stress["prepare"] {
  return async (target) => {
    const names = Array.from({ length: channels }, () => newDestination(target, "/topic-store/"));
    const wires = await connectMany(target, connections);
    const received = counting(wires);
    for (const name of names) await fill(wires[0] as Wire, target, name, count);
    const frames = names.map((name, id) => `SUBSCRIBE\nid:${id}\ndestination:${name}\nstart-from:first\n\n\0`).join("");
    return async () => {
      for (const wire of wires) wire.write(frames);
      await finish(wires, () => connections * channels * count - received());
    };
  };
}

/** Each consumer holds what it gets. Gives the function that closes them. */
export async function holdLargeJobs(target: Target): Promise<() => Promise<void>> {
  const wires = await connectMany(target, 20);
  for (const wire of wires) {
    const queue = newDestination(target, "/queue/");
    await sendAndSync(wire, sends(queue, 100, MIB / 4));
    await wire.subscribe(queue, "ack:client-individual\nack-timeout:0\n");
  }
  return () => finish(wires, () => 0);
}

export const STRESSES: Readonly<Record<string, Stress>> = {
  "30,000 events to 900 readers": { prepare: fanOut("/topic/", 1, 30_000, 900) },
  "10,000 events to 900 readers, budget 256 MiB": { budgetMib: 256, prepare: fanOut("/topic/", 1, 10_000, 900) },
  "10,000 events to 900 that never read, budget 256 MiB": {
    budgetMib: 256,
    async prepare(target) {
      const topic = newDestination(target, "/topic/");
      const [publisher, ...readers] = (await connectMany(target, 901)) as [Wire, ...Wire[]];
      for (const reader of readers) await reader.subscribe(topic).then(() => reader.pause());
      return async () => {
        await sendAndSync(publisher, sends(topic, 10_000, 1000));
        await finish([publisher, ...readers], () => 0);
      };
    },
  },
  "400 publishers to 500 readers": { prepare: fanOut("/topic/", 400, 25, 500) },
  "60 events of 256 KiB to 300 readers": { prepare: fanOut("/topic/", 1, 60, 300, MIB / 4) },
  "5,000 store events to 900 readers": { prepare: fanOut("/topic-store/", 1, 5000, 900) },
  "10,000 events to a reader that pauses": {
    async prepare(target) {
      const topic = newDestination(target, "/topic/");
      const [publisher, reader] = (await connectMany(target, 2)) as [Wire, Wire];
      const received = counting([reader]);
      await reader.subscribe(topic);
      return async () => {
        reader.pause();
        await Promise.all([sendAndSync(publisher, sends(topic, 10_000, 1000)), sleep(50)]);
        reader.resume();
        await finish([publisher, reader], () => 10_000 - received());
      };
    },
  },
  "100,000 requests whose callers leave": {
    async prepare(target, hasSmallBudget) {
      const [last, ...callers] = (await connectMany(target, 101)) as [Wire, ...Wire[]];
      const command = newDestination(target, "/command/");
      for (const wire of [last, ...callers]) await wire.subscribe("/reply/r");
      return async () => {
        const ask = (wire: Wire): Promise<void> =>
          sendAndSync(wire, sends(command, 1000, 32, "reply-to:/reply/r\n")).catch((error: Error) => {
            // They hold about 300 MiB, so a smaller budget has to refuse some.
            if (!hasSmallBudget || !error.message.includes("limit exceeded")) throw error;
          });
        await Promise.all(callers.map(ask));
        for (const wire of callers) wire.close();
        let timeouts = 0;
        last.onMessage = (bytes, start, end) => {
          if (bytes.subarray(start, end).includes("stomp-error:timeout")) timeouts++;
          else last.failure = new Error("a later request was refused");
        };
        last.write(sends(command, 10, 32, "reply-to:/reply/r\ntimeout:1\n"));
        await finish([last], () => 10 - timeouts);
      };
    },
  },
  "20 queues of large jobs": { prepare: async (target) => () => holdLargeJobs(target).then((close) => close()) },
  "500 replays at once": { prepare: replays(500, 1, 10_000) },
  "One connection replays 100 channels": { prepare: replays(1, 100, 10_000) },
  "A producer that asks for no receipts": { prepare: flood(1, 400_000, 256) },
  "100 such producers": { prepare: flood(100, 4000, 256) },
  "50 producers of 1 MiB messages": { prepare: flood(50, 10, MIB) },
  "A 50 MB message, sent and then consumed": {
    async prepare(target) {
      const queue = newDestination(target, "/queue/");
      const wire = await Wire.connect(target);
      const received = counting([wire]);
      const frame = sends(queue, 1, 50_000_000);
      return async () => {
        await sendAndSync(wire, frame);
        await wire.subscribe(queue);
        while (received() === 0 && !wire.failure) await sleep(5);
        await wire.ask(SYNC);
        await finish([wire], () => 0);
      };
    },
  },
};
