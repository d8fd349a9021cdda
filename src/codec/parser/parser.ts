// frame = command EOL *(name ":" value EOL) EOL body NUL, where EOL is LF or CRLF in every version.
// Any run of line ends and NULs between frames is skipped. The same bytes give the same frames however they are split.

import { wordsOf } from "../bytes.ts";
import { negotiateVersion, type Version } from "../dialect.ts";
import { CR, FrameError, isHandshake, LF, mayHaveBody, NO_BODY, NUL, quote } from "../frame.ts";
import { ByteCollector } from "./byte-collector.ts";
import { type HeadProblem, scanHead } from "./head.ts";
import { RawFrame } from "./raw-frame.ts";
import { refuseBody, refuseFlaw, refuseHead, unwantedBody } from "./refusals.ts";
import type { Vocabulary } from "./vocabulary.ts";

export interface DecoderOptions {
  /** Until a CONNECT, STOMP or CONNECTED frame sets it. The default is 1.0. */
  readonly version?: Version;
  readonly maxHeaders?: number;
  /** The command and the headers, with their line ends. */
  readonly maxHeadBytes?: number;
  /** The same for the first frame alone. */
  readonly maxFirstHeadBytes?: number;
  readonly maxBodyBytes?: number;
}

/** Messages from KubeMQ's SDKs can have more in their heads than a STOMP client may send. */
export const CLIENT_LIMITS = { maxHeaders: 100_000, maxHeadBytes: 128 * 1024 * 1024, maxBodyBytes: 1024 * 1024 * 1024 };

/** The longest blank line, CRLF. */
const BLANK_LINE_BYTES = 2;
const OPENING_BYTES = 32;
const GATHER_BYTES = 1024;
const [SPACE, ZERO] = [32, 48];

/** Bytes in, frames out, with no I/O. `present` gives each frame the shape that the caller wants. */
export class FrameParser<T> {
  /** Follows the handshake, so that frames that share a chunk with it are read correctly. */
  version: Version;
  /** Set by the first bad frame. The frames before it were returned; all later input is ignored. */
  failure: FrameError | undefined;
  /** Every byte pushed so far. */
  bytesRead = 0;
  /** How the input began, if that was no frame. It may be another protocol. */
  opening = NO_BODY;
  readonly #maxHeaders: number;
  readonly #maxLaterHeadBytes: number;
  #maxHeadBytes: number;
  readonly #maxBodyBytes: number;
  readonly #vocabulary: Vocabulary;
  readonly #present: (frame: RawFrame) => T;
  #stopped = false;
  /** The start of a head that is not known to be whole. */
  #partialHead: Uint8Array | undefined;
  #partialHeadLength = 0;
  /** The frame whose body is being read. */
  #frame: RawFrame | undefined;
  /** -1 when the body runs to the first NUL. */
  #bodyLength = 0;
  #partialBody: ByteCollector | undefined;

  constructor(options: DecoderOptions, vocabulary: Vocabulary, present: (frame: RawFrame) => T) {
    this.version = options.version ?? "1.0";
    this.#maxHeaders = options.maxHeaders ?? 64;
    this.#maxLaterHeadBytes = options.maxHeadBytes ?? 8192;
    this.#maxHeadBytes = options.maxFirstHeadBytes ?? this.#maxLaterHeadBytes;
    this.#maxBodyBytes = options.maxBodyBytes ?? 100 * 1024 * 1024;
    this.#vocabulary = vocabulary;
    this.#present = present;
  }

  /** Bytes kept for the frame that is not finished. */
  get bufferedBytes(): number {
    return this.#partialHeadLength + (this.#partialBody?.length ?? 0);
  }

  /** The size of the unfinished body: as declared, or else as far as it has come. */
  get unfinishedBodyBytes(): number {
    return this.#frame ? Math.max(this.#bodyLength, this.#partialBody?.length ?? 0) : 0;
  }

