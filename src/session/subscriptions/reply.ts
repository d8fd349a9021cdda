import type { Message } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import type { WriteTracker } from "../output/chunk.ts";
import { Subscription } from "./subscription.ts";

/** Where a connection's replies arrive. It touches no broker, and a reply never waits for room. */
export class ReplySubscription extends Subscription {
  deliver(reply: Message, headers: readonly Header[], tracker: WriteTracker): void {
    this.writer.write(reply, headers, tracker);
  }
}
