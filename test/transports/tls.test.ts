import assert from "node:assert/strict";
import { test } from "node:test";
import { openTls, tlsSocket } from "../access/support.ts";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { frame, StompClient } from "../support/stomp-client.ts";
import { openWebSocket } from "./websocket-client.ts";

test("one certificate serves TLS and WebSocket, whose clients meet those on plain TCP", async (t) => {
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const server = await startTestServer(t, { ...settings, wsPort: 0 });
  const readers = [
    await openTls(t, server.ports.tls, { ca }),
    (await openWebSocket(t, server.ports.ws, { tls: { ca } })).stomp,
  ];
  for (const reader of readers) await (await reader.handshake()).subscribe("/topic/a");
  const body = Buffer.alloc(200_000, "\0\xff\n", "latin1");
  await (await server.connect()).send("/topic/a", body);
  for (const reader of readers) assert.ok((await reader.message()).body.equals(body));
  assert.deepEqual(
    [...server.sessions.open.values()].map((each) => each.status().transport),
    ["tls", "wss", "tcp"],
  );
});

test("a TLS client that has finished sending still gets its receipts", async (t) => {
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const { ports } = await startTestServer(t, { ...settings, dataDir: temporaryFolder(t) });
  const client = await (await openTls(t, ports.tls, { ca })).handshake();
  client.socket.end(frame("SEND", { destination: "/queue/a", receipt: "last" }, "x"));
  assert.equal((await client.next("RECEIPT")).headers["receipt-id"], "last");
});

test("a failed handshake is closed and gives its place back", async (t) => {
  const { ca, unknownCa, settings } = writeCertificates(temporaryFolder(t));
  const { ports } = await startTestServer(t, { ...settings, wsPort: 0, maxConnections: 1 });
  for (const port of [ports.tls, ports.ws] as number[]) {
    const plain = await StompClient.open(port);
    plain.write("CONNECT", { "accept-version": "1.2" });
    await plain.error("malformed frame");

    const doubter = new StompClient(tlsSocket(t, port, { ca: unknownCa }));
    await doubter.closed();

    const leaver = await StompClient.open(port);
    leaver.socket.end(Buffer.of(0x16, 3, 1));
    await leaver.closed();
  }
  await eventually(async () => {
    const client = await openTls(t, ports.tls, { ca });
    client.write("CONNECT");
    return (await client.next()).command === "CONNECTED";
  }, "the only place to be free");
});

const STALLS = [
  ["a silent socket on the TLS port", "tls", true, ""],
  ["half a TLS hello", "tls", true, "\x16\x03\x01\x02\x00\x01"],
  ["a silent socket on the wss port", "ws", true, ""],
  ["a silent socket on the ws port", "ws", false, ""],
  ["half an HTTP upgrade", "ws", false, "GET / HTTP/1.1\r\nUpgrade: websoc"],
] as const;

for (const [name, listener, secure, bytes] of STALLS) {
  test(`${name} counts as a connection, and is closed 30 s after accept`, async (t) => {
    const clock = new FakeClock();
    const settings = secure ? writeCertificates(temporaryFolder(t)).settings : {};
    const server = await startTestServer(t, { ...settings, wsPort: 0, maxConnections: 1 }, { clock });
    const idleTimers = clock.timers;
    const stalled = await StompClient.open(server.ports[listener] as number);
    cleanUp(t, () => stalled.destroy());
    stalled.raw(bytes);
    await eventually(() => clock.timers > idleTimers, "the deadline to be set");

    clock.advance(29_000);
    const extra = await server.open();
    extra.write("CONNECT");
    await extra.error("connection limit reached");
    assert.equal(stalled.ended, false);

    clock.advance(1000);
    await stalled.closed();
    await eventually(async () => {
      const client = await server.open();
      client.write("CONNECT");
      return (await client.next()).command === "CONNECTED";
    }, "the place to be free");
  });
}

test("past the limit or the deadline, a finished handshake gets an ERROR that it can read", async (t) => {
  const clock = new FakeClock();
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const server = await startTestServer(t, { ...settings, wsPort: 0, maxConnections: 1 }, { clock });
  const idle = (await openWebSocket(t, server.ports.ws, { tls: { ca } })).stomp;
  for (const extra of [
    await openTls(t, server.ports.tls, { ca }),
    (await openWebSocket(t, server.ports.ws, { tls: { ca } })).stomp,
  ]) {
    extra.write("CONNECT");
    await extra.error("connection limit reached");
  }
  clock.advance(30_000);
  await idle.error("connect timeout");
});

test("shutting down tells clients on both, and does not wait for an unfinished handshake", async (t) => {
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const server = await startTestServer(t, { ...settings, wsPort: 0 });
  const stalled = await StompClient.open(server.ports.tls as number);
  const clients = [
    await openTls(t, server.ports.tls, { ca }),
    (await openWebSocket(t, server.ports.ws, { tls: { ca } })).stomp,
  ];
  for (const client of clients) await client.handshake();
  await server.close();
  for (const client of clients) await client.error("server shutting down");
  await stalled.closed();
});
