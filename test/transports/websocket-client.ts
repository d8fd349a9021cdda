// A bare WebSocket client, which can stop in mid-message, leave pings unanswered and stop reading.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { Duplex } from "node:stream";
import type { TestContext } from "node:test";
import type { ConnectionOptions } from "node:tls";
import { tlsSocket } from "../access/support.ts";
import { cleanUp } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";

export const OPCODE = { continuation: 0, text: 1, binary: 2, close: 8, ping: 9, pong: 10 };

export function webSocketFrame(opcode: number, payload: string | Uint8Array, isLast = true) {
  const bytes = Buffer.from(payload);
  const size = Buffer.alloc(bytes.length < 126 ? 0 : bytes.length < 65_536 ? 2 : 8);
  if (size.length > 0) size.writeUIntBE(bytes.length, Math.max(size.length - 4, 0), Math.min(size.length, 4));
  const sizeCode = size.length === 0 ? bytes.length : size.length === 2 ? 126 : 127;
  const mask = randomBytes(4);
  for (let at = 0; at < bytes.length; at++) bytes[at] ^= mask[at & 3];
  return Buffer.concat([Buffer.of((isLast ? 0x80 : 0) | opcode, 0x80 | sizeCode), size, mask, bytes]);
}

interface Options {
  path?: string;
  headers?: Record<string, string>;
  tls?: ConnectionOptions;
  localAddress?: string;
}

/** `stomp` writes binary messages and reads every message's payload. */
export async function openWebSocket(
  t: TestContext,
  port: number | undefined,
  { path = "/", headers, tls, localAddress }: Options = {},
) {
  const socket = tls
    ? tlsSocket(t, port, tls)
    : net.connect({ port: port as number, host: "127.0.0.1", localAddress }).on("error", () => {});
  cleanUp(t, () => socket.destroy());
  await once(socket, tls ? "secureConnect" : "connect");
  socket.setNoDelay(true);
  const send = (opcode: number, payload: string | Uint8Array) => socket.write(webSocketFrame(opcode, payload));
  const payloads = new Duplex({
    read() {},
    write(chunk, _, done) {
      send(OPCODE.binary, chunk);
      done();
    },
  });
  const stomp = new StompClient(payloads as net.Socket);
  const client = {
    socket,
    stomp,
    send,
    /** The HTTP answer, with its body if it was a refusal. */
    answer: "",
    received: [] as { opcode: number; payload: Buffer }[],
    closeCode: undefined as number | undefined,
  };

  let buffered = Buffer.alloc(0);
  const takeFrame = () => {
    const sizeBytes = buffered[1] === 126 ? 2 : buffered[1] === 127 ? 8 : 0;
    const start = 2 + sizeBytes;
    if (buffered.length < start) return false;
    const size = sizeBytes === 0 ? buffered[1] : sizeBytes === 2 ? buffered.readUInt16BE(2) : buffered.readUInt32BE(6);
    if (buffered.length < start + size) return false;
    const [opcode, payload] = [buffered[0] & 15, buffered.subarray(start, start + size)];
    buffered = buffered.subarray(start + size);
    client.received.push({ opcode, payload });
    if (opcode <= OPCODE.binary) payloads.push(payload);
    if (opcode === OPCODE.close) {
      client.closeCode = payload.length > 0 ? payload.readUInt16BE() : 1005;
      if (socket.writable) socket.end(webSocketFrame(OPCODE.close, payload));
    }
    return true;
  };
  const answered = new Promise<void>((resolve) => {
    socket.on("data", (chunk: Buffer) => {
      buffered = Buffer.concat([buffered, chunk]);
      if (client.answer === "") {
        if (!/^HTTP\/1.1 101 .*?\r\n\r\n/s.test(buffered.toString("latin1"))) return;
        const end = buffered.indexOf("\r\n\r\n") + 4;
        [client.answer, buffered] = [buffered.toString("latin1", 0, end), buffered.subarray(end)];
        resolve();
      }
      while (takeFrame());
    });
    socket.once("close", () => {
      client.answer ||= buffered.toString();
      payloads.push(null);
      resolve();
    });
  });
  const request = {
    Host: `127.0.0.1:${port}`,
    Connection: "Upgrade",
    Upgrade: "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": randomBytes(16).toString("base64"),
    ...headers,
  };
  const lines = Object.entries(request).map(([name, value]) => `${name}: ${value}\r\n`);
  socket.write(`GET ${path} HTTP/1.1\r\n${lines.join("")}\r\n`);
  await answered;
  return client;
}
