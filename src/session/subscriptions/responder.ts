import type { RequestReceiver } from "../../broker/broker.ts";
import type { Message, Request, RequestPattern } from "../../broker/message.ts";
import type { Header } from "../../codec/encoder.ts";
import type { SessionContext } from "../context.ts";
import type { Responses } from "../rpc/responses.ts";
import { AtMostOnceSubscription } from "./at-most-once.ts";
import type { SubscriptionBasics } from "./subscription.ts";

interface AddressedRequest extends Message {
  readonly headers: readonly Header[];
}

/** Gets commands or queries to answer. A request that a slow reader would lose goes to another member of its group. */
export class ResponderSubscription extends AtMostOnceSubscription implements RequestReceiver {
  readonly #responses: Responses;

  constructor(context: SessionContext, basics: SubscriptionBasics, group: string, responses: Responses) {
    super(context, basics);
    const { pattern, channel } = basics.destination;
    this.#responses = responses;
    this.attach(context.services.broker.subscribeToRequests(pattern as RequestPattern, channel, group, this));
  }

  deliver(request: Request, replyTo: string): boolean {
    const { pattern, channel, metadata, tags, body } = request;
    if (!this.allows(pattern, channel) || !this.selects(request) || !this.reservePlace()) return false;
    const headers = this.#responses.expect(request, replyTo);
    // The server sets `reply-to`. A requester's own header of that name could make the responder send anywhere.
    const own = tags.withoutLookalikes("reply-to");
    const addressed: AddressedRequest = { channel, metadata, tags: own, body, headers };
    this.pass(addressed);
    return true;
  }

  encode(message: Message): void {
    this.writer.write(message, (message as AddressedRequest).headers);
  }
}
