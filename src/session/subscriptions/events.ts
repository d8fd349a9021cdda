import type { EventReceiver } from "../../broker/broker.ts";
import type { Message } from "../../broker/message.ts";
import { NO_HEADERS } from "../output/message-writer.ts";
import { PassingSubscription, PendingReceipt } from "./passing.ts";
import type { Subscriber, SubscriptionBasics } from "./subscription.ts";

/** At most once. */
export class EventSubscription extends PassingSubscription implements EventReceiver {
  constructor(subscriber: Subscriber, basics: SubscriptionBasics, group: string) {
    super(subscriber, basics);
    this.attach(subscriber.services.broker.subscribeToEvents(basics.destination.channel, group, this));
  }

  deliver(message: Message): boolean {
    if (!this.allows("events", message.channel) || !this.selects(message)) return false;
    const { origin } = message;
    const isOwn = origin instanceof PendingReceipt && origin.sender === this.subscriber.client;
    this.pass(message, isOwn ? origin : undefined);
    return true;
  }

  encode(message: Message): void {
    this.writer.write(message, NO_HEADERS);
  }
}
