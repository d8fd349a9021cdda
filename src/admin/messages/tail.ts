import { Buffer } from "node:buffer";
import type { BrokerSubscription, EventReceiver } from "../../broker/broker.ts";
import type { Cancel, Clock } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import { excerptOf, matcherOf } from "../../broker/management/search.ts";
import type { Message } from "../../broker/message.ts";
import { pause } from "../../broker/primitives/timers.ts";
import { shownNameOf } from "../../broker/shown-name.ts";
import { isoTime } from "../http/envelope.ts";
import type { Shape, TailLine } from "../shapes/index.ts";
import { describeContent } from "./content.ts";

/** Limits for each second. Past either limit an event is only counted, which costs its publisher next to nothing. */
const MAX_SHOWN = 100;
const MAX_SEARCHED_BYTES = 2 * 1024 * 1024;
/** What searching an event costs besides its bytes. */
const SEARCH_COST = 1024;
const MAX_BODY_BYTES = 4096;
const SEARCHED_BODY_BYTES = 64 * 1024;
const MAX_WAITING = 2 * MAX_SHOWN;
const LIFE_SECONDS = 600;
const SIGN_OF_LIFE_SECONDS = 2;
/** How long a poll gathers lines, and how long a polled tail may go unread. */
const POLL_MS = 200;
const UNREAD_MS = 5000;

type TailUpdate = Shape<typeof TailLine>;

interface TailHooks {
  subscribe(receiver: EventReceiver): BrokerSubscription;
  /** Asked every second, since the reader's login or role may end. */
  isAllowed(): boolean;
  onStop(): void;
}

/** A sample of a topic's events. The events that exceed its limits are counted as skipped. */
export class Tail implements EventReceiver {
  /** Rejects, and stops the tail, if the back end refuses the subscription. */
  readonly live: Promise<void> | undefined;
  readonly #clock: Clock;
  readonly #hooks: TailHooks;
  readonly #subscription: BrokerSubscription;
  readonly #search: string | undefined;
  readonly #matches: ReturnType<typeof matcherOf> | undefined;
  readonly #waiting: TailUpdate[] = [{ type: "live" }];
  #news = defer();
  #cancelTick: Cancel | undefined;
  #room = { events: MAX_SHOWN, bytes: MAX_SEARCHED_BYTES };
  #skipped = 0;
  #seconds = 0;
  #isOver = false;
  #readBy = Number.POSITIVE_INFINITY;

  constructor(clock: Clock, search: string | undefined, hooks: TailHooks) {
    this.#clock = clock;
    this.#hooks = hooks;
    this.#search = search;
    this.#subscription = hooks.subscribe(this);
    this.live = this.#subscription.live?.catch((error: unknown) => {
      this.stop();
      throw error;
    });
    this.#matches = search ? matcherOf({ search }) : undefined;
    this.#cancelTick = clock.after(1000, () => this.#tick());
  }

  /** Always returns false, so that the broker does not count a tail's look at an event as a delivery. */
  deliver(message: Message): boolean {
    const room = this.#room;
    if (room.events === 0 || room.bytes <= 0 || this.#waiting.length >= MAX_WAITING) this.#skipped++;
    else if (this.#wants(message)) {
      room.events--;
      const timestamp = isoTime(this.#clock.now());
      this.#say({
        type: "event",
        channel: shownNameOf(message.channel),
        timestamp,
        ...describeContent(message, MAX_BODY_BYTES),
        excerpt: this.#search && excerptOf(message.body.subarray(0, SEARCHED_BODY_BYTES), this.#search),
      });
    }
    return false;
  }

  fail({ message }: BrokerError): void {
    this.end(message);
  }

  end(reason: string): void {
    this.#reportSkipped();
    this.#say({ type: "end", reason });
    this.#isOver = true;
  }

  /** Frees the tail, once its reader has had the last line or has left. */
  readonly stop = (): void => {
    this.end("It was stopped");
    this.#cancelTick?.();
    this.#subscription.close();
    this.#hooks.onStop();
  };

  /** The lines that wait, or come within a moment. A reader that gives up on the answer has left. */
  async poll(signal: AbortSignal): Promise<string> {
    this.#readBy = this.#clock.elapsed() + UNREAD_MS;
    await pause(this.#clock, POLL_MS);
    const text = this.#take();
    if (signal.aborted || this.#isOver) this.stop();
    return text;
  }

  /** The updates as JSON lines. All that are waiting go in one chunk. */
  async *lines(): AsyncIterable<Uint8Array> {
    while (this.#waiting.length > 0 || !this.#isOver) {
      if (this.#waiting.length === 0) await this.#news.promise;
      this.#news = defer();
      yield Buffer.from(this.#take());
    }
  }

  #take(): string {
    return this.#waiting
      .splice(0)
      .map((update) => `${JSON.stringify(update)}\n`)
      .join("");
  }

  #wants(event: Message): boolean {
    const body = event.body.subarray(0, SEARCHED_BODY_BYTES);
    this.#room.bytes -=
      SEARCH_COST + event.tags.bytes.length + event.metadata.length + (this.#matches ? body.length : 0);
    return this.#matches?.({ message: { ...event, body, sequence: 0, timestamp: 0 } }) ?? true;
  }

  #say(line: TailUpdate): void {
    if (!this.#isOver) this.#waiting.push(line);
    this.#news.resolve();
  }

  #reportSkipped(): void {
    if (this.#skipped > 0) this.#say({ type: "skipped", count: this.#skipped });
    this.#skipped = 0;
  }

  #tick(): void {
    this.#cancelTick = this.#clock.after(1000, () => this.#tick());
    this.#room = { events: MAX_SHOWN, bytes: MAX_SEARCHED_BYTES };
    this.#reportSkipped();
    if (this.#clock.elapsed() > this.#readBy) this.stop();
    else if (!this.#hooks.isAllowed()) this.end("Your login or your role has ended");
    else if (++this.#seconds >= LIFE_SECONDS) this.end(`A tail lasts ${LIFE_SECONDS / 60} minutes`);
    else if (this.#seconds % SIGN_OF_LIFE_SECONDS === 0) this.#say({ type: "live" });
  }
}
