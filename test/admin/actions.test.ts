import assert from "node:assert/strict";
import { test } from "node:test";
import { enqueue, enqueueAll, message, numbers } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes, individual, oneAtATime, queuesFileOf } from "../support/queues.ts";
import { temporaryFolder, uniqueName } from "../support/server.ts";
import { BACK_ENDS, bodiesIn, kill, rawExchange, startAdmin, startAdminFor } from "./support.ts";

const Q = "/api/channels/queues";

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: a route that changes data does nothing with a parameter or field that it does not know`, async (t) => {
    const [admin, name] = [await startAdminFor(t, backEnd), uniqueName()];
    const dead = `dlq.${name}`;
    await enqueueAll(admin.broker, dead, numbers(3));
    const { paths } = await (await admin.request("GET", "/api/openapi.json")).json();
    const routes = Object.entries(paths).flatMap(([path, methods]) =>
      ["post", "delete"]
        .filter((method) => method in (methods as object))
        .map((method) => [method.toUpperCase(), path]),
    );
    assert.ok(routes.length >= 15);
    for (const [method, template] of routes) {
      const path = template.replace("{pattern}", "queues").replace("{name}", dead).replace(/{\w+}/, "1");
      await admin.refused(400, /no parameter "sequence"/, method, `${path}?sequence=2`);
      const response = await admin.request(method, path, { sequence: 2 });
      assert.equal(response.status, 400, `${method} ${path}: ${await response.text()}`);
    }
    for (const selection of [{ sequences: [] }, { sequences: null }, { search: "" }, "sequence=2"])
      await admin.refused(400, /sequences|search|Malformed JSON/, "POST", `${Q}/${dead}/move-back`, selection);
    await admin.refused(400, /Select what to discard/, "POST", `${Q}/${dead}/discard`);
    assert.deepEqual(await bodiesIn(admin, dead), numbers(3));
  });

  test(`${backEnd}: dead letters that share a queue each return to their own`, async (t) => {
    const admin = await startAdminFor(t, backEnd);
    for (const shared of [`dlq.${uniqueName()}`, uniqueName()]) {
      const [billing, mail] = [uniqueName(), uniqueName()];
      const worker = await admin.connect();
      for (const queue of [billing, mail]) await worker.subscribe(`/queue/${queue}`, { id: queue, ...individual });
      for (const [index, queue] of [billing, mail, billing].entries()) {
        await enqueue(admin.broker, message(queue, String(index)), { maxDeliveries: 1, deadLetterChannel: shared });
        await worker.nack(await worker.message());
      }
      await worker.call("DISCONNECT");
      await eventually(async () => (await bodiesIn(admin, shared)).length === 3);
      assert.equal((await admin.call("POST", `${Q}/${shared}/move-back`)).count, 3);
      assert.deepEqual(await Promise.all([billing, mail, shared].map((each) => bodiesIn(admin, each))), [
        ["0", "2"],
        ["1"],
        [],
      ]);
      assert.equal((await admin.get(`${Q}/${billing}/messages`)).messages[0].dead_letter, null);
      await admin.refused(400, /holds no dead letters/, "POST", `${Q}/${billing}/move-back`);
    }
  });

  test(`${backEnd}: a whole queue moves to another in order, and a purge empties that`, async (t) => {
    const [admin, from, to] = [await startAdminFor(t, backEnd), uniqueName(), uniqueName()];
    await enqueueAll(admin.broker, from, numbers(70));
    assert.equal((await admin.call("POST", `${Q}/${from}/move`, { to })).count, 70);
    assert.deepEqual([await bodiesIn(admin, from), await bodiesIn(admin, to)], [[], numbers(70)]);
    assert.equal((await admin.call("DELETE", `${Q}/${to}/messages`)).count, 70);
    await eventually(async () => (await bodiesIn(admin, to)).length === 0);
  });
}

test("a gateway refuses to act on some messages or to pause, and changes nothing", async (t) => {
  const [admin, name] = [await startAdminFor(t, "kubemq"), `dlq.${uniqueName()}`];
  await enqueueAll(admin.broker, name, numbers(2));
  const [{ sequence }] = (await admin.get(`${Q}/${name}/messages`)).messages;
  await admin.refused(501, /only on all/, "DELETE", `${Q}/${name}/messages/${sequence}`);
  await admin.refused(501, /only on all/, "POST", `${Q}/${name}/move-back`, { search: "nothing" });
  await admin.refused(501, /only on all/, "POST", `${Q}/${name}/messages/${sequence}/resend`, {});
  await admin.refused(501, /pausing a queue/, "POST", `${Q}/${name}/pause`);
  assert.ok((await admin.get("/api/overview")).lacks.includes("pausing a queue"));
  await admin.call("POST", `${Q}/${name}/messages/${sequence}/resend`, { keep_original: true });
  assert.deepEqual([await bodiesIn(admin, name), await bodiesIn(admin, name.slice(4))], [["1", "2"], ["1"]]);
});

test("one dead letter, a selection and a group are moved back or discarded, and the rest stay", async (t) => {
  const admin = await startAdmin(t);
  await kill(admin, "q", { a: "x", b: "x", c: "y", d: "y", e: "z", f: "z", g: "z" });
  assert.deepEqual(await admin.call("POST", `${Q}/dlq.q/messages/2/move-back`), { count: 1, held: 0, skipped: 0 });
  await admin.refused(404, /no longer holds a message 2/, "POST", `${Q}/dlq.q/messages/2/move-back`);
  await admin.call("DELETE", `${Q}/dlq.q/messages/1`);
  assert.equal((await admin.call("POST", `${Q}/dlq.q/move-back`, { cause: "rejected", reason: "y" })).count, 2);
  // As curl sends it, with no word of JSON.
  const plain = await fetch(`${admin.base}${Q}/dlq.q/discard`, { method: "POST", body: '{"sequences": [5, 5, 99]}' });
  assert.deepEqual((await plain.json()).data, { count: 1, held: 0, skipped: 1 });
  const stale = { sequences: [7], timestamps: ["2020-01-01T00:00:00Z"] };
  assert.deepEqual(await admin.call("POST", `${Q}/dlq.q/move-back`, stale), { count: 0, held: 0, skipped: 1 });
  await admin.call("POST", `${Q}/dlq.q/messages/6/move`, { to: "dlq.parked" });
  assert.deepEqual([await bodiesIn(admin, "q"), await bodiesIn(admin, "dlq.q")], [["b", "c", "d"], ["g"]]);
  await admin.call("POST", `${Q}/dlq.parked/move-back`);
  assert.deepEqual(await bodiesIn(admin, "q"), ["b", "c", "d", "f"]);
  const { events } = await admin.get("/api/audit?search=operator.discard");
  assert.deepEqual(
    events.map(({ fields }) => [fields.channel, fields.sequences, fields.count]),
    [
      ["dlq.q", "5,5,99", 1],
      ["dlq.q", "1", 1],
    ],
  );
});

test("what a consumer holds is left and reported, and what was only read ahead is acted on", async (t) => {
  const admin = await startAdmin(t);
  await enqueueAll(admin.broker, "q", numbers(5000));
  const worker = await admin.connect({ "client-id": "worker-7" });
  await worker.subscribe("/queue/q", oneAtATime);
  const first = await worker.message();
  await admin.refused(409, /held by worker-7/, "DELETE", `${Q}/q/messages/1`);
  await admin.refused(409, /held by worker-7/, "POST", `${Q}/q/messages/1/resend`, {});
  await admin.call("DELETE", `${Q}/q/messages/2`);
  await worker.ack(first);
  assert.equal((await worker.message()).text, "3");
  const ones = numbers(5000)
    .slice(3)
    .filter((each) => each.includes("1")).length;
  await admin.refused(400, /another queue/, "POST", `${Q}/q/move`, { to: "q" });
  assert.deepEqual(await admin.call("POST", `${Q}/q/move`, { to: "ones", search: "1" }), {
    count: ones,
    held: 0,
    skipped: 0,
  });
  assert.deepEqual(await admin.call("DELETE", `${Q}/q/messages`), { count: 4997 - ones, held: 1, skipped: 0 });
  assert.deepEqual(await bodiesIn(admin, "q"), ["3"]);
});

test("a delay and a retry's wait can be ended, and a move keeps a delay", async (t) => {
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, [{ queue: "q", retryDelayMs: 60_000 }]) });
  const worker = await admin.connect();
  for (const text of ["a", "b", "c"]) await worker.send("/queue/q", text, { "x-delay": 600_000 });
  await worker.subscribe("/queue/q", individual);
  await admin.call("POST", `${Q}/q/messages/2/deliver-now`);
  const b = await worker.message();
  await worker.nack(b);
  await admin.call("POST", `${Q}/q/messages/1/move`, { to: "other" });
  assert.equal((await admin.get(`${Q}/other/messages/1`)).state, "delayed");
  await assertNothingComes(worker);
  assert.deepEqual(await admin.call("POST", `${Q}/q/deliver-now`), { count: 2, held: 0, skipped: 0 });
  assert.deepEqual([b.text, ...(await worker.messages(2)).map(({ text }) => text).sort()], ["b", "b", "c"]);
  await worker.send("/queue/other", "ready");
  await admin.refused(409, /not delayed/, "POST", `${Q}/other/messages/2/deliver-now`);
  await admin.refused(409, /not a dead letter/, "POST", `${Q}/other/messages/2/move-back`);
});

test("a message that is moved back leaves its dead-letter queue's expiry behind", async (t) => {
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, [{ queue: "dlq.>", ttlMs: 600_000 }]) });
  await kill(admin, "q", { a: "x" });
  assert.ok((await admin.get(`${Q}/dlq.q/messages/1`)).expires_at);
  await admin.call("POST", `${Q}/dlq.q/move-back`);
  assert.equal((await admin.get(`${Q}/q/messages`)).messages[0].expires_at, null);
});

test("an edited dead letter goes to its origin, and only then is the original discarded", async (t) => {
  const admin = await startAdmin(t, {
    foreignHeaders: true,
    queuesFile: queuesFileOf(t, [{ queue: "full", maxLength: 1 }]),
  });
  await kill(admin, "q", { '{"qty": -1}': "bad quantity" }, { colour: "red", "kubemq-metadata": "m" });
  await admin.send("queues", "full");
  await admin.refused(409, /maxLength/, "POST", `${Q}/dlq.q/messages/1/resend`, { destination: "/queue/full" });
  await admin.refused(400, /expired already/, "POST", `${Q}/dlq.q/messages/1/resend`, { headers: { expires: "5" } });
  const sent = await admin.call("POST", `${Q}/dlq.q/messages/1/resend`, { body: '{"qty": 1}' });
  assert.deepEqual(
    [sent.channels, sent.notes, await bodiesIn(admin, "dlq.q")],
    [[{ pattern: "queues", name: "q", outcome: "queued", detail: "The queue has no consumer, so it waits" }], [], []],
  );
  const [{ body, tags, metadata }] = (await admin.get(`${Q}/q/messages`)).messages;
  assert.deepEqual([body, tags, metadata], ['{"qty": 1}', { colour: "red" }, "m"]);
});

test("a paused queue takes messages and delivers none, past a restart, until it is resumed", async (t) => {
  const dataDir = temporaryFolder(t);
  const before = await startAdmin(t, { dataDir });
  const early = await before.connect();
  await early.subscribe("/queue/q", oneAtATime);
  for (const text of ["a", "b"]) await early.send("/queue/q", text);
  const held = await early.message();
  for (const name of ["q", "unused"]) await before.call("POST", `${Q}/${name}/pause`);
  await early.ack(held);
  await early.send("/queue/q", "c");
  await assertNothingComes(early);
  await before.close();

  const admin = await startAdmin(t, { dataDir });
  const [worker, other] = [await admin.connect(), await admin.connect()];
  await worker.subscribe("/queue/q");
  await other.subscribe("/queue/unused");
  await other.send("/queue/unused", "d");
  await assertNothingComes(worker);
  await assertNothingComes(other);
  assert.equal((await admin.get(`${Q}/q`)).paused, true);
  await admin.call("POST", `${Q}/q/resume`);
  assert.deepEqual(
    (await worker.messages(2)).map(({ text }) => text),
    ["b", "c"],
  );
  await admin.call("DELETE", `${Q}/unused`);
  await other.send("/queue/unused", "e");
  await assertNothingComes(other);
  await admin.call("POST", `${Q}/unused/resume`);
  assert.equal((await other.message()).text, "e");
});

test("a request with no Content-Length is served, and limited", async (t) => {
  const admin = await startAdmin(t);
  const post = (path: string, rest: string) =>
    rawExchange(t, admin.ports.admin, `POST ${path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n${rest}`);
  const chunked = (text: string) =>
    `Content-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n${text.length.toString(16)}\r\n${text}\r\n0\r\n\r\n`;
  assert.match(await post("/api/send", chunked('{"destination":"/queue/dlq.q"}')), /^HTTP\/1.1 200/);
  assert.match(await post(`${Q}/dlq.q/move-back`, "\r\n"), /"count":1/);
  assert.match(await post("/api/send", chunked(" ".repeat(2 ** 21 + 1))), /^HTTP\/1.1 413/);
});

test("a dead letter whose queue has gone stays where it is, whatever is tried", async (t) => {
  const admin = await startAdmin(t, { profile: "rabbitmq" });
  const client = await admin.connect();
  await client.subscribe("/topic/w", {
    ...individual,
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "dead",
  });
  await client.send("/topic/w", "x");
  await client.nack(await client.message(), { requeue: "false" });
  const { origin } = (await admin.get(`${Q}/dead/messages/1`)).dead_letter;
  await client.call("DISCONNECT");
  await eventually(() => !admin.broker.declarations.of(origin));
  for (const [path, body] of [
    ["messages/1/resend", {}],
    ["messages/1/move-back", {}],
    ["move", { to: origin }],
  ])
    await admin.refused(404, /has gone/, "POST", `${Q}/dead/${path}`, body);
  await admin.refused(404, /has gone.*Nothing was imported/, "POST", `${Q}/${origin}/import`, '{"body":"x"}');
  assert.deepEqual(await admin.call("POST", `${Q}/dead/move-back`), { count: 0, held: 0, skipped: 1 });
  const toTopic = await admin.call("POST", `${Q}/dead/messages/1/resend`, { destination: "/topic/nobody" });
  assert.match(toTopic.notes.join(), /not discarded/);
  assert.deepEqual(await bodiesIn(admin, "dead"), ["x"]);
});

test("a message that is sent again arrives once, past de-duplication, with its topic, group and priority", async (t) => {
  const admin = await startAdmin(t);
  const headers = { "stompgate-dedup-id": "order-1" };
  await kill(admin, "q", { a: "x" }, headers);
  const twice = await Promise.all([1, 2].map(() => admin.request("POST", `${Q}/dlq.q/messages/1/resend`, { headers })));
  assert.deepEqual([twice.filter(({ ok }) => ok).length, await bodiesIn(admin, "q")], [1, ["a"]]);

  const line = JSON.stringify({ body: "b", group: "g", priority: 9, topic: "t", tags: headers });
  await admin.call("POST", `${Q}/r/import`, `${line}\n${line}`);
  await admin.call("POST", `${Q}/r/messages/1/resend`, { body: "c" });
  const rows = async (name: string) =>
    (await admin.get(`${Q}/${name}/messages`)).messages.map(({ body, group, priority, topic }) => [
      body,
      group,
      priority,
      topic,
    ]);
  assert.deepEqual(await rows("r"), [
    ["b", "g", 9, "t"],
    ["c", "g", 9, "t"],
  ]);
  const worker = await admin.connect();
  await worker.subscribe("/queue/r", individual);
  await worker.nack(await worker.message(), { requeue: "false" });
  assert.deepEqual(await rows("dlq.r"), [["b", "g", 9, "t"]]);
});

test("a life that starts after a delay starts when an operator ends that", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, [{ queue: "q", ttlMs: 1000 }]) }, { clock });
  await (await admin.connect()).send("/queue/q", "x", { "x-delay": 3_600_000 });
  await admin.call("POST", `${Q}/q/deliver-now`);
  assert.equal(Date.parse((await admin.get(`${Q}/q/messages`)).messages[0].expires_at), clock.now() + 1000);
});

test("a store's last message is the last that was not discarded", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  for (const text of numbers(3)) await client.send("/topic-store/log", text);
  await admin.call("DELETE", "/api/channels/store/log/messages/3");
  await client.subscribe("/topic-store/log", { "start-from": "last" });
  await client.send("/topic-store/log", "4");
  assert.deepEqual(
    (await client.messages(2)).map(({ text }) => text),
    ["2", "4"],
  );
});
