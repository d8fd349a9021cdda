// The disk offers one entry of a group at a time. A consumer that settles in order may have the ones behind it too:
// these followers are claimed for it alone, and go back at once if it cannot take them.
import type { Claim } from "../storage/storage.ts";
import type { Consumer, Consumers } from "./consumers.ts";

const FOLLOWER_BYTES = 1024 * 1024;

export interface HeldGroup {
  readonly name: string;
  readonly holder: Consumer;
  /** Its entries that are leased or settling. */
  claimed: number;
  /** Those of them that are on their way back. Nothing may follow them. */
  returning: number;
}

/** The groups that consumers who settle in order are holding. */
export class HeldGroups {
  readonly #byName = new Map<string, HeldGroup>();
  /** Those that may have followers on disk, the longest waiting first. */
  readonly open = new Set<HeldGroup>();

  get isEmpty(): boolean {
    return this.#byName.size === 0;
  }

  /** Counts in one more entry. `group` is given for a follower. */
  hold(name: string, holder: Consumer, group: HeldGroup = { name, holder, claimed: 0, returning: 0 }): HeldGroup {
    group.claimed++;
    this.#byName.set(name, group);
    this.open.add(group);
    return group;
  }

  /** The settlement of one of its entries is on disk. */
  letGo(group: HeldGroup, returned: boolean): void {
    if (returned) group.returning--;
    if (--group.claimed > 0) {
      if (returned) this.open.add(group);
      return;
    }
    this.open.delete(group);
    if (this.#byName.get(group.name) === group) this.#byName.delete(group.name);
  }

  /** One group, or any, may have more on disk. */
  reopen(name?: string): void {
    for (const group of name === undefined ? this.#byName.values() : [this.#byName.get(name)])
      if (group) this.open.add(group);
  }

  /** Shares each holder's room among its groups. Those that it names are closed until they get a follower. */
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
