import { canCarry, escapeText, headerLine, type Version } from "./dialect.ts";
import {
  BACKSLASH,
  COLON,
  type Command,
  CR,
  type Frame,
  FrameError,
  isHandshake,
  LF,
  mayHaveBody,
  NO_BODY,
  NUL,
  quote,
} from "./frame.ts";

/** The most that one UTF-16 unit takes, as UTF-8 or as an escape. */
export const BYTES_PER_CHARACTER = 3;

export type Header = readonly [name: string, value: string];

const utf8 = new TextEncoder();
const RECEIPT_OPENING = utf8.encode("RECEIPT\nreceipt-id:");

/**
 * One frame as bytes, with `content-length` set from the body. Throws a `FrameError` for a header that the version has
 * no way to write, rather than let it break the frame. A frame that `isText` gets no length, and must hold no NUL.
 */
export function encodeFrame({ command, headers, body }: Frame, version: Version, isText = false): Uint8Array {
  const dialect = isHandshake(command) ? "1.0" : version;
  if (body.length > 0 && !mayHaveBody(command)) throw new FrameError("malformed frame", `${command} has no body.`);
  const given = [...headers].filter(([name]) => name !== "content-length");
  for (const [name, value] of given) {
    // With escapes, any text but a NUL can be written. 1.0 can write a CR anywhere but at the end of a line.
    const writable =
      dialect === "1.0" ? canCarry(name, value.replace(/\r(?!$)/g, ""), dialect) : canCarry(name, value, "1.2");
    if (!writable) throw new FrameError("malformed frame", `STOMP ${dialect} cannot carry the header ${quote(name)}.`);
  }
  return assemble(command, mayHaveBody(command) && !isText ? [lengthOf(body), ...given] : given, body, dialect);
}

export function encodeConnected(version: Version, session: string, others: readonly Header[]): Uint8Array {
  const headers = new Map([["version", version], ["session", session], ...others]);
  return encodeFrame({ command: "CONNECTED", headers, body: NO_BODY }, version);
}

/** `detail` becomes the body, as a line of text. */
export function encodeError(headers: readonly Header[], detail: string, version: Version): Uint8Array {
  const body = utf8.encode(`${detail}\n`);
  return assemble("ERROR", [...headers, ["content-type", "text/plain"], lengthOf(body)], body, version);
}

export function maxReceiptBytes(id: string): number {
  return RECEIPT_OPENING.length + BYTES_PER_CHARACTER * id.length + 3;
}

/** Receipts come as often as messages, so they too are written in place. Returns where the frame ends. */
export function writeReceipt(id: string, version: Version, target: Uint8Array, start: number): number {
  target.set(RECEIPT_OPENING, start);
  const end = writeText(id, version, target, start + RECEIPT_OPENING.length);
  target[end] = target[end + 1] = LF;
  target[end + 2] = NUL;
  return end + 3;
}

/** Writes a header's name or value, escaped, and returns where it ends. */
export function writeText(text: string, version: Version, target: Uint8Array, start: number): number {
  // For short ASCII, a loop is quicker than a call into the runtime.
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code <= CR || code >= 0x80 || code === COLON || code === BACKSLASH) {
      return start + utf8.encodeInto(escapeText(text, version), target.subarray(start)).written;
    }
    target[start + index] = code;
  }
  return start + text.length;
}

function lengthOf(body: Uint8Array): Header {
  return ["content-length", String(body.length)];
}

function assemble(command: Command, headers: readonly Header[], body: Uint8Array, version: Version): Uint8Array {
  const head = utf8.encode(
    `${command}\n${headers.map(([name, value]) => headerLine(name, value, version)).join("")}\n`,
  );
  const bytes = new Uint8Array(head.length + body.length + 1);
  bytes.set(head);
  bytes.set(body, head.length);
  return bytes;
}
