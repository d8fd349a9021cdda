export type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** `message` is our own text. Anything that a client wrote goes in `fields`. */
export type Log = Record<Exclude<LogLevel, "silent">, (message: string, fields?: LogFields) => void>;

export const OPERATIONS = [
  "connect",
  "send",
  "subscribe",
  "unsubscribe",
  "ack",
  "nack",
  "disconnect",
  "deliver",
  "request",
] as const;
export type Operation = (typeof OPERATIONS)[number];

export function perOperation<T>(make: () => T): Record<Operation, T> {
  return Object.fromEntries(OPERATIONS.map((operation) => [operation, make()])) as Record<Operation, T>;
}

/** Plain numbers, because they change with every message; the metrics read them when scraped. */
export class Counters {
  readonly operations = perOperation(() => ({ success: 0, error: 0 }));
  /** Queue deliveries that STOMP clients have answered, or that needed no answer. */
  settled = 0;
  readonly grpc = { sent: 0, refused: 0, delivered: 0, settled: 0 };
  /** Messages, commands and queries sent through the management API. */
  sentByApi = 0;
  refusedByApi = 0;
  droppedEvents = 0;
  redeliveries = 0;
  ackTimeouts = 0;
  /** Tags left out of a MESSAGE because its STOMP version cannot carry them. */
  omittedTags = 0;
  bytesIn = 0;
  bytesOut = 0;
}

export type AuditEvent =
  | "client.connected"
  | "client.disconnected"
  | "client.misdirected"
  | "auth.success"
  | "auth.failure"
  | "access.denied"
  | "publish.error"
  | "subscription.error"
  | "rpc.timeout"
  | `operator.${string}`;

/** Names a connection in warnings and reports. */
export interface ClientLabel {
  readonly id: string;
  readonly clientId: string;
  /** What the client calls itself, or "". It tells apart those that share a login. */
  readonly givenId: string;
  readonly remoteAddress: string;
  readonly vhost: string;
}

export type WarningKind =
  "losing events" | "ack timeouts" | "acks out of order" | "start beyond the end" | "unused subscription";

/** Something from another broker that we ignored or refused. The profiles' tables supply these. */
export interface ForeignFeature {
  /** A habit is ordinary use that another broker would treat differently. It does not affect which profile is advised. */
  readonly kind: "header" | "destination" | "habit";
  readonly name: string;
  readonly outcome: "ignored" | "refused" | "defaulted";
  readonly advice: string;
  /** The one setting that would make the server act on it, such as `STOMPGATE_SELECTORS=true`. */
  readonly setting?: string | undefined;
  /** The other profiles that have it. */
  readonly profiles: readonly string[];
  /** No profile knows this name. Clients can invent such names without end. */
  readonly isUnknown?: boolean;
}
