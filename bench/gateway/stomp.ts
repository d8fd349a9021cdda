// The same loads, as STOMP clients of a gateway.
import { once } from "node:events";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { sendFrame } from "../messages.ts";
import { BATCH, Load, type Pattern } from "./load.ts";
import type { PlainClient } from "./plain.ts";

const PREFIXES = { queues: "/queue/", events: "/topic/", store: "/topic-store/" } as const;
const CLIENTS = 4;

/** Just enough of a client for bodies with no NUL. It acknowledges whatever has an `ack` header. */
class Client {
  onMessages: (count: number) => void = () => {};
  readonly #socket: net.Socket;
  readonly #answers: (() => void)[] = [];
  #rest = "";

  constructor(socket: net.Socket) {
    this.#socket = socket;
    socket.setNoDelay(true).setEncoding("latin1");
    socket.on("data", (text: string) => this.#read(text));
  }

  static async connect(port: number): Promise<Client> {
    const socket = net.connect(port, "127.0.0.1");
    await once(socket, "connect");
    const client = new Client(socket);
    await client.call("CONNECT\naccept-version:1.2\n\n\0");
    return client;
  }

  /** The last of `frames` must ask for an answer. */
  call(frames: string): Promise<void> {
    this.#socket.write(frames, "latin1");
    return new Promise((resolve) => this.#answers.push(resolve));
  }

  subscribe(destination: string, ack: string): Promise<void> {
    return this.call(`SUBSCRIBE\nid:${destination}\ndestination:${destination}\nack:${ack}\nreceipt:r\n\n\0`);
  }

  async close(): Promise<void> {
    await this.call("DISCONNECT\nreceipt:r\n\n\0");
    this.#socket.destroy();
  }

  #read(text: string): void {
    const frames = (this.#rest + text).split("\0");
    this.#rest = frames.pop() ?? "";
    let acks = "";
    let messages = 0;
    for (const frame of frames) {
      if (frame.includes("MESSAGE\n")) {
        messages++;
        const id = /\nack:(.*)/.exec(frame)?.[1];
        if (id) acks += `ACK\nid:${id}\n\n\0`;
      } else if (frame.includes("ERROR\n")) throw new Error(frame);
      else this.#answers.shift()?.();
    }
    if (acks) this.#socket.write(acks, "latin1");
    if (messages > 0) this.onMessages(messages);
  }
}

export async function stompRate(port: number, pattern: Pattern, seconds: number): Promise<number> {
  const load = new Load();
  const destination = PREFIXES[pattern] + load.channel;
  const connect = (length: number): Promise<Client[]> =>
    Promise.all(Array.from({ length }, () => Client.connect(port)));
  const producers = await connect(CLIENTS);
  const consumers = await connect(pattern === "queues" ? CLIENTS : 1);
  for (const consumer of consumers) {
    consumer.onMessages = (count) => load.receive(count);
    await consumer.subscribe(destination, pattern === "queues" ? "client-individual" : "auto");
  }
  // Two windows for each producer, as the plain client too has its next batch ready.
  const count = BATCH / CLIENTS;
  const frames = (): string =>
    Array.from({ length: count }, (_, at) =>
      sendFrame("stomp", destination, load.next(), at === count - 1 ? "receipt:r\n" : ""),
    ).join("");
  const senders = [...producers, ...producers].map((producer) => () => producer.call(frames()));
  const rate = await load.measure(seconds, count, senders);
  await Promise.all([...producers, ...consumers].map((client) => client.close()));
  return rate;
}

/** Milliseconds from another program's send to the MESSAGE, for one of many idle queues, sorted. */
export async function idleQueueDelays(
  port: number,
  sender: PlainClient,
  queues: number,
  samples: number,
): Promise<number[]> {
  const root = `bench.${crypto.randomUUID()}`;
  const consumer = await Client.connect(port);
  await Promise.all(
    Array.from({ length: queues }, (_, index) => consumer.subscribe(`/queue/${root}.${index}`, "auto")),
  );
  // Until every queue has been polled once, and so exists.
  await sleep(2000 + 10 * queues);
  const delays: number[] = [];
  while (delays.length < samples) {
    await sleep(Math.random() * 100);
    const arrived = new Promise((resolve) => (consumer.onMessages = resolve));
    const Channel = `${root}.${Math.floor(Math.random() * queues)}`;
    const sentAt = performance.now();
    await Promise.all([arrived, sender.sendQueueMessage({ ClientID: "bench", Channel, Metadata: "x" })]);
    delays.push(performance.now() - sentAt);
  }
  await consumer.close();
  return delays.sort((a, b) => a - b);
}
