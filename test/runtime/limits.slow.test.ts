import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { spawnServer } from "../support/process.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";

const onLinux = { skip: process.platform !== "linux" && "needs Linux" };
const KEEP_ALIVE_TIMER = "02:";

test("the sockets of every STOMP listener have TCP keep-alive", onLinux, async (t) => {
  const { ports } = await startTestServer(t, { ...writeCertificates(temporaryFolder(t)).settings, wsPort: 0 });
  for (const port of [ports.stomp, ports.tls, ports.ws] as number[]) {
    const client = await StompClient.open(port);
    cleanUp(t, () => client.destroy());
    const timer = () =>
      readFileSync("/proc/net/tcp", "utf8")
        .split("\n")
        .map((line) => line.trim().split(/\s+/))
        .find(([, local, remote]) => portOf(local) === port && portOf(remote) === client.socket.localPort)?.[5];
    await eventually(() => timer()?.startsWith(KEEP_ALIVE_TIMER), `keep-alive on port ${port}`);
  }
});

const portOf = (address = "") => Number.parseInt(address.split(":")[1], 16);

test("running out of file descriptors is logged once, and service goes on when some are free", onLinux, async (t) => {
  const server = await spawnServer(t, ["--data-dir", ":memory:", "--host", "127.0.0.1"]);
  // The limit is lowered only now, because Node opens more than a hundred modules at once while it starts.
  execFileSync("prlimit", [`--pid=${server.child.pid}`, "--nofile=128"]);
  const early = await StompClient.connect(server.ports.stomp);
  const crowd = [early];
  cleanUp(t, () => crowd.map((client) => client.destroy()));
  while (crowd.length < 128) crowd.push(await StompClient.open(server.ports.stomp));
  await server.printed(/Out of file descriptors.*ulimit -n/);
  // This much traffic makes the server measure its own memory, which takes a descriptor too.
  await early.send("/queue/large", Buffer.alloc(40 * 2 ** 20));
  await early.sync();
  for (const client of crowd) client.destroy();
  await eventually(() =>
    StompClient.connect(server.ports.stomp).then(
      (client) => crowd.push(client),
      () => false,
    ),
  );
  assert.equal(server.output.stdout.match(/Out of file descriptors/g)?.length, 1);
});
