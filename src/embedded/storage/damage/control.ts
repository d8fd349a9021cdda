// Lets a commit succeed although some data is damaged. An error from damage aborts SQLite's transaction, so the commit
// is run again: without the messages that proved unreadable or, if none did, without the step that failed.
import type { DurablePattern } from "../../../broker/management/channel-manager.ts";

export interface Unreadable {
  /** The channel's id. */
  readonly channel: number;
  readonly delayed: number;
  readonly sequence: number;
  /** The row's id in `records`, or its negated id in `stored`. */
  readonly record: number;
}

export interface SkippedStep {
  readonly failure: string;
}

/** On sound data our statements never break a constraint or meet bad JSON, so those errors mean damage too. */
export function isDamage(error: unknown): boolean {
  return /corrupt|malformed|constraint failed|JSON/.test(String(error));
}

export function unlessDamaged<T>(work: () => T, otherwise: T): T {
  try {
    return work();
  } catch (error) {
    if (isDamage(error)) return otherwise;
    throw error;
  }
}

/** Where to look for unreadable messages. */
export interface Suspect {
  readonly pattern: DurablePattern;
  readonly channel: string;
  /** The sequence to start after. */
  readonly after?: number;
  /** Search only about the first `SLICE_ROWS` messages. */
  readonly isBrief?: boolean;
}

/** What the attempts at one commit have learned. */
export class DamageControl {
  /** The messages to set aside, keyed by channel and record. */
  readonly unreadable = new Map<string, Unreadable>();
  readonly findings = new Set<string>();
  readonly #find: (suspect: Suspect) => Unreadable[];
  readonly #skipped = new Map<unknown, SkippedStep>();
  /** The step that has failed in the present attempt. */
  #failed: { readonly suspect: Suspect | undefined } | undefined;

  constructor(find: (suspect: Suspect) => Unreadable[]) {
    this.#find = find;
  }

  /** Runs `work`, unless damage made an earlier attempt skip `step`. `step` is any value that identifies the work. */
  guard<T>(step: unknown, work: () => T, suspect?: Suspect): T | SkippedStep {
    try {
      return this.#skipped.get(step) ?? work();
    } catch (error) {
      // Guards can nest, and only the innermost records the failure.
      if (!isDamage(error) || this.#failed) throw error;
      const failure = (error as Error).message;
      this.#failed = { suspect };
      this.findings.add(failure);
      if (!(suspect && this.search(suspect))) this.#skipped.set(step, { failure });
      throw error;
    }
  }

  /** Call after a failed attempt is rolled back. Returns true if a guard caught damage, so a retry can avoid it. */
  mayTryAgain(): boolean {
    const failed = this.#failed;
    this.#failed = undefined;
    // Search again: the search inside the transaction could not see entries that the transaction had deleted.
    if (failed?.suspect) this.search(failed.suspect);
    return failed !== undefined;
  }

  /** Looks for unreadable messages. Returns true if it found any that were not yet known. */
  search(suspect: Suspect): boolean {
    const known = this.unreadable.size;
    for (const message of this.#find(suspect)) this.unreadable.set(`${message.channel} ${message.record}`, message);
    return this.unreadable.size > known;
  }
}
