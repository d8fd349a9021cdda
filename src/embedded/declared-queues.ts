// The queues that clients have declared: the topics that each is bound to, and when each is removed. All declarations
// are in memory, and the disk has a copy for the next start.

import {
  DEFAULT_HOST_NAMES,
  existsOnlyIfDeclared,
  hostOf,
  hostPrefixOf,
  isOwn,
  isTemporary,
  localNameOf,
  TEMPORARY_PREFIX,
} from "../broker/channel.ts";
import { ChannelTrie, trieBytesOf } from "../broker/channel-trie.ts";
import type { Confirmation } from "../broker/confirmation.ts";
import { BrokerError } from "../broker/errors.ts";
import { BoundedMap } from "../broker/primitives/bounded-map.ts";
import { Alarm } from "../broker/primitives/timers.ts";
import { deadLetterChannelOf, holdsDeadLetters } from "../broker/queues/dead-letters.ts";
import {
  type Binding,
  type Declaration,
  type Declarations,
  ORDINARY_QUEUE,
  settingsOf,
} from "../broker/queues/declarations.ts";
import { type Exchange, spaceOf } from "../broker/router.ts";
import { candidateFinder } from "../broker/selector/candidates.ts";
import { Selector } from "../broker/selector/selector.ts";
import type { Tags } from "../broker/tags.ts";
import type { EmbeddedBroker } from "./embedded-broker.ts";
import type { Removals } from "./removals.ts";
import type { SavedDeclaration } from "./storage/storage.ts";

const DECLARATION_BYTES = 512;
const BINDING_BYTES = 256;
const MAX_BINDINGS = 1000;
const MAX_LOOKED_UP = 16_384;
const NEGLECT_REPORT_INTERVAL_MS = 60_000;
const NO_QUEUES: readonly string[] = [];

export interface DeclarationHooks {
  /** Says which topics a binding's reader may read, by their local names and by the policy in force at the time of asking. */
  readerOf(binding: Binding): (topic: string) => boolean;
  /** A kept queue has collected an event, although it has had no consumer for `neglectedAfterMs`. */
  onNeglected(queue: string, declaration: Declaration): void;
  readonly neglectedAfterMs: number;
}

interface DeclaredQueue extends SavedDeclaration {
  readonly queue: string;
  readonly activeBindings: ActiveBinding[];
  readonly bytes: number;
  unusedSince: number | undefined;
  quietUntil: number;
  expiry?: Alarm;
  /** The confirmation of the declaration's last write. Absent if that write failed, or there was none in this run. */
  saved?: Confirmation;
}

interface ActiveBinding {
  readonly declared: DeclaredQueue;
  readonly topic: string;
  readonly selector: Selector | undefined;
  mayRead(topic: string): boolean;
}

const candidatesAmong = candidateFinder(({ selector }: ActiveBinding) => selector);

function addTo(counts: Map<string, number>, key: string, change: number): void {
  const count = (counts.get(key) ?? 0) + change;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}

export class DeclaredQueues implements Declarations {
  readonly temporaryPrefix = TEMPORARY_PREFIX;
  /** What the disk said for `wasUsed`. Whatever creates or deletes a queue with no send or consumer must forget it. */
  readonly lookedUp = new BoundedMap<string, boolean>(MAX_LOOKED_UP);
  /** By a queue's record of activity, so that it is forgotten when the queue is deleted or has long been idle. */
  readonly #kept = new WeakMap<object, Promise<void>>();
  readonly #broker: EmbeddedBroker;
  readonly #removals: Removals;
  /** The memory that all declarations together may take. A typical one counts as about 1.5 KiB. */
  readonly #maxBytes: number;
  readonly #byQueue = new Map<string, DeclaredQueue>();
  readonly #activeBindings = ChannelTrie.ofSubscriptions<ActiveBinding>();
  /** How many bindings each exchange has, by its space. */
  readonly #byExchange = new Map<string, number>();
  /** By prefix, how many of each virtual host's queues are declared here and not in the definitions file. */
  readonly #byHost = new Map<string, number>();
  #bindings = 0;
  #bytes = 0;
  #closed = false;

  constructor(broker: EmbeddedBroker, removals: Removals, maxBytes: number) {
    this.#broker = broker;
    this.#removals = removals;
    this.#maxBytes = maxBytes;
  }

