import { Code } from "@connectrpc/connect";
import type { QueueInfo } from "../../../../gen/kubemq_pb.ts";
import { defer } from "../../../broker/confirmation.ts";
import { Turnstile } from "../../../broker/primitives/semaphore.ts";
import { hasCode, unavailable } from "../failures.ts";
import type { Link } from "../link.ts";

/** All Gets share 200 clients inside KubeMQ, and a waiting one keeps its client from every other consumer. */
const MAX_IDLE_POLLS = 128;
const WATCH_INTERVAL_MS = 100;
/** KubeMQ looks at every channel for each survey. A survey that takes longer than this is followed by a rest. */
const CHEAP_SURVEY_MS = 20;
const REST_FACTOR = 4;
const RETRY_REFUSED_MS = 60_000;

export interface QueueFigures {
  /** Waiting and unsettled. */
  readonly depth: number;
  /** Handed out before and put back. KubeMQ gives them all to the next Get, which hides those it has no room for. */
  readonly returned: number;
  readonly lastSequence: number;
}

export type Figures = ReadonlyMap<string, QueueFigures>;

/** Learns how deep queues are from QueuesInfo, which only some servers offer. */
export class Survey {
  readonly #link: Link;
  readonly #polls = new Turnstile(MAX_IDLE_POLLS);
  /** The queues that are waiting for their turn to poll. */
  readonly #parked = new Map<string, () => void>();
  #watched = new Map<string, QueueFigures>();
  #watching = false;
  #next: { names: Set<string>; figures: Promise<Figures | undefined> } | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #restUntil = 0;
  #lastFailed = false;

  constructor(link: Link) {
    this.#link = link;
  }

  /** The named queues, or all if none is named. Nothing if KubeMQ cannot tell, for whatever reason. */
  async figures(names: string[]): Promise<Figures | undefined> {
    return this.#link.isUp ? this.ask(names).catch(() => undefined) : undefined;
  }

  /** The same, but nothing only if KubeMQ does not offer it. A failure rejects. */
  async ask(names: string[]): Promise<Figures | undefined> {
    const link = this.#link;
    const startedAt = this.#link.clock.elapsed();
    try {
      const request = { RequestID: crypto.randomUUID(), QueueName: names.join(";") };
      const { Info } = await link.control.run(link.replyMs, (client, options) => client.queuesInfo(request, options));
      this.#lastFailed = false;
      const workMs = this.#link.clock.elapsed() - startedAt - link.roundTripMs;
      this.#restUntil = workMs > CHEAP_SURVEY_MS ? this.#link.clock.elapsed() + REST_FACTOR * workMs : 0;
      return new Map(Info?.Queues.map((queue) => [queue.Name, figuresOf(queue)]));
    } catch (error) {
      this.#lastFailed = true;
      const refused = hasCode(error, Code.Unimplemented) || hasCode(error, Code.PermissionDenied);
      this.#restUntil = this.#link.clock.elapsed() + (refused ? RETRY_REFUSED_MS : link.replyMs);
      if (refused) return undefined;
      throw unavailable(error);
    }
  }

  /** One queue's figures as of now, from a survey shared with others who ask meanwhile. Only urgency cuts a rest short. */
  async of(channel: string, urgent = false): Promise<QueueFigures | undefined> {
    if (this.#link.clock.elapsed() < this.#restUntil && (this.#lastFailed || !urgent)) return undefined;
    if (!this.#next) {
      const names = new Set<string>();
      const figures = this.#running.then(() => {
        this.#next = undefined;
        return this.figures([...names]);
      });
      this.#next = { names, figures };
      this.#running = figures;
    }
    this.#next.names.add(channel);
    const figures = await this.#next.figures;
    return figures && (figures.get(channel) ?? { depth: 0, returned: 0, lastSequence: 0 });
  }

  /** Waits until a queue that seems empty may be polled: in its turn, or as soon as it is known to have news. */
  async turnToPoll(channel: string): Promise<() => void> {
    if (!this.#polls.isFull) return this.#polls.enter();
    const news = defer();
    this.#parked.set(channel, news.resolve);
    void this.#watch();
    const leave = await this.#polls.enter(news.promise);
    this.#parked.delete(channel);
    return leave;
  }

  /** For a queue that we begin to read, whatever is in it is news. */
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
      const figures = await this.figures([]);
      for (const [channel, { depth, lastSequence }] of figures ?? []) {
        const before = this.#watched.get(channel);
        if (depth > 0 && (depth !== before?.depth || lastSequence !== before.lastSequence)) this.wake(channel);
      }
      if (figures) this.#watched = new Map(figures);
    }
    this.#watched = new Map();
    this.#watching = false;
  }
}

function figuresOf({ Waiting, Sent, Delivered, Subscribers, LastSequence }: QueueInfo): QueueFigures {
  const depth = Math.max(Number(Waiting), 0);
  // A queue that nobody reads still counts one subscriber. With more, Delivered is a sum that tells nothing.
  const returned = Subscribers === 1n ? Math.min(Math.max(depth - Number(Sent - Delivered), 0), depth) : 0;
  return { depth, returned, lastSequence: Number(LastSequence) };
}
