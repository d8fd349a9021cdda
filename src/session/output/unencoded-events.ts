import type { AtMostOnceSubscription } from "../subscriptions/at-most-once.ts";
import { SharedEvent } from "./shared-events.ts";

/** Sent events keep their slots until the whole array is dropped, so its length is capped. */
const MAX_LENGTH = 4096;

/** A run of events that wait in an outbox. They are not encoded yet, so that connections can share one copy of each. */
export class UnencodedEvents {
  /** Events, each belonging to the last subscription before it in the array. That saves a slot for each event. */
  readonly #items: (SharedEvent | AtMostOnceSubscription | undefined)[] = [];
  #next = 0;
  #firstSource: AtMostOnceSubscription | undefined;
  #lastSource: AtMostOnceSubscription | undefined;

  get isFull(): boolean {
    return this.#items.length >= MAX_LENGTH;
  }

  get isEmpty(): boolean {
    return this.#next === this.#items.length;
  }

  add(event: SharedEvent, source: AtMostOnceSubscription): void {
    if (source !== this.#lastSource) this.#items.push(source);
    this.#lastSource = source;
    this.#items.push(event);
  }

  /** Takes the first event out, and hands it to `use`. */
  shift(use: (event: SharedEvent, source: AtMostOnceSubscription) => void): void {
    const items = this.#items;
    if (!(items[this.#next] instanceof SharedEvent)) this.#firstSource = items[this.#next++] as AtMostOnceSubscription;
    const event = items[this.#next] as SharedEvent;
    items[this.#next++] = undefined;
    use(event, this.#firstSource as AtMostOnceSubscription);
  }
}
