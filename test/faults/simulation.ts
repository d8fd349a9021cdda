// Plays a random script against the real sessions and embedded broker, with the clock, sockets and disk in its hands.
// Time moves in whole seconds, as the sweep for overdue deliveries does, so the model knows exactly what is overdue.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { PAUSE_MS } from "../../src/embedded/queue/retry-share.ts";
import { launch, type Server } from "../../src/server/launch.ts";
import { parseSettings } from "../../src/server/settings.ts";
import type { Bug } from "../engine/simulation.ts";
import { assertNoMessagesIn } from "../engine/tables.ts";
import { Checker } from "../support/checker.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { runtime } from "../support/runtime.ts";
import { FaultyDisk, FULL } from "./faulty-disk.ts";
import { settle } from "./memory-socket.ts";
import { ACK_TIMEOUT_MS, ModelClient, type World } from "./model-client.ts";
import { ModelDurable } from "./model-durable.ts";
import { KIB, range, SEED } from "./support.ts";

const QUEUES = ["/queue/a", "/queue/b", "/queue/dlq/a", "/queue/dlq/b"];
const STORE = "/topic-store/s";
const SETTINGS = parseSettings({
  ...Object.fromEntries(["port", "wsPort", "grpcPort", "adminPort"].map((name) => [name, "off"])),
  logLevel: "silent",
  queueAckTimeoutSeconds: ACK_TIMEOUT_MS / 1000,
  maxDeliveries: 4,
  transactions: true,
  selectors: true,
  durableSubscriptions: true,
});

