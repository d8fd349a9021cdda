import type { ChannelInfo, ChannelManager, ChannelQuery } from "../../broker/management/channel-manager.ts";
import type { Pattern } from "../../broker/message.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { type Reading, ratesBetween } from "../metrics/rates.ts";
import type { ChannelHistory, Shape } from "../shapes/index.ts";
import { append } from "./timeline.ts";

/** A sample takes this many of the busiest channels, and as many of the deepest queues. */
export const MAX_LEADERS = 50;
const MAX_WATCHED = 20;
/** A channel that is no longer sampled keeps its history until newer channels need the room. */
const MAX_TRACKS = 200;
const WATCH_MS = 3_600_000;
/** Ranking the queues holds up the storage, so the more queues there are, the longer the pause after a sample. */
export const REST_MS_PER_QUEUE = 2;
const MAX_REST_MS = 60_000;

type ChannelKey = Pick<ChannelInfo, "pattern" | "name">;
type ChannelSeries = Omit<Shape<typeof ChannelHistory>, "step_seconds" | "times">;

/** Each series ends with the latest sample. */
interface TrackedChannel {
  readonly figures: ChannelSeries;
  /** Absent if the latest sample did not see the channel. */
  reading: Reading | undefined;
}

/** A sample finds a store only once it is sent to, and it may have been read before, so its deliveries are unknown. */
const totalsOfNew = ({ pattern }: ChannelKey): Omit<Reading, "at"> =>
  pattern === "store" ? { sent: 0 } : { sent: 0, delivered: 0 };
const keyOf = ({ pattern, name }: ChannelKey): string => `${pattern} ${name}`;
const noFigures = (): ChannelSeries => ({ send_rate: [], deliver_rate: [], depth: [], unsettled: [] });

/** The past of the busiest channels, the deepest queues, and those that someone has looked at. Times are elapsed ones. */
export class ChannelHistories {
  readonly #channels: ChannelManager;
  readonly #times: number[] = [];
  readonly #tracks = new BoundedMap<string, TrackedChannel>(MAX_TRACKS);
  readonly #watched = new BoundedMap<string, ChannelKey & { readonly until: number }>(MAX_WATCHED);
  #sampledAt = 0;
  #restsUntil = 0;
  /** True if the latest sample saw every channel in use. A channel that is new in the next sample then started from 0. */
  #sawAll = true;

  constructor(channels: ChannelManager) {
    this.#channels = channels;
  }

  /** If there was traffic before `now`, a channel's totals include it, and its first rate takes two samples. */
  start(now: number, hadTraffic: boolean): void {
    this.#sampledAt = now;
    this.#sawAll = !hadTraffic;
  }

  /** Looking at a channel keeps it tracked. */
  read(pattern: Pattern, name: string, now: number): ChannelSeries & { times: number[] } {
    const key = keyOf({ pattern, name });
    this.#watched.set(key, { pattern, name, until: now + WATCH_MS });
    const figures = this.#tracks.get(key)?.figures ?? noFigures();
    return { ...figures, times: this.#times.slice(this.#times.length - figures.depth.length) };
  }

  /** Does nothing during the previous sample and the pause after it. If a sample fails, every channel gets a gap. */
  async sample(now: number): Promise<void> {
    if (now < this.#restsUntil) return;
    this.#restsUntil = Number.POSITIVE_INFINITY;
    const found = new Map<string, ChannelInfo>();
    const find = async (query: Omit<ChannelQuery, "offset" | "limit">): Promise<number> => {
      const { channels, total } = await this.#channels.list({ ...query, offset: 0, limit: MAX_LEADERS });
      for (const channel of channels) found.set(keyOf(channel), channel);
      return total;
    };
    let [queues, seesAll] = [0, false];
    try {
      const busy = await find({ order: "busy" });
      queues = await find({ pattern: "queues", order: "depth" });
      for (const [key, { pattern, name, until }] of [...this.#watched])
        if (until > now && !found.has(key)) await find({ pattern, name });
      seesAll = Math.max(busy, queues) <= MAX_LEADERS;
    } finally {
      this.#record(found, now);
      this.#sawAll = seesAll;
      this.#restsUntil = now + Math.min(queues * REST_MS_PER_QUEUE, MAX_REST_MS);
    }
  }

  #record(found: ReadonlyMap<string, ChannelInfo>, now: number): void {
    append(this.#times, now);
    // Tracked channels are renewed first, so that a new channel does not evict one that is in this sample.
    for (const key of [...found.keys()].sort((a, b) => Number(this.#tracks.has(b)) - Number(this.#tracks.has(a))))
      this.#tracks.set(key, this.#tracks.get(key) ?? { figures: noFigures(), reading: undefined });
    for (const [key, track] of this.#tracks) {
      const channel = found.get(key);
      const before = track.reading ?? { at: this.#sampledAt, ...(channel && this.#sawAll && totalsOfNew(channel)) };
      track.reading = channel && { at: now, sent: channel.sent, delivered: channel.delivered };
      const rates = track.reading && ratesBetween(before, track.reading);
      append(track.figures.send_rate, rates?.send_rate ?? null);
      append(track.figures.deliver_rate, rates?.deliver_rate ?? null);
      append(track.figures.depth, channel?.depth ?? null);
      append(track.figures.unsettled, channel?.unsettled ?? null);
    }
    this.#sampledAt = now;
  }
}
