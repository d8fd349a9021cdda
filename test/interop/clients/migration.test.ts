// The habits that docs/migration.md warns of because they fail without an error.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startTestServer } from "../../support/server.ts";

for (const [habit, subscribed, sent, headers] of [
  ["# in a topic", "/topic/orders.#", "/topic/orders.new", {}],
  ["> with no segment to match", "/topic/orders.>", "/topic/orders", {}],
  ["a virtual topic's queue", "/queue/Consumer.A.VirtualTopic.T", "/topic/VirtualTopic.T", {}],
  ["a comma list", "/queue/a", "/queue/a,b", {}],
  ["a bare name with destination-type", "/queue/orders", "orders", { "destination-type": "ANYCAST" }],
] as const) {
  test(`${habit} gets nothing, and no error`, async (t) => {
    const client = await (await startTestServer(t)).connect();
    await client.subscribe(subscribed);
    await client.send(sent, "missed", headers);
    await client.send(subscribed.replace(">", "new"), "marker");
    assert.equal((await client.message()).text, "marker");
  });
}

test("a durable subscription misses what is sent while it is away", async (t) => {
  const server = await startTestServer(t);
  const durable = { durable: "true", "auto-delete": "false", "activemq.subscriptionName": "audit" };
  const first = await server.connect({ "client-id": "auditor" });
  await first.subscribe("/topic/orders", durable);
  await first.call("DISCONNECT");
  const second = await server.connect({ "client-id": "auditor" });
  await second.send("/topic/orders", "missed");
  await second.subscribe("/topic/orders", durable);
  await second.send("/topic/orders", "marker");
  assert.equal((await second.message()).text, "marker");
});

test("a consumer takes the message from any virtual host", async (t) => {
  const server = await startTestServer(t);
  const [producer, consumer] = await Promise.all([server.connect({ host: "a" }), server.connect({ host: "b" })]);
  await producer.send("/queue/orders", "taken");
  await consumer.subscribe("/queue/orders");
  assert.equal((await consumer.message()).text, "taken");
});

test("reply-to:/temp-queue/x is passed on, and the reply is refused", async (t) => {
  const client = await (await startTestServer(t)).connect();
  await client.subscribe("/queue/requests");
  await client.send("/queue/requests", "question", { "reply-to": "/temp-queue/x" });
  const replyTo = (await client.message()).headers["reply-to"];
  assert.equal(replyTo, "/temp-queue/x");
  client.write("SEND", { destination: replyTo }, "answer");
  await client.error("invalid destination");
});
