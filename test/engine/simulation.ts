// Drives the embedded broker's queues from a seed, beside the model. The clock and the disk are in its hands.
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import type { HostBroker, Lease, PacedSubscription } from "../../src/broker/broker.ts";
import type { Confirmation } from "../../src/broker/confirmation.ts";
import type { BrokerError } from "../../src/broker/errors.ts";
import type { Setback } from "../../src/broker/fate.ts";
import type { QueuedMessage } from "../../src/broker/message.ts";
import { Scheduler } from "../../src/broker/scheduler.ts";
import { openEmbeddedBroker } from "../../src/embedded/embedded-broker.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import type { Batch } from "../../src/embedded/storage/storage.ts";
import { message } from "../broker/support.ts";
import { FaultyDisk, FULL } from "../faults/faulty-disk.ts";
import { type Random, randomFrom, range } from "../faults/support.ts";
import { FakeClock } from "../support/fake-clock.ts";
import {
  DEDUP_WINDOW_MS,
  HOMES,
  type Job,
  MAX_DELIVERIES,
  Model,
  type Outcome,
  QUEUES,
  RULES,
  ruleOf,
  type Worker,
} from "./model.ts";

// biome-ignore format: reads as a table
const WEIGHTS = {
  send: 30, subscribe: 9, ack: 40, nack: 14, release: 2, timeOut: 2, leave: 4, drain: 1, unit: 6, tick: 8, moveBack: 1,
  holdDisk: 2, releaseCommit: 3, fillDisk: 1, healDisk: 6, crash: 1, loseStorage: 1, restart: 1, setDate: 3,
};
const ACTIONS = Object.entries(WEIGHTS).flatMap(
  ([name, weight]) => Array(weight).fill(name) as (keyof typeof WEIGHTS)[],
);
const SILENT = { info() {}, warn() {}, error() {} };

const START = 1e12;

type Report = (outcome: Outcome) => void;
/** Changes what reaches the disk, as a bug in the engine would. */
export type Bug = (batch: Batch) => Batch;

class Simulation {
  readonly totals = { delivered: 0, refused: 0, units: 0, crashes: 0 };
  readonly #random: Random;
  readonly #database: Database;
  readonly #bug: Bug;
  readonly #clock = new FakeClock(START);
  readonly #model = new Model(() => this.#now);
  readonly #leases = new Map<Job, Lease>();
  readonly #subscriptions = new Map<Worker, PacedSubscription>();
  /** When each id is forgotten, at the earliest and at the latest. */
  readonly #dedupIds = new Map<string, [number, number]>();
  /** Units whose outcome is not known: what each takes and what it sends. */
  readonly #openUnits = new Set<{ taken: Job; sent: Job[] }>();
  readonly #breaches: unknown[] = [];
  /** The queues that this run mostly uses. */
  readonly #favourites: string[];
  #broker!: HostBroker;
  #disk!: FaultyDisk;
  #unconfirmed = 0;
  #isCalm = false;
  #epoch = 0;
  #refusals = 0;

  constructor(seed: number, database: Database, bug: Bug) {
    this.#random = randomFrom(seed);
    this.#database = database;
    this.#bug = bug;
    this.#favourites = range(2).map(() => this.#random.pick(HOMES));
  }

