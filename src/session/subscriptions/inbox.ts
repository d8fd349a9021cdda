import type { Message } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import type { Tracker } from "../output/chunk.ts";
import { Subscription } from "./subscription.ts";

/** Where a connection's replies arrive. It touches no broker, and a reply never waits for room. */
export class Inbox extends Subscription {
  deliver(reply: Message, headers: readonly Header[], tracker: Tracker): void {
    this.writer.write(reply, headers, tracker);
  }

  resume(): void {}
}
