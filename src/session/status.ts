import type { Transport } from "./connection.ts";

/** A connection's running totals. */
export class Traffic {
  messagesIn = 0;
  messagesOut = 0;
  bytesOut = 0;
  dropped = 0;
}

export interface SubscriptionStatus {
  readonly id: string;
  readonly destination: string;
  /** What it reads: for a durable subscription, its queue. */
  readonly pattern: string;
  readonly channel: string;
  readonly ack: string;
  readonly unsettled: number;
  /** Events dropped because the client read too slowly. */
  readonly dropped: number;
}

/** What an operator sees of a connection. Times are Unix milliseconds. */
export interface ConnectionStatus {
  /** The `session` of its CONNECTED frame. */
  readonly id: string;
  /** Its proven identity, else its `client-id` header, else `id`. */
  readonly clientId: string;
  /** Its proven identity, else the `login` it gave, else "". */
  readonly username: string;
  /** "" before CONNECT. */
  readonly version: string;
  readonly transport: Transport;
  readonly remoteAddress: string;
  readonly connectedAt: number;
  readonly subscriptions: number;
  readonly messagesIn: number;
  readonly messagesOut: number;
  readonly bytesIn: number;
  readonly bytesOut: number;
  /** Output that the socket has not taken. */
  readonly waitingBytes: number;
  readonly unsettled: number;
  readonly dropped: number;
}

export interface ClosedConnection extends ConnectionStatus {
  readonly closedAt: number;
  /** An ERROR frame's `message`, or "disconnected" after a DISCONNECT, or "connection lost". */
  readonly reason: string;
  readonly detail: string;
}

export interface OpenConnection {
  status(): ConnectionStatus;
  subscriptions(): SubscriptionStatus[];
  subscribesTo(pattern: string, channel: string): boolean;
  closeByOperator(): void;
}

export interface ConnectionDirectory {
  /** By id, oldest first. */
  readonly open: ReadonlyMap<string, OpenConnection>;
  /** The most recent ones, oldest first. */
  readonly closed: readonly ClosedConnection[];
  readonly draining: boolean;
}
