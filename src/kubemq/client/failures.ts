import { Code, ConnectError } from "@connectrpc/connect";
import { BrokerError } from "../../broker/errors.ts";

export function unavailable(cause?: unknown): BrokerError {
  return new BrokerError("unavailable", "KubeMQ is not available", { cause });
}

export function textOf(error: unknown): string {
  if (error instanceof ConnectError) return error.rawMessage || Code[error.code];
  return error instanceof Error ? error.message : String(error);
}

export function hasCode(error: unknown, code: Code): boolean {
  return error instanceof ConnectError && error.code === code;
}

/**
 * Finds a permanent refusal in a failed call, or in a reply's error text. Returns undefined if a retry may succeed.
 * KubeMQ gives nearly every failure the status INTERNAL, so the text has to decide.
 */
export function refusalIn(cause: unknown): BrokerError | undefined {
  if (cause instanceof BrokerError) return cause;
  const text = textOf(cause);
  if (text.includes("Error 412:") || hasCode(cause, Code.PermissionDenied)) {
    return new BrokerError("denied", "KubeMQ's policy does not let the gateway use this channel", { cause });
  }
  if (/larger than|maximum payload/.test(text)) {
    return new BrokerError("too large", "the message is over KubeMQ's size limit", { cause });
  }
  // These two come from a back end that is another Stompgate.
  if (text.startsWith("queue full: ")) return new BrokerError("queue full", text.replace("queue full: ", ""));
  if (text.includes("STOMPGATE_STORE_MAX_BYTES")) return new BrokerError("too large", text);
  if (text.includes("file name too long")) {
    return new BrokerError("too large", "the channel's name is too long for KubeMQ", { cause });
  }
  if (text.includes("Error 135:")) {
    return new BrokerError("delay too long", "the delay is over KubeMQ's limit", { cause });
  }
  if (/Error 1(?!21)\d\d:|(stan|nats): invalid (subject|queue name|publish request)/.test(text)) {
    return new BrokerError("unavailable", `KubeMQ refused: ${text}`, { cause });
  }
  return undefined;
}

export function isTimeout(error: unknown): boolean {
  return hasCode(error, Code.DeadlineExceeded) || /Error 301:|context deadline exceeded/.test(textOf(error));
}
