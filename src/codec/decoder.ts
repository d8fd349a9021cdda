// frame = command EOL *(name ":" value EOL) EOL body NUL, where EOL is LF or CRLF in every version.
// Any run of line ends between frames is skipped. The same bytes give the same frames however they are split.
import { ByteCollector } from "./byte-collector.ts";
import { negotiateVersion, type Version } from "./dialect.ts";
import { CR, type Frame, FrameError, isHandshake, LF, mayHaveBody, NO_BODY, NUL } from "./frame.ts";
import { bodyTooLarge, type Head, type Limits, parseHead, refuse, unwantedBody } from "./head.ts";

import { LastHead } from "./last-head.ts";

export interface DecoderOptions extends Partial<Limits> {
  /** Until a CONNECT, STOMP or CONNECTED frame sets it. The default is 1.0. */
  readonly version?: Version;
}

/** The longest blank line, CRLF. */
const BLANK_LINE_BYTES = 2;

/** Bytes in, frames out, with no I/O. */
export class FrameDecoder {
  /** Follows the handshake, so that frames that share a chunk with it are read correctly. */
  version: Version;
  /** Set by the first bad frame. The frames before it were returned; all later input is ignored. */
  failure: FrameError | undefined;
  /** Every byte pushed so far. */
  bytesRead = 0;
  readonly #limits: Limits;
  #stopped = false;
  /** The start of a head that the last chunk ended in. */
  #partialHead: Uint8Array | undefined;
  #partialHeadLength = 0;
  /** The head whose body is being read. */
  #head: Head | undefined;
  #partialBody: ByteCollector | undefined;
  readonly #lastSend = new LastHead();

  constructor(options: DecoderOptions = {}) {
    const { version = "1.0", maxHeaders = 64, maxHeadBytes = 8192, maxBodyBytes = 100 * 1024 * 1024 } = options;
    this.version = version;
    this.#limits = { maxHeaders, maxHeadBytes, maxBodyBytes };
  }

  /** Bytes kept for the frame that is not finished. */
  get bufferedBytes(): number {
    return this.#partialHeadLength + (this.#partialBody?.length ?? 0);
  }

