import type { Clock } from "../../broker/clock.ts";
import { Alarm } from "../../broker/primitives/timers.ts";
import type { Entry } from "../records.ts";
import { byRank, type Rank } from "../storage/storage.ts";
import type { Consumer } from "./consumers.ts";
import type { HeldGroup } from "./groups.ts";
import type { Lane } from "./lane.ts";
import type { Queue } from "./queue.ts";
import { PAUSE_MS, RetryShare } from "./retry-share.ts";

export interface Follower {
  readonly entry: Entry;
  readonly group: HeldGroup;
}

/** Decides which entry in memory goes next, and to whom. */
export class Dispatcher {
  readonly share = new RetryShare();
  /**
   * How many entries are on their way back to their old places on disk. To keep order, nothing is delivered meanwhile.
   */
  returning = 0;
  /** True if the last run stopped because the next entry was on disk, or on its way there. */
  awaitsDisk = false;
  readonly #queue: Queue;
  readonly #pause: Alarm;

  constructor(queue: Queue, clock: Clock) {
    this.#queue = queue;
    this.#pause = new Alarm(clock, () => {
      this.share.endPause();
      queue.dispatch();
    });
  }

  /**
   * Delivers every entry that can go now. Followers are merged by rank with the fresh entries. A follower never waits
   * in memory: if it cannot be delivered in this run, it goes back to the disk.
   */
  run(followers: Follower[]): void {
    const { window, consumers } = this.#queue;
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
    this.awaitsDisk = this.returning > 0 || (lane !== undefined && !lane.first);
    if (lane === window.fresh && !lane.first && consumers.credit(1) > 0) window.noteRanDry();
  }

  stop(): void {
    this.#pause.cancel();
  }

  /** A higher priority goes first. Retries otherwise go ahead of fresh entries, as far as their share allows. */
  #nextLane(): Lane | undefined {
    const { fresh, retries } = this.#queue.window;
    const nextFresh = fresh.next;
    const nextRetry = retries.next;
    if (!nextRetry) return nextFresh && fresh;
    if (nextFresh) return nextRetry.priority >= nextFresh.priority && this.share.allows(true) ? retries : fresh;
    if (this.share.allows(false)) return retries;
    if (this.#pause.setWithin(PAUSE_MS)) this.share.beginPause();
    return undefined;
  }

  /** Delivers the entry, parks it, or disposes of it if it is dead. Returns false if no consumer has credit. */
  #offer(lane: Lane, entry: Entry): boolean {
    const queue = this.#queue;
    if (queue.dropIfDead(entry)) {
      lane.shift();
      return true;
    }
    const isRetry = lane === queue.window.retries;
    const keeper = this.#keeperOf(entry);
    if (keeper && keeper.queue.consumers.creditOf(keeper) <= 0) {
      // Parking costs a second read, which is worth it only if a consumer could use the entries behind this one.
      if (queue.consumers.credit(1) === 0) return false;
      lane.shift();
      keeper.queue.park(entry, keeper);
      return true;
    }
    const consumer = keeper ?? queue.consumers.turns.take(isRetry ? entry.sequence : undefined);
    if (!consumer) return false;
    lane.shift();
    if (isRetry) this.share.noteRetry(queue.window.fresh.next !== undefined);
    else this.share.noteFresh();
    // A keeper with another selector has another `Queue`, which then looks after the lease.
    const { receiver, queue: own } = consumer;
    // With a selector, a group's messages go one at a time, since the next one might not match.
    const takesSeveral = (receiver.settlesInOrder || receiver.keepsGroups) && own.selector === undefined;
    const held = entry.group !== undefined && takesSeveral ? own.groups.hold(entry.group, consumer) : undefined;
    own.deliver(entry, consumer, held);
    if (held && own !== queue) queue.broker.committer.read(own);
    return true;
  }

  /** The consumer that the entry's group stays with. An entry that its selector does not match is free for others. */
  #keeperOf(entry: Entry): Consumer | undefined {
    const keeper = entry.group === undefined ? undefined : this.#queue.consumers.keeperOf(entry.group);
    return keeper && (keeper.queue === this.#queue || keeper.queue.matches(entry)) ? keeper : undefined;
  }

  #follow({ entry, group }: Follower, inTurn: boolean): void {
    const queue = this.#queue;
    const { name, holder } = group;
    if (queue.dropIfDead(entry)) return;
    queue.groups.hold(name, holder, group);
    if (!inTurn || group.returning + this.returning > 0 || queue.consumers.creditOf(holder) <= 0) {
      queue.returnFollower(entry, group);
      return;
    }
    if (entry.retryAt > 0) this.share.noteRetry(true);
    else this.share.noteFresh();
    queue.deliver(entry, holder, group);
  }
}

/** A follower keeps its place in its group even if it is a retry, so its `retryAt` does not count. */
function rankOf({ entry: { priority, sequence } }: Follower): Rank {
  return { priority, retryAt: 0, sequence };
}
