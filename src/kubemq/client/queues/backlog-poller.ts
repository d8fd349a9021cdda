import { Code } from "@connectrpc/connect";
import { defer } from "../../../broker/confirmation.ts";
import { Semaphore } from "../../../broker/primitives/semaphore.ts";
import { hasCode, unavailable } from "../failures.ts";
import type { KubemqLink } from "../link/link.ts";
import { type Backlog, type Backlogs, backlogIn, backlogsOf, listedNameOf, withWholeNames } from "./backlogs.ts";

/** KubeMQ serves all Gets with 200 internal clients, and a Get on an empty queue occupies one while it waits. */
const MAX_IDLE_GETS = 128;
const WATCH_INTERVAL_MS = 100;
/** Each poll makes KubeMQ look at every channel. After a poll that takes longer than this, polling rests. */
const CHEAP_POLL_MS = 20;
const REST_FACTOR = 4;
const RETRY_REFUSED_MS = 60_000;

/** Learns how deep queues are from QueuesInfo, which only some servers offer. */
export class BacklogPoller {
  readonly #link: KubemqLink;
  readonly #idleGets = new Semaphore(MAX_IDLE_GETS);
  /** For each queue that waits in `turnToGet`, the function that lets it go ahead at once. */
  readonly #parked = new Map<string, () => void>();
  #watched = new Map<string, Backlog>();
  #watching = false;
  #next: { names: Set<string>; backlogs: Promise<Backlogs | undefined> } | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #restUntil = 0;
  #lastFailed = false;

  constructor(link: KubemqLink) {
    this.#link = link;
  }

  /** Like `ask`, but returns undefined for any failure, and while KubeMQ is down. */
  async #tryAsk(names: string[], known?: Iterable<string>): Promise<Backlogs | undefined> {
    return this.#link.isUp ? this.ask(names, known).catch(() => undefined) : undefined;
  }

  /**
   * Polls the named queues, or all if none is named. Only `known` names are sure to come back whole. Returns undefined
   * if KubeMQ refuses or lacks QueuesInfo.
   */
  async ask(names: string[], known: Iterable<string> = names): Promise<Backlogs | undefined> {
    const link = this.#link;
    const startedAt = this.#link.clock.elapsed();
    try {
      const asked = link.isStompgate ? names : [...new Set([...names, ...names.map(listedNameOf)])];
      const request = { RequestID: crypto.randomUUID(), QueueName: asked.join(";") };
      const { Info } = await link.control.run(link.replyMs, (client, options) => client.queuesInfo(request, options));
      this.#lastFailed = false;
      const workMs = this.#link.clock.elapsed() - startedAt - link.roundTripMs;
      this.#restUntil = workMs > CHEAP_POLL_MS ? this.#link.clock.elapsed() + REST_FACTOR * workMs : 0;
      const listed = backlogsOf(Info?.Queues ?? []);
      return link.isStompgate ? listed : withWholeNames(listed, known);
    } catch (error) {
      this.#lastFailed = true;
      const refused = hasCode(error, Code.Unimplemented) || hasCode(error, Code.PermissionDenied);
      this.#restUntil = this.#link.clock.elapsed() + (refused ? RETRY_REFUSED_MS : link.replyMs);
      if (refused) return undefined;
      throw unavailable(error);
    }
  }

  /**
   * One queue's backlog, from a poll that concurrent callers share. Returns undefined while polling rests. An `urgent`
   * caller skips the rest after a slow poll, but not the rest after a failed one.
   */
  async of(channel: string, urgent = false): Promise<Backlog | undefined> {
    if (this.#link.clock.elapsed() < this.#restUntil && (this.#lastFailed || !urgent)) return undefined;
    if (!this.#next) {
      const names = new Set<string>();
      const backlogs = this.#running.then(() => {
        this.#next = undefined;
        return this.#tryAsk([...names]);
      });
      this.#next = { names, backlogs };
      this.#running = backlogs;
    }
    this.#next.names.add(channel);
    return backlogIn(await this.#next.backlogs, channel);
  }

  /**
   * Waits until a queue that seems empty may make a Get: when fewer than `MAX_IDLE_GETS` are open, or as soon as the
   * queue is known to have new messages. Call the returned function when the Get is over.
   */
  async turnToGet(channel: string): Promise<() => void> {
    if (!this.#idleGets.isFull) return this.#idleGets.enter();
    const news = defer();
    this.#parked.set(channel, news.resolve);
    void this.#watch();
    const leave = await this.#idleGets.enter(news.promise);
    this.#parked.delete(channel);
    return leave;
  }

  /** Call on beginning to read a queue, so that the next poll takes any message in it for a new one. */
  forget(channel: string): void {
    this.#watched.delete(channel);
  }

  wake(channel: string): void {
    this.#parked.get(channel)?.();
  }

  async #watch(): Promise<void> {
    if (this.#watching) return;
    this.#watching = true;
    while (this.#parked.size > 0 && !this.#link.isClosed) {
      await this.#link.sleep(Math.max(WATCH_INTERVAL_MS, this.#restUntil - this.#link.clock.elapsed()));
      const backlogs = await this.#tryAsk([], [...this.#parked.keys(), ...this.#watched.keys()]);
      for (const [channel, { depth, lastSequence }] of backlogs ?? []) {
        const before = this.#watched.get(channel);
        if (depth > 0 && (depth !== before?.depth || lastSequence !== before.lastSequence)) this.wake(channel);
      }
      if (backlogs) this.#watched = new Map(backlogs);
    }
    this.#watched = new Map();
    this.#watching = false;
  }
}
