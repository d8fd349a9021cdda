import type { Subscription as BrokerSubscription, Receiver } from "../../broker/broker.ts";
import type { BrokerError } from "../../broker/errors.ts";
import type { Destination } from "../destination.ts";
import type { Link } from "../link.ts";
import { MessageWriter } from "../output/message-writer.ts";
import { Stake } from "../receipts.ts";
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

export abstract class Subscription implements Receiver {
  readonly id: string | undefined;
  readonly destination: Destination;
  readonly ack: AckMode;
  protected readonly link: Link;
  protected readonly writer: MessageWriter;
  protected closed = false;
  /** False until the SUBSCRIBE's RECEIPT is written. */
  #started = true;
  #upstream: BrokerSubscription | undefined;

  constructor(link: Link, { id, destination, ack }: SubscriptionBasics, reservedHeaders?: ReadonlySet<string>) {
    this.link = link;
    this.id = id;
    this.destination = destination;
    this.ack = ack;
    const spelling = spellingFor(destination, link.services.settings.echoDestination);
    this.writer = new MessageWriter(link, id, spelling, ack !== "auto", reservedHeaders);
  }

  /** There may be room for messages again. */
  abstract resume(): void;

  status(): SubscriptionStatus {
    return { id: this.id ?? "", destination: this.destination.text, ack: this.ack, unsettled: 0, dropped: 0 };
  }

  fail(error: BrokerError): void {
    this.link.services.telemetry.audit("subscription.error", {
      ...this.link.auditFields(),
      destination: this.destination.text,
      error: error.message,
    });
    this.link.host.fail(error);
  }

  close(): void {
    this.closed = true;
    this.#upstream?.close();
  }

  /** Makes the SUBSCRIBE's RECEIPT wait for the broker, and messages wait for the RECEIPT. */
  protected attach<T extends BrokerSubscription>(upstream: T): T {
    const { receipts } = this.link;
    this.#upstream = upstream;
    receipts.waitFor(upstream.live, Stake.subscription);
    if (receipts.current !== undefined) {
      this.#started = false;
      receipts.afterwards(() => {
        this.#started = true;
        if (!this.closed) this.resume();
      });
    }
    return upstream;
  }

  /** If the answer is no, `resume` is called once it may have changed. */
  protected canWrite(): boolean {
    if (!this.#started) return false;
    if (this.link.outbox.hasRoom()) return true;
    this.link.subscriptions.waitForRoom(this);
    return false;
  }
}
