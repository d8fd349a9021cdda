import { BrokerError, type BrokerFailure } from "../broker/errors.ts";
import { FrameError } from "../codec/frame.ts";
import { ProtocolError, type Refusal } from "../profiles/refusals.ts";
import type { Log } from "../telemetry/telemetry.ts";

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
