import type { PacedSubscription, StoreReceiver, StoreStart } from "../../broker/broker.ts";
import type { StoredMessage } from "../../broker/message.ts";
import type { SessionContext } from "../context.ts";
import { Subscription, type SubscriptionBasics } from "./subscription.ts";

/** Reads the events store. Delivery pauses while the outbox is full (backpressure), so nothing is dropped. */
export class StoreSubscription extends Subscription implements StoreReceiver {
  readonly #upstream: PacedSubscription;

  constructor(context: SessionContext, basics: SubscriptionBasics, group: string, start: StoreStart) {
    super(context, basics);
    const { broker } = context.services;
    this.#upstream = this.attach(broker.subscribeToStore(basics.destination.channel, group, start, this));
  }

  hasRoom(): boolean {
    return this.canWrite() && this.allows("store", this.destination.channel);
  }

  deliver(message: StoredMessage): boolean {
    if (!this.selects(message)) return false;
    this.writer.write(message, [
      ["kubemq-sequence", String(message.sequence)],
      ["kubemq-timestamp", String(message.timestamp)],
    ]);
    return true;
  }

  startsBeyondEnd(): void {
    this.context.services.telemetry.warn("start beyond the end", this.context.client, this.destination.text);
  }

  override resume(): void {
    this.#upstream.resume();
  }
}
