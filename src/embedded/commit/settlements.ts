import { defer } from "../../broker/confirmation.ts";
import type { Entry } from "../records.ts";
import type { Settlement } from "../storage/storage.ts";

type SettlementRun = Extract<Settlement, { sequences: number[] }>;
/** What it takes to remove or release a claimed entry. */
export type SettledEntry = Pick<Entry, "channel" | "sequence" | "record" | "group" | "size">;

/**
 * The changes, other than new messages, that wait for one commit or belong to one unit. Most are the ends of leases.
 */
export class Settlements {
  list: Settlement[] = [];
  /** Each is called after the commit. `applied` is false only in a unit that was refused. */
  watchers: ((applied: boolean) => void)[] = [];
  readonly confirmed = defer();
  /** Only for a unit: called as the unit's batch leaves for the disk. */
  beforeLeaving: (() => void) | undefined;
  /** Only for a unit: a full queue takes the unit's puts all the same. */
  ignoresLimits = false;
  /**
   * By queue: the one settlement in `list` that gathers all its removed entries, and the one for its released entries.
   */
  readonly #runs = { remove: new Map<string, SettlementRun>(), release: new Map<string, SettlementRun>() };

  addTo(kind: SettlementRun["kind"], entry: SettledEntry): void {
    const { channel, group } = entry;
    let run = this.#runs[kind].get(channel);
    if (!run) {
      run = { kind, channel, sequences: [], records: [], groups: [], bytes: 0 };
      this.#runs[kind].set(channel, run);
      this.list.push(run);
    }
    run.sequences.push(entry.sequence);
    run.records.push(entry.record);
    run.bytes += entry.size;
    if (group !== undefined) run.groups.push(group);
  }

  /** Takes over the settlements of a failed commit, ahead of these. Both are then confirmed together. */
  inherit({ list, watchers, confirmed }: Settlements): void {
    this.list = [...list, ...this.list];
    this.watchers = [...watchers, ...this.watchers];
    this.confirmed.promise.then(confirmed.resolve, confirmed.reject);
  }

  report(applied: boolean): void {
    for (const watcher of this.watchers.splice(0)) watcher(applied);
  }
}
