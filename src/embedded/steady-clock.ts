// Delays, lives and de-duplication windows are durations, but they must outlast a restart. So the broker keeps them in
// steady time: Unix milliseconds less all the jumps of the system's date that it has seen.
import type { Cancel, Clock } from "../broker/clock.ts";
import type { QueuePolicy } from "../broker/message.ts";
import { type ClockRecord, JUMP_MS } from "./storage/storage.ts";
import type { StorageLog } from "./supervisor.ts";

/** For this long at most, retention does not believe a date that has leapt ahead. */
const LONGEST_DOUBT_MS = 24 * 3_600_000;
/** A stop cannot be told from a jump. One that is this part of the retention is doubted. */
const DOUBTED_STOP = 1 / 10;

export class SteadyClock implements Clock {
  onJump: (() => void) | undefined;
  readonly #clock: Clock;
  readonly #log: StorageLog;
  readonly #retentionMs: number;
  /** The date less steady time. */
  #offset = 0;
  /** How much of the date is in doubt, and until when. */
  #leapMs = 0;
  #doubtedUntil = 0;
  #date: number;
  /** The date was read between these two. */
  #readFrom: number;
  #readBy: number;

  /** `saved` is how the clock stood when the data was last in use. */
  constructor(clock: Clock, log: StorageLog, retentionMs: number, saved: ClockRecord | undefined) {
    this.#clock = clock;
    this.#log = log;
    this.#retentionMs = retentionMs;
    this.#readFrom = clock.elapsed();
    this.#date = clock.now();
    this.#readBy = clock.elapsed();
    if (saved) this.#resume(saved);
  }

  get record(): ClockRecord {
    const date = this.date();
    const doubtMs = Math.max(this.#doubtedUntil - this.#readBy, 0);
    return { date, offset: this.#offset, leapMs: doubtMs > 0 ? this.#leapMs : 0, doubtMs };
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

  #resume({ date, offset, leapMs, doubtMs }: ClockRecord): void {
    const stoppedMs = this.#date - date;
    this.#offset = offset;
    this.#leapMs = leapMs;
    this.#doubtedUntil = this.#readBy + doubtMs - Math.max(stoppedMs, 0);
    if (stoppedMs < -JUMP_MS) this.#jumped(stoppedMs);
    else if (stoppedMs >= this.#retentionMs * DOUBTED_STOP) {
      this.#doubt(stoppedMs);
      this.#warn(
        "The clock has jumped ahead since this data was last in use, or the server was stopped that long",
        stoppedMs,
      );
    }
  }

  #jumped(byMs: number): void {
    const doubted = this.#doubtedUntil > this.#readBy;
    const leapMs = Math.max((doubted ? this.#leapMs : 0) + byMs, 0);
    this.#offset += byMs;
    if (byMs > 0 || leapMs < this.#doubtedUntil - this.#readBy) this.#doubt(leapMs);
    else this.#leapMs = leapMs;
    this.#warn(`The clock has jumped ${byMs > 0 ? "ahead" : "back"}`, byMs);
    this.onJump?.();
  }

  #doubt(leapMs: number): void {
    this.#leapMs = leapMs;
    this.#doubtedUntil = this.#readBy + Math.min(leapMs, LONGEST_DOUBT_MS);
  }

  #warn(message: string, byMs: number): void {
    const seconds = (ms: number): string => String(Math.round(ms / 1000));
    const waitMs = Math.max(this.#doubtedUntil - this.#readBy, 0);
    const date = new Date(this.#date).toISOString();
    this.#log.warn(message, { date, seconds: seconds(Math.abs(byMs)), retention_waits_seconds: seconds(waitMs) });
  }
}
