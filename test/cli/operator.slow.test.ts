import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { individual, oneAtATime, queuesFileOf } from "../support/queues.ts";
import { startTestServer } from "../support/server.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";
import { commandLine, NO_TERMINAL, rowsOf } from "./support.ts";

/** It would clear the screen, in two ways, and turn the rest of the line round. */
const HOSTILE = "a\x1b[2J\u009b2J\u202ez";
const SHOWN = String.raw`a\x1b[2J\x9b2J\u202ez`;

async function operator(t: TestContext, rules: object[] = []) {
  const line = await commandLine(t, { queuesFile: queuesFileOf(t, rules) });
  const bodies = async (...args: string[]): Promise<string[]> =>
    (await line.json("peek", ...args)).messages.map(({ body }: { body: string }) => body);
  return { ...line, bodies, client: await line.server.connect() };
}

test("status gives the totals, and fails while a gateway's back end is away", async (t) => {
  const host = await startTestServer(t, { grpcPort: 0 });
  const { server, run, succeeds, json, fails } = await commandLine(t, {
    kubemqAddress: `127.0.0.1:${host.ports.grpc}`,
  });
  const embedded = await operator(t);
  await sendAll(embedded.client, "/queue/a", numbers(3));
  assert.match(await embedded.succeeds("status"), /^State +ready\n.*\nQueued +3\n.* 3 sent, 0 refused, 0 delivered/s);

  await (await server.connect()).send("/queue/a", "behind");
  assert.equal((await json("status")).ready, true);
  assert.match(await succeeds("peek", "a"), /behind/);
  assert.match((await run(["peek", ">"])).stderr, /A gateway searches the head of each queue, and the stores that/);
  assert.equal((await embedded.run(["peek", ">"])).stderr, "");
  await fails(/refused \(501\)/, "purge", "a", "--sequence", "1");
  assert.match(await succeeds("move", "a", "b"), /^Moved 1 message .*\n.*cannot count them\n$/);
  await host.close();
  await eventually(() => !server.broker.available);
  assert.match(
    await fails(/not ready: its back end is unavailable/, "status"),
    /^State +not ready\n.*\nQueued +unavailable/s,
  );
});

test("channels pages through a long list, or says that it is cut", async (t) => {
  const { client, run, json, succeeds } = await operator(t);
  for (const number of numbers(1100)) client.write("SEND", { destination: `/queue/many/${number}` }, "x");
  await sendAll(client, "/queue/orders/new", numbers(3));
  await client.send("/topic-store/orders", "kept");
  const rows = rowsOf(await succeeds("channels", "ORDERS", "--order", "depth"));
  assert.deepEqual(
    rows.map(({ CHANNEL, DEPTH }) => [CHANNEL, DEPTH]),
    [
      ["/queue/orders/new", "3"],
      ["/topic-store/orders", "1"],
    ],
  );
  const cut = await run(["channels"]);
  assert.deepEqual(
    [rowsOf(cut.stdout).length, cut.stderr],
    [1000, "These are 1000 of 1102 channels; raise --limit for the rest\n"],
  );
  const { channels, total } = await json("channels", "--pattern", "queues", "--limit", "5000");
  assert.deepEqual([channels.length, total], [1101, 1101]);
});

test("connections names each client, and says why one has closed", async (t) => {
  const { server, client, succeeds, json } = await operator(t);
  const worker = await server.connect({ "client-id": "worker-7" });
  await worker.subscribe("/queue/jobs/big", individual);
  await client.send("/queue/jobs/big", "x");
  await worker.message();
  const rows = rowsOf(await succeeds("connections", "--channel", "/queue/jobs/big"));
  assert.deepEqual(
    rows.map(({ CLIENT, PROTOCOL, UNSETTLED }) => [CLIENT, PROTOCOL, UNSETTLED]),
    [["worker-7", "stomp", "1"]],
  );
  assert.equal((await json("connections")).total, 2);
  worker.destroy();
  await eventually(() => server.sessions.closed.length > 0);
  assert.match(rowsOf(await succeeds("connections", "worker-7", "--closed"))[0].REASON, /^connection lost/);
});

