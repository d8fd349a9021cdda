import assert from "node:assert/strict";
import net from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { OPCODE, openWebSocket, webSocketFrame } from "./websocket-client.ts";

const KIB = 1024;

test("the best STOMP sub-protocol on offer is chosen, on any path", async (t) => {
  const { ports } = await startTestServer(t, { wsPort: 0 });
  const cases = [
    ["/", "v10.stomp,v11.stomp,v12.stomp", "v12.stomp"],
    ["/ws", "mqtt, v10.stomp, v11.stomp", "v11.stomp"],
    ["/a/b?c=d", "v10.stomp", "v10.stomp"],
    ["/", "mqtt", undefined],
    ["/", undefined, undefined],
  ];
  for (const [path, offered, chosen] of cases) {
    const client = await openWebSocket(t, ports.ws, {
      path,
      headers: offered ? { "Sec-WebSocket-Protocol": offered } : {},
    });
    assert.equal(/^sec-websocket-protocol: (.*)$/im.exec(client.answer)?.[1], chosen);
    assert.equal((await client.stomp.handshake()).connected.headers.version, "1.2");
  }
});

test("frames may be split or joined across text and binary messages", async (t) => {
  const { ports } = await startTestServer(t, { wsPort: 0 });
  const client = await openWebSocket(t, ports.ws);
  const sending = (body: string) => frame("SEND", { destination: "/topic/a" }, body);
  const opening = [frame("CONNECT"), frame("SUBSCRIBE", { destination: "/topic/a" }), sending("joined")];
  client.send(OPCODE.text, Buffer.concat(opening));
  client.send(OPCODE.text, "");
  for (const byte of sending("byte by byte ✓")) client.send(byte < 128 ? OPCODE.text : OPCODE.binary, Buffer.of(byte));
  const fragmented = sending("fragmented");
  client.socket.write(webSocketFrame(OPCODE.text, fragmented.subarray(0, 9), false));
  client.send(OPCODE.ping, "between");
  client.send(OPCODE.continuation, fragmented.subarray(9));
  await client.stomp.next("CONNECTED");
  assert.deepEqual(
    (await client.stomp.messages(3)).map((message) => message.text),
    ["joined", "byte by byte ✓", "fragmented"],
  );
  assert.ok(client.received.some(({ opcode, payload }) => opcode === OPCODE.pong && `${payload}` === "between"));
});

test("each frame leaves as one message, binary only if it is not UTF-8", async (t) => {
  const server = await startTestServer(t, { wsPort: 0 });
  const client = await openWebSocket(t, server.ports.ws);
  await (await client.stomp.handshake()).subscribe("/topic/a");
  client.received.length = 0;
  const bodies = [
    Buffer.from("ü\0\n\n"),
    Buffer.of(0xff, 0),
    Buffer.alloc(0),
    Buffer.alloc(300 * KIB, "x"),
    Buffer.of(0xc3),
  ];
  const frames = bodies.map((body) => frame("SEND", { destination: "/topic/a", "content-length": body.length }, body));
  (await server.connect()).raw(Buffer.concat(frames));
  assert.deepEqual(
    (await client.stomp.messages(5)).map(({ body }) => body),
    bodies,
  );
  assert.deepEqual(
    client.received.map(({ opcode, payload }) => [opcode, payload.toString("latin1", 0, 8), payload.at(-1)]),
    [OPCODE.text, OPCODE.binary, OPCODE.text, OPCODE.text, OPCODE.binary].map((opcode) => [opcode, "MESSAGE\n", 0]),
  );
});

test("an ERROR, or the receipt of DISCONNECT, comes before an orderly close", async (t) => {
  const { ports, sessions } = await startTestServer(t, { wsPort: 0 });
  const [rude, polite] = [await openWebSocket(t, ports.ws), await openWebSocket(t, ports.ws)];
  (await rude.stomp.handshake()).write("BEGIN", { transaction: "a" });
  await rude.stomp.error("transactions not supported");
  await (await polite.stomp.handshake()).call("DISCONNECT");
  await polite.stomp.closed();
  assert.deepEqual([rude.closeCode, polite.closeCode], [1000, 1000]);
  await eventually(() => sessions.open.size === 0, "both to be forgotten");
});

