import { Buffer } from "node:buffer";
import process from "node:process";
import { CR, LF } from "../codec/frame.ts";
import { remark } from "./terminal.ts";

/** No server takes more. */
const MAX_BODY_BYTES = 900 * 1024 * 1024;

/** The argument, or else all of standard input. */
export async function bodyFrom(argument: string | undefined): Promise<Uint8Array> {
  if (argument !== undefined) return Buffer.from(argument);
  if (process.stdin.isTTY) remark("Type the body, then Ctrl-D.");
  const pieces = new Pieces();
  for await (const chunk of process.stdin) pieces.add(chunk);
  return pieces.take();
}

/** Standard input's lines as bytes, without their LF or CRLF, one array for each read. */
export async function* inputLines(): AsyncGenerator<Uint8Array[]> {
  const pieces = new Pieces();
  const takeLine = (): Uint8Array => {
    const line = pieces.take();
    return line.at(-1) === CR ? line.subarray(0, -1) : line;
  };
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    const lines: Uint8Array[] = [];
    let start = 0;
    for (let end = chunk.indexOf(LF); end >= 0; start = end + 1, end = chunk.indexOf(LF, start)) {
      pieces.add(chunk.subarray(start, end));
      lines.push(takeLine());
    }
    pieces.add(chunk.subarray(start));
    yield lines;
  }
  if (pieces.bytes > 0) yield [takeLine()];
}

class Pieces {
  bytes = 0;
  #pieces: Uint8Array[] = [];

  add(piece: Uint8Array): void {
    this.bytes += piece.length;
    if (this.bytes > MAX_BODY_BYTES) throw new Error(`the input has a body of more than ${MAX_BODY_BYTES} bytes`);
    this.#pieces.push(piece);
  }

  take(): Uint8Array {
    this.bytes = 0;
    return Buffer.concat(this.#pieces.splice(0));
  }
}
