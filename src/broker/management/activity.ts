import type { Clock } from "../clock.ts";
import { type Message, PATTERNS, type Pattern } from "../message.ts";
import type { ChannelInfo } from "./channel-manager.ts";

/** Per pattern. Clients can invent any number of names, so the unused channels that are longest idle are forgotten. */
const MAX_UNUSED_CHANNELS = 10_000;

/** What this process has seen of one channel. */
export class ChannelActivity {
  consumers = 0;
  unsettled = 0;
  sent = 0;
  sentBytes = 0;
  delivered = 0;
  expired = 0;
  refused = 0;
  lastSentAt: number | null = null;
  /** The value of `sent` when `lastSentAt` was last set, so that the clock is read once per burst of messages. */
  sentWhenChecked = 0;
}

/** The bounded record of channels in use, which both back ends keep. */
export class ActivityLog {
  readonly #clock: Pick<Clock, "now">;
  readonly #channels = Object.fromEntries(PATTERNS.map((pattern) => [pattern, new Map()])) as Record<
    Pattern,
    Map<string, ChannelActivity>
  >;
  #additionsUntilTrim = MAX_UNUSED_CHANNELS;
  /** Channels sent to since the clock was last read. */
  #unstamped: ChannelActivity[] = [];

  constructor(clock: Pick<Clock, "now">) {
    this.#clock = clock;
  }

  /** The returned object may be forgotten, unless it counts a consumer or an unsettled delivery. */
  of(pattern: Pattern, channel: string): ChannelActivity {
    let activity = this.#channels[pattern].get(channel);
    if (!activity) {
      if (--this.#additionsUntilTrim === 0) this.#trim();
      activity = new ChannelActivity();
      this.#channels[pattern].set(channel, activity);
    }
    return activity;
  }

  countSent(pattern: Pattern, message: Message): ChannelActivity {
    const activity = this.of(pattern, message.channel);
    if (activity.sent++ === activity.sentWhenChecked && this.#unstamped.push(activity) === 1) {
      queueMicrotask(this.#stamp);
    }
    activity.sentBytes += message.body.length;
    return activity;
  }

  forget(pattern: Pattern, channel: string): void {
    const activity = this.#channels[pattern].get(channel);
    if (activity && isUnused(activity)) this.#channels[pattern].delete(channel);
  }

  has(pattern: Pattern, channel: string): boolean {
    return this.#channels[pattern].has(channel);
  }

  names(pattern: Pattern): Iterable<string> {
    return this.#channels[pattern].keys();
  }

  /** The channels that have been sent to, the most recent first. */
  busiest(patterns: readonly Pattern[]): (readonly [Pattern, string])[] {
    const all = patterns.flatMap((pattern) =>
      Array.from(this.#channels[pattern], ([name, { lastSentAt }]) => ({ pattern, name, at: lastSentAt ?? 0 })),
    );
    const used = all.filter(({ at }) => at > 0).sort((a, b) => b.at - a.at);
    return used.map(({ pattern, name }) => [pattern, name]);
  }

  /** A channel's activity, with null in the fields about stored messages, which the back end fills in. */
  describe(pattern: Pattern, name: string): ChannelInfo {
    const { sentWhenChecked: _, ...seen } = this.#channels[pattern].get(name) ?? new ChannelActivity();
    const kept = { depth: null, bytes: null, delayed: null, oldestTimestamp: null };
    return { pattern, name, ...kept, firstSequence: null, lastSequence: null, ...seen };
  }

  readonly #stamp = (): void => {
    const now = this.#clock.now();
    for (const activity of this.#unstamped) {
      activity.lastSentAt = now;
      activity.sentWhenChecked = activity.sent;
    }
    this.#unstamped = [];
  };

  #trim(): void {
    this.#additionsUntilTrim = MAX_UNUSED_CHANNELS;
    for (const channels of Object.values(this.#channels)) {
      const unused = [...channels].filter(([, activity]) => isUnused(activity));
      unused.sort(([, a], [, b]) => (b.lastSentAt ?? 0) - (a.lastSentAt ?? 0));
      for (const [name] of unused.slice(MAX_UNUSED_CHANNELS)) channels.delete(name);
    }
  }
}

function isUnused(activity: ChannelActivity): boolean {
  return activity.consumers === 0 && activity.unsettled === 0;
}
