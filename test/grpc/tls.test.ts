import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import net from "node:net";
import { type TestContext, test } from "node:test";
import { Code } from "@connectrpc/connect";
import { EVERY_PATTERN, fileOf, JWT_SECRET, policyFile, tlsSocket, token } from "../access/support.ts";
import { certificateAuthority, writeCertificates } from "../support/certificates.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { runStompgate } from "../support/process.ts";
import { temporaryFolder } from "../support/server.ts";
import { ClientID, grpcClient, refused, startGrpc } from "./harness.ts";

const event = { ClientID, Channel: "a", Store: true };

async function startWithClientCertificates(t: TestContext, more = {}) {
  const certificates = writeCertificates(temporaryFolder(t));
  const rules = [{ ...EVERY_PATTERN, ClientID: "alice", Channel: "a", Write: true }];
  const settings = {
    ...certificates.settings,
    tlsClientCaFile: certificates.files.ca,
    policyFile: policyFile(t, rules),
  };
  const { port } = await startGrpc(t, { ...settings, ...more });
  const presenting = (pair = {}, authorization?: string) =>
    grpcClient(t, port, { tls: { ca: certificates.ca, ...pair }, authorization });
  return { ...certificates, presenting };
}

test("gRPC uses the server's certificate, refuses plain text, and reloads without dropping anyone", async (t) => {
  const { ca, settings, files } = writeCertificates(temporaryFolder(t));
  const { server, port, grpc: plain } = await startGrpc(t, settings);
  await assert.rejects(plain.ping({}));
  const stream = grpcClient(t, port, { tls: { ca } }).eventsStream();
  assert.ok((await stream.ask(event)).Sent);

  const authority = certificateAuthority("Next CA");
  const next = authority.issue("localhost");
  writeFileSync(files.serverCert, next.cert);
  writeFileSync(files.serverKey, next.key);
  await server.reload();
  assert.ok((await grpcClient(t, port, { tls: { ca: authority.cert } }).sendEvent(event)).Sent);
  await assert.rejects(grpcClient(t, port, { tls: { ca } }).ping({}));
  assert.ok((await stream.ask(event)).Sent);
});

test("a client certificate's name is the identity, and an unknown CA's is nobody's", async (t) => {
  const { presenting, client, stranger, authority } = await startWithClientCertificates(t);
  assert.ok((await presenting(client).sendEvent(event)).Sent);
  await refused(
    presenting(authority.issue("bob")).sendEvent({ ...event, ClientID: "alice" }),
    Code.PermissionDenied,
    412,
  );
  for (const pair of [stranger, authority.issue("alice", -1), {}])
    await assert.rejects(presenting(pair).sendEvent(event));
});

test("where tokens log in too, a certificate is optional but never trusted unchecked", async (t) => {
  const { presenting, client, stranger } = await startWithClientCertificates(t, {
    jwtKeyFile: fileOf(t, JWT_SECRET),
    jwtAlgorithm: "HS256",
  });
  assert.ok((await presenting(client).sendEvent(event)).Sent);
  assert.ok((await presenting({}, token({ sub: "alice" })).sendEvent(event)).Sent);
  await refused(presenting().sendEvent(event), Code.Unauthenticated, /not supplied/);
  await assert.rejects(presenting(stranger).sendEvent(event));
});

test("a stalled TLS handshake counts as a connection and is dropped after 30 s, as is silence after one", async (t) => {
  const clock = new FakeClock();
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const { port } = await startGrpc(t, { ...settings, maxConnections: 2 }, { clock });
  const stalled = net.connect(port, "127.0.0.1").on("error", () => {});
  await once(stalled, "connect");
  stalled.write(Buffer.from("160301", "hex"));
  const silent = tlsSocket(t, port, { ca, ALPNProtocols: ["h2"] });
  await once(silent, "secureConnect");
  const closed = [stalled, silent].map((socket) => new Promise((resolve) => socket.resume().on("close", resolve)));
  await assert.rejects(grpcClient(t, port, { tls: { ca } }).ping({}));
  clock.advance(30_000);
  await Promise.all(closed);
  assert.ok((await grpcClient(t, port, { tls: { ca } }).sendEvent(event)).Sent);
});

// On Node, because Deno's client does not resume. Each line of input makes a call on a connection that offers the last session.
const RESUMING_CLIENT = `
  let session;
  require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { visit, port, ...options } = JSON.parse(line);
    const socket = require("node:tls").connect({ ...options, host: "127.0.0.1", port, session, ALPNProtocols: ["h2"] });
    socket.on("session", (next) => (session = next));
    const client = require("node:http2").connect("https://127.0.0.1", { createConnection: () => socket });
    const headers = { ":method": "POST", ":path": "/kubemq.kubemq/QueuesInfo", "content-type": "application/grpc" };
    client.request(headers).end(Buffer.alloc(5)).resume().on("response", (response) => {
      console.log(visit, response["grpc-status"] ? "refused" : "served", socket.isSessionReused() ? "resumed" : "new");
      client.close();
    });
  });
`;

test("a resumed TLS session is no way round a client CA that a reload removed", async (t) => {
  const { ca, client, unknownCa, files, settings } = writeCertificates(temporaryFolder(t));
  const tokens = { jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" } as const;
  const { server, port } = await startGrpc(t, { ...settings, ...tokens, tlsClientCaFile: files.ca });
  const visitor = runStompgate(t, [], { command: ["node", fileOf(t, RESUMING_CLIENT, "client.cjs")] });
  const call = async (visit: string) => {
    visitor.child.stdin.write(`${JSON.stringify({ visit, port, ca, ...client })}\n`);
    return (await visitor.printed(new RegExp(`^${visit} (.*)\n`, "m")))[1];
  };
  assert.deepEqual([await call("first"), await call("second")], ["served new", "served resumed"]);
  writeFileSync(files.ca, unknownCa);
  await server.reload();
  assert.match(await call("third"), /^refused/);
});
