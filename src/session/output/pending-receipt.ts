import type { Outbox } from "./outbox.ts";

/**
 * A RECEIPT that must reach the client before certain messages do: a SUBSCRIBE's before the subscription's messages, and
 * a SEND's before the sender gets its own event. In the second case, this object is the event's `origin`.
 */
export class PendingReceipt {
  readonly outbox: Outbox;
  isWritten = false;

  constructor(outbox: Outbox) {
    this.outbox = outbox;
  }

  written(): void {
    this.isWritten = true;
    this.outbox.releaseEvents(this);
  }
}
