import type { Message } from "../../broker/message.ts";
import { SharedEvent } from "./shared-events.ts";

/** What has left a run still takes a place in it, so a run must end. */
const MAX_LENGTH = 4096;

/** The subscription that an event is for. */
export interface EventSource {
  encode(message: Message): void;
  noteDropped(): void;
}

/** Events that have their place in an outbox and are not encoded yet, so that all who wait for one share it. */
export class UnencodedEvents {
  /** A source stands before its events. */
  readonly #items: (SharedEvent | EventSource | undefined)[] = [];
  #next = 0;
  #firstSource: EventSource | undefined;
  #lastSource: EventSource | undefined;

  get isFull(): boolean {
    return this.#items.length >= MAX_LENGTH;
  }

  get isEmpty(): boolean {
    return this.#next === this.#items.length;
  }

  add(event: SharedEvent, source: EventSource): void {
    if (source !== this.#lastSource) this.#items.push(source);
    this.#lastSource = source;
    this.#items.push(event);
  }

  /** Takes the first event out, and hands it to `use`. */
  shift(use: (event: SharedEvent, source: EventSource) => void): void {
    const items = this.#items;
    if (!(items[this.#next] instanceof SharedEvent)) this.#firstSource = items[this.#next++] as EventSource;
    const event = items[this.#next] as SharedEvent;
    items[this.#next++] = undefined;
    use(event, this.#firstSource as EventSource);
  }
}
