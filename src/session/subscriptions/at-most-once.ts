import type { Confirmation } from "../../broker/confirmation.ts";
import type { SubscriptionStatus } from "../../broker/management/connections.ts";
import type { Message } from "../../broker/message.ts";
import type { ConnectedClient } from "../client.ts";
import type { SharedEvent } from "../output/shared-events.ts";
import type { EventSource } from "../output/unencoded-events.ts";
import { Subscription } from "./subscription.ts";

/** The bound while events wait for a RECEIPT rather than for a slow reader. */
const MAX_EVENTS_BEHIND_RECEIPT = 10_000;

/** The `origin` of an event whose SEND asked for a RECEIPT. The sender's own subscriptions deliver it only after that. */
export class PendingReceipt {
  readonly sender: ConnectedClient;
  isWritten = false;
  readonly waiting = new Set<Subscription>();

  constructor(sender: ConnectedClient) {
    this.sender = sender;
  }

  written(): void {
    this.isWritten = true;
    for (const subscription of this.waiting) subscription.resume();
  }
}

interface BackloggedEvent {
  readonly event: SharedEvent;
  readonly receipt: PendingReceipt | undefined;
}

/** For what the back end does not keep. A reader that falls too far behind loses it, and never holds up a sender. */
export abstract class AtMostOnceSubscription extends Subscription implements EventSource {
  override readonly hasEvents = true;
  /** Most subscriptions never have one. */
  #backlog: BackloggedEvent[] | undefined;
  #dropped = 0;

  abstract encode(message: Message): void;

  resume(): void {
    const { output, memory } = this.context;
    for (let next = this.#backlog?.[0]; next; next = this.#backlog?.[0]) {
      if (next.receipt?.isWritten === false || !this.canWrite()) return;
      this.#backlog?.shift();
      output.outbox.addEvent(next.event.message, this, next.event);
      memory.release(next.event);
    }
  }

  noteDropped(): void {
    const { output, services, client } = this.context;
    this.#dropped++;
    output.traffic.dropped++;
    output.counters.droppedEvents++;
    output.counters.operations.deliver.error++;
    services.telemetry.warn("losing events", client, this.destination.text);
    if (this.#dropped === 1) services.foreignFeatures.noteHabit(client, "dropped events");
  }

  override dropEvents(): void {
    for (let left = this.#empty(); left > 0; left--) this.noteDropped();
  }

  override status(): SubscriptionStatus {
    return { ...super.status(), dropped: this.#dropped };
  }

  override close(): Confirmation[] {
    this.#empty();
    return super.close();
  }

  /** Writes it, or keeps it until there is room and `receipt` is written. */
  protected pass(message: Message, receipt: PendingReceipt | undefined): void {
    const { services, output } = this.context;
    if (!this.#backlog?.length && !receipt && this.canWrite()) output.outbox.addEvent(message, this);
    else if (this.backlogIsFull()) this.noteDropped();
    else this.#keep(services.sharedEvents.of(message), receipt);
  }

  protected backlogIsFull(): boolean {
    const { services, output } = this.context;
    const length = this.#backlog?.length ?? 0;
    if (length < services.settings.subBuffSize) return false;
    return length >= MAX_EVENTS_BEHIND_RECEIPT || !output.outbox.hasRoomFor(this);
  }

  #keep(event: SharedEvent, receipt: PendingReceipt | undefined): void {
    this.#backlog ??= [];
    this.#backlog.push({ event, receipt });
    this.context.memory.keep(event);
    receipt?.waiting.add(this);
  }

  /** Says how many there were. */
  #empty(): number {
    const waiting = this.#backlog?.splice(0) ?? [];
    for (const { event } of waiting) this.context.memory.release(event);
    return waiting.length;
  }
}
