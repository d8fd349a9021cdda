import type { ChannelInfo, ChannelManager, ChannelQuery } from "../../broker/management/channel-manager.ts";
import type { Pattern } from "../../broker/message.ts";
import { BoundedMap } from "../../broker/primitives/bounded-map.ts";
import { append, rateOf, type Series } from "./timeline.ts";

/** Of the busiest channels, and again of the deepest queues. */
export const MAX_LEADERS = 50;
const MAX_WATCHED = 20;
/** Those that have left the lists keep their past until newer ones need the room. */
const MAX_TRACKS = 200;
const WATCH_MS = 3_600_000;
/** Ranking the queues holds up the storage, so the more there are, the longer the rest after it. */
export const REST_MS_PER_QUEUE = 2;
const MAX_REST_MS = 60_000;

type ChannelKey = Pick<ChannelInfo, "pattern" | "name">;
type RunningTotals = { readonly sent: number; readonly delivered?: number };
type ChannelSeries = Record<"sendRate" | "deliverRate" | "depth" | "unsettled", Series>;

/** Each series ends with the latest sample. */
interface TrackedChannel {
  readonly figures: ChannelSeries;
  /** Its running totals at the latest sample, if that saw it. */
  totals: RunningTotals | undefined;
}

/** A store can have been read while no list had it. */
const totalsOfNew = ({ pattern }: ChannelKey): RunningTotals =>
  pattern === "store" ? { sent: 0 } : { sent: 0, delivered: 0 };
const keyOf = ({ pattern, name }: ChannelKey): string => `${pattern} ${name}`;
const noFigures = (): ChannelSeries => ({ sendRate: [], deliverRate: [], depth: [], unsettled: [] });

/** The past of the busiest channels, the deepest queues, and those that someone has looked at. Times are elapsed ones. */
export class ChannelHistories {
  readonly #channels: ChannelManager;
  readonly #times: number[] = [];
  readonly #tracks = new BoundedMap<string, TrackedChannel>(MAX_TRACKS);
  readonly #watched = new BoundedMap<string, ChannelKey & { readonly until: number }>(MAX_WATCHED);
  #sampledAt = 0;
  #restsUntil = 0;
  /** The latest sample saw every channel in use, so one that is new to the next had no traffic before. */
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

  /** Does nothing while the last one is under way or rested from. If it fails, every channel has a gap. */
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
    const spanMs = now - this.#sampledAt;
    this.#sampledAt = now;
    append(this.#times, now);
    // The known ones first, so that a newcomer does not push out one that is still wanted.
    for (const key of [...found.keys()].sort((a, b) => Number(this.#tracks.has(b)) - Number(this.#tracks.has(a))))
      this.#tracks.set(key, this.#tracks.get(key) ?? { figures: noFigures(), totals: undefined });
    for (const [key, track] of this.#tracks) {
      const channel = found.get(key);
      const before = track.totals ?? (channel && this.#sawAll ? totalsOfNew(channel) : undefined);
      const { sendRate, deliverRate, depth, unsettled } = track.figures;
      append(sendRate, channel ? rateOf(before?.sent, channel.sent, spanMs) : null);
      append(deliverRate, channel ? rateOf(before?.delivered, channel.delivered, spanMs) : null);
      append(depth, channel?.depth ?? null);
      append(unsettled, channel?.unsettled ?? null);
      track.totals = channel && { sent: channel.sent, delivered: channel.delivered };
    }
  }
}
