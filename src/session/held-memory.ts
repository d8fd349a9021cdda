import type { KeptEvent, KeptEvents } from "./kept-events.ts";

/** What one more place in a list costs. */
const REFERENCE_BYTES = 16;

/** A connection's memory besides its input and its encoded output. */
export class HeldMemory {
  /** What it alone holds, such as its requests in flight. */
  privateBytes = 0;
  /** The events that wait for it, which others may share. */
  eventBytes = 0;
  readonly #events: KeptEvents;
  readonly #onChange: () => void;

  constructor(events: KeptEvents, onChange: () => void) {
    this.#events = events;
    this.#onChange = onChange;
  }

  add(bytes: number): void {
    this.privateBytes += bytes;
    this.#onChange();
  }

  keep(event: KeptEvent): void {
    this.#events.hold(event);
    this.eventBytes += event.frameBytes;
    this.add(REFERENCE_BYTES);
  }

  release(event: KeptEvent): void {
    this.#events.release(event);
    this.eventBytes -= event.frameBytes;
    this.add(-REFERENCE_BYTES);
  }
}
