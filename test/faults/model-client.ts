// What one client may expect, worked out from the contract alone. A breach goes into `world.breaches`.
import type { Server } from "../../src/server/launch.ts";
import { bodyOf, type Checker, NAME_HEADER, type Value } from "../support/checker.ts";
import type { FakeClock } from "../support/fake-clock.ts";
import type { TestFrame } from "../support/stomp-client.ts";
import { MemorySocket } from "./memory-socket.ts";
import { type ModelDurable, TOPIC } from "./model-durable.ts";

export const ACK_TIMEOUT_MS = 3000;

export interface World {
  readonly server: Server;
  readonly clock: FakeClock;
  readonly checker: Checker;
  readonly durables: readonly ModelDurable[];
  readonly totals: Record<"commits" | "aborts" | "lateCommits" | "removals", number>;
  readonly clients: readonly ModelClient[];
  readonly breaches: string[];
}

interface Delivery {
  readonly id: string;
  readonly value: Value;
  readonly takenAt: number;
  /** The open transaction has an answer for it. */
  isAnswered?: boolean;
}

interface Transaction {
  readonly name: string;
  /** Each is called as the COMMIT is written, and returns what its RECEIPT vouches for. */
  readonly effects: (() => () => void)[];
  readonly sent: Value[];
  readonly answers: { subscription: Subscription; delivery: Delivery; isAck: boolean }[];
}

interface Subscription {
  /** For a durable one, its queue. */
  readonly destination: string;
  readonly checker: Checker;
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
  #transaction: Transaction | undefined;
  #transactions = 0;
  /** The server may have stopped reading, so the model could not tell when a frame takes effect. */
  #isHeldBack = false;
  /** The `message` of an ERROR that it has earned. */
  #earned: RegExp | undefined;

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

  get isBusy() {
    return this.#isHeldBack && this.awaitsReceipt;
  }

  get isInTransaction() {
    return this.#transaction !== undefined;
  }

  hasAskedFor({ queue }: ModelDurable) {
    return this.subscriptions.some(({ destination, state }) => destination === queue && state === "asked");
  }

  /** The deliveries that its transaction keeps, although their subscriptions have ended. */
  orphansOf(destination: string) {
    const answers = this.open ? (this.#transaction?.answers ?? []) : [];
    return answers.filter(
      ({ subscription, delivery }) =>
        subscription.destination === destination &&
        !this.active.includes(subscription) &&
        this.holds(subscription).includes(delivery),
    ).length;
  }

  get active() {
    return this.open ? this.subscriptions.filter(({ state }) => state === "asked" || state === "live") : [];
  }

  holds({ deliveries }: Subscription) {
    return deliveries.filter(({ takenAt }) => this.#world.clock.elapsed() - takenAt < ACK_TIMEOUT_MS);
  }

  send(destination: string, size: number, delayMs: number, receipt: boolean) {
    const { checker } = this.#world;
    const value = checker.send(
      `${this.#producer}${destination}${delayMs ? checker.counts.sent : ""}`,
      destination,
      size,
    );
    this.#send([value], { destination, "x-delay": delayMs }, receipt, () => {
      value.withheld = false;
      return () => checker.confirm(value);
    });
  }

  publish(colour: string, size: number, receipt: boolean) {
    const { durables } = this.#world;
    const copies = durables.map(({ checker, queue }) => checker.send(this.#producer, queue, size));
    this.#send(copies, { destination: TOPIC, colour }, receipt, () => {
      const effects = durables.map((durable, index) => durable.publish(copies[index], colour));
      return () => {
        for (const effect of effects) effect();
      };
    });
  }

