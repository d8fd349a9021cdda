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
import type { EventRoute, Router, Unroutable } from "./router.ts";
import type { Selector } from "./selector/selector.ts";
import type { Tags } from "./tags.ts";

/**
 * A back end, in KubeMQ's terms.
 *
 * - Callers pass only channel names that `channelProblem` accepts.
 * - Messages sent to one channel take effect in the order of the calls.
 * - A message that can be refused on sight makes the call throw a `BrokerError`; later failures reject the confirmation.
 * - A receiver is never called from inside the call that subscribes it, nor after its subscription's `close`.
 */
export interface Broker {
  /** For display only. To learn what a back end can do, code asks `capabilities`. */
  readonly name: "embedded" | "kubemq";
  /** False while the back end cannot take messages. */
  readonly available: boolean;
  readonly counters: BrokerCounters;
  readonly unroutable: Unroutable;
  readonly channels: ChannelManager;
  readonly capabilities: Capabilities;
  readonly queueRules: Pick<QueueRules, "of" | "sourceOf" | "hostOf" | "definitionOf">;
  readonly declarations: Declarations;

  /** Replaces the operator's queue rules and definitions. The caller must have checked them against `capabilities`. */
  useQueueRules(rules: readonly QueueRule[], router?: Router): void;

  /** Where an event would go now. `isHeard` says whether it would reach a subscriber that has no queue. */
  routeOf(topic: string, tags: Tags): EventRoute & { readonly isHeard: boolean };

  /** Returns nothing if the message has taken effect already, as an event usually has. */
  send(send: Send): InFlight | undefined;
  /**
   * Sends messages and ends leases together. That is atomic if the back end allows; otherwise the leases end last.
   * After a failure, the leased messages are delivered again. Events go out just before the confirmation.
   */
  sendTogether(sends: readonly Send[], answers: readonly LeaseVerdict[]): InFlight;
  /**
   * Takes a waiting message out of its queue and sends another, as one unit. `sequence` is the one that `find` gives.
   * Rejects with the failure "removed", and sends nothing, if the message has gone or a consumer holds it.
   */
  replace(queue: string, sequence: number, send: Send): Promise<void>;
  /** An id that is the same on every delivery of a queue message. It has no character that STOMP escapes. */
  stableIdOf(message: QueuedMessage): string;
  request(request: Request): PendingRequest;
  /** A late or second answer is dropped. */
  respond(replyTo: string, response: Response): Confirmation;

  /** `channel` may hold wildcards. Subscribers that name one `group` share its messages; "" is no group. */
  subscribeToEvents(channel: string, group: string, receiver: EventReceiver): BrokerSubscription;
  /** A group starts at the `start` of its first member. */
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

  /** Finishes the work that was accepted, within a bounded time, and then frees all resources. */
  close(): Promise<void>;
}

/** The part of a back end that serves clients. Each virtual host has one, in which channels have their local names. */
export interface ClientBroker
  extends Omit<
    Broker,
    | "name"
    | "available"
    | "unroutable"
    | "channels"
    | "declarations"
    | "routeOf"
    | "useQueueRules"
    | "replace"
    | "close"
  > {
  readonly declarations: Omit<Declarations, "boundIn">;
  readonly channels: Pick<ChannelManager, "list" | "browse" | "act" | "create" | "delete">;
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
  /**
   * For an event or a store message, `deliverAt` puts off publishing it, if the back end offers "delays on topics". The
   * rest of an event's policy applies to the copies that bound queues collect.
   */
  readonly policy?: QueuePolicy | undefined;
  /** For a sender that wants to know what became of the message. Only the embedded broker fills it in. */
  readonly tally?: SendTally | undefined;
}

/** Complete once the send is confirmed. */
export interface SendTally {
  /** How many subscribers, and how many bound queues, an event reached. */
  subscribers: number;
  queues: number;
  isDuplicate: boolean;
}

export function newTally(): SendTally {
  return { subscribers: 0, queues: 0, isDuplicate: false };
}

