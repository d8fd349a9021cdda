import { LF, NUL } from "./frame.ts";

const CONTENT_LENGTH = new TextEncoder().encode("content-length:");
const ZERO = 48;

/**
 * Cuts the server's own output into frames and heart-beats, for a transport that sends each alone. It relies on what the
 * server writes: whole frames, LF line ends, and `content-length` on every frame that has a body.
 */
export function splitFrames(chunk: Uint8Array): Uint8Array[] {
  const frames: Uint8Array[] = [];
  for (let start = 0; start < chunk.length; ) {
    const end = chunk[start] === LF ? start + 1 : frameEnd(chunk, start);
    frames.push(chunk.subarray(start, end));
    start = end;
  }
  return frames;
}

function frameEnd(chunk: Uint8Array, start: number): number {
  let bodyLength = 0;
  let line = start;
  while (chunk[line] !== LF) {
    const lineEnd = chunk.indexOf(LF, line);
    if (lineEnd < 0) throw new Error("the chunk ends inside a frame");
    if (CONTENT_LENGTH.every((byte, index) => chunk[line + index] === byte)) {
      for (let at = line + CONTENT_LENGTH.length; at < lineEnd; at++)
        bodyLength = bodyLength * 10 + (chunk[at] as number) - ZERO;
    }
    line = lineEnd + 1;
  }
  const nulAt = line + 1 + bodyLength;
  if (chunk[nulAt] !== NUL) throw new Error("the chunk ends inside a frame");
  return nulAt + 1;
}
