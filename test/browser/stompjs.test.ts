import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type TestContext, test } from "node:test";
import { fileOf, usersText } from "../access/support.ts";
import { launchBrowser, needsBrowser } from "../support/browser.ts";
import { writeCertificates } from "../support/certificates.ts";
import { spawnServer } from "../support/process.ts";
import { stompgateCommand } from "../support/runtime.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";

/** An empty page with stompjs loaded, served from loopback. */
async function openPage(t: TestContext) {
  const site = createServer((_, response) =>
    response.setHeader("content-type", "text/html").end("<title>Test</title>"),
  );
  await once(site.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => site.close());
  const page = await (await launchBrowser(t)).newPage({ ignoreHTTPSErrors: true });
  await page.goto(`http://127.0.0.1:${(site.address() as AddressInfo).port}/`);
  await page.addScriptTag({ path: "node_modules/@stomp/stompjs/bundles/stomp.umd.js" });
  const connect = (options: object) =>
    page.evaluate(`
      globalThis.seen = { connects: 0, acks: 0, errors: [], messages: [] };
      globalThis.client = new StompJs.Client({
        ...${JSON.stringify({ reconnectDelay: 100, ...options })},
        onStompError: (frame) => seen.errors.push(frame.headers.message),
        onUnhandledReceipt: () => seen.acks++,
        onConnect() {
          seen.connects++;
          client.subscribe("/queue/in", (message) => {
            seen.messages.push([...message.binaryBody]);
            message.ack({ receipt: "acked" });
          }, { ack: "client-individual" });
        },
      });
      client.activate();
    `);
  const until = (condition: string) => page.waitForFunction(condition);
  return { page, connect, until };
}

const TEXT = "grüße ✓";
const BYTES = Array.from({ length: 256 }, (_, byte) => byte);

const SERVERS = {
  node: stompgateCommand,
  bun: ["node_modules/.bin/bun", "runtime/bun/main.ts"],
  deno: ["node_modules/.bin/deno", "run", "-A", "runtime/deno/main.ts"],
};

for (const [name, command] of Object.entries(SERVERS)) {
  test(`${name}: stompjs exchanges text and binary bodies, and reconnects after a restart`, needsBrowser, async (t) => {
    const args = ["--data-dir", temporaryFolder(t), "--host", "127.0.0.1"];
    const first = await spawnServer(t, args, { command });
    const { page, connect, until } = await openPage(t);
    await connect({ brokerURL: `ws://127.0.0.1:${first.ports.ws}/ws`, splitLargeFrames: true });
    await until("seen.connects === 1");
    assert.equal(await page.evaluate("client.webSocket.protocol"), "v12.stomp");

    const peer = await StompClient.connect(first.ports.stomp);
    await peer.subscribe("/queue/out");
    await page.evaluate(`
    client.publish({ destination: "/queue/out", body: "${TEXT}" });
    client.publish({ destination: "/queue/out", binaryBody: new Uint8Array([${BYTES}]) });
    client.publish({ destination: "/queue/out", body: "x".repeat(300000) });
  `);
    assert.deepEqual(
      (await peer.messages(3)).map(({ body }) => body),
      [Buffer.from(TEXT), Buffer.from(BYTES), Buffer.alloc(300_000, "x")],
    );
    await peer.send("/queue/in", TEXT);
    await peer.send("/queue/in", Buffer.from(BYTES));
    await until("seen.acks === 2");

    first.child.kill("SIGTERM");
    assert.equal(await first.exited, 0);
    const second = await spawnServer(t, [...args, "--ws-port", String(first.ports.ws)], { command });
    const later = await StompClient.connect(second.ports.stomp);
    cleanUp(t, () => later.destroy());
    await later.send("/queue/in", "again");
    await until("seen.messages.length >= 3");
    assert.deepEqual(await page.evaluate("[seen.connects, seen.errors, seen.messages]"), [
      2,
      ["server shutting down"],
      [[...Buffer.from(TEXT)], BYTES, [...Buffer.from("again")]],
    ]);
  });
}

test("over wss, a logged-in tab whose timers have stopped stays connected", needsBrowser, async (t) => {
  const { settings } = writeCertificates(temporaryFolder(t));
  const usersFile = fileOf(t, await usersText({ alice: "secret" }));
  const server = await startTestServer(t, { ...settings, usersFile, wsPort: 0, heartbeatMs: 300 });
  const { page, connect, until } = await openPage(t);
  await page.evaluate("globalThis.setInterval = () => 0; undefined");
  await connect({
    brokerURL: `wss://127.0.0.1:${server.ports.ws}`,
    connectHeaders: { login: "alice", passcode: "secret" },
    heartbeatOutgoing: 300,
  });
  await until("seen.connects === 1");

  // This one is as silent, and with twice the interval.
  const mute = await server.connect({ login: "alice", passcode: "secret", "heart-beat": "600,0" });
  await mute.error("heart-beat timeout");
  await (await server.connect({ login: "alice", passcode: "secret" })).send("/queue/in", "!");
  await until("seen.messages.length === 1");
  assert.deepEqual(await page.evaluate("[seen.connects, seen.errors]"), [1, []]);
});
