import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import fc from "fast-check";
import { formatAddress, TrustedProxies } from "../../src/access/network/addresses.ts";
import { readProxyHeader } from "../../src/access/network/proxy-header.ts";
import { parseSettings } from "../../src/server/settings.ts";
import { bytes, ClientID, grpcClient, refused } from "../grpc/harness.ts";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { openWebSocket } from "../transports/websocket-client.ts";
import { fileOf, keptLog, openTls, refusedLogin, usersText } from "./support.ts";

const TRUSTING = { trustedProxies: "10.0.0.0/8, 127.0.0.1" };
const hex = (text: string) => Buffer.from(text.replaceAll(" ", ""), "hex");
const version1 = (host: string) => Buffer.from(`PROXY TCP${net.isIP(host)} ${host} 192.0.2.250 4711 61613\r\n`);
const version2 = (rest: string) => hex(`0d0a0d0a000d0a515549540a ${rest}`);
/** With an extension after the addresses. */
const BINARY = version2("21 11 0010 c0000207 c00002fa 1267 f0ad 04 0001 00");
const addressesOn = (server) => [...server.sessions.open.values()].map((session) => session.status().remoteAddress);

async function from(server, host: string) {
  const client = await server.open();
  client.raw(version1(host));
  return client;
}

test("a PROXY header gives the same client however it is split, and a bad one is refused", async () => {
  const cases: [Buffer, string | undefined][] = [
    [version1("192.0.2.7"), "192.0.2.7:4711"],
    [version1("2001:db8::7"), "[2001:db8::7]:4711"],
    [Buffer.from("PROXY UNKNOWN\r\n"), undefined],
    [BINARY, "192.0.2.7:4711"],
    [version2(`21 21 0024 20010db8${"0".repeat(23)}7 ${"0".repeat(32)} 1267 f0ad`), "[2001:db8::7]:4711"],
    [version2(`21 21 0024 ${"0".repeat(20)}ffffc0000207 ${"0".repeat(32)} 1267 f0ad`), "192.0.2.7:4711"],
    [version2("20 00 0000"), undefined],
    [Buffer.alloc(0), undefined],
  ];
  const read = async (whole: Buffer, size: number) => {
    let at = 0;
    const opening = await readProxyHeader(async () => {
      at += size;
      return at - size < whole.length ? whole.subarray(at - size, at) : undefined;
    });
    return (
      opening && [
        opening.client && formatAddress(opening.client),
        `${Buffer.concat([opening.rest, whole.subarray(at)])}`,
      ]
    );
  };
  const property = fc.asyncProperty(
    fc.constantFrom(...cases),
    fc.integer({ min: 1, max: 60 }),
    async ([header, client], size) =>
      assert.deepEqual(await read(Buffer.concat([header, Buffer.from("\r\nCONNECT")]), size), [client, "\r\nCONNECT"]),
  );
  await fc.assert(property, { seed: 3, numRuns: 300 });
  assert.equal(await read(BINARY.subarray(0, 20), 7), undefined);
  for (const bad of [
    "PROXY TCP4 me you 1 2\r\n",
    "PROXY TCP4 192.0.2.7 192.0.2.8 99999 2\r\n",
    `PROXY ${"x".repeat(200)}`,
  ])
    await assert.rejects(read(Buffer.from(bad), 50), /malformed/);
  for (const bad of ["31 11 0000", "21 11 0004 c0000207"]) await assert.rejects(read(version2(bad), 50), /malformed/);
});

test("X-Forwarded-For is read from its end, for as long as its writers are trusted", () => {
  const proxies = new TrustedProxies(["10.0.0.0/8", "fd00::/8", "127.0.0.1"]);
  const cases = [
    ["127.0.0.1", "192.0.2.7", "192.0.2.7"],
    ["::ffff:127.0.0.1", "198.51.100.1, 192.0.2.7:4711, 10.1.2.3", "192.0.2.7:4711"],
    ["fd00::1", "[2001:db8::7]:4711,fd00::2", "[2001:db8::7]:4711"],
    ["127.0.0.1", "2001:db8::7", "2001:db8::7"],
    ["127.0.0.1", "192.0.2.7, <script>, 10.0.0.1", "10.0.0.1"],
    ["127.0.0.1", undefined, "127.0.0.1"],
    ["192.0.2.9", "10.0.0.1", "192.0.2.9"],
  ];
  for (const [host, header, client] of cases)
    assert.equal(formatAddress(proxies.clientOf({ host, port: 0 }, header)), client);
  for (const trustedProxies of ["proxy.test", "10.0.0.0/33", "*"])
    assert.throws(() => parseSettings({ trustedProxies }), /STOMPGATE_TRUSTED_PROXIES .* must be IP addresses/);
});

