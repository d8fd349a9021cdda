// The in-memory side of a queue that has consumers or deliveries in flight. A channel has one `Queue` for each selector
// in use, and those are each other's rivals. The disk has the whole state. Memory has only the claimed entries: each is
// in the read-ahead window, or parked for a consumer, or leased, or has a settlement on its way to the disk.

import { type PacedSubscription, putBack, type QueueReceiver } from "../../broker/broker.ts";
import { defer } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { ChannelActivity } from "../../broker/management/activity.ts";
import { coalesced } from "../../broker/primitives/microtasks.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import { dispositionInsteadOfDelivery, hasExpired } from "../../broker/queues/disposition.ts";
import { makesRoom, type QueueSettings } from "../../broker/queues/settings.ts";
import { Selector } from "../../broker/selector/selector.ts";
import type { BatchReader, OpenBatch } from "../commit/batch.ts";
import type { SettledEntry, Settlements } from "../commit/settlements.ts";
import type { EmbeddedBroker } from "../embedded-broker.ts";
import type { Entry } from "../records.ts";
import type { Claim, ClaimResult } from "../storage/storage.ts";
import { type Consumer, Consumers } from "./consumers.ts";
import { Dispatcher, type Follower } from "./dispatcher.ts";
import { type HeldGroup, HeldGroups } from "./groups.ts";
import { type LeaseEnding, QueueLease } from "./lease.ts";
import { MAX_READ_AHEAD, ReadAheadWindow } from "./window.ts";

/** Expiry is checked again at delivery, so the window is searched for expired entries no more often than this. */
const EXPIRY_SWEEP_MS = 1000;

function comesBack(ending: LeaseEnding): boolean {
  return ending === "retry" || ending === "old place";
}

