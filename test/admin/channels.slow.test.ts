import assert from "node:assert/strict";
import { test } from "node:test";
import { Channels, Messages, Overview, Reply } from "../../src/admin/shapes/index.ts";
import { Tags } from "../../src/broker/tags.ts";
import { enqueue } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startResponder } from "../support/responder.ts";
import { BACK_ENDS, startAdmin, startAdminOn } from "./support.ts";

const JOBS = "/api/channels/queues/jobs";

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: publish, browse without consuming, move dead letters back and purge`, async (t) => {
    const { admin } = await startAdminOn(t, backEnd);
    const bodiesIn = async (path: string) => Messages.parse(await admin.get(path)).messages.map(({ body }) => body);
    for (const body of ["one", "two", "three"]) await admin.send("queues", "jobs", { body });
    assert.equal((await admin.get(JOBS)).depth, 3);
    const first = await admin.get(`${JOBS}/messages?limit=2`);
    assert.deepEqual(
      first.messages.map(({ body, deliveries }) => [body, deliveries]),
      [
        ["one", 0],
        ["two", 0],
      ],
    );
    const rest = await admin.get(`${JOBS}/messages?limit=2&after=${first.next_after}`);
    assert.deepEqual([rest.messages.map(({ body }) => body), rest.next_after], [["three"], null]);

    const client = await admin.connect();
    await client.subscribe("/queue/jobs", { ack: "client-individual" });
    for (const message of await client.messages(3)) {
      assert.equal(message.headers.redelivered, undefined);
      await (message.text === "two" ? client.ack(message) : client.nack(message, { requeue: "false" }));
    }
    await client.call("DISCONNECT");
    assert.deepEqual(await bodiesIn("/api/channels/queues/dlq.jobs/messages"), ["one", "three"]);
    assert.deepEqual((await admin.call("POST", "/api/channels/queues/dlq.jobs/move-back")).count, 2);
    await eventually(async () => (await bodiesIn(`${JOBS}/messages`)).join() === "one,three");
    assert.deepEqual((await admin.call("DELETE", `${JOBS}/messages`)).count, 2);
    assert.deepEqual(await bodiesIn(`${JOBS}/messages`), []);
    const actions = new Set((await admin.get("/api/audit?search=operator.")).events.map(({ event }) => event));
    assert.deepEqual(
      [...actions].sort(),
      ["browse", "move_back", "publish", "purge"].map((name) => `operator.${name}`),
    );
  });

  test(`${backEnd}: events and stored messages reach subscribers with their tags`, async (t) => {
    const { admin } = await startAdminOn(t, backEnd);
    const client = await admin.connect();
    for (const [pattern, prefix] of [
      ["events", "/topic"],
      ["store", "/topic-store"],
    ]) {
      await client.subscribe(`${prefix}/a/b`, { id: pattern });
      await admin.send(pattern, "a.b", {
        body: "AP8=",
        encoding: "base64",
        headers: { colour: "red", "kubemq-metadata": "m" },
      });
      const { body, headers } = await client.message();
      assert.deepEqual([[...body], headers.colour, headers["kubemq-metadata"]], [[0, 255], "red", "m"]);
    }
    const [{ body, encoding, tags }] = (await admin.get("/api/channels/store/a.b/messages")).messages;
    assert.deepEqual([body, encoding, tags], ["AP8=", "base64", { colour: "red" }]);
  });

  test(`${backEnd}: a query succeeds, fails or times out`, async (t) => {
    const { admin, grpcAddress } = await startAdminOn(t, backEnd);
    await startResponder(t, grpcAddress, "queries", "price", ({ body }) =>
      String(body) === "tea"
        ? { executed: true, body: "3", tags: { unit: "EUR" } }
        : { executed: false, error: "unknown" },
    );
    const ask = async (body: string) => Reply.parse((await admin.send("queries", "price", { body })).reply);
    const [known, unknown] = [await ask("tea"), await ask("mud")];
    assert.deepEqual([known.executed, known.body, known.tags], [true, "3", { unit: "EUR" }]);
    assert.deepEqual([unknown.executed, unknown.error], [false, "unknown"]);
    const silent = await admin.connect();
    await silent.subscribe("/command/silent", { "stompgate-responder": "true" });
    await admin.refused(504, /time|answer/i, "POST", "/api/send", { destination: "/command/silent", timeout_ms: 50 });
  });
}

test("what KubeMQ cannot tell is null or refused, never zero; when it is away we are not ready", async (t) => {
  const { admin, host } = await startAdminOn(t, "kubemq", { kubemqGraceSeconds: 1 });
  await admin.send("store", "log", { body: "kept" });
  const { depth, bytes, oldest_age_seconds, sent } = await admin.get("/api/channels/store/log");
  assert.deepEqual([depth, bytes, oldest_age_seconds, sent], [null, null, null, 1]);
  assert.equal(Overview.parse(await admin.get("/api/overview")).stored, null);
  assert.doesNotMatch(await admin.metrics(), /^kubemq_stomp_stored_messages/m);
  await admin.refused(501, /cannot offer purging a store/, "DELETE", "/api/channels/store/log/messages");
  await admin.refused(501, /keeps no data/, "GET", "/api/backup");
  assert.deepEqual(await (await admin.request("GET", "/ready")).json(), { ready: true });

  await host.close();
  await eventually(() => !admin.broker.available);
  const ready = await admin.request("GET", "/ready");
  assert.deepEqual([ready.status, await ready.json()], [503, { ready: false, reason: "back end unavailable" }]);
  assert.deepEqual(await (await admin.request("GET", "/health")).json(), { status: "ok" });
  assert.match(await admin.metrics(), /^kubemq_stomp_backend_up 0$/m);
  assert.equal((await admin.get("/api/overview")).queued, null);
  for (const path of ["", "?pattern=queues", "/queues/jobs", "/store/log/messages", "/queues/jobs/export"])
    await admin.refused(503, /not available/, "GET", `/api/channels${path}`);
});

test("a draining server is not ready", async (t) => {
  const admin = await startAdmin(t);
  await admin.sessions.drain();
  const ready = await admin.request("GET", "/ready");
  assert.deepEqual([ready.status, await ready.json()], [503, { ready: false, reason: "draining" }]);
});

test("channels show depth, age, consumers and rates, and are filtered, ordered and paged", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, {}, { clock });
  const client = await admin.connect();
  await client.subscribe("/topic/news");
  for (const name of ["a", "b", "b"]) await client.send(`/queue/${name}`, "x");
  const list = async (query = "") => Channels.parse(await admin.get(`/api/channels?${query}`)).channels;
  await list();
  for (let count = 0; count < 10; count++) await client.send("/topic/news");
  clock.advance(4000);
  const rows = (await list()).map((row) => [
    row.name,
    row.depth,
    row.oldest_age_seconds,
    row.consumers,
    row.send_rate,
    row.deliver_rate,
  ]);
  assert.deepEqual(rows, [
    ["a", 1, 4, 0, 0, 0],
    ["b", 2, 4, 0, 0, 0],
    ["news", null, null, 1, 2.5, 2.5],
  ]);
  const names = async (query: string) => (await list(query)).map(({ name }) => name);
  assert.deepEqual(await names("order=depth&limit=2"), ["b", "a"]);
  assert.deepEqual(await names("pattern=queues&offset=1"), ["b"]);
  assert.deepEqual(await names("search=ew"), ["news"]);
  await admin.refused(404, /no messages/, "GET", "/api/channels/queues/absent");
});

test("a first look at a busy channel already has its rate", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  await client.send("/topic/busy");
  const sending = setInterval(() => client.write("SEND", { destination: "/topic/busy" }), 5);
  const { send_rate } = await admin.get("/api/channels/events/busy").finally(() => clearInterval(sending));
  assert.ok(send_rate > 0, String(send_rate));
});

test("any name is an ordinary name", async (t) => {
  const admin = await startAdmin(t);
  const names = ["__proto__", "a/b", "100%", "%2F", "%2e%2e", "q?x=1#y", "<b'\"", "日本.😀", "messages", "a\\b+c"];
  const check = async (name: string) => {
    const path = `/api/channels/queues/${encodeURIComponent(name)}`;
    await admin.send("queues", name, { headers: JSON.parse('{"__proto__":"p","constructor":"c"}') });
    const { name: listed, depth } = await admin.get(path);
    assert.deepEqual([listed, depth], [name, 1]);
    const [{ tags }] = (await admin.get(`${path}/messages`)).messages;
    assert.deepEqual(Object.entries(tags), [
      ["__proto__", "p"],
      ["constructor", "c"],
    ]);
  };
  await Promise.all(names.map(check));
});

test("paging reaches every message when it is the headers that fill a page", async (t) => {
  const admin = await startAdmin(t);
  const tags = Tags.of([
    ["a", "x".repeat(4000)],
    ["b", "x".repeat(4000)],
  ]);
  const message = { channel: "jobs", metadata: "", tags, body: new Uint8Array() };
  await Promise.all(Array.from({ length: 600 }, () => enqueue(admin.broker, message)));
  let seen = 0;
  for (let after = 0; after !== null; ) {
    const page = await admin.get(`${JOBS}/messages?limit=1000&after=${after}`);
    seen += page.messages.length;
    after = page.next_after;
  }
  assert.equal(seen, 600);
});

test("a long body is cut between characters, can be fetched whole, and does not hide later messages", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  const long = "€".repeat(1_500_000);
  for (const body of [long, "\ufeffafter"]) await client.send("/queue/jobs", body);
  const { messages, next_after } = await admin.get(`${JOBS}/messages?max_body_bytes=8&limit=1`);
  assert.deepEqual(
    messages.map(({ body, size, truncated }) => [body, size, truncated]),
    [["€€", 4_500_000, true]],
  );
  assert.equal((await admin.get(`${JOBS}/messages?after=${next_after}`)).messages[0].body, "\ufeffafter");
  assert.ok((await (await admin.request("GET", `${JOBS}/messages/${next_after}/body`)).text()) === long);
  await admin.refused(404, /no longer holds/, "GET", `${JOBS}/messages/99/body`);
});

test("bad input gets an error that names the cause, and nothing is sent", async (t) => {
  const admin = await startAdmin(t, { maxBodySize: 10 });
  const headers = (count: number, value = "v") =>
    Object.fromEntries(Array.from({ length: count }, (_, index) => [`t${index}`, value]));
  for (const [status, cause, body] of [
    [400, /JSON/, '{"body":'],
    [400, /^The request: .*expected object/, "[]"],
    [400, /^body: .*expected string, received object$/, { body: { not: "text" } }],
    [400, /"bodi"/, { bodi: "typo" }],
    [400, /not base64/, { body: "!!", encoding: "base64" }],
    [400, /^headers: .*object/, { headers: ["a"] }],
    [400, /^headers.n: .*expected string, received number$/, { headers: { n: 1 } }],
    [400, /NUL/, { headers: { n: "a\0" } }],
    [400, /60 at most/, { headers: headers(61) }],
    [400, /over 4096/, { headers: headers(1, "é".repeat(2049)) }],
    [413, /8192 bytes together/, { headers: headers(3, "v".repeat(4000)) }],
    [413, /CONNECTORS_STOMP_MAX_BODY_SIZE/, { body: "elevenbytes" }],
  ] as const) {
    const request = typeof body === "string" ? body : { destination: "/queue/jobs", ...body };
    await admin.refused(status, cause, "POST", "/api/send", request);
  }
  const form = await fetch(`${admin.base}/api/send`, { method: "POST", body: '{"body":"curl -d"}' });
  assert.deepEqual(
    [form.status, (await form.json()).error_string],
    [415, "Send the body with Content-Type: application/json"],
  );
  await admin.refused(400, /^channel.name: .*wildcards/, "POST", "/api/send", {
    channel: { pattern: "events", name: "a.*" },
  });
  await admin.refused(400, /^name: .*white space/, "DELETE", "/api/channels/queues/a%20b/messages");
  await admin.refused(400, /^pattern: .*queues/, "GET", "/api/channels/events/a/messages");
  await admin.refused(400, /not a dead-letter queue/, "POST", `${JOBS}/move-back`);
  await admin.refused(400, /^timeout_ms/, "POST", "/api/send", { destination: "/query/a", timeout_ms: 30_001 });
  for (const query of ["limit=0", "limit=1001", "offset=-1", "offset=1e99", "limit=many", "order=size"]) {
    await admin.refused(400, new RegExp(`^${query.split("=")[0]}: `), "GET", `/api/channels?${query}`);
  }
  await admin.refused(404, /openapi.json/, "GET", "/api/nothing");
  assert.equal((await admin.get("/api/channels")).total, 0);
});
