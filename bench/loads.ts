// Each load gives one figure. A rate counts what consumers received, and a load that lost a message throws instead.
import { Buffer } from "node:buffer";
import { setTimeout as sleep } from "node:timers/promises";
import { type Target, Wire } from "./wire.ts";

export interface Timing {
  readonly warmMs: number;
  readonly measureMs: number;
}

export interface TopicShape {
  readonly subscribers?: number;
  /** Sent and not yet seen by the slowest subscriber. */
  readonly window?: number;
  readonly bodyBytes?: number;
  /** With any, one of them differs in every message. */
  readonly headers?: number;
  readonly prefix?: string;
}

const BODY_BYTES = 256;
const DRAIN_TIMEOUT_MS = 20_000;
const RECEIPT_WINDOW = 64;
const MAX_BACKLOG = 5000;
const SERIAL_DIGITS = 12;

function newDestination({ protocol }: Target, prefix: string): string {
  return `${protocol === "nats" ? "" : prefix}bench${crypto.randomUUID().slice(0, 8)}`;
}

function sendFrame({ protocol }: Target, destination: string, body: string, headers = ""): string {
  if (protocol === "nats") return `PUB ${destination} ${body.length}\r\n${body}\r\n`;
  return `SEND\ndestination:${destination}\ncontent-length:${body.length}\n${headers}\n${body}\0`;
}

export async function connectMany(target: Target, count: number): Promise<Wire[]> {
  const wires: Wire[] = [];
  while (wires.length < count) wires.push(await Wire.connect(target));
  return wires;
}

async function ratePerSecond({ warmMs, measureMs }: Timing, count: () => number): Promise<number> {
  await sleep(warmMs);
  const [before, startedAt] = [count(), performance.now()];
  await sleep(measureMs);
  return ((count() - before) * 1000) / (performance.now() - startedAt);
}

/** Waits for what is still on its way, then closes the connections. */
async function finish(wires: Wire[], missing: () => number): Promise<void> {
  const deadline = Date.now() + DRAIN_TIMEOUT_MS;
  while (missing() > 0 && Date.now() < deadline) await sleep(5);
  const failure = wires.find((wire) => wire.failure)?.failure;
  for (const wire of wires) wire.close();
  if (failure || missing() !== 0) throw failure ?? new Error(`${missing()} messages were lost`);
}

/** Deliveries a second. With the store's prefix, it measures appending and following. */
export async function topicRate(target: Target, timing: Timing, shape: TopicShape = {}): Promise<number> {
  const { subscribers = 1, window = 1000, bodyBytes = BODY_BYTES, headers = 0, prefix = "/topic/" } = shape;
  const destination = newDestination(target, prefix);
  const [publisher, ...readers] = (await connectMany(target, subscribers + 1)) as [Wire, ...Wire[]];
  const frames = Array.from({ length: window }, (_, serial) => {
    const lines = Array.from(
      { length: headers },
      (_, index) => `header-${index}:value-${String(index === 0 ? serial : index).padStart(8, "0")}\n`,
    );
    return sendFrame(target, destination, "x".repeat(bodyBytes), lines.join(""));
  });
  const burst = Buffer.from(frames.join(""));
  const received = readers.map(() => 0);
  let sent = 0;
  let sending = true;
  const topUp = (): void => {
    const room = sending ? window - (sent - Math.min(...received)) : 0;
    if (room > 0) publisher.write(burst.subarray(0, (room * burst.length) / window));
    sent += room;
  };
  for (const [index, reader] of readers.entries()) {
    await reader.subscribe(destination);
    reader.onMessage = () => void (received[index] as number)++;
    reader.onRead = topUp;
  }
  const delivered = (): number => received.reduce((total, count) => total + count, 0);
  topUp();
  const rate = await ratePerSecond(timing, delivered);
  sending = false;
  await finish([publisher, ...readers], () => sent * subscribers - delivered());
  return rate;
}

/** Messages a second through a durable queue, each with a receipt and an ACK, from 4 producers to 4 consumers. */
export async function queueRate(target: Target, timing: Timing): Promise<number> {
  const destination = newDestination(target, "/queue/");
  const [producers, consumers] = [await connectMany(target, 4), await connectMany(target, 4)];
  const padding = "x".repeat(BODY_BYTES - SERIAL_DIGITS);
  const unreceipted = producers.map(() => 0);
  const undelivered = new Set<number>();
  let sent = 0;
  let sending = true;
  const topUp = (): void => {
    for (const [index, producer] of producers.entries()) {
      let frames = "";
      for (
        ;
        sending && (unreceipted[index] as number) < RECEIPT_WINDOW && undelivered.size < MAX_BACKLOG;
        (unreceipted[index] as number)++
      ) {
        undelivered.add(++sent);
        frames += sendFrame(
          target,
          destination,
          padding + String(sent).padStart(SERIAL_DIGITS, "0"),
          "persistent:true\nreceipt:r\n",
        );
      }
      if (frames) producer.write(frames);
    }
  };
  for (const [index, producer] of producers.entries()) {
    producer.onOther = () => void (unreceipted[index] as number)--;
    producer.onRead = topUp;
  }
  for (const consumer of consumers) {
    await consumer.subscribe(destination, "ack:client-individual\nprefetch-count:64\nactivemq.prefetchSize:64\n");
    let acks = "";
    consumer.onMessage = (bytes, start, end) => {
      const text = bytes.toString("latin1", start, end);
      const idAt = text.indexOf("\nack:") + "\nack:".length;
      undelivered.delete(Number(text.slice(-SERIAL_DIGITS)));
      acks += `ACK\nid:${text.slice(idAt, text.indexOf("\n", idAt))}\n\n\0`;
    };
    consumer.onRead = () => {
      if (acks) consumer.write(acks);
      acks = "";
      topUp();
    };
  }
  topUp();
  const rate = await ratePerSecond(timing, () => sent - undelivered.size);
  sending = false;
  await finish([...producers, ...consumers], () => undelivered.size);
  return rate;
}