test("frames sent just before the peer leaves are carried out", async (t) => {
  const server = await startTestServer(t, { wsPort: 0 });
  for (const goodbye of [webSocketFrame(OPCODE.close, ""), Buffer.alloc(0)]) {
    const client = await openWebSocket(t, server.ports.ws);
    await client.stomp.handshake();
    const sending = webSocketFrame(OPCODE.text, frame("SEND", { destination: "/queue/a" }, "last words"));
    client.socket.end(Buffer.concat([sending, goodbye]));
  }
  const reader = await server.connect();
  await reader.subscribe("/queue/a");
  assert.deepEqual(
    (await reader.messages(2)).map((message) => message.text),
    ["last words", "last words"],
  );
});

test("a foreign origin is refused unless it is listed", async (t) => {
  const { ports } = await startTestServer(t, { wsPort: 0, wsOrigins: "https://app.example.com" });
  const answerTo = async (Origin: string) => (await openWebSocket(t, ports.ws, { headers: { Origin } })).answer;
  assert.match(await answerTo("https://app.example.com"), /^HTTP\/1.1 101/);
  assert.match(await answerTo("http://localhost:5173"), /^HTTP\/1.1 101/);
  assert.match(await answerTo("https://other.example.com"), /^HTTP\/1.1 403 .*STOMPGATE_WS_ORIGINS/s);
  assert.match(await answerTo("null"), /^HTTP\/1.1 403/);
});

