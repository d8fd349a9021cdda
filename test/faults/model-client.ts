// What one client may expect, worked out from the contract alone. A breach goes into `world.breaches`.
import type { Server } from "../../src/server.ts";
import { bodyOf, type Checker, NAME_HEADER, type Value } from "../support/checker.ts";
import type { FakeClock } from "../support/fake-clock.ts";
import type { TestFrame } from "../support/stomp-client.ts";
import { MemorySocket } from "./memory-socket.ts";

export const ACK_TIMEOUT_MS = 3000;

export interface World {
  readonly server: Server;
  readonly clock: FakeClock;
  readonly checker: Checker;
  readonly clients: readonly ModelClient[];
  readonly breaches: string[];
}

interface Delivery {
  readonly id: string;
  readonly value: Value;
  readonly takenAt: number;
}

interface Subscription {
  readonly destination: string;
  readonly ack: string;
  readonly window: number;
  readonly read: ReturnType<Checker["reader"]>;
  state: "asked" | "live" | "leaving" | "left";
  /** Not answered yet, overdue or not. */
  readonly deliveries: Delivery[];
  lastSequence: number;
}

export class ModelClient {
  readonly socket: MemorySocket;
  readonly subscriptions: Subscription[] = [];
  readonly #world: World;
  readonly #name: string;
  /** For each receipt still awaited, what it will vouch for; last, the work since. */
  readonly #promised: (() => void)[][] = [[]];
  #receipts = 0;
  #session: string | undefined;
  #leaving = false;

  constructor(world: World, name: string) {
    this.#world = world;
    this.#name = name;
    this.socket = new MemorySocket(world.server);
    this.socket.on("data", () => {
      for (const frame of this.socket.client.frames.splice(0)) this.#take(frame);
    });
    this.socket.client.write("CONNECT", { "accept-version": "1.2" });
  }

  /** Asks the server, because the ERROR that says so may still be waiting behind receipts. */
  get open() {
    if (this.#leaving || this.socket.client.ended) return false;
    return !this.#session || this.#world.server.sessions.open.has(this.#session);
  }

  get active() {
    return this.open ? this.subscriptions.filter(({ state }) => state === "asked" || state === "live") : [];
  }

  holds({ deliveries }: Subscription) {
    return deliveries.filter(({ takenAt }) => this.#world.clock.elapsed() - takenAt < ACK_TIMEOUT_MS);
  }

  send(destination: string, size: number, delayMs: number, receipt: boolean) {
    const { checker } = this.#world;
    const value = checker.send(`${this.#name}${destination}${delayMs ? checker.counts.sent : ""}`, destination, size);
    const headers = { destination, [NAME_HEADER]: value.name, "content-length": size, "x-delay": delayMs };
    this.#write("SEND", headers, receipt, () => checker.confirm(value), bodyOf(value));
  }

  subscribe(destination: string, ack: string, window: number) {
    const read = this.#world.checker.reader(true);
    const subscription: Subscription = {
      destination,
      ack,
      window,
      read,
      state: "asked",
      deliveries: [],
      lastSequence: 0,
    };
    const id = this.subscriptions.push(subscription) - 1;
    this.#write("SUBSCRIBE", { id, destination, ack, "prefetch-count": window, "start-from": "first" }, true, () => {
      if (subscription.state === "asked") subscription.state = "live";
    });
  }

  unsubscribe(subscription: Subscription) {
    subscription.state = "leaving";
    this.#write("UNSUBSCRIBE", { id: this.subscriptions.indexOf(subscription) }, true, () => {
      subscription.state = "left";
    });
  }

  /** An overdue delivery may be named too, and then settles nothing. */
  answer(subscription: Subscription, index: number, verdict: "ack" | "nack" | "reject", receipt: boolean) {
    const { deliveries, ack } = subscription;
    const { id } = deliveries[index];
    const held = this.holds(subscription);
    const named = ack === "client" ? deliveries.splice(0, index + 1) : deliveries.splice(index, 1);
    const acked = verdict === "ack" ? named.filter((each) => held.includes(each)) : [];
    for (const { value } of acked) value.consumed = true;
    this.#write(verdict === "ack" ? "ACK" : "NACK", { id, requeue: String(verdict !== "reject") }, receipt, () => {
      for (const { value } of acked) this.#world.checker.confirmAck(value);
    });
  }

  leave(politely: boolean) {
    this.#leaving = true;
    if (politely) this.#write("DISCONNECT", {}, true, () => {});
    else this.socket.destroy();
  }

  get awaitsReceipt() {
    return this.#promised.length > 1 && !this.socket.client.ended;
  }

  #write(command: string, headers: object, receipt: boolean, effect: () => void, body?: Buffer) {
    this.#promised.at(-1)?.push(effect);
    const id = this.#receipts + this.#promised.length;
    if (receipt) this.#promised.push([]);
    this.socket.client.write(command, { ...headers, ...(receipt && { receipt: id }) }, body);
  }

  #take(frame: TestFrame) {
    const { command, headers } = frame;
    if (command === "CONNECTED") this.#session = headers.session;
    else if (command === "MESSAGE") this.#receive(frame, this.subscriptions[Number(headers.subscription)]);
    else if (command === "ERROR")
      this.#expect(/disk|stopping/.test(frame.text), `no ERROR but for the disk or a stop, not ${frame.text}`);
    else {
      this.#expect(headers["receipt-id"] === String(++this.#receipts), "receipts in the order asked");
      for (const effect of this.#promised.shift() ?? []) effect();
    }
  }

  #receive(frame: TestFrame, subscription: Subscription) {
    const { clients, clock } = this.#world;
    this.#expect(subscription.state !== "asked", "no MESSAGE before the SUBSCRIBE's receipt");
    this.#expect(subscription.state !== "left", "no MESSAGE after the UNSUBSCRIBE's receipt");
    if (!this.active.includes(subscription)) return;
    const value = subscription.read(frame);
    if (!value) return;
    if (value.sequence !== undefined) {
      this.#expect(value.sequence === ++subscription.lastSequence, "a store's messages with no gap and no repeat");
      return;
    }
    const held = clients.flatMap((client) => client.active.flatMap((each) => client.holds(each)));
    this.#expect(!held.some((each) => each.value === value), `${value.name} with one consumer at a time`);
    subscription.deliveries.push({ id: frame.headers.ack, value, takenAt: clock.elapsed() });
    this.#expect(this.holds(subscription).length <= subscription.window, "no more than prefetch-count at once");
  }

  #expect(holds: boolean, what: string) {
    if (!holds) this.#world.breaches.push(`${this.#name} expected ${what}`);
  }
}
