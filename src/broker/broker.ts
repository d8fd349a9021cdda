import type { Capabilities } from "./capabilities.ts";
import type { Confirmation } from "./confirmation.ts";
import type { BrokerError } from "./errors.ts";
import type { ChannelManager, ConsumerIdentity, DurablePattern } from "./management/channel-manager.ts";
import type {
  Message,
  QueuedMessage,
  QueuePolicy,
  Request,
  RequestPattern,
  Response,
  StoredMessage,
} from "./message.ts";
import type { Declarations } from "./queues/declarations.ts";
import type { DeliveryFailure, Verdict } from "./queues/disposition.ts";
import type { QueueRule, QueueRules } from "./queues/rules.ts";

/**
 * A back end, in KubeMQ's terms.
 *
 * - Callers pass only channel names that `channelProblem` accepts.
 * - Messages sent to one channel take effect in the order of the calls.
 * - A message that can be refused on sight makes the call throw a `BrokerError`; later failures reject the confirmation.
 * - A receiver is never called from inside the call that subscribes it, nor after its subscription's `close`.
 */
export interface Broker {
  /** For people to read. Code asks `capabilities` instead. */
  readonly name: "embedded" | "kubemq";
  /** False while the back end cannot take messages. */
  readonly available: boolean;
  readonly counters: BrokerCounters;
  readonly channels: ChannelManager;
  readonly capabilities: Capabilities;
  readonly queueRules: Pick<QueueRules, "of" | "sourceOf">;
  readonly declarations: Declarations;

  /** Replaces the queues' settings. The capabilities must allow them. */
  useQueueRules(rules: readonly QueueRule[]): void;

  /** Returns nothing if the message has taken effect already, as an event usually has. */
  send(send: Send): InFlight | undefined;
  /**
   * Sends messages and ends leases together: atomically, where the back end can, and otherwise the leases last. If that
   * fails, the messages of those leases are delivered again. Events go out just before the confirmation.
   */
  sendTogether(sends: readonly Send[], answers: readonly LeaseVerdict[]): InFlight;
  /**
   * Takes a waiting message out of its queue and sends another, as one unit. `sequence` is the one that `find` gives.
   * Rejects with the failure "removed", and sends nothing, if the message has gone or a consumer holds it.
   */
  replace(queue: string, sequence: number, send: Send): Promise<void>;
  /** An id that a queue message has on every delivery. It holds nothing that STOMP escapes. */
  stableIdOf(message: QueuedMessage): string;
  request(request: Request): PendingRequest;
  /** A late or second answer is dropped. */
  respond(replyTo: string, response: Response): Confirmation;

  /** `channel` may hold wildcards. Subscribers that name one `group` share its messages; "" is no group. */
  subscribeToEvents(channel: string, group: string, receiver: EventReceiver): BrokerSubscription;
  /** The first member of a group sets where it starts. */
  subscribeToStore(channel: string, group: string, start: StoreStart, receiver: StoreReceiver): PacedSubscription;
  /** `channel` may hold wildcards, if the capabilities allow it. */
  subscribeToQueue(channel: string, receiver: QueueReceiver): PacedSubscription;
  /** Every responder outside a group, and one member of each group, gets a request. The first answer wins. */
  subscribeToRequests(
    pattern: RequestPattern,
    channel: string,
    group: string,
    receiver: RequestReceiver,
  ): BrokerSubscription;

  /** Finishes what was accepted, within a bounded time, then lets go of everything. */
  close(): Promise<void>;
}

/** A broker in this process, which can serve KubeMQ's SDKs too. */
export interface HostBroker extends Broker {
  /** Resolves if the storage is lost and cannot be brought back. */
  readonly lost: Promise<Error>;
  /** The request that `replyTo` would answer, while it is still waiting. */
  pendingRequest(replyTo: string): Request | undefined;
}

export interface Send {
  readonly pattern: DurablePattern | "events";
  readonly message: Message;
  /** For an event, this applies to the copies that bound queues collect. */
  readonly policy?: QueuePolicy | undefined;
}

