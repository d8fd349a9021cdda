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
