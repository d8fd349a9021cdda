import { escapeText, headerLine, type Version } from "./dialect.ts";
import { BYTES_PER_CHARACTER, type Header, writeText } from "./encoder.ts";
import { COLON, LF, NUL } from "./frame.ts";
import { type HeaderLines, type Recipient, suits, transcode } from "./header-lines.ts";

/** What all the MESSAGE frames of one subscription have in common. */
export interface MessageForm {
  readonly subscription: string | undefined;
  /** The start of every destination, or all of it. */
  readonly destination: string;
  /** A message's id is this and a number. */
  readonly idPrefix: string;
  /** Whether an `ack` header repeats the id. */
  readonly withAck: boolean;
  /** Headers that each of them has. */
  readonly fixed?: readonly Header[];
}

/** How one MESSAGE differs from the usual. */
export interface Variation {
  /** Replaces the numbered `message-id`. It needs no escapes. */
  readonly messageId: string | undefined;
  /** It has no `content-length`. */
  readonly isText: boolean | undefined;
}

const ZERO = 48;
const utf8 = new TextEncoder();
const LENGTH_OPENING = utf8.encode("\ncontent-length:");
/** Two ids and a length, with the line ends. */
const MAX_NUMBERS_BYTES = 3 * 16 + 2;

/** Writes MESSAGE frames in place: fixed pieces, two numbers, and copies of the passed-on lines and the body. */
export class MessageEncoder {
  readonly #recipient: Recipient;
  /** Each ends where something that varies comes. */
  readonly #opening: Uint8Array;
  readonly #idPrefixBytes: number;
  readonly #ackOpening: Uint8Array | undefined;
  readonly #destinationOpening: Uint8Array;
  readonly #fixedBytes: number;

  constructor(recipient: Recipient, { subscription, destination, idPrefix, withAck, fixed = [] }: MessageForm) {
    const { version } = recipient;
    const subscriptionLine = subscription === undefined ? "" : headerLine("subscription", subscription, version);
    this.#recipient = recipient;
    const fixedLines = fixed.map(([name, value]) => headerLine(name, value, version)).join("");
    this.#opening = utf8.encode(`MESSAGE\n${subscriptionLine}${fixedLines}message-id:${idPrefix}`);
    this.#idPrefixBytes = utf8.encode(idPrefix).length;
    this.#ackOpening = withAck ? utf8.encode(`\nack:${idPrefix}`) : undefined;
    this.#destinationOpening = utf8.encode(`\ndestination:${escapeText(destination, version)}`);
    const pieces = [this.#opening, this.#ackOpening, this.#destinationOpening, LENGTH_OPENING];
    this.#fixedBytes = pieces.reduce((total, piece) => total + (piece?.length ?? 0), MAX_NUMBERS_BYTES);
  }

  maxHeadBytes(destinationRest: string, headers: readonly Header[], lines: HeaderLines, variation?: Variation): number {
    let characters = destinationRest.length + (variation?.messageId?.length ?? 0);
    if (headers.length > 0) for (const [name, value] of headers) characters += name.length + value.length + 1;
    return this.#fixedBytes + BYTES_PER_CHARACTER * characters + lines.bytes.length;
  }

  /** `headers` are the server's own, and go ahead of the passed-on `lines`. Returns where the body starts. */
  writeHead(
    number: number,
    destinationRest: string,
    headers: readonly Header[],
    lines: HeaderLines,
    bodyBytes: number,
    target: Uint8Array,
    start: number,
    variation?: Variation,
  ): number {
    const { version } = this.#recipient;
    let at = writeBytes(this.#opening, target, start);
    if (variation?.messageId === undefined) at = writeNumber(number, target, at);
    else at = writeText(variation.messageId, version, target, at - this.#idPrefixBytes);
    if (this.#ackOpening) at = writeNumber(number, target, writeBytes(this.#ackOpening, target, at));
    at = writeBytes(this.#destinationOpening, target, at);
    if (destinationRest !== "") at = writeText(destinationRest, version, target, at);
    // Ruby's client finds the body's length by searching for the text, so content-length precedes every other header.
    if (!variation?.isText) at = writeNumber(bodyBytes, target, writeBytes(LENGTH_OPENING, target, at));
    target[at++] = LF;
    if (headers.length > 0) at = writeHeaders(headers, version, target, at);
    if (suits(lines.escapeLevel, version)) at = writeBytes(lines.bytes, target, at);
    else at = transcode(lines.bytes, this.#recipient, target, at);
    target[at] = LF;
    return at + 1;
  }
}

/** Ends a frame whose head is written. A body that leaves in a write of its own is given as empty. */
export function writeBody(body: Uint8Array, target: Uint8Array, start: number): number {
  const end = writeBytes(body, target, start);
  target[end] = NUL;
  return end + 1;
}

function writeHeaders(headers: readonly Header[], version: Version, target: Uint8Array, start: number): number {
  let at = start;
  for (const [name, value] of headers) {
    at = writeText(name, version, target, at);
    target[at++] = COLON;
    at = writeText(value, version, target, at);
    target[at++] = LF;
  }
  return at;
}

function writeBytes(bytes: Uint8Array, target: Uint8Array, start: number): number {
  target.set(bytes, start);
  return start + bytes.length;
}

function writeNumber(number: number, target: Uint8Array, start: number): number {
  // Past 31 bits, division is no longer the processor's quick kind.
  if (number > 0x7fffffff) return writeText(String(number), "1.0", target, start);
  let end = start + 1;
  for (let bound = 10; bound <= number; bound *= 10) end++;
  for (let at = end, rest = number | 0; at > start; rest = (rest / 10) | 0) target[--at] = ZERO + (rest % 10);
  return end;
}
