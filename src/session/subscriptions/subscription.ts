import type { Subscription as BrokerSubscription, Receiver } from "../../broker/broker.ts";
import type { Confirmation } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { ConnectedClient } from "../client.ts";
import type { Destination } from "../destination.ts";
import type { HeldMemory } from "../held-memory.ts";
import { type MessageOutput, MessageWriter } from "../output/message-writer.ts";
import type { Waiter } from "../output/outbox.ts";
import type { Services } from "../services.ts";
import { spellingFor } from "../spelling.ts";
import type { SubscriptionStatus } from "../status.ts";

export const ACK_MODES = ["auto", "client", "client-individual"] as const;
export type AckMode = (typeof ACK_MODES)[number];

/** What every SUBSCRIBE says. */
export interface SubscriptionBasics {
  /** A 1.0 client may give none. */
  readonly id: string | undefined;
  readonly destination: Destination;
  readonly ack: AckMode;
}

/** What one connection's subscriptions have in common. */
export interface Subscriber {
  readonly services: Services;
  readonly client: ConnectedClient;
  readonly output: MessageOutput;
  readonly held: HeldMemory;
  /** Ends the connection with an ERROR. */
  fail(error: unknown): void;
}

export abstract class Subscription implements Receiver, Waiter {
  readonly hasEvents: boolean = false;
  readonly id: string | undefined;
  readonly destination: Destination;
  readonly ack: AckMode;
  protected readonly subscriber: Subscriber;
  protected readonly writer: MessageWriter;
  protected closed = false;
  #heldBack = false;
  #upstream: BrokerSubscription | undefined;

  constructor(subscriber: Subscriber, { id, destination, ack }: SubscriptionBasics) {
    this.subscriber = subscriber;
    this.id = id;
    this.destination = destination;
    this.ack = ack;
    const spelling = spellingFor(destination, subscriber.services.settings.echoDestination);
    this.writer = new MessageWriter(subscriber.output, id, spelling, ack !== "auto");
  }

  /** Confirmed once the broker has it. */
  get live(): Confirmation {
    return this.#upstream?.live;
  }

  get lastNumber(): number {
    return this.writer.lastNumber;
  }

  /** There may be room for messages again. */
  abstract resume(): void;

  /** The policy or the queues' settings may have changed. */
  reconsider(): void {
    this.resume();
  }

  /** Drops the events that wait in it. */
  dropEvents(): void {}

  /** Takes no more messages, and calls `done` once those that it has are settled. */
  drain(done: () => void): void {
    done();
  }

  /** Writes no message until the returned function is called. */
  holdBack(): () => void {
    this.#heldBack = true;
    return () => {
      this.#heldBack = false;
      if (!this.closed) this.resume();
    };
  }

  status(): SubscriptionStatus {
    return { id: this.id ?? "", destination: this.destination.text, ack: this.ack, unsettled: 0, dropped: 0 };
  }

  fail(error: BrokerError): void {
    this.subscriber.client.audit("subscription.error", { destination: this.destination.text, error: error.message });
    this.subscriber.fail(error);
  }

  /** Returns the confirmations of the deliveries that it puts back. */
  close(): Confirmation[] {
    this.closed = true;
    this.subscriber.output.outbox.stopWaiting(this);
    this.#upstream?.close();
    return [];
  }

  protected attach<T extends BrokerSubscription>(upstream: T): T {
    this.#upstream = upstream;
    return upstream;
  }

  /** If the answer is no, `resume` is called once it may have changed. */
  protected canWrite(): boolean {
    return !this.#heldBack && this.subscriber.output.outbox.askForRoom(this);
  }
}
