// What the queues should hold, worked out from the manual alone. It shares no rule with the engine.
import assert from "node:assert/strict";
import type { QueuedMessage } from "../../src/broker/message.ts";
import type { DeliveryFailure } from "../../src/broker/queues/disposition.ts";
import type { QueueRule } from "../../src/broker/queues/rules.ts";

export const MAX_DELIVERIES = 3;
export const DEDUP_WINDOW_MS = 20_000;
/** How long an expired message may linger. */
const SWEEP_MS = 1100;
const GONE = "gone";

export const TOPIC = "news";
export const COLOURS = ["red", "green", "blue", undefined];
/** The colours that each selector matches. */
export const SELECTORS: Record<string, readonly (string | undefined)[]> = {
  "colour = 'red'": ["red"],
  "colour <> 'red'": ["green", "blue"],
  "colour IS NULL OR colour IN ('red', 'green')": ["red", "green", undefined],
};
/** The queues that are bound to the topic, with their selectors. */
export const DURABLES = new Map([
  ["all", undefined],
  ["twin", undefined],
  ["reds", "colour = 'red'"],
]);

export const matches = (selector: string | undefined, colour: string | undefined) =>
  selector === undefined || SELECTORS[selector].includes(colour);

/** A body is a name, and perhaps padding. Each queue's copy of an event is a job of its own. */
export function idOf({ body, topic, channel, death }: QueuedMessage) {
  const name = String(Buffer.from(body.subarray(0, 16))).trimEnd();
  return topic === undefined ? name : `${name}@${death?.origin ?? channel}`;
}

export const RULES: QueueRule[] = [
  { queue: "plain", dedupWindowMs: DEDUP_WINDOW_MS },
  { queue: "slow", retryDelayMs: 300, retryMaxDelayMs: 500, onExpiry: "dead-letter", maxDeliveries: 4 },
  { queue: "short", maxLength: 12, dedupWindowMs: DEDUP_WINDOW_MS },
  { queue: "ring", maxLength: 8, onOverflow: "dead-letter" },
  { queue: "single", singleConsumer: true },
  ...[...DURABLES.keys()].map((queue) => ({ queue, maxDeliveries: 1000 })),
];
export const HOMES = RULES.map(({ queue }) => queue).filter((queue) => !DURABLES.has(queue));
export const QUEUES = RULES.flatMap(({ queue }) => [queue, `dlq.${queue}`]);
export const ruleOf = (queue: string): Partial<QueueRule> => RULES.find((rule) => rule.queue === queue) ?? {};

export interface Worker {
  /** With "*", every queue whose name is one segment, but for the one with a single consumer. */
  readonly queue: string;
  readonly inOrder: boolean;
  /** Such a worker counts as `inOrder` too, since it may hold several of a group. */
  readonly keepsGroups?: boolean;
  readonly window: number;
  readonly selector?: string;
  readonly held: Job[];
}

export function serves({ queue: filter }: Worker, queue: string) {
  return filter === "*" ? !queue.includes(".") && !ruleOf(queue).singleConsumer : filter === queue;
}

export interface Job {
  readonly id: string;
  readonly home: string;
  readonly group?: string;
  readonly colour?: string;
  /** Its queue has been asked to go. */
  isRemoved?: boolean;
  readonly priority: number;
  order: number;
  place: string;
  /** Other places where it may be, because the outcome of an operation is not known yet. */
  maybe: Set<string>;
  version: number;
  /** Since when it has been seen expired, and how many sweeps it has outlasted. */
  lingers?: [since: number, sweeps: number];
  /** As it was before the last operation. */
  before?: Job;
  holder?: Worker;
  /** At the last crash. */
  wasHeld?: boolean;
  /** It may be delivered from the first time on, and must be offered from the second. */
  visible: [from: number, by: number];
  expiresAt?: number;
  deliveries: number;
  failures: number;
  isRetry: boolean;
  /** By its sender, and not seen since. */
  isDelayed: boolean;
  /** Its sequence, if at the last inspection it was fresh and free to go, and nothing has happened to it since. */
  readyAs?: number;
}

export interface Asked {
  readonly group?: string;
  readonly priority?: number;
  readonly deliverAt?: number;
  readonly expiresAt?: number;
}

export type Outcome = "applied" | "refused" | "unknown";

