// A RECEIPT says that its frame and all before it have taken effect. So a connection's unconfirmed work is a line of
// steps, each waiting for one confirmation, and receipts leave only from the front of that line.

import type { InFlight } from "../broker/broker.ts";
import type { Confirmation } from "../broker/confirmation.ts";
import { BrokerError } from "../broker/errors.ts";
import type { PendingReceipt } from "./output/pending-receipt.ts";
import type { Session } from "./session.ts";

/** What it means for the connection when a confirmation fails, from least to most. */
export const FailureImpact = {
  /** Nothing: a delivery that could not be put back comes back by itself. */
  putBack: 0,
  /** An ERROR if a receipt depends on it. Otherwise the message just comes again. */
  settlement: 1,
  /** An ERROR. */
  message: 2,
  subscription: 3,
} as const;
export type FailureImpact = (typeof FailureImpact)[keyof typeof FailureImpact];

/** Roughly what keeping one frame's bookkeeping costs. */
const FRAME_OVERHEAD_BYTES = 256;

type Callback = () => void;

/** What a handler set going: what its frame's RECEIPT waits for, and what waits for that. */
export interface Effect {
  readonly confirmations: readonly Confirmation[];
  readonly impact: FailureImpact;
  /** The memory that the back end holds until each confirmation. */
  readonly bytes?: number;
  readonly afterReceipt?: Callback | undefined;
  /** The frame may yet be refused, or be overtaken by later frames, so those wait for its confirmation. */
  readonly pausesReading?: boolean;
  /** Its RECEIPT is not written now. A later effect has it among its `earlierReceipts`, which precede its own. */
  readonly keepsReceipt?: boolean;
  readonly earlierReceipts?: readonly string[];
}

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
  /** Receipt ids and actions, in order. */
  readonly followers: (string | Callback)[];
}

export class Receipts {
  /** Memory held by work that is not confirmed yet. */
  unconfirmedBytes = 0;
  /** An ERROR will follow the earlier receipts. The refused message may yet arrive, so no later one may be sent. */
  hasRefusal = false;
  readonly #session: Session;
  readonly #steps: PendingConfirmation[] = [];
  /** The failure of a settlement that no receipt was waiting for. */
  #failedSettlement: BrokerError | undefined;
  #isEnded = false;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Puts a handled frame in line, with its receipt if it asked for one. `isDisconnect` is for DISCONNECT. */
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

  /** Runs `action` once all work so far is over and every receipt asked for is written. */
  afterwards(action: Callback): void {
    this.#follow(action);
  }

  /** The connection's last frame has been written, and no RECEIPT may follow it. */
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
   * A receipt waits for a settlement that is being tried again. One that is lost for good counts as a late ACK, so that
   * the connection outlives an outage; only DISCONNECT's receipt, which vouches for the whole session, is refused.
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
    if (outcome === "failed" && ended.impact >= FailureImpact.message) this.hasRefusal = true;
    for (let step = this.#steps[0]; step && step.outcome !== "waiting"; step = this.#steps[0]) {
      if (step.outcome === "failed" && !this.#isEnded) this.#judgeFailure(step);
      // The step stays in line meanwhile, so that whatever an action adds comes after what is here.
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
