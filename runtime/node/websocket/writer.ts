import { isUtf8 } from "node:buffer";
import type { Framing } from "../../../src/session/connection.ts";
import { FINAL, LENGTH_16, LENGTH_64, MAX_SHORT_LENGTH, Opcode } from "./protocol.ts";

/** Makes each STOMP frame a message: text if it is UTF-8, since a browser would close on any other. */
export const MESSAGE_FRAMING: Framing = {
  maxAddedBytes: 10,
  wrap(bytes, start, end) {
    const size = end - start;
    const sizeBytes = size <= MAX_SHORT_LENGTH ? 0 : size <= 0xffff ? 2 : 8;
    const payloadAt = start + 2 + sizeBytes;
    const opcode = isUtf8(bytes.subarray(start, end)) ? Opcode.text : Opcode.binary;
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
