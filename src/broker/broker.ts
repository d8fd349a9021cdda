import type { Confirmation } from "./confirmation.ts";
import type { BrokerError } from "./errors.ts";
import type { ChannelManager } from "./management.ts";
import type {
  Message,
  QueuedMessage,
  QueuePolicy,
  Request,
  RequestPattern,
  Response,
  StoredMessage,
} from "./message.ts";

/**
 * A back end, in KubeMQ's terms.
 *
 * - Callers pass only channel names that `channelProblem` accepts.
 * - Messages sent to one channel take effect in the order of the calls.
 * - A message that can be refused on sight makes the call throw a `BrokerError`; later failures reject the confirmation.
 * - A receiver is never called from inside the call that subscribes it, nor after its subscription's `close`.
 */
export interface Broker {
  readonly kind: "embedded" | "kubemq";
  /** False while the back end cannot take messages. */
  readonly available: boolean;
  readonly counters: BrokerCounters;
  readonly channels: ChannelManager;

  publishEvent(message: Message): Confirmation;
  storeEvent(message: Message): Promise<void>;
  enqueue(message: Message, policy?: QueuePolicy): Promise<void>;
  /** Rejects with the failure "timeout" when nobody answers. Aborting gives up early. */
  request(request: Request, signal?: AbortSignal): Promise<Response | undefined>;

  /** `channel` may hold wildcards. Subscribers that name one `group` share its messages; "" is no group. */
  subscribeToEvents(channel: string, group: string, receiver: EventReceiver): Subscription;
  /** The first member of a group sets where it starts. */
  subscribeToStore(channel: string, group: string, start: StoreStart, receiver: StoreReceiver): PacedSubscription;
  subscribeToQueue(channel: string, receiver: QueueReceiver): PacedSubscription;

  /** Finishes what was accepted, within a bounded time, then lets go of everything. */
  close(): Promise<void>;
}

/** A broker that responders can join. A remote KubeMQ has its own. */
export interface HostBroker extends Broker {
  /** Every responder outside a group, and one member of each group, gets a request. The first answer wins. */
  subscribeToRequests(pattern: RequestPattern, channel: string, group: string, receiver: RequestReceiver): Subscription;
  /** The request that `replyTo` would answer, while it is still waiting. */
  pendingRequest(replyTo: string): Request | undefined;
  /** A late or second answer is dropped. */
  respond(replyTo: string, response: Response): void;
}

/** Totals since the start. */
export interface BrokerCounters {
  deadLettered: number;
  expired: number;
}

export interface Subscription {
  /** Confirmed once messages sent from then on are sure to arrive, or as sure as the back end allows. */
  readonly live: Confirmation;
  close(): void;
}

export interface PacedSubscription extends Subscription {
  /** Tells the broker that the receiver may have room again. Cheap, and never delivers from inside the call. */
  resume(): void;
}

export interface Receiver {
  /** The back end has ended the subscription for good. An outage is not reported here: it heals by itself. */
  fail(error: BrokerError): void;
}

export interface EventReceiver extends Receiver {
  /** Returns false if this receiver may not read the channel, so that another member of its group can. */
  deliver(message: Message): boolean;
}

export interface StoreReceiver extends Receiver {
  /** Asked before each delivery. After a false, nothing comes until `resume`. */
  hasRoom(): boolean;
  deliver(message: StoredMessage): void;
}

export interface QueueReceiver extends Receiver {
  /** How many more messages it can take now. Asked before each delivery; after a 0, nothing comes until `resume`. */
  credit(): number;
  deliver(message: QueuedMessage, lease: Lease): void;
}

export interface RequestReceiver {
  /** Returns false if this responder may not read the channel. */
  deliver(request: Request, replyTo: string): boolean;
}

/**
 * One delivery of a queue message. Its holder ends it with exactly one call, which it may make after the subscription
 * has closed. A lease has no time limit of its own and does not keep the message's body in memory.
 */
export interface Lease {
  /** The message is done with. */
  ack(): Confirmation;
  /** Puts it back, for another consumer if there is one. After its last allowed delivery it becomes a dead letter. */
  nack(): Confirmation;
  /** Puts it back without counting this delivery. */
  release(): Confirmation;
  /** Makes it a dead letter now. One that is already in a `dlq.` queue is put back instead. */
  deadLetter(): Confirmation;
  /** Moves it to the end of a queue, as a new message. */
  moveTo(channel: string): Confirmation;
}

export type StoreStart =
  | { readonly from: "new" | "first" | "last" }
  /** A sequence that is not stored yet is waited for, unless `orNew` makes it mean the next message. */
  | { readonly from: "sequence"; readonly sequence: number; readonly orNew?: boolean }
  | { readonly from: "time"; readonly time: number };
