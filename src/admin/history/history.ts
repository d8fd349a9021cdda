import { BrokerError } from "../../broker/errors.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import { type Rates, type Reading, ratesBetween } from "../metrics/rates.ts";
import { allTraffic, type TrafficSources } from "../metrics/traffic.ts";
import type { AdminOptions } from "../options.ts";
import { ChannelHistories } from "./channels.ts";
import { append, STEP_MS } from "./timeline.ts";

export interface HistoryPoint extends Rates {
  /** In elapsed time. */
  readonly at: number;
  queued: number | null;
  deadLetters: number | null;
}

type HistorySources = TrafficSources & Pick<AdminOptions, "broker" | "outsideClock">;

/** Samples the last hour. It is made at the server's start, so it must import none of the management app's libraries. */
export class ServerHistory {
  readonly channels: ChannelHistories;
  readonly #sources: HistorySources;
  readonly #alarm: Alarm;
  readonly #points: HistoryPoint[] = [];
  #latest: Reading = { at: 0 };
  /** The point whose totals the back end has yet to give. */
  #unfinished: HistoryPoint | undefined;
  #mayStart = true;

  constructor(sources: HistorySources) {
    this.#sources = sources;
    this.channels = new ChannelHistories(sources.broker.channels);
    this.#alarm = new Alarm(sources.outsideClock, () => this.#sample());
  }

  /** Oldest first. */
  get points(): readonly HistoryPoint[] {
    return this.#points.at(-1) === this.#unfinished ? this.#points.slice(0, -1) : this.#points;
  }

  /** Does nothing if sampling has been started or stopped before. */
  start(): void {
    if (!this.#mayStart) return;
    this.#mayStart = false;
    const now = { ...allTraffic(this.#sources), at: this.#sources.outsideClock.elapsed() };
    this.#latest = now;
    this.channels.start(now.at, now.sent + now.delivered > 0);
    this.#alarm.setWithin(STEP_MS);
  }

  stop(): void {
    this.#mayStart = false;
    this.#alarm.cancel();
  }

  #sample(): void {
    this.#alarm.setWithin(STEP_MS);
    const now = { ...allTraffic(this.#sources), at: this.#sources.outsideClock.elapsed() };
    const point: HistoryPoint = { at: now.at, ...ratesBetween(this.#latest, now), queued: null, deadLetters: null };
    this.#latest = now;
    append(this.#points, point);
    // A back end that hangs is not asked again until it has answered.
    if (!this.#unfinished) this.#addTotals(point).catch(this.#report);
    this.channels.sample(now.at).catch(this.#report);
  }

  async #addTotals(point: HistoryPoint): Promise<void> {
    this.#unfinished = point;
    try {
      ({ queued: point.queued, deadLetters: point.deadLetters } = await this.#sources.broker.channels.totals());
    } finally {
      this.#unfinished = undefined;
    }
  }

  /** A back end logs its own outage, so a `BrokerError` only leaves a gap in the history. */
  readonly #report = (error: unknown): void => {
    if (error instanceof BrokerError) return;
    const cause = error instanceof Error ? error.stack : String(error);
    this.#sources.monitor.log.error("Sampling the history failed", { error: cause });
  };
}
