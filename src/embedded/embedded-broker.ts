import { crc32 } from "node:zlib";
import type {
  BrokerCounters,
  BrokerSubscription,
  EventReceiver,
  HostBroker,
  InFlight,
  LeaseVerdict,
  PacedSubscription,
  PendingRequest,
  QueueReceiver,
  RequestReceiver,
  Send,
  StoreReceiver,
  StoreStart,
} from "../broker/broker.ts";
import { EVERYTHING } from "../broker/capabilities.ts";
import { hasWildcard, holdsDelayedEvents } from "../broker/channel.ts";
import type { Clock } from "../broker/clock.ts";
import { BrokerError } from "../broker/errors.ts";
import type { LogWriter } from "../broker/log.ts";
import { ActivityLog } from "../broker/management/activity.ts";
import type { QueuedMessage, Request, RequestPattern, Response } from "../broker/message.ts";
import { type QueueRule, QueueRules } from "../broker/queues/rules.ts";
import { type EventRoute, NO_ROUTER, type Router, Unroutable } from "../broker/router.ts";
import type { Scheduler } from "../broker/sharing/scheduler.ts";
import type { Tags } from "../broker/tags.ts";
import { EmbeddedChannels } from "./channel-manager.ts";
import type { ChannelPuts } from "./commit/batch.ts";
import { Committer } from "./commit/committer.ts";
import { type DeclarationHooks, DeclaredQueues } from "./declared-queues.ts";
import { DelayedEvents } from "./delayed-events.ts";
import { FanOut } from "./fan-out.ts";
import { Intake } from "./intake.ts";
import { Maintenance } from "./maintenance.ts";
import { OpenQueues } from "./queue/open-queues.ts";
import { QueueWildcards } from "./queue/wildcards.ts";
import { ReadAhead } from "./read-ahead.ts";
import { Removals } from "./removals.ts";
import { Responders } from "./responders.ts";
import type { SteadyClock } from "./steady-clock.ts";
import type { CommitResult, Storage } from "./storage/storage.ts";
import { EventStore } from "./store/event-store.ts";

const GIB = 2 ** 30;

export interface EmbeddedSettings {
  readonly dataDir: string;
  readonly maxDeliveries: number;
  readonly storeRetentionHours: number;
  /** 0 is no limit. */
  readonly storeMaxBytes: number;
  readonly maxBufferedBytes: number;
}

export interface EmbeddedOptions {
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  readonly log: LogWriter;
  readonly queueRules: readonly QueueRule[];
  readonly router?: Router;
  readonly hooks: DeclarationHooks;
  /** Told how long each commit took, with its sync. */
  readonly onCommit: (seconds: number) => void;
  /** For tests: a storage to use in place of the data folder. */
  readonly storage?: Storage | undefined;
}

/**
 * Queues and the store on SQLite; events and requests in memory. The broker's parts reach each other through its fields.
 * Code outside this folder sees only `HostBroker`.
 */
export class EmbeddedBroker implements HostBroker {
  readonly name = "embedded";
  readonly capabilities = EVERYTHING;
  readonly counters: BrokerCounters = { deadLettered: 0, expired: 0, overflowed: 0, undeliverable: 0 };
  readonly unroutable = new Unroutable();
  router = NO_ROUTER;
  readonly settings: EmbeddedSettings;
  readonly options: EmbeddedOptions;
  readonly storage: Storage;
  readonly clock: SteadyClock;
  readonly queueRules: QueueRules;
  readonly readAhead: ReadAhead;
  readonly committer: Committer;
  readonly declarations: DeclaredQueues;
  readonly activity = new ActivityLog({ now: () => this.clock.date() });
  readonly events = new FanOut<EventReceiver>();
  readonly channels = new EmbeddedChannels(this);
  readonly queues = new OpenQueues(this);
  readonly store = new EventStore(this);
  readonly #wildcards = new QueueWildcards(this);
  readonly #intake = new Intake(this);
  readonly #delayedEvents = new Map<string, DelayedEvents>();
  readonly #responders: Responders;
  readonly #maintenance: Maintenance;
  #closing: Promise<void> | undefined;

  constructor(
    settings: EmbeddedSettings,
    storage: Storage,
    clock: SteadyClock,
    lastRemoval: number,
    options: EmbeddedOptions,
  ) {
    this.settings = settings;
    this.options = options;
    this.storage = storage;
    this.clock = clock;
    this.queueRules = new QueueRules(settings.maxDeliveries);
    // Read-ahead and declarations each have memory outside the clients' budget. Both grow with that budget, within
    // bounds.
    const poolBytes = Math.min(Math.max(settings.maxBufferedBytes, GIB / 8), GIB);
    this.readAhead = new ReadAhead(poolBytes / 16);
    this.committer = new Committer(this);
    this.declarations = new DeclaredQueues(this, new Removals(this.committer, clock, lastRemoval), poolBytes / 8);
    this.#responders = new Responders(clock, this.activity);
    this.#maintenance = new Maintenance(this.committer, storage, clock, settings.storeMaxBytes);
  }

  get available(): boolean {
    return this.committer.supervisor.healthy && !this.#closing;
  }