test("a trusted proxy names the client on each port, and may also speak for itself", async (t) => {
  const log = keptLog();
  const usersFile = fileOf(t, await usersText({ ann: "x" }));
  const ann = { login: "ann", passcode: "x" };
  const server = await startTestServer(t, { ...TRUSTING, usersFile, wsPort: 0, grpcPort: 0, ...log.settings }, log);
  await (await from(server, "192.0.2.1")).handshake(ann);
  const together = await server.open();
  together.raw(Buffer.concat([BINARY, frame("CONNECT", ann)]));
  await together.next("CONNECTED");
  await (
    await openWebSocket(t, server.ports.ws, { headers: { "X-Forwarded-For": "6.6.6.6, 192.0.2.3" } })
  ).stomp.handshake(ann);
  const direct = await server.connect(ann);
  const expected = ["192.0.2.1:4711", "192.0.2.7:4711", "192.0.2.3", `127.0.0.1:${direct.socket.localPort}`];
  assert.deepEqual(addressesOn(server), expected);

  const headers = { "x-forwarded-for": "192.0.2.4" };
  await grpcClient(t, server.ports.grpc, { authorization: "ann:x" })
    .queuesInfo({}, { headers })
    .catch(() => {});
  assert.deepEqual(
    log.named("auth.success").map((entry) => entry.remote_addr),
    [...expected, "192.0.2.4"],
  );
  await server.admin(
    new Request("http://localhost/api/channels/queues/a/messages", { method: "DELETE", headers }),
    "127.0.0.1",
  );
  assert.equal(log.named("operator.")[0].operator, "192.0.2.4");

  const broken = await server.open();
  broken.raw("PROXY TCP4 nonsense\r\n");
  await broken.closed();
  assert.match(log.named("client.misdirected")[0].detail, /PROXY protocol header is malformed/);
});

test("a PROXY header comes before the TLS handshake, and hides the client's own X-Forwarded-For", async (t) => {
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const server = await startTestServer(t, { ...TRUSTING, ...settings, wsPort: 0 });
  for (const header of [version1("192.0.2.7"), BINARY])
    await (await openTls(t, await proxyTo(t, server.ports.tls, header), { ca })).handshake();
  const port = await proxyTo(t, server.ports.ws, BINARY);
  await (await openWebSocket(t, port, { tls: { ca }, headers: { "X-Forwarded-For": "6.6.6.6" } })).stomp.handshake();
  assert.deepEqual(addressesOn(server), Array(3).fill("192.0.2.7:4711"));
});

/** Sends the header and the client's first bytes in one write. */
async function proxyTo(t, port: number, header: Buffer) {
  const proxy = net.createServer((client) => {
    client
      .on("error", () => {})
      .once("data", (first) => {
        const link = net.connect(port, "127.0.0.1").on("error", () => {});
        link.write(Buffer.concat([header, first]));
        client.pipe(link).pipe(client);
      });
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => proxy.close());
  return proxy.address().port;
}

test("anyone else's header is not believed", async (t) => {
  const server = await startTestServer(t, { trustedProxies: "10.0.0.0/8", wsPort: 0 });
  for (const header of [version1("192.0.2.7"), BINARY]) {
    const client = await server.open();
    client.raw(Buffer.concat([header, frame("CONNECT")]));
    assert.match((await client.error("malformed frame")).text, /not in STOMPGATE_TRUSTED_PROXIES/);
  }
  await (await openWebSocket(t, server.ports.ws, { headers: { "X-Forwarded-For": "192.0.2.7" } })).stomp.handshake();
  assert.match(addressesOn(server).join(), /^127\.0\.0\.1:\d+$/);
});

test("behind one proxy, a guesser's delays are its own", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(
    t,
    { ...TRUSTING, usersFile: fileOf(t, await usersText({ ann: "x" })) },
    { clock },
  );
  const wrong = { login: "ann", passcode: "y" };
  for (let guess = 0; guess < 3; guess++) await refusedLogin(await from(server, "192.0.2.66"), wrong);
  const guesser = await from(server, "192.0.2.66");
  const delayed = refusedLogin(guesser, wrong);
  await refusedLogin(await from(server, "192.0.2.7"), wrong);
  assert.deepEqual([guesser.frames, guesser.ended], [[], false]);
  await eventually(() => clock.hasten(250));
  await delayed;
});

