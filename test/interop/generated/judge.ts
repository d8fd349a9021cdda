// Plays a script to both servers, and decides which of its differences count.
import { brokerOf, type Profile } from "./brokers.ts";
import { type Comparison, compare, type Difference } from "./compare.ts";
import { isShared } from "./destinations.ts";
import { withEnding } from "./ending.ts";
import { Lanes } from "./lanes.ts";
import type { Meant } from "./meant/rule.ts";
import { play } from "./play.ts";
import type { Pace } from "./playing.ts";
import type { Observation, Script } from "./script.ts";
import type { Server } from "./server.ts";

export const PACES = {
  quick: { quietMs: 15, lingerMs: 400, shortMs: 1201, patienceMs: 5000 },
  slow: { quietMs: 80, lingerMs: 1500, shortMs: 3001, patienceMs: 10_000 },
};
/** A race inside a broker seldom ends the same way this many times running. */
const CONFIRMATIONS = 3;
/** Rules could undo each other for ever. */
const MAX_REPLAYS = 12;

export interface Verdict extends Comparison {
  /** What was last played: the script, without the causes of meant differences. */
  script: Script;
  theirs: Observation[];
  ours: Observation[];
  excusedBy: Set<Meant>;
}

export interface Match {
  profile: Profile;
  theirs: Server;
  ours: Server;
  meant: Meant[];
  /** How many scripts play at once. Most of a script is waiting. */
  lanes: number;
  paces?: typeof PACES;
}

export class Judge {
  readonly match: Match;
  #lanes: Lanes;
  #sharedNames = new Lanes(1);

  constructor(match: Match) {
    this.match = match;
    this.#lanes = new Lanes(match.lanes);
  }

  /** The differences of one playing that no rule excuses. */
  async try(script: Script, speed: keyof typeof PACES, excusedBy = new Set<Meant>(), replays = 0): Promise<Verdict> {
    const { profile, meant } = this.match;
    const steps = withEnding(profile, script);
    const broker = brokerOf(profile);
    const pace = { ...(this.match.paces ?? PACES)[speed], lagMs: broker.timerLagMs };
    const [theirs, ours] = await this.#playToBoth(steps, pace);
    const { differences: all, hasForked } = compare(broker, steps, theirs, ours);
    const differences: Difference[] = [];
    for (const difference of all) {
      const excuse = meant.find((entry) => excuses(entry, difference));
      if (excuse) excusedBy.add(excuse);
      else differences.push(difference);
    }
    for (const difference of replays < MAX_REPLAYS ? differences : []) {
      for (const entry of meant) {
        const rest = entry.without?.(difference, script.steps);
        if (!rest || JSON.stringify(rest) === JSON.stringify(script.steps)) continue;
        return this.try({ ...script, steps: rest }, speed, excusedBy.add(entry), replays + 1);
      }
    }
    return { script, theirs, ours, differences, hasForked, excusedBy };
  }

  /** The differences that every slow playing shows. `isUnsteady` says that some came and went. */
  async confirm(script: Script): Promise<Verdict & { isUnsteady: boolean }> {
    const first = await this.try(script, "slow");
    if (first.differences.length === 0) return { ...first, isUnsteady: false };
    const again = await Promise.all(Array.from({ length: CONFIRMATIONS - 1 }, () => this.try(script, "slow")));
    const differences = first.differences.filter(({ kind, index }) =>
      again.every((verdict) => verdict.differences.some((each) => each.kind === kind && each.index === index)),
    );
    return { ...first, differences, isUnsteady: differences.length < first.differences.length };
  }

  #playToBoth(steps: Script["steps"], pace: Pace) {
    const named = steps.flatMap(({ headers = {} }) => [headers.destination ?? [], headers["reply-to"] ?? []].flat());
    const sharesNames =
      named.some(isShared) || steps.some(({ headers }) => /amq\.fanout/.test(JSON.stringify(headers)));
    const { theirs, ours } = this.match;
    const playTo = (...servers: Server[]) => play(servers, steps, pace, sharesNames);
    const both = async () =>
      sharesNames && theirs === ours ? [...(await playTo(theirs)), ...(await playTo(ours))] : playTo(theirs, ours);
    return (sharesNames ? this.#sharedNames : this.#lanes).run(both);
  }
}

function excuses(entry: Meant, difference: Difference) {
  const { header, leftover, isOfOrder } = difference;
  if (header) return entry.header?.(header, difference);
  if (leftover) return entry.leftover?.(leftover, difference);
  return isOfOrder && entry.order?.(difference);
}