test("plain HTTP and plain STOMP are told what the port is for", async (t) => {
  const { ports } = await startTestServer(t, { wsPort: 0 });
  const answerTo = (request: string | Buffer) => {
    const socket = net.connect(ports.ws as number, "127.0.0.1");
    socket.write(request);
    return text(socket);
  };
  assert.match(await answerTo("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), /^HTTP\/1.1 426 .*STOMP over WebSocket/s);
  assert.match(await answerTo(frame("CONNECT", { "accept-version": "1.2" })), /^ERROR\n.*this port speaks WebSocket/s);
});

test("a peer that breaks WebSocket's rules gets the close code for it, and nobody else notices", async (t) => {
  const server = await startTestServer(t, { wsPort: 0, maxBodySize: KIB });
  const bystander = await (await openWebSocket(t, server.ports.ws)).stomp.handshake();
  const cases: [Buffer, number][] = [
    [Buffer.of(0x81, 1, 10), 1002],
    [webSocketFrame(OPCODE.text, Buffer.of(0xff)), 1007],
    [webSocketFrame(OPCODE.binary, Buffer.alloc(300 * KIB)).subarray(0, 100), 1009],
  ];
  for (const [bytes, code] of cases) {
    const client = await openWebSocket(t, server.ports.ws);
    await client.stomp.handshake();
    client.socket.write(bytes);
    await client.stomp.closed();
    assert.equal(client.closeCode, code);
  }
  bystander.write("SEND", { destination: "/topic/a" }, Buffer.alloc(2 * KIB, "x"));
  await bystander.error("frame too large");
});

test("pongs keep alive a client whose heart-beats have stopped", async (t) => {
  const clock = new FakeClock();
  const { ports } = await startTestServer(t, { wsPort: 0, heartbeatMs: 1000 }, { clock });
  const [answering, silent] = [await openWebSocket(t, ports.ws), await openWebSocket(t, ports.ws)];
  for (const { stomp } of [answering, silent]) await stomp.handshake({ "heart-beat": "1000,0" });
  const count = (wanted: number) => answering.received.filter(({ opcode }) => opcode === wanted).length;
  for (let second = 1; second <= 6; second++) {
    clock.advance(1000);
    await eventually(() => count(OPCODE.ping) === second, "a ping");
    // The answer to a ping of our own shows that the pong before it has been read.
    answering.socket.write(Buffer.concat([webSocketFrame(OPCODE.pong, ""), webSocketFrame(OPCODE.ping, "")]));
    await eventually(() => count(OPCODE.pong) === second, "a pong");
  }
  await silent.stomp.error("heart-beat timeout");
  await answering.stomp.sync();
});

test("a message that is only partly there counts against the buffer limit", async (t) => {
  const server = await startTestServer(t, { wsPort: 0, maxBufferedBytes: 1024 * KIB });
  const client = await openWebSocket(t, server.ports.ws);
  await client.stomp.handshake();
  const message = webSocketFrame(OPCODE.binary, frame("SEND", { destination: "/topic/a" }, "x".repeat(2048 * KIB)));
  client.socket.write(message.subarray(0, 512 * KIB));
  await eventually(() => server.budget.bytes >= 500 * KIB, "the part to be counted");
  client.socket.write(message.subarray(512 * KIB, 1100 * KIB));
  await client.stomp.error("limit exceeded");
  await eventually(() => server.budget.bytes === 0, "the part to be given back");
});

test("a large message that stalls for 30 s is refused", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(t, { wsPort: 0 }, { clock });
  const client = await openWebSocket(t, server.ports.ws);
  await client.stomp.handshake();
  const message = webSocketFrame(OPCODE.binary, frame("SEND", { destination: "/topic/a" }, "x".repeat(4096 * KIB)));
  client.socket.write(message.subarray(0, 2049 * KIB));
  await eventually(() => server.budget.bytes >= 2048 * KIB, "the part to be counted");
  clock.advance(31_000);
  await client.stomp.error("limit exceeded");
});

test("the upgrade proves that it read the key, and names what is wrong with a bad one", async (t) => {
  const { ports } = await startTestServer(t, { wsPort: 0 });
  const answerTo = async (headers: Record<string, string>) => (await openWebSocket(t, ports.ws, { headers })).answer;
  // The example in RFC 6455, section 1.3.
  const accepted = await answerTo({ "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==" });
  assert.match(accepted, /\r\nSec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK\+xOo=\r\n/);
  assert.match(await answerTo({ "Sec-WebSocket-Key": "short" }), /^HTTP\/1.1 400 .*Sec-WebSocket-Key must/s);
  assert.match(await answerTo({ "Sec-WebSocket-Version": "14" }), /^HTTP\/1.1 400 .*\r\nSec-WebSocket-Version: 13\r/s);
  assert.match(await answerTo({ Upgrade: "h2c" }), /^HTTP\/1.1 400 .*STOMP over WebSocket/s);
});

test("frames of every size around WebSocket's length forms leave as one message each", async (t) => {
  const server = await startTestServer(t, { wsPort: 0 });
  const client = await openWebSocket(t, server.ports.ws);
  await client.stomp.handshake();
  client.received.length = 0;
  const overhead = "RECEIPT\nreceipt-id:\n\n\0".length;
  for (const size of [125, 126, 127]) client.stomp.write("ACK", { id: "none", receipt: "r".repeat(size - overhead) });
  await client.stomp.subscribe("/topic/a");
  const sender = await server.connect();
  for (let size = 65_420; size < 65_480; size++) {
    await sender.send("/topic/a", "x".repeat(size));
    await client.stomp.until(() => client.stomp.frames.at(-1)?.body.length === size, "the message");
  }
  const sizes = client.received.map(({ payload }) => payload.length);
  assert.equal(sizes.length, 64);
  for (const size of [125, 126, 127, 65_535, 65_536]) assert.ok(sizes.includes(size), `none had ${size} bytes`);
});

test("a flood of pings gets an answer to the last, not one for each", async (t) => {
  const { ports } = await startTestServer(t, { wsPort: 0 });
  const client = await openWebSocket(t, ports.ws);
  const pings = Array.from({ length: 5000 }, (_, index) => webSocketFrame(OPCODE.ping, String(index)));
  client.socket.write(Buffer.concat(pings));
  await eventually(() => `${client.received.at(-1)?.payload}` === "4999", "the last pong");
  assert.ok(client.received.length < 100, `${client.received.length} pongs came`);
});
