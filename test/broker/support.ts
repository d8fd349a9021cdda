import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import type { Broker, Lease, Send, StoreStart } from "../../src/broker/broker.ts";
import { systemClock } from "../../src/broker/clock.ts";
import type { BrokerError, BrokerFailure } from "../../src/broker/errors.ts";
import type { Message, QueuedMessage, QueuePolicy, StoredMessage } from "../../src/broker/message.ts";
import { Scheduler } from "../../src/broker/sharing/scheduler.ts";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { Gateway } from "../../src/kubemq/client/gateway.ts";
import { parseSettings, type SettingsInput } from "../../src/server/settings.ts";
import { cleanUp, startTestServer } from "../support/server.ts";

const PATIENCE_MS = 20_000;

export function message(channel: string, body: string | Uint8Array, rest: Partial<Message> = {}): Message {
  return { channel, metadata: "", tags: NO_TAGS, body: Buffer.from(body), ...rest };
}

export const textOf = ({ body }: { body: Uint8Array }) => Buffer.from(body).toString();

/** "1", "2" and so on. */
export const numbers = (count: number, first = 1) => Array.from({ length: count }, (_, index) => String(first + index));

export const failsWith = (failure: BrokerFailure) => ({ name: "BrokerError", failure });

/** A gateway that is closed when the test ends. `logged` has its lines from the level "info" up. */
export async function openGateway(t: TestContext, kubemqAddress: string, settings: SettingsInput = {}) {
  const logged: string[] = [];
  const write = (text: string, fields: object = {}) => void logged.push(`${text} ${Object.values(fields).join(" ")}`);
  const log = { debug: () => {}, info: write, warn: write };
  const broker = new Gateway(parseSettings({ kubemqAddress, ...settings }), {
    clock: systemClock,
    scheduler: new Scheduler(systemClock),
    log,
  });
  cleanUp(t, () => broker.close());
  return Object.assign(broker, { logged });
}

/** What has come to one receiver. */
class Arrivals<T extends Message> {
  all: T[] = [];
  failure: BrokerError | undefined;
  #taken = 0;
  #wake = () => {};

  get texts() {
    return this.all.map(textOf);
  }

  add(item: T) {
    this.all.push(item);
    this.#wake();
  }

  fail = (error: BrokerError) => {
    this.failure = error;
    this.#wake();
  };

  /** The next ones that no earlier call has taken. */
  async take(count: number) {
    await new Promise<void>((resolve, reject) => {
      const giveUp = () => reject(new Error(`only ${this.all.length - this.#taken} of ${count} messages came`));
      const timer = setTimeout(giveUp, PATIENCE_MS);
      this.#wake = () => {
        if (!this.failure && this.all.length < this.#taken + count) return;
        clearTimeout(timer);
        if (this.failure) reject(this.failure);
        else resolve();
      };
      this.#wake();
    });
    this.#taken += count;
    return this.all.slice(this.#taken - count, this.#taken);
  }

  async next() {
    return (await this.take(1))[0];
  }

  async takeTexts(count: number) {
    return (await this.take(count)).map(textOf);
  }
}

export function listen(broker: Broker, filter: string, group = "", accepts = true) {
  const arrivals = new Arrivals<Message>();
  const deliver = (event: Message) => {
    if (accepts) arrivals.add(event);
    return accepts;
  };
  const subscription = broker.subscribeToEvents(filter, group, { deliver, fail: arrivals.fail });
  return Object.assign(arrivals, { live: subscription.live, close: () => subscription.close() });
}

/** Takes `room` messages, and then what `allow` adds. */
export function replay(broker: Broker, channel: string, start: StoreStart, { group = "", room = Infinity } = {}) {
  const arrivals = new Arrivals<StoredMessage>();
  const subscription = broker.subscribeToStore(channel, group, start, {
    hasRoom: () => arrivals.all.length < room,
    deliver: (stored) => arrivals.add(stored),
    fail: arrivals.fail,
  });
  const allow = (more: number) => {
    room += more;
    subscription.resume();
  };
  return Object.assign(arrivals, { live: subscription.live, allow, close: () => subscription.close() });
}

export type Delivery = QueuedMessage & { lease: Lease };

/** Holds up to `window` unsettled deliveries, and hands each to `work`. */
export function consume(broker: Broker, channel: string, window = 64, work?: (delivery: Delivery) => unknown) {
  const arrivals = new Arrivals<Delivery>();
  let held = 0;
  const subscription = broker.subscribeToQueue(channel, {
    credit: () => window - held,
    fail: arrivals.fail,
    deliver(queued, lease) {
      assert.ok(++held <= window, "a delivery came without credit");
      const ending =
        (name: keyof Lease) =>
        (...details: unknown[]) => {
          held--;
          subscription.resume();
          return lease[name](...(details as [never]));
        };
      const names = ["ack", "nack", "release", "moveTo"] as const;
      const counted = { ...lease, ...Object.fromEntries(names.map((name) => [name, ending(name)])) };
      const delivery = { ...queued, lease: counted };
      arrivals.add(delivery);
      if (work) queueMicrotask(() => work(delivery));
    },
  });
  return Object.assign(arrivals, { live: subscription.live, close: () => subscription.close() });
}

export const ack = ({ lease }: Delivery) => lease.ack();

const sendTo = (pattern: Send["pattern"]) => (broker: Broker, message: Message, policy?: QueuePolicy) =>
  broker.send({ pattern, message, policy })?.confirmation ?? Promise.resolve();
export const [enqueue, storeEvent, publishEvent] = [sendTo("queues"), sendTo("store"), sendTo("events")];

export const enqueueAll = (broker: Broker, channel: string, texts: string[]) =>
  Promise.all(texts.map((text) => enqueue(broker, message(channel, text))));

export const storeAll = (broker: Broker, channel: string, texts: string[]) =>
  Promise.all(texts.map((text) => storeEvent(broker, message(channel, text))));

export const publishAll = (broker: Broker, channel: string, texts: string[]) =>
  Promise.all(texts.map((text) => publishEvent(broker, message(channel, text))));

export async function openEmbedded(t: TestContext, settings: SettingsInput = {}, withService = false) {
  const server = await startTestServer(t, { port: "off", grpcPort: withService ? 0 : "off", ...settings });
  return { broker: server.broker, grpcAddress: `127.0.0.1:${server.ports.grpc}` };
}

export type Open = typeof openEmbedded;
