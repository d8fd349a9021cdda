// Mixed traffic that reconnects by itself and tells a checker all that it does.
import { setTimeout as sleep } from "node:timers/promises";
import { bodyOf, Checker, NAME_HEADER, type Value } from "../support/checker.ts";
import { eventually } from "../support/eventually.ts";
import { uniqueName } from "../support/server.ts";
import { frame, StompClient, type TestFrame } from "../support/stomp-client.ts";
import { Peer } from "./peer.ts";
import { KIB, type Random, randomFrom, range, SEED } from "./support.ts";

export interface Target {
  /** Undefined while the server is down. */
  readonly port: number | undefined;
  /** How many messages, delayed ones too, are in the queues whose names hold `search`. */
  queued(search: string): Promise<number>;
}

export interface WorkloadOptions {
  /** Each producer's rest between bursts. */
  pauseMs?: number;
  /** The chance, for each burst or delivery, that a client resets its socket, often in the middle of a frame. */
  rudeness?: number;
  /** Leaves out the store, events, delays and large bodies. */
  queuesOnly?: boolean;
  /** Another server for the producers to use. */
  sendTo?: Target;
  marksRedeliveries?: boolean;
  /** Priorities, groups, de-duplication ids and delayed retries, which only the embedded broker has. */
  features?: boolean;
}

export class Workload {
  readonly checker: Checker;
  /** The `message` of each ERROR that a client got, and how often. */
  readonly errors = new Map<string, number>();
  resets = 0;
  readonly #target: Target;
  readonly #options: Required<WorkloadOptions>;
  readonly #name = uniqueName();
  readonly #queues = range(2).map((index) => `/queue/${this.#name}/${index}`);
  readonly #deadLetters = range(2).map((index) => `/queue/dlq/${this.#name}/${index}`);
  readonly #store = `/topic-store/${this.#name}`;
  readonly #peers = new Set<Peer>();
  readonly #actors: Promise<void>[] = [];
  /** For each producer, which is known by its source of chance. */
  readonly #unconfirmed = new Map<Random, Map<Value, object>>();
  #connections = 0;
  #running = true;

