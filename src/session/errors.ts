import { BrokerError, type BrokerFailure } from "../broker/errors.ts";
import { FrameError } from "../codec/frame.ts";
import type { Log } from "../telemetry/telemetry.ts";
import { type Behaviours, howToAllow } from "./profiles.ts";

/** Every `message` that an ERROR frame can have. */
export const REFUSALS = [
  "malformed frame",
  "frame too large",
  "version not supported",
  "connect timeout",
  "heart-beat timeout",
  "connection limit reached",
  "authentication failed",
  "token expired",
  "access denied",
  "invalid destination",
  "invalid subscription",
  "invalid transaction",
  "invalid header",
  "cannot subscribe to RPC destinations",
  "reply-to subscription required",
  "too many pending requests",
  "transactions not supported",
  "selectors not supported",
  "not supported",
  "queue full",
  "broker unavailable",
  "limit exceeded",
  "closed by operator",
  "server shutting down",
] as const;
export type Refusal = (typeof REFUSALS)[number];

/** Ends a connection with an ERROR frame. `message`, which says what was wrong and how to mend it, is its body. */
export class ProtocolError extends Error {
  override readonly name = "ProtocolError";
  readonly refusal: Refusal;

  constructor(refusal: Refusal, message: string, options?: ErrorOptions) {
    super(message, options);
    this.refusal = refusal;
  }
}

export function refuseTransaction(has: Behaviours): ProtocolError {
  const advice = "Send without BEGIN, COMMIT, ABORT or a transaction header, and ask for receipts instead.";
  const remedy = howToAllow((other) => other.transactions, has);
  return new ProtocolError("transactions not supported", `${advice} To allow them, ${remedy}.`);
}

const BROKER_REFUSALS: Readonly<Record<BrokerFailure, Refusal>> = {
  unavailable: "broker unavailable",
  timeout: "broker unavailable",
  unsupported: "not supported",
  invalid: "invalid header",
  "queue full": "queue full",
  "too large": "frame too large",
  denied: "access denied",
  limit: "limit exceeded",
  removed: "invalid subscription",
  "delay too long": "invalid header",
};

/** Turns any error into the ERROR for the client. An unexpected error is our bug, so its details go only to the log. */
export function explain(error: unknown, log: Log, connection: string): ProtocolError {
  if (error instanceof ProtocolError) return error;
  if (error instanceof FrameError) return new ProtocolError(error.refusal, error.message);
  if (error instanceof BrokerError)
    return new ProtocolError(BROKER_REFUSALS[error.failure], error.message, { cause: error });
  log.error("Internal error", { connection, error: error instanceof Error ? error.stack : String(error) });
  return new ProtocolError("broker unavailable", "The server met an internal error, which is in its log.");
}
