import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { cleanUp, type TestServer } from "../support/server.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";
import { commandLine } from "./support.ts";

async function assertDisconnected({ sessions }: TestServer, count: number) {
  await eventually(() => sessions.closed.length >= count);
  assert.deepEqual(
    sessions.closed.map(({ reason }) => reason),
    Array(count).fill("disconnected"),
  );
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
  await assertDisconnected(server, 4);
  const client = await server.connect();
  await client.subscribe("/queue/a");
  const rest = await client.messages(3);
  assert.deepEqual([texts(rest), rest[0].headers.redelivered], [["1", "", "3"], undefined]);
});

test("subscribe takes no more than its count when its DISCONNECT comes late", async (t) => {
  const { server, run } = await commandLine(t);
  const client = await server.connect();
  await sendAll(client, "/queue/a", numbers(2));
  // Passes on one frame at a time, and each only after a round trip of another client.
  const proxy = net.createServer(async (near) => {
    const far = net.connect(server.ports.stomp as number, "127.0.0.1");
    far.pipe(near);
    for await (const chunk of near)
      for (const frame of String(chunk).split(/(?<=\0)/)) {
        far.write(frame);
        await sendAll(client, "/queue/other", numbers(1));
      }
    far.end();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => void proxy.close());
  const url = `stomp://127.0.0.1:${(proxy.address() as net.AddressInfo).port}`;
  assert.equal((await run(["subscribe", "/queue/a", "--count", "1", "--url", url])).code, 0);
  await client.subscribe("/queue/a");
  const [rest] = await client.messages(1);
  assert.deepEqual([texts([rest]), rest.headers.redelivered], [numbers(2).slice(1), undefined]);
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
  await assertDisconnected(server, 1);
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
    await assertDisconnected(server, via === "STOMP" ? 5 : 3);
  });

test("Ctrl-C and SIGTERM end each command with a DISCONNECT", async (t) => {
  const { server, start } = await commandLine(t);
  const silent = await server.connect();
  await silent.subscribe("/query/slow", { "stompgate-responder": "true" });
  const waiting = [start("subscribe", "/queue/a"), start("respond", "/query/q", "--stomp")];
  const working = [start("send", "/queue/a", "--lines"), start("request", "/query/slow", "x")];
  working[0].child.stdin.write("first\nsecond\n");
  await Promise.all([waiting[0].printed(/second\n/), waiting[1].printed(/Answering/), silent.message()]);
  for (const [interrupted, terminated] of [waiting, working]) {
    interrupted.child.kill("SIGINT");
    terminated.child.kill("SIGTERM");
  }
  assert.deepEqual(await Promise.all([...waiting, ...working].map(({ exited }) => exited)), [0, 0, null, null]);
  assert.deepEqual(
    working.map(({ output, child }) => [output.stderr, child.signalCode]),
    [
      ["stompgate: interrupted (2 lines were confirmed)\n", "SIGINT"],
      ["stompgate: interrupted\n", "SIGTERM"],
    ],
  );
  await assertDisconnected(server, 4);
  assert.equal((await server.broker.channels.totals()).queued, 0);
});

test("respond leaves with a DISCONNECT when its output is closed", async (t) => {
  const { server, start, run } = await commandLine(t);
  const responder = start("respond", "/query/q", "--stomp");
  await responder.printed(/Answering/);
  responder.child.stdout.destroy();
  const [code] = await Promise.all([
    responder.exited,
    run(["request", "/query/q", "--timeout", "500"], "x".repeat(1e6)),
  ]);
  assert.equal(code, 1);
  await assertDisconnected(server, 2);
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
    /unknown command 'sned'.*send/,
  ];
  for (const [index, { code, stderr }] of results.entries()) {
    assert.deepEqual([code, stderr.split("\n").length], [1, 2]);
    assert.match(stderr, causes[index]);
  }
});
