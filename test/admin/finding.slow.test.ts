import assert from "node:assert/strict";
import { test } from "node:test";
import { enqueueAll, numbers, storeAll } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { individual, oneAtATime, queuesFileOf } from "../support/queues.ts";
import { uniqueName } from "../support/server.ts";
import { type Admin, BACK_ENDS, bodiesIn, kill, startAdmin, startAdminFor } from "./support.ts";

const NEWEST = Number.MAX_SAFE_INTEGER;

async function searchAll(admin: Admin, path: string, query: string) {
  const found = { bodies: [] as string[], scanned: 0, calls: 0 };
  for (let after = 0; after !== null; found.calls++) {
    const page = await admin.get(`${path}/messages?${query}&after=${after}`);
    found.bodies.push(...page.messages.map(({ body }) => body));
    found.scanned += page.scanned;
    after = page.next_after;
  }
  return found;
}

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: a search matches bodies and header values in any case, and takes its text literally`, async (t) => {
    const [admin, name] = [await startAdminFor(t, backEnd), uniqueName()];
    const client = await admin.connect();
    for (const prefix of ["/queue/", "/topic-store/"]) {
      await client.send(prefix + name, '{"order": 70069}');
      await client.send(prefix + name, "by header", { customer: "Émile: Zola", order: "x" });
      await client.send(prefix + name, "a.c (1+1)");
      await client.send(prefix + name, "abc", { "kubemq-metadata": "Ticket-7" });
    }
    for (const path of [`/api/channels/queues/${name}`, `/api/channels/store/${name}`]) {
      const search = async (text: string) =>
        (await searchAll(admin, path, `limit=1&search=${encodeURIComponent(text)}`)).bodies;
      assert.deepEqual(await search("ORDER"), ['{"order": 70069}']);
      assert.deepEqual(await search("éMILE: z"), ["by header"]);
      assert.deepEqual(await search("a.c"), ["a.c (1+1)"]);
      assert.deepEqual(await search("ticket-"), ["abc"]);
      assert.deepEqual(await search("b"), ["by header", "abc"]);
      assert.deepEqual(await search("[none"), []);
    }
  });

  test(`${backEnd}: dead letters say where and why they died, and are grouped and filtered by that`, async (t) => {
    const [admin, name] = [await startAdminFor(t, backEnd), uniqueName()];
    await kill(admin, name, { a: "card declined", b: "no stock", c: "card declined", d: "" });
    const path = `/api/channels/queues/dlq.${name}`;
    const [{ dead_letter, state }] = (await admin.get(`${path}/messages`)).messages;
    const { at, ...death } = dead_letter;
    assert.deepEqual(
      [state, death],
      ["waiting", { origin: name, cause: "rejected", reason: "card declined", attempts: 1 }],
    );
    assert.ok(Math.abs(Date.parse(at) - Date.now()) < 60_000);
    const { groups, others } = await admin.get(`${path}/dead-letters`);
    assert.deepEqual(
      [groups[0], groups.length, others],
      [{ cause: "rejected", reason: "card declined", count: 2 }, 3, 0],
    );
    assert.deepEqual((await searchAll(admin, path, "cause=rejected&reason=card+declined")).bodies, ["a", "c"]);
    assert.deepEqual((await searchAll(admin, path, "reason=")).bodies, ["d"]);
    assert.deepEqual((await searchAll(admin, path, "search=STOCK")).bodies, ["b"]);
    assert.equal((await searchAll(admin, path, "search=Rejected")).bodies.length, 4);
    assert.deepEqual((await searchAll(admin, path, "cause=expired")).bodies, []);
  });

  test(`${backEnd}: the list of channels is searched in any case, by name or by destination`, async (t) => {
    const [admin, name] = [await startAdminFor(t, backEnd, { looseNames: true }), uniqueName()];
    const client = await admin.connect();
    for (const last of ["Orders/New", "two words", "a[1]?"]) await client.send(`/queue/${name}/${last}`, "x");
    const found = async (text: string) => {
      const { channels } = await admin.get(`/api/channels?search=${encodeURIComponent(`${name}${text}`)}`);
      return channels.map((each) => each.name.slice(name.length + 1));
    };
    assert.deepEqual(await found("/orders/NEW"), ["Orders.New"]);
    assert.deepEqual(await found(".TWO w"), ["two%20words"]);
    assert.deepEqual(await found(".A[1]?"), ["a[1]?"]);
    assert.deepEqual(await found(".*"), []);
  });
}

test("a long search comes in slices that miss and repeat nothing, and reaches the end of a large body", async (t) => {
  const admin = await startAdmin(t);
  await enqueueAll(admin.broker, "q", numbers(45_000));
  const { bodies, scanned, calls } = await searchAll(admin, "/api/channels/queues/q", "search=4999");
  assert.deepEqual([bodies, scanned], [numbers(45_000).filter((each) => each.includes("4999")), 45_000]);
  assert.ok(calls > 1);
  await enqueueAll(admin.broker, "large", [`${"x".repeat(3 * 2 ** 20 - 3)}needle`, "hay"]);
  assert.equal(
    (await searchAll(admin, "/api/channels/queues/large", "search=NEEDLE&max_body_bytes=1")).bodies.join(),
    "x",
  );
});

test("a row says whether its message waits, is held and by whom, is delayed or waits for a retry", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, [{ queue: "q", retryDelayMs: 5000 }]) }, { clock });
  const worker = await admin.connect({ "client-id": "worker-7" });
  await worker.send("/queue/q", "failed");
  await worker.send("/queue/q", "later", { "x-delay": 60_000 });
  await worker.send("/queue/q", "held");
  await worker.send("/queue/q", "next", { "stompgate-priority": 2, "stompgate-group": "g" });
  await worker.subscribe("/queue/q", oneAtATime);
  await worker.nack(await worker.message(), { "stompgate-reason": "timeout" });
  assert.equal((await worker.message()).text, "held");

  const { messages } = await admin.get("/api/channels/queues/q/messages");
  const at = (ms: number) => new Date(clock.now() + ms).toISOString();
  assert.deepEqual(
    messages.map((row) => [
      row.body,
      row.state,
      row.held_by?.client_id,
      row.deliver_at,
      row.deliveries,
      row.priority,
      row.group,
      row.reason,
    ]),
    [
      ["failed", "retry", undefined, at(5000), 1, 4, null, "timeout"],
      ["later", "delayed", undefined, at(60_000), 0, 4, null, null],
      ["held", "held", "worker-7", null, 1, 4, null, null],
      ["next", "waiting", undefined, null, 0, 2, "g", null],
    ],
  );
  for (const { state, body } of messages)
    assert.deepEqual((await searchAll(admin, "/api/channels/queues/q", `state=${state}`)).bodies, [body]);
  assert.equal((await admin.get("/api/overview")).delayed, 1);
});

test("pages go back from the newest and forward again, whatever the gaps and the bodies", async (t) => {
  const admin = await startAdmin(t);
  const texts = numbers(25).map((each) => each.padEnd(400_000));
  await Promise.all([enqueueAll(admin.broker, "a", texts), storeAll(admin.broker, "a", texts)]);
  for (const path of ["/api/channels/queues/a/messages", "/api/channels/store/a/messages"]) {
    for (const gone of [25, 22, 21, 3]) await admin.call("DELETE", `${path}/${gone}`);
    const page = async (query: string) => {
      const { messages, previous_before, next_after } = await admin.get(`${path}?limit=10&max_body_bytes=2&${query}`);
      return [messages.map(({ sequence }) => sequence).join(), previous_before, next_after];
    };
    assert.deepEqual(await page(`before=${NEWEST}`), ["13,14,15,16,17,18,19,20,23,24", 13, null]);
    assert.deepEqual(await page("before=13"), ["2,4,5,6,7,8,9,10,11,12", 2, 12]);
    assert.deepEqual(await page("before=2"), ["1", null, 1]);
    assert.deepEqual(await page("after=12"), ["13,14,15,16,17,18,19,20,23,24", 13, null]);
    assert.deepEqual(await page(`before=${NEWEST}&search=2`), ["2,12,20,23,24", null, null]);
    await admin.refused(400, /not both/, "GET", `${path}?after=1&before=9`);
  }
});

test("a sequence that names another message by now is no longer held", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, {}, { clock });
  const client = await admin.connect();
  const path = "/api/channels/queues/q/messages";
  await client.send("/queue/q", "first");
  const [{ timestamp }] = (await admin.get(path)).messages;
  await client.subscribe("/queue/q", { id: "s", ...individual });
  await client.ack(await client.message());
  client.write("UNSUBSCRIBE", { id: "s" });
  await client.send("/queue/q", "second");
  await admin.refused(404, /no longer holds/, "GET", `${path}/1/body`);

  // After a day with nothing in it, a queue numbers from 1 again.
  await admin.call("DELETE", path);
  await client.call("DISCONNECT");
  clock.advance(25 * 3_600_000);
  await eventually(async () => (await admin.get("/api/channels/queues/q")).last_sequence === 0);
  await admin.send("queues", "q", { body: "third" });
  assert.deepEqual(await bodiesIn(admin, "q"), ["third"]);
  for (const [method, route] of [
    ["GET", "1"],
    ["GET", "1/body"],
    ["DELETE", "1"],
    ["POST", "1/deliver-now"],
  ])
    await admin.refused(404, /no longer holds/, method, `${path}/${route}?timestamp=${timestamp}`);
  assert.equal((await admin.get(`${path}/1`)).body, "third");
});

test("a body's download is named for its content type, and is still only bytes", async (t) => {
  const admin = await startAdmin(t);
  const types = {
    "Application/JSON; charset=utf-8": ".json",
    "application/cloudevents+json": ".json",
    "image/png": ".png",
    "text/x-odd": ".txt",
    'x"/../y': "",
  };
  for (const [index, [type, extension]] of Object.entries(types).entries()) {
    await admin.send("queues", "q", { body: "x", headers: { "content-type": type } });
    const response = await admin.request("GET", `/api/channels/queues/q/messages/${index + 1}/body`);
    assert.deepEqual(
      [await response.text(), response.headers.get("content-type"), response.headers.get("content-disposition")],
      ["x", "application/octet-stream", `attachment; filename="message-${index + 1}${extension}"`],
    );
  }
});

test("a channel's settings each name the rule, declaration or setting that gave them", async (t) => {
  const rules = [
    { queue: "other", ttlMs: 1 },
    { queue: "orders.*", retryDelayMs: 50 },
    { queue: ">", retryDelayMs: 9, maxLength: 7 },
  ];
  const admin = await startAdmin(t, {
    profile: "rabbitmq",
    maxDeliveries: 3,
    storeMaxBytes: 99,
    queuesFile: queuesFileOf(t, rules),
  });
  await (await admin.connect()).subscribe("/queue/orders.new", { "x-message-ttl": 4000 });
  const settingsOf = async (channel: string) => {
    const { settings } = await admin.get(`/api/channels/${channel}/settings`);
    return Object.fromEntries(settings.map(({ name, value, source, detail }) => [name, [value, source, detail]]));
  };
  const { retryDelayMs, maxLength, ttlMs, maxDeliveries, maxBytes } = await settingsOf("queues/orders.new");
  assert.deepEqual(
    [retryDelayMs, maxLength, ttlMs, maxDeliveries, maxBytes],
    [
      [50, "rule", "Rule 2: orders.*"],
      [7, "rule", "Rule 3: >"],
      [4000, "declaration", ""],
      [3, "server", "STOMPGATE_MAX_DELIVERIES"],
      [null, "default", ""],
    ],
  );
  assert.deepEqual((await settingsOf("queues/dlq.orders.new")).maxLength, [null, "default", ""]);
  assert.deepEqual((await settingsOf("store/log")).maxBytes, [99, "server", "STOMPGATE_STORE_MAX_BYTES"]);
});

test("a durable subscription is found by its label", async (t) => {
  const admin = await startAdmin(t, { profile: "activemq" });
  const client = await admin.connect({ "client-id": "Büro.1" });
  await client.subscribe("/topic/news", { "activemq.subscriptionName": "all news" });
  await client.send("/topic/news", "kept");
  for (const text of ["BÜRO.1 · All", "all news"])
    assert.equal((await admin.get(`/api/channels?search=${encodeURIComponent(text)}`)).total, 1, text);
});
