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

interface HeaderLine {
  /** With its line end. */
  readonly text: string;
  readonly name: string;
  readonly value: string;
}

/** A frame without its body. */
export interface Head {
  readonly command: Command;
  readonly headers: Headers;
  /** For parsing the next head. */
  readonly lines: readonly HeaderLine[];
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

/**
 * Reads a command line and header lines, each with its line end. Throws a `FrameError`. Lines that `earlier` has in the
 * same place are taken from it: its strings are hashed already, which every later stage gains from.
 */
export function parseHead(bytes: Uint8Array, version: Version, limits: Limits, earlier?: Head): Head {
  const malformed = (problem: string): FrameError => refuse("malformed frame", problem, bytes, version);
  let text: string;
  try {
    text = strictUtf8.decode(bytes);
  } catch {
    throw malformed("The command and headers must be UTF-8 text.");
  }

  const commandEnd = text.indexOf("\n");
  const commandText = text.slice(0, withoutCr(text, commandEnd));
  const command = COMMANDS[COMMANDS.indexOf(commandText as Command)];
  if (!command) throw malformed(explainUnknownCommand(commandText));

  const headers = new Map<string, string>();
  const lines: HeaderLine[] = [];
  const known = earlier?.command === command ? earlier.lines : undefined;
  for (let start = commandEnd + 1; start < text.length; ) {
    if (lines.length === limits.maxHeaders) {
      throw refuse("frame too large", `A frame may have ${limits.maxHeaders} headers at most.`, bytes, version);
    }
    const same = known?.[lines.length];
    const line =
      same && text.startsWith(same.text, start) ? same : parseLine(text, start, isHandshake(command) ? "1.0" : version);
    if (typeof line === "string") throw malformed(`Header line ${lines.length + 1} ${line}`);
    lines.push(line);
    if (!headers.has(line.name)) headers.set(line.name, line.value);
    start += line.text.length;
  }
  return { command, headers, lines, bodyLength: bodyLengthOf(command, headers, limits) };
}

/** Or else says what is wrong with it, without repeating it: it could hold a password. */
function parseLine(head: string, start: number, version: Version): HeaderLine | string {
  const lineEnd = head.indexOf("\n", start);
  const colon = head.indexOf(":", start);
  if (colon <= start || colon > lineEnd) return "is not name:value. A blank line must come before the body.";
  const name = unescapeText(head.slice(start, colon), version);
  const value = unescapeText(head.slice(colon + 1, withoutCr(head, lineEnd)), version);
  if (name !== undefined && value !== undefined) return { text: head.slice(start, lineEnd + 1), name, value };
  return `has an escape that STOMP ${version} does not define. Write a backslash as \\\\.`;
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
