import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";
import { adminHandler } from "../../src/admin/handler.ts";
import { listenAdmin } from "../../src/admin/http/listen.ts";
import { MAX_CONNECTIONS, PATIENCE_MS } from "../../src/admin/http/peers.ts";
import type { HostBroker } from "../../src/broker/broker.ts";
import { systemClock } from "../../src/broker/clock.ts";
import { defer } from "../../src/broker/confirmation.ts";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { parseSettings } from "../../src/server/settings.ts";
import { tlsSocket } from "../access/support.ts";
import { enqueue } from "../broker/support.ts";
import { certificateAuthority } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { runtime } from "../support/runtime.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import { openSocket, rawExchange, startAdmin } from "./support.ts";

const HEALTH = "GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
const KEEP_ALIVE = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";
const POST = "POST /api/send HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n";
const QUERY = JSON.stringify({ destination: "/query/slow" });

/** Gives a request that the server will not answer, since its responder stays silent. */
async function unanswerable(broker: HostBroker): Promise<string> {
  await broker.subscribeToRequests("queries", "slow", "", { deliver: () => true }).live;
  return `${POST}Content-Length: ${QUERY.length}\r\n\r\n${QUERY}`;
}

async function listen(t, certificates?) {
  const { access, broker, hosts, sessions, monitor, budget, lost } = await startTestServer(t);
  const parts = {
    access,
    broker,
    hosts,
    lost,
    services: sessions.services,
    proxies: sessions.services.proxies,
    tlsTerminator: runtime.tlsTerminator,
    connections: sessions,
    monitor,
    budget,
    clock: systemClock,
    settings: parseSettings({}),
  };
  const clock = new FakeClock();
  const options = { ...parts, outsideClock: clock, settingsInForce: [], version: "1", runtime: "test" };
  const listener = await listenAdmin({ host: "127.0.0.1", port: 0 }, certificates, adminHandler(options), options);
  cleanUp(t, () => listener.close());
  return Object.assign(listener, { clock, broker: broker as HostBroker });
}

function certificatesFor(name: string, authority = certificateAuthority()) {
  return { ...authority.issue(name), clientCa: authority.cert, requireClientCertificate: true };
}

test("a peer that is silent, drips its head, stalls its body or idles is dropped", async (t) => {
  const { port, clock } = await listen(t);
  const idle = await openSocket(t, port);
  idle.socket.write(KEEP_ALIVE);
  await once(idle.socket, "data");
  const dripping = await openSocket(t, port);
  dripping.socket.resume().write("GET /health HTTP/1.1\r\nX-Slow: ");
  const others = [rawExchange(t, port, ""), rawExchange(t, port, `${POST}Content-Length: 100\r\n\r\n{"body":`)];
  await eventually(() => clock.timers === 4);
  await eventually(() => {
    dripping.socket.write("a");
    clock.advance(PATIENCE_MS / 5);
    return clock.timers === 0;
  });
  assert.deepEqual(await Promise.all(others), ["", ""]);
  await Promise.all([idle.closed, dripping.closed]);
});

test("a request that waits for us outlives the deadline", async (t) => {
  const { port, clock, broker } = await listen(t);
  const asked = defer<string>();
  const deliver = (_request, replyTo: string) => {
    asked.resolve(replyTo);
    return true;
  };
  await broker.subscribeToRequests("queries", "slow", "", { deliver }).live;
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: QUERY };
  const answer = fetch(`http://127.0.0.1:${port}/api/send`, init);
  const replyTo = await asked.promise;
  clock.advance(3 * PATIENCE_MS);
  broker.respond(replyTo, { executed: true, error: "", metadata: "", tags: NO_TAGS, body: Buffer.from("at last") });
  assert.equal((await (await answer).json()).data.reply.body, "at last");
});

test("a slow download outlives the deadline, and a stalled one does not", async (t) => {
  const { port, clock, broker } = await listen(t);
  // Twice what the sockets' own buffers can take, and more.
  const size = 32 * 1024 * 1024;
  await enqueue(broker, { channel: "large", metadata: "", tags: NO_TAGS, body: new Uint8Array(size) });
  const ask = async (path: string) => {
    const { socket } = await openSocket(t, port);
    socket.write(HEALTH.replace("/health", path));
    await once(socket, "readable");
    return socket;
  };
  const readSlowly = async (socket) => {
    let bytes = 0;
    for await (const { length } of socket) {
      bytes += length;
      clock.advance((2 * PATIENCE_MS * length) / size);
    }
    return bytes;
  };
  const body = "/api/channels/queues/large/messages/1/body";
  const stalled = await ask(body);
  for (const path of [body, "/api/backup"]) assert.ok((await readSlowly(await ask(path))) > size, path);
  assert.ok((await readSlowly(stalled).catch(() => 0)) < size);
});