test("one address or identity can be limited, and cannot use up the server's room", async (t) => {
  const usersFile = fileOf(t, await usersText({ ann: "x", bob: "x" }));
  const limits = { maxConnections: 4, maxConnectionsPerAddress: 2, maxConnectionsPerIdentity: 1 };
  const server = await startTestServer(t, { ...TRUSTING, usersFile, ...limits });
  const refusal = async (client, login: string) => {
    client.write("CONNECT", { login, passcode: "x" });
    return (await client.error("connection limit reached")).text;
  };
  const idlers = [];
  for (let count = 1; count <= 34; count++) {
    idlers.push(await from(server, `2001:db8::${count}`));
    await eventually(() => server.sessions.open.size === count);
  }
  await (await from(server, "2001:db8::99")).closed();
  assert.match(
    await refusal(idlers[2], "ann"),
    /address has its 2 connections \(STOMPGATE_MAX_CONNECTIONS_PER_ADDRESS/,
  );

  const ann = await (await from(server, "192.0.2.1")).handshake({ login: "ann", passcode: "x" });
  assert.match(await refusal(await from(server, "192.0.2.2"), "ann"), /identity has its 1 connections/);
  await ann.call("DISCONNECT");
  await (await from(server, "192.0.2.2")).handshake({ login: "ann", passcode: "x" });
  await idlers[0].handshake({ login: "bob", passcode: "x" });
});

test("far past the server's limit, or once it is stopping, a socket is dropped at accept", async (t) => {
  const server = await startTestServer(t, { maxConnections: 1 });
  let dropped = 0;
  const accept = () => server.admit(() => dropped++, "127.0.0.1");
  const own = server.sessions.admitOwn(() => {});
  const kept = Array.from({ length: 1 + 1024 }, accept);
  assert.equal(dropped, 0, "the application's own connection is not counted");
  accept();
  assert.equal(dropped, 1);
  kept.pop().abandon();
  kept.push(accept());
  assert.equal(dropped, 1);

  for (const admission of [own, ...kept]) admission.abandon();
  await server.close();
  accept();
  assert.deepEqual([dropped, server.sessions.slots.size], [2, 0]);
});

test("a gRPC connection counts once for each identity that calls on it, and apart from STOMP's", async (t) => {
  const usersFile = fileOf(t, await usersText({ ann: "x", bob: "x" }));
  const server = await startTestServer(t, { usersFile, grpcPort: 0, maxConnectionsPerIdentity: 1 });
  await server.connect({ login: "ann", passcode: "x" });
  const [proxy, other] = [1, 2].map(() => grpcClient(t, server.ports.grpc));
  const callAs = (client, login: string) => client.queuesInfo({}, { headers: { authorization: `${login}:x` } });
  for (const login of ["ann", "bob", "ann"]) await callAs(proxy, login);
  for (const login of ["ann", "bob"])
    await refused(callAs(other, login), Code.ResourceExhausted, /This identity has its 1 connections/);
  proxy.disconnect();
  for (const login of ["ann", "bob"]) await eventually(() => callAs(other, login).then(Boolean, () => false));
});

test("gRPC connections have the same limits", async (t) => {
  const usersFile = fileOf(t, await usersText({ ann: "x", bob: "x" }));
  const server = await startTestServer(t, {
    usersFile,
    grpcPort: 0,
    maxConnectionsPerAddress: 3,
    maxConnectionsPerIdentity: 1,
  });
  const [ann, again, bob, extra] = ["ann", "ann", "bob", "bob"].map((login) =>
    grpcClient(t, server.ports.grpc, { authorization: `${login}:x` }),
  );
  const event = { ClientID, Channel: "a", Body: bytes("x") };
  await ann.sendEvent(event);
  await refused(again.sendEvent(event), Code.ResourceExhausted, /MAX_CONNECTIONS_PER_IDENTITY/);
  await bob.sendEvent(event);
  await assert.rejects(extra.ping({}));
  ann.disconnect();
  await eventually(() => again.sendEvent(event).then(Boolean, () => false));
});