  /** Returns the frames that this chunk completes. Their bodies may be views of it, so it must not be reused. */
  push(chunk: Uint8Array): T[] {
    const frames: T[] = [];
    this.bytesRead += chunk.length;
    // Views of a subclass, such as Node's Buffer, are slower to make.
    const bytes =
      chunk.constructor === Uint8Array ? chunk : new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.length);
    if (this.bytesRead === bytes.length) this.opening = bytes.slice(0, OPENING_BYTES);
    const words = wordsOf(bytes);
    try {
      for (let at = 0; at < bytes.length && !this.#stopped; ) {
        if (this.#frame) at = this.#readBody(this.#frame, bytes, at, frames);
        else if (this.#partialHead) at = this.#gatherHead(this.#partialHead, bytes, at);
        else if (isLineEnd(bytes[at]) || bytes[at] === NUL) at++;
        else at = this.#readHead(bytes, words, at);
      }
    } catch (error) {
      if (!(error instanceof FrameError)) throw error;
      this.failure = error;
      this.stop();
    }
    // Waiting for a body must not keep the read that its head came in.
    this.#frame?.detach();
    return frames;
  }

  /** Says that the input has ended, which is a failure in the middle of a frame. */
  end(): void {
    if (this.#frame || this.#partialHead) {
      this.failure = new FrameError("malformed frame", "The input ended in the middle of a frame.");
    }
    this.stop();
  }

  /** Frees what is buffered and ignores all later input. */
  stop(): void {
    this.#stopped = true;
    this.#frame = this.#partialHead = this.#partialBody = undefined;
    this.#partialHeadLength = 0;
  }

  #scan(bytes: Uint8Array, words: DataView, start: number): RawFrame | HeadProblem {
    const end = Math.min(bytes.length, start + this.#maxHeadBytes + BLANK_LINE_BYTES);
    return scanHead(bytes, words, start, end, this.version, this.#maxHeaders, this.#vocabulary);
  }

  /** A head that is cut short or flawed is gathered first, so that no split changes what is said of it. */
  #readHead(bytes: Uint8Array, words: DataView, start: number): number {
    const frame = this.#scan(bytes, words, start);
    if (!(frame instanceof RawFrame) || frame.linesEnd - start > this.#maxHeadBytes) {
      return this.#gatherHead(NO_BODY, bytes, start);
    }
    this.#takeHead(frame, bytes);
    return frame.bodyStart;
  }

  #gatherHead(partial: Uint8Array, bytes: Uint8Array, start: number): number {
    const known = this.#partialHeadLength;
    // Most heads are short, so a read that may hold a hundred frames is not copied all at once.
    const wanted = Math.min(Math.max(known, GATHER_BYTES), this.#maxHeadBytes + BLANK_LINE_BYTES - known);
    const piece = bytes.subarray(start, start + wanted);
    const length = known + piece.length;
    let joined = partial;
    if (length > partial.length) {
      joined = new Uint8Array(Math.max(length, 2 * known));
      joined.set(partial.subarray(0, known));
    }
    joined.set(piece, known);
    const end = this.#findBlankLine(joined, known, length);
    this.#partialHead = end < 0 ? joined : undefined;
    this.#partialHeadLength = end < 0 ? length : 0;
    if (end < 0) return start + piece.length;

    const head = joined.subarray(0, end);
    const frame = this.#scan(head, wordsOf(head), 0);
    if (!(frame instanceof RawFrame)) throw refuseFlaw(frame, head, this.version, this.#maxHeaders);
    this.#takeHead(frame, head);
    return start + end - known;
  }

  /** Returns where the body starts, or -1. */
  #findBlankLine(head: Uint8Array, resumeAt: number, length: number): number {
    for (let at = resumeAt; at < length; at++) {
      if (head[at] === NUL) {
        const problem = "A NUL came before the blank line that ends the headers.";
        throw refuseHead("malformed frame", problem, head.subarray(0, at), this.version);
      }
      if (head[at] !== LF) continue;
      const linesEnd = head[at - 1] === CR ? at - 1 : at;
      if (head[linesEnd - 1] === LF && linesEnd <= this.#maxHeadBytes) return at + 1;
    }
    if (length < this.#maxHeadBytes + BLANK_LINE_BYTES) return -1;
    const problem = `The command and headers may have ${this.#maxHeadBytes} bytes at most.`;
    throw refuseHead("frame too large", problem, head.subarray(0, length), this.version);
  }

  #takeHead(frame: RawFrame, bytes: Uint8Array): void {
    const { command } = frame;
    this.#maxHeadBytes = this.#maxLaterHeadBytes;
    this.opening = NO_BODY;
    // Clients copy a MESSAGE's content-length into its ACK.
    this.#bodyLength = mayHaveBody(command) ? (declaredLength(frame, bytes, this.version) ?? -1) : 0;
    if (this.#bodyLength > this.#maxBodyBytes) throw this.#bodyTooLarge(frame);
    this.#frame = frame;
    if (!isHandshake(command)) return;
    this.version = negotiateVersion(frame.headers.get(command === "CONNECTED" ? "version" : "accept-version")) ?? "1.0";
  }

  #readBody(frame: RawFrame, bytes: Uint8Array, start: number, frames: T[]): number {
    const bodyLength = this.#bodyLength;
    if (bodyLength === 0 && isLineEnd(bytes[start]) && !mayHaveBody(frame.command)) return start + 1;
    const known = this.#partialBody?.length ?? 0;
    const nulAt = bodyLength < 0 ? bytes.indexOf(NUL, start) : start + bodyLength - known;
    const end = nulAt < 0 || nulAt > bytes.length ? bytes.length : nulAt;
    if (known + end - start > this.#maxBodyBytes) throw this.#bodyTooLarge(frame);
    const piece = end === start ? NO_BODY : bytes.subarray(start, end);

    if (end === bytes.length) {
      this.#partialBody ??= new ByteCollector();
      this.#partialBody.add(piece);
      return end;
    }
    if (bytes[end] !== NUL) {
      if (!mayHaveBody(frame.command)) throw unwantedBody(frame);
      const problem = `No NUL came after the ${bodyLength} bytes of content-length. It counts bytes, not characters.`;
      throw refuseBody("malformed frame", problem, frame);
    }
    frame.body = this.#partialBody?.join(piece) ?? piece;
    frames.push(this.#present(frame));
    this.#frame = this.#partialBody = undefined;
    return end + 1;
  }

  #bodyTooLarge(frame: RawFrame): FrameError {
    return refuseBody("frame too large", `A body may have ${this.#maxBodyBytes} bytes at most.`, frame);
  }
}

function isLineEnd(byte: number | undefined): boolean {
  return byte === LF || byte === CR;
}

function declaredLength(frame: RawFrame, bytes: Uint8Array, version: Version): number | undefined {
  const header = frame.find("content-length");
  if (!header) return undefined;
  let length = 0;
  let at = header.colon + 1;
  let end = header.valueEnd;
  if (version === "1.0") {
    while (bytes[at] === SPACE) at++;
    while (bytes[end - 1] === SPACE) end--;
  }
  do {
    const digit = (bytes[at] as number) - ZERO;
    if (digit < 0 || digit > 9) {
      const given = quote(frame.get("content-length") as string);
      const problem = `content-length must be a number of bytes, with no spaces, not ${given}.`;
      throw refuseBody("malformed frame", problem, frame);
    }
    length = length * 10 + digit;
  } while (++at < end);
  return length;
}
