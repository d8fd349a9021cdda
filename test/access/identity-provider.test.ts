import assert from "node:assert/strict";
import { createPrivateKey, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import { Subscribe_SubscribeType } from "../../gen/kubemq_pb.ts";
import { parseSettings } from "../../src/server/settings.ts";
import { bytes, ClientID, grpcClient, refused } from "../grpc/harness.ts";
import { certificateAuthority } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import { openWebSocket } from "../transports/websocket-client.ts";
import { fileOf, JWT_SECRET, keptLog, refusedLogin, token } from "./support.ts";

const USUAL = { sub: "ann", aud: ["account", "stomp"], iss: "https://idp.test/realm" };
const rsa = generateKeyPairSync("rsa", { modulusLength: 2048 });
const pemOf = ({ publicKey }) => publicKey.export({ type: "spki", format: "pem" }).toString();
const withSecret = (t) => ({ jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" }) as const;

function signer(kid: string | undefined, alg = "ES256", pair = generateKeyPairSync("ec", { namedCurve: "P-256" })) {
  const sign = (claims = {}, as = alg) => token({ ...USUAL, ...claims }, pair.privateKey, as, kid);
  return { pair, sign, jwk: { ...pair.publicKey.export({ format: "jwk" }), kid, alg, use: "sig" } };
}

async function start(t, signers: ReturnType<typeof signer>[], settings = {}, answer?) {
  const provider = { signers, answer, fetches: 0 };
  const http = createServer((_, response) => {
    provider.fetches++;
    if (provider.answer) provider.answer(response);
    else response.end(JSON.stringify({ keys: provider.signers.map(({ jwk }) => jwk) }));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => {
    http.close();
    http.closeAllConnections();
  });
  const [clock, log] = [new FakeClock(), keptLog()];
  const jwksUrl = `http://127.0.0.1:${http.address().port}/keys`;
  const given = {
    jwksUrl,
    jwtAudience: "other, stomp",
    jwtIssuer: USUAL.iss,
    grpcPort: 0,
    ...log.settings,
    ...settings,
  };
  const server = await startTestServer(t, given, { clock, writeLog: log.writeLog });
  const refusal = async (passcode: string) => refusedLogin(await server.open(), { passcode });
  const sendAs = (authorization: string) =>
    grpcClient(t, server.ports.grpc, { authorization }).sendEvent({ ClientID, Channel: "a", Body: bytes("x") });
  return { provider, clock, log, server, refusal, sendAs, logIn: (passcode: string) => server.connect({ passcode }) };
}

test("a rotated key works with no restart, and a withdrawn one stops working", async (t) => {
  const [old, next, sameKid] = [signer("old"), signer("new", "RS256", rsa), signer("new")];
  const { provider, clock, logIn, refusal, sendAs } = await start(t, [old]);
  for (let visit = 0; visit < 5; visit++) await logIn(old.sign());
  assert.equal(provider.fetches, 1);
  provider.signers = [old, next];
  await Promise.all([logIn(next.sign()), sendAs(next.sign())]);
  provider.signers = [old, sameKid];
  clock.advance(5000);
  await logIn(sameKid.sign());

  provider.signers = [sameKid];
  const before = provider.fetches;
  clock.advance(300_000);
  await eventually(() => provider.fetches > before);
  await refusal(signer("unknown").sign());
  assert.match(await refusal(old.sign()), /no key for this token's kid/);
});

test("a wrong audience, issuer, algorithm or key is refused, over STOMP and gRPC", async (t) => {
  const key = signer("k", "RS256", rsa);
  const { refusal, sendAs, logIn } = await start(t, [key, signer("ec")]);
  const cases: [string, RegExp][] = [
    [key.sign({ aud: "billing" }), /audience/],
    [key.sign({ aud: undefined }), /audience/],
    [key.sign({ iss: "https://idp.test/other" }), /issuer/],
    [key.sign({ iss: undefined }), /issuer/],
    [key.sign({}, "RS512"), /no key for this token's kid and alg/],
    [token(USUAL, pemOf(rsa), "HS256", "k"), /must be signed with one of the identity provider's public keys/],
    [token(USUAL, "", "none", "k"), /must be signed with/],
    [signer("ec").sign(), /signature is wrong/],
    [signer(undefined).sign(), /signature is wrong/],
  ];
  for (const [passcode, cause] of cases) {
    assert.match(await refusal(passcode), cause);
    await refused(sendAs(passcode), Code.Unauthenticated, cause);
  }
  await logIn(key.sign());
});

test("a provider's token that is for something else is refused, and the key file's is not", async (t) => {
  const [provider, own] = [signer("k"), signer(undefined)];
  const keyFile = { jwtKeyFile: fileOf(t, pemOf(own.pair)), jwtAlgorithm: "ES256" };
  const { refusal, sendAs, logIn } = await start(t, [provider], keyFile);
  const typed = ({ pair }, typ: unknown, claims = {}) =>
    token({ ...USUAL, ...claims }, pair.privateKey, "ES256", "k", { typ });
  const logout = { events: { "http://schemas.openid.net/event/backchannel-logout": {} } };
  const cases: [typ: unknown, claims: object, cause: RegExp][] = [
    ...["logout+jwt", "application/secevent+jwt", "dpop+jwt", 7].map((typ) => [typ, {}, /has a typ other than/]),
    ["JWT", logout, /events claim/],
    [undefined, logout, /events claim/],
    ["at+jwt", { cnf: { jkt: "thumbprint" } }, /cnf claim/],
  ];
  for (const [typ, claims, cause] of cases) {
    assert.match(await refusal(typed(provider, typ, claims)), cause);
    await refused(sendAs(typed(provider, typ, claims)), Code.Unauthenticated, cause);
    await logIn(typed(own, typ, claims));
  }
  for (const typ of [undefined, "JWT", "jwt", "at+jwt", "application/at+JWT"])
    await logIn(typed(provider, typ, { events: ["concerts"] }));
});

test("a provider's token ends its connection at exp unless that is turned off, and the key file's does not", async (t) => {
  const [provider, own] = [signer("k"), signer(undefined)];
  for (const jwtEndAtExpiry of [undefined, false]) {
    const settings = { jwtKeyFile: fileOf(t, pemOf(own.pair)), jwtAlgorithm: "ES256", jwtEndAtExpiry };
    const { clock, logIn } = await start(t, [provider], settings);
    const exp = Math.floor(clock.now() / 1000) + 20;
    const [providers, files] = [await logIn(provider.sign({ exp })), await logIn(own.sign({ exp }))];
    clock.advance(20_000);
    await (jwtEndAtExpiry === false ? providers.sync() : providers.error("token expired"));
    await files.sync();
  }
});

test("one algorithm can be required, and a token with no kid is tried against each key", async (t) => {
  const keys = [signer(undefined), signer(undefined), signer("r", "PS256", rsa)];
  const any = await start(t, keys);
  for (const key of keys) await any.logIn(key.sign());
  const strict = await start(t, keys, { jwtAlgorithm: "ES256" });
  assert.match(await strict.refusal(keys[2].sign()), /must be signed with ES256/);
});

test("a flood of unknown kids neither floods the provider nor locks anyone out", async (t) => {
  const [good, stranger, next] = [signer("good"), signer("x"), signer("next")];
  const { provider, clock, refusal, logIn } = await start(t, [good]);
  const forged = (kid: number) => token(USUAL, stranger.pair.privateKey, "ES256", `kid-${kid}`);
  for (let round = 0; round < 10; round++) {
    await Promise.all([logIn(good.sign()), ...Array.from({ length: 10 }, (_, at) => refusal(forged(round * 10 + at)))]);
  }
  assert.equal(provider.fetches, 3);
  provider.signers = [good, next];
  await refusal(next.sign());
  clock.advance(5000);
  await logIn(next.sign());
  assert.equal(provider.fetches, 4);
});

test("the last good keys stay through every kind of outage", async (t) => {
  const good = signer("good");
  const { provider, clock, refusal, logIn, log } = await start(t, [good]);
  await logIn(good.sign());
  const outages: [(response) => unknown, RegExp][] = [
    [(response) => response.writeHead(503).end(), /HTTP 503/],
    [(response) => response.end("<html>"), /not a JSON key set/],
    [(response) => response.writeHead(302, { location: "/elsewhere" }).end(), /HTTP 302/],
    [(response) => response.end('{"keys":[]}'), /not a JSON key set/],
    [(response) => response.end('{"jwks_uri":"x"}'), /use the address in its jwks_uri/],
    [(response) => response.end(Buffer.alloc(2 ** 21)), /over 1048576 bytes/],
    [() => setImmediate(() => clock.advance(5000)), /no answer in 5 s/],
  ];
  for (const [answer, cause] of outages) {
    provider.answer = answer;
    clock.advance(5000);
    assert.match(await refusal(signer("unknown").sign()), /identity provider cannot be reached/);
    assert.match(log.named("Cannot fetch STOMPGATE_JWKS_URL, so the last good keys stay").at(-1).cause, cause);
    await logIn(good.sign());
  }
});

test("a server starts while its provider is away, and catches up by itself", async (t) => {
  const good = signer("good");
  const { provider, clock, refusal, logIn, log } = await start(t, [good], {}, (response) => response.destroy());
  assert.match(await refusal(good.sign()), /identity provider cannot be reached/);
  provider.answer = undefined;
  clock.advance(30_000);
  await eventually(() => log.named("STOMPGATE_JWKS_URL answers again").length === 1);
  await logIn(good.sign());
});

test("a key set needs https or loopback, an issuer, and public keys", async (t) => {
  for (const jwksUrl of ["http://idp.test/keys", "ftp://localhost/", "idp.test", "https://a:b@idp.test/"])
    assert.throws(() => parseSettings({ jwksUrl }), /STOMPGATE_JWKS_URL .* must be an https URL/);
  const settings = { jwksUrl: "http://127.0.0.1:1/", jwtAudience: "a", jwtIssuer: "b", jwtAlgorithm: "HS256" } as const;
  await assert.rejects(
    startTestServer(t, { jwksUrl: settings.jwksUrl, jwtAudience: "a" }),
    /so STOMPGATE_JWT_ISSUER must be set too/,
  );
  await assert.rejects(startTestServer(t, settings), /public keys, which HS256 cannot use/);
});

test("every key in the key file counts, but not the CA of a certificate", async (t) => {
  const [first, second, authority] = [signer(undefined), signer(undefined), certificateAuthority()];
  const leaf = authority.issue("tokens");
  const jwtKeyFile = fileOf(t, pemOf(first.pair) + pemOf(second.pair) + leaf.cert + authority.cert);
  const server = await startTestServer(t, { jwtKeyFile, jwtAlgorithm: "ES256" });
  for (const passcode of [first.sign(), second.sign(), token(USUAL, createPrivateKey(leaf.key), "ES256")])
    await server.connect({ passcode });
  await refusedLogin(await server.open(), { passcode: token(USUAL, authority.key, "ES256") });

  writeFileSync(jwtKeyFile, pemOf(second.pair) + pemOf(rsa));
  await assert.rejects(server.reload(), /ES256 needs an EC key on the curve P-256, and key 2 is not/);
  writeFileSync(jwtKeyFile, pemOf(second.pair));
  await server.reload();
  await refusedLogin(await server.open(), { passcode: first.sign() });
});

test("the identity can be any claim, and clocks may differ a little", async (t) => {
  const clock = new FakeClock(1_800_000_000_000);
  const now = clock.now() / 1000;
  const server = await startTestServer(
    t,
    { ...withSecret(t), jwtIdentityClaim: "https://a.test/user.email" },
    { clock },
  );
  const ann = { sub: "1", "https://a.test/user": { email: "ann@a.test" } };
  await server.connect({ passcode: token({ ...ann, nbf: now + 5, exp: now - 4 }) });
  assert.equal([...server.sessions.open.values()][0].status().clientId, "ann@a.test");
  for (const [claims, cause] of [
    [{ sub: "1", ClientID: "1" }, /needs a https:\/\/a.test\/user.email claim/],
    [{ ...ann, nbf: now + 6 }, /not valid yet/],
    [{ ...ann, exp: now - 5 }, /has expired/],
  ] as const)
    assert.match(await refusedLogin(await server.open(), { passcode: token(claims) }), cause);
});

test("a connection and its gRPC calls can end at exp, with no allowance, and its deliveries go back", async (t) => {
  const clock = new FakeClock(1_800_000_000_000);
  const server = await startTestServer(t, { ...withSecret(t), jwtEndAtExpiry: true, grpcPort: 0 }, { clock });
  const passcode = token({ sub: "ann", exp: clock.now() / 1000 + 20 });
  const [client, lasting] = [
    await server.connect({ passcode }),
    await server.connect({ passcode: token({ sub: "b" }) }),
  ];
  const grpc = grpcClient(t, server.ports.grpc, { authorization: passcode });
  const events = await grpc.events({ SubscribeTypeData: Subscribe_SubscribeType.Events, Channel: "a" });
  await client.subscribe("/queue/q", { ack: "client" });
  await lasting.send("/queue/q", "job");
  await client.message();
  clock.advance(19_999);
  await client.sync();
  await grpc.sendEvent({ ClientID, Channel: "b", Body: bytes("x") });
  clock.advance(1);
  await client.error("token expired");
  await refused(events.next(), Code.Unauthenticated, /token expired/);
  await refused(grpc.sendEvent({ ClientID, Channel: "b", Body: bytes("x") }), Code.Unauthenticated, /expired/);
  assert.match(await refusedLogin(await server.open(), { passcode }), /has expired/);
  await lasting.subscribe("/queue/q");
  assert.equal((await lasting.message()).text, "job");
});

test("a setting makes room for a large token in CONNECT, and in no other frame", async (t) => {
  const passcode = token({ sub: "ann", groups: "g".repeat(20_000) });
  const small = await (await startTestServer(t, withSecret(t))).open();
  small.write("CONNECT", { passcode });
  assert.match((await small.error("frame too large")).text, /STOMPGATE_MAX_CONNECT_BYTES/);

  const server = await startTestServer(t, { ...withSecret(t), maxConnectBytes: 32_768, wsPort: 0, grpcPort: 0 });
  await grpcClient(t, server.ports.grpc, { authorization: passcode }).sendEvent({
    ClientID,
    Channel: "a",
    Body: bytes("x"),
  });
  await (await openWebSocket(t, server.ports.ws)).stomp.handshake({ passcode });
  const client = await server.connect({ passcode });
  client.write("SEND", { destination: "/topic/a", a: "x".repeat(3000), b: "x".repeat(3000), c: "x".repeat(3000) });
  assert.match((await client.error("frame too large")).text, /8192 bytes at most\.\n$/);
});

test("a secret shorter than its hash gets a warning that does not show it", async (t) => {
  for (const [length, jwtAlgorithm, warnings] of [
    [31, "HS256", 1],
    [32, "HS256", 0],
    [63, "HS512", 1],
  ] as const) {
    const log = keptLog();
    await startTestServer(t, { jwtKeyFile: fileOf(t, "z".repeat(length)), jwtAlgorithm, ...log.settings }, log);
    assert.equal(log.named("The secret in STOMPGATE_JWT_KEY_FILE is shorter").length, warnings);
    assert.doesNotMatch(JSON.stringify(log.named("")), /zzz/);
  }
});