/** What the sender of an accepted message must wait for. */
export interface InFlight {
  /** Resolves once the message has taken effect. A rejection need not be observed: see `Confirmation`. */
  readonly confirmation: Promise<void>;
  /** The memory that the back end holds until the confirmation. It counts toward the sender's backpressure. */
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
  readonly holder?: ConsumerIdentity | undefined;
  /** The back end has ended the subscription for good. An outage is not reported here: it heals by itself. */
  fail(error: BrokerError): void;
}

export interface EventReceiver extends Receiver {
  /** The receiver applies this itself. A back end may use it to skip the receiver for events that cannot match. */
  readonly selector?: Selector | undefined;
  /** Returns false if this receiver may not read the channel, so that another member of its group can. */
  deliver(message: Message): boolean;
}

export interface StoreReceiver extends Receiver {
  /** Asked before each delivery. After a false, nothing comes until `resume`. */
  hasRoom(): boolean;
  /** Returns false if the receiver passes over the message, as its selector asks. */
  deliver(message: StoredMessage): unknown;
  /** Called if the start lies beyond the channel's next sequence, so the receiver will miss the messages in between. */
  startsBeyondEnd?(): void;
}

export interface QueueReceiver extends Receiver {
  /** The receiver settles in the order of delivery, so it may have several messages of one group in flight. */
  readonly settlesInOrder?: boolean | undefined;
  /** The receiver is offered only messages that match this selector, which the caller must have validated. */
  readonly selector?: string | undefined;
  /** Of the exclusive consumers, the longest-standing one of the highest rank gets all of the queue's messages. */
  readonly exclusive?: boolean | undefined;
  /** A consumer gets only the messages that those of a higher rank have no credit for. Any number; 0 if absent. */
  readonly rank?: number | undefined;
  /**
   * The receiver acknowledges a message as its socket takes it, as with `ack:auto`. When it has no credit, lower ranks
   * wait a moment for it.
   */
  readonly acksOnWrite?: boolean | undefined;
  /** A message group that comes to this receiver stays with it until it leaves, and it may hold several of the group. */
  readonly keepsGroups?: boolean | undefined;
  /** For a wildcard subscription: whether the receiver may read this matching queue. */
  mayRead?(channel: string): boolean;
  /** For a wildcard subscription: the memory taken on joining a queue or, if negative, given back on leaving one. */
  noteMemory?(bytes: number): void;
  /** What is left of the receiver's prefetch. Asked before each delivery; after a 0, nothing comes until `resume`. */
  credit(): number;
  deliver(message: QueuedMessage, lease: Lease): void;
  /**
   * Called once after each `resume` or run of deliveries, as soon as the queue has no more for this receiver without
   * waiting for a new message, a retry or more credit. Only a `HostBroker` calls it, and never for a wildcard.
   */
  readonly caughtUp?: (() => void) | undefined;
}

export interface RequestReceiver extends Receiver {
  /** Returns false if this responder cannot take the request, so that another member of its group can. */
  deliver(request: Request, replyTo: string): boolean;
}

/**
 * One delivery of a queue message. Its holder ends it with exactly one call, which it may make after the subscription
 * has closed. A lease has no time limit of its own and does not keep the message's body in memory.
 */
export interface Lease {
  /** Deletes the message from its queue. */
  ack(): Confirmation;
  /** Requeues the message, for another consumer if there is one, or dead-letters it, as `dispositionAfter` decides. */
  nack(failure?: DeliveryFailure): Confirmation;
  /** Requeues the message as if this delivery had not been made. */
  release(): Confirmation;
  /** Moves the message to the end of the queue with this local name, with its delivery counts reset. */
  moveTo(channel: string): Confirmation;
}

export type StoreStart =
  | { readonly from: "new" | "first" | "last" }
  /** A sequence that is not stored yet is waited for, unless `orNew` makes it mean the next message. */
  | { readonly from: "sequence"; readonly sequence: number; readonly orNew?: boolean }
  | { readonly from: "time"; readonly time: number };
