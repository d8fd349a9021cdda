import { ActivityLog } from "../broker/activity.ts";
import type {
  BrokerCounters,
  EventReceiver,
  HostBroker,
  PacedSubscription,
  PendingRequest,
  QueueReceiver,
  RequestReceiver,
  StoreReceiver,
  StoreStart,
  Subscription,
} from "../broker/broker.ts";
import { EVERYTHING } from "../broker/capabilities.ts";
import type { Clock } from "../broker/clock.ts";
import { BrokerError } from "../broker/errors.ts";
import type { ChannelManager, DurablePattern } from "../broker/management.ts";
import type { Message, QueuePolicy, Request, RequestPattern, Response } from "../broker/message.ts";
import { overflowOf, type QueueRule, QueueRules, withExpiry, withLifeOfOneTry } from "../broker/queue-rules.ts";
import type { Scheduler } from "../broker/scheduler.ts";
import type { Target } from "./batch.ts";
import { EmbeddedChannels } from "./channel-manager.ts";
import { Committer } from "./committer.ts";
import { FanOut } from "./fan-out.ts";
import { Maintenance } from "./maintenance.ts";
import { Lengths } from "./queue/lengths.ts";
import { Queue, type QueueServices } from "./queue/queue.ts";
import { ReadAhead } from "./read-ahead.ts";
import { NO_POLICY } from "./records.ts";
import { Responders } from "./responders.ts";
import { SteadyClock } from "./steady-clock.ts";
import { explainFailure, IN_MEMORY } from "./storage/data-folder.ts";
import { Database } from "./storage/database.ts";
import type { Outcome, Storage } from "./storage/storage.ts";
import { StorageThread } from "./storage/thread.ts";
import { Store } from "./store.ts";
import type { StorageLog } from "./supervisor.ts";

const HOUR_MS = 3_600_000;
/** For the scheduler: the work of keeping a message, besides its bytes. */
const PUT_COST = 1024;

export interface EmbeddedSettings {
  readonly dataDir: string;
  readonly maxDeliveries: number;
  readonly storeRetentionHours: number;
  readonly maxBufferedBytes?: number;
}

export interface EmbeddedOptions {
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  readonly log: StorageLog;
  readonly queueRules?: readonly QueueRule[];
  /** Replaces the data folder. */
  readonly storage?: Storage | undefined;
}

export async function openEmbeddedBroker(
  settings: EmbeddedSettings,
  { clock, scheduler, log, storage, queueRules = [] }: EmbeddedOptions,
): Promise<HostBroker> {
  // Memory never keeps anyone waiting, so it needs no thread.
  const open = settings.dataDir === IN_MEMORY ? Database.open : StorageThread.open;
  const opened = storage ?? (await open(settings.dataDir, (message, fields) => log.info(message, fields)));
  const retentionMs = settings.storeRetentionHours * HOUR_MS || Number.POSITIVE_INFINITY;
  let steady: SteadyClock;
  try {
    steady = new SteadyClock(clock, log, retentionMs, await opened.ask("clock"));
    await opened.recover(steady.now());
  } catch (cause) {
    await opened.close();
    throw new Error(`cannot use ${opened.name}: ${explainFailure(cause)}`, { cause });
  }
  const broker = new EmbeddedBroker(settings, opened, steady, scheduler, log);
  broker.useQueueRules(queueRules);
  return broker;
}

function offerEvent(receiver: EventReceiver, message: Message): boolean {
  return receiver.deliver(message);
}

/** Queues and the store on SQLite; events and requests in memory. */
class EmbeddedBroker implements HostBroker {
  readonly kind = "embedded";
  readonly counters: BrokerCounters = { deadLettered: 0, expired: 0 };
  readonly channels: ChannelManager;
  readonly capabilities = EVERYTHING;
  readonly queueRules: QueueRules;
  readonly #clock: SteadyClock;
  readonly #scheduler: Scheduler;
  readonly #lengths = new Lengths();
  readonly #activity: ActivityLog;
  readonly #committer: Committer;
  readonly #maintenance: Maintenance;
  readonly #events: FanOut<EventReceiver>;
  readonly #queues = new Map<string, Queue>();
  readonly #queueServices: QueueServices;
  readonly #store: Store;
  readonly #responders: Responders;
  readonly #maxUnwrittenBytes: number;
  #closing: Promise<void> | undefined;