  get lost(): Promise<Error> {
    return this.committer.supervisor.lost;
  }

  useQueueRules(rules: readonly QueueRule[], router = this.router): void {
    this.router = router;
    this.queueRules.use(rules, router.hosts);
    this.#intake.forgetLengths();
    this.declarations.reconsider();
    for (const queue of this.queues.all()) queue.reconsider();
  }

  /** The consumer of one virtual host's queue of delayed events. */
  delayedEventsIn(queue: string): DelayedEvents {
    const consumer = this.#delayedEvents.get(queue) ?? new DelayedEvents(queue, this, this.#intake);
    this.#delayedEvents.set(queue, consumer);
    return consumer;
  }

  routeOf(topic: string, tags: Tags): EventRoute & { readonly isHeard: boolean } {
    const { declarations, router, events } = this;
    const { topics, queues } = router.route(topic, tags, declarations.isHeard) ?? { topics: [topic], queues: [] };
    const all = new Set([...queues, ...topics.flatMap((each) => declarations.queuesCollecting(each, tags))]);
    return { topics, queues: [...all], isHeard: topics.some((each) => events.countFor(each) > 0) };
  }

  send(send: Send): InFlight | undefined {
    return this.#intake.send(send);
  }

  sendTogether(sends: readonly Send[], answers: readonly LeaseVerdict[]): InFlight {
    return this.#intake.sendTogether(sends, answers);
  }

  replace(queue: string, sequence: number, send: Send): Promise<void> {
    return this.#intake.replace(queue, sequence, send);
  }

  stableIdOf({ channel, timestamp, sequence }: QueuedMessage): string {
    return `${crc32(channel)}.${timestamp}.${sequence}`;
  }

  request(request: Request): PendingRequest {
    return this.#responders.request(request);
  }

  subscribeToEvents(channel: string, group: string, receiver: EventReceiver): BrokerSubscription {
    return this.events.subscribe(channel, group, receiver, this.activity.of("events", channel));
  }

  subscribeToStore(channel: string, group: string, start: StoreStart, receiver: StoreReceiver): PacedSubscription {
    this.refuseIfClosing();
    return this.store.subscribe(channel, group, start, receiver);
  }

  subscribeToQueue(channel: string, receiver: QueueReceiver): PacedSubscription {
    this.refuseIfClosing();
    if (hasWildcard(channel)) return this.#wildcards.subscribe(channel, receiver);
    this.declarations.noteNamed(channel);
    return this.queues.subscribe(channel, receiver);
  }

  subscribeToRequests(
    pattern: RequestPattern,
    channel: string,
    group: string,
    receiver: RequestReceiver,
  ): BrokerSubscription {
    return this.#responders.subscribe(pattern, channel, group, receiver);
  }

  pendingRequest(replyTo: string): Request | undefined {
    return this.#responders.pendingRequest(replyTo);
  }

  respond(replyTo: string, response: Response): undefined {
    if (!this.#responders.respond(replyTo, response)) this.counters.undeliverable++;
  }

  close(): Promise<void> {
    this.#maintenance.stop();
    this.#responders.close();
    this.declarations.close();
    for (const consumer of this.#delayedEvents.values()) consumer.close();
    for (const queue of this.queues.all()) queue.close();
    this.#closing ??= this.committer.close();
    return this.#closing;
  }

  /** Called after each commit, before the readers get their pages. */
  committed(
    targets: readonly ChannelPuts[],
    { timestamp, grown, arrived, lengths, hostBytes, expired, deadLettered, overflowed, dueAt }: CommitResult,
  ): void {
    for (const target of targets) {
      for (const { sequence, message } of target.puts)
        if (sequence > 0) this.activity.countSent(target.pattern, message);
      if (target.pattern === "store") this.store.appended(target, timestamp);
      else this.#wildcards.grew(target.channel);
    }
    if (targets.some(({ pattern }) => pattern === "store")) this.#maintenance.noteStored();
    for (const index of arrived) for (const queue of targets[index]?.wantedBy ?? []) queue.grew();
    for (const channel of grown) {
      for (const queue of this.queues.of(channel)) queue.grew();
      this.#wildcards.grew(channel);
      if (holdsDelayedEvents(channel) && !this.#closing) this.delayedEventsIn(channel).wake();
    }
    for (const [host, bytes] of hostBytes) this.#intake.hostBytes.set(host, bytes);
    for (const [channel, length] of lengths) this.#intake.lengths.set(channel, length);
    for (const [channel, count] of expired) {
      this.counters.expired += count;
      this.activity.of("queues", channel).expired += count;
    }
    this.counters.deadLettered += deadLettered;
    this.counters.overflowed += overflowed;
    this.#maintenance.wakeBy(dueAt);
  }

  /** Called when the storage must start again: every claim is void, and what the last commit did is unknown. */
  voided(error: BrokerError): void {
    this.#intake.forgetLengths();
    this.#maintenance.wakeBy(0);
    this.store.failAll(error);
    this.#wildcards.failAll(error);
    for (const queue of this.queues.all()) queue.void(error);
  }

  refuseIfClosing(): void {
    if (this.#closing) throw new BrokerError("unavailable", "The server is stopping.");
  }
}
