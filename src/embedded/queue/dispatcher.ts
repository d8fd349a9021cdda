import type { Clock } from "../../broker/clock.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import type { Entry } from "../records.ts";
import { byRank, type Rank } from "../storage/storage.ts";
import type { Consumer, Consumers } from "./consumers.ts";
import type { HeldGroup, HeldGroups } from "./groups.ts";
import type { Lane } from "./lane.ts";
import { PAUSE_MS, RetryShare } from "./retry-share.ts";
import type { ReadAheadWindow } from "./window.ts";

/** What a dispatcher needs of its queue. */
export interface DispatchedQueue {
  /** With one, a group's messages go one at a time, since the next might not match. */
  readonly selector: string | undefined;
  readonly consumers: Consumers;
  readonly window: ReadAheadWindow;
  readonly groups: HeldGroups;
  dispatch(): void;
  deliver(entry: Entry, consumer: Consumer, group: HeldGroup | undefined): void;
  /** Says whether it has disposed of an entry that must not be delivered. */
  dropIfDead(entry: Entry): boolean;
  returnFollower(entry: Entry, group: HeldGroup): void;
}

export interface Follower {
  readonly entry: Entry;
  readonly group: HeldGroup;
}

/** Decides which entry in memory goes next, and to whom. */
export class Dispatcher {
  readonly share = new RetryShare();
  /** Entries on their way back to their old places. Nothing may pass them. */
  returning = 0;
  readonly #host: DispatchedQueue;
  readonly #pause: Alarm;

  constructor(host: DispatchedQueue, clock: Clock) {
    this.#host = host;
    this.#pause = new Alarm(clock, () => {
      this.share.endPause();
      host.dispatch();
    });
  }

  /** Hands out all that can go. Followers take their turn among the fresh entries, now or not at all. */
  run(followers: Follower[]): void {
    const { window, consumers } = this.#host;
    followers.sort((a, b) => byRank(rankOf(a), rankOf(b)));
    let lane: Lane | undefined;
    for (let next = 0; ; ) {
      lane = this.returning > 0 ? undefined : this.#nextLane();
      const follower = followers[next];
      const outranked = follower && lane && (lane !== window.fresh || byRank(lane.next as Rank, rankOf(follower)) < 0);
      if ((!follower || outranked) && lane?.first && this.#offer(lane, lane.first)) continue;
      if (!follower) break;
      this.#follow(follower, !outranked);
      next++;
    }
    if (lane === window.fresh && !lane.first && consumers.credit(1) > 0) window.noteRanDry();
  }

  stop(): void {
    this.#pause.cancel();
  }

  /** A higher priority goes first. Retries otherwise go ahead of fresh entries, as far as their share allows. */
  #nextLane(): Lane | undefined {
    const { fresh, retries } = this.#host.window;
    const nextFresh = fresh.next;
    const nextRetry = retries.next;
    if (!nextRetry) return nextFresh && fresh;
    if (nextFresh) return nextRetry.priority >= nextFresh.priority && this.share.allows(true) ? retries : fresh;
    if (this.share.allows(false)) return retries;
    if (this.#pause.setWithin(PAUSE_MS)) this.share.beginPause();
    return undefined;
  }

  /** Says whether the entry has left its lane. */
  #offer(lane: Lane, entry: Entry): boolean {
    const host = this.#host;
    if (host.dropIfDead(entry)) {
      lane.shift();
      return true;
    }
    const isRetry = lane === host.window.retries;
    const consumer = host.consumers.take(isRetry ? entry.sequence : undefined);
    if (!consumer) return false;
    lane.shift();
    if (isRetry) this.share.noteRetry(host.window.fresh.next !== undefined);
    else this.share.noteFresh();
    const holds = entry.group !== undefined && consumer.receiver.settlesInOrder && host.selector === undefined;
    host.deliver(entry, consumer, holds ? host.groups.hold(entry.group, consumer) : undefined);
    return true;
  }

  #follow({ entry, group }: Follower, inTurn: boolean): void {
    const host = this.#host;
    const { name, holder } = group;
    if (host.dropIfDead(entry)) return;
    host.groups.hold(name, holder, group);
    if (!inTurn || group.returning + this.returning > 0 || host.consumers.creditOf(holder) <= 0) {
      host.returnFollower(entry, group);
      return;
    }
    if (entry.retryAt > 0) this.share.noteRetry(true);
    else this.share.noteFresh();
    host.deliver(entry, holder, group);
  }
}

/** Even one that has failed keeps its place in its group. */
function rankOf({ entry: { priority, sequence } }: Follower): Rank {
  return { priority, retryAt: 0, sequence };
}
