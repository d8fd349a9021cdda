import type { SharedEvent, SharedEvents } from "./shared-events.ts";

/** What one more place in a list costs. */
const REFERENCE_BYTES = 16;

/** A connection's memory besides its input and its encoded output. */
export class SessionMemory {
  /** What it alone holds, such as its requests in flight. */
  privateBytes = 0;
  /** The events that wait for it, which others may share. */
  eventBytes = 0;
  readonly #events: SharedEvents;
  readonly #onChange: () => void;

  constructor(events: SharedEvents, onChange: () => void) {
    this.#events = events;
    this.#onChange = onChange;
  }

  add(bytes: number): void {
    this.privateBytes += bytes;
    this.#onChange();
  }

  keep(event: SharedEvent): void {
    this.#events.hold(event);
    this.eventBytes += event.frameBytes;
    this.add(REFERENCE_BYTES);
  }

  release(event: SharedEvent): void {
    this.#events.release(event);
    this.eventBytes -= event.frameBytes;
    this.add(-REFERENCE_BYTES);
  }
}
