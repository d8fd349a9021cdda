// The numbers of RFC 6455, and the frames that a server writes.
import { isUtf8 } from "node:buffer";
import type { Framing } from "../../../src/session/connection.ts";

export const Opcode = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 } as const;
export const CloseCode = { normal: 1000, protocolError: 1002, notUtf8: 1007, tooLarge: 1009 } as const;

/** In a frame's first byte: it is the last of its message. */
export const FINAL = 0x80;
/** In its second: a length up to this stands there itself, and the next two values announce one of 2 and of 8 bytes. */
export const MAX_SHORT_LENGTH = 125;
export const LENGTH_16 = 126;
export const LENGTH_64 = 127;

/** Makes each STOMP frame a message: text if it is UTF-8, since a browser would close on any other. */
export const MESSAGE_FRAMING: Framing = {
  maxAddedBytes: 10,
  wrap(bytes, start, end, body) {
    const size = end - start;
    const sizeBytes = size <= MAX_SHORT_LENGTH ? 0 : size <= 0xffff ? 2 : 8;
    const payloadAt = start + 2 + sizeBytes;
    const opcode = !body || isUtf8(body) ? Opcode.text : Opcode.binary;
    bytes.copyWithin(payloadAt, start, end);
    bytes[start] = FINAL | opcode;
    bytes[start + 1] = sizeBytes === 0 ? size : sizeBytes === 2 ? LENGTH_16 : LENGTH_64;
    for (let at = payloadAt, rest = size; at > start + 2; rest >>>= 8) bytes[--at] = rest;
    return payloadAt + size;
  },
};

/** `payload` has 125 bytes at most. */
export function controlFrame(opcode: number, payload: Iterable<number> = []): Uint8Array {
  const bytes = [...payload];
  return Uint8Array.of(FINAL | opcode, bytes.length, ...bytes);
}
