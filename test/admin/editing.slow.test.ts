// Edit and send again: only what was edited changes, in one unit.

import assert from "node:assert/strict";
import { test } from "node:test";
import { DELAYED_EVENTS } from "../../src/broker/channel.ts";
import { Tags } from "../../src/broker/tags.ts";
import { enqueue, message, publishEvent } from "../broker/support.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { oneAtATime, queuesFileOf } from "../support/queues.ts";
import { bodiesIn, startAdmin } from "./support.ts";

const Q = "/api/channels/queues";

test("an edit of one header leaves all the rest, even what a SEND could not carry", async (t) => {
  const admin = await startAdmin(t, { foreignHeaders: true }, { clock: new FakeClock() });
  const tags = { receipt: "r", transaction: "t", "x-delay": "9000000", note: "a\rb" };
  const sent = { ...message("q", "x"), tags: Tags.from(tags), id: "i", clientId: "c", isText: true, metadata: "m" };
  const times = { deliverAt: Date.UTC(2098, 0), expiresAt: Date.UTC(2099, 0) };
  await enqueue(admin.broker, sent, {
    priority: 9,
    group: "g",
    maxDeliveries: 3,
    deadLetterChannel: "failed",
    expiresTo: "",
    ...times,
  });
  const line = async () => JSON.parse(await (await admin.request("GET", `${Q}/q/export`)).text());
  const before = await line();
  await admin.call("POST", `${Q}/q/messages/1/resend`, { headers: { ...tags, "kubemq-metadata": "m", added: "1" } });
  assert.deepEqual(await line(), { ...before, sequence: 2, tags: { ...tags, added: "1" } });
  assert.equal(before.expires_to, "");
});

test("an operator can read delayed events, and can neither edit nor add one", async (t) => {
  const admin = await startAdmin(t);
  await publishEvent(admin.broker, message("t", "later"), { deliverAt: Date.UTC(2098, 0) });
  await enqueue(admin.broker, message("q", "x"));
  const waiting = `${Q}/${encodeURIComponent(DELAYED_EVENTS)}`;
  const line = JSON.parse(await (await admin.request("GET", `${waiting}/export`)).text());
  assert.deepEqual([line.body, line.topic, line.state], ["later", "t", "delayed"]);
  for (const [path, body] of [
    [`${waiting}/messages/1/resend`, {}],
    [`${waiting}/import`, line],
    [`${Q}/q/messages/1/resend`, { channel: { pattern: "queues", name: DELAYED_EVENTS } }],
  ])
    assert.equal((await admin.request("POST", path, body)).status, 400, path);
});

test("a header that is changed or removed takes its effect with it", async (t) => {
  const admin = await startAdmin(t, { foreignHeaders: true });
  const headers = { "stompgate-priority": "9", "stompgate-group": "g", "x-delay": "3600000", expiration: "7200000" };
  await admin.call("POST", "/api/send", { destination: "/queue/q", headers });
  const longer = { ...headers, "x-delay": "9000000" };
  await admin.refused(400, /expire before its delay/, "POST", `${Q}/q/messages/1/resend`, { headers: longer });
  await admin.call("POST", `${Q}/q/messages/1/resend`, { headers: { "stompgate-priority": "1" } });
  const { priority, group, state, expires_at } = await admin.get(`${Q}/q/messages/2`);
  assert.deepEqual([priority, group, state, expires_at], [1, null, "waiting", null]);
});

test("neither an expiry that has passed nor a rule's life follows the copy", async (t) => {
  const clock = new FakeClock();
  const queuesFile = queuesFileOf(t, [
    { queue: "q", onExpiry: "dead-letter" },
    { queue: "short", ttlMs: 60_000 },
  ]);
  const admin = await startAdmin(t, { foreignHeaders: true, queuesFile }, { clock });
  const worker = await admin.connect();
  await worker.subscribe("/queue/dlq/q", oneAtATime);
  await worker.send("/queue/q", "a", { expires: clock.now() + 1000 });
  await worker.send("/queue/q", "b", { expiration: 1000 });
  await worker.send("/queue/short", "c");
  clock.advance(2000);
  await worker.message();
  await worker.call("DISCONNECT");
  for (const sequence of [1, 2]) await admin.call("POST", `${Q}/dlq.q/messages/${sequence}/resend`, {});
  await admin.call("POST", `${Q}/short/messages/1/resend`, { destination: "/queue/q" });
  const rows = (await admin.get(`${Q}/q/messages`)).messages.map(({ body, expires_at }) => [body, expires_at]);
  assert.deepEqual(rows, [
    ["a", null],
    ["b", null],
    ["c", null],
  ]);
});

test("no copy is sent if a consumer takes the original first, and a full queue has room for a replacement", async (t) => {
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, [{ queue: "q", maxLength: 1 }]) });
  const worker = await admin.connect();
  await worker.send("/queue/q", "old");
  await admin.call("POST", `${Q}/q/messages/1/resend`, { body: "new" });
  const { channels } = admin.broker;
  const find = channels.find.bind(channels);
  channels.find = async (...query) => {
    channels.find = find;
    const found = await find(...query);
    await worker.subscribe("/queue/q", oneAtATime);
    await worker.message();
    return found;
  };
  await admin.refused(404, /a consumer holds it/, "POST", `${Q}/q/messages/2/resend`, { destination: "/queue/other" });
  assert.deepEqual([await bodiesIn(admin, "q"), await bodiesIn(admin, "other")], [["new"], []]);
});

for (const [pattern, keep_original, left] of [
  // Only a copy that is stored can replace its original.
  ["events", false, ["x"]],
  ["store", false, []],
  ["store", true, ["x"]],
])
  test(`a copy sent to ${pattern} waits out its delay: keep_original ${keep_original}`, async (t) => {
    const admin = await startAdmin(t, { foreignHeaders: true });
    await enqueue(admin.broker, message("q", "x"));
    const edit = { destination: `/${pattern}/t`, headers: { "x-delay": "3600000" }, keep_original };
    const { deliver_at } = await admin.call("POST", `${Q}/q/messages/1/resend`, edit);
    assert.notEqual(deliver_at, null);
    const { messages } = await admin.get(`${Q}/${encodeURIComponent(DELAYED_EVENTS)}/messages`);
    assert.deepEqual(
      messages.map((each) => [each.body, each.state, each.deliver_at]),
      [["x", "delayed", deliver_at]],
    );
    assert.deepEqual(await bodiesIn(admin, "q"), left);
  });
