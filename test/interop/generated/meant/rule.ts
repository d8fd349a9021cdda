// How a difference is excused. No kind of rule can hide a second difference in the same script.
import type { Profile } from "../brokers.ts";
import type { Difference, HeaderDifference } from "../compare.ts";
import { feedersOf } from "../destinations.ts";
import { refusedRows } from "../rows.ts";
import { omit, type Step } from "../script.ts";

export interface Meant {
  title: string;
  because: string;
  /** Excuses one header of one frame. The frame's other headers, and the rest of the script, are still compared. */
  header?(header: HeaderDifference, difference: Difference): boolean;
  /** Excuses one message that only one server still has at the end, in a queue or among the dead letters. */
  leftover?(leftover: NonNullable<Difference["leftover"]>, difference: Difference): boolean;
  /** Excuses the order of one step's deliveries. Who got them, and their headers, are still compared. */
  order?(difference: Difference): boolean;
  /**
   * Excuses any difference, by returning the script's steps without its cause. They are played again, and must
   * then show no difference. Returns nothing for a difference that is not this one.
   */
  without?(difference: Difference, steps: Step[]): Step[] | undefined | false;
}

/** Takes headers out of every step of one kind. */
export function withoutHeaders(steps: Step[], action: Step["do"], ...names: string[]): Step[] {
  return steps.map((step) => (step.do === action ? { ...step, headers: omit(step.headers, ...names) } : step));
}

export function refusedByTable(profile: Profile): Meant {
  return {
    title: "What the profile's table marks as refused gets an ERROR",
    because: "Stompgate does not do it, and passing over it could lose, misroute or reorder messages",
    without({ step, theirs, ours, isParting }, steps) {
      if (!isParting || !(`${step.client}` in ours.refused) || `${step.client}` in theirs.refused) return;
      const { headers = {} } = step;
      for (const { on, name, examples } of refusedRows(profile)) {
        if (on === step.do.toUpperCase() && name in headers) return withoutHeaders(steps, step.do, name);
        if (on === "destination" && [...examples, ...examples.flatMap(feedersOf)].includes(headers.destination)) {
          return steps.filter((each) => each.do !== step.do || each.headers?.destination !== headers.destination);
        }
      }
    },
  };
}