export class Queue implements BatchReader<ClaimResult> {
  readonly channel: string;
  readonly selector: string | undefined;
  readonly broker: EmbeddedBroker;
  /** The queue has been removed, so however a lease ends, its message is deleted. */
  isDiscarded = false;
  settings!: QueueSettings;
  /** Set once the storage has restarted and taken back every claim: the refusal that ending a lease then gets. */
  voided: Promise<void> | undefined;
  readonly #activity: ChannelActivity;
  readonly consumers: Consumers;
  readonly window: ReadAheadWindow;
  readonly groups = new HeldGroups();
  /** Who has each unsettled delivery, by sequence. */
  readonly holders = new Map<number, Consumer>();
  readonly #dispatcher: Dispatcher;
  readonly #expiry: Alarm;
  /** Set while this queue has a claim in the commit in flight: the groups whose followers that claim asks for. */
  #planned: Map<string, HeldGroup> | undefined;
  /** The consumers that are owed a `caughtUp`. */
  #catchingUp: Set<Consumer> | undefined;
  /** The consumers that have parked entries. */
  readonly #parkedFor = new Set<Consumer>();
  #compiledSelector: Selector | undefined;
  #everClaimed = false;
  readonly #scheduleDispatch = coalesced(() => {
    // `take` must not unpark: it would reserve again the credit that the entries it has just read back need.
    for (const consumer of this.#parkedFor) this.#unpark(consumer);
    this.dispatch();
  });
  #retired = false;

  constructor(channel: string, selector: string | undefined, rivals: Consumers | undefined, broker: EmbeddedBroker) {
    this.channel = channel;
    this.selector = selector;
    this.broker = broker;
    this.consumers = new Consumers(this, rivals);
    this.#activity = broker.activity.of("queues", channel);
    this.window = new ReadAheadWindow(broker.readAhead, () => this.#shed());
    this.#expiry = new Alarm(broker.clock, () => this.#dropExpired());
    this.#dispatcher = new Dispatcher(this, broker.clock);
    this.reconsider();
  }

  /**
   * True with no selector and no rivals. The queue may then claim new messages as they are put, without reading them.
   */
  get #hasChannelToItself(): boolean {
    return this.selector === undefined && !this.#hasRivals;
  }

  /**
   * Whether `plan` must see every batch that has puts for this channel. The queue may want to claim the puts; or a put
   * may be blocked behind a held group, which no commit reports; or overflow may need the entries that were read ahead.
   */
  get watchesPuts(): boolean {
    return this.#hasChannelToItself || !this.groups.isEmpty || (this.#makesRoom && this.window.bytes > 0);
  }

  /** Where consumers have ranks, rivals claim in the same batch, so that the storage can serve the highest first. */
  get readsWith(): readonly Queue[] | undefined {
    return this.consumers.anyRanked && this.#hasRivals ? this.broker.queues.of(this.channel) : undefined;
  }

  /** True if no ready entry waits, in memory or on disk. False also while the disk has yet to be asked. */
  get isEmpty(): boolean {
    return this.window.lanes.every((lane) => lane.next === undefined);
  }

  subscribe(receiver: QueueReceiver): PacedSubscription {
    const resume = (): void => {
      this.#oweCaughtUp(consumer);
      const hasGroupsWaiting = this.groups.open.size > 0 || consumer.parked.length > 0;
      if (this.consumers.resume(consumer) || hasGroupsWaiting || receiver.caughtUp) this.#scheduleDispatch();
    };
    const consumer = this.consumers.add(receiver, resume);
    this.#activity.consumers++;
    resume();
    return { live: undefined, resume, close: () => this.#unsubscribe(consumer) };
  }

  /** Called when the queue's settings may have changed, or the queue has been paused or resumed. */
  reconsider(): void {
    this.settings = this.broker.queueRules.of(this.channel);
    this.consumers.single = this.settings.singleConsumer;
    this.consumers.isPaused = this.broker.queues.isPaused(this.channel);
    for (const consumer of this.consumers.all) this.consumers.resume(consumer);
    if (this.consumers.all.size > 0) this.#scheduleDispatch();
  }

  /** Called when the disk has new ready entries. Delivery waits until a claim has said which entry comes first. */
  grew(): void {
    this.window.grew();
    this.groups.reopen();
    this.#scheduleDispatch();
  }

  /** Releases the claims on all entries that were read ahead, so that the storage may move or delete those entries. */
  releaseWaiting(): void {
    this.#release(this.window.remove(() => true));
    for (const consumer of this.#parkedFor) this.#releaseParked(consumer);
    this.grew();
  }

  get compiledSelector(): Selector | undefined {
    if (this.selector !== undefined) this.#compiledSelector ??= new Selector(this.selector);
    return this.#compiledSelector;
  }

  matches({ tags }: Pick<Entry, "tags">): boolean {
    return this.compiledSelector?.matches(tags) ?? true;
  }

  /** Sets an entry aside until the consumer that keeps its group has credit. */
  park({ channel, sequence, record, group, size }: Entry, keeper: Consumer): void {
    keeper.parked.push({ channel, sequence, record, group, size });
    this.#parkedFor.add(keeper);
  }

  /** Whether a consumer would take a message that came now, behind `unwritten` others. */
  hasIdleConsumer(unwritten: number): boolean {
    const isEmpty = this.window.lanes.every((lane) => lane.next === undefined || lane.isUnknown);
    return isEmpty && this.consumers.credit(unwritten + 1) > unwritten;
  }

  plan(batch: OpenBatch): Claim | undefined {
    const puts = batch.find("queues", this.channel)?.puts ?? [];
    if (puts.length > 0 && this.#makesRoom) this.releaseWaiting();
    if (this.consumers.all.size === 0 || this.broker.queues.isEmptying(this.channel)) return undefined;
    if (!this.groups.isEmpty) for (const { policy } of puts) if (policy.group) this.groups.reopen(policy.group);
    const count = Math.min(
      this.consumers.totalAfterCommit(2 * MAX_READ_AHEAD) + this.#readAheadCount,
      2 * MAX_READ_AHEAD,
    );
    for (const lane of this.window.lanes) this.#release(lane.evictOutranked(count));
    const { groups, follow } = this.groups.plan(this.consumers);
    const lanes = this.window.plan(count, this.#makesRoom || !this.#hasChannelToItself ? [] : puts);
    const wanted = lanes.some(({ exhausted, maxCount }, index) => {
      return !exhausted && (maxCount > 0 || this.window.lanes[index]?.isUnknown);
    });
    // A ranked claim is made even if the disk had nothing for it, because this commit may make entries ready.
    const rank = this.readsWith && this.consumers.topRank;
    if (!wanted && rank === undefined && puts.length + follow.length === 0 && !this.consumers.anySettling) {
      // With no claim there will be no `take`, and so no dispatch that could report this.
      this.#reportCaughtUp(() => true);
      return undefined;
    }
    this.#planned = groups;
    this.#everClaimed = true;
    return { kind: "claim", channel: this.channel, selector: this.selector, rank, lanes, follow };
  }

  take(page: ClaimResult, timestamp: number): void {
    const groups = this.#planned as Map<string, HeldGroup>;
    this.#planned = undefined;
    const { all, followers, put } = this.window.take(page, this.channel, timestamp);
    for (const { policy } of all) if (policy.expiresAt !== undefined) this.#dropExpiredBy(policy.expiresAt);
    for (const name of groups.keys()) if (!page.followed.includes(name)) this.groups.reopen(name);
    this.dispatch(followers.map((entry) => ({ entry, group: groups.get(entry.group as string) as HeldGroup })));
    if (put[0]) this.window.fresh.detachFrom(put[0].sequence, put.length);
    this.#retireIfIdle();
  }

  commitFailed(): void {
    this.#planned = undefined;
    this.window.forgetPlan();
    this.groups.reopen();
    // The disk may be away for long, so nobody should hold messages back while waiting for more.
    this.#reportCaughtUp(() => true);
    this.#retireIfIdle();
  }

  fail(error: BrokerError): void {
    this.#release(this.window.claimedPuts(this.broker.clock.now()));
    this.commitFailed();
    this.dismissConsumers(error);
  }

  dismissConsumers(error: BrokerError): void {
    this.releaseWaiting();
    for (const consumer of [...this.consumers.all]) {
      this.#unsubscribe(consumer);
      consumer.receiver.fail(error);
    }
  }

  /** Called when the storage restarts, which takes back every claim as a crash would. Fails the consumers. */
  void(error: BrokerError): void {
    const refusal = defer();
    refusal.reject(error);
    this.voided = refusal.promise;
    this.#activity.unsettled -= this.holders.size;
    this.#retire();
    this.fail(error);
  }

  /** At shutdown. Leases that are still out stay claimed on disk, and count as delivered at the next start. */
  close(): void {
    for (const consumer of [...this.consumers.all]) this.#unsubscribe(consumer);
    this.#dispatcher.stop();
    this.#expiry.cancel();
  }

  /** A consumer has ended a lease, and the lease has added that to `settlements`. */
  ended(lease: QueueLease, ending: LeaseEnding, settlements: Settlements, isInUnit: boolean): void {
    this.holders.delete(lease.sequence);
    this.#activity.unsettled--;
    if (lease.isRetry && ending !== "old place") this.#dispatcher.share.noteOutcome(ending === "done");
    // A plain ACK frees the consumer's room at once. After any other ending, the commit may make an entry ready that
    // must be delivered first: this one again, or the next of its group.
    if (!comesBack(ending) && lease.group === undefined && !isInUnit) {
      this.consumers.noteEnded(lease.consumer, false);
      this.#retireIfIdle();
      return;
    }
    settlements.watchers.push((applied) => this.#settled(lease, ending, applied));
    this.consumers.noteSettling(lease.consumer);
    if (ending === "old place") this.#dispatcher.returning++;
    if (ending === "retry") lease.consumer.tier.turns.noteFailure(lease.sequence, lease.consumer);
    if (lease.heldGroup && comesBack(ending)) lease.heldGroup.returning++;
    this.broker.committer.read(this);
  }

  #settled(lease: QueueLease, ending: LeaseEnding, applied: boolean): void {
    const { consumer, heldGroup } = lease;
    if (this.voided) return;
    if (ending === "old place") this.#dispatcher.returning--;
    if (!applied) {
      // The lease's unit was refused. The lease counts as open again, so that it can be put back below.
      this.holders.set(lease.sequence, consumer);
      this.#activity.unsettled++;
      this.consumers.noteLeased(consumer);
      if (heldGroup) heldGroup.claimed++;
      lease.isOpen = true;
    }
    if (heldGroup) this.groups.letGo(heldGroup, comesBack(ending));
    this.consumers.noteEnded(consumer, true);
    this.#scheduleDispatch();
    this.#retireIfIdle();
    if (!applied) putBack([{ lease }]);
  }

  dispatch(followers: Follower[] = []): void {
    if (this.#retired) return;
    this.#dispatcher.run(followers);
    this.#reportCaughtUp((consumer) => !this.#hasMoreFor(consumer));
    this.window.report();
    const mayReadAhead = !this.#hasRivals && !this.isDiscarded;
    if (!mayReadAhead && this.window.bytes > 0 && this.consumers.totalAfterCommit(1) === 0) this.releaseWaiting();
    if (this.consumers.all.size === 0) return;
    if (!this.window.isLow(this.#readAheadCount) && !this.groups.wantFollowers(this.consumers)) return;
    if (this.#hasChannelToItself) this.broker.committer.read(this);
    else this.broker.committer.readInTurn(this);
  }

  /**
   * Releases as many parked entries as the consumer has credit for, so that they are read again. Until that commit each
   * counts as a settling lease, which keeps later entries from using up the credit.
   */
  #unpark(consumer: Consumer): void {
    const { consumers, broker } = this;
    const count = this.#releaseParked(consumer, consumers.creditAfterCommit(consumer) - consumer.unparking);
    for (let each = 0; each < count; each++) {
      consumer.unparking++;
      consumers.noteLeased(consumer);
      consumers.noteSettling(consumer);
      broker.committer.settlements.watchers.push(() => {
        consumer.unparking--;
        consumers.noteEnded(consumer, true);
        this.#scheduleDispatch();
        this.#retireIfIdle();
      });
    }
    if (count > 0) broker.committer.read(this);
  }

  /** Returns how many entries were released. */
  #releaseParked(consumer: Consumer, most = consumer.parked.length): number {
    const entries = consumer.parked.splice(0, most);
    if (consumer.parked.length === 0) this.#parkedFor.delete(consumer);
    this.#release(entries);
    return entries.length;
  }

  returnFollower(entry: Entry, group: HeldGroup): void {
    const { committer } = this.broker;
    group.returning++;
    this.#release([entry]);
    committer.settlements.watchers.push(() => {
      this.groups.letGo(group, true);
      this.#scheduleDispatch();
    });
    committer.read(this);
  }

  deliver(entry: Entry, consumer: Consumer, group: HeldGroup | undefined): void {
    this.consumers.noteLeased(consumer);
    this.consumers.turns.noteDelivery(consumer);
    if (entry.group !== undefined) this.consumers.noteGroup(entry.group, consumer);
    this.holders.set(entry.sequence, consumer);
    this.#activity.unsettled++;
    this.#activity.delivered++;
    this.#oweCaughtUp(consumer);
    consumer.receiver.deliver(this.broker.clock.dated(entry), new QueueLease(this, entry, consumer, group));
  }

  /** Disposes of an entry that has expired or used up its deliveries. Returns true if the entry was such. */
  dropIfDead(entry: Entry): boolean {
    if (entry.failures === 0 && entry.policy.expiresAt === undefined) return false;
    const { committer, clock, counters } = this.broker;
    const disposition = dispositionInsteadOfDelivery(entry, this.settings, clock.now());
    if (!disposition) return false;
    const { channel, sequence } = entry;
    const { settlements } = committer;
    if (disposition === "discard") settlements.addTo("remove", entry);
    else settlements.list.push({ kind: "move", channel, sequence, to: disposition.to, death: disposition.death });
    if (hasExpired(disposition)) {
      counters.expired++;
      this.#activity.expired++;
    }
    return true;
  }

  #oweCaughtUp(consumer: Consumer): void {
    if (!consumer.receiver.caughtUp) return;
    this.#catchingUp ??= new Set();
    this.#catchingUp.add(consumer);
  }

  #reportCaughtUp(hasCaughtUp: (consumer: Consumer) => boolean): void {
    if (!this.#catchingUp) return;
    for (const consumer of this.#catchingUp)
      if (hasCaughtUp(consumer) && this.#catchingUp.delete(consumer)) consumer.receiver.caughtUp?.();
  }

  /** Whether a coming commit may bring this consumer an entry that is on disk now. */
  #hasMoreFor(consumer: Consumer): boolean {
    if (this.consumers.creditAfterCommit(consumer) <= 0 || this.broker.queues.isEmptying(this.channel)) return false;
    if (this.#dispatcher.awaitsDisk || consumer.settling > 0) return true;
    return [...this.groups.open, ...(this.#planned?.values() ?? [])].some(({ holder }) => holder === consumer);
  }

  /** Making room takes out the oldest unclaimed entry, so a queue that makes room must not keep entries read ahead. */
  get #makesRoom(): boolean {
    return makesRoom(this.settings);
  }

  /** Consumers with other selectors may want the same entries, so a queue with rivals does not read ahead. */
  get #hasRivals(): boolean {
    return this.broker.queues.of(this.channel).length > 1;
  }

  get #readAheadCount(): number {
    return this.#makesRoom || this.#hasRivals ? 0 : this.window.ahead(this.consumers.held);
  }

  /** Gives up read-ahead memory, unless a consumer has credit: then the same entries would be read again at once. */
  #shed(): void {
    if (this.consumers.credit(1) > 0) return;
    this.window.noteShed();
    this.releaseWaiting();
  }

  #unsubscribe(consumer: Consumer): void {
    if (!this.consumers.remove(consumer)) return;
    this.#catchingUp?.delete(consumer);
    this.#releaseParked(consumer);
    this.#activity.consumers--;
    this.#scheduleDispatch();
    this.#retireIfIdle();
    this.broker.queues.consumerLeft(this);
  }

  #retireIfIdle(): void {
    if (this.consumers.all.size + this.consumers.held > 0 || this.#planned || this.#retired) return;
    this.#retire();
    const { channel, selector } = this;
    const [rival] = this.broker.queues.of(channel);
    if (!this.#everClaimed) return;
    const { list } = this.broker.committer.settlements;
    if (selector !== undefined) list.push({ kind: "unselect", channel, selector });
    if (rival) rival.#everClaimed = true;
    else list.push({ kind: "idle", channel });
  }

  #retire(): void {
    this.#retired = true;
    this.#release(this.window.remove(() => true));
    this.window.close();
    this.#dispatcher.stop();
    this.#expiry.cancel();
    this.broker.queues.retire(this);
  }

  #release(entries: readonly SettledEntry[]): void {
    if (this.voided) return;
    for (const entry of entries)
      this.broker.committer.settlements.addTo(this.isDiscarded ? "remove" : "release", entry);
  }

  #dropExpiredBy(time: number): void {
    this.#expiry.setWithin(Math.max(time - this.broker.clock.now(), EXPIRY_SWEEP_MS));
  }

  #dropExpired(): void {
    this.window.remove((entry) => {
      if (this.dropIfDead(entry)) return true;
      if (entry.policy.expiresAt !== undefined) this.#dropExpiredBy(entry.policy.expiresAt);
      return false;
    });
    this.dispatch();
  }
}
