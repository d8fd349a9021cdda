import type { Message } from "../../broker/message.ts";
import type { Link } from "../link.ts";
import type { Tracker } from "../output/outbox.ts";
import { REPLY_HEADERS } from "../tags.ts";
import { Subscription, type SubscriptionBasics } from "./subscription.ts";

/** Where a connection's replies arrive. It touches no broker, and a reply never waits for room. */
export class Inbox extends Subscription {
  constructor(link: Link, basics: SubscriptionBasics) {
    super(link, basics, REPLY_HEADERS);
  }

  deliver(reply: Message, extraLines: string, tracker: Tracker): void {
    this.writer.write(reply, extraLines, tracker);
  }

  resume(): void {}
}
