import { type EventReceive, Subscribe_SubscribeType } from "../../../../gen/kubemq_pb.ts";
import type { PacedSubscription, StoreReceiver, StoreStart } from "../../../broker/broker.ts";
import type { Confirmation } from "../../../broker/confirmation.ts";
import type { ChannelActivity } from "../../../broker/management/activity.ts";
import { type StoredMessage, sizeOf } from "../../../broker/message.ts";
import { coalesced } from "../../../broker/primitives/microtasks.ts";
import { FairShare } from "../../../broker/sharing/fair-share.ts";
import type { KubemqLink } from "../link/link.ts";
import { storedOf, wireGroup } from "../wire.ts";
import { PendingSubscriptions, ResumingStream } from "./resuming-stream.ts";
import { StorePosition } from "./store-position.ts";

const MAX_WAITING_BYTES_IN_ALL = 64 * 1024 * 1024;

/** What the store subscriptions of one gateway share. */
export class StoreContext {
  readonly link: KubemqLink;
  readonly pending = new PendingSubscriptions();
  readonly share = new FairShare(MAX_WAITING_BYTES_IN_ALL, 64 * 1024, 8 * 1024 * 1024);
  waitingBytes = 0;

  constructor(link: KubemqLink) {
    this.link = link;
  }
}

export interface StoreRequest {
  readonly channel: string;
  readonly group: string;
  readonly start: StoreStart;
  readonly activity: ChannelActivity;
}

/**
 * KubeMQ drops events for a slow reader, so the stream is always read at full speed. When too many events wait for the
 * receiver, the stream is cancelled. Once they are delivered, it is reopened at the next sequence.
 */
export class GatewayStoreSubscription implements PacedSubscription {
  readonly live: Confirmation;
  readonly #context: StoreContext;
  readonly #request: StoreRequest;
  readonly #receiver: StoreReceiver;
  readonly #position: StorePosition;
  #stream: ResumingStream<EventReceive> | undefined;
  #waiting: StoredMessage[] = [];
  #waitingBytes = 0;
  readonly #drainSoon = coalesced(() => this.#drain());
  #closed = false;

  constructor(context: StoreContext, request: StoreRequest, receiver: StoreReceiver) {
    this.#context = context;
    this.#request = request;
    this.#receiver = receiver;
    this.#position = new StorePosition(request.start, request.group !== "", context.link.clock);
    request.activity.consumers++;
    const subscribedAt = context.link.clock.now();
    this.live = this.#open().whenLive();
    this.live?.then(
      () => this.#position.pin(subscribedAt),
      () => {},
    );
  }

  resume(): void {
    if (!this.#stream || this.#waiting.length > 0) this.#drainSoon();
  }

  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#stream?.close();
    this.#request.activity.consumers--;
    this.#waiting = [];
    this.#count(-this.#waitingBytes);
  }

  #open(): ResumingStream<EventReceive> {
    const { link, pending } = this.#context;
    const { channel, group } = this.#request;
    this.#stream = new ResumingStream<EventReceive>(link, pending, channel, {
      open: (client, options) =>
        client.subscribeToEvents(
          {
            SubscribeTypeData: Subscribe_SubscribeType.EventsStore,
            // Each attempt has a new ClientID: KubeMQ lets an id subscribe once, and its cursor would override the
            // start.
            ClientID: `${link.clientId}-${crypto.randomUUID()}`,
            Channel: channel,
            Group: wireGroup(group),
            ...this.#position.request(),
          },
          options,
        ),
      receive: (event) => this.#receive(event),
      fail: (error) => this.#receiver.fail(error),
    });
    return this.#stream;
  }

  #receive(event: EventReceive): void {
    const verdict = this.#position.judge(event);
    if (verdict === "skip") {
      if (this.#position.waitsForSequence) this.#receiver.startsBeyondEnd?.();
      return;
    }
    if (verdict === "gap") {
      this.#pause();
      this.resume();
      return;
    }
    this.#position.advance(event);
    const message = storedOf(event);
    if (this.#waiting.length === 0 && this.#receiver.hasRoom()) {
      this.#deliver(message);
      return;
    }
    this.#waiting.push(message);
    this.#count(sizeOf(message));
    const { share, waitingBytes } = this.#context;
    if (this.#waitingBytes > (waitingBytes > MAX_WAITING_BYTES_IN_ALL ? share.limit / 8 : share.limit)) this.#pause();
  }

  #pause(): void {
    this.#position.pause();
    this.#stream?.close();
    this.#stream = undefined;
  }

  #drain(): void {
    let delivered = 0;
    for (const message of this.#waiting) {
      if (this.#closed || !this.#receiver.hasRoom()) break;
      delivered++;
      this.#count(-sizeOf(message));
      this.#deliver(message);
    }
    this.#waiting.splice(0, delivered);
    if (!this.#closed && !this.#stream && this.#waiting.length === 0) this.#open();
  }

  #deliver(message: StoredMessage): void {
    this.#request.activity.delivered++;
    this.#receiver.deliver(message);
  }

  #count(bytes: number): void {
    this.#waitingBytes += bytes;
    this.#context.waitingBytes += bytes;
    this.#context.share.note(this, this.#waitingBytes);
  }
}
