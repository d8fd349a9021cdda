// Delays, lives and de-duplication windows are durations, but they must outlast a restart. So the broker keeps them in
// steady time: Unix milliseconds less all the jumps of the system's date that it has seen.
import type { Cancel, Clock } from "../broker/clock.ts";
import type { LogWriter } from "../broker/log.ts";
import type { QueuePolicy } from "../broker/message.ts";
import { type ClockRecord, JUMP_MS, type SavedClock } from "./storage/storage.ts";

/** For this long at most, retention does not believe a date that has leapt ahead. */
const LONGEST_DOUBT_MS = 24 * 3_600_000;
/** A stop cannot be told from a jump. One that is this part of the retention is doubted. */
const DOUBTED_STOP = 1 / 10;
const JUMPED_AHEAD = "The clock has jumped ahead";
const JUMPED_BACK = "The clock has jumped back";

export class SteadyClock implements Clock {
  onJump: (() => void) | undefined;
  readonly #clock: Clock;
  readonly #log: LogWriter;
  readonly #retentionMs: number;
  /** The date less steady time. */
  #offset = 0;
  /** How much of the date is in doubt, and until when. */
  #leapMs = 0;
  #doubtedUntil = 0;
  /** How far the date has been set back and not forward again. It may be slow by that much. */
  #behindMs = 0;
  #date: number;
  /** The date was read between these two. */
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

  /** Store messages from before this date have had their time. */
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

  /** The system's date, which names moments. */
  date(): number {
    const [from, date, by] = [this.#clock.elapsed(), this.#clock.now(), this.#clock.elapsed()];
    const passed = date - this.#date;
    // A process that is suspended between two readings must not see a jump.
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

  /** A sender's dates, in steady time. */
  steadyPolicy(policy: QueuePolicy): QueuePolicy {
    return this.#shifted(policy, -1);
  }

  /** A kept message, with its times as dates again. */
  dated<T extends { readonly policy: QueuePolicy }>(message: T): T {
    const policy = this.#shifted(message.policy, 1);
    return policy === message.policy ? message : { ...message, policy };
  }

  #shifted(policy: QueuePolicy, direction: 1 | -1): QueuePolicy {
    const { deliverAt, expiresAt } = policy;
    if ((deliverAt ?? expiresAt) === undefined) return policy;
    this.date();
    const shifted = { ...policy };
    // To the disk, 0 is no time at all.
    const shift = (time: number): number => Math.max(time + direction * this.#offset, 1);
    if (deliverAt !== undefined) shifted.deliverAt = shift(deliverAt);
    if (expiresAt !== undefined) shifted.expiresAt = shift(expiresAt);
    return shifted;
  }

  /** On data whose times are all plain dates. */
  #begin(stoppedMs: number): void {
    this.#behindMs = stoppedMs < -JUMP_MS ? -stoppedMs : 0;
    if (this.#behindMs > 0) this.#warn(JUMPED_BACK, stoppedMs);
    else this.#stopped(stoppedMs);
  }

  #resume({ date, offset, leapMs, doubtMs, behindMs }: ClockRecord): void {
    const passedMs = this.#date - date;
    // A stop that makes up for all that the date was set back is taken to have mended it.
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

  /** A leap is doubted for as long as it is far, up to a limit. A step back undoes one. */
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