/** What the sender of an accepted message must wait for. */
export interface InFlight {
  /** Resolves once the message has taken effect. See `Confirmation`. */
  readonly confirmation: Promise<void>;
  /** The memory that the back end holds until then, which counts against the sender. */
  readonly bytes: number;
  /**
   * True if a full queue may yet refuse the message, or if later messages to other channels could overtake it. A sender
   * that promises order must then wait for the confirmation before it sends more.
   */
  readonly pausesSender: boolean;
}

export interface LeaseVerdict {
  readonly lease: Lease;
  readonly verdict: Verdict;
}

export function endLease(lease: Lease, verdict: Verdict): Confirmation {
  return verdict === "ack" ? lease.ack() : lease.nack(verdict);
}

/** Returns the messages of a refused transaction to their queues. The consumer is not at fault, so no failure counts. */
export function putBack(answers: readonly { lease: Lease }[]): void {
  for (const { lease } of answers) void lease.nack({ kind: "abandoned", oldest: false });
}

export interface PendingRequest {
  /** Rejects with the failure "timeout" when nobody answers. */
  readonly answer: Promise<Response | undefined>;
  /** Ends the wait, with no response, as soon as the request has been dispatched. */
  abandon(): void;
}

/** Totals since the start. */
export interface BrokerCounters {
  deadLettered: number;
  expired: number;
  /** Messages that a full queue has discarded, as its `onOverflow` asks. */
  overflowed: number;
  /** Messages for a temporary queue that had gone, and answers that came late or second. */
  undeliverable: number;
}

export interface BrokerSubscription {
  /** Confirmed once messages sent from then on are sure to arrive, or as sure as the back end allows. */
  readonly live: Confirmation;
  close(): void;
}

export interface PacedSubscription extends BrokerSubscription {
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
  /** The sequence that it starts from lies beyond the channel's next, so messages will pass it by. */
  startsBeyondEnd?(): void;
}

export interface QueueReceiver extends Receiver {
  readonly holder?: ConsumerIdentity | undefined;
  /** It settles in the order of delivery, so it may hold several messages of a group at once. */
  readonly settlesInOrder?: boolean | undefined;
  /** A valid one. It is offered only the messages that match. */
  readonly selector?: string | undefined;
  /** The first such consumer gets everything, for as long as it stays. */
  readonly exclusive?: boolean | undefined;
  /** Asked of each queue that a wildcard matches. */
  mayRead?(channel: string): boolean;
  /** Told of the memory that a wildcard takes, or gives back, as it joins and leaves queues. */
  noteMemory?(bytes: number): void;
  /** How many more messages it can take now. Asked before each delivery; after a 0, nothing comes until `resume`. */
  credit(): number;
  deliver(message: QueuedMessage, lease: Lease): void;
  /**
   * Called once after each `resume` or run of deliveries, as soon as the queue has no more for this receiver without
   * waiting for a new message, a retry or more room. Only a `HostBroker` calls it.
   */
  caughtUp?(): void;
}

export interface RequestReceiver extends Receiver {
  /** Returns false if this responder cannot take it, so that another member of its group can. */
  deliver(request: Request, replyTo: string): boolean;
}

/**
 * One delivery of a queue message. Its holder ends it with exactly one call, which it may make after the subscription
 * has closed. A lease has no time limit of its own and does not keep the message's body in memory.
 */
export interface Lease {
  /** The message is done with. */
  ack(): Confirmation;
  /** Puts it back, for another consumer if there is one, or makes it a dead letter, as `dispositionAfter` decides. */
  nack(failure?: DeliveryFailure): Confirmation;
  /** Puts it back as if this delivery had not been made. */
  release(): Confirmation;
  /** Moves it to the end of a queue, as a new message. */
  moveTo(channel: string): Confirmation;
}

export type StoreStart =
  | { readonly from: "new" | "first" | "last" }
  /** A sequence that is not stored yet is waited for, unless `orNew` makes it mean the next message. */
  | { readonly from: "sequence"; readonly sequence: number; readonly orNew?: boolean }
  | { readonly from: "time"; readonly time: number };
