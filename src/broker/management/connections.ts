// What an operator sees of clients, whichever protocol they speak.
import type { Clock } from "../clock.ts";

const MAX_NAME_LENGTH = 256;
const MAX_REMEMBERED_CLOSED = 1000;

/** Shortens a name that a client gave itself. The result is a copy, since a slice keeps the whole string in memory. */
export function shortName(name: string): string {
  return name.length > MAX_NAME_LENGTH ? [...name.slice(0, MAX_NAME_LENGTH)].join("") : name;
}

/** A connection's running totals. */
export class ConnectionTraffic {
  messagesIn = 0;
  messagesOut = 0;
  bytesOut = 0;
  dropped = 0;
  ackTimeouts = 0;
}

export interface SubscriptionStatus {
  readonly id: string;
  readonly destination: string;
  /** What the subscription reads: for a durable subscription, its queue. */
  readonly pattern: string;
  readonly channel: string;
  readonly ack: string;
  readonly unsettled: number;
  /** Events dropped because the client read too slowly. */
  readonly dropped: number;
}

/** What an operator sees of a connection. Times are Unix milliseconds. */
export interface ConnectionStatus {
  /** For STOMP, the `session` of its CONNECTED frame. */
  readonly id: string;
  readonly protocol: "stomp" | "grpc";
  /** Its proven identity, else `givenId`, else `id`. */
  readonly clientId: string;
  /** Its `client-id` header or its first ClientID, else "". */
  readonly givenId: string;
  /** Its proven identity, else the `login` it gave, else "". */
  readonly username: string;
  /** Its virtual host. For gRPC, that of its latest call. */
  readonly vhost: string;
  /** The STOMP version. It is "" before CONNECT, and for gRPC. */
  readonly version: string;
  readonly transport: string;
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
  readonly ackTimeouts: number;
  readonly isNotAcknowledging: boolean;
}

export interface ClosedConnection extends ConnectionStatus {
  readonly closedAt: number;
  /** An ERROR frame's `message`, or "disconnected" after a DISCONNECT, or "connection lost". */
  readonly reason: string;
  readonly detail: string;
}

export interface OpenConnection {
  readonly isNotAcknowledging: boolean;
  status(): ConnectionStatus;
  subscriptions(): SubscriptionStatus[];
  subscribesTo(pattern: string, channel: string): boolean;
  closeByOperator(): void;
  /** Ends the connection, or some of its calls, if their login has been withdrawn, as by removing the user. */
  endIfWithdrawn(): void;
}

/** The connections of one protocol. */
export class ConnectionDirectory<Open extends OpenConnection = OpenConnection> {
  /** By id, oldest first. */
  readonly open = new Map<string, Open>();
  /** The most recently closed connections, oldest first. */
  readonly closed: ClosedConnection[] = [];
  readonly #clock: Clock;
  readonly #idPrefix: string;
  #accepted = 0;

  /**
   * Every id begins with `label` and a random part. So ids differ across restarts and gateways, as do the message ids
   * that are made from them, and a page that an operator left open cannot close another client.
   */
  constructor(clock: Clock, label = "") {
    this.#clock = clock;
    this.#idPrefix = label + Math.floor(36 ** 7 * (1 + 35 * Math.random())).toString(36);
  }

  newId(): string {
    return this.#idPrefix + (++this.#accepted).toString(36);
  }

  /** Moves a connection from `open` to `closed`, and returns its record there, if it gets one. */
  recordClose(id: string, reason: string, detail: string): ClosedConnection | undefined {
    const status = this.open.get(id)?.status();
    this.open.delete(id);
    // A health probe opens a socket, sends nothing and leaves. Probes would crowd out what operators look for.
    if (!status || (status.bytesIn === 0 && (reason === "connection lost" || reason === "disconnected")))
      return undefined;
    // A connection's unsettled messages go back to their queues as it closes, so its record shows none.
    const last = { ...status, unsettled: 0, isNotAcknowledging: false, closedAt: this.#clock.now(), reason, detail };
    this.closed.push(last);
    if (this.closed.length > MAX_REMEMBERED_CLOSED) this.closed.shift();
    return last;
  }
}