test("at the connection cap the oldest idler makes room for a probe", async (t) => {
  const { port, clock } = await listen(t);
  const idlers = [];
  while (idlers.length < MAX_CONNECTIONS) {
    const idler = await openSocket(t, port);
    idler.socket.resume().write("G");
    idlers.push(idler);
  }
  await eventually(() => clock.timers === MAX_CONNECTIONS);
  assert.match(await rawExchange(t, port, HEALTH), /^HTTP\/1.1 200/);
  await idlers[0].closed;
  assert.equal(idlers.filter(({ socket }) => socket.destroyed).length, 1);
});

test("requests sent far ahead of their answers do not pile up", async (t) => {
  const { port, broker } = await listen(t);
  assert.equal(await rawExchange(t, port, (await unanswerable(broker)) + KEEP_ALIVE.repeat(500) + HEALTH), "");
});

test("TLS asks for no client certificate, and takes a new certificate", async (t) => {
  const authority = certificateAuthority();
  const listener = await listen(t, certificatesFor("first", authority));
  const probe = async () => {
    const socket = tls.connect({ port: listener.port, host: "127.0.0.1", ca: authority.cert });
    cleanUp(t, () => socket.destroy());
    await once(socket, "secureConnect");
    const name = socket.getPeerCertificate().subject.CN;
    socket.write(HEALTH);
    return [name, String((await once(socket, "data"))[0]).slice(0, 12)];
  };
  assert.deepEqual(await probe(), ["first", "HTTP/1.1 200"]);
  assert.doesNotMatch(await rawExchange(t, listener.port, HEALTH), /200/);
  listener.useCertificates(certificatesFor("second", authority));
  assert.deepEqual(await probe(), ["second", "HTTP/1.1 200"]);
});

test("a stalled TLS handshake is dropped", async (t) => {
  const { port, clock } = await listen(t, certificatesFor("server"));
  const answers = Promise.all([rawExchange(t, port, ""), rawExchange(t, port, "\x16\x03\x01")]);
  await eventually(() => clock.timers === 2);
  clock.advance(PATIENCE_MS);
  assert.deepEqual(await answers, ["", ""]);
});

test("closing ends open connections and frees the port", async (t) => {
  const listener = await listen(t);
  const { socket, closed } = await openSocket(t, listener.port);
  socket.write(KEEP_ALIVE);
  await once(socket, "data");
  await Promise.all([listener.close(), closed]);
  await assert.rejects(openSocket(t, listener.port), { code: "ECONNREFUSED" });
});

test("malformed HTTP is refused, and neither a STOMP client nor the log notices", async (t) => {
  const lines: string[] = [];
  const admin = await startAdmin(t, { logLevel: "error" }, { writeLog: (line) => lines.push(line) });
  const client = await admin.connect();
  for (const bytes of [
    "CONNECT\naccept-version:1.2\n\n\0",
    "\x00\x01\x02 garbage\r\n\r\n",
    "GET /api/overview HTTP/1.1\r\nHost: a b\r\nConnection: close\r\n\r\n",
    `GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nX: ${"a".repeat(70_000)}\r\n\r\n`,
    `${POST}Content-Length: nine\r\n\r\n`,
    `${POST}Transfer-Encoding: chunked\r\n\r\nzz\r\n`,
  ]) {
    assert.match(await rawExchange(t, admin.ports.admin, bytes), /^(HTTP\/1.1 4\d\d|$)/, bytes.slice(0, 40));
  }
  const declared = `${POST}Content-Length: 104857600\r\n\r\n`;
  const chunked = `${POST}Transfer-Encoding: chunked\r\n\r\n300000\r\n${" ".repeat(0x300000)}\r\n`;
  for (const bytes of [declared, chunked]) {
    const { socket } = await openSocket(t, admin.ports.admin);
    socket.write(bytes);
    assert.match(String((await once(socket, "data"))[0]), /^HTTP\/1.1 413/);
  }
  await client.send("/queue/jobs", "still served");
  assert.equal((await admin.get("/api/channels/queues/jobs")).depth, 1);
  assert.deepEqual(lines, []);
});

test("over TLS, a peer that sends a body which nobody reads is held back", async (t) => {
  const authority = certificateAuthority();
  const { port, broker } = await listen(t, certificatesFor("localhost", authority));
  const socket = tlsSocket(t, port, { ca: authority.cert });
  await once(socket, "secureConnect");
  socket.write(await unanswerable(broker));
  socket.write(`GET /health HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${2 ** 30}\r\n\r\n`);
  const write = () => new Promise((resolve) => socket.write(Buffer.alloc(2 ** 20), (error) => resolve(!error)));
  let mebibytes = 0;
  // Only a pause can show that a write is not being taken.
  while (mebibytes < 96 && (await Promise.race([write(), sleep(500, false)]))) mebibytes++;
  assert.ok(mebibytes < 96, "it took all that was sent");
});
