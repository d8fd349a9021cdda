// Drives the embedded broker's queues from a seed, beside the model. The clock and the disk are in its hands.

import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import type { HostBroker, Lease, PacedSubscription, Send } from "../../src/broker/broker.ts";
import type { Confirmation } from "../../src/broker/confirmation.ts";
import type { BrokerError } from "../../src/broker/errors.ts";
import type { QueuedMessage } from "../../src/broker/message.ts";
import type { DeliveryFailure } from "../../src/broker/queues/disposition.ts";
import { Scheduler } from "../../src/broker/sharing/scheduler.ts";
import { NO_TAGS, Tags } from "../../src/broker/tags.ts";
import { openEmbeddedBroker } from "../../src/embedded/open.ts";
import type { Database } from "../../src/embedded/storage/database.ts";
import { type Batch, PIECE_BYTES } from "../../src/embedded/storage/storage.ts";
import { enqueue, message, publishEvent } from "../broker/support.ts";
import { FaultyDisk, FULL } from "../faults/faulty-disk.ts";
import { type Random, randomFrom, range } from "../faults/support.ts";
import { FakeClock } from "../support/fake-clock.ts";
import {
  COLOURS,
  DEDUP_WINDOW_MS,
  DURABLES,
  HOMES,
  idOf,
  type Job,
  MAX_DELIVERIES,
  Model,
  matches,
  type Outcome,
  QUEUES,
  RULES,
  ruleOf,
  SELECTORS,
  serves,
  TOPIC,
  type Worker,
} from "./model.ts";
import { databaseWithStandby } from "./standby.ts";
import { assertNoMessagesIn } from "./tables.ts";

// biome-ignore format: reads as a table
const WEIGHTS = {
  send: 30, subscribe: 9, ack: 40, nack: 14, release: 2, timeOut: 2, leave: 4, drain: 1, unit: 6, tick: 8, moveBack: 1,
  holdDisk: 2, releaseCommit: 3, fillDisk: 1, healDisk: 6, crash: 1, loseStorage: 1, restart: 1, setDate: 3,
  publish: 10, declare: 4, remove: 2, endStaleLease: 3,
};
const ACTIONS = Object.entries(WEIGHTS).flatMap(
  ([name, weight]) => Array(weight).fill(name) as (keyof typeof WEIGHTS)[],
);
const SILENT = { info() {}, warn() {}, error() {} };

const START = 1e12;

type Report = (outcome: Outcome) => void;
/** Changes what reaches the disk, as a bug in the engine would. */
export type Bug = (batch: Batch) => Batch;

const NO_TOTALS = { delivered: 0, selected: 0, collected: 0, removals: 0, refused: 0, units: 0, crashes: 0 };

const tagged = (colour: string | undefined) => ({ tags: colour ? Tags.from({ colour }) : NO_TAGS });

/** A queue that is bound to the topic, or has been. */
interface Durable {
  readonly exists: boolean;
  isSaved: boolean;
  readonly removals: number;
}

