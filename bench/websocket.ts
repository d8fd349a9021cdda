// The client's side of WebSocket, for the load. A runtime's own client would be slower than the servers under test.
import { Buffer } from "node:buffer";
import { randomBytes } from "node:crypto";

export const UPGRADE_REQUEST =
  "GET /ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n" +
  `Sec-WebSocket-Key: ${randomBytes(16).toString("base64")}\r\nSec-WebSocket-Protocol: v12.stomp\r\n\r\n`;

const FIRST_CONTROL_OPCODE = 8;

/** One masked message of less than 64 KiB, as a browser sends it. */
export function masked(payload: Buffer, isText: boolean): Buffer {
  const { length } = payload;
  if (length > 0xffff) throw new Error("the load sends no WebSocket message this large");
  const mask = randomBytes(4);
  const size = length < 126 ? [0x80 | length] : [0x80 | 126, length >> 8, length];
  const hidden = payload.map((byte, at) => byte ^ (mask[at & 3] as number));
  return Buffer.concat([Buffer.of(isText ? 0x81 : 0x82, ...size), mask, hidden]);
}

/** Reads the server's answer to the upgrade, and then its messages as one stream. */
export class Unwrapper {
  #rest: Buffer | undefined;
  #onUpgraded: (() => void) | undefined;

  constructor(onUpgraded: () => void) {
    this.#onUpgraded = onUpgraded;
  }

  payloadIn(chunk: Buffer): Buffer {
    const bytes = this.#rest?.length ? Buffer.concat([this.#rest, chunk]) : chunk;
    let at = 0;
    let end = 0;
    if (this.#onUpgraded && bytes.includes("\r\n\r\n")) {
      at = bytes.indexOf("\r\n\r\n") + 4;
      this.#onUpgraded();
      this.#onUpgraded = undefined;
    }
    while (!this.#onUpgraded && at + 2 <= bytes.length) {
      const code = bytes[at + 1] as number;
      const start = at + (code < 126 ? 2 : code === 126 ? 4 : 10);
      if (start > bytes.length) break;
      const size = code < 126 ? code : code === 126 ? bytes.readUInt16BE(at + 2) : bytes.readUInt32BE(at + 6);
      if (start + size > bytes.length) break;
      if (((bytes[at] as number) & 15) < FIRST_CONTROL_OPCODE) {
        bytes.copyWithin(end, start, start + size);
        end += size;
      }
      at = start + size;
    }
    this.#rest = bytes.subarray(at);
    return bytes.subarray(0, end);
  }
}