test("peek searches every slice of a long queue, in either direction", async (t) => {
  const { client, bodies, run } = await operator(t);
  await sendAll(
    client,
    "/queue/orders/new",
    numbers(30_000).map((number) => `Order ${number};`),
  );
  assert.deepEqual(await bodies("/queue/orders/new", "--search", "order 29999;"), ["Order 29999;"]);
  assert.deepEqual(await bodies("orders.new", "--search", "0000;", "--newest"), [
    "Order 30000;",
    "Order 20000;",
    "Order 10000;",
  ]);
  assert.deepEqual(
    await bodies("orders.new", "--limit", "1500"),
    numbers(1500).map((number) => `Order ${number};`),
  );
  const cut = await run(["peek", "orders.new", "--newest", "--limit", "2"]);
  assert.deepEqual(
    rowsOf(cut.stdout).map(({ SEQUENCE, STATE }) => `${SEQUENCE} ${STATE}`),
    ["30000 waiting", "29999 waiting"],
  );
  assert.match(cut.stderr, /^Stopped at 2, before the end/);
  assert.deepEqual(await run(["peek", "orders.new", "--search", "tea"]), {
    code: 0,
    stdout: "",
    stderr: "No match among 30000 messages\n",
  });
});

test("peek shows one message whole, however large", async (t) => {
  const { client, succeeds, json, fails } = await operator(t);
  const large = "é".repeat(3_000_000);
  await client.send("/topic-store/x", "two\nlines", { table: "4" });
  await client.send("/topic-store/x", large);
  await client.send("/topic-store/x", Uint8Array.of(0, 255));
  const one = (sequence: number) => ["peek", "/topic-store/x", "--sequence", String(sequence)];
  assert.match(await succeeds(...one(1)), /^Sequence +1\n.*^table:4\n.*\ntwo\nlines\n$/ms);
  assert.ok((await json(...one(2))).body === large);
  assert.ok((await succeeds(...one(2), "--raw")) === large);
  assert.match(await succeeds(...one(3)), /shown in base64.*\nAP8=\n$/s);
  await fails(/refused \(404\)/, ...one(4));
});

test("a client's text cannot control the terminal", async (t) => {
  const { server, client, succeeds } = await operator(t);
  await server.connect({ "client-id": HOSTILE });
  await client.send("/queue/a", HOSTILE, { [HOSTILE]: HOSTILE });
  const commands = [["peek", "a"], ["peek", "a", "--sequence", "1"], ["connections"]];
  for (const printed of await Promise.all(commands.map((args) => succeeds(...args)))) {
    assert.ok(printed.includes(SHOWN), printed);
    assert.match(printed, /^[ -~\n]*$/);
  }
  const json = await succeeds("peek", "a", "--json");
  assert.match(json, /^[ -~]*\n$/);
  assert.equal(JSON.parse(json).messages[0].body, HOSTILE);
});

test("purge acts on sequences, on a filter or on all, and says what it left", async (t) => {
  const { client, bodies, succeeds, json, fails } = await operator(t);
  await sendAll(client, "/queue/a", ["held", "two", "three", "green tea", "black tea", "six"]);
  await client.subscribe("/queue/a", oneAtATime);
  await client.message();
  assert.equal(await succeeds("purge", "a", "--sequence", "2", "--sequence", "3"), "Purged 2 messages from /queue/a\n");
  assert.match(
    await fails(/not every message/, "purge", "a", "--sequence", "1", "--sequence", "2"),
    /^Purged 0.*\nLeft 1.*\nSkipped 1/,
  );
  assert.deepEqual(await json("purge", "a", "--search", "TEA"), { count: 2, held: 0, skipped: 0 });
  await Promise.all([
    fails(/--search is empty/, "purge", "a", "--search", ""),
    fails(/--sequence.*must be a whole number/, "purge", "a", "--sequence", ""),
    fails(/--sequence.*cannot be used with.*--search/, "purge", "a", "--sequence", "6", "--search", "x"),
    fails(/refused \(400\).*state/, "purge", "a", "--state", "stuck"),
    fails(/too many arguments/, "purge", "a", "6"),
    fails(/is not a queue or a store/, "purge", "/topic/a"),
  ]);
  assert.deepEqual(await bodies("a"), ["held", "six"]);
  assert.equal(
    await succeeds("purge", "/queue/a"),
    "Purged 1 message from /queue/a\nLeft 1 message that a consumer holds\n",
  );

  await sendAll(client, "/topic-store/s", numbers(3));
  await fails(/cannot be purged by a filter/, "purge", "/topic-store/s", "--search", "1");
  assert.match(
    await fails(/not every/, "purge", "/topic-store/s", "--sequence", "9", "--sequence", "2"),
    /^Purged 1.*\nSkipped 1/,
  );
  assert.deepEqual(await bodies("store:s"), ["1", "3"]);
});