class Simulation {
  readonly totals = { ...NO_TOTALS };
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
  readonly #openUnits = new Set<{ taken?: Job; sent: Job[] }>();
  readonly #durables = new Map<string, Durable>();
  /** The leases that have outlasted their queues, by job. */
  readonly #staleLeases = new Map<string, Lease>();
  readonly #breaches: unknown[] = [];
  /** The queues that this run mostly uses. */
  readonly #favourites: string[];
  readonly #selectorChance: number;
  /** Few runs have large events, since each inspection reads them again. */
  readonly #largeChance: number;
  #events = 0;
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
    this.#selectorChance = this.#random.pick([0, 0.4, 0.8]);
    this.#largeChance = seed % 8 === 0 ? 0.04 : 0;
    for (const queue of DURABLES.keys()) this.#durables.set(queue, { exists: false, isSaved: true, removals: 0 });
  }

  async start() {
    this.#disk = new FaultyDisk(this.#database, true);
    this.#disk.tamper = this.#bug;
    this.#refusals = 0;
    const settings = {
      dataDir: "",
      maxDeliveries: MAX_DELIVERIES,
      storeRetentionHours: 0,
      storeMaxBytes: 0,
      maxBufferedBytes: Number.POSITIVE_INFINITY,
    };
    const options = {
      clock: this.#clock,
      scheduler: new Scheduler(this.#clock),
      log: SILENT,
      storage: this.#disk,
      queueRules: RULES,
      hooks: { readerOf: () => () => true, onNeglected() {}, neglectedAfterMs: Number.POSITIVE_INFINITY },
      onCommit() {},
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
    else if (action === "publish") this.#publish();
    else if (action === "declare") for (const queue of DURABLES.keys()) random.chance(0.6) && this.#declare(queue);
    else if (action === "remove") this.#remove(random.pick([...DURABLES.keys()]));
    else if (action === "endStaleLease") this.#endStaleLeases();
    else if (action === "subscribe" && this.#model.workers.length < 8) {
      const selector = random.chance(this.#selectorChance) ? random.pick(Object.keys(SELECTORS)) : undefined;
      const queue = random.chance(0.2) ? "*" : this.#pickQueue();
      this.#subscribe(queue, random.chance(0.4), random.pick([1, 2, 5, 40]), selector);
    } else if (action === "ack" && holder) for (const job of this.#someOf(holder)) this.#ack(job);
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
      // The engine sees the jump by the end of the first, and has written it down by the end of the second.
      await this.#inspect();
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
      this.#staleLeases.clear();
      await this.start();
      this.#checkDurables();
    }
    this.#isCalm = false;
    if (random.chance(0.6)) await this.#inspect();
    else for (let turns = random.below(3); turns > 0; turns--) await setImmediate();
    if (this.#breaches.length > 0) throw this.#breaches[0];
  }

  /** Every job that is left comes to a worker in the end. */
  async finish() {
    this.#disk.heal();
    this.#endStaleLeases();
    await this.#inspect();
    for (const worker of [...this.#model.workers]) this.#unsubscribe(worker);
    for (const queue of QUEUES) this.#subscribe(queue, false, 40);
    for (let round = 0; this.#model.jobs.size > 0; round++) {
      assert.ok(round < 1000, `${[...this.#model.jobs.keys()]} never came`);
      for (const job of [...this.#leases.keys()]) this.#ack(job);
      this.#clock.advance(300);
      await this.#inspect();
    }
    assert.equal((await this.#broker.channels.totals()).damageFound, 0, "sound data was taken for damaged");
    await this.#broker.close();
    await assertNoMessagesIn(this.#database);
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
    const home = this.#random.chance(0.3) ? this.#random.pick([...DURABLES.keys()]) : this.#pickHome();
    return this.#random.chance(0.15) ? `dlq.${home}` : home;
  }

  #pickHome() {
    return this.#random.pick(this.#random.chance(0.9) ? this.#favourites : HOMES);
  }

  #someOf({ held, inOrder, keepsGroups }: Worker) {
    const index = this.#random.below(held.length);
    return (inOrder && !keepsGroups) || this.#random.chance(0.4) ? held.slice(0, index + 1) : [held[index]];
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
      const job = this.#model.newJob(home, policy, random.pick(COLOURS));
      const isRepeat = dedupId !== undefined && now < earliest;
      const hasRoom = !isRepeat && room-- > 0;
      if (dedupId && !isRepeat) this.#dedupIds.set(home + id, [0, Number.POSITIVE_INFINITY]);
      const report = isRepeat ? () => {} : this.#model.send(job);
      const dates = { deliverAt: this.#asDate(policy.deliverAt), expiresAt: this.#asDate(policy.expiresAt) };
      const confirmed = enqueue(this.#broker, message(home, job.id, tagged(job.colour)), {
        ...policy,
        ...dates,
        dedupId,
      });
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

  /** Takes one job and sends two, and perhaps an event, all or nothing. */
  #unit(taken: Job) {
    const sent = [this.#pickHome(), "short"].map((home) => this.#model.newJob(home, {}));
    const sends = sent.map(({ home, id }): Send => ({ pattern: "queues", message: message(home, id) }));
    if (this.#random.chance(0.5)) {
      const { send, copies } = this.#newEvent();
      sends.push(send);
      sent.push(...copies);
    }
    const lease = this.#takeLease(taken);
    this.totals.units++;
    this.#watchUnit({ taken, sent }, () => this.#broker.sendTogether(sends, [{ lease, verdict: "ack" }]).confirmation);
  }

  #watchUnit(unit: { taken?: Job; sent: Job[] }, start: () => Confirmation) {
    const reports = unit.sent.map((job) => this.#model.send(job));
    if (unit.taken) reports.push(this.#model.ack(unit.taken));
    this.#openUnits.add(unit);
    this.#watch(start() ?? Promise.resolve(), (outcome) => {
      for (const report of reports) report(outcome);
      if (outcome !== "unknown") this.#openUnits.delete(unit);
    });
  }

  #publish() {
    for (const _ of range(this.#model.jobs.size > 150 ? 1 : this.#random.pick([1, 1, 4]))) {
      const { send, copies } = this.#newEvent();
      this.#watchUnit({ sent: copies }, () => publishEvent(this.#broker, send.message, send.policy));
    }
  }

  #newEvent() {
    const random = this.#random;
    const [name, colour] = [`e${++this.#events}`, random.pick(COLOURS)];
    // A lease that has outlasted its queue still holds up its group.
    const removals = [...this.#durables.values()].reduce((total, each) => total + each.removals, 0);
    const policy = {
      group: random.chance(0.2) ? `g${removals}` : undefined,
      priority: random.chance(0.2) ? random.pick([0, 9]) : undefined,
    };
    const copies = [...DURABLES]
      .filter(([queue, selector]) => this.#durables.get(queue)?.exists && matches(selector, colour))
      .map(([queue]) => this.#model.newJob(queue, policy, colour, `${name}@${queue}`));
    const body = name.padEnd(random.chance(this.#largeChance) ? random.pick([300_000, 300_000, PIECE_BYTES + 1]) : 0);
    const send: Send = {
      pattern: "events",
      message: message(TOPIC, body, tagged(colour)),
      policy,
    };
    this.totals.collected += copies.length;
    return { send, copies };
  }

  #declare(queue: string) {
    const bindings = [{ topic: TOPIC, selector: DURABLES.get(queue), reader: "" }];
    this.#changeDurable(queue, true, this.#broker.declarations.declare(queue, { lifetime: "kept", bindings }));
  }

  #remove(queue: string) {
    for (const [job, lease] of this.#leases) {
      if (job.place !== queue) continue;
      this.#leases.delete(job);
      this.#staleLeases.set(job.id, lease);
    }
    const report = this.#model.remove(queue);
    this.totals.removals++;
    // A wildcard's worker stays, and the model has given it its room back.
    for (const subscription of this.#subscriptions.values()) subscription.resume();
    this.#changeDurable(queue, false, this.#broker.declarations.remove(queue), report);
    assert.ok(!this.#model.workers.some((worker) => worker.queue === queue), `${queue} has kept a consumer`);
    if (this.#random.chance(0.5)) return;
    this.#declare(queue);
    this.#subscribe(queue, false, 5);
    this.#publish();
  }

  #changeDurable(queue: string, exists: boolean, confirmed: Confirmation, report?: Report) {
    const removals = (this.#durables.get(queue) as Durable).removals + Number(!exists);
    const durable = { exists, isSaved: false, removals };
    this.#durables.set(queue, durable);
    const note = (outcome: Outcome) => {
      durable.isSaved = outcome === "applied";
      report?.(outcome);
    };
    this.#watch(confirmed, note, true);
  }

  #endStaleLeases() {
    for (const lease of this.#staleLeases.values())
      this.#watch(lease[this.#random.pick(["ack", "nack", "release"] as const)](), () => {}, true);
    this.#staleLeases.clear();
  }

  #checkDurables() {
    for (const [queue, durable] of this.#durables) {
      const exists = this.#broker.declarations.of(queue) !== undefined;
      if (durable.isSaved) assert.equal(exists, durable.exists, `whether ${queue} exists`);
      this.#durables.set(queue, { ...durable, exists, isSaved: true });
    }
  }

  #subscribe(queue: string, inOrder: boolean, window: number, selector?: string) {
    // A wildcard leaves a queue that is removed, and ranks change who follows a single consumer. The model knows neither.
    const keepsGroups = queue !== "*" && this.#random.chance(0.3);
    const rank = queue === "single" ? 0 : this.#random.pick([0, 0, 0, 5, -1]);
    const worker: Worker = { queue, inOrder: inOrder || keepsGroups, keepsGroups, window, selector, held: [] };
    const subscription = this.#broker.subscribeToQueue(queue, {
      settlesInOrder: inOrder,
      keepsGroups,
      rank,
      selector,
      mayRead: (channel) => serves(worker, channel),
      credit: () => window - worker.held.length,
      fail: () => this.#unsubscribe(worker),
      deliver: (queued, lease) => {
        this.totals.delivered++;
        if (selector) this.totals.selected++;
        this.#noting(() => this.#leases.set(this.#model.deliver(worker, queued), lease));
      },
    });
    subscription.live?.catch(() => this.#unsubscribe(worker));
    this.#model.subscribe(worker);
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

  #nack(job: Job, setback: DeliveryFailure) {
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
      .map((each) => this.#model.jobs.get(idOf(each)) as Job)
      .filter(({ holder }) => !holder);
    // With a consumer there, some could die again before the move is over.
    if (this.#model.workers.some(({ queue }) => queue.endsWith(home))) return;
    const reports = waiting.map((job) => this.#model.moveBack(job));
    assert.equal(
      (await this.#broker.channels.act("queues", `dlq.${home}`, { kind: "move back" })).count,
      waiting.length,
    );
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
    this.#staleLeases.clear();
    this.#disk.lose(wholly);
    if (wholly) {
      await this.#broker.close();
      await this.start();
    }
    await this.#quiet();
    // A sweep that was lost with the storage is tried again.
    if (!wholly && unsure.some(({ isRemoved }) => isRemoved)) {
      this.#clock.advance(1000);
      await this.#quiet();
    }
    this.#unconfirmed = 0;
    const kept = await this.#kept();
    const ids = new Set(kept.map(idOf));
    for (const { taken, sent } of this.#openUnits) {
      const seen = sent.filter((job) => !job.isRemoved && !job.isDelayed).map(({ id }) => ids.has(id));
      if (taken && !taken.isRemoved && (taken.expiresAt === undefined || seen[0])) seen.push(!ids.has(taken.id));
      assert.ok(new Set(seen).size <= 1, `${(taken ?? sent[0])?.id}'s unit is torn`);
    }
    this.#checkDurables();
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

  async #browse(queue: string) {
    const all: QueuedMessage[] = [];
    for (;;) {
      const query = { after: all.at(-1)?.sequence ?? 0, limit: 10_000, maxBytes: 1e9 };
      const page = (await this.#broker.channels.browse("queues", queue, query)) as QueuedMessage[];
      all.push(...page);
      if (page.length === 0 || this.#largeChance === 0) return all;
    }
  }

  async #kept() {
    const kept = await Promise.all(QUEUES.map((queue) => this.#browse(queue)));
    return kept.flat().filter((each) => !this.#staleLeases.has(idOf(each)));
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
  const totals = { steps: 0, ...NO_TOTALS };
  for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
    const { database, assertStandbyEqual } = await databaseWithStandby();
    const simulation = new Simulation(seed, database, bug);
    let step = 0;
    try {
      await simulation.start();
      for (; step < steps; step++) await simulation.step().then(assertStandbyEqual);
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
