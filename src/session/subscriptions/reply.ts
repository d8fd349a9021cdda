import type { Message } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import type { WriteTracker } from "../output/chunk.ts";
import { Subscription } from "./subscription.ts";

/** A /reply/ inbox. The broker knows nothing of it, and replies are written even when the outbox is full. */
export class ReplySubscription extends Subscription {
  deliver(reply: Message, headers: readonly Header[], tracker: WriteTracker): void {
    this.writer.write(reply, headers, tracker);
  }
}