export class Model {
  readonly jobs = new Map<string, Job>();
  /** The longest-standing first. */
  workers: Worker[] = [];
  readonly #now: () => number;
  /** For each queue, the selectors in use since the last inspection. With several, they race for its messages. */
  readonly #selectors = new Map<string, Set<string | undefined>>();
  /** By queue and group, the last worker that got one of its jobs. */
  readonly #lastWorkers = new Map<string, Worker>();
  #sent = 0;

  constructor(now: () => number) {
    this.#now = now;
  }

  subscribe(worker: Worker) {
    this.workers.push(worker);
    this.#noteSelector(worker);
  }

  newJob(home: string, asked: Asked, colour?: string, id = `j${this.#sent + 1}`) {
    const { group, priority = 4, deliverAt = 0, expiresAt } = asked;
    const job: Job = {
      ...{ id, home, group, colour, priority, order: ++this.#sent, expiresAt, place: GONE, maybe: new Set() },
      ...{
        version: 0,
        visible: [deliverAt, deliverAt],
        deliveries: 0,
        failures: 0,
        isRetry: false,
        isDelayed: deliverAt > 0,
      },
    };
    this.jobs.set(job.id, job);
    return job;
  }

  in(queue: string) {
    return [...this.jobs.values()].filter(({ place }) => place === queue);
  }

  /** Notes an operation as it starts. Returns what to call with its outcome. */
  change(job: Job, changes: Partial<Job>) {
    const before = { ...job };
    const version = ++job.version;
    job.holder?.held.splice(job.holder.held.indexOf(job), 1);
    Object.assign(job, changes, {
      before,
      holder: undefined,
      readyAs: undefined,
      maybe: new Set([...job.maybe, job.place]),
    });
    return (outcome: Outcome) => {
      if (job.version !== version) return;
      if (outcome === "refused") Object.assign(job, before, { version, holder: undefined, isRetry: false });
      if (outcome !== "unknown") job.maybe = new Set();
    };
  }

  send(job: Job) {
    return this.change(job, { place: job.home });
  }

  ack(job: Job) {
    return this.change(job, { place: GONE });
  }

  release(job: Job) {
    return this.change(job, { deliveries: job.deliveries - 1 });
  }

  nack(job: Job, setback: DeliveryFailure) {
    const { maxDeliveries = MAX_DELIVERIES, retryDelayMs, retryMaxDelayMs = 60_000 } = ruleOf(job.place);
    if (setback.kind === "abandoned" && !setback.oldest) return this.change(job, { isRetry: false });
    const failures = job.failures + 1;
    if (job.place === job.home && (setback.kind === "rejected" || failures >= maxDeliveries))
      return this.change(job, asNew(`dlq.${job.home}`));
    if (setback.kind === "abandoned") return this.change(job, { failures, isRetry: false });
    const byDefault = failures > 5 ? 100 * 2 ** (failures - 6) : 0;
    const backOffMs = retryDelayMs === undefined ? byDefault : retryDelayMs * 2 ** (failures - 1);
    const dueAt = this.#now() + (setback.delayMs ?? Math.min(backOffMs, retryMaxDelayMs));
    return this.change(job, { failures, isRetry: true, visible: [dueAt, dueAt] });
  }

  /** Dead letters stay. Returns what to call with the outcome. */
  remove(queue: string) {
    const jobs = [...this.jobs.values()].filter(({ place, maybe }) => place === queue || maybe.has(queue));
    const reports = jobs.flatMap((job) => {
      job.isRemoved = true;
      if (job.place !== `dlq.${queue}`) return this.change(job, { place: GONE });
      job.maybe.add(GONE);
      return [];
    });
    return (outcome: Outcome) => {
      for (const report of reports) report(outcome);
    };
  }

  moveBack(job: Job) {
    return this.change(job, { ...asNew(job.home), order: ++this.#sent });
  }

  /** Whatever was under way for these jobs may or may not have happened. */
  afterCrash(unsure: Job[]) {
    for (const job of this.jobs.values()) Object.assign(job, { wasHeld: Boolean(job.holder), holder: undefined });
    for (const job of unsure) {
      const { before } = job;
      if (!before || job.maybe.size === 0) continue;
      // Nothing shows whether a delayed one is there until it is due.
      if (job.isDelayed && job.isRemoved && job.maybe.has(job.home))
        Object.assign(job, { place: job.home, maybe: new Set([GONE]) });
      else if (before.place !== GONE)
        Object.assign(job, {
          visible: [0, job.visible[1]],
          expiresAt: before.expiresAt,
          failures: before.failures + 1,
        });
    }
  }

  /** Checks a delivery, and notes it. */
  deliver(worker: Worker, message: QueuedMessage) {
    const job = this.#sight(message);
    const queue = message.channel;
    assert.ok(serves(worker, queue), `${job.id} came from ${queue}`);
    assert.ok(matches(worker.selector, job.colour), `${job.id} does not match ${worker.selector}`);
    assert.ok(!job.holder, `${job.id} went to two consumers at once`);
    assert.ok(worker.held.length < worker.window, `${job.id} came without credit`);
    assert.ok(this.#now() >= job.visible[0], `${job.id} came early`);
    assert.ok(!this.#hasExpired(job), `${job.id} came after it expired`);
    assert.deepEqual([message.deliveries, message.failures], [job.deliveries + 1, job.failures], `${job.id}'s counts`);
    for (const other of this.in(queue)) if (other !== job) this.#checkOrder(job, message.sequence, other, worker);
    assert.equal(this.#keeperOf(job) ?? worker, worker, `${job.id} did not go to the keeper of its group`);
    this.#lastWorkers.set(`${queue} ${job.group}`, worker);
    if (ruleOf(queue).singleConsumer)
      assert.equal(worker, this.#singleOf(queue), `${job.id} went to a second consumer`);
    Object.assign(job, {
      holder: worker,
      deliveries: job.deliveries + 1,
      version: job.version + 1,
      readyAs: undefined,
    });
    worker.held.push(job);
    return job;
  }

  /** With nothing under way, each job is in exactly one place. After a crash, the disk's counts are believed. */
  inspect(kept: QueuedMessage[], delayed: Map<string, number>, afterCrash: boolean) {
    const found = new Map(kept.map((message) => [idOf(message), message]));
    assert.equal(found.size, kept.length, "a job is kept twice");
    for (const message of kept) {
      const job = this.#sight(message);
      if (afterCrash) {
        job.expiresAt = job.place === job.home ? job.expiresAt : undefined;
        assert.ok(!job.wasHeld || message.deliveries >= job.deliveries, `${job.id} lost the mark of its delivery`);
        Object.assign(job, { deliveries: message.deliveries, failures: message.failures });
        job.isRetry = (message as { retryAt?: number }).retryAt !== 0;
      }
      const counts = [job.deliveries - Number(Boolean(job.holder)), job.failures];
      assert.deepEqual([message.deliveries, message.failures], counts, `${job.id}'s counts on disk`);
      job.lingers = !job.holder && !afterCrash && this.#hasExpired(job) ? (job.lingers ?? [this.#now(), 0]) : undefined;
      if (job.lingers && this.#now() > job.lingers[0] + SWEEP_MS) job.lingers = [this.#now(), job.lingers[1] + 1];
      assert.ok(!job.lingers || job.lingers[1] < 2, `${job.id} is kept long after it expired`);
    }
    for (const job of [...this.jobs.values()].filter(({ id }) => !found.has(id))) {
      if (job.place === job.home && job.isDelayed && (afterCrash || job.visible[0] > this.#now() - 10)) continue;
      assert.ok(this.#placesOf(job).has(GONE), `${job.id} is lost from ${job.place}`);
      this.jobs.delete(job.id);
    }
    for (const queue of QUEUES) this.#inspectQueue(queue, found, delayed.get(queue) ?? 0, afterCrash);
    this.#selectors.clear();
    for (const worker of this.workers) this.#noteSelector(worker);
  }

  #noteSelector(worker: Worker) {
    for (const queue of QUEUES.filter((each) => serves(worker, each)))
      this.#selectors.set(queue, (this.#selectors.get(queue) ?? new Set<string | undefined>()).add(worker.selector));
  }

  #inspectQueue(queue: string, found: Map<string, QueuedMessage>, delayed: number, afterCrash: boolean) {
    const jobs = this.in(queue);
    const unseen = jobs.filter(({ id }) => !found.has(id));
    const surely = unseen.filter(({ maybe }) => maybe.size === 0).length;
    assert.ok(delayed >= surely && delayed <= unseen.length, `${queue} has ${delayed} delayed messages, not ${surely}`);
    for (const job of jobs) {
      const siblings = jobs.filter((other) => other !== job && sameGroup(job, other));
      const isFirst = siblings.every((other) => other.order > job.order || other.holder) && job.maybe.size === 0;
      const groupHolder = siblings.find(({ holder }) => holder)?.holder;
      const free = isFirst && !job.holder && job.visible[1] <= this.#now() - 10 && !this.#hasExpired(job);
      job.readyAs = free && !groupHolder && !job.isRetry ? found.get(job.id)?.sequence : undefined;
      if (!free || afterCrash) continue;
      const takers = this.workers.filter(
        (worker) =>
          serves(worker, queue) &&
          matches(worker.selector, job.colour) &&
          (this.#keeperOf(job) ?? worker) === worker &&
          (!groupHolder || (worker === groupHolder && worker.inOrder && worker.selector === undefined)) &&
          (!ruleOf(queue).singleConsumer || worker === this.#singleOf(queue)),
      );
      assert.ok(
        takers.every(({ held, window }) => held.length >= window),
        `${job.id} waits in ${queue} while a consumer has room`,
      );
    }
  }

  #checkOrder(job: Job, sequence: number, other: Job, worker: Worker) {
    const isSure = this.#placesOf(other).size === 1;
    if (sameGroup(job, other)) {
      if (other.holder)
        assert.ok(other.holder === worker && worker.inOrder, `${job.id} went beside ${other.id} of its group`);
      else if (isSure) assert.ok(other.order > job.order, `${job.id} passed ${other.id} of its group`);
    } else if (other.readyAs !== undefined && isSure && matches(worker.selector, other.colour)) {
      if (this.#selectors.get(job.place)?.size !== 1 || this.#hasHadKeeper(other)) return;
      const lead = priorityOf(other) - priorityOf(job) || (job.isRetry ? 0 : sequence - other.readyAs);
      assert.ok(lead <= 0, `${job.id} passed ${other.id}`);
    }
  }

  #hasHadKeeper({ place, home, group }: Job) {
    return place === home && group !== undefined && this.#lastWorkers.get(`${place} ${group}`)?.keepsGroups;
  }

  #keeperOf(job: Job) {
    const last = this.#lastWorkers.get(`${job.place} ${job.group}`);
    const keeps = this.#hasHadKeeper(job) && !ruleOf(job.place).singleConsumer;
    return keeps && last && this.workers.includes(last) && matches(last.selector, job.colour) ? last : undefined;
  }

  #singleOf(queue: string) {
    const first = this.workers.find((worker) => worker.queue === queue);
    return this.in(queue).every(({ holder }) => !holder || holder === first) ? first : undefined;
  }

  /** The job has been seen in the message's queue. */
  #sight(message: QueuedMessage) {
    const { channel, death } = message;
    const id = idOf(message);
    const job = this.jobs.get(id);
    assert.ok(job && this.#placesOf(job).has(channel), `${id} is in ${channel}, and should be ${job?.place ?? GONE}`);
    assert.equal(death?.origin, channel === job.home ? undefined : job.home, `${id}'s origin`);
    if (job.place !== channel) Object.assign(job, channel === job.home ? { place: channel } : asNew(channel));
    return Object.assign(job, { maybe: new Set(), isDelayed: false });
  }

  /** Where it may be: the engine moves some messages by itself. */
  #placesOf(job: Job) {
    const places = new Set([job.place, ...job.maybe]);
    if (job.holder || !places.has(job.home)) return places;
    const { onExpiry, onOverflow, maxDeliveries = MAX_DELIVERIES } = ruleOf(job.home);
    if (this.#hasExpired(job)) places.add(onExpiry ? `dlq.${job.home}` : GONE);
    if (onOverflow || job.failures >= maxDeliveries) places.add(`dlq.${job.home}`);
    return places;
  }

  #hasExpired({ expiresAt }: Job) {
    return expiresAt !== undefined && expiresAt <= this.#now();
  }
}

function asNew(place: string): Partial<Job> {
  return {
    place,
    deliveries: 0,
    failures: 0,
    isRetry: false,
    visible: [0, 0],
    expiresAt: undefined,
    readyAs: undefined,
  };
}

/** Dead letters have neither. */
const priorityOf = (job: Job) => (job.place === job.home ? job.priority : 4);
const sameGroup = (a: Job, b: Job) => a.place === a.home && a.group !== undefined && a.group === b.group;
