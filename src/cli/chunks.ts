import { Buffer } from "node:buffer";
import { CR, LF } from "../codec/frame.ts";

/** No server takes more. */
const MAX_BODY_BYTES = 900 * 1024 * 1024;

export async function bytesOf(chunks: AsyncIterable<Uint8Array>): Promise<Buffer> {
  const pieces = new Pieces();
  for await (const chunk of chunks) pieces.add(chunk);
  return pieces.take();
}

/** Lines as bytes, without their LF or CRLF, one array for each read. */
export async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer[]> {
  const pieces = new Pieces();
  const takeLine = (): Buffer => {
    const line = pieces.take();
    return line.at(-1) === CR ? line.subarray(0, -1) : line;
  };
  for await (const chunk of chunks) {
    const lines: Buffer[] = [];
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
    if (this.bytes > MAX_BODY_BYTES) throw new Error(`a body or line has more than ${MAX_BODY_BYTES} bytes`);
    this.#pieces.push(piece);
  }

  take(): Buffer {
    this.bytes = 0;
    return Buffer.concat(this.#pieces.splice(0));
  }
}
