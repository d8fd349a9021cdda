export type Fields = Readonly<Record<string, string | number | boolean | undefined>>;

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** `message` is our own text. Anything that a client wrote goes in `fields`. */
export type Log = Record<Exclude<LogLevel, "silent">, (message: string, fields?: Fields) => void>;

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

/** Plain numbers, because they change with every message; the metrics read them when scraped. */
export interface Counters {
  readonly operations: Record<Operation, { success: number; error: number }>;
  droppedEvents: number;
  redeliveries: number;
  ackTimeouts: number;
  /** Tags left out of a MESSAGE because its STOMP version cannot carry them. */
  omittedTags: number;
  bytesIn: number;
  bytesOut: number;
}

export type AuditEvent =
  | "client.connected"
  | "client.disconnected"
  | "auth.success"
  | "auth.failure"
  | "access.denied"
  | "publish.error"
  | "subscription.error"
  | "rpc.timeout"
  | `operator.${string}`;

/** Names a connection in warnings and reports. */
export interface Client {
  readonly id: string;
  readonly clientId: string;
  readonly remoteAddress: string;
}

export type WarningKind = "losing events" | "ack timeouts" | "acks out of order" | "start beyond the end";

/** A habit from another broker that we ignored or refused. */
export type ForeignFeature =
  /** `name` is a header such as `priority` or `x-max-length`. */
  | { readonly kind: "ignored header"; readonly name: string }
  /** `name` is `delay`, `expiration` or `expires`, passed on as a tag because STOMPGATE_FOREIGN_HEADERS is off. */
  | { readonly kind: "header needs setting"; readonly name: string }
  /** `name` is a prefix such as `/exchange/`. */
  | { readonly kind: "foreign prefix"; readonly name: string }
  | { readonly kind: "transaction" | "selector" | "no prefix" };

/** Where sessions and listeners report. Every method is cheap and bounded, however often it is called. */
export interface Telemetry {
  readonly log: Log;
  readonly counters: Counters;
  /** One sample of the time from reading a frame to its taking effect. */
  observe(operation: Operation, seconds: number): void;
  audit(event: AuditEvent, fields: Fields): void;
  warn(kind: WarningKind, client: Client, destination: string): void;
  noteForeign(feature: ForeignFeature, client: Client): void;
}