  async start() {
    this.#disk = new FaultyDisk(this.#database, true);
    this.#disk.tamper = this.#bug;
    this.#refusals = 0;
    const settings = { dataDir: "", maxDeliveries: MAX_DELIVERIES, storeRetentionHours: 0 };
    const options = {
      clock: this.#clock,
      scheduler: new Scheduler(this.#clock),
      log: SILENT,
      storage: this.#disk,
      queueRules: RULES,
    };
    this.#broker = await openEmbeddedBroker(settings, options);
  }

  async step() {
    const random = this.#random;
    const action = random.pick(ACTIONS);
    const holders = [...new Set([...this.#leases.keys()].map(({ holder }) => holder as Worker))];
    const holder = random.pick(holders);
    const worker = random.pick(this.#model.workers);
    if (action === "send") this.#sendSome();
    else if (action === "subscribe" && this.#model.workers.length < 6)
      this.#subscribe(this.#pickQueue(), random.chance(0.4), random.pick([1, 2, 5, 40]));
    else if (action === "ack" && holder) for (const job of this.#someOf(holder)) this.#ack(job);
    else if (action === "nack" && holder) {
      const setback = {
        kind: random.pick(["failed", "failed", "rejected"] as const),
        delayMs: random.pick([undefined, undefined, 0, 700]),
      };
      for (const job of this.#someOf(holder)) this.#nack(job, setback);
    } else if (action === "release" && holder) {
      for (const job of this.#someOf(holder))
        this.#settle(
          job,
          (lease) => lease.release(),
          () => this.#model.release(job),
        );
    } else if (action === "timeOut" && holder) for (const job of [...holder.held]) this.#nack(job, { kind: "failed" });
    else if (action === "leave" && worker) this.#leave(worker);
    else if (action === "drain" && worker) this.#unsubscribe(worker);
    else if (action === "unit" && holder) this.#unit(holder.held[0]);
    else if (action === "tick") this.#clock.advance(random.pick([50, 300, 1000, 7000]));
    else if (action === "setDate" && this.#isCalm) {
      this.#clock.jump(random.pick([-1, 1]) * random.pick([120_000, 9e8]));
      await this.#inspect();
    } else if (action === "moveBack" && this.#isCalm) await this.#moveBack(random.pick(["plain", "slow", "single"]));
    else if (action === "holdDisk") this.#disk.holding = true;
    else if (action === "releaseCommit") this.#disk.release();
    else if (action === "fillDisk") this.#disk.failure = FULL;
    else if (action === "healDisk") this.#disk.heal();
    else if (action === "crash" || action === "loseStorage") await this.#crash(action === "crash");
    else if (action === "restart" && this.#isCalm) {
      for (const each of new Set([...holders, ...this.#model.workers])) this.#leave(each);
      await this.#broker.close();
      await this.start();
    }
    this.#isCalm = false;
    if (random.chance(0.6)) await this.#inspect();
    else for (let turns = random.below(3); turns > 0; turns--) await setImmediate();
    if (this.#breaches.length > 0) throw this.#breaches[0];
  }

  /** Every job that is left comes to a worker in the end. */
  async finish() {
    this.#disk.heal();
    for (const worker of [...this.#model.workers]) this.#unsubscribe(worker);
    for (const queue of QUEUES) this.#subscribe(queue, false, 40);
    for (let round = 0; this.#model.jobs.size > 0; round++) {
      assert.ok(round < 1000, `${[...this.#model.jobs.keys()]} never came`);
      for (const job of [...this.#leases.keys()]) this.#ack(job);
      this.#clock.advance(300);
      await this.#inspect();
    }
    await this.#broker.close();
    assert.deepEqual(
      [this.#unconfirmed, this.#clock.timers],
      [0, 0],
      "a stopped broker owes nothing and has no timers",
    );
  }

  /** The model's time, which no setting of the date moves. */
  get #now() {
    return START + this.#clock.elapsed();
  }

  #asDate(time: number | undefined) {
    return time && time - this.#now + this.#clock.now();
  }

  #pickQueue() {
    const home = this.#pickHome();
    return this.#random.chance(0.15) ? `dlq.${home}` : home;
  }

  #pickHome() {
    return this.#random.pick(this.#random.chance(0.9) ? this.#favourites : HOMES);
  }

  #someOf({ held, inOrder }: Worker) {
    const index = this.#random.below(held.length);
    return inOrder || this.#random.chance(0.4) ? held.slice(0, index + 1) : [held[index]];
  }

  #sendSome() {
    const random = this.#random;
    const [home, now] = [this.#pickHome(), this.#now];
    const { maxLength, onOverflow, dedupWindowMs } = ruleOf(home);
    const [grouped, ranked] = [random.pick([0, 0, 0.5, 1]), random.pick([0, 0, 0.6])];
    const isSure = this.#isCalm && this.#model.in(home).every(({ maybe }) => maybe.size === 0);
    let room = isSure && maxLength && !onOverflow ? maxLength - this.#model.in(home).length : 0;
    for (const _ of range(this.#model.jobs.size > 150 ? 1 : random.pick([1, 1, 3, 15]))) {
      const isDelayed = !onOverflow && random.chance(0.08);
      const policy = {
        group: random.chance(grouped) ? random.pick(["a", "a", "b", "c"]) : undefined,
        priority: random.chance(ranked) ? random.pick([0, 4, 9]) : undefined,
        deliverAt: isDelayed ? now + random.pick([40, 2000]) : undefined,
        expiresAt: !isDelayed && !maxLength && random.chance(0.08) ? now + random.pick([40, 3000]) : undefined,
      };
      const id =
        dedupWindowMs && !isDelayed && !policy.expiresAt && random.chance(0.2) ? `id${random.below(4)}` : undefined;
      const [earliest, latest] = this.#dedupIds.get(home + id) ?? [0, 0];
      const dedupId =
        id && (now >= latest || (this.#isCalm && now < earliest - DEDUP_WINDOW_MS * 0.8)) ? id : undefined;
      const job = this.#model.newJob(home, policy);
      const isRepeat = dedupId !== undefined && now < earliest;
      const hasRoom = !isRepeat && room-- > 0;
      if (dedupId && !isRepeat) this.#dedupIds.set(home + id, [0, Number.POSITIVE_INFINITY]);
      const report = isRepeat ? () => {} : this.#model.send(job);
      const dates = { deliverAt: this.#asDate(policy.deliverAt), expiresAt: this.#asDate(policy.expiresAt) };
      const confirmed = this.#broker.enqueue(message(home, job.id), { ...policy, ...dates, dedupId });
      this.#watch(confirmed, (outcome, error) => {
        if (isRepeat || hasRoom) assert.notEqual(error?.failure, "queue full", `${job.id} was refused`);
        if (dedupId && !isRepeat) {
          const forgotten = this.#now + DEDUP_WINDOW_MS;
          this.#dedupIds.set(home + id, [
            outcome === "applied" ? now + DEDUP_WINDOW_MS : 0,
            outcome === "refused" ? 0 : forgotten,
          ]);
        }
        report(outcome);
      });
    }
  }

  /** Takes one job and sends two, all or nothing. */
  #unit(taken: Job) {
    const sent = [this.#pickHome(), "short"].map((home) => this.#model.newJob(home, {}));
    const unit = { taken, sent };
    const lease = this.#takeLease(taken);
    const reports = [this.#model.ack(taken), ...sent.map((job) => this.#model.send(job))];
    const confirmed = this.#broker.atomically(() => {
      for (const job of sent) void this.#broker.enqueue(message(job.home, job.id));
      lease.ack();
    });
    this.totals.units++;
    this.#openUnits.add(unit);
    this.#watch(confirmed, (outcome) => {
      for (const report of reports) report(outcome);
      if (outcome !== "unknown") this.#openUnits.delete(unit);
    });
  }

  #subscribe(queue: string, inOrder: boolean, window: number) {
    const worker: Worker = { queue, inOrder, window, held: [] };
    const subscription = this.#broker.subscribeToQueue(queue, {
      settlesInOrder: inOrder,
      credit: () => window - worker.held.length,
      fail: () => this.#unsubscribe(worker),
      deliver: (queued, lease) => {
        this.totals.delivered++;
        this.#noting(() => this.#leases.set(this.#model.deliver(worker, queued), lease));
      },
    });
    this.#model.workers.push(worker);
    this.#subscriptions.set(worker, subscription);
  }

  #unsubscribe(worker: Worker) {
    this.#subscriptions.get(worker)?.close();
    this.#subscriptions.delete(worker);
    this.#model.workers = this.#model.workers.filter((each) => each !== worker);
  }

  #leave(worker: Worker) {
    this.#unsubscribe(worker);
    for (const [index, job] of [...worker.held].entries()) this.#nack(job, { kind: "abandoned", oldest: index === 0 });
  }

  #ack(job: Job) {
    this.#settle(
      job,
      (lease) => lease.ack(),
      () => this.#model.ack(job),
    );
  }

  #nack(job: Job, setback: Setback) {
    this.#settle(
      job,
      (lease) => lease.nack(setback),
      () => this.#model.nack(job, setback),
    );
  }

  #settle(job: Job, end: (lease: Lease) => Confirmation, note: () => Report) {
    const lease = this.#takeLease(job);
    const report = note();
    this.#watch(end(lease), report, true);
  }