  /** Loads the declarations at a start. A queue that was to end with its connection or its consumers is removed now. */
  restore(saved: readonly (readonly [string, SavedDeclaration])[]): void {
    for (const [queue, { declaration, unusedSince }] of saved) {
      if (declaration.lifetime !== "kept" && !declaration.awaitsConsumer) void this.remove(queue);
      else this.#add(this.#build(queue, declaration, unusedSince ?? this.#broker.clock.now()));
    }
  }

  names(): Iterable<string> {
    return [...this.#byQueue.keys()].filter((name) => name !== DEFAULT_HOST_NAMES);
  }

  of(queue: string): Declaration | undefined {
    return this.#byQueue.get(queue)?.declaration;
  }

  exchangeOf(topic: string): Exchange | undefined {
    return (
      this.#broker.router.exchangeOf(topic) ?? (this.#byExchange.has(spaceOf(topic)) ? { type: "topic" } : undefined)
    );
  }

  /** A queue that is sent to or read gets a declaration if it must be counted, or watched for expiry. May throw. */
  noteNamed(queue: string): void {
    const { queueRules } = this.#broker;
    const host = queueRules.hostOf(queue);
    if (!host || this.#byQueue.has(queue) || isOwn(queue)) return;
    const isCounted = host.maxQueues !== undefined && this.#countsInHost(queue);
    if (isCounted || queueRules.of(queue).maxUnusedMs !== undefined) void this.declare(queue, ORDINARY_QUEUE);
  }

  /** Called when the definitions have changed. */
  reconsider(): void {
    this.#byHost.clear();
    for (const declared of this.#byQueue.values()) {
      if (this.#countsInHost(declared.queue)) addTo(this.#byHost, hostPrefixOf(declared.queue), 1);
      this.#watchExpiry(declared);
    }
  }

  boundIn(host: string): [queue: string, topic: string][] {
    const own = [...this.#byQueue.values()].filter(({ queue }) => hostPrefixOf(queue) === host);
    return own.flatMap(({ queue, activeBindings }) =>
      activeBindings.map(({ topic }): [string, string] => [queue, topic]),
    );
  }

  hasConsumers(queue: string): boolean {
    return this.#broker.queues.hasConsumers(queue);
  }

  holdsAnything(channel: string): boolean | Promise<boolean> {
    const { committer } = this.#broker;
    if (existsOnlyIfDeclared(channel)) return false;
    if (committer.hasUnwritten(channel)) return true;
    return committer.run(() => ({ kind: "look up", channel })).then(({ found }) => found === true);
  }

  wasUsed(queue: string): boolean | Promise<unknown> {
    if (this.#broker.activity.has("queues", queue) || this.#byQueue.has(queue)) {
      this.lookedUp.delete(queue);
      return true;
    }
    const answer = this.lookedUp.get(queue) ?? this.holdsAnything(queue);
    return typeof answer === "boolean" ? answer : answer.then((exists) => this.lookedUp.set(queue, exists));
  }

  keep(queue: string): Confirmation {
    const { activity, channels } = this.#broker;
    const key = activity.of("queues", queue);
    if (isOwn(queue) || this.#kept.has(key)) return this.#kept.get(key);
    this.noteNamed(queue);
    const confirmation = channels.create("queues", queue);
    this.#kept.set(key, confirmation);
    confirmation.catch(() => this.#kept.delete(key));
    return confirmation;
  }

  hasAudience(topic: string): boolean {
    return this.#broker.events.countFor(topic) + this.countBindings(topic) > 0;
  }

  /** Whether a client subscribes to the topic, directly or through a queue. */
  readonly isHeard = (topic: string): boolean => this.#broker.events.countFor(topic) + this.#clientBindings(topic) > 0;

  /** Since when the queue has had no consumer, as a date and not in steady time. */
  unusedSince(queue: string): number | undefined {
    const since = this.#byQueue.get(queue)?.unusedSince;
    const { now, date } = this.#broker.clock.moment;
    return since && since + date - now;
  }

  declare(queue: string, declaration: Declaration): Confirmation {
    const { clock, queues } = this.#broker;
    const old = this.#byQueue.get(queue);
    if (old && JSON.stringify(old.declaration) === JSON.stringify(declaration)) {
      // Declaring a queue again counts as a use, so its senders can keep it from expiring.
      if (
        this.#maxUnusedMsOf(old) !== undefined &&
        old.unusedSince !== undefined &&
        declaration.lifetime !== "consumers"
      )
        this.noteUse(queue, false);
      return this.saved(queue);
    }
    if (declaration.bindings.length > MAX_BINDINGS)
      throw new BrokerError("limit", `A queue may be bound to ${MAX_BINDINGS} topics at most.`);
    if (!old) this.#requireRoomInHost(queue);
    const declared = this.#build(queue, declaration, queues.hasConsumers(queue) ? undefined : clock.now());
    if (this.#bytes - (old?.bytes ?? 0) + declared.bytes > this.#maxBytes) {
      const advice = "Remove those that are not needed, on the dashboard or with UNSUBSCRIBE.";
      throw new BrokerError("limit", `The server has no room for more subscriptions or temporary queues. ${advice}`);
    }
    if (old) this.#takeAway(old);
    this.#add(declared);
    return this.#save(queue);
  }

  remove(queue: string): Confirmation {
    const declared = this.#byQueue.get(queue);
    if (this.#closed) return undefined;
    if (declared) this.#takeAway(declared);
    const saved = this.#save(queue);
    this.#empty(queue);
    // A temporary queue's name is never used again, so nobody would ever read its dead-letter queue.
    if (isTemporary(queue)) this.#empty(deadLetterChannelOf(queue));
    return saved;
  }

  saved(queue: string): Confirmation {
    return this.#byQueue.get(queue)?.saved ?? this.#save(queue);
  }

  /** Called when the queue gets its first consumer, or loses its last. */
  noteUse(queue: string, isUsed: boolean): void {
    const declared = this.#byQueue.get(queue);
    if (!declared || this.#closed) return;
    if (!isUsed && declared.declaration.lifetime === "consumers") {
      void this.remove(queue);
      return;
    }
    declared.unusedSince = isUsed ? undefined : this.#broker.clock.now();
    this.#watchExpiry(declared);
    if (declared.declaration.lifetime === "kept") void this.#save(queue);
  }

  countBindings(topic: string): number {
    const route = this.#broker.router.route(topic, undefined, () => false);
    return route
      ? route.topics.reduce((sum, each) => sum + this.#clientBindings(each), route.queues.length)
      : this.#clientBindings(topic);
  }

  get hasBindings(): boolean {
    return this.#bindings > 0;
  }

  #clientBindings(topic: string): number {
    return this.#bindings === 0 ? 0 : this.#activeBindings.match(topic).length;
  }

  /** The queues that clients have bound to this event's topic. A queue with several matching bindings is listed once. */
  queuesCollecting(channel: string, tags: Tags): readonly string[] {
    const activeBindings = this.#bindings === 0 ? undefined : this.#activeBindings.match(channel);
    if (!activeBindings?.length) return NO_QUEUES;
    const queues = new Set<string>();
    const isPrivate = isTemporary(channel);
    for (const { declared, topic, selector, mayRead } of candidatesAmong(activeBindings, tags)) {
      // A temporary topic is private, so no wildcard may match it. An exact binding needs no check of access, because
      // only the topic's own connection can make one.
      if (!(isPrivate ? topic === channel : mayRead(localNameOf(channel))) || selector?.matches(tags) === false)
        continue;
      queues.add(declared.queue);
      if (declared.unusedSince !== undefined) this.#checkNeglect(declared, declared.unusedSince);
    }
    return [...queues];
  }

  close(): void {
    this.#closed = true;
    this.#removals.close();
    for (const { expiry } of this.#byQueue.values()) expiry?.cancel();
  }

  #countsInHost(queue: string): boolean {
    return !holdsDeadLetters(queue) && queue !== DEFAULT_HOST_NAMES && !this.#broker.queueRules.definitionOf(queue);
  }

  #requireRoomInHost(queue: string): void {
    const host = this.#broker.queueRules.hostOf(queue);
    if (host?.maxQueues === undefined || !this.#countsInHost(queue)) return;
    if (host.queues.size + (this.#byHost.get(hostPrefixOf(queue)) ?? 0) < host.maxQueues) return;
    const problem = `The virtual host ${JSON.stringify(hostOf(queue))} has its ${host.maxQueues} queues (max-queues).`;
    throw new BrokerError("limit", `${problem} Use one of them, or remove one on the dashboard.`);
  }

  #maxUnusedMsOf({ queue, declaration: { maxUnusedMs } }: DeclaredQueue): number | undefined {
    const byPolicy = queue === DEFAULT_HOST_NAMES ? undefined : this.#broker.queueRules.of(queue).maxUnusedMs;
    return byPolicy === undefined ? maxUnusedMs : Math.min(byPolicy, maxUnusedMs ?? byPolicy);
  }

  #build(queue: string, declaration: Declaration, unusedSince: number | undefined): DeclaredQueue {
    const parts = declaration.bindings.map((binding) => ({
      topic: hostPrefixOf(queue) + binding.topic,
      selector: binding.selector === undefined ? undefined : new Selector(binding.selector),
      mayRead: this.#broker.options.hooks.readerOf(binding),
    }));
    let bytes = DECLARATION_BYTES + 2 * queue.length;
    for (const { topic, selector } of parts)
      bytes += BINDING_BYTES + 4 * topic.length + trieBytesOf(topic) + (selector?.bytes ?? 0);
    for (const { roles } of declaration.bindings) bytes += roles ? 2 * JSON.stringify(roles).length : 0;
    const declared: DeclaredQueue = { queue, declaration, unusedSince, bytes, quietUntil: 0, activeBindings: [] };
    declared.activeBindings.push(...parts.map((part) => ({ ...part, declared })));
    return declared;
  }

  #add(declared: DeclaredQueue): void {
    this.#byQueue.set(declared.queue, declared);
    for (const binding of declared.activeBindings) this.#activeBindings.add(binding.topic, binding);
    this.#noteChange(declared, 1);
    this.#watchExpiry(declared);
  }

  #takeAway(declared: DeclaredQueue): void {
    this.#byQueue.delete(declared.queue);
    for (const binding of declared.activeBindings) this.#activeBindings.remove(binding.topic, binding);
    this.#noteChange(declared, -1);
    declared.expiry?.cancel();
  }

  #noteChange({ queue, activeBindings, bytes }: DeclaredQueue, change: 1 | -1): void {
    this.#bindings += change * activeBindings.length;
    this.#bytes += change * bytes;
    for (const { topic } of activeBindings) addTo(this.#byExchange, spaceOf(topic), change);
    if (this.#countsInHost(queue)) addTo(this.#byHost, hostPrefixOf(queue), change);
    this.#broker.queueRules.declare(queue, settingsOf(this.of(queue)));
    for (const open of this.#broker.queues.of(queue)) open.reconsider();
  }

  #empty(queue: string): void {
    const { queues, activity } = this.#broker;
    const swept = this.#removals.start(queue);
    queues.discard(queue, swept);
    void swept.then(() => this.#byQueue.has(queue) || activity.forget("queues", queue));
  }

  /** Writes the queue's declaration, or deletes it if there is none. If the commit fails, the committer tries again. */
  #save(queue: string): Promise<void> {
    const { list, confirmed } = this.#broker.committer.settlements;
    const declared = this.#byQueue.get(queue);
    const saved = declared && { declaration: declared.declaration, unusedSince: declared.unusedSince };
    list.push({ kind: "declare", channel: queue, saved });
    if (declared) {
      declared.saved = confirmed.promise;
      confirmed.promise.catch(() => {
        declared.saved = undefined;
      });
    }
    return confirmed.promise;
  }

  #watchExpiry(declared: DeclaredQueue): void {
    const { clock } = this.#broker;
    const maxUnusedMs = this.#maxUnusedMsOf(declared);
    declared.expiry?.cancel();
    if (maxUnusedMs === undefined || declared.unusedSince === undefined) return;
    const dueAt = declared.unusedSince + maxUnusedMs;
    const ring = (): void => void (clock.now() < dueAt ? this.#watchExpiry(declared) : this.remove(declared.queue));
    declared.expiry = new Alarm(clock, ring);
    declared.expiry.setWithin(dueAt - clock.now());
  }

  #checkNeglect(declared: DeclaredQueue, unusedSince: number): void {
    const { clock, options } = this.#broker;
    const elapsed = clock.elapsed();
    if (elapsed < declared.quietUntil) return;
    const waitMs = unusedSince + options.hooks.neglectedAfterMs - clock.now();
    declared.quietUntil = elapsed + (waitMs > 0 ? waitMs : NEGLECT_REPORT_INTERVAL_MS);
    if (waitMs <= 0) options.hooks.onNeglected(declared.queue, declared.declaration);
  }
}
