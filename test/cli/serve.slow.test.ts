import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { createProgram } from "../../src/cli/commands.ts";
import { SETTINGS } from "../../src/server/settings.ts";
import { runStompgate, spawnServer } from "../support/process.ts";
import { runtime } from "../support/runtime.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { numbers, texts } from "../support/wire.ts";

const NO_PORTS = ["port", "ws-port", "grpc-port", "admin-port"].flatMap((flag) => [`--${flag}`, "off"]);

async function assertRefusal(t: TestContext, args: string[], cause: RegExp, env = {}) {
  const run = runStompgate(t, [...NO_PORTS, "--data-dir", ":memory:", ...args], { env });
  assert.equal(await run.exited, 1);
  assert.match(run.output.stderr, /^stompgate: [^\n]+\n$/);
  assert.match(run.output.stderr, cause);
}

test("a telnet user's messages outlive a restart", async (t) => {
  const cwd = temporaryFolder(t);
  const typeAt = async (port: number, lines: string[]) => {
    const client = await StompClient.open(port, "localhost");
    for (const line of ["CONNECT", "accept-version:1.2", "host:/", "login:guest", "passcode:guest", "", "\0", ...lines])
      client.raw(`${line}\r\n`);
    await client.next("CONNECTED");
    return client;
  };
  const first = await spawnServer(t, [], { cwd });
  assert.deepEqual([first.ready.backend, first.ready.dataDir.endsWith("stompgate-data")], ["embedded", true]);
  const sender = await typeAt(
    first.ports.stomp,
    ["a", "b"].flatMap((id) => ["SEND", "destination:/queue/foo", `receipt:${id}`, "", `hello ${id}`, "\0"]),
  );
  for (const id of ["a", "b"]) assert.equal((await sender.next("RECEIPT")).headers["receipt-id"], id);
  first.child.kill("SIGINT");
  await sender.error("server shutting down");
  assert.equal(await first.exited, 0);

  const second = await spawnServer(t, [], { cwd });
  const receiver = await typeAt(second.ports.stomp, ["SUBSCRIBE", "id:0", "destination:/queue/foo", "", "\0"]);
  assert.deepEqual(texts(await receiver.messages(2)), ["hello a\r\n", "hello b\r\n"]);
  receiver.raw("DISCONNECT\r\nreceipt:bye\r\n\r\n\0\r\n");
  await receiver.next("RECEIPT");
  await receiver.closed();
});

test("SIGTERM finishes receipts and puts deliveries back; other processes are refused meanwhile", async (t) => {
  const dataDir = temporaryFolder(t);
  const server = await spawnServer(t, ["--data-dir", dataDir]);
  await assertRefusal(t, ["--data-dir", dataDir], /stompgate\.db: another process/);
  const client = await StompClient.connect(server.ports.stomp);
  await client.subscribe("/queue/held", { ack: "client" });
  await client.send("/queue/held", "x");
  await client.message();
  for (const receipt of numbers(500)) client.write("SEND", { destination: "/queue/a", receipt }, "x");
  await client.until(() => client.frames.length > 0, "a receipt");
  server.child.kill("SIGTERM");
  await client.closed();
  assert.equal(await server.exited, 0);
  assert.equal(client.frames.pop()?.headers.message, "server shutting down");

  const restarted = await startTestServer(t, { dataDir });
  assert.equal((await restarted.broker.channels.totals()).queued, client.frames.length + 1);
  const reader = await restarted.connect();
  await reader.subscribe("/queue/held");
  assert.equal((await reader.message()).headers.redelivered, "true");
});

test("data from a newer release is refused and left untouched", async (t) => {
  const dataDir = temporaryFolder(t);
  const server = await spawnServer(t, ["--data-dir", dataDir]);
  server.child.kill("SIGTERM");
  await server.exited;
  const file = join(dataDir, "stompgate.db");
  const bytes = readFileSync(file);
  // SQLite keeps user_version here.
  bytes.writeUInt32BE(99, 60);
  writeFileSync(file, bytes);
  await assertRefusal(t, ["--data-dir", dataDir], /newer release.*version 99/);
  assert.ok(readFileSync(file).equals(bytes));
});

test("a busy port, an unusable folder or a bad setting is one clear line", async (t) => {
  const { ports } = await startTestServer(t);
  const file = join(temporaryFolder(t), "file");
  writeFileSync(file, "");
  await Promise.all([
    assertRefusal(t, ["--port", String(ports.stomp)], /CONNECTORS_STOMP_PORT.*already in use/),
    assertRefusal(t, ["--data-dir", join(file, "data")], /STOMPGATE_DATA_DIR.*not a folder/),
    assertRefusal(t, [], /CONNECTORS_STOMP_SUB_BUFF_SIZE .* from 1 to 10000, not "0"/, {
      CONNECTORS_STOMP_SUB_BUFF_SIZE: "0",
    }),
    assertRefusal(t, ["--prot", "1"], /--prot/),
  ]);
});

test("--help lists every command and setting, and --version is the package's", async (t) => {
  const [help, version] = [runStompgate(t, ["--help"]), runStompgate(t, ["--version"])];
  assert.deepEqual([await help.exited, await version.exited], [0, 0]);
  for (const command of createProgram(runtime, {}).commands)
    assert.match(help.output.stdout, new RegExp(`^  ${command.name()} `, "m"));
  for (const { variable, flag } of SETTINGS)
    assert.match(help.output.stdout, new RegExp(`--${flag} .value. +${variable}\n`));
  assert.equal(version.output.stdout, `stompgate ${JSON.parse(readFileSync("package.json", "utf8")).version}\n`);
});