  /** Until all that it has written so far has been dealt with. */
  holdBack() {
    this.#isHeldBack = true;
    this.#write("UNSUBSCRIBE", { id: "none" }, true, () => {
      this.#isHeldBack = false;
    });
  }

  begin() {
    this.#transaction = { name: `t${++this.#transactions}`, effects: [], sent: [], answers: [] };
    this.#write("BEGIN", { transaction: this.#transaction.name }, false, () => {});
  }

  abort() {
    const { name, answers } = this.#endTransaction();
    for (const { delivery } of answers) delivery.isAnswered = false;
    this.#world.totals.aborts++;
    this.#write("ABORT", { transaction: name }, false, () => {});
  }

  commit() {
    const { name, effects, sent, answers } = this.#endTransaction();
    const { checker, totals } = this.#world;
    if (answers.some(({ subscription, delivery }) => !this.holds(subscription).includes(delivery))) {
      totals.lateCommits++;
      this.#leaving = true;
      this.#earned = /invalid transaction/;
      this.#write("COMMIT", { transaction: name }, true, () => this.#expect(false, "a late COMMIT to fail"));
      return;
    }
    for (const { subscription, delivery } of answers)
      subscription.deliveries.splice(subscription.deliveries.indexOf(delivery), 1);
    const acks = answers.filter(({ isAck }) => isAck);
    const taken = acks.map(({ delivery }) => delivery.value);
    const vouched = effects.map((effect) => effect());
    for (const value of taken) value.consumed = true;
    checker.commit(sent, taken);
    this.#write("COMMIT", { transaction: name }, false, () => {
      totals.commits++;
      for (const effect of vouched) effect();
      for (const { subscription, delivery } of acks) subscription.checker.confirmAck(delivery.value);
    });
    this.holdBack();
  }

  subscribe(destination: string, ack: string, window: number, durable?: ModelDurable) {
    const isKept = (each: ModelDurable) => destination.replace("/dlq", "") === each.queue;
    const { checker } = this.#world.durables.find(isKept) ?? this.#world;
    const read = checker.reader(true);
    const subscription: Subscription = {
      ...{ destination, checker, ack, window, state: "asked", deliveries: [], lastSequence: 0 },
      // A copy of an event names its topic.
      read: (frame) =>
        read(checker === this.#world.checker ? frame : { ...frame, headers: { ...frame.headers, destination } }),
    };
    const id = this.subscriptions.push(subscription) - 1;
    const mayBind = durable !== undefined && !durable.surelyExists;
    const declared = durable?.subscribe();
    const headers = { id, destination, ack, "stompgate-prefetch": window, "start-from": "first", ...durable?.headers };
    this.#write("SUBSCRIBE", headers, true, () => {
      declared?.();
      if (subscription.state === "asked") subscription.state = "live";
    });
    // Before it binds a queue, the server asks the disk whether that queue exists. The next frames wait for the answer.
    if (mayBind) this.holdBack();
  }

  /** Any other client that reads it is closed. */
  remove(durable: ModelDurable) {
    for (const client of this.#world.clients) {
      for (const subscription of client.active.filter(({ destination }) => destination === durable.queue)) {
        subscription.state = "leaving";
        if (client !== this) client.#earned = /./;
        else this.#write("UNSUBSCRIBE", { id: this.subscriptions.indexOf(subscription) }, false, () => {});
      }
    }
    this.#world.totals.removals++;
    this.#write("UNSUBSCRIBE", { id: "none", ...durable.headers }, true, durable.remove());
  }

  unsubscribe(subscription: Subscription) {
    subscription.state = "leaving";
    this.#write("UNSUBSCRIBE", { id: this.subscriptions.indexOf(subscription) }, true, () => {
      subscription.state = "left";
    });
  }

  /** An overdue delivery may be named too, and then settles nothing. */
  answer(subscription: Subscription, index: number, verdict: "ack" | "nack" | "reject", receipt: boolean) {
    const { deliveries, ack, checker } = subscription;
    const answered = deliveries[index];
    const transaction = this.#transaction;
    if (answered.isAnswered || this.isBusy) return;
    const held = this.holds(subscription);
    const named = ack === "client" ? deliveries.slice(0, index + 1).filter((each) => !each.isAnswered) : [answered];
    const [command, headers] = [
      verdict === "ack" ? "ACK" : "NACK",
      { id: answered.id, "stompgate-requeue": verdict !== "reject" },
    ];
    if (transaction) {
      for (const delivery of named.filter((each) => each === answered || held.includes(each))) {
        delivery.isAnswered = true;
        transaction.answers.push({ subscription, delivery, isAck: verdict === "ack" });
      }
      this.#write(command, { ...headers, transaction: transaction.name }, receipt, () => {});
      return;
    }
    for (const delivery of named) deliveries.splice(deliveries.indexOf(delivery), 1);
    const acked = verdict === "ack" ? named.filter((each) => held.includes(each)) : [];
    for (const { value } of acked) value.consumed = true;
    this.#write(command, headers, receipt, () => {
      for (const { value } of acked) checker.confirmAck(value);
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

  /** A transaction's messages are in no order with the rest. */
  get #producer() {
    return this.#name + (this.#transaction?.name ?? "");
  }

  #endTransaction() {
    const transaction = this.#transaction as Transaction;
    this.#transaction = undefined;
    return transaction;
  }

  #send(values: Value[], extra: object, receipt: boolean, takeEffect: () => () => void) {
    const [value] = values;
    const transaction = this.#transaction;
    const headers = { ...extra, [NAME_HEADER]: value.name, "content-length": value.size };
    if (!transaction) return this.#write("SEND", headers, receipt, takeEffect(), bodyOf(value));
    for (const each of values) each.withheld = true;
    transaction.sent.push(...values);
    transaction.effects.push(takeEffect);
    this.#write("SEND", { ...headers, transaction: transaction.name }, receipt, () => {}, bodyOf(value));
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
      this.#expect(
        /disk|stopping/.test(frame.text) || this.#earned?.test(headers.message) === true,
        `no ERROR but for the disk or a stop, not ${frame.text}`,
      );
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
