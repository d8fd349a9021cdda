import { Buffer } from "node:buffer";
import { CR, LF } from "../codec/frame.ts";

/** The highest limit that a server can have for one body. */
const MAX_BODY_BYTES = 900 * 1024 * 1024;

/** The functions of node:stream/consumers have no limit, so an endless input would fill the memory. */
export async function* limited(
  chunks: AsyncIterable<Uint8Array>,
  maxBytes = MAX_BODY_BYTES,
): AsyncGenerator<Uint8Array> {
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > maxBytes) throw new Error(`the input has more than ${maxBytes} bytes`);
    yield chunk;
  }
}

/** Lines without their LF or CRLF, one array for each read. They stay bytes, which node:readline would decode. */
export async function* linesOf(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer[]> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  const takeLine = (): Buffer => {
    const line = Buffer.concat(pieces.splice(0));
    size = 0;
    return line.at(-1) === CR ? line.subarray(0, -1) : line;
  };
  for await (const chunk of chunks) {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = chunk.indexOf(LF); end >= 0; start = end + 1, end = chunk.indexOf(LF, start)) {
      pieces.push(chunk.subarray(start, end));
      lines.push(takeLine());
    }
    pieces.push(chunk.subarray(start));
    size += chunk.length - start;
    if (size > MAX_BODY_BYTES) throw new Error(`a line has more than ${MAX_BODY_BYTES} bytes`);
    yield lines;
  }
  if (size > 0) yield [takeLine()];
}
