import { FrameDecoder } from "./decoder.ts";
import type { Version } from "./dialect.ts";
import { encodeFrame } from "./encoder.ts";
import { type Frame, type FrameError, HEART_BEAT } from "./frame.ts";

function rethrow(error: FrameError): never {
  throw error;
}

/**
 * Gives one array for each chunk: all the frames that it completes, which for a heart-beat is none. After the frames
 * that precede a bad one, the stream errors, unless `onFailure` is given and returns.
 */
export function decodeFrames(
  decoder: FrameDecoder = new FrameDecoder(),
  onFailure: (error: FrameError) => void = rethrow,
): TransformStream<Uint8Array, Frame[]> {
  return new TransformStream({
    transform(chunk, output) {
      output.enqueue(decoder.push(chunk));
      if (decoder.failure) onFailure(decoder.failure);
    },
    flush() {
      decoder.end();
      if (decoder.failure) onFailure(decoder.failure);
    },
  });
}

/** Gives one chunk for each array of frames. An empty array is a heart-beat. */
export function encodeFrames(version: Version): TransformStream<readonly Frame[], Uint8Array> {
  return new TransformStream({
    transform(frames, output) {
      const encoded = frames.map((frame) => encodeFrame(frame, version));
      const chunk = new Uint8Array(encoded.reduce((total, bytes) => total + bytes.length, 0));
      let at = 0;
      for (const bytes of encoded) {
        chunk.set(bytes, at);
        at += bytes.length;
      }
      output.enqueue(frames.length > 0 ? chunk : Uint8Array.of(HEART_BEAT));
    },
  });
}
