// Each way to get Stompgate, tried from a folder outside the checkout.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { before, type TestContext, test } from "node:test";
import { launchBrowser, needsBrowser } from "../support/browser.ts";
import { runStompgate, spawnServer } from "../support/process.ts";
import { temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { startCollector } from "../telemetry/collector.ts";
import { openWebSocket } from "../transports/websocket-client.ts";

const run = (cwd: string, command: string, ...args: string[]) =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: "pipe" });
const tool = (name: string) => resolve("node_modules/.bin", name);
const binary = resolve("dist/stompgate");

before(() => void run(".", "npm", "run", "build"));

/** Takes the message that the last server left in the folder, if any, and leaves its own. */
async function assertServes(
  t: TestContext,
  command: string[],
  cwd: string,
  { expected = "", env = {}, args = [] as string[] } = {},
) {
  const server = await spawnServer(t, args, { command, cwd, env });
  const client = await StompClient.connect(server.ports.stomp);
  await client.send("/queue/relay", command.join(" "));
  await client.subscribe("/queue/relay", { ack: "client", "prefetch-count": 1 });
  const message = await client.message();
  assert.equal(message.text, expected || command.join(" "));
  if (expected) await client.ack(message);
  await client.call("DISCONNECT");
  assert.match(await (await fetch(`http://localhost:${server.ports.admin}/`)).text(), /<title>Stompgate/);
  assert.match(
    await (await fetch(`http://localhost:${server.ports.admin}/metrics`)).text(),
    /kubemq_stomp_connections/,
  );
  server.child.kill("SIGTERM");
  assert.equal(await server.exited, 0);
  assert.doesNotMatch(server.output.stderr, /warning/i);
}

function typeErrorsIn(cwd: string, file: string) {
  const flags = ["--strict", "--module", "nodenext", "--types", "node", "--typeRoots", resolve("node_modules/@types")];
  return spawnSync(tool("tsc"), [...flags, file], { cwd, encoding: "utf8" }).stdout;
}

function install(t: TestContext, source: string) {
  const folder = temporaryFolder(t);
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  run(folder, "npm", "install", "--no-audit", source);
  return folder;
}

test("every way to run it serves, and reads a rule file and the data folder that the one before wrote", async (t) => {
  // A bundler can break jsonc-parser, which loads only with such a file. If the file cannot be read, the start fails.
  const rules = join(temporaryFolder(t), "queues.json");
  writeFileSync(rules, '// A comment\n[{ "queue": "relay", "maxDeliveries": 50 /* and a trailing comma */ },]\n');
  const env = { STOMPGATE_DATA_DIR: temporaryFolder(t), STOMPGATE_QUEUES_FILE: rules };
  const nodes = [process.execPath, ...(process.env.OTHER_NODES?.split(",") ?? [])];
  const commands = [
    ["npm", "start"],
    [tool("bun"), "run", "start"],
    [tool("deno"), "task", "start"],
    ...nodes.map((node) => [node, "dist/main.js"]),
    [binary],
  ];
  let expected = "";
  for (const command of commands) {
    await assertServes(t, command, ".", { expected, env });
    expected = command.join(" ");
  }
});

test("the binary serves alone, with no runtime on PATH and whatever its folder holds", async (t) => {
  const folder = temporaryFolder(t);
  copyFileSync(binary, join(folder, "stompgate"));
  writeFileSync(join(folder, ".env"), "STOMPGATE_LOG_LEVEL=nonsense\n");
  writeFileSync(join(folder, "bunfig.toml"), 'preload = ["./missing.ts"]\n');
  await assertServes(t, [join(folder, "stompgate")], folder, { env: { PATH: "" } });
});

test("the bundle and the binary send spans in each of OTLP's protocols", async (t) => {
  const traceparent = `00-${"1".repeat(32)}-${"2".repeat(16)}-01`;
  for (const command of [[process.execPath, "dist/main.js"], [binary]]) {
    for (const protocol of ["http/protobuf", "http/json", "grpc"]) {
      const { env, spans } = await startCollector(t, protocol);
      const server = await spawnServer(t, ["--data-dir", ":memory:"], { command, env });
      await (await StompClient.connect(server.ports.stomp)).send("/queue/q", "", { traceparent });
      server.child.kill("SIGTERM");
      assert.deepEqual([await server.exited, spans.map(({ name }) => name)], [0, ["send q"]], protocol);
    }
  }
});

test("an install from git serves", async (t) => {
  const folder = install(t, `git+file://${resolve(".")}`);
  await assertServes(t, [join(folder, "node_modules/.bin/stompgate")], temporaryFolder(t));
});

