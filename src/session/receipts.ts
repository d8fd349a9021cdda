// A RECEIPT promises that its frame and all earlier frames have taken effect. So a connection's work in flight is kept
// as a line of steps. Each step waits for one confirmation from the back end, and only the front step writes receipts.

import type { InFlight } from "../broker/broker.ts";
import type { Confirmation } from "../broker/confirmation.ts";
import { BrokerError } from "../broker/errors.ts";
import type { PendingReceipt } from "./output/pending-receipt.ts";
import type { Session } from "./session.ts";

/** What a failed confirmation does to the connection, from the mildest to the worst. */
export const FailureImpact = {
  /** Nothing. If putting a delivery back fails, the back end redelivers the message anyway. */
  putBack: 0,
  /** For an ACK or NACK: an ERROR if a RECEIPT is waiting. Otherwise the message is simply redelivered. */
  settlement: 1,
  /** An ERROR, for this and for `subscription`. The two differ only in the metric that counts the failure. */
  message: 2,
  subscription: 3,
} as const;
export type FailureImpact = (typeof FailureImpact)[keyof typeof FailureImpact];

/** Roughly what keeping one frame's bookkeeping costs. */
const FRAME_OVERHEAD_BYTES = 256;

type Callback = () => void;

/** What a command handler returns: the confirmations that its frame's RECEIPT waits for, and what to do afterwards. */
export interface Effect {
  readonly confirmations: readonly Confirmation[];
  readonly impact: FailureImpact;
  /** The memory that the back end holds until each confirmation. */
  readonly bytes?: number;
  readonly afterReceipt?: Callback | undefined;
  /** True if the frame may yet be refused or overtaken, so that later frames must wait for its confirmation. */
  readonly pausesReading?: boolean;
  /** The frame's RECEIPT is withheld until the transaction's COMMIT, whose effect lists it in `earlierReceipts`. */
  readonly keepsReceipt?: boolean;
  readonly earlierReceipts?: readonly string[];
  /** For a COMMIT: how many SENDs take effect with it. */
  readonly sends?: number;
}

/** The metrics' counts of one operation. */
type Outcomes = Record<"success" | "error", number>;

/** The effect of a frame that has sent messages. `origin` marks the events among them, if the frame wants a RECEIPT. */
export function effectOf(inFlight: InFlight | undefined, origin: PendingReceipt | undefined): Effect {
  return {
    confirmations: [inFlight?.confirmation],
    impact: FailureImpact.message,
    bytes: inFlight?.bytes,
    pausesReading: inFlight?.pausesSender,
    afterReceipt: origin && (() => origin.written()),
  };
}

interface PendingConfirmation {
  readonly confirmation: Promise<void>;
  impact: FailureImpact;
  outcome: "waiting" | "confirmed" | "failed";
  error: unknown;
  bytes: number;
  /** The ids of the receipts to write and the actions to run, in order, once this step and all before it have ended. */
  readonly followers: (string | Callback)[];
  /** For each frame that waits for this step: where to count its outcome. */
  readonly counted: Outcomes[];
}

export class Receipts {
  /** Memory held by work that is not confirmed yet. */
  unconfirmedBytes = 0;
  /**
   * True once the back end has refused a frame. The ERROR must wait for earlier receipts, and reading pauses meanwhile:
   * the refused message may yet arrive, so no later message may be sent.
   */
  hasRefusal = false;
  readonly #session: Session;
  readonly #steps: PendingConfirmation[] = [];
  /** The error of an ACK or NACK that failed while no RECEIPT was waiting. It concerns the next RECEIPT. */
  #failedSettlement: BrokerError | undefined;
  #isEnded = false;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Puts a handled frame in line, with its receipt if it asked for one. */
  add(effect: Effect | undefined, receiptId?: string, isDisconnect = false): void {
    if (effect)
      for (const each of effect.confirmations) if (each) this.#waitFor(each, effect.impact, effect.bytes ?? 0);
    if (effect?.earlierReceipts) for (const id of effect.earlierReceipts) this.add(undefined, id);
    if (receiptId !== undefined && !effect?.keepsReceipt) {
      if (this.#failedSettlement) this.#waitForRetry(this.#failedSettlement, isDisconnect);
      this.#follow(receiptId);
    }
    if (effect?.afterReceipt) this.#follow(effect.afterReceipt);
  }

  /** Counts the frame that was added last. One that the back end may yet refuse is counted once that is known. */
  count(outcomes: Outcomes, effect: Effect | undefined): void {
    const step = effect?.confirmations.some(Boolean) ? this.#steps[this.#steps.length - 1] : undefined;
    if (step?.outcome === "waiting") step.counted.push(outcomes);
    else outcomes[step?.outcome === "failed" ? "error" : "success"]++;
  }

  /** Runs `action` once all work so far is over and every receipt asked for is written. */
  afterwards(action: Callback): void {
    this.#follow(action);
  }

  /** Call before the connection's last frame is written. No RECEIPT is written afterwards. */
  end(): void {
    this.#isEnded = true;
  }

  #waitFor(confirmation: Promise<void>, impact: FailureImpact, bytes: number): void {
    let step = this.#steps[this.#steps.length - 1];
    if (step?.confirmation !== confirmation) step = this.#addStep(confirmation);
    if (impact > step.impact) step.impact = impact;
    this.#charge(step, bytes);
  }