  #takeLease(job: Job) {
    const lease = this.#leases.get(job) as Lease;
    this.#leases.delete(job);
    this.#subscriptions.get(job.holder as Worker)?.resume();
    return lease;
  }

  async #moveBack(home: string) {
    const waiting = (await this.#browse(`dlq.${home}`))
      .map(({ body }) => this.#model.jobs.get(String(Buffer.from(body))) as Job)
      .filter(({ holder }) => !holder);
    // With a consumer there, some could die again before the move is over.
    if (this.#model.workers.some(({ queue }) => queue.endsWith(home))) return;
    const reports = waiting.map((job) => this.#model.moveBack(job));
    assert.equal(await this.#broker.channels.restoreDeadLetters(`dlq.${home}`), waiting.length);
    for (const report of reports) report("applied");
  }

  #watch(confirmed: Confirmation, report: (outcome: Outcome, error?: BrokerError) => void, isRetried = false) {
    const epoch = this.#epoch;
    const finish = (outcome: Outcome, error?: BrokerError) => {
      this.#unconfirmed--;
      this.totals.refused += Number(outcome === "refused");
      this.#noting(() => report(epoch === this.#epoch || outcome === "applied" ? outcome : "unknown", error));
    };
    this.#unconfirmed++;
    const follow = (promise: Confirmation): unknown =>
      promise?.then(
        () => finish("applied"),
        (error: BrokerError) =>
          isRetried && error.retry && epoch === this.#epoch
            ? follow(error.retry)
            : finish(isRetried ? "unknown" : "refused", error),
      );
    follow(confirmed);
  }

  /** A throw inside the engine's own call would be taken for a fault of its storage. */
  #noting(check: () => unknown) {
    try {
      check();
    } catch (breach) {
      this.#breaches.push(breach);
    }
  }

  /** Either the process ends, or only its storage does. The last commit may have reached the disk. */
  async #crash(wholly: boolean) {
    const failuresOf = (queue: string) => this.#model.in(queue).reduce((total, { failures }) => total + failures, 0);
    const before = this.#isCalm ? QUEUES.map(failuresOf) : undefined;
    const unsure = [...this.#model.jobs.values()].filter(({ maybe }) => maybe.size > 0);
    this.totals.crashes++;
    this.#epoch++;
    for (const worker of [...this.#model.workers]) this.#unsubscribe(worker);
    this.#leases.clear();
    this.#disk.lose(wholly);
    if (wholly) {
      await this.#broker.close();
      await this.start();
    }
    await this.#quiet();
    this.#unconfirmed = 0;
    const kept = await this.#kept();
    const has = (job: Job) => kept.some(({ body }) => String(Buffer.from(body)) === job.id);
    for (const { taken, sent } of this.#openUnits) {
      if (taken.expiresAt === undefined || has(sent[0]))
        assert.equal(has(taken), !has(sent[0]), `${taken.id}'s unit is torn`);
      assert.equal(has(sent[1]), has(sent[0]), `${taken.id}'s unit is torn`);
    }
    this.#openUnits.clear();
    this.#model.afterCrash(unsure);
    this.#model.inspect(kept, await this.#delayed(), true);
    for (const [index, queue] of before ? QUEUES.entries() : [])
      assert.ok(failuresOf(queue) <= Number(before?.[index]) + 1, `a crash counted against several jobs in ${queue}`);
    this.#clock.advance(15_000);
  }

  async #quiet() {
    for (let calls = -1, idle = 0, turns = 0; idle < 3; turns++) {
      assert.ok(turns < 5000, "the engine never comes to rest");
      idle = calls === this.#disk.commits ? idle + 1 : 0;
      calls = this.#disk.commits;
      await setImmediate();
    }
  }

  #browse(queue: string) {
    return this.#broker.channels.browse("queues", queue, { after: 0, limit: 10_000, maxBytes: 1e9 }) as Promise<
      QueuedMessage[]
    >;
  }

  async #kept() {
    return (await Promise.all(QUEUES.map((queue) => this.#browse(queue)))).flat();
  }

  async #delayed() {
    const { channels } = await this.#broker.channels.list({ offset: 0, limit: 100 });
    for (const { name, depth, delayed } of channels)
      assert.ok(Number(depth) + Number(delayed) <= (ruleOf(name).maxLength ?? 1e9), `${name} is over its limit`);
    return new Map(channels.map(({ name, delayed }) => [name, Number(delayed)]));
  }

  /** With nothing in its way, the engine must have done all that it can. */
  async #inspect() {
    await this.#quiet();
    if (this.#disk.holding || this.#disk.failure) return;
    // Time for what a failed commit left to be tried again.
    for (; this.#refusals < this.#disk.refusals; await this.#quiet()) {
      this.#refusals = this.#disk.refusals;
      this.#clock.advance(1000);
    }
    // Time for what is due, and for retries that have paused.
    for (let calls = -1; calls < this.#disk.commits + this.totals.delivered; await this.#quiet()) {
      calls = this.#disk.commits + this.totals.delivered;
      this.#clock.advance(10);
    }
    if (this.#breaches.length > 0) throw this.#breaches[0];
    assert.equal(this.#unconfirmed, 0, "an operation has no outcome");
    this.#model.inspect(await this.#kept(), await this.#delayed(), false);
    this.#isCalm = true;
  }
}

/** Runs the seeds from `firstSeed` on. A failure names its seed, which FAULT_SEED runs first. */
export async function simulateEngine(firstSeed: number, runs: number, steps: number, bug: Bug = (batch) => batch) {
  const totals = { steps: 0, delivered: 0, refused: 0, units: 0, crashes: 0 };
  for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
    const database = await Database.open(":memory:");
    const simulation = new Simulation(seed, database, bug);
    let step = 0;
    try {
      await simulation.start();
      for (; step < steps; step++) await simulation.step();
      await simulation.finish();
    } catch (cause) {
      throw new Error(`seed ${seed}, step ${step}: ${(cause as Error).message}`, { cause });
    }
    await database.close();
    totals.steps += steps;
    for (const [name, count] of Object.entries(simulation.totals)) totals[name as "units"] += count;
  }
  return totals;
}
