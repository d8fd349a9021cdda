import type { PacedSubscription, StoreReceiver, StoreStart } from "../../broker/broker.ts";
import type { StoredMessage } from "../../broker/message.ts";
import type { Link } from "../link.ts";
import { Subscription, type SubscriptionBasics } from "./subscription.ts";

/** Paced by the socket, so nothing is ever dropped. */
export class StoreSubscription extends Subscription implements StoreReceiver {
  readonly #upstream: PacedSubscription;

  constructor(link: Link, basics: SubscriptionBasics, group: string, start: StoreStart) {
    super(link, basics);
    this.#upstream = this.attach(link.services.broker.subscribeToStore(basics.destination.channel, group, start, this));
  }

  hasRoom(): boolean {
    return this.canWrite() && this.link.principal.may("read", "store", this.destination.channel);
  }

  deliver(message: StoredMessage): void {
    this.writer.write(message, `kubemq-sequence:${message.sequence}\nkubemq-timestamp:${message.timestamp}\n`);
  }

  resume(): void {
    this.#upstream.resume();
  }
}
