import { unescapeText, type Version } from "./dialect.ts";
import {
  CLIENT_COMMANDS,
  type Command,
  CR,
  FrameError,
  type Headers,
  isHandshake,
  mayHaveBody,
  quote,
  SERVER_COMMANDS,
} from "./frame.ts";

/** A frame without its body. */
export interface Head {
  readonly command: Command;
  readonly headers: Headers;
  /** -1 when the body runs to the first NUL. */
  readonly bodyLength: number;
}

export interface Limits {
  readonly maxHeaders: number;
  /** The command and the headers, with their line ends. */
  readonly maxHeadBytes: number;
  readonly maxBodyBytes: number;
}

const COMMANDS: readonly Command[] = [...CLIENT_COMMANDS, ...SERVER_COMMANDS];
const TLS_HANDSHAKE = 0x16;
const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const lenientUtf8 = new TextDecoder();

/** Reads a command line and header lines, each with its line end. Throws a `FrameError`. */
export function parseHead(bytes: Uint8Array, version: Version, limits: Limits): Head {
  const malformed = (problem: string): FrameError => refuse("malformed frame", problem, bytes, version);
  let text: string;
  try {
    text = strictUtf8.decode(bytes);
  } catch {
    throw malformed("The command and headers must be UTF-8 text.");
  }

  let lineEnd = text.indexOf("\n");
  const commandText = text.slice(0, withoutCr(text, lineEnd));
  const command = COMMANDS[COMMANDS.indexOf(commandText as Command)];
  if (!command) throw malformed(explainUnknownCommand(commandText));

  const headers = new Map<string, string>();
  const hasEscapes = !isHandshake(command) && text.includes("\\");
  for (let count = 1, start = lineEnd + 1; start < text.length; count++, start = lineEnd + 1) {
    if (count > limits.maxHeaders) {
      throw refuse("frame too large", `A frame may have ${limits.maxHeaders} headers at most.`, bytes, version);
    }
    lineEnd = text.indexOf("\n", start);
    const end = withoutCr(text, lineEnd);
    const colon = text.indexOf(":", start);
    if (colon <= start || colon >= end) {
      throw malformed(`Header line ${count} is not name:value. A blank line must come before the body.`);
    }
    let name: string | undefined = text.slice(start, colon);
    let value: string | undefined = text.slice(colon + 1, end);
    if (hasEscapes) {
      name = unescapeText(name, version);
      value = unescapeText(value, version);
    }
    if (name === undefined || value === undefined) {
      throw malformed(
        `The header ${quote(text.slice(start, colon))} has an escape that STOMP ${version} does not define. Write a backslash as \\\\.`,
      );
    }
    if (!headers.has(name)) headers.set(name, value);
  }
  return { command, headers, bodyLength: bodyLengthOf(command, headers, limits) };
}

/** The error for a head that cannot be parsed, with its receipt if the bytes hold one. */
export function refuse(
  refusal: FrameError["refusal"],
  problem: string,
  head: Uint8Array,
  version: Version,
): FrameError {
  if (head[0] === TLS_HANDSHAKE) {
    return new FrameError(
      "malformed frame",
      "This looks like TLS, but this port speaks plain STOMP. Use the TLS port.",
    );
  }
  const receipt = /\nreceipt:([^\n\0]*?)\r?\n/.exec(lenientUtf8.decode(head))?.[1];
  return new FrameError(refusal, problem, receipt && unescapeText(receipt, version));
}

export function bodyTooLarge(headers: Headers, limits: Limits): FrameError {
  return new FrameError(
    "frame too large",
    `A body may have ${limits.maxBodyBytes} bytes at most.`,
    headers.get("receipt"),
  );
}

export function unwantedBody(command: Command, headers: Headers): FrameError {
  const problem = `${command} has no body: the NUL must come straight after the blank line.`;
  return new FrameError("malformed frame", problem, headers.get("receipt"));
}

function bodyLengthOf(command: Command, headers: Headers, limits: Limits): number {
  const declared = headers.get("content-length");
  if (declared === undefined) return mayHaveBody(command) ? -1 : 0;
  if (!/^\d+$/.test(declared)) {
    const problem = `content-length must be a number of bytes, with no spaces, not ${quote(declared)}.`;
    throw new FrameError("malformed frame", problem, headers.get("receipt"));
  }
  const length = Number(declared);
  if (length > 0 && !mayHaveBody(command)) throw unwantedBody(command, headers);
  if (length > limits.maxBodyBytes) throw bodyTooLarge(headers, limits);
  return length;
}

function withoutCr(text: string, lineEnd: number): number {
  return text.charCodeAt(lineEnd - 1) === CR ? lineEnd - 1 : lineEnd;
}

function explainUnknownCommand(text: string): string {
  if (/ HTTP\/\d/.test(text))
    return "This looks like HTTP, but this port speaks plain STOMP. WebSocket has its own port.";
  // The rest of the line is not repeated: it could hold a password.
  const word = /[A-Za-z]+/.exec(text)?.[0] ?? "";
  const meant = COMMANDS.find((command) => command === word.toUpperCase());
  if (meant) return `Write ${meant} in capitals and alone on its line, which ends with LF or CRLF.`;
  return `The first line of a frame must be a STOMP command, but this one begins with ${quote(word)}.`;
}