test("at a terminal, purge asks first and export shows control characters", { skip: NO_TERMINAL }, async (t) => {
  const { client, bodies, atTerminal } = await operator(t);
  await sendAll(client, "/queue/a", [HOSTILE, "2"]);
  const exporting = atTerminal("export", "a");
  assert.equal(await exporting.exited, 0);
  assert.ok(exporting.output.stdout.includes(String.raw`a\u001b[2J\u009b2J\u202ez`), exporting.output.stdout);
  for (const [answer, code, left] of [
    ["", 1, 2],
    ["y", 0, 0],
  ] as const) {
    const purging = atTerminal("purge", "a");
    await purging.printed(/everything in \/queue\/a .* 2 messages.*\[y\/N\]/);
    purging.child.stdin.write(`${answer}\n`);
    assert.deepEqual([await purging.exited, (await bodies("a")).length], [code, left]);
  }
});

test("dead letters are found by cause and reason, and moved back by one, by a filter or all", async (t) => {
  const { server, client, bodies, succeeds } = await operator(t, [{ queue: "jobs", maxDeliveries: 1 }]);
  await sendAll(client, "/queue/jobs", numbers(4));
  const worker = await server.connect();
  await worker.subscribe("/queue/jobs", oneAtATime);
  for (const reason of ["no stock", "", "no card", "no stock"])
    await worker.nack(await worker.message(), reason ? { "stompgate-reason": reason } : {});
  await worker.call("DISCONNECT");
  const [row, ...others] = rowsOf(
    await succeeds("peek", "/queue/dlq/jobs", "--cause", "deliveries", "--reason", "no card"),
  );
  assert.deepEqual(
    [row.ORIGIN, row.CAUSE, row.REASON, row.BODY, others],
    ["/queue/jobs", "deliveries", "no card", "3", []],
  );
  assert.equal(
    await succeeds("move-back", "dlq.jobs", "--sequence", row.SEQUENCE),
    "Moved 1 message back from /queue/dlq/jobs\n",
  );
  assert.match(await succeeds("move-back", "dlq.jobs", "--reason", ""), /^Moved 1 message /);
  assert.match(await succeeds("move-back", "dlq.jobs"), /^Moved 2 messages /);
  assert.deepEqual(await bodies("jobs"), ["3", "2", "1", "4"]);
});

test("move, deliver-now, pause and resume", async (t) => {
  const { client, bodies, succeeds } = await operator(t);
  await sendAll(client, "/queue/a", ["stays", "goes"]);
  await client.send("/queue/b/c", "later", { "x-delay": 3_600_000 });
  assert.match(rowsOf(await succeeds("peek", "b.c", "--state", "delayed"))[0].STATE, /^delayed until \d{4}-/);
  assert.equal(await succeeds("pause", "b.c"), "Paused /queue/b/c\n");
  await client.subscribe("/queue/b/c");
  assert.equal(
    await succeeds("move", "a", "/queue/b/c", "--search", "goes"),
    "Moved 1 message from /queue/a to /queue/b/c\n",
  );
  assert.match(await succeeds("deliver-now", "b.c"), /^Made 1 message ready/);
  assert.deepEqual([rowsOf(await succeeds("channels", "b/c"))[0].NOTE, client.frames], ["paused", []]);
  await succeeds("resume", "b.c");
  assert.deepEqual([texts(await client.messages(2)).sort(), await bodies("a")], [["goes", "later"], ["stays"]]);
});

