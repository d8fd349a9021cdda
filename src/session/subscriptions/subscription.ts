import type { BrokerSubscription, Receiver } from "../../broker/broker.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { ConsumerIdentity } from "../../broker/management/channel-manager.ts";
import { type SubscriptionStatus, shortName } from "../../broker/management/connections.ts";
import type { Message, Pattern } from "../../broker/message.ts";
import type { Selector } from "../../broker/selector/selector.ts";
import { subscriptionBytesOf } from "../../broker/sharing/costs.ts";
import type { AckMode } from "../../profiles/commands.ts";
import type { Destination } from "../../profiles/names/destination.ts";
import { type Spelling, spellingFor } from "../../profiles/names/spelling.ts";
import type { SessionContext } from "../context.ts";
import { MessageWriter, NO_HEADERS } from "../output/message-writer.ts";
import type { PendingReceipt } from "../output/pending-receipt.ts";

/** What every kind of subscription has. */
export interface SubscriptionBasics {
  /** STOMP 1.0 allows a subscription with no id. */
  readonly id: string | undefined;
  readonly destination: Destination;
  readonly ack: AckMode;
  readonly selector: Selector | undefined;
}

/** Roughly a subscription's memory in the session, and how many copies of its id and destination are kept. */
const SUBSCRIPTION_BYTES = 2048;
const TEXT_COPIES = 8;

export abstract class Subscription implements Receiver {
  /** True for events, which can wait in the outbox without being encoded. */
  readonly hasEvents: boolean = false;
  readonly id: string | undefined;
  readonly destination: Destination;
  readonly ack: AckMode;
  /** True if the server made the subscription for a temporary `reply-to`, with no SUBSCRIBE. */
  isImplicit = false;
  /** The subscription writes no message until this RECEIPT is written. */
  receipt: PendingReceipt | undefined;
  readonly selector: Selector | undefined;
  protected readonly context: SessionContext;
  protected readonly writer: MessageWriter;
  closed = false;
  /** The subscription's size in the memory budget. */
  readonly #bytes: number;
  readonly #isOwnTemporary: boolean;
  #upstream: BrokerSubscription | undefined;

  /** `readsQueue` is true for a subscription that reads a queue, and so sets `redelivered` itself on each message. */
  constructor(
    context: SessionContext,
    { id, destination, ack, selector }: SubscriptionBasics,
    readsQueue = false,
    spelling?: Spelling,
  ) {
    const { services, temporaries, memory } = context;
    const { firstDelivery, showsTopic } = services.profile.definition.messages;
    this.context = context;
    this.id = id;
    this.destination = destination;
    this.ack = ack;
    this.selector = selector;
    this.#isOwnTemporary = temporaries.owns(destination);
    // Without definitions, nothing routes another topic's events to an ordinary topic.
    const isRouted = readsQueue || services.broker.queueRules.hostOf("") !== undefined;
    const fixed = (!readsQueue && firstDelivery) || NO_HEADERS;
    this.writer = new MessageWriter(
      context,
      id,
      spelling ?? spellingFor(destination, services.settings, showsTopic && isRouted),
      ack !== "auto",
      fixed,
    );
    const texts = (id?.length ?? 0) + destination.text.length;
    const inBackEnd = subscriptionBytesOf(readsQueue ? "queues" : destination.pattern, destination.channel);
    this.#bytes = SUBSCRIPTION_BYTES + TEXT_COPIES * texts + inBackEnd + (selector?.bytes ?? 0);
    memory.add(this.#bytes);
  }

  get holder(): ConsumerIdentity {
    const { id, givenId, clientId } = this.context.client;
    return { connectionId: id, clientId: shortName(givenId) || clientId };
  }

  /** Confirmed once the back end has started the subscription. */
  get live(): Confirmation {
    return this.#upstream?.live;
  }

  /** The number, on this connection, of the last MESSAGE that this subscription wrote. */
  get lastNumber(): number {
    return this.writer.lastNumber;
  }

  /** Called when the subscription may be able to write messages again. */
  resume(): void {}

  /** Called after the access policy or the queue rules have changed. */
  reconsider(): void {
    this.resume();
  }

  /** The client has asked for the close that follows. */
  noteUnsubscribed(): void {}

  /** Takes no more messages, and calls `done` once the deliveries in flight are settled. */
  drain(done: () => void): void {
    done();
  }

  reads(pattern: string, channel: string): boolean {
    return pattern === this.destination.pattern && channel === this.destination.channel;
  }

  status(): SubscriptionStatus {
    const { text: destination, pattern, channel } = this.destination;
    return { id: this.id ?? "", destination, pattern, channel, ack: this.ack, unsettled: 0, dropped: 0 };
  }

  fail(error: BrokerError): void {
    this.context.client.audit("subscription.error", { destination: this.destination.text, error: error.message });
    this.context.session.fail(error);
  }

  /** Ends the subscription. Returns the confirmations of putting its unsettled deliveries back. */
  close(): Confirmation[] {
    this.closed = true;
    this.context.memory.add(-this.#bytes);
    this.context.outbox.stopWaiting(this);
    this.#upstream?.close();
    return [];
  }

  protected attach<T extends BrokerSubscription>(upstream: T): T {
    this.#upstream = upstream;
    return upstream;
  }

  protected allows(pattern: Pattern, channel: string): boolean {
    return this.#isOwnTemporary || this.context.client.may("read", pattern, channel);
  }

  protected selects({ tags }: Message): boolean {
    return this.selector?.matches(tags) ?? true;
  }

  /** Whether a MESSAGE may be written now. After a false, `resume` is called when that may have changed. */
  protected canWrite(): boolean {
    return this.receipt?.isWritten !== false && this.context.outbox.askForRoom(this);
  }
}
