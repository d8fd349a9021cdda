// STOMP reads a client's messages as one stream of bytes, so no message is ever gathered: each read is unmasked where it
// lies, and its payloads are moved together.
import { isUtf8 } from "node:buffer";
import { CloseCode, FINAL, LENGTH_16, LENGTH_64, MAX_SHORT_LENGTH, Opcode } from "./protocol.ts";

const EXTENSION_BITS = 0x70;
const MASKED = 0x80;
const MASK_BYTES = 4;
const NOT_ASCII = 0x80808080;
/** Turns the mask into a word of the processor's own byte order. */
const maskWord = new Int32Array(1);
const maskBytes = new DataView(maskWord.buffer);

/** Takes a client's WebSocket frames apart, with no I/O. */
export class WebSocketReader {
  /** Set by the peer's close or its first mistake: the code to close with. All later input is ignored. */
  closeCode: number | undefined;
  /** The payload of the latest ping, for the caller to take. */
  ping: Uint8Array | undefined;
  readonly #maxMessageBytes: number;
  /** The start of a header, or of a control frame, that the last read ended in. */
  #rest: Uint8Array | undefined;
  /** Of the message that has begun; 0 between messages. */
  #opcode = 0;
  #messageBytes = 0;
  #isLastFrame = false;
  #payloadLeft = 0;
  /** Turned so that its lowest byte is for the next byte of payload. */
  #mask = 0;
  /** Only for text that arrives in pieces, where one may end inside a character. */
  #textChecker: InstanceType<typeof TextDecoder> | undefined;

  constructor(maxMessageBytes: number) {
    this.#maxMessageBytes = maxMessageBytes;
  }

  /** Returns all the payload in this chunk, whose memory it uses. */
  read(chunk: Uint8Array): Uint8Array {
    const { buffer, byteOffset, length } = this.#rest ? Buffer.concat([this.#rest, chunk]) : chunk;
    const bytes = new Uint8Array(buffer, byteOffset, length);
    const view = new DataView(buffer, byteOffset, length);
    const words = new Int32Array(buffer, 0, (byteOffset + length) >> 2);
    this.#rest = undefined;
    let end = 0;
    for (let at = 0; at < length && this.closeCode === undefined; ) {
      if (this.#payloadLeft === 0) {
        const next = this.#readHeader(bytes, view, words, at);
        if (next < 0) {
          this.#rest = bytes.slice(at);
          break;
        }
        const isControl = (bytes[at] as number) & Opcode.close;
        at = next;
        if (isControl || this.closeCode !== undefined) continue;
      }
      const count = Math.min(this.#payloadLeft, length - at);
      const isAscii = this.#unmask(bytes, words, at, at + count);
      bytes.copyWithin(end, at, at + count);
      this.#payloadLeft -= count;
      const endsMessage = this.#isLastFrame && this.#payloadLeft === 0;
      const needsCheck = this.#opcode === Opcode.text && (!isAscii || this.#textChecker);
      if (needsCheck && !this.#isText(bytes.subarray(end, end + count), endsMessage))
        this.closeCode = CloseCode.notUtf8;
      else end += count;
      at += count;
      if (endsMessage) this.#opcode = this.#messageBytes = 0;
    }
    return bytes.subarray(0, end);
  }

  /** Returns where the payload starts, or a control frame ends; -1 if that is not here yet. */
  #readHeader(bytes: Uint8Array, view: DataView, words: Int32Array, start: number): number {
    if (start + 2 > bytes.length) return -1;
    const first = view.getUint8(start);
    const second = view.getUint8(start + 1);
    const opcode = first & 0x0f;
    const isFinal = (first & FINAL) !== 0;
    let size = second & ~MASKED;
    const isControl = opcode >= Opcode.close;
    const isInPlace = isControl
      ? opcode <= Opcode.pong && isFinal && size <= MAX_SHORT_LENGTH
      : opcode <= Opcode.binary && (opcode === Opcode.continuation) === (this.#opcode !== 0);
    if (!isInPlace || first & EXTENSION_BITS || !(second & MASKED)) return this.#close(CloseCode.protocolError);

    const maskAt = start + 2 + (size === LENGTH_16 ? 2 : size === LENGTH_64 ? 8 : 0);
    const payloadAt = maskAt + MASK_BYTES;
    if (payloadAt + (isControl ? size : 0) > bytes.length) return -1;
    if (size === LENGTH_16) size = view.getUint16(start + 2);
    else if (size === LENGTH_64) size = Number(view.getBigUint64(start + 2));
    this.#mask = view.getInt32(maskAt, true);
    if (isControl) {
      this.#unmask(bytes, words, payloadAt, payloadAt + size);
      this.#takeControl(opcode, bytes.slice(payloadAt, payloadAt + size));
      return payloadAt + size;
    }
    this.#messageBytes += size;
    if (this.#messageBytes > this.#maxMessageBytes) return this.#close(CloseCode.tooLarge);
    this.#opcode ||= opcode;
    this.#isLastFrame = isFinal;
    this.#payloadLeft = size;
    return payloadAt;
  }

  #takeControl(opcode: number, payload: Uint8Array): void {
    if (opcode === Opcode.ping) this.ping = payload;
    if (opcode !== Opcode.close) return;
    const code = payload.length === 0 ? CloseCode.normal : ((payload[0] as number) << 8) | (payload[1] as number);
    if (payload.length === 1 || !mayBeSent(code)) this.closeCode = CloseCode.protocolError;
    else this.closeCode = isUtf8(payload.subarray(2)) ? code : CloseCode.notUtf8;
  }

  #close(code: number): number {
    this.closeCode = code;
    return 0;
  }

  /** Says whether it was all ASCII. `words` is the whole buffer of `bytes`: aligned words are twice as quick as a DataView's. */
  #unmask(bytes: Uint8Array, words: Int32Array, start: number, end: number): boolean {
    const { byteOffset } = bytes;
    const wordsStart = Math.min(start + (-(byteOffset + start) & 3), end);
    const wordsEnd = end - ((end - wordsStart) & 3);
    let bits = this.#unmaskBytes(bytes, start, wordsStart);
    maskBytes.setInt32(0, this.#mask, true);
    const mask = maskWord[0] as number;
    for (let at = (byteOffset + wordsStart) >> 2, last = (byteOffset + wordsEnd) >> 2; at < last; at++) {
      const word = (words[at] as number) ^ mask;
      words[at] = word;
      bits |= word;
    }
    return ((bits | this.#unmaskBytes(bytes, wordsEnd, end)) & NOT_ASCII) === 0;
  }

  /** Returns every bit that is set in any of them. */
  #unmaskBytes(bytes: Uint8Array, start: number, end: number): number {
    let bits = 0;
    for (let at = start; at < end; at++) {
      const byte = (bytes[at] as number) ^ (this.#mask & 0xff);
      bytes[at] = byte;
      bits |= byte;
      this.#mask = (this.#mask >>> 8) | (this.#mask << 24);
    }
    return bits;
  }

  #isText(piece: Uint8Array, endsMessage: boolean): boolean {
    if (endsMessage && !this.#textChecker) return isUtf8(piece);
    const checker = this.#textChecker ?? new TextDecoder("utf-8", { fatal: true });
    this.#textChecker = endsMessage ? undefined : checker;
    try {
      checker.decode(piece, { stream: !endsMessage });
      return true;
    } catch {
      return false;
    }
  }
}

/** The codes that the registry gives to close frames, and those left to libraries and applications. */
function mayBeSent(code: number): boolean {
  return (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) || (code >= 3000 && code <= 4999);
}
