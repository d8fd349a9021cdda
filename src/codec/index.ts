// The package's `stompgate/codec` export. It uses web standards only, so it runs in a browser.
export { FrameDecoder } from "./decoder.ts";
export type { Version } from "./dialect.ts";
export { encodeFrame } from "./encoder.ts";
export { type Command, type Frame, FrameError } from "./frame.ts";
export type { DecoderOptions } from "./parser/parser.ts";
export { decodeFrames, encodeFrames } from "./streams.ts";