  /** The size of the unfinished body: as declared, or else as far as it has come. */
  get unfinishedBodyBytes(): number {
    return Math.max(this.#head?.bodyLength ?? 0, this.#partialBody?.length ?? 0);
  }

  /** Returns the frames that this chunk completes. Their bodies may be views of it, so it must not be reused. */
  push(chunk: Uint8Array): Frame[] {
    const frames: Frame[] = [];
    this.bytesRead += chunk.length;
    // Views of a subclass, such as Node's Buffer, are slower to make.
    const bytes =
      chunk.constructor === Uint8Array ? chunk : new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.length);
    try {
      for (let at = 0; at < bytes.length && !this.#stopped; ) {
        if (this.#head) at = this.#readBody(this.#head, bytes, at, frames);
        else if (this.#partialHead) at = this.#continueHead(this.#partialHead, bytes, at);
        else if (bytes[at] === LF || bytes[at] === CR) at++;
        else at = this.#readHead(bytes, at);
      }
    } catch (error) {
      if (!(error instanceof FrameError)) throw error;
      this.failure = error;
      this.stop();
    }
    this.#lastSend.detach();
    return frames;
  }

  /** Says that the input has ended, which is a failure in the middle of a frame. */
  end(): void {
    if (this.#head || this.#partialHead) {
      this.failure = new FrameError("malformed frame", "The input ended in the middle of a frame.");
    }
    this.stop();
  }

  /** Frees what is buffered and ignores all later input. */
  stop(): void {
    this.#stopped = true;
    this.#head = this.#partialHead = this.#partialBody = undefined;
    this.#partialHeadLength = 0;
  }

  #readHead(bytes: Uint8Array, start: number): number {
    this.#head = this.#lastSend.match(bytes, start);
    if (this.#head) return start + this.#lastSend.length;
    const end = this.#scanHead(bytes, start, start, bytes.length);
    if (end >= 0) return end;
    this.#partialHead = bytes.slice(start);
    this.#partialHeadLength = bytes.length - start;
    return bytes.length;
  }

  #continueHead(partial: Uint8Array, bytes: Uint8Array, start: number): number {
    const known = this.#partialHeadLength;
    const piece = bytes.subarray(start, start + this.#limits.maxHeadBytes + BLANK_LINE_BYTES - known);
    const length = known + piece.length;
    let joined = partial;
    if (length > partial.length) {
      joined = new Uint8Array(Math.max(length, 2 * known));
      joined.set(partial.subarray(0, known));
    }
    joined.set(piece, known);
    const end = this.#scanHead(joined, 0, known, length);
    this.#partialHead = end < 0 ? joined : undefined;
    this.#partialHeadLength = end < 0 ? length : 0;
    return start + (end < 0 ? piece.length : end - known);
  }

  /** Looks for the blank line, from `resumeAt` on. Takes the head and returns where the body starts, or returns -1. */
  #scanHead(bytes: Uint8Array, start: number, resumeAt: number, available: number): number {
    const limit = start + this.#limits.maxHeadBytes;
    const end = Math.min(available, limit + BLANK_LINE_BYTES);
    for (let at = resumeAt; at < end; at++) {
      const byte = bytes[at] as number;
      if (byte > LF) continue;
      if (byte === NUL) {
        const problem = "A NUL came before the blank line that ends the headers.";
        throw refuse("malformed frame", problem, bytes.subarray(start, at), this.version);
      }
      if (byte !== LF) continue;
      const headEnd = bytes[at - 1] === CR ? at - 1 : at;
      if (bytes[headEnd - 1] !== LF || headEnd > limit) continue;
      const head = parseHead(bytes.subarray(start, headEnd), this.version, this.#limits, this.#lastSend.head);
      this.#takeHead(head);
      if (head.command === "SEND") this.#lastSend.remember(head, bytes, start, at + 1);
      return at + 1;
    }
    if (end < limit + BLANK_LINE_BYTES) return -1;
    const problem = `The command and headers may have ${this.#limits.maxHeadBytes} bytes at most.`;
    throw refuse("frame too large", problem, bytes.subarray(start, end), this.version);
  }

  #takeHead(head: Head): void {
    this.#head = head;
    if (!isHandshake(head.command)) return;
    this.#lastSend.forget();
    this.version =
      negotiateVersion(head.headers.get(head.command === "CONNECTED" ? "version" : "accept-version")) ?? "1.0";
  }

  #readBody(head: Head, bytes: Uint8Array, start: number, frames: Frame[]): number {
    const { command, headers, bodyLength } = head;
    const known = this.#partialBody?.length ?? 0;
    const nulAt = bodyLength < 0 ? bytes.indexOf(NUL, start) : start + bodyLength - known;
    const end = nulAt < 0 || nulAt > bytes.length ? bytes.length : nulAt;
    if (known + end - start > this.#limits.maxBodyBytes) throw bodyTooLarge(headers, this.#limits);
    const piece = end === start ? NO_BODY : bytes.subarray(start, end);

    if (end === bytes.length) {
      this.#partialBody ??= new ByteCollector();
      this.#partialBody.add(piece);
      return end;
    }
    if (bytes[end] !== NUL) {
      if (!mayHaveBody(command)) throw unwantedBody(command, headers);
      const problem = `No NUL came after the ${bodyLength} bytes of content-length. It counts bytes, not characters.`;
      throw new FrameError("malformed frame", problem, headers.get("receipt"));
    }
    frames.push({ command, headers, body: this.#partialBody?.join(piece) ?? piece });
    this.#head = this.#partialBody = undefined;
    return end + 1;
  }
}
