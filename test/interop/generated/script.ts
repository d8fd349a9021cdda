// A script is plain data, and stays playable whichever steps are taken out of it: a client that is not connected
// connects as it last did, and a step that has nothing to act on is skipped.

export type Headers = Record<string, string>;

export interface Step {
  do:
    | "connect"
    | "subscribe"
    | "unsubscribe"
    | "send"
    | "reply"
    | "forward"
    | "ack"
    | "nack"
    | "begin"
    | "commit"
    | "abort"
    | "disconnect"
    | "drop"
    | "wait"
    | "read dead letters";
  client?: string;
  /** Not escaped. `orders` and `mail` become names that are private to one playing, and the times below are filled in. */
  headers?: Headers;
  /** Each word is one message. */
  body?: string;
  /** Which of the deliveries that the client holds, or has received, counting round. */
  nth?: number;
  /** Reads what is left at the end. Only its messages are compared, because its queue may never have been made. */
  draining?: boolean;
}

export interface Script {
  steps: Step[];
}

/** Milliseconds that outlast the steps up to the next `wait`, and end during that `wait`. */
export const SHORT = "{short}";
/** The time when `SHORT` ends, and a time that no script reaches. */
export const SOON = "{soon}";
export const LATER = "{later}";
/** The body's length in bytes. */
export const LENGTH = "{length}";

export const PRIVATE_WORD = /orders|mail/;

export function startsTimer({ headers = {} }: Step) {
  return Object.values(headers).some((value) => value === SHORT || value === SOON);
}

export function omit(headers: Headers = {}, ...names: string[]): Headers {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
}

export interface Delivery {
  client: string;
  body: string;
  /** As on the wire, apart from private names and the values that are each server's own. */
  headers: Headers;
  /** What the SUBSCRIBE said. */
  asked: Headers;
  /** How many deliveries of this subscription the client now holds. */
  held: number;
}

/** What the clients saw from one step until the next. */
export interface Observation {
  /** The frames that the step wrote, for the reader of a report. */
  wrote: string[];
  connected?: Headers;
  deliveries: Delivery[];
  /** The clients that got an ERROR or were cut off, with the server's words. */
  refused: Record<string, string>;
  unanswered?: boolean;
}

export function frameText(command: string, headers: Headers, body = "") {
  const lines = Object.entries(headers).map(([name, value]) => `${name}:${value}`);
  return [command, body && `"${body}"`, ...lines].filter(Boolean).join("  ");
}
