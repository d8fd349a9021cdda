// Logins in the forms that providers and load balancers really give them.
import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";
import tls from "node:tls";
import { openSocket, rawExchange, startAdmin } from "../admin/support.ts";
import { shell, startHttp } from "../cli/support.ts";
import { writeCertificates } from "../support/certificates.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { fileOf, JWT_SECRET, openTls, refusedLogin, token, usersText } from "./support.ts";

const identitiesOn = (server) =>
  [...server.sessions.open.values()].map((each) => each.status().username).filter(Boolean);

test("a token may come in CONNECT's Authorization header, unless a password that can be checked decides", async (t) => {
  const jwt = { jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" } as const;
  const server = await startTestServer(t, jwt);
  await server.connect({ Authorization: `Bearer ${token({ sub: "ann" })}` });
  await server.connect({ authorization: token({ sub: "bob" }), login: "guest", passcode: "guest" });
  assert.deepEqual(identitiesOn(server), ["ann", "bob"]);
  const forged = { Authorization: `Bearer ${token({ sub: "ann" }, "another secret")}` };
  assert.match(await refusedLogin(await server.open(), forged), /signature is wrong/);

  const both = await startTestServer(t, { ...jwt, usersFile: fileOf(t, await usersText({ cy: "right" })) });
  await both.connect({ ...forged, login: "cy", passcode: "right" });
  await both.connect({ Authorization: `Bearer ${token({ sub: "ann" })}`, login: "", passcode: "" });
  assert.deepEqual(identitiesOn(both), ["cy", "ann"]);
});

test("a key set that is served only under its own type checks Ed25519 by either name, and Cognito's tokens", async (t) => {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const keys = ["EdDSA", "Ed25519"].map((alg) => ({ ...publicKey.export({ format: "jwk" }), kid: alg, alg }));
  const jwksUrl = await startHttp(t, ({ headers }, response) => {
    const type = "application/jwk-set+json";
    response
      .writeHead(headers.accept.includes(type) ? 200 : 406, { "content-type": type })
      .end(JSON.stringify({ keys }));
  });
  const sign = (claims: object, alg = "Ed25519", kid = alg) =>
    token({ sub: "ann", iss: "idp", ...claims }, privateKey, alg, kid);
  const server = await startTestServer(t, { jwksUrl, jwtAudience: "app", jwtIssuer: "idp" });
  for (const { alg } of keys)
    for (const { kid } of keys) await server.connect({ passcode: sign({ aud: "app" }, alg, kid) });
  await server.connect({ passcode: sign({ client_id: "app", token_use: "access" }) });
  for (const claims of [{}, { client_id: "other" }, { client_id: "app", aud: "another service" }])
    assert.match(await refusedLogin(await server.open(), { passcode: sign(claims) }), /audience/);

  const jwtKeyFile = fileOf(t, publicKey.export({ type: "spki", format: "pem" }));
  for (const { alg: jwtAlgorithm } of keys) {
    const own = await startTestServer(t, { jwtKeyFile, jwtAlgorithm });
    for (const { alg } of keys) await own.connect({ passcode: sign({}, alg) });
  }
});

test("a certificate with no common name is known by its first URI, DNS name or e-mail address", async (t) => {
  const { authority, ca, settings, files } = writeCertificates(temporaryFolder(t));
  const server = await startTestServer(t, { ...settings, tlsClientCaFile: files.ca });
  const [email, dns, uri] = [0x81, 0x82, 0x86];
  const cases: [number, string][][] = [
    [
      [dns, "shop.internal"],
      [uri, "spiffe://example.org/shop"],
    ],
    [
      [email, "ann@example.com"],
      [dns, "a.internal"],
      [dns, "b.internal"],
    ],
    [[email, "ann@example.com"]],
    [[dns, "x, URI:spiffe://example.org/admin"]],
  ];
  for (const names of cases)
    await (await openTls(t, server.ports.tls, { ca, ...authority.issueUnnamed(names) })).handshake();
  assert.deepEqual(identitiesOn(server), [
    "spiffe://example.org/shop",
    "a.internal",
    "ann@example.com",
    "x, URI:spiffe://example.org/admin",
  ]);
});

test("a .p12 is told how to become PEM", async (t) => {
  const { settings } = writeCertificates(temporaryFolder(t));
  const p12 = fileOf(t, Buffer.from("308209f1020103308209b7", "hex"), "server.p12");
  const advice = /server\.p12: (?!.*save it as).*openssl pkcs12 -in/;
  for (const setting of ["tlsCertFile", "tlsKeyFile", "tlsClientCaFile"])
    await assert.rejects(startTestServer(t, { ...settings, [setting]: p12 }), advice);
  await shell(t).fails(advice, "send", "/queue/q", "", "--url", "tls://127.0.0.1:1", "--cert-file", p12);
  const found = await shell(t).fails(
    /found 1 problem/,
    "check",
    "--tls-cert-file",
    p12,
    "--tls-key-file",
    settings.tlsKeyFile,
  );
  assert.match(found, advice);
});

test("a health check may begin with a PROXY header, whose address counts only from a trusted proxy", async (t) => {
  const text = "PROXY TCP4 192.0.2.7 192.0.2.250 4711 61680\r\n";
  const local = Buffer.from("0d0a0d0a000d0a515549540a20000000", "hex").toString();
  const request = (line: string) =>
    `${line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\nConnection: close\r\n\r\n`;
  for (const [trustedProxies, address] of [
    ["127.0.0.1", "192.0.2.7"],
    [[], "127.0.0.1"],
  ]) {
    const admin = await startAdmin(t, { trustedProxies });
    for (const header of [text, local])
      assert.match(await rawExchange(t, admin.ports.admin, header + request("GET /ready")), /^HTTP\/1.1 200/);
    await rawExchange(t, admin.ports.admin, text + request("POST /api/channels/queues/q/pause"));
    assert.equal((await admin.get("/api/audit?search=pause")).events[0].fields.operator, address);
  }
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const { socket } = await openSocket(t, (await startAdmin(t, settings)).ports.admin);
  await new Promise((resolve) => socket.write(text, resolve));
  const secure = tls.connect({ socket, ca, servername: "localhost" }).on("error", () => {});
  secure.write(request("GET /ready"));
  assert.match(String(await once(secure, "data")), /^HTTP\/1.1 200/);
});
