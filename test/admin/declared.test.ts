import assert from "node:assert/strict";
import { test } from "node:test";
import { Channel, Channels, Messages, Warnings } from "../../src/admin/shapes/index.ts";
import { fileOf, usersText } from "../access/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { type Admin, BACK_ENDS, startAdmin, startAdminOn } from "./support.ts";

const pathOf = (name: string, pattern = "queues") => `/api/channels/${pattern}/${encodeURIComponent(name)}`;
const listOf = async (admin: Admin, query = "pattern=queues") =>
  Channels.parse(await admin.get(`/api/channels?${query}`)).channels;

test("a durable subscription shows its binding, its owner, its topics and since when it is unused", async (t) => {
  const clock = new FakeClock();
  const usersFile = fileOf(t, await usersText({ ann: "secret" }));
  const admin = await startAdmin(t, { profile: "activemq", usersFile }, { clock });
  const logIn = () => admin.connect({ login: "ann", passcode: "secret", "client-id": "till 1" });
  const client = await logIn();
  await client.subscribe("/topic/prices.>", { "activemq.subscriptionName": "a.b", selector: "size > 1" });
  const path = pathOf("_stompgate.durable.ann.till%201.a%2Eb");
  const { kind, lifetime, bindings, owner, unused_since } = Channel.parse(await admin.get(path));
  assert.deepEqual(
    [kind, lifetime, bindings, owner, unused_since],
    ["durable subscription", "kept", [{ topic: "prices.#", selector: "size > 1" }], "ann", null],
  );

  await client.call("DISCONNECT");
  await eventually(async () => (await admin.get(path)).unused_since);
  const leftAt = new Date(clock.now()).toISOString();
  clock.advance(5000);
  await (await logIn()).send("/topic/prices.tea", "3", { size: 2 });
  assert.equal((await admin.get(path)).unused_since, leftAt);
  const { messages } = Messages.parse(await admin.get(`${path}/messages`));
  assert.deepEqual(
    messages.map(({ topic, body }) => [topic, body]),
    [["prices.tea", "3"]],
  );
});

