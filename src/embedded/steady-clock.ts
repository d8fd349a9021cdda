// Delays, times to live and de-duplication windows must survive a restart, but must not move when the system's date is
// set. So the broker keeps them in steady time: Unix milliseconds minus all the jumps of the date that it has seen.
import type { Cancel, Clock } from "../broker/clock.ts";
import type { LogWriter } from "../broker/log.ts";
import type { QueuePolicy } from "../broker/message.ts";
import { type ClockRecord, JUMP_MS, type SavedClock } from "./storage/storage.ts";

/** After the date jumps ahead, retention ignores ("doubts") the jump for at most this long. */
const LONGEST_DOUBT_MS = 24 * 3_600_000;
/** A stop looks the same as a jump ahead, so a stop of at least this fraction of the retention is doubted too. */
const DOUBTED_STOP = 1 / 10;
const JUMPED_AHEAD = "The clock has jumped ahead";
const JUMPED_BACK = "The clock has jumped back";

export class SteadyClock implements Clock {
  onJump: (() => void) | undefined;
  readonly #clock: Clock;
  readonly #log: LogWriter;
  readonly #retentionMs: number;
  /** The date minus steady time. */
  #offset = 0;
  /** The jump ahead that retention is ignoring, and the elapsed time at which it stops doing so. */
  #leapMs = 0;
  #doubtedUntil = 0;
  /** How far the date has been set back and not forward again. The date may be slow by that much. */
  #behindMs = 0;
  #date: number;
  /** The elapsed times just before and just after `#date` was read. */
  #readFrom: number;
  #readBy: number;

  /** `saved` is how the clock stood when the data was last in use. */
  constructor(clock: Clock, log: LogWriter, retentionMs: number, saved: SavedClock | undefined) {
    this.#clock = clock;
    this.#log = log;
    this.#retentionMs = retentionMs;
    this.#readFrom = clock.elapsed();
    this.#date = clock.now();
    this.#readBy = clock.elapsed();
    if (saved && "offset" in saved) this.#resume(saved);
    else if (saved) this.#begin(this.#date - saved.date);
  }

  get record(): ClockRecord {
    const date = this.date();
    const doubtMs = Math.max(this.#doubtedUntil - this.#readBy, 0);
    return { date, offset: this.#offset, leapMs: this.#doubtedMs, doubtMs, behindMs: this.#behindMs };
  }

  /** Store messages from before this date are past retention. */
  get retainedFrom(): number {
    const { date, leapMs } = this.record;
    return Math.max(date - leapMs - this.#retentionMs, 0);
  }

  get moment(): { readonly now: number; readonly date: number } {
    const date = this.date();
    return { now: date - this.#offset, date };
  }

  now(): number {
    return this.date() - this.#offset;
  }

  /** The system's date. Reading it also detects a jump since the last reading. */
  date(): number {
    const [from, date, by] = [this.#clock.elapsed(), this.#clock.now(), this.#clock.elapsed()];
    const passed = date - this.#date;
    // The process may be suspended between the readings, so only a change outside the elapsed bounds is a jump.
    const jump = passed - Math.min(Math.max(passed, from - this.#readBy), by - this.#readFrom);
    [this.#readFrom, this.#date, this.#readBy] = [from, date, by];
    if (Math.abs(jump) > JUMP_MS) this.#jumped(Math.round(jump));
    return date;
  }

  elapsed(): number {
    return this.#clock.elapsed();
  }

  after(delayMs: number, action: () => void): Cancel {
    return this.#clock.after(delayMs, action);
  }

  /** Converts the dates in a sender's policy to steady time. */
  steadyPolicy(policy: QueuePolicy): QueuePolicy {
    return this.#shifted(policy, -1);
  }

  /** Converts the times in a stored message's policy from steady time back to dates. */
  dated<T extends { readonly policy: QueuePolicy }>(message: T): T {
    const policy = this.#shifted(message.policy, 1);
    return policy === message.policy ? message : { ...message, policy };
  }

  #shifted(policy: QueuePolicy, direction: 1 | -1): QueuePolicy {
    const { deliverAt, expiresAt } = policy;
    if ((deliverAt ?? expiresAt) === undefined) return policy;
    this.date();
    const shifted = { ...policy };
    // Storage reads a time of 0 as absent, so the least is 1.
    const shift = (time: number): number => Math.max(time + direction * this.#offset, 1);
    if (deliverAt !== undefined) shifted.deliverAt = shift(deliverAt);
    if (expiresAt !== undefined) shifted.expiresAt = shift(expiresAt);
    return shifted;
  }

  /** Starts on data with no saved clock, whose times are all plain dates. */
  #begin(stoppedMs: number): void {
    this.#behindMs = stoppedMs < -JUMP_MS ? -stoppedMs : 0;
    if (this.#behindMs > 0) this.#warn(JUMPED_BACK, stoppedMs);
    else this.#stopped(stoppedMs);
  }

  #resume({ date, offset, leapMs, doubtMs, behindMs }: ClockRecord): void {
    const passedMs = this.#date - date;
    // If the date advanced during the stop by at least as much as it had been set back, assume that it was corrected.
    const jumpMs = passedMs < -JUMP_MS ? passedMs : passedMs >= behindMs - JUMP_MS ? behindMs : 0;
    const stoppedMs = Math.max(passedMs - jumpMs, 0);
    this.#offset = offset;
    this.#leapMs = leapMs;
    this.#doubtedUntil = this.#readBy + doubtMs - stoppedMs;
    this.#behindMs = behindMs;
    if (jumpMs !== 0) this.#jumped(jumpMs);
    this.#stopped(stoppedMs);
  }

  #stopped(forMs: number): void {
    if (forMs < this.#retentionMs * DOUBTED_STOP) return;
    this.#doubt(forMs);
    this.#warn(`${JUMPED_AHEAD} since this data was last in use, or the server was stopped that long`, forMs);
  }

  #jumped(byMs: number): void {
    this.#offset += byMs;
    this.#behindMs = Math.max(this.#behindMs - byMs - (byMs < 0 ? this.#doubtedMs : 0), 0);
    this.#doubt(byMs);
    this.#warn(byMs > 0 ? JUMPED_AHEAD : JUMPED_BACK, byMs);
    this.onJump?.();
  }

  get #doubtedMs(): number {
    return this.#doubtedUntil > this.#readBy ? this.#leapMs : 0;
  }

  /**
   * After the date jumps ahead, retention waits for as long as the jump, up to a limit, so that the operator can
   * correct the date. A jump back cancels as much of the jump ahead.
   */
  #doubt(byMs: number): void {
    this.#leapMs = Math.max(this.#doubtedMs + byMs, 0);
    const waitMs = Math.max(this.#doubtedUntil - this.#readBy, Math.min(byMs, LONGEST_DOUBT_MS));
    this.#doubtedUntil = this.#readBy + Math.min(waitMs, this.#leapMs);
  }

  #warn(message: string, byMs: number): void {
    const seconds = (ms: number): string => String(Math.round(ms / 1000));
    const waitMs = Math.max(this.#doubtedUntil - this.#readBy, 0);
    const date = new Date(this.#date).toISOString();
    this.#log.warn(message, { date, seconds: seconds(Math.abs(byMs)), retention_waits_seconds: seconds(waitMs) });
  }
}
