// What a session relies on from a connection, checked on the listeners alone.
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { TrustedProxies } from "../../src/access/network/addresses.ts";
import { systemClock } from "../../src/broker/clock.ts";
import type { Connection } from "../../src/session/connection.ts";
import { tlsSocket } from "../access/support.ts";
import { certificateAuthority } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { runtime } from "../support/runtime.ts";
import { cleanUp } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { OPCODE, openWebSocket, webSocketFrame } from "./websocket-client.ts";

const authority = certificateAuthority();
const certificates = { ...authority.issue("localhost"), requireClientCertificate: false };
const address = { host: "127.0.0.1", port: 0 };
const PIECE = Buffer.alloc(128 * 1024, "x");
/** Far more than the system's own buffers hold. */
const MOST_PIECES = 512;

/** Stands between client and listener, to stop reading or vanish. A paused TLS client on Deno would go on reading. */
async function relayTo(t: TestContext, port: number) {
  const link = net.connect({ port, host: "127.0.0.1", allowHalfOpen: true }).on("error", () => {});
  const relay = net.createServer({ allowHalfOpen: true }, (client) => {
    client.on("error", () => {}).pipe(link);
    link.on("data", (chunk) => client.write(chunk)).on("close", () => client.destroy());
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => relay.close() && link.destroy());
  return { link, port: (relay.address() as net.AddressInfo).port };
}

async function connect(t: TestContext, transport: "tls" | "ws" | "wss") {
  let connection!: Connection;
  // Another test's client may call at a port that was once its server's. Only a started connection is ours.
  const admit = () => {
    let started = false;
    return {
      start(ours: Connection) {
        started = true;
        connection = ours;
      },
      abandon: () => assert.ok(!started, "abandoned after its start"),
    };
  };
  const options = {
    proxies: new TrustedProxies([]),
    allowsOrigin: () => true,
    maxMessageBytes: 2 ** 20,
    clock: systemClock,
    pingIntervalMs: 0,
  };
  const listener = await (transport === "tls"
    ? runtime.listenTls(address, certificates, admit)
    : runtime.listenWebSocket(
        address,
        { ...options, certificates: transport === "wss" ? certificates : undefined },
        admit,
      ));
  cleanUp(t, () => listener.close());
  const { link, port } = await relayTo(t, listener.port);
  const tls = transport === "ws" ? undefined : { ca: authority.cert };
  const socket = transport === "tls" ? tlsSocket(t, port, { ...tls }) : (await openWebSocket(t, port, { tls })).socket;
  if (transport === "tls") await once(socket, "secureConnect");
  await eventually(() => connection !== undefined, "the connection to start");
  cleanUp(t, () => connection.destroy());
  assert.deepEqual([connection.transport, connection.remote], [transport, { host: "127.0.0.1", port: link.localPort }]);
  const wirePiece = transport === "tls" ? PIECE : webSocketFrame(OPCODE.binary, PIECE);
  const sendPiece = () => new Promise((resolve) => socket.write(wirePiece, resolve));
  return { connection, socket, link, sendPiece };
}

/** Writes until a write does not finish. Only a pause can show that something is not happening. */
async function fill(write: () => Promise<unknown>) {
  for (let count = 1; count <= MOST_PIECES; count++) {
    const pending = write();
    if ((await Promise.race([pending, sleep(60, "blocked")])) === "blocked") return { count, pending };
  }
  return assert.fail("the writer was never held back");
}

function framed({ framing }: Connection, bytes: Buffer) {
  if (!framing) return bytes;
  const room = Buffer.concat([bytes, Buffer.alloc(framing.maxAddedBytes)]);
  return room.subarray(0, framing.wrap(room, 0, bytes.length, bytes));
}

async function bytesUntilEnd({ readable }: Connection) {
  let bytes = 0;
  for await (const chunk of readable.values({ preventCancel: true })) bytes += chunk.length;
  return bytes;
}

for (const transport of ["tls", "ws", "wss"] as const) {
  test(`${transport}: not reading holds the sender back, and loses nothing`, async (t) => {
    const { connection, socket, sendPiece } = await connect(t, transport);
    const { count, pending } = await fill(sendPiece);
    void pending.then(() => socket.end());
    assert.equal(await bytesUntilEnd(connection), count * PIECE.length);
  });

  test(`${transport}: the end of a peer that left while it was not being read is seen`, async (t) => {
    const { connection, socket, sendPiece } = await connect(t, transport);
    for (let piece = 0; piece < 4; piece++) await sendPiece();
    await new Promise<void>((resolve) => socket.end(resolve));
    await sleep(30);
    assert.equal(await bytesUntilEnd(connection), 4 * PIECE.length);
  });

  test(`${transport}: a write waits for a stalled reader, and fails when that goes`, async (t) => {
    const { connection, socket, link } = await connect(t, transport);
    const writer = connection.writable.getWriter();
    const message = framed(connection, frame("MESSAGE", { "content-length": PIECE.length }, PIECE));
    const ended = bytesUntilEnd(connection);
    let received = 0;
    socket.on("data", (chunk: Buffer) => (received += chunk.length));
    link.pause();
    const first = await fill(() => writer.write(message));
    link.resume();
    await first.pending;
    await eventually(() => received >= first.count * message.length, "every byte");

    link.pause();
    const second = await fill(() => writer.write(message));
    link.destroy();
    await assert.rejects(async () => {
      await second.pending;
      for (let piece = 0; piece < MOST_PIECES; piece++) await writer.write(message);
    });
    assert.equal(await ended, 0);
  });
}
