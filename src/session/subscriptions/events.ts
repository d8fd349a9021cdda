import type { EventReceiver } from "../../broker/broker.ts";
import type { Message } from "../../broker/message.ts";
import { NO_HEADERS } from "../output/message-writer.ts";
import { AtMostOnceSubscription, PendingReceipt } from "./at-most-once.ts";
import type { SessionContext, SubscriptionBasics } from "./subscription.ts";

/** At most once. */
export class EventSubscription extends AtMostOnceSubscription implements EventReceiver {
  constructor(context: SessionContext, basics: SubscriptionBasics, group: string) {
    super(context, basics);
    this.attach(context.services.broker.subscribeToEvents(basics.destination.channel, group, this));
  }

  deliver(message: Message): boolean {
    if (!this.allows("events", message.channel) || !this.selects(message)) return false;
    const { origin } = message;
    const isOwn = origin instanceof PendingReceipt && origin.sender === this.context.client;
    this.pass(message, isOwn ? origin : undefined);
    return true;
  }

  encode(message: Message): void {
    this.writer.write(message, NO_HEADERS);
  }
}