  constructor(target: Target, options: WorkloadOptions = {}) {
    this.#target = target;
    this.#options = {
      pauseMs: 5,
      rudeness: 0,
      queuesOnly: false,
      sendTo: target,
      marksRedeliveries: true,
      features: false,
      ...options,
    };
    this.checker = new Checker(this.#options.marksRedeliveries);
    const topic = `/topic/${this.#name}`;
    const others = options.queuesOnly ? [] : [this.#store, topic];
    for (const destination of [...this.#queues, this.#queues[0], ...others])
      this.#act((peer, random) => this.#produce(peer, random, destination), this.#options.sendTo);
    for (const destination of [...this.#queues, ...this.#deadLetters])
      this.#act((peer, random) => this.#consume(peer, random, destination, "client-individual"));
    this.#act((peer, random) => this.#consume(peer, random, this.#queues[0], "client"));
    if (options.queuesOnly) return;
    this.#act((peer, random) => this.#listen(peer, random, topic, () => ({})));
    let next = 1;
    const resume = () => ({ "start-from": "sequence", "start-value": next });
    const advance = ({ headers }: TestFrame) => {
      next = Number(headers["kubemq-sequence"]) + 1;
    };
    this.#act((peer, random) => this.#listen(peer, random, this.#store, resume, advance));
  }

  /** Waits until `count` more SENDs and ACKs have got their receipts. */
  progress(count = 20) {
    const { counts } = this.checker;
    const goal = { confirmed: counts.confirmed + count, acks: counts.acksConfirmed + count };
    return eventually(() => counts.confirmed >= goal.confirmed && counts.acksConfirmed >= goal.acks, "progress");
  }

  async stop() {
    this.#running = false;
    for (const peer of this.#peers) peer.client.destroy();
    await Promise.all(this.#actors);
  }

  /** Call once the server is healthy. Takes all that it still has, and gives the verdict. */
  async drain(patienceMs = 20_000) {
    await this.stop();
    const { checker } = this;
    const peer = await this.#connect(this.#target);
    const read = checker.reader(true);
    let lastOfStore: Value | undefined;
    peer.onMessage = (message) => {
      const value = read(message);
      if (message.headers.ack) this.#acknowledge(peer, message, value ? [value] : []);
    };
    for (const destination of [...this.#queues, ...this.#deadLetters])
      peer.ask("SUBSCRIBE", { id: destination, destination, ack: "client-individual" });
    if (!this.#options.queuesOnly) {
      lastOfStore = this.#send(peer, "last", this.#store, 1);
      peer.ask("SUBSCRIBE", { id: "store", destination: this.#store, "start-from": "first" });
    }
    let queued: number;
    let progress = { delivered: -1, at: 0 };
    do {
      await sleep(10);
      queued = await this.#target.queued(this.#name);
      if (checker.counts.delivered > progress.delivered)
        progress = { delivered: checker.counts.delivered, at: performance.now() };
    } while (
      (queued > 0 || peer.waiting > 0 || lastOfStore?.consumed === false || checker.owed().length > 0) &&
      performance.now() < progress.at + patienceMs
    );
    peer.client.destroy();
    checker.finish(queued);
    return checker;
  }

  async #connect(target: Target) {
    const client = await StompClient.open(target.port as number);
    try {
      return new Peer(await client.handshake(), this.errors);
    } catch (error) {
      client.destroy();
      throw error;
    }
  }

  #act(play: (peer: Peer, random: Random) => Promise<void>, target = this.#target) {
    const random = randomFrom(SEED * 1000 + this.#actors.length);
    const live = async () => {
      for (; this.#running; await sleep(10)) {
        const peer = target.port === undefined ? undefined : await this.#connect(target).catch(() => undefined);
        if (!peer) continue;
        this.#peers.add(peer);
        if (this.#running) await play(peer, random);
        peer.client.destroy();
        this.#peers.delete(peer);
      }
    };
    this.#actors.push(live());
  }

  #send(peer: Peer, producer: string, destination: string, size: number, extra = {}) {
    const value = this.checker.send(producer, destination, size);
    this.#write(peer, value, extra);
    return value;
  }

  #write(peer: Peer, value: Value, extra: object, unconfirmed?: Map<Value, object>) {
    const headers = {
      destination: value.destination,
      [NAME_HEADER]: value.name,
      "content-length": value.size,
      ...extra,
    };
    const confirm = () => {
      unconfirmed?.delete(value);
      this.checker.confirm(value);
    };
    unconfirmed?.set(value, extra);
    peer.ask("SEND", headers, confirm, bodyOf(value));
  }

  async #produce(peer: Peer, random: Random, destination: string) {
    const { pauseMs, rudeness, queuesOnly } = this.#options;
    const producer = `p${++this.#connections}`;
    const features = this.#options.features && destination.startsWith("/queue/");
    // A group keeps its producer's order whatever the priorities; otherwise one priority has to.
    const [isGroup, priority] = [random.chance(0.5), random.below(10)];
    const ordering = () => ({
      "stompgate-priority": isGroup ? random.below(10) : priority,
      ...(isGroup && { "stompgate-group": producer }),
    });
    // What got no receipt on the last connection is sent again, and its id keeps that from making a second copy.
    const unconfirmed = this.#unconfirmed.get(random) ?? new Map<Value, object>();
    this.#unconfirmed.set(random, unconfirmed);
    for (const [value, headers] of unconfirmed) this.#write(peer, value, headers, unconfirmed);
    for (; !peer.gone; await sleep(pauseMs)) {
      for (let burst = random.below(10); burst >= 0 && peer.waiting < 200; burst--) {
        const size = random.below(!queuesOnly && random.chance(0.005) ? 200 * KIB : 600);
        // A delayed message is in no order with the rest, so it counts as a producer of its own.
        if (!queuesOnly && destination.startsWith("/queue/") && random.chance(0.02))
          this.#send(peer, `d${++this.#connections}`, destination, size, { "x-delay": 1 + random.below(50) });
        else if (features) {
          const value = this.checker.send(producer, destination, size);
          this.#write(peer, value, { ...ordering(), "stompgate-dedup-id": value.name }, unconfirmed);
        } else this.#send(peer, producer, destination, size);
      }
      if (!random.chance(rudeness)) continue;
      // The checker has never heard of this one, so it would count as invented.
      const unfinished = frame("SEND", { destination, [NAME_HEADER]: "unfinished" }, "x".repeat(100));
      peer.client.raw(unfinished.subarray(0, random.below(unfinished.length)));
      await sleep(random.below(3));
      this.#reset(peer, random);
    }
  }

  async #consume(peer: Peer, random: Random, destination: string, ack: string) {
    const read = this.checker.reader();
    const held: Value[] = [];
    let latest: TestFrame | undefined;
    const answerHeld = () => {
      if (latest && held.length > 0) this.#acknowledge(peer, latest, held.splice(0));
    };
    peer.onMessage = (message) => {
      const value = read(message);
      if (random.chance(this.#options.rudeness / 5)) return this.#reset(peer, random);
      if (ack === "client-individual" && random.chance(0.05)) {
        const requeue = random.chance(0.8);
        if (value && !requeue) value.copied = !this.#options.marksRedeliveries;
        const retry = this.#options.features && { "stompgate-delay": random.below(30), "stompgate-reason": "chance" };
        return peer.ask("NACK", { id: message.headers.ack, "stompgate-requeue": String(requeue), ...retry });
      }
      latest = message;
      if (value) held.push(value);
      if (ack === "client-individual" || random.chance(0.3)) answerHeld();
    };
    peer.ask("SUBSCRIBE", { id: 0, destination, ack, "stompgate-prefetch": random.pick([8, 64]) });
    for (; !peer.gone; await sleep(20)) answerHeld();
  }

  #acknowledge(peer: Peer, { headers }: TestFrame, values: Value[]) {
    for (const value of values) value.consumed = true;
    peer.ask("ACK", { id: headers.ack }, () => {
      for (const value of values) this.checker.confirmAck(value);
    });
  }

  async #listen(peer: Peer, random: Random, destination: string, start: () => object, seen = (_: TestFrame) => {}) {
    const read = this.checker.reader();
    peer.onMessage = (message) => {
      read(message);
      seen(message);
      if (random.chance(this.#options.rudeness / 5)) this.#reset(peer, random);
    };
    peer.ask("SUBSCRIBE", { id: 0, destination, ...start() });
    while (!peer.gone) await sleep(20);
  }

  #reset({ client: { socket } }: Peer, random: Random) {
    this.resets++;
    if (random.chance(0.7) && !socket.destroyed && !socket.writableEnded) socket.resetAndDestroy();
    else socket.destroy();
  }
}
