// Words for what the parser refuses. None repeats a header's line: it could hold a password.
import { unescapeText, type Version } from "../dialect.ts";
import { COMMANDS, FrameError, quote } from "../frame.ts";
import { type HeadProblem, isUtf8 } from "./head.ts";
import type { RawFrame } from "./raw-frame.ts";

const lenientUtf8 = new TextDecoder("utf-8", { ignoreBOM: true });

/** The error for a head that cannot be parsed, with its receipt if the bytes hold one. */
export function refuseHead(
  refusal: FrameError["refusal"],
  problem: string,
  head: Uint8Array,
  version: Version,
): FrameError {
  const receipt = /\nreceipt:([^\n\0]*?)\r?\n/.exec(lenientUtf8.decode(head))?.[1];
  return new FrameError(refusal, problem, receipt && unescapeText(receipt, version));
}

/** `head` is whole. */
export function refuseFlaw(
  { kind, line }: HeadProblem,
  head: Uint8Array,
  version: Version,
  maxHeaders: number,
): FrameError {
  const malformed = (problem: string): FrameError => refuseHead("malformed frame", problem, head, version);
  if (!isUtf8(head)) return malformed("The command and headers must be UTF-8 text.");
  switch (kind) {
    case "too many headers":
      return refuseHead("frame too large", `A frame may have ${maxHeaders} headers at most.`, head, version);
    case "no colon":
      return malformed(`Header line ${line} is not name:value. A blank line must come before the body.`);
    case "escape":
      return malformed(
        `Header line ${line} has an escape that STOMP ${version} does not define. Write a backslash as \\\\.`,
      );
    default:
      return malformed(explainUnknownCommand(lenientUtf8.decode(head).split("\n")[0] as string));
  }
}

/** The error for a frame whose head is good. */
export function refuseBody(refusal: FrameError["refusal"], problem: string, frame: RawFrame): FrameError {
  return new FrameError(refusal, problem, frame.headers.get("receipt"));
}

export function unwantedBody(frame: RawFrame): FrameError {
  const problem = `${frame.command} has no body: nothing but line ends may come between the blank line and the NUL.`;
  return refuseBody("malformed frame", problem, frame);
}

function explainUnknownCommand(text: string): string {
  const word = /[A-Za-z]+/.exec(text)?.[0] ?? "";
  const meant = COMMANDS.find((command) => command === word.toUpperCase());
  if (meant) return `Write ${meant} in capitals and alone on its line, which ends with LF or CRLF.`;
  return `The first line of a frame must be a STOMP command, but this one begins with ${quote(word)}.`;
}
