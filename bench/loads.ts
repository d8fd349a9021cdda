// Each load gives one figure. A rate counts what consumers received, and a load that lost a message throws instead.
import { setTimeout as sleep } from "node:timers/promises";
import { drafts, type MessageShape, Ring, sendFrame } from "./messages.ts";
import { type Target, Wire } from "./wire.ts";

export interface Timing {
  readonly warmMs: number;
  readonly measureMs: number;
}

export interface TopicShape extends MessageShape {
  readonly subscribers?: number;
  /** Sent and not yet seen by the slowest subscriber. */
  readonly window?: number;
  /** Sent to in turn. */
  readonly destinations?: number;
  readonly prefix?: string;
}

export interface QueueShape {
  readonly destination?: string;
  /** Through an exchange: where the message with this number is sent, and the queues that the consumers share out. */
  readonly routed?: { destinationOf(serial: number): string; readonly queues: readonly string[] };
  /** More header lines for the message with this number. */
  readonly lines?: (serial: number) => string;
  /** One message in this many is always refused, and does not count toward the rate. */
  readonly failOneIn?: number;
  /** Each producer sends this many in a transaction, and waits for its COMMIT's receipt. */
  readonly perTransaction?: number;
  /** The queue is a topic's durable subscription, which has one consumer. */
  readonly isSubscription?: boolean;
}

export const ONE_TO_FIFTY: TopicShape = { subscribers: 50, window: 100 };

const DRAIN_TIMEOUT_MS = 120_000;
const RECEIPT_WINDOW = 64;
/** Shared among a queue's consumers. */
const ALL_PREFETCH = 256;
const MAX_BACKLOG = 5000;
const SERIAL_DIGITS = 12;
const SERIAL_MARK = "#".repeat(SERIAL_DIGITS);

export function newDestination({ protocol }: Target, prefix: string): string {
  return `${protocol === "nats" ? "" : prefix}bench${crypto.randomUUID().slice(0, 8)}`;
}

export function ringFor(wire: Wire, { protocol }: Target, names: string[], shape: MessageShape = {}, lines = ""): Ring {
  const frames = drafts(shape).map((draft, at) =>
    sendFrame(protocol, names[at % names.length] as string, draft, lines),
  );
  return new Ring(frames.map((frame) => wire.encode(frame)));
}

export async function connectMany(target: Target, count: number): Promise<Wire[]> {
  const wires: Wire[] = [];
  while (wires.length < count) wires.push(await Wire.connect(target));
  return wires;
}

export async function ratePerSecond({ warmMs, measureMs }: Timing, count: () => number): Promise<number> {
  await sleep(warmMs);
  const [before, startedAt] = [count(), performance.now()];
  await sleep(measureMs);
  return ((count() - before) * 1000) / (performance.now() - startedAt);
}

/** Waits for what is still on its way. */
export async function awaitAll(wires: Wire[], missing: () => number): Promise<void> {
  const deadline = Date.now() + DRAIN_TIMEOUT_MS;
  while (missing() > 0 && Date.now() < deadline && !wires.some((wire) => wire.failure)) await sleep(5);
  const failure = wires.find((wire) => wire.failure)?.failure;
  if (failure || missing() !== 0) throw failure ?? new Error(`${missing()} messages were lost`);
}

/** Closes the connections after that. */
export function finish(wires: Wire[], missing: () => number): Promise<void> {
  return awaitAll(wires, missing).finally(() => {
    for (const wire of wires) wire.close();
  });
}