test("tail prints a wildcard's events until its count or Ctrl-C", async (t) => {
  const { client, start } = await operator(t);
  const all = start("tail", "/topic/orders/>");
  const some = start("tail", "orders.*", "--search", "TEA", "--count", "1", "--json");
  await Promise.all([all.printed(/Watching/), some.printed(/Watching/)]);
  await client.send("/topic/orders/eu", HOSTILE);
  await client.send("/topic/orders/us", "tea");
  await all.printed(/\/topic\/orders\/us {2}tea\n/);
  all.child.kill("SIGINT");
  assert.deepEqual([await all.exited, await some.exited, JSON.parse(some.output.stdout).channel], [0, 0, "orders.us"]);
  assert.ok(all.output.stdout.includes(`/topic/orders/eu  ${SHOWN}\n`));
});

test("import takes what export gives, through a file or a pipe, and stops at a bad line", async (t) => {
  const { cwd, client, bodies, run, succeeds, fails } = await operator(t);
  await client.send("/queue/a", Uint8Array.of(0, 255), { kind: "binary" });
  await sendAll(
    client,
    "/queue/a",
    numbers(3000).map((number) => number.padEnd(2000, ".")),
  );
  const { code, stdout, stderr } = await run(["export", "a", "a.jsonl"]);
  assert.deepEqual([code, stdout, stderr.split("\n")[0]], [0, "", "Exported 3001 messages to a.jsonl"]);
  await fails(/exists already/, "export", "a", "a.jsonl");
  const saved = readFileSync(join(cwd, "a.jsonl"), "utf8");
  assert.ok((await succeeds("export", "a")) === saved);
  assert.equal(await succeeds("import", "b", "a.jsonl"), "Imported 3001 messages into /queue/b\n");
  await client.subscribe("/queue/b", oneAtATime);
  const { headers, body } = await client.message();
  assert.deepEqual([headers.kind, [...body]], ["binary", [0, 255]]);

  const one = await succeeds("export", "a", "--search", "2999.");
  assert.equal((await run(["import", "/topic-store/s", "--json"], one)).stdout, '{"count":1}\n');
  writeFileSync(join(cwd, "bad.jsonl"), `${one}nonsense\n${saved.repeat(4)}`);
  await fails(/refused \(400\): Line 2: .*Nothing was imported/, "import", "c", "bad.jsonl");
  assert.deepEqual(await bodies("c"), []);
  assert.match((await run(["import", "d"], one.slice(0, -2))).stderr, /refused \(400\).*line 1/i);
  await fails(/cannot read missing: there is no such file/, "import", "c", "missing");
});

test("a slip in a channel's name does not pass for an empty channel", async (t) => {
  const { client, bodies, run, fails } = await operator(t);
  await client.send("/queue/orders/new", "tea");
  await fails(/write \/queue\/orders\/new, or queues:orders\/new if/, "peek", "orders/new");
  await fails(/write \/queue\/orders\/old, /, "move", "orders.new", "orders/old");
  const commands = ["peek", "purge", "export", "deliver-now", "pause"];
  for (const { code, stderr } of await Promise.all(commands.map((name) => run([name, `slip.${name}`])))) {
    assert.match(stderr, /^\/queue\/slip\/\S+ is not in use; check the name/m);
    assert.equal(code, 0);
  }
  assert.equal((await run(["purge", "orders.new", "--search", "coffee"])).stderr, "");
  assert.match((await run(["move", "orders.new", "queues:a/b"])).stderr, /^queues:a\/b is not in use/);
  assert.deepEqual(await bodies("queues:a/b"), ["tea"]);
});

