import assert from "node:assert/strict";
import net from "node:net";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { keptLog, tlsSocket } from "../access/support.ts";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { openWebSocket } from "./websocket-client.ts";

const get = (path: string, method = "GET") => `${method} ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`;

function answerTo(port: number, request: string | Buffer) {
  const socket = net.connect(port, "127.0.0.1");
  socket.write(request);
  return text(socket);
}

test("the WebSocket port answers a load balancer, and tells SockJS what to use", async (t) => {
  const log = keptLog();
  const { ports } = await startTestServer(t, { wsPort: 0, ...log.settings }, log);
  for (const request of [get("/health"), get("/health?from=balancer", "HEAD")])
    assert.match(await answerTo(ports.ws, request), /^HTTP\/1.1 200 /);
  assert.deepEqual(log.named(""), []);
  for (const request of [get("/ws/info?t=1"), get("/stomp/123/abcdefgh/xhr_streaming", "POST")])
    assert.match(await answerTo(ports.ws, request), /^HTTP\/1.1 426 .*SockJS.*brokerURL/s);
  assert.deepEqual(
    log.named("client.misdirected").map(({ detail }) => /SockJS/.test(detail)),
    [true, true],
  );
});

test("the sub-protocol stomp is taken, unless a version is offered", async (t) => {
  const { ports } = await startTestServer(t, { wsPort: 0 });
  for (const [offer, chosen] of [
    ["mqtt, stomp", "stomp"],
    ["stomp,v11.stomp", "v11.stomp"],
  ]) {
    const { answer } = await openWebSocket(t, ports.ws, { headers: { "Sec-WebSocket-Protocol": offer } });
    assert.ok(answer.includes(`Sec-WebSocket-Protocol: ${chosen}\r\n`), answer);
  }
});

test("a packaged app's origin passes only if it is listed", async (t) => {
  const origins = ["null", "file://", "capacitor://app"];
  for (const wsOrigins of origins) {
    const { ports } = await startTestServer(t, { wsPort: 0, wsOrigins: `capacitor://localhost,${wsOrigins}` });
    for (const Origin of [...origins, "capacitor://localhost", "https://example.com"]) {
      const { answer } = await openWebSocket(t, ports.ws, { headers: { Origin } });
      assert.equal(answer.split(" ")[1], [wsOrigins, "capacitor://localhost"].includes(Origin) ? "101" : "403", Origin);
    }
  }
});

test("the wrong protocol on a port leaves a warning that names the mistake, and gets an answer it can read", async (t) => {
  const { ca, settings } = writeCertificates(temporaryFolder(t));
  const log = keptLog();
  const plain = await startTestServer(t, { wsPort: 0, ...log.settings }, log);
  const secure = await startTestServer(t, { ...settings, wsPort: 0, ...log.settings }, log);
  const cases: [number, string | Buffer | undefined, RegExp, RegExp?][] = [
    [secure.ports.tls, frame("CONNECT"), /plain STOMP, but this port speaks TLS/, /^ERROR\n/],
    [secure.ports.ws, get("/"), /plain HTTP, but this port speaks TLS/, /^HTTP\/1.1 400 /],
    [secure.ports.tls, "PROXY UNKNOWN\r\n", /STOMPGATE_TRUSTED_PROXIES/],
    [plain.ports.stomp, get("/"), /HTTP, but this port speaks plain STOMP/],
    [plain.ports.stomp, undefined, /TLS, but this port speaks plain STOMP/],
    [plain.ports.ws, undefined, /TLS, but this port speaks plain WebSocket/],
  ];
  for (const [index, [port, request, mistake, form = /./]] of cases.entries()) {
    if (request) {
      const answer = await answerTo(port, request);
      for (const expected of [mistake, form]) assert.match(answer, expected);
    } else tlsSocket(t, port, { ca });
    await eventually(() => log.named("client.misdirected").length === index + 1, `${mistake}`);
    const { level, detail, remote_addr } = log.named("client.misdirected")[index];
    assert.deepEqual([level, mistake.test(detail), remote_addr.split(":")[0]], ["warn", true, "127.0.0.1"]);
  }
});
