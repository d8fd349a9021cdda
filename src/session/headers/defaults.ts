import type { Clock } from "../../broker/clock.ts";
import { DEFAULT_PRIORITY } from "../../broker/message.ts";
import type { RawFrame } from "../../codec/parser/raw-frame.ts";

const utf8 = new TextEncoder();

/** Supplies `expires`, `priority` and `timestamp` where a SEND lacks them, as ActiveMQ does. */
export class DefaultHeaders {
  readonly #clock: Clock;
  #date = 0;
  /** The encoded lines for the current millisecond, indexed by a bit mask of the missing headers. */
  #lines: (Uint8Array | undefined)[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  missingFrom(frame: RawFrame): Uint8Array {
    const date = this.#clock.now();
    if (date !== this.#date) [this.#date, this.#lines] = [date, []];
    const missing =
      (frame.find("expires") ? 0 : 1) | (frame.find("priority") ? 0 : 2) | (frame.find("timestamp") ? 0 : 4);
    this.#lines[missing] ??= utf8.encode(
      ["expires:0\n", `priority:${DEFAULT_PRIORITY}\n`, `timestamp:${date}\n`]
        .filter((_, bit) => missing & (1 << bit))
        .join(""),
    );
    return this.#lines[missing];
  }
}
