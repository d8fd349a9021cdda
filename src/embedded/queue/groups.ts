// Only one entry of a message group is ready at a time. A consumer that settles in order, or keeps groups, may also have
// the entries behind that one. These followers are claimed for that consumer alone, and go back to the disk at once if
// it has no credit.
import type { Claim } from "../storage/storage.ts";
import type { Consumer, Consumers } from "./consumers.ts";

const FOLLOWER_BYTES = 1024 * 1024;

export interface HeldGroup {
  readonly name: string;
  readonly holder: Consumer;
  /** How many of the group's entries are leased or settling. */
  claimed: number;
  /** How many of those entries are on their way back to the disk. To keep order, no follower goes out meanwhile. */
  returning: number;
}

/** The message groups that are held by consumers that take followers. */
export class HeldGroups {
  readonly #byName = new Map<string, HeldGroup>();
  /** The groups that may have followers on disk, the longest waiting first. */
  readonly open = new Set<HeldGroup>();

  get isEmpty(): boolean {
    return this.#byName.size === 0;
  }

  /** Counts one more claimed entry of a group. For a follower, pass the `group` that is already held. */
  hold(name: string, holder: Consumer, group: HeldGroup = { name, holder, claimed: 0, returning: 0 }): HeldGroup {
    group.claimed++;
    this.#byName.set(name, group);
    this.open.add(group);
    return group;
  }

  /** Called once the settlement of one of the group's entries is committed. `returned` if the entry is still queued. */
  letGo(group: HeldGroup, returned: boolean): void {
    if (returned) group.returning--;
    if (--group.claimed > 0) {
      if (returned) this.open.add(group);
      return;
    }
    this.open.delete(group);
    if (this.#byName.get(group.name) === group) this.#byName.delete(group.name);
  }

  /** Notes that the named group, or with no name every group, may have new followers on disk. */
  reopen(name?: string): void {
    for (const group of name === undefined ? this.#byName.values() : [this.#byName.get(name)])
      if (group) this.open.add(group);
  }

  /** Whether any group that may have followers has a holder with room for them. */
  wantFollowers(consumers: Consumers): boolean {
    for (const { holder } of this.open) if (consumers.creditAfterCommit(holder) > 0) return true;
    return false;
  }

  /** Plans the claims of followers, dividing each holder's credit among its groups. The planned groups leave `open`. */
  plan(consumers: Consumers): { groups: Map<string, HeldGroup>; follow: Claim["follow"] } {
    const byHolder = new Map<Consumer, HeldGroup[]>();
    for (const group of this.open)
      if (group.returning === 0 && !byHolder.get(group.holder)?.push(group)) byHolder.set(group.holder, [group]);
    const groups = new Map<string, HeldGroup>();
    const follow = [...byHolder].flatMap(([holder, held]) => {
      const credit = consumers.creditAfterCommit(holder);
      const served = held.slice(0, Math.max(credit, 0));
      return served.map((group) => {
        this.open.delete(group);
        groups.set(group.name, group);
        return { group: group.name, maxCount: Math.floor(credit / served.length), maxBytes: FOLLOWER_BYTES };
      });
    });
    return { groups, follow };
  }
}
