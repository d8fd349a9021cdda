import type { SharedEvent, SharedEvents } from "./shared-events.ts";

/** What a connection's reference to a shared event costs. */
const REFERENCE_BYTES = 16;

/** Counts a connection's memory for the budget, apart from its input and its encoded output. */
export class SessionMemory {
  /** Memory that only this connection holds, such as its subscriptions and its requests in flight. */
  privateBytes = 0;
  /** The size of the unencoded events that wait for this connection. Other connections may share those events. */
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