test("each of RabbitMQ's queues is listed for what it is, with what was declared", async (t) => {
  const admin = await startAdmin(t, { profile: "rabbitmq" });
  const client = await admin.connect();
  await client.subscribe("/topic/a.#", { id: "1", durable: "true", "auto-delete": "false" });
  await client.subscribe("/topic/a", { id: "2", "x-queue-name": "shared" });
  await client.subscribe("/queue/brief", { id: "3", "auto-delete": "true" });
  await client.subscribe("/queue/mine", { id: "4", exclusive: "true" });
  await client.subscribe("/queue/short", { id: "5", "x-message-ttl": 9000, "x-expires": 60_000 });
  await client.send("/queue/plain", "", { "reply-to": "/temp-queue/answers" });
  const rows = await listOf(admin);
  assert.deepEqual(
    rows.map(({ name, kind, lifetime }) => [name.replace(/[\da-f-]{36}/, "<id>"), kind, lifetime]),
    [
      ["_stompgate.durable.%.a%2E%2A%2A.1.id", "durable subscription", "kept"],
      ["_stompgate.temporary.<id>", "temporary queue", "connection"],
      ["brief", "auto-delete queue", "consumers"],
      ["mine", "exclusive queue", "connection"],
      ["plain", "ordinary", "kept"],
      ["shared", "shared subscription", "consumers"],
      ["short", "ordinary", "kept"],
    ],
  );
  assert.deepEqual([rows.at(-1).settings, rows.at(-1).max_unused_ms], [{ ttlMs: 9000 }, 60_000]);
});

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: temporary queues and topics are labelled`, async (t) => {
    const { admin } = await startAdminOn(t, backEnd, { profile: "activemq" });
    const client = await admin.connect();
    await client.subscribe("/temp-queue/a", { id: "1" });
    await client.subscribe("/temp-topic/b", { id: "2" });
    const rows = await listOf(admin, "search=temporary");
    assert.deepEqual(rows.map(({ kind, lifetime }) => [kind, lifetime]).sort(), [
      ["temporary queue", "connection"],
      ["temporary topic", null],
    ]);
  });

  test(`${backEnd}: an ordinary queue is removed with its messages`, async (t) => {
    const { admin } = await startAdminOn(t, backEnd);
    await admin.send("queues", "jobs", { body: "x" });
    await admin.call("DELETE", pathOf("jobs"));
    assert.deepEqual((await admin.get(`${pathOf("jobs")}/messages`)).messages, []);
    await admin.refused(404, /no messages/, "DELETE", pathOf("never"));
  });
}

test("removing a virtual topic's queue ends its consumers and its collecting, and is audited", async (t) => {
  const admin = await startAdmin(t, { profile: "activemq" });
  const [consumer, producer] = [await admin.connect(), await admin.connect()];
  const name = "Consumer.A.VirtualTopic.Orders";
  await consumer.subscribe(`/queue/${name}`, { ack: "client-individual" });
  await producer.send("/topic/VirtualTopic.Orders", "held");
  await consumer.message();
  assert.equal((await admin.get(pathOf(name))).kind, "virtual topic queue");

  await admin.call("DELETE", pathOf(name));
  await consumer.next("ERROR");
  await producer.send("/topic/VirtualTopic.Orders", "missed");
  assert.deepEqual(await listOf(admin), []);
  const { events } = await admin.get("/api/audit?search=operator.delete");
  assert.deepEqual(
    events.map(({ fields }) => [fields.pattern, fields.channel, fields.depth]),
    [["queues", name, 1]],
  );
});

test("every route takes names that hold % or are long", async (t) => {
  const admin = await startAdmin(t, { profile: "activemq" });
  const client = await admin.connect({ "client-id": "50% / ü" });
  await client.subscribe("/topic/t", { "activemq.subscriptionName": "茶 茶".repeat(170) });
  await client.call("DISCONNECT");
  const sender = await admin.connect();
  for (const name of ["a b", "a..b", "100%", "%2F%25", "%zz", `a${":".repeat(500)}`])
    await sender.send(`/queue/${name}`);
  await sender.send("/topic/t");
  const names = (await listOf(admin)).map(({ name }) => name);
  assert.equal(names.length, 7);
  for (const name of names) {
    const path = pathOf(name);
    assert.equal((await admin.get(path)).name, name);
    await admin.send("queues", name, { body: "second" });
    const { messages } = await admin.get(`${path}/messages`);
    assert.equal(await (await admin.request("GET", `${path}/messages/${messages[1].sequence}/body`)).text(), "second");
    assert.deepEqual(await admin.call("POST", `${pathOf(`dlq.${name}`)}/move-back`), { count: 0, held: 0, skipped: 0 });
    assert.deepEqual(await admin.call("DELETE", `${path}/messages`), { count: 2, held: 0, skipped: 0 });
    await admin.call("DELETE", path);
    await admin.refused(404, /no messages/, "GET", path);
  }
  await admin.refused(400, /over 2048 bytes/, "POST", "/api/send", {
    channel: { pattern: "queues", name: "x".repeat(2049) },
  });
});

test("a wildcard's row can be read, but not emptied or removed", async (t) => {
  const admin = await startAdmin(t, { profile: "activemq" });
  const client = await admin.connect();
  await client.subscribe("/topic/news.>");
  assert.equal((await admin.get(pathOf("news.**", "events"))).consumers, 1);
  await admin.refused(400, /wildcards/, "DELETE", pathOf("news.**", "events"));
  await admin.refused(400, /wildcards/, "DELETE", `${pathOf("jobs.*")}/messages`);
});

test("a durable subscription that grows with no consumer for too long raises a warning", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, { profile: "activemq", unusedSubscriptionSeconds: 600 }, { clock });
  const client = await admin.connect({ "client-id": "till" });
  await client.subscribe("/topic/prices", { id: "1", "activemq.subscriptionName": "busy" });
  await client.subscribe("/topic/quiet", { id: "2", "activemq.subscriptionName": "quiet" });
  for (const id of ["1", "2"]) await client.call("UNSUBSCRIBE", { id });
  const warningsAfter = async (ms: number) => {
    clock.advance(ms);
    await client.send("/topic/prices");
    const { warnings } = Warnings.parse(await admin.get("/api/stomp/warnings"));
    return warnings.map(({ kind, connection_id, destination }) => [kind, connection_id, destination]);
  };
  assert.deepEqual(await warningsAfter(599_000), []);
  assert.deepEqual(await warningsAfter(2000), [["unused subscription", "", "/queue/_stompgate.durable.%.till.busy"]]);
});
