import assert from "node:assert/strict";
import { VERSION } from "../../src/server/version.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { sessionTest } from "../support/wire.ts";

sessionTest("the highest common version wins", async ({ start }) => {
  const server = await start();
  const cases = [
    ["", "1.0"],
    ["accept-version:\n", "1.0"],
    ["accept-version:1.1\n", "1.1"],
    ["accept-version:1.2, 9 ,1.0\n", "1.2"],
    ["accept-version: 1.0 , 1.1\nhost:any\n", "1.1"],
  ];
  const sessions = new Set();
  for (const [header, version] of cases) {
    for (const command of ["CONNECT", "STOMP"]) {
      const client = await server.open();
      client.raw(`${command}\n${header}passcode:a\\tb\n\n\0`);
      const { session, ...rest } = (await client.next("CONNECTED")).headers;
      assert.deepEqual(rest, { version, server: `stompgate/${VERSION}`, "heart-beat": "10000,10000" });
      sessions.add(session);
    }
  }
  assert.equal(sessions.size, 10);

  const client = await server.open();
  client.write("CONNECT", { "accept-version": "2.0" });
  assert.equal((await client.error("version not supported")).headers.version, "1.0,1.1,1.2");
});

sessionTest("anything but CONNECT first is refused with a hint", async ({ start }) => {
  const server = await start();
  const cases: [string | Uint8Array, RegExp][] = [
    ["SEND\ndestination:/topic/a\n\n\0", /first frame must be CONNECT/],
    ["SEND\ncontent-length:5000000\n\n", /first frame must be CONNECT/],
    ["GET / HTTP/1.1\r\nHost: x\r\n\r\n", /HTTP/],
    [Uint8Array.of(0x16, 3, 1, 2, 0, 1, 0), /TLS/],
    ["CONNECT\nheart-beat:soon\n\n\0", /heart-beat/],
  ];
  for (const [bytes, hint] of cases) {
    const client = await server.open();
    client.raw(bytes);
    assert.match((await client.error("malformed frame")).text, hint);
  }
});

sessionTest("a socket has 30 s to connect, and then no idle limit without heart-beats", async ({ start }) => {
  const clock = new FakeClock();
  const server = await start({}, { clock });
  const [silent, late] = [await server.open(), await server.open()];
  await eventually(() => server.sessions.open.size === 2, "the accepts");
  clock.advance(29_999);
  await late.handshake();
  clock.advance(1);
  await silent.error("connect timeout");
  clock.advance(600_000);
  await late.sync();
  assert.equal(late.beats, 0);
});

sessionTest("we beat after 0.8 of the agreed interval with nothing written", async ({ start }) => {
  const clock = new FakeClock();
  const client = await (await start({ heartbeatMs: 1000 }, { clock })).connect({ "heart-beat": "0,5000" });
  assert.equal(client.connected.headers["heart-beat"], "1000,1000");
  clock.advance(3999);
  await client.sync();
  clock.advance(3999);
  await client.sync();
  assert.equal(client.beats, 0);
  // What we read makes no difference.
  client.raw("\n");
  clock.advance(4000);
  await client.until(() => client.beats === 1, "a beat");
});

sessionTest("a peer is dead after 2.5 intervals of silence", async ({ start }) => {
  const clock = new FakeClock();
  const client = await (await start({}, { clock })).connect({ "heart-beat": "100,0" });
  for (let round = 0; round < 3; round++) {
    clock.advance(24_999);
    await client.sync();
  }
  clock.advance(25_000);
  await client.error("heart-beat timeout");
});

sessionTest("a socket counts toward the limit from accept, and its place is freed", async ({ start }) => {
  const server = await start({ maxConnections: 2 });
  const first = await server.connect();
  await server.open();
  await eventually(() => server.sessions.open.size === 2, "the accept");
  const third = await server.open();
  third.write("CONNECT");
  await third.error("connection limit reached");
  await first.call("DISCONNECT");
  assert.equal((await server.connect()).connected.command, "CONNECTED");
});

sessionTest("a line end follows each NUL only after a bare CONNECT", async ({ start }) => {
  const server = await start();
  for (const [headers, lineEnds] of [
    ["", 2],
    ["accept-version:1.0\n", 0],
  ] as const) {
    const client = await server.open();
    client.raw(`CONNECT\n${headers}\n\0ACK\nid:x\nreceipt:a\n\n\0DISCONNECT\nreceipt:b\n\n\0`);
    await client.closed();
    assert.deepEqual([client.frames.length, client.beats], [3, lineEnds]);
  }
});
