import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import type { SettingsInput } from "../../src/config.ts";
import { runStompgate } from "../support/process.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";

async function commandLine(t: TestContext, settings: SettingsInput = {}) {
  const server = await startTestServer(t, settings);
  const start = (...args: string[]) =>
    runStompgate(t, args, { env: { KUBEMQ_STOMP_URL: server.urls.stomp as string } });
  const run = async (args: string[], input: string | Uint8Array = "") => {
    const { child, exited, output } = start(...args);
    child.stdin.on("error", () => {}).end(input);
    return { code: await exited, ...output };
  };
  return { server, start, run };
}

test("send takes an argument, a pipe or lines, and subscribe takes no more than its count", async (t) => {
  const { server, run } = await commandLine(t);
  assert.equal((await run(["send", "/queue/a"], Uint8Array.of(0, 255))).code, 0);
  assert.equal((await run(["send", "/queue/a", "text", "-H", "kind:a:b"])).code, 0);
  assert.equal((await run(["send", "/queue/a", "--lines"], "1\r\n\n3")).code, 0);
  const { code, stdout } = await run(["subscribe", "/queue/a", "--count", "2", "--json"]);
  const [binary, text] = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  assert.deepEqual([code, binary.bodyBase64, text.body, text.headers.kind], [0, "AP8=", "text", "a:b"]);
  const client = await server.connect();
  await client.subscribe("/queue/a");
  const rest = await client.messages(3);
  assert.deepEqual([texts(rest), rest[0].headers.redelivered], [["1", "", "3"], undefined]);
});

test("subscribe acknowledges only what it has written out", async (t) => {
  const { server, start } = await commandLine(t);
  const client = await server.connect();
  const subscriber = start("subscribe", "/queue/a");
  await client.send("/queue/a", "written");
  await subscriber.printed(/written\n/);
  subscriber.child.stdout.destroy();
  await sendAll(
    client,
    "/queue/a",
    numbers(3).map((number) => number.padEnd(1_000_000)),
  );
  assert.equal(await subscriber.exited, 1);
  await client.subscribe("/queue/a");
  assert.deepEqual(
    texts(await client.messages(3)).map((text) => text.trim()),
    numbers(3),
  );
});

for (const via of ["gRPC", "STOMP"])
  test(`request prints what respond answers over ${via}, and fails when it does`, async (t) => {
    const { server, start, run } = await commandLine(t, { grpcPort: 0 });
    const flags = [...(via === "gRPC" ? ["--grpc-url", server.urls.grpc as string] : ["--stomp"]), "--count", "1"];
    const responders = [
      start("respond", "/query/echo", ...flags),
      start("respond", "/command/no", "sorry", "--fail", "sold out", ...flags),
    ];
    await Promise.all(responders.map(({ printed }) => printed(/Answering/)));
    const results = await Promise.all([
      run(["request", "/query/echo"], "piped"),
      run(["request", "/command/no", "x"]),
      run(["request", "/query/nobody", "--timeout", "10"]),
    ]);
    assert.deepEqual(results, [
      { code: 0, stdout: "piped\n", stderr: "" },
      { code: 1, stdout: "sorry\n", stderr: "stompgate: the request failed: sold out\n" },
      { code: 1, stdout: "", stderr: "stompgate: the request failed: timeout\n" },
    ]);
    assert.deepEqual([await responders[0].exited, responders[0].output.stdout], [0, "piped\n"]);
  });

test("a backup is a data folder's database", async (t) => {
  const { server, run } = await commandLine(t, { adminPort: 0, adminToken: "secret-token" });
  await (await server.connect()).send("/queue/a", "saved");
  const dataDir = temporaryFolder(t);
  const backup = (token: string) =>
    run(["backup", join(dataDir, "stompgate.db"), "--admin-url", server.urls.admin as string, "--token", token]);
  assert.match((await backup("wrong")).stderr, /refused \(401\)/);
  assert.equal((await backup("secret-token")).code, 0);
  assert.deepEqual(readdirSync(dataDir), ["stompgate.db"]);
  const client = await (await startTestServer(t, { dataDir })).connect();
  await client.subscribe("/queue/a");
  assert.equal((await client.message()).text, "saved");
});

test("a failure is one line and a non-zero exit", async (t) => {
  const { server, run } = await commandLine(t);
  const refused = await run(["send", "/queue/a b", "x"]);
  await server.close();
  const results = [
    refused,
    ...(await Promise.all([run(["send", "/queue/a", "x"]), run(["subscribe"]), run(["sned"])])),
  ];
  const causes = [
    /invalid destination/,
    /nothing is listening/,
    /Usage: stompgate subscribe/,
    /unknown command "sned"/,
  ];
  for (const [index, { code, stderr }] of results.entries()) {
    assert.deepEqual([code, stderr.split("\n").length], [1, 2]);
    assert.match(stderr, causes[index]);
  }
});
