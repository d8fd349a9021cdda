// Clients come from 127.0.0.7, and the proxies reach the server from 127.0.0.1.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import { test } from "node:test";
import { fileOf, openTls } from "../access/support.ts";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { freePorts } from "../support/ports.ts";
import { runStompgate } from "../support/process.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { skipWithout } from "../support/tools.ts";
import { openWebSocket } from "../transports/websocket-client.ts";

const CLIENT = "127.0.0.7";
const FORGED = { "X-Forwarded-For": "192.0.2.66" };
const env = { PATH: `${process.env.PATH}:/usr/sbin` };
const needs = (program: string) => ({
  skip: skipWithout(spawnSync(program, ["-v"], { env }).status === 0, `${program} is not installed`),
});

async function startProxy(t, command: string[], ports: number[]) {
  const { child, output } = runStompgate(t, [], { command, env });
  const answers = (port: number) =>
    StompClient.open(port).then(
      (client) => client.destroy() ?? true,
      () => assert.equal(child.exitCode, null, output.stderr),
    );
  for (const port of ports) await eventually(() => answers(port), `${command[0]} to listen`);
}

async function startHaproxy(t, { ports }) {
  const routes = [
    [ports.stomp, "send-proxy"],
    [ports.stomp, "send-proxy-v2"],
    [ports.tls, "send-proxy"],
    [ports.tls, "send-proxy-v2 proxy-v2-options crc32c"],
  ];
  const fronts = await freePorts(routes.length);
  const sections = routes.map(
    ([port, how], at) => `listen l${at}\n bind 127.0.0.1:${fronts[at]}\n server s 127.0.0.1:${port} check ${how}\n`,
  );
  const config = `defaults\n mode tcp\n timeout connect 5s\n timeout client 30s\n timeout server 30s\n${sections.join("")}`;
  await startProxy(t, ["haproxy", "-db", "-f", fileOf(t, config)], fronts);
  return fronts;
}

async function plainFrom(t, port: number) {
  const socket = net.connect({ port, host: "127.0.0.1", localAddress: CLIENT });
  cleanUp(t, () => socket.destroy());
  await once(socket, "connect");
  return new StompClient(socket);
}

async function addressSeen(server, client: StompClient) {
  const { session } = (await client.handshake()).connected.headers;
  await client.subscribe("/topic/a");
  await client.send("/topic/a", "through");
  assert.equal((await client.message()).text, "through");
  const response = await server.admin(new Request("http://localhost/api/stomp/connections"), undefined);
  return (await response.json()).data.connections.find(({ id }) => id === session).remote_addr;
}

test(
  "HAProxy's PROXY headers name the client on the plain and TLS ports, if it is trusted",
  needs("haproxy"),
  async (t) => {
    const { ca, settings } = writeCertificates(temporaryFolder(t));
    const server = await startTestServer(t, { ...settings, trustedProxies: "127.0.0.1" });
    for (const [at, port] of (await startHaproxy(t, server)).entries()) {
      const plain = await plainFrom(t, port);
      const expected = `${CLIENT}:${plain.socket.localPort}`;
      const client = at < 2 ? plain : await openTls(t, port, { ca, socket: plain.socket.removeAllListeners("data") });
      assert.equal(await addressSeen(server, client), expected);
    }
    assert.equal(server.monitor.auditTrail.total("client.misdirected"), 0);

    const wary = await startTestServer(t, { ...settings, trustedProxies: "127.0.0.2" });
    const fronts = await startHaproxy(t, wary);
    for (const port of fronts.slice(0, 2)) {
      const client = await plainFrom(t, port);
      client.write("CONNECT");
      assert.match((await client.error("malformed frame")).text, /STOMPGATE_TRUSTED_PROXIES/);
    }
    for (const port of fronts.slice(2)) await assert.rejects(openTls(t, port, { ca }));
  },
);

for (const [trustedProxies, expected] of [
  ["127.0.0.1", /^127\.0\.0\.7$/],
  ["127.0.0.2", /^127\.0\.0\.1:\d+$/],
] as const) {
  test(
    `nginx's X-Forwarded-For, with ${trustedProxies} trusted, and never the client's own`,
    needs("nginx"),
    async (t) => {
      const server = await startTestServer(t, { wsPort: 0, trustedProxies });
      const [folder, [port]] = [temporaryFolder(t), await freePorts(1)];
      const location = /```nginx\n(.*?)```/s
        .exec(readFileSync("docs/proxies.md", "utf8"))[1]
        .replace("15674", `${server.ports.ws}`);
      const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map((kind) => `${kind}_temp_path ${folder};`)
        .join(" ");
      const config = `daemon off; master_process off; pid ${folder}/pid; events {}
      http { access_log off; ${temporary} server { listen 127.0.0.1:${port}; ${location} } }`;
      await startProxy(t, ["nginx", "-e", "stderr", "-c", fileOf(t, config)], [port]);
      const { stomp } = await openWebSocket(t, port, { path: "/ws", headers: FORGED, localAddress: CLIENT });
      assert.match(await addressSeen(server, stomp), expected);
      const direct = await openWebSocket(t, server.ports.ws, { headers: FORGED, localAddress: CLIENT });
      assert.match(await addressSeen(server, direct.stomp), /^127\.0\.0\.7:\d+$/);
    },
  );
}
