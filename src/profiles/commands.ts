// What a profile makes of a frame. The session acts on these commands, and reads no header.

import type { StoreStart } from "../broker/broker.ts";
import type { Message, QueuePolicy } from "../broker/message.ts";
import type { Lifetime } from "../broker/queues/declarations.ts";
import type { Verdict } from "../broker/queues/disposition.ts";
import type { QueueSettings } from "../broker/queues/settings.ts";
import type { Selector } from "../broker/selector/selector.ts";
import type { Version } from "../codec/dialect.ts";
import type { Header } from "../codec/encoder.ts";
import type { Destination } from "./names/destination.ts";

export type PlainCommand =
  | SendCommand
  | AnswerCommand
  | SubscribeCommand
  | UnsubscribeCommand
  | { readonly kind: "begin" | "commit" | "abort"; readonly transaction: string }
  | { readonly kind: "disconnect" };

/** An interval of 0 means no heart-beats that way. */
export interface ConnectCommand {
  readonly version: Version;
  readonly sendIntervalMs: number;
  readonly receiveIntervalMs: number;
  readonly login: string | undefined;
  readonly passcode: string | undefined;
  /** The same two with the spaces around them, which STOMP 1.0 lets a server drop. */
  readonly padded: { readonly login: string; readonly password: string };
  readonly authorization: string | undefined;
  /** The client's own name for itself, or "". */
  readonly givenId: string;
  /** The `host` header, or "". */
  readonly host: string;
  /** The headers of CONNECTED, besides `version` and `session`. */
  readonly connected: readonly Header[];
  readonly receipt: string | undefined;
  /** PHP's extension swallows the byte after each NUL, so its frames need a line feed there. */
  readonly endsFramesWithLf: boolean;
}

export interface SendCommand extends Pick<Message, "metadata" | "tags" | "body" | "isText"> {
  readonly kind: "send";
  /** The message goes to all of them, or to none. A command, a query or a /reply/ address is always alone. */
  readonly destinations: readonly Destination[];
  /** If false, the destinations get the message one by one, which spares the sender a wait for each commit. */
  readonly isAtomic: boolean;
  readonly policy: QueuePolicy | undefined;
  readonly declares: QueueWish | undefined;
  readonly transaction: string | undefined;
  /** In a transaction, the frame's RECEIPT waits for the COMMIT. */
  readonly holdsReceipt: boolean;
  readonly replyTo: TemporaryReplyTo | undefined;
  /** Set for a command or query, and for the answer to one. */
  readonly call: Call | undefined;
  /** For a message that is moved into a queue: the topic that it was first sent to. */
  readonly sentTo: Destination | undefined;
}

/** A temporary destination of the sender's own. The message's `reply-to` becomes the address that others reach it by. */
export interface TemporaryReplyTo {
  readonly destination: Destination;
  readonly addressPrefix: string;
  /** The sender is subscribed to the destination, unless it is already. The destination's name is the id. */
  readonly subscribes?: boolean;
}

export interface Call {
  /** The /reply/ inbox that the request names, if it names one. */
  readonly inbox: string | undefined;
  readonly timeoutMs: number | undefined;
  readonly correlationId: string | undefined;
  /** In an answer: why the request failed. */
  readonly error: string | undefined;
}

/** What a client asks a queue to be. */
export interface QueueWish {
  settings?: Partial<QueueSettings>;
  maxUnusedMs?: number;
  /** Only this connection may read the queue, which is removed when the connection closes. */
  isExclusive?: boolean;
  /** The queue is removed when its last consumer leaves. */
  isAutoDelete?: boolean;
  /** A sender asks, so the queue may hold messages before it has had any consumer. */
  awaitsConsumer?: boolean;
  /** If the queue exists already, its lifetime stays as it is, and the frame is not refused for that. */
  yields?: boolean;
  /** The header that asked for each field, and for each of the settings, so that an ERROR can name it. */
  readonly askedWith: Record<string, string>;
}

/** An ACK or a NACK. Clients mix up the two headers that can name the delivery, so both are given. */
export interface AnswerCommand {
  readonly kind: "answer";
  readonly verdict: Verdict;
  readonly id: string | undefined;
  readonly messageId: string | undefined;
  /** The frame has no header that says what is to become of the message. */
  readonly isPlain: boolean;
  readonly transaction: string | undefined;
}

export const ACK_MODES = ["auto", "client", "client-individual"] as const;
export type AckMode = (typeof ACK_MODES)[number];

/** How a subscription takes messages from a queue. */
export interface Consuming {
  /** The client's own limit on its deliveries in flight. */
  prefetch?: number | undefined;
  /** The prefetch if the client sets none, and the most that it may set. A queue's rule replaces both. */
  prefetches?: { readonly usual: number; readonly most: number } | undefined;
  /** Nothing more is delivered while the deliveries in flight have this many bytes. */
  windowBytes?: number | undefined;
  /** A delivery leaves the window as soon as it is answered in a transaction, and not at the COMMIT. */
  transactedAcksMakeRoom?: boolean;
  /** Under ack:client, a NACK is for its own delivery alone, and the earlier ones still await an answer. */
  nacksSingly?: boolean;
  /** What an UNSUBSCRIBE gives back does not count toward the queue's delivery limit. */
  unsubscribesFreely?: boolean;
  /** 0 means none. */
  ackTimeoutMs?: number;
  exclusive?: boolean;
  rank?: number | undefined;
  keepsGroups?: boolean;
}

/** A queue that collects a topic's events for a subscription. */
export interface Collector {
  /** Undefined for a queue of the subscription's own, which ends with it. */
  readonly queue: string | undefined;
  readonly lifetime: Lifetime;
  /** True if the client chose the queue's name. The access policy for queues then applies, as well as the topic's. */
  readonly isPublic?: boolean;
  /**
   * What happens if the queue is bound to another topic or selector: this binding is added; the queue gets this
   * binding alone, and is emptied as in JMS ("replace") or keeps its messages ("move"); or the queue stays as it is.
   */
  readonly rebinding?: "add" | "replace" | "move" | "ignore";
  /** If the back end cannot bind a queue, the subscription gets its events directly. */
  readonly isOptional?: boolean;
}

export interface SubscribeCommand {
  readonly kind: "subscribe";
  readonly id: string | undefined;
  /** If true, the connection may have another subscription with this id. */
  readonly sharesId: boolean;
  readonly destinations: readonly Destination[];
  readonly ack: AckMode;
  readonly selector: Selector | undefined;
  /** "" is no group. */
  readonly group: string;
  readonly start: StoreStart;
  readonly isResponder: boolean;
  readonly isBrowser: boolean;
  readonly consuming: Consuming;
  /** Applies to those of the destinations that are topics. */
  readonly collector: Collector | undefined;
  readonly declares: QueueWish | undefined;
}

export interface UnsubscribeCommand {
  readonly kind: "unsubscribe";
  readonly id: string | undefined;
  /** Name the subscriptions if `id` does not. */
  readonly destinations: readonly Destination[];
  /** The deliveries in flight can still be answered. */
  readonly drains: boolean;
  /** A durable subscription to remove, with its messages. */
  readonly removes: Collector | undefined;
}
