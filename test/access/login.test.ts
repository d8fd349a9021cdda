import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { test } from "node:test";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer, type TestServer, temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { OPCODE, openWebSocket, webSocketFrame } from "../transports/websocket-client.ts";
import { fileOf, JWT_SECRET, openTls, refusedLogin, tlsSocket, token, usersText } from "./support.ts";

function identityOf(server: TestServer, client: StompClient) {
  return server.sessions.open.get(client.connected.headers.session)?.status().username;
}

const inSeconds = (seconds: number) => Math.floor(Date.now() / 1000) + seconds;
const rsa = generateKeyPairSync("rsa", { modulusLength: 2048 });
const pemOf = ({ publicKey }: typeof rsa) => publicKey.export({ type: "spki", format: "pem" }).toString();

test("a token's identity is its ClientID, else its sub, and never the login", async (t) => {
  const server = await startTestServer(t, { jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" });
  const identities = [];
  for (const passcode of [token({ ClientID: "a", sub: "b" }), token({ sub: "b" }), `Bearer ${token({ sub: "c" })}`])
    identities.push(identityOf(server, await server.connect({ login: "admin", passcode })));
  assert.deepEqual(identities, ["a", "b", "c"]);
});

test("every algorithm on offer checks tokens", async (t) => {
  const curve = (namedCurve: string) => generateKeyPairSync("ec", { namedCurve });
  const pairs = {
    ...{ HS256: undefined, HS384: undefined, HS512: undefined, RS256: rsa, RS384: rsa, RS512: rsa },
    ...{ ES256: curve("P-256"), ES384: curve("P-384"), ES512: curve("P-521"), EdDSA: generateKeyPairSync("ed25519") },
  };
  for (const [jwtAlgorithm, pair] of Object.entries(pairs)) {
    const server = await startTestServer(t, { jwtKeyFile: fileOf(t, pair ? pemOf(pair) : JWT_SECRET), jwtAlgorithm });
    const [good, other] = ["alice", "admin"].map((sub) => token({ sub }, pair?.privateKey, jwtAlgorithm));
    assert.equal(identityOf(server, await server.connect({ passcode: good })), "alice");
    const forged = other.replace(/[^.]+$/, good.split(".")[2]);
    assert.match(await refusedLogin(await server.open(), { passcode: forged }), /signature is wrong/);
  }
});

test("each bad token is refused with its cause", async (t) => {
  const server = await startTestServer(t, { jwtKeyFile: fileOf(t, pemOf(rsa)), jwtAlgorithm: "RS256" });
  const signed = (claims: object) => token(claims, rsa.privateKey, "RS256");
  const cases: [string, RegExp][] = [
    [signed({ sub: "a", exp: inSeconds(-10) }), /has expired/],
    [signed({ sub: "a", nbf: inSeconds(600) }), /not valid yet/],
    [signed({ sub: "a", iat: inSeconds(600) }), /in the future/],
    [signed({ sub: "a", exp: "never" }), /not a well-formed JWT/],
    [signed({}), /ClientID or sub/],
    [signed({ ClientID: ["a"], sub: "b" }), /ClientID or sub/],
    [token({ sub: "a" }, "", "none"), /must be signed with RS256/],
    [signed({ sub: "a" }).replace(/[^.]+$/, ""), /signature is wrong/],
    [token({ sub: "a" }, rsa.privateKey, "RS512"), /must be signed with RS256/],
    [token({ sub: "a" }, pemOf(rsa), "HS256"), /must be signed with RS256/],
    ["a password", /not a well-formed JWT/],
    ["", /needs a JWT as the passcode/],
  ];
  for (const [passcode, cause] of cases) assert.match(await refusedLogin(await server.open(), { passcode }), cause);
});

test("a token that expires later does not end its connection", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(t, { jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" }, { clock });
  const passcode = token({ sub: "a", exp: inSeconds(60) });
  const client = await server.connect({ passcode });
  clock.advance(120_000);
  await client.send("/topic/a");
  assert.match(await refusedLogin(await server.open(), { passcode }), /has expired/);
});

test("a password is taken as sent, or else unescaped", async (t) => {
  const users = { alice: "p:a\\b", "corp\\bob": "x\\cy", ["__proto__"]: "pässword" };
  const server = await startTestServer(t, { usersFile: fileOf(t, await usersText(users)) });
  const sent = [...Object.entries(users), ["alice", "p\\ca\\\\b"], ["corp\\\\bob", "x\\\\cy"]];
  const identities = [];
  for (const [login, passcode] of sent) identities.push(identityOf(server, await server.connect({ login, passcode })));
  assert.deepEqual(identities, ["alice", "corp\\bob", "__proto__", "alice", "corp\\bob"]);
});

test("a wrong password and an unknown login get the same answer, and nothing they sent takes effect", async (t) => {
  const server = await startTestServer(t, { usersFile: fileOf(t, await usersText({ alice: "right" })) });
  const hasty = await server.open();
  hasty.raw("CONNECT\nlogin:alice\npasscode:wrong\n\n\0SEND\ndestination:/queue/a\n\nuninvited\0");
  const { text } = await hasty.error("authentication failed");
  assert.equal(await refusedLogin(await server.open(), { login: "nobody", passcode: "right" }), text);
  assert.match(await refusedLogin(await server.open(), { login: "alice" }), /needs a login and passcode/);

  const welcome = await server.open();
  welcome.raw("CONNECT\nlogin:alice\npasscode:right\n\n\0SEND\ndestination:/queue/a\n\ninvited\0");
  await welcome.next("CONNECTED");
  await welcome.subscribe("/queue/a");
  assert.equal((await welcome.message()).text, "invited");
});

test("a flood of wrong passwords holds up neither traffic nor a good login", async (t) => {
  const usersFile = fileOf(t, await usersText({ alice: "right", bob: "right" }, 14));
  const server = await startTestServer(t, { usersFile }, { clock: new FakeClock() });
  const inside = await server.connect({ login: "alice", passcode: "right" });
  const flood = await Promise.all(Array.from({ length: 100 }, server.open));
  for (const [guess, client] of flood.entries())
    client.write("CONNECT", { login: "alice", passcode: `guess ${guess}` });
  await inside.send("/queue/a");
  await server.connect({ login: "bob", passcode: "right" });
  await server.connect({ login: "alice", passcode: "right" });
  // The clock stands still, so only the refusals that are not delayed can have come.
  assert.ok(flood.filter(({ frames }) => frames.length > 0).length <= 3);
});

test("after a restart every user gets in however long the line, but those that have hung up leave it", async (t) => {
  // The first three keep the checks busy while the line forms.
  const [slow, quick] = [(await usersText({ "": "right" }, 16)).trim(), (await usersText({ "": "right" }, 13)).trim()];
  const logins = Array.from({ length: 30 }, (_, index) => `user${index}`);
  const usersFile = fileOf(t, logins.map((login, index) => login + (index < 3 ? slow : quick)).join("\n"));
  const clock = new FakeClock();
  const server = await startTestServer(t, { usersFile, wsPort: 0, trustedProxies: "127.0.0.1" }, { clock });
  const clients = await Promise.all(logins.map(server.open));
  const proxied = await server.open();
  const browser = await openWebSocket(t, server.ports.ws);
  const logIn = async (from: number, to: number) => {
    for (let at = from; at < to; at++) clients[at].write("CONNECT", { login: logins[at], passcode: "right" });
    // Once a later connection has its answer, the server has read those frames.
    const later = await server.open();
    later.write("SEND", {});
    await later.next("ERROR");
  };
  await logIn(0, 3);
  // The newest go first, so these three are among the last.
  proxied.raw("PROXY TCP4 127.0.0.1 127.0.0.1 4711 61613\r\nCONNECT\nlogin:user5\npasscode:right\n\n\0");
  browser.send(OPCODE.text, "CONNECT\nlogin:user4\npasscode:right\n\n\0");
  await logIn(3, 4);
  await logIn(4, 30);
  const [impatient] = clients.splice(3, 1);
  for (const { socket } of [impatient, proxied]) socket.end();
  browser.socket.end(webSocketFrame(OPCODE.close, ""));
  await eventually(() => browser.socket.destroyed && clients.filter(({ frames }) => frames.length > 0).length >= 5);
  clock.advance(20_000);
  assert.match((await impatient.error("connect timeout")).text, /closed its socket before its login/);
  assert.equal(server.sessions.closed.filter(({ reason }) => reason === "connect timeout").length, 3);
  for (const client of clients) await client.next("CONNECTED");
});

test("a client certificate logs in by its common name, over TLS and wss; any other is turned away", async (t) => {
  const { ca, client, stranger, authority, files, settings } = writeCertificates(temporaryFolder(t));
  const server = await startTestServer(t, { ...settings, tlsClientCaFile: files.ca, wsPort: 0 });
  const tls = { ca, ...client };
  for (const each of [
    await openTls(t, server.ports.tls, tls),
    (await openWebSocket(t, server.ports.ws, { tls })).stomp,
  ])
    assert.equal(identityOf(server, await each.handshake({ login: "guest", passcode: "guest" })), "alice");

  for (const pair of [stranger, authority.issue("alice", -1), {}]) {
    const refused = new StompClient(tlsSocket(t, server.ports.tls, { ca, ...pair }));
    refused.write("CONNECT");
    await refused.closed();
    assert.deepEqual(refused.frames, []);
  }
  assert.match(await refusedLogin(await server.open(), { login: "alice" }), /needs a client certificate/);
});

test("the three ways in work side by side, and a passcode decides", async (t) => {
  const { ca, client, stranger, files, settings } = writeCertificates(temporaryFolder(t));
  const server = await startTestServer(t, {
    ...settings,
    wsPort: 0,
    tlsClientCaFile: files.ca,
    usersFile: fileOf(t, await usersText({ bob: "a.dotted.password" })),
    jwtKeyFile: fileOf(t, JWT_SECRET),
    jwtAlgorithm: "HS256",
  });
  const open = (pair = {}) => openTls(t, server.ports.tls, { ca, ...pair });
  const bob = { login: "bob", passcode: "a.dotted.password" };
  const admitted = [
    await (await open(client)).handshake({ login: "kubemq", passcode: "" }),
    await (await open()).handshake(bob),
    await (await open(client)).handshake(bob),
    await (await open()).handshake({ login: "bob", passcode: token({ sub: "carol" }) }),
  ];
  assert.deepEqual(
    admitted.map((each) => identityOf(server, each)),
    ["alice", "bob", "bob", "carol"],
  );
  assert.match(await refusedLogin(await open(client), { ...bob, passcode: "wrong" }), /login or passcode is wrong/);
  assert.match(await refusedLogin(await open(stranger)), /a login and passcode, or a JWT .*, or a client certificate/);
  await refusedLogin((await openWebSocket(t, server.ports.ws, { tls: { ca, ...stranger } })).stomp);
});

test("with no login set up anyone connects, but only on loopback", async (t) => {
  const server = await startTestServer(t);
  assert.equal((await server.connect({ login: "any", passcode: "thing" })).connected.headers.version, "1.2");
  const wide = { host: "0.0.0.0", port: "off" } as const;
  await assert.rejects(startTestServer(t, wide), /STOMPGATE_ALLOW_ANONYMOUS=true/);
  await startTestServer(t, { ...wide, allowAnonymous: true });
  await startTestServer(t, { ...wide, usersFile: fileOf(t, await usersText({ alice: "x" })) });
});
