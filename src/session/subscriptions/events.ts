import type { EventReceiver } from "../../broker/broker.ts";
import type { Message } from "../../broker/message.ts";
import { asDelivered, historyHeadersOf } from "../../profiles/outgoing.ts";
import type { SessionContext } from "../context.ts";
import { NO_HEADERS } from "../output/message-writer.ts";
import { PendingReceipt } from "../output/pending-receipt.ts";
import { AtMostOnceSubscription } from "./at-most-once.ts";
import type { SubscriptionBasics } from "./subscription.ts";

/** A subscription to a topic. */
export class EventSubscription extends AtMostOnceSubscription implements EventReceiver {
  constructor(context: SessionContext, basics: SubscriptionBasics, group: string) {
    super(context, basics);
    this.attach(context.services.broker.subscribeToEvents(basics.destination.channel, group, this));
  }

  deliver(message: Message): boolean {
    if (!this.allows("events", message.channel) || !this.selects(message)) return false;
    const { origin } = message;
    if (origin instanceof PendingReceipt && origin.outbox === this.context.outbox) this.receipt = origin;
    if (this.reservePlace()) this.pass(message);
    return true;
  }

  encode(message: Message): void {
    const { services, version } = this.context;
    if (!message.death) this.writer.write(message, NO_HEADERS);
    else
      this.writer.write(asDelivered(message, services.profile), historyHeadersOf(message, services.profile, version));
  }
}
