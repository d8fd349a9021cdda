export type BrokerFailure =
  /** The back end is unreachable, out of disk or memory, or closing. */
  | "unavailable"
  /** The message is over the back end's size limit. */
  | "too large"
  /** The back end's own access policy refused the operation. */
  | "denied"
  /** The back end cannot hold a message back for that long. */
  | "delay too long"
  /** Nobody answered a request in time. */
  | "timeout"
  /** A header or tag that a queue acts on has a bad value. */
  | "invalid"
  /** The queue is at its limit. */
  | "queue full"
  /** A client has asked for more of something than the back end allows. */
  | "limit"
  /** The queue was removed while it had this consumer, or the message to `replace` is gone or in flight. */
  | "removed"
  /** This back end has no such feature or management operation. */
  | "unsupported";

/** The only error that a `Broker` reports. Clients may see `message`; internal detail belongs in `cause`. */
export class BrokerError extends Error {
  override readonly name = "BrokerError";
  readonly failure: BrokerFailure;
  /** Present if the back end will retry the failed settlements, such as ACKs: the confirmation of that retry. */
  readonly retry: Promise<void> | undefined;

  constructor(failure: BrokerFailure, message: string, options?: ErrorOptions & { retry?: Promise<void> }) {
    super(message, options);
    this.failure = failure;
    this.retry = options?.retry;
  }
}