test("the tarball serves, and is a library with types", async (t) => {
  const packed = temporaryFolder(t);
  const folder = install(t, join(packed, run(".", "npm", "pack", "--silent", "--pack-destination", packed).trim()));
  await assertServes(t, [join(folder, "node_modules/.bin/stompgate")], temporaryFolder(t));

  const example = /```ts\n(.*?)```/s.exec(readFileSync("docs/library.md", "utf8"))?.[1] ?? "";
  writeFileSync(join(folder, "example.ts"), example);
  // A line that compiles in spite of its @ts-expect-error is an error.
  const types = `import { type StompError, startServer } from "stompgate";
    await using server = await startServer({ wsPort: 0, logger: console, policy: [{ ClientID: "a", Manage: "monitor" }] });
    await using bare = await startServer({ port: "off", queues: [{ queue: "q", maxLength: 3 }] });
    export const urls: string[] = [server.url, server.wsUrl];
    ${[
      "urls.push(bare.url)",
      "urls.push(bare.wsUrl)",
      "await startServer({ maxDelivries: 3 })",
      'await startServer({ maxDeliveries: "many" })',
      'await startServer({ policy: [{ ClientID: "a", Manage: "admin" }] })',
      'await startServer({ queues: [{ queue: "q", maxLenght: 3 }] })',
      'export const isFull = ({ refusal }: StompError) => refusal === "queue is full"',
    ]
      .map((line) => `// @ts-expect-error\n${line};`)
      .join("\n")}`;
  writeFileSync(join(folder, "types.ts"), types);
  assert.equal(typeErrorsIn(folder, "example.ts"), "");
  assert.equal(typeErrorsIn(folder, "types.ts"), "");
  // Each ends by itself only if the server left nothing behind.
  for (const [command, ...args] of [[process.execPath], [tool("bun")], [tool("deno"), "run", "-A"]]) {
    assert.equal(
      execFileSync(command, [...args, "example.js"], { cwd: folder, encoding: "utf8", timeout: 20_000 }),
      "CONNECTED\nRECEIPT\n",
    );
  }

  run(folder, "npm", "install", "--no-audit", "jest@30");
  writeFileSync(join(folder, "orders.test.mjs"), /```js\n(.*?)```/s.exec(readFileSync("docs/library.md", "utf8"))[1]);
  const jest = ["--experimental-vm-modules", "node_modules/jest/bin/jest.js", "--json"];
  assert.equal(JSON.parse(run(folder, process.execPath, ...jest)).numPassedTests, 1);
});

for (const hono of ["hono@4", "hono@5"]) {
  test(`the manual's Hono route has its types, and the example serves, beside ${hono}`, async (t) => {
    const packed = temporaryFolder(t);
    const folder = install(
      t,
      join(packed, run(".", "npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", packed).trim()),
    );
    run(folder, "npm", "install", "--no-audit", "--legacy-peer-deps", hono, "@stomp/stompjs@7");
    const [, example] = [...readFileSync("docs/library.md", "utf8").matchAll(/```ts\n(.*?)```/gs)].map(
      ([, code]) => code,
    );
    writeFileSync(join(folder, "example.ts"), example);
    assert.equal(typeErrorsIn(folder, "example.ts"), "");
    cpSync("examples/notifications", folder, { recursive: true });
    const app = runStompgate(t, ["main.mjs"], { command: [process.execPath], cwd: folder, env: { PORT: "0" } });
    const [, port] = await app.printed(/:(\d+)\n/);
    const body = new URLSearchParams({ user: "ann", password: "ann's secret" });
    const origin = `http://127.0.0.1:${port}`;
    const login = await fetch(`${origin}/login`, { method: "POST", body, headers: { origin }, redirect: "manual" });
    const headers = { Cookie: login.headers.getSetCookie()[0].split(";")[0] };
    await (await openWebSocket(t, Number(port), { path: "/ws", headers })).stomp.handshake();
  });
}

test("the codec runs in a browser as it is published", needsBrowser, async (t) => {
  const page = await (await launchBrowser(t)).newPage();
  await page.route("http://localhost/**", (route) => {
    const { pathname } = new URL(route.request().url());
    return route.fulfill(
      pathname === "/" ? { contentType: "text/html", body: "" } : { path: `dist/lib/src/codec${pathname}` },
    );
  });
  await page.goto("http://localhost/");
  const decoded = await page.evaluate(`(async () => {
    const { FrameDecoder, decodeFrames, encodeFrames } = await import("/index.js");
    const encoder = encodeFrames("1.2");
    encoder.writable.getWriter().write([{ command: "SEND", headers: new Map([["a", "b:c"]]), body: Uint8Array.of(0, 1) }]);
    const { value: [frame] } = await encoder.readable.pipeThrough(decodeFrames(new FrameDecoder({ version: "1.2" }))).getReader().read();
    return [frame.command, frame.headers.get("a"), [...frame.body]];
  })()`);
  assert.deepEqual(decoded, ["SEND", "b:c", [0, 1]]);
});

test("the Dockerfile's health check tells a serving server from a stopped one", async (t) => {
  const check = /^HEALTHCHECK .*? CMD (.*)$/m.exec(readFileSync("deploy/Dockerfile", "utf8"))?.[1] ?? "";
  const server = await spawnServer(t, ["--data-dir", ":memory:"], { command: [binary] });
  const status = () =>
    spawnSync("/bin/sh", ["-c", check], {
      env: { PATH: resolve("dist"), STOMPGATE_ADMIN_PORT: `${server.ports.admin}` },
    }).status;
  assert.equal(status(), 0);
  server.child.kill("SIGTERM");
  await server.exited;
  assert.equal(status(), 1);
});

const hasSystemd = spawnSync("systemd-analyze", ["--version"]).status === 0;

test("systemd accepts the unit", {
  skip: !hasSystemd && !process.env.CI && "systemd-analyze is not installed",
}, (t) => {
  const unit = join(temporaryFolder(t), "stompgate.service");
  writeFileSync(unit, readFileSync("deploy/stompgate.service", "utf8").replace("/usr/local/bin/stompgate", binary));
  const { status, stderr } = spawnSync("systemd-analyze", ["verify", unit], { encoding: "utf8" });
  assert.deepEqual([status, stderr.split("\n").filter((line) => line.includes("stompgate"))], [0, []]);
});
