// Plays a random script against the real sessions and embedded broker, with the clock, sockets and disk in its hands.
// Time moves in whole seconds, as the sweep for overdue deliveries does, so the model knows exactly what is overdue.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { parseSettings } from "../../src/config.ts";
import { PAUSE_MS } from "../../src/embedded/queue/retry-share.ts";
import { launch, type Server } from "../../src/server.ts";
import { Checker } from "../support/checker.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { runtime } from "../support/runtime.ts";
import { FaultyDisk, FULL } from "./faulty-disk.ts";
import { settle } from "./memory-socket.ts";
import { ACK_TIMEOUT_MS, ModelClient, type World } from "./model-client.ts";
import { KIB, range, SEED } from "./support.ts";

const QUEUES = ["/queue/a", "/queue/b", "/queue/dlq/a", "/queue/dlq/b"];
const STORE = "/topic-store/s";
const SETTINGS = parseSettings({
  ...Object.fromEntries(["port", "wsPort", "grpcPort", "adminPort"].map((name) => [name, "off"])),
  logLevel: "silent",
  queueAckTimeoutSeconds: ACK_TIMEOUT_MS / 1000,
  maxDeliveries: 4,
});

// biome-ignore format: reads as a table
const WEIGHTS = {
  send: 12, subscribe: 9, ack: 12, nack: 3, reject: 1, unsubscribe: 2, disconnect: 1, vanish: 1, stall: 1, unstall: 2,
  tick: 4, holdDisk: 2, releaseCommit: 4, fillDisk: 2, healDisk: 5, crash: 2, restart: 1,
};

const step = fc.record({
  action: fc.oneof(
    ...Object.entries(WEIGHTS).map(([name, weight]) => ({
      weight,
      arbitrary: fc.constant(name as keyof typeof WEIGHTS),
    })),
  ),
  client: fc.nat(2),
  choice: fc.noBias(fc.nat(9999)),
  receipt: fc.boolean(),
  /** Whether the next step comes in the same turn of the event loop. */
  hurried: fc.boolean(),
});
type Step = typeof step extends fc.Arbitrary<infer T> ? T : never;

class Simulation implements World {
  readonly clock = new FakeClock(1e12);
  readonly checker = new Checker();
  readonly breaches: string[] = [];
  clients: ModelClient[] = [];
  server!: Server;
  disk!: FaultyDisk;
  readonly #folder: string;
  readonly #seats: ModelClient[] = [];

  constructor(folder: string) {
    this.#folder = folder;
  }

  async start() {
    this.disk = await FaultyDisk.open(this.#folder);
    this.server = await launch(SETTINGS, { runtime, clock: this.clock, storage: this.disk });
  }

  async stop(crash: boolean) {
    if (crash) await this.disk.close();
    this.disk.holding = false;
    this.disk.release();
    for (const { socket } of this.clients) crash ? socket.destroy() : socket.unstall();
    await this.server.close();
  }

  async play({ action, client: seat, choice, receipt, hurried }: Step) {
    const pick = <T>(choices: readonly T[], divisor = 1) => choices[Math.floor(choice / divisor) % choices.length];
    const { disk } = this;
    const client = this.#clientAt(seat);
    if (action === "send") {
      const destination = pick([QUEUES[0], QUEUES[0], QUEUES[0], QUEUES[1], STORE]);
      const delayMs = destination !== STORE && choice % 7 === 0 ? 2000 : 0;
      for (const _ of range(pick([1, 1, 2, 5, 70], 5)))
        client.send(destination, choice % 97 ? choice % 50 : 70 * KIB, delayMs, receipt);
    } else if (action === "subscribe") {
      const destination = pick([QUEUES[0], QUEUES[0], ...QUEUES, STORE]);
      client.subscribe(destination, pick(["client", "client-individual"], 7), pick([1, 2, 5, 64], 14));
    } else if (action === "ack" || action === "nack" || action === "reject") {
      const holders = this.clients.flatMap((holder) => holder.active.map((subscription) => ({ holder, subscription })));
      const { holder, subscription } = pick(holders.filter((each) => each.subscription.deliveries.length > 0)) ?? {};
      if (subscription) holder.answer(subscription, pick(range(subscription.deliveries.length), 7), action, receipt);
    } else if (action === "unsubscribe" && client.active.length > 0) client.unsubscribe(pick(client.active));
    else if (action === "disconnect" || action === "vanish") client.leave(action === "disconnect");
    else if (action === "stall") client.socket.stalled = true;
    else if (action === "unstall") client.socket.unstall();
    else if (action === "tick") await this.#tick(pick([1, 1, 3]));
    else if (action === "holdDisk") disk.holding = true;
    else if (action === "releaseCommit") disk.release();
    else if (action === "fillDisk") disk.failure = FULL;
    else if (action === "healDisk") disk.heal();
    else if (action === "crash" || action === "restart") {
      if (!hurried) await settle();
      await this.stop(action === "crash");
      await this.start();
    }
    if (!hurried) await this.#inspect();
  }

  /** Heals everything, takes what is left, and checks that nothing remains. */
  async finish() {
    this.disk.heal();
    for (const client of this.clients) client.socket.unstall();
    await this.#tick(3);
    await this.#inspect();
    assert.deepEqual(this.clients.filter((client) => client.awaitsReceipt).length, 0, "a receipt never came");
    for (const client of this.clients) client.leave(false);
    const last = this.#clientAt(0);
    for (const destination of [...QUEUES, STORE]) last.subscribe(destination, "client", 64);
    for (let seen = -1; seen < this.checker.counts.delivered; ) {
      seen = this.checker.counts.delivered;
      for (const each of last.active)
        if (each.deliveries.length > 0) last.answer(each, each.deliveries.length - 1, "ack", true);
      await this.#inspect();
    }
    const queues = (await this.#channels()).filter(({ pattern }) => pattern === "queues");
    this.checker.finish(queues.reduce((total, { depth, delayed }) => total + (depth ?? 0) + (delayed ?? 0), 0));
    assert.deepEqual(this.checker.examples, []);
    assert.deepEqual(
      queues.filter(({ bytes }) => bytes !== 0),
      [],
      "an empty queue counts no bytes",
    );
  }

  #clientAt(seat: number) {
    if (!this.#seats[seat]?.open) {
      this.#seats[seat] = new ModelClient(this, `c${this.clients.length}`);
      this.clients.push(this.#seats[seat]);
    }
    return this.#seats[seat];
  }

  async #tick(seconds: number) {
    for (const _ of range(seconds)) {
      await this.#quiet();
      this.clock.advance(1000);
    }
  }

  async #quiet() {
    for (let commits = -1; commits < this.disk.commits; await settle(3)) commits = this.disk.commits;
  }

