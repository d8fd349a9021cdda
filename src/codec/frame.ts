export const COMMANDS = [
  "SEND",
  "ACK",
  "NACK",
  "SUBSCRIBE",
  "UNSUBSCRIBE",
  "CONNECT",
  "STOMP",
  "DISCONNECT",
  "BEGIN",
  "COMMIT",
  "ABORT",
  "MESSAGE",
  "RECEIPT",
  "CONNECTED",
  "ERROR",
] as const;

export type Command = (typeof COMMANDS)[number];

/** Unescaped. Of a repeated name, only the first. */
export type Headers = ReadonlyMap<string, string>;

export interface Frame {
  readonly command: Command;
  readonly headers: Headers;
  /** In a decoded frame, this may be a view of the bytes that were given to the decoder. */
  readonly body: Uint8Array;
}

export const NO_BODY: Uint8Array = new Uint8Array(0);

export const NUL = 0;
export const LF = 10;
export const CR = 13;
export const COLON = 58;
export const BACKSLASH = 92;

/** Between frames, a line end is a heart-beat. */
export const HEART_BEAT = LF;

export function mayHaveBody(command: Command): boolean {
  return command === "SEND" || command === "MESSAGE" || command === "ERROR";
}

/** These are never escaped, because no version has been agreed when they are sent. */
export function isHandshake(command: Command): boolean {
  return command === "CONNECT" || command === "STOMP" || command === "CONNECTED";
}

/** Bytes that are not a STOMP frame, or are past a limit. */
export class FrameError extends Error {
  override readonly name = "FrameError";
  readonly refusal: "malformed frame" | "frame too large";
  /** The bad frame's `receipt` header, if it could be read. */
  readonly receipt: string | undefined;

  constructor(refusal: FrameError["refusal"], message: string, receipt?: string) {
    super(message);
    this.refusal = refusal;
    this.receipt = receipt;
  }
}

const MAX_QUOTED_CHARACTERS = 80;

/** A peer's text made safe and short for an error message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED_CHARACTERS ? `${text.slice(0, MAX_QUOTED_CHARACTERS)}...` : text);
}