/** Microseconds from sending one frame to receiving the message that it causes, at each percentile. */
async function roundTrips(
  sender: Wire,
  receiver: Wire,
  frame: string,
  timing: Timing,
  percentiles: number[],
): Promise<number[]> {
  const bytes = Buffer.from(frame);
  const trips: number[] = [];
  const measureFrom = performance.now() + timing.warmMs;
  let sentAt: number | undefined = performance.now();
  receiver.onMessage = (message, start, end) => {
    const now = performance.now();
    if (now > measureFrom) trips.push((now - (sentAt as number)) * 1000);
    if (trips.length === 1 && message.subarray(start, end).includes("stomp-error"))
      receiver.failure = new Error("a request failed");
    sentAt = now < measureFrom + timing.measureMs ? performance.now() : undefined;
    if (sentAt) sender.write(bytes);
  };
  sender.write(bytes);
  await sleep(timing.warmMs + timing.measureMs);
  await finish([sender, receiver], () => (sentAt ? 1 : 0));
  trips.sort((a, b) => a - b);
  return percentiles.map((percentile) => trips[Math.floor((trips.length * percentile) / 100)] as number);
}

export async function eventLatency(target: Target, timing: Timing): Promise<number[]> {
  const destination = newDestination(target, "/topic/");
  const [publisher, subscriber] = (await connectMany(target, 2)) as [Wire, Wire];
  await subscriber.subscribe(destination);
  return roundTrips(publisher, subscriber, sendFrame(target, destination, "x".repeat(BODY_BYTES)), timing, [50, 99]);
}

/** Something must be answering at `destination`. */
export async function commandLatency(target: Target, timing: Timing, destination: string): Promise<number[]> {
  const client = await Wire.connect(target);
  await client.subscribe("/reply/r");
  return roundTrips(
    client,
    client,
    sendFrame(target, destination, "x".repeat(BODY_BYTES), "reply-to:/reply/r\n"),
    timing,
    [50, 99],
  );
}

/** Fills a store channel or a queue with `count` messages, then gives how many a second one consumer reads back. */
export async function backlogRate(target: Target, prefix: string, count: number): Promise<number> {
  const destination = newDestination(target, prefix);
  const client = await Wire.connect(target);
  const burst = sendFrame(target, destination, "x".repeat(BODY_BYTES)).repeat(10_000);
  for (let sent = 0; sent < count; sent += 10_000) await client.ask(`${burst}UNSUBSCRIBE\nid:none\nreceipt:r\n\n\0`);
  const startedAt = performance.now();
  let received = 0;
  let lastAt = 0;
  client.onMessage = () => void received++;
  client.onRead = () => {
    lastAt = performance.now();
  };
  await client.subscribe(destination, "start-from:first\n");
  await finish([client], () => count - received);
  return (count * 1000) / (lastAt - startedAt);
}

/** Keeps `count` wildcard subscriptions that match nothing while `load` runs. */
export async function besideWildcards(target: Target, count: number, load: () => Promise<number>): Promise<number> {
  const holders = await connectMany(target, Math.ceil(count / 10_000));
  for (const [holder, wire] of holders.entries()) {
    const frames = Array.from(
      { length: count / holders.length },
      (_, id) =>
        `SUBSCRIBE\nid:${id}\ndestination:/topic/${id % 2 ? `*.n${holder}-${id}` : `n${holder}-${id}.>`}\n\n\0`,
    );
    await wire.ask(`${frames.join("")}UNSUBSCRIBE\nid:none\nreceipt:r\n\n\0`);
  }
  const result = await load();
  await finish(holders, () => 0);
  return result;
}

/** Kilobytes of resident memory for each idle, subscribed connection. */
export async function idleCost(target: Target, count: number, residentKb: () => number): Promise<number> {
  const before = residentKb();
  const destination = newDestination(target, "/topic/");
  const wires = await connectMany(target, count);
  for (const wire of wires) await wire.subscribe(destination);
  await sleep(2000);
  const cost = (residentKb() - before) / count;
  await finish(wires, () => 0);
  return cost;
}