/** Deliveries a second. With the store's prefix, it measures appending and following. */
export async function topicRate(target: Target, timing: Timing, shape: TopicShape = {}): Promise<number> {
  const { subscribers = 1, window = 1000, destinations = 1, prefix = "/topic/" } = shape;
  const names = Array.from({ length: destinations }, () => newDestination(target, prefix));
  const [publisher, ...readers] = (await connectMany(target, subscribers + 1)) as [Wire, ...Wire[]];
  const ring = ringFor(publisher, target, names, shape);
  const received = readers.map(() => 0);
  let sent = 0;
  let sending = true;
  const topUp = (): void => {
    const room = sending ? window - (sent - Math.min(...received)) : 0;
    ring.take(room, publisher.write);
    sent += room;
  };
  for (const [index, reader] of readers.entries()) {
    for (const name of names) await reader.subscribe(name);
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
export async function queueRate(target: Target, timing: Timing, shape: QueueShape = {}): Promise<number> {
  const {
    perTransaction,
    isSubscription,
    routed,
    destination = newDestination(target, isSubscription ? "/topic/" : "/queue/"),
    lines = () => "",
    failOneIn = Number.POSITIVE_INFINITY,
  } = shape;
  const producers = await connectMany(target, 4);
  const consumers = isSubscription
    ? [await Wire.connect(target, `client-id:${crypto.randomUUID()}\n`)]
    : await connectMany(target, 4);
  const numberedLine = perTransaction ? "transaction:t\nserial" : "receipt";
  const receiptWindow = perTransaction ? 1 : RECEIPT_WINDOW;
  // Each is cut where its number goes: in a header, and at the end of its body.
  const parts = drafts().map((draft, at) => {
    const numbered = { ...draft, body: draft.body.slice(SERIAL_DIGITS) + SERIAL_MARK };
    return sendFrame(
      "stomp",
      routed?.destinationOf(at) ?? destination,
      numbered,
      `persistent:true\n${numberedLine}:${SERIAL_MARK}`,
    ).split(SERIAL_MARK);
  });
  const unreceipted = producers.map(() => 0);
  const undelivered = new Set<number>();
  let done = 0;
  let sent = 0;
  let sending = true;
  const nextSend = (): string => {
    if (++sent % failOneIn !== 0) undelivered.add(sent);
    const [start, middle, end] = parts[sent % parts.length] as string[];
    const serial = String(sent).padStart(SERIAL_DIGITS, "0");
    return `${start}${serial}\n${lines(sent)}${middle}${serial}${end}`;
  };
  const nextTransaction = (length: number): string =>
    `BEGIN\ntransaction:t\n\n\0${Array.from({ length }, nextSend).join("")}COMMIT\ntransaction:t\nreceipt:c\n\n\0`;
  const topUp = (): void => {
    for (const [index, producer] of producers.entries()) {
      let frames = "";
      for (
        ;
        sending && (unreceipted[index] as number) < receiptWindow && undelivered.size < MAX_BACKLOG;
        (unreceipted[index] as number)++
      ) {
        frames += perTransaction ? nextTransaction(perTransaction) : nextSend();
      }
      if (frames) producer.write(frames);
    }
  };
  for (const [index, producer] of producers.entries()) {
    producer.onOther = () => void (unreceipted[index] as number)--;
    producer.onRead = topUp;
  }
  for (const [index, consumer] of consumers.entries()) {
    const name = isSubscription ? "activemq.subscriptionName:bench\n" : "";
    const prefetch = ALL_PREFETCH / consumers.length;
    for (const queue of routed?.queues.filter((_, at) => at % consumers.length === index) ?? [destination])
      await consumer.subscribe(
        queue,
        `${name}ack:client-individual\nprefetch-count:${prefetch}\nactivemq.prefetchSize:${prefetch}\n`,
      );
    let acks = "";
    consumer.onMessage = (bytes, start, end) => {
      const text = bytes.toString("latin1", start, end);
      const idAt = text.indexOf("\nack:") + "\nack:".length;
      const serial = Number(text.slice(-SERIAL_DIGITS));
      if (undelivered.delete(serial)) done++;
      acks += `${serial % failOneIn === 0 ? "NACK" : "ACK"}\nid:${text.slice(idAt, text.indexOf("\n", idAt))}\n\n\0`;
    };
    consumer.onRead = () => {
      if (acks) consumer.write(acks);
      acks = "";
      topUp();
    };
  }
  topUp();
  const rate = await ratePerSecond(timing, () => done);
  sending = false;
  await finish([...producers, ...consumers], () => undelivered.size);
  return rate;
}

/** Microseconds from sending one frame to receiving the message that it causes, at each percentile. */
export async function roundTrips(
  sender: Wire,
  receiver: Wire,
  ring: Ring,
  timing: Timing,
  percentiles: number[],
): Promise<number[]> {
  const trips: number[] = [];
  const measureFrom = performance.now() + timing.warmMs;
  let sentAt: number | undefined = performance.now();
  receiver.onMessage = (message, start, end) => {
    const now = performance.now();
    if (now > measureFrom) trips.push((now - (sentAt as number)) * 1000);
    if (trips.length === 1 && message.subarray(start, end).includes("stomp-error"))
      receiver.failure = new Error("a request failed");
    sentAt = now < measureFrom + timing.measureMs ? performance.now() : undefined;
    if (sentAt) ring.take(1, sender.write);
  };
  ring.take(1, sender.write);
  await sleep(timing.warmMs + timing.measureMs);
  await finish([sender, receiver], () => (sentAt ? 1 : 0));
  trips.sort((a, b) => a - b);
  return percentiles.map((percentile) => trips[Math.floor((trips.length * percentile) / 100)] as number);
}

export async function eventLatency(target: Target, timing: Timing): Promise<number[]> {
  const destination = newDestination(target, "/topic/");
  const [publisher, subscriber] = (await connectMany(target, 2)) as [Wire, Wire];
  await subscriber.subscribe(destination);
  return roundTrips(publisher, subscriber, ringFor(publisher, target, [destination]), timing, [50, 99]);
}

/** Something must be answering at `destination`. */
export async function commandLatency(target: Target, timing: Timing, destination: string): Promise<number[]> {
  const client = await Wire.connect(target);
  await client.subscribe("/reply/r");
  return roundTrips(
    client,
    client,
    ringFor(client, target, [destination], {}, "reply-to:/reply/r\n"),
    timing,
    [50, 99],
  );
}

/** `lines` are more headers for every message. */
export async function fill(
  client: Wire,
  target: Target,
  destination: string,
  count: number,
  lines = "",
): Promise<void> {
  const ring = ringFor(client, target, [destination], {}, lines);
  for (let sent = 0; sent < count; sent += 10_000) {
    ring.take(10_000, client.write);
    await client.ask("UNSUBSCRIBE\nid:none\nreceipt:r\n\n\0");
  }
}

/** Fills a store channel or a queue with `count` messages, then gives how many a second one consumer reads back. */
export async function backlogRate(target: Target, prefix: string, count: number): Promise<number> {
  const destination = newDestination(target, prefix);
  const client = await Wire.connect(target);
  await fill(client, target, destination, count);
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