  /**
   * If the back end is retrying the failed settlement, the next RECEIPT waits for the retry. A settlement that is lost
   * for good is passed over like a late ACK, so that the connection outlives an outage. Only DISCONNECT's RECEIPT,
   * which vouches for the whole session, then gives way to an ERROR.
   */
  #waitForRetry(failure: BrokerError, isDisconnect: boolean): void {
    if (!failure.retry && !isDisconnect) return;
    this.#failedSettlement = undefined;
    this.#waitFor(failure.retry ?? Promise.reject(failure), FailureImpact.settlement, 0);
  }

  #follow(follower: string | Callback): void {
    const step = this.#steps[this.#steps.length - 1];
    if (!step) {
      this.#emit(follower);
      return;
    }
    step.followers.push(follower);
    this.#charge(step, follower.length);
  }

  #emit(follower: string | Callback): void {
    if (typeof follower !== "string") follower();
    else if (!this.#isEnded) this.#session.writeReceipt(follower);
  }

  #charge(step: PendingConfirmation, bytes: number): void {
    step.bytes += bytes + FRAME_OVERHEAD_BYTES;
    this.unconfirmedBytes += bytes + FRAME_OVERHEAD_BYTES;
  }

  #addStep(confirmation: Promise<void>): PendingConfirmation {
    const step: PendingConfirmation = {
      confirmation,
      impact: FailureImpact.putBack,
      outcome: "waiting",
      error: undefined,
      bytes: 0,
      followers: [],
      counted: [],
    };
    this.#steps.push(step);
    confirmation.then(
      () => this.#noteOutcome(step, "confirmed", undefined),
      (error: unknown) => this.#noteOutcome(step, "failed", error),
    );
    return step;
  }

  #noteOutcome(ended: PendingConfirmation, outcome: PendingConfirmation["outcome"], error: unknown): void {
    ended.outcome = outcome;
    ended.error = error;
    for (const outcomes of ended.counted) outcomes[outcome === "failed" ? "error" : "success"]++;
    if (outcome === "failed" && ended.impact >= FailureImpact.message) this.hasRefusal = true;
    for (let step = this.#steps[0]; step && step.outcome !== "waiting"; step = this.#steps[0]) {
      if (step.outcome === "failed" && !this.#isEnded) this.#judgeFailure(step);
      // An action may add followers. The step stays in line during this loop, so that those run after the present ones.
      for (const follower of step.followers) this.#emit(follower);
      this.#steps.shift();
      this.unconfirmedBytes -= step.bytes;
    }
    this.#session.confirmationsChanged();
  }

  #judgeFailure(step: PendingConfirmation): void {
    const receiptIn = ({ followers }: PendingConfirmation): string | undefined =>
      followers.find((follower) => typeof follower === "string");
    if (step.impact === FailureImpact.putBack) return;
    if (step.impact === FailureImpact.settlement && !this.#steps.some((each) => receiptIn(each) !== undefined)) {
      if (step.error instanceof BrokerError) this.#failedSettlement = step.error;
      return;
    }
    this.#isEnded = true;
    this.#session.confirmationFailed(step.error, step.impact, receiptIn(step));
  }
}