  async #channels() {
    return (await this.server.broker.channels.list({ offset: 0, limit: 10 })).channels;
  }

  /** With nothing in its way, the server must have done all that it can. */
  async #inspect() {
    do await this.#quiet();
    while (this.clock.hasten(PAUSE_MS));
    assert.deepEqual([...this.breaches, ...this.checker.examples], []);
    const stalled = this.clients.some(({ socket }) => socket.stalled && !socket.client.ended);
    if (stalled || this.disk.holding || this.disk.failure || !this.server.broker.available) return;
    for (const { pattern, name, depth, unsettled, lastSequence } of await this.#channels()) {
      const destination = pattern === "store" ? STORE : `/queue/${name.replace(".", "/")}`;
      const readers = this.clients.flatMap((client) =>
        client.active
          .filter((each) => each.destination === destination)
          .map((each) => ({ held: client.holds(each).length, each, client })),
      );
      if (pattern === "store") {
        for (const { each } of readers) assert.equal(each.lastSequence, lastSequence, "a store reader is left behind");
        continue;
      }
      const heldBy = (client?: ModelClient) =>
        readers.reduce((total, reader) => total + (!client || client === reader.client ? reader.held : 0), 0);
      assert.equal(unsettled, heldBy(), `what ${name} thinks its consumers hold`);
      const idle = readers.some(({ held, client }) => held === 0 && heldBy(client) < 64);
      assert.ok(depth === unsettled || !idle, `messages wait in ${name} while a consumer is idle`);
    }
  }
}

/** A failure prints its seed and path, and the shortest script that shows it. FAULT_SEED runs the same scripts again. */
export async function simulate(parentFolder: string, runs: number) {
  const totals = { steps: 0, confirmed: 0, delivered: 0, acksConfirmed: 0 };
  const property = fc.asyncProperty(fc.array(step, { maxLength: 120, size: "max" }), async (steps) => {
    const folder = mkdtempSync(join(parentFolder, "run-"));
    const simulation = new Simulation(folder);
    await simulation.start();
    try {
      for (const each of steps) await simulation.play(each);
      await simulation.finish();
    } finally {
      await simulation.stop(false);
      rmSync(folder, { recursive: true });
    }
    const { server, clock, checker } = simulation;
    assert.deepEqual([server.budget.bytes, clock.timers], [0, 0], "a stopped server keeps no bytes and no timers");
    totals.steps += steps.length;
    for (const count of ["confirmed", "delivered", "acksConfirmed"] as const) totals[count] += checker.counts[count];
  });
  await fc.assert(property, { seed: SEED, numRuns: runs, includeErrorInReport: true });
  assert.ok(totals.acksConfirmed > runs, "the scripts did next to nothing");
  return totals;
}
