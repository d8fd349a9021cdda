import type { EventReceiver } from "../../broker/broker.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import { detached, type Message, sizeOf } from "../../broker/message.ts";
import type { ConnectedClient } from "../client.ts";
import { NO_HEADERS } from "../output/message-writer.ts";
import type { SubscriptionStatus } from "../status.ts";
import { type Subscriber, Subscription, type SubscriptionBasics } from "./subscription.ts";

/** The bound while events wait for a RECEIPT rather than for a slow reader. */
const MAX_EVENTS_BEHIND_RECEIPT = 10_000;

/** The `origin` of an event whose SEND asked for a RECEIPT. The sender's own subscriptions deliver it only after that. */
export class PendingReceipt {
  readonly sender: ConnectedClient;
  isWritten = false;
  readonly waiting: Subscription[] = [];

  constructor(sender: ConnectedClient) {
    this.sender = sender;
  }

  written(): void {
    this.isWritten = true;
    for (const subscription of this.waiting) subscription.resume();
  }
}

interface WaitingEvent {
  readonly message: Message;
  readonly receipt: PendingReceipt | undefined;
}

/** At most once: a reader that falls too far behind loses events, and never holds up a publisher. */
export class EventSubscription extends Subscription implements EventReceiver {
  /** Most subscriptions never have one. */
  #backlog: WaitingEvent[] | undefined;
  #dropped = 0;

  constructor(subscriber: Subscriber, basics: SubscriptionBasics, group: string) {
    super(subscriber, basics);
    this.attach(subscriber.services.broker.subscribeToEvents(basics.destination.channel, group, this));
  }

  deliver(message: Message): boolean {
    const { client, services } = this.subscriber;
    if (!client.principal.may("read", "events", message.channel)) return false;
    services.fanOut.bytes += sizeOf(message);
    const { origin } = message;
    const receipt = origin instanceof PendingReceipt && origin.sender === client ? origin : undefined;
    if (!this.#backlog?.length && !receipt && this.canWrite()) this.writer.write(message, NO_HEADERS);
    else if (this.#backlogIsFull()) this.#drop();
    else this.#keep(detached(message), receipt);
    return true;
  }

  resume(): void {
    for (let next = this.#backlog?.[0]; next; next = this.#backlog?.[0]) {
      if (next.receipt?.isWritten === false || !this.canWrite()) return;
      this.#backlog?.shift();
      this.writer.write(next.message, NO_HEADERS);
      this.subscriber.held.release(next.message);
    }
  }

  override status(): SubscriptionStatus {
    return { ...super.status(), dropped: this.#dropped };
  }

  override close(): Confirmation[] {
    for (const { message } of this.#backlog?.splice(0) ?? []) this.subscriber.held.release(message);
    return super.close();
  }

  #backlogIsFull(): boolean {
    const { held, services, output } = this.subscriber;
    const length = this.#backlog?.length ?? 0;
    if (held.overdrawn) return true;
    if (length < services.settings.subBuffSize) return false;
    return length >= MAX_EVENTS_BEHIND_RECEIPT || !output.outbox.hasRoom();
  }

  #drop(): void {
    const { output, services, client } = this.subscriber;
    this.#dropped++;
    output.traffic.dropped++;
    output.counters.droppedEvents++;
    output.counters.operations.deliver.error++;
    services.telemetry.warn("losing events", client, this.destination.text);
  }

  #keep(message: Message, receipt: PendingReceipt | undefined): void {
    this.#backlog ??= [];
    this.#backlog.push({ message, receipt });
    this.subscriber.held.keep(message);
    receipt?.waiting.push(this);
  }
}