// biome-ignore format: reads as a table
const WEIGHTS = {
  send: 12, subscribe: 9, ack: 12, nack: 3, reject: 1, unsubscribe: 2, disconnect: 1, vanish: 1, stall: 1, unstall: 2,
  tick: 4, holdDisk: 2, releaseCommit: 4, fillDisk: 2, healDisk: 5, crash: 2, restart: 1,
  begin: 4, commit: 8, abort: 1, forward: 5, publish: 6, subscribeDurably: 4, removeDurable: 1,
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

function picker(choice: number) {
  return <T>(choices: readonly T[], divisor = 1) => choices[Math.floor(choice / divisor) % choices.length];
}

class Simulation implements World {
  readonly clock = new FakeClock(1e12);
  readonly checker = new Checker();
  readonly durables = [new ModelDurable("all"), new ModelDurable("red", "red")];
  readonly totals = { commits: 0, aborts: 0, lateCommits: 0, removals: 0 };
  readonly breaches: string[] = [];
  clients: ModelClient[] = [];
  server!: Server;
  disk!: FaultyDisk;
  readonly #folder: string;
  readonly #seats: ModelClient[] = [];
  readonly #bug: Bug;
  /** A removal that the disk refused is tried again within a second. Until then, its queue delivers nothing. */
  #removalsRetriedBy = 0;

  constructor(folder: string, bug: Bug) {
    this.#folder = folder;
    this.#bug = bug;
  }

  get checkers() {
    return [this.checker, ...this.durables.map(({ checker }) => checker)];
  }

  async start() {
    this.disk = await FaultyDisk.open(this.#folder);
    this.disk.tamper = this.#bug;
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
    const pick = picker(choice);
    const { disk } = this;
    // Which of two connections is read first is not the model's business.
    if (action === "subscribeDurably" || action === "removeDurable") await this.#quiet();
    const client = this.#clientAt(seat);
    const ready = this.clients.filter((each) => each.open && !each.isBusy);
    const holders = ready.flatMap((holder) => holder.active.map((subscription) => ({ holder, subscription })));
    const { holder, subscription } = pick(holders.filter((each) => each.subscription.deliveries.length > 0)) ?? {};
    const transacting = pick(ready.filter((each) => each.isInTransaction));
    if (action === "ack" || action === "nack" || action === "reject") {
      if (subscription) holder.answer(subscription, pick(range(subscription.deliveries.length), 7), action, receipt);
    } else if (action === "forward" && subscription) {
      if (!holder.isInTransaction) holder.begin();
      holder.answer(subscription, pick(range(subscription.deliveries.length), 7), "ack", false);
      for (const destination of [QUEUES[1], pick([QUEUES[0], STORE], 3)]) holder.send(destination, 9, 0, false);
      holder.publish("red", 9, false);
      if (receipt) holder.commit();
    } else if (action === "commit") transacting?.commit();
    else if (action === "abort") transacting?.abort();
    else if (action === "tick") await this.#tick(pick([1, 1, 3]));
    else if (action === "holdDisk") disk.holding = true;
    else if (action === "releaseCommit") disk.release();
    else if (action === "fillDisk") disk.failure = FULL;
    else if (action === "healDisk") {
      if (disk.failure) this.#removalsRetriedBy = this.clock.elapsed() + 1000;
      disk.heal();
    } else if (action === "crash" || action === "restart") {
      if (!hurried) await settle();
      await this.stop(action === "crash");
      await this.start();
    } else if (action === "vanish") client.leave(false);
    else if (action === "stall") client.socket.stalled = true;
    else if (action === "unstall") client.socket.unstall();
    else if (!client.isBusy) await this.#act(client, action, choice, receipt);
    if (!hurried) await this.#inspect();
  }

  async #act(client: ModelClient, action: Step["action"], choice: number, receipt: boolean) {
    const pick = picker(choice);
    const [ack, window] = [pick(["client", "client-individual"], 7), pick([1, 2, 5, 64], 14)];
    const durable = pick(this.durables);
    if (action === "send") {
      const destination = pick([QUEUES[0], QUEUES[0], QUEUES[0], QUEUES[1], STORE]);
      const delayMs = destination !== STORE && choice % 7 === 0 ? 2000 : 0;
      const size = choice % 97 ? choice % 50 : 70 * KIB;
      for (const _ of range(pick([1, 1, 2, 5, 70], 5))) client.send(destination, size, delayMs, receipt);
      if (size > KIB) client.holdBack();
    } else if (action === "publish") {
      for (const index of range(pick([1, 2, 5])))
        client.publish(pick(["red", "blue"], 3 + index), choice % 50, receipt);
    } else if (action === "subscribe") client.subscribe(pick([QUEUES[0], QUEUES[0], ...QUEUES, STORE]), ack, window);
    else if (action === "subscribeDurably") client.subscribe(durable.queue, ack, window, durable);
    else if (action === "removeDurable") {
      // A SUBSCRIBE that is waiting for the disk may take effect before the removal or after it, even if its client has gone.
      if (this.disk.holding && this.clients.some((each) => each.hasAskedFor(durable))) return;
      client.remove(durable);
      await this.#quiet();
    } else if (action === "begin" && !client.isInTransaction) client.begin();
    else if (action === "unsubscribe" && client.active.length > 0) client.unsubscribe(pick(client.active));
    else if (action === "disconnect") client.leave(true);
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
    const kept = this.durables.flatMap(({ queue }) => [queue, queue.replace("/queue/", "/queue/dlq/")]);
    for (const destination of [...QUEUES, ...kept, STORE]) last.subscribe(destination, "client", 64);
    const delivered = () => this.checkers.reduce((total, { counts }) => total + counts.delivered, 0);
    for (let seen = -1; seen < delivered(); ) {
      seen = delivered();
      for (const each of last.active)
        if (each.deliveries.length > 0) last.answer(each, each.deliveries.length - 1, "ack", true);
      await this.#inspect();
    }
    const queues = (await this.#channels()).filter(({ pattern }) => pattern === "queues");
    this.checker.finish(queues.reduce((total, { depth, delayed }) => total + (depth ?? 0) + (delayed ?? 0), 0));
    for (const { checker } of this.durables) checker.finish(0);
    assert.deepEqual(this.#faults, []);
    await assertNoMessagesIn(this.disk);
    assert.deepEqual(
      queues.filter(({ bytes }) => bytes !== 0),
      [],
      "an empty queue counts no bytes",
    );
  }

  get #faults() {
    return [...this.breaches, ...this.checkers.flatMap(({ examples }) => examples)];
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
    return (await this.server.broker.channels.list({ offset: 0, limit: 20 })).channels;
  }

  /** With nothing in its way, the server must have done all that it can. */
  async #inspect() {
    // While the disk holds a commit, the server's maintenance sets a short timer again each time that it fires.
    do await this.#quiet();
    while (!this.disk.holding && this.clock.hasten(PAUSE_MS));
    assert.deepEqual(this.#faults, []);
    const stalled = this.clients.some(({ socket }) => socket.stalled && !socket.client.ended);
    if (stalled || this.disk.holding || this.disk.failure || !this.server.broker.available) return;
    for (const { pattern, name, depth, unsettled, lastSequence } of await this.#channels()) {
      if (pattern === "events") continue;
      const destination = pattern === "store" ? STORE : `/queue/${name.replaceAll(".", "/")}`;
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
      const orphans = this.clients.reduce((total, client) => total + client.orphansOf(destination), 0);
      assert.equal(unsettled, heldBy() + orphans, `what ${name} thinks its consumers hold`);
      const idle = readers.some(
        ({ held, client }) => held === 0 && heldBy(client) + client.orphansOf(destination) < 64,
      );
      if (name.startsWith("kept.") && this.clock.elapsed() < this.#removalsRetriedBy) continue;
      assert.ok(depth === unsettled || !idle, `messages wait in ${name} while a consumer is idle`);
    }
  }
}

/** A failure prints its seed and path, and the shortest script that shows it. FAULT_SEED runs the same scripts again. */
export async function simulate(parentFolder: string, runs: number, bug?: Bug) {
  const totals: Record<string, number> = {};
  const property = fc.asyncProperty(fc.array(step, { maxLength: 120, size: "max" }), async (steps) => {
    const folder = mkdtempSync(join(parentFolder, "run-"));
    const simulation = new Simulation(folder, bug ?? ((batch) => batch));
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
    const { confirmed, delivered, acksConfirmed } = checker.counts;
    const collected = simulation.durables.reduce((total, each) => total + each.checker.counts.confirmed, 0);
    const counts = { steps: steps.length, confirmed, delivered, acksConfirmed, collected, ...simulation.totals };
    for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  });
  // A planted bug need not be cut down to its shortest script.
  await fc.assert(property, { seed: SEED, numRuns: runs, includeErrorInReport: true, endOnFailure: Boolean(bug) });
  assert.ok(
    totals.acksConfirmed > runs && totals.commits > 0 && totals.collected > 0,
    "the scripts did next to nothing",
  );
  return totals;
}