test("peek shows the place in a body or a header that a search found", async (t) => {
  const { client, succeeds } = await operator(t);
  await client.send("/queue/a", `${"x".repeat(5000)} Order 70069 is late`);
  assert.match(rowsOf(await succeeds("peek", "a", "--search", "order 70069"))[0].BODY, /^\.{3}x+ Order 70069 is late$/);
  await client.send("/queue/b", "tea", { shop: "north", "order-id": "A70069" });
  for (const channels of ["b", "/queue/>"]) {
    const [{ HEADER, BODY }] = rowsOf(await succeeds("peek", channels, "--search", "a70069"));
    assert.deepEqual([HEADER, BODY], ["order-id:A70069", "tea"]);
  }
});

test("what comes while purge asks, or after peek, is spared", { skip: NO_TERMINAL }, async (t) => {
  const { client, bodies, atTerminal, succeeds } = await operator(t);
  for (const [filter, question] of [
    [["--search", "tea"], /deletes 1 matching message in .*\[y\/N\]/],
    [[], /It has 1 message\..*\[y\/N\]/],
  ] as const) {
    const queue = `q${filter.length}`;
    await client.send(`/queue/${queue}`, "old tea");
    const purging = atTerminal("purge", queue, ...filter);
    await purging.printed(question);
    await client.send(`/queue/${queue}`, "new tea");
    purging.child.stdin.write("y\n");
    assert.deepEqual([await purging.exited, await bodies(queue)], [0, ["new tea"]]);
  }
  const peeking = atTerminal("peek", "q0");
  await peeking.exited;
  await client.send("/queue/q0", "last tea");
  await succeeds("move", "q0", "b", "--through", /--through (\S+)/.exec(peeking.output.stdout)?.[1] as string);
  assert.deepEqual(await bodies("q0"), ["last tea"]);
});

test("a purge stops at what export wrote", async (t) => {
  const { client, bodies, run, succeeds, fails } = await operator(t);
  await sendAll(client, "/topic-store/s", ["tea", "coffee"]);
  const { stderr } = await run(["export", "store:s", "s.jsonl", "--search", "tea"]);
  await client.send("/topic-store/s", "more tea");
  await succeeds("purge", "store:s", "--through", /--through (\S+)/.exec(stderr)?.[1] as string);
  assert.deepEqual(await bodies("store:s"), ["coffee", "more tea"]);
  await fails(/--purge needs a file/, "export", "store:s", "--purge");
});

test("export --purge and import give a busy worker each message once", async (t) => {
  const { server, client, succeeds, json } = await operator(t);
  await sendAll(client, "/queue/a", numbers(3000));
  const worker = await server.connect();
  await worker.subscribe("/queue/a", oneAtATime);
  const seen: string[] = [];
  let isExporting = true;
  const exporting = succeeds("export", "a", "a.jsonl", "--purge").finally(() => {
    isExporting = false;
  });
  // It keeps some back, so that there is always something to export.
  while (isExporting && seen.length < 2000) {
    await eventually(() => worker.frames.length > 0 || !isExporting);
    if (worker.frames.length === 0) break;
    const delivery = await worker.message();
    seen.push(delivery.text);
    await worker.ack(delivery);
  }
  assert.match(await exporting, /^Purged \d+ messages from \/queue\/a/);
  await succeeds("import", "a", "a.jsonl");
  const left = (await json("peek", "a", "--limit", "5000")).messages.map(({ body }: { body: string }) => body);
  assert.deepEqual([[...seen, ...left], (await json("channels", "a")).channels[0].paused], [numbers(3000), false]);
});

test("an import that failed goes on with --resume", async (t) => {
  const { bodies, run } = await operator(t);
  const lines = numbers(1500).map((body) => `{"body":"${body}"}\n`);
  const { stderr } = await run(["import", "a"], lines.with(1200, "oops\n").join(""));
  const [, id] = /Line 1201: .*up to line 1000 .*--resume (\S+)\n$/.exec(stderr) ?? [];
  assert.equal(
    (await run(["import", "a", "--resume", id], lines.join(""))).stdout,
    "Imported 500 messages into /queue/a\n",
  );
  assert.deepEqual(await bodies("a", "--limit", "5000"), numbers(1500));
});
