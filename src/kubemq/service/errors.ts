import { Code, ConnectError } from "@connectrpc/connect";
import { BrokerError } from "../../broker/errors.ts";
import { invalid } from "../framing.ts";

/** KubeMQ's numbers and texts, which programs match on. The misspellings are its own. */
const TEXTS = {
  101: "invalid clientID value, cannot be empty",
  102: "invalid channel value, cannot be empty",
  107: "invalid channel value, no wildcards are allowed",
  108: "invalid channel value, no white spaces are allowed",
  109: "invalid set timeout value, cannot be 0 or negative",
  111: "invalid subscription type, cannot be undefined or 0",
  112: "invalid subscription type start at sequence value, cannot by 0 or negative",
  113: "invalid subscription type start at time value, cannot by 0 or negative",
  114: "invalid subscription type start at time delta value, cannot by 0 or negative",
  116: "invalid cache ttl value, cannot be 0 or negative",
  117: "invalid request id, cannot be empty",
  118: "event store parameters were set but subscribe type is not event store",
  119: "invalid channel value, cannot end with `.`",
  120: "invalid queue name value, cannot be empty, contains wildcards ,white spaces and end with dot",
  122: "max messages should be between 1 and max message setting in kubemq config  ",
  124: "no active message to ack",
  125: "ack sequence cannot be 0 or negative",
  127: "invalid visibility time, cannot be negative or exceed setting in kubemq config",
  128: "subscription to queue is already active",
  129: "current visibility timer expired",
  133: "invalid expiration seconds, exceed max expiration seconds setting in kubemq config",
  134: "invalid max received count, cannot be negative or exceed max receive count setting in kubemq config",
  135: "invalid delay seconds, exceed max delay seconds setting in kubemq config",
  136: "invalid wait timeout, value cannot be negative or exceed max wait timeout seconds setting in kubemq config",
  138: "no new message in queue, wait time expired",
  206: "invalid request type",
  207: "invalid subscribe type",
  301: "timeout for request message",
  302: "connection not available, please retry",
  409: "server is in shutdown mode",
  412: "access denied to resource",
  421: "authentication verification failed",
} as const;

export type ErrorNumber = keyof typeof TEXTS;

/** These errors get a status that tells an SDK whether to retry. All others are sent as INTERNAL, as in KubeMQ. */
const STATUSES: Partial<Record<ErrorNumber, Code>> = {
  302: Code.Unavailable,
  409: Code.Unavailable,
  412: Code.PermissionDenied,
  421: Code.Unauthenticated,
};

export function kubemqError(number: ErrorNumber, detail?: string): ConnectError {
  return new ConnectError(
    `Error ${number}: ${TEXTS[number]}${detail ? `, ${detail}` : ""}`,
    STATUSES[number] ?? Code.Internal,
  );
}

/** Turns a failure into what the client is told. Returns undefined if the failure is a bug in the server. */
export function refusalOf(error: unknown): ConnectError | undefined {
  if (error instanceof ConnectError) return error;
  if (!(error instanceof BrokerError)) return undefined;
  if (error.failure === "timeout") return kubemqError(301);
  if (error.failure === "denied") return kubemqError(412, error.message);
  if (error.failure === "too large" || error.failure === "limit")
    return new ConnectError(error.message, Code.ResourceExhausted);
  if (error.failure === "queue full") return new ConnectError(`queue full: ${error.message}`, Code.ResourceExhausted);
  if (error.failure === "invalid") return invalid(error.message);
  return kubemqError(302, error.message);
}

/**
 * The queue calls report a refusal in these fields of their reply, under status OK. A bug in the server is rethrown.
 */
export function errorFields(error: unknown): { IsError: true; Error: string } {
  const refusal = refusalOf(error);
  if (!refusal) throw error;
  return { IsError: true, Error: refusal.rawMessage };
}
