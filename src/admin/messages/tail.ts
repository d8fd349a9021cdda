import { Buffer } from "node:buffer";
import type { EventReceiver } from "../../broker/broker.ts";
import type { Cancel, Clock } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import { matcherOf } from "../../broker/management/search.ts";
import type { Message } from "../../broker/message.ts";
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

type TailUpdate = Shape<typeof TailLine>;

/** A sample of a topic's events. The events that exceed its limits are counted as skipped. */
export class Tail implements EventReceiver {
  readonly #clock: Clock;
  readonly #matches: ReturnType<typeof matcherOf> | undefined;
  readonly #waiting: TailUpdate[] = [{ type: "live" }];
  #news = defer();
  #cancelTick: Cancel | undefined;
  #room = { events: MAX_SHOWN, bytes: MAX_SEARCHED_BYTES };
  #skipped = 0;
  #seconds = 0;
  #isOver = false;

  constructor(clock: Clock, search: string | undefined) {
    this.#clock = clock;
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
    this.#cancelTick?.();
  }

  /** The updates as JSON lines. All that are waiting go in one chunk. */
  async *lines(): AsyncIterable<Uint8Array> {
    while (this.#waiting.length > 0 || !this.#isOver) {
      if (this.#waiting.length === 0) await this.#news.promise;
      this.#news = defer();
      const updates = this.#waiting.splice(0);
      yield Buffer.from(updates.map((update) => `${JSON.stringify(update)}\n`).join(""));
    }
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
    if (++this.#seconds >= LIFE_SECONDS) this.end(`A tail lasts ${LIFE_SECONDS / 60} minutes`);
    else if (this.#seconds % SIGN_OF_LIFE_SECONDS === 0) this.#say({ type: "live" });
  }
}
