import type { SubscriptionStatus } from "../../broker/management/connections.ts";
import type { Message } from "../../broker/message.ts";
import { Subscription } from "./subscription.ts";

/** How many of a connection's events may wait for a RECEIPT. Events that wait for a slow reader have other limits. */
const MAX_HELD_EVENTS = 50_000;

/** For events and requests, which the back end does not keep. A slow reader loses them, and never holds up a sender. */
export abstract class AtMostOnceSubscription extends Subscription {
  override readonly hasEvents = true;
  /** The events that this subscription has added since the outbox last had room. */
  #addedWithoutRoom = 0;
  #dropped = 0;

  /** The outbox calls this when the event's turn to be written has come. */
  abstract encode(message: Message): void;

  noteDropped(): void {
    const { traffic, counters, services, client } = this.context;
    this.#dropped++;
    traffic.dropped++;
    counters.droppedEvents++;
    counters.operations.deliver.error++;
    services.telemetry.warn("losing events", client, this.destination.text);
    if (this.#dropped === 1) this.context.reader.noteHabit("dropped events");
  }

  override status(): SubscriptionStatus {
    return { ...super.status(), dropped: this.#dropped };
  }

  /** Takes a place in the outbox for one event. If there is none, counts the event as dropped and returns false. */
  protected reservePlace(): boolean {
    const { services, outbox } = this.context;
    this.#addedWithoutRoom = outbox.hasRoomFor(this) ? 0 : this.#addedWithoutRoom + 1;
    const holdsTooMany = outbox.heldEvents >= MAX_HELD_EVENTS && this.receipt?.isWritten === false;
    if (this.#addedWithoutRoom <= services.settings.subBuffSize && !holdsTooMany) return true;
    this.noteDropped();
    return false;
  }

  protected pass(message: Message): void {
    const { outbox } = this.context;
    if (this.receipt?.isWritten === false) outbox.holdEvent(message, this, this.receipt);
    else outbox.addEvent(message, this);
  }
}