  constructor(settings: EmbeddedSettings, storage: Storage, clock: SteadyClock, scheduler: Scheduler, log: StorageLog) {
    const { counters } = this;
    const queues = this.#queues;
    const activity = new ActivityLog({ now: () => clock.date() });
    const readAhead = new ReadAhead();
    const rules = new QueueRules(settings.maxDeliveries);
    const committer = new Committer(storage, clock, log, rules, {
      readerOf: ({ pattern, channel }) => (pattern === "queues" ? queues.get(channel) : undefined),
      committed: (targets, outcome) => this.#committed(targets, outcome),
      voided: (error) => {
        this.#lengths.clear();
        this.#maintenance.wakeBy(0);
        this.#store.failAll(error);
        for (const queue of [...queues.values()]) queue.void(error);
      },
    });
    this.queueRules = rules;
    this.#clock = clock;
    this.#scheduler = scheduler;
    this.#events = new FanOut(scheduler);
    const retire = (queue: Queue): void => void queues.delete(queue.channel);
    this.#maxUnwrittenBytes = settings.maxBufferedBytes ?? Number.POSITIVE_INFINITY;
    this.#activity = activity;
    this.#committer = committer;
    this.#queueServices = {
      committer,
      clock,
      counters,
      readAhead,
      rules,
      retire,
    };
    this.#store = new Store({ committer, scheduler, readAhead }, activity);
    this.#responders = new Responders(clock, activity, scheduler);
    this.#maintenance = new Maintenance(committer, clock);
    this.channels = new EmbeddedChannels({ storage, committer, activity, queues, store: this.#store, clock });
  }

  get available(): boolean {
    return this.#committer.healthy && !this.#closing;
  }

  get lost(): Promise<Error> {
    return this.#committer.lost;
  }

  useQueueRules(rules: readonly QueueRule[]): void {
    this.queueRules.use(rules);
    this.#lengths.clear();
    for (const queue of this.#queues.values()) queue.reconsider();
  }

  atomically(work: () => void): Promise<void> {
    return this.#committer.atomically(work);
  }

  publishEvent(message: Message): undefined {
    const activity = this.#activity.countSent("events", message);
    activity.delivered += this.#events.deliver(message.channel, message, offerEvent);
  }

  audienceOf(channel: string): number {
    return this.#events.countFor(channel);
  }

  storeEvent(message: Message): Promise<void> {
    return this.#keep("store", message, NO_POLICY);
  }

  enqueue(message: Message, asked = NO_POLICY): Promise<void> {
    const { channel } = message;
    const clock = this.#clock;
    const hasTaker = (): boolean =>
      this.#queues.get(channel)?.hasIdleConsumer(this.#committer.unwritten(channel).count) === true;
    const policy = withExpiry(
      withLifeOfOneTry(clock.steadyPolicy(asked), hasTaker, clock),
      this.queueRules.of(channel),
      clock,
    );
    // Only a unit can be refused for a full queue.
    return this.#mayOverflow(message)
      ? this.atomically(() => void this.#keep("queues", message, policy))
      : this.#keep("queues", message, policy);
  }

  holdsBack(pattern: DurablePattern, message: Message): boolean {
    return this.#committer.setsAside(pattern, message) || (pattern === "queues" && this.#mayOverflow(message));
  }

  #mayOverflow({ channel, body }: Message): boolean {
    const settings = this.queueRules.of(channel);
    if (overflowOf(settings) !== "refuse") return false;
    return !this.#lengths.surelyFits(channel, settings, this.#committer.unwritten(channel), body.length);
  }

  request(request: Request): PendingRequest {
    return this.#responders.request(request);
  }

  subscribeToEvents(channel: string, group: string, receiver: EventReceiver): Subscription {
    const activity = this.#activity.of("events", channel);
    const remove = this.#events.add(channel, group, receiver);
    activity.consumers++;
    return { live: undefined, close: () => void (remove() && activity.consumers--) };
  }

  subscribeToStore(channel: string, group: string, start: StoreStart, receiver: StoreReceiver): PacedSubscription {
    this.#refuseIfClosing();
    return this.#store.subscribe(channel, group, start, receiver);
  }

  subscribeToQueue(channel: string, receiver: QueueReceiver): PacedSubscription {
    this.#refuseIfClosing();
    const queue =
      this.#queues.get(channel) ?? new Queue(channel, this.#queueServices, this.#activity.of("queues", channel));
    this.#queues.set(channel, queue);
    return queue.subscribe(receiver);
  }

  subscribeToRequests(
    pattern: RequestPattern,
    channel: string,
    group: string,
    receiver: RequestReceiver,
  ): Subscription {
    return this.#responders.subscribe(pattern, channel, group, receiver);
  }

  pendingRequest(replyTo: string): Request | undefined {
    return this.#responders.pendingRequest(replyTo);
  }

  respond(replyTo: string, response: Response): void {
    this.#responders.respond(replyTo, response);
  }

  close(): Promise<void> {
    this.#maintenance.stop();
    this.#responders.close();
    for (const queue of this.#queues.values()) queue.close();
    this.#closing ??= this.#committer.close();
    return this.#closing;
  }

  #committed(targets: readonly Target[], { timestamp, grown, lengths, expired, deadLettered, dueAt }: Outcome): void {
    for (const target of targets) if (target.pattern === "store") this.#store.appended(target, timestamp);
    for (const channel of grown) this.#queues.get(channel)?.grew();
    for (const [channel, length] of lengths) this.#lengths.note(channel, length);
    for (const [channel, count] of expired) {
      this.counters.expired += count;
      this.#activity.of("queues", channel).expired += count;
    }
    this.counters.deadLettered += deadLettered;
    this.#maintenance.wakeBy(dueAt);
  }

  #keep(pattern: DurablePattern, message: Message, policy: QueuePolicy): Promise<void> {
    this.#refuseIfClosing();
    // Evicting a sender does not take back what it sent, so senders that come and go need a bound of their own.
    if (this.#committer.unwrittenBytes > this.#maxUnwrittenBytes) {
      throw new BrokerError("unavailable", "The server's disk has fallen too far behind. Send it again later.");
    }
    this.#activity.countSent(pattern, message);
    this.#scheduler.spent += PUT_COST + message.body.length;
    return this.#committer.put(pattern, message, policy);
  }

  #refuseIfClosing(): void {
    if (this.#closing) throw new BrokerError("unavailable", "The server is stopping.");
  }
}
