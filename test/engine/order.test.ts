// Priority, groups and the single consumer.

import assert from "node:assert/strict";
import { test } from "node:test";
import { enqueue, message } from "../broker/support.ts";
import { assertNothingComes, individual, oneAtATime, sendGrouped, serverWith, workThrough } from "../support/queues.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";

const Q = "/queue/q";

test("a plain priority header counts only where the queue says so, and ours wins", async (t) => {
  const { client } = await serverWith(t, { priority: true });
  for (const destination of [Q, "/queue/other"]) {
    await client.send(destination, "ours", { priority: 9, "stompgate-priority": 5 });
    await client.send(destination, "plain", { priority: 7 });
    await client.subscribe(destination, { id: destination });
    assert.deepEqual(texts(await client.messages(2)), destination === Q ? ["plain", "ours"] : ["ours", "plain"]);
  }
});

test("under client-individual a group has one message out at a time, while others go on", async (t) => {
  const { server, client } = await serverWith(t);
  await sendGrouped(client, "a1", "a2", "b1", "1", "b2", "a3");
  await client.subscribe(Q, individual);
  const [a1, b1, plain] = await client.messages(3);
  assert.deepEqual(texts([a1, b1, plain]), ["a1", "b1", "1"]);
  const other = await server.connect();
  await other.subscribe(Q, individual);
  await assertNothingComes(other);
  await client.ack(a1);
  await client.call("DISCONNECT");
  assert.deepEqual(
    (await workThrough(other, 5)).filter((text) => text !== "1").sort((a, b) => a[0].localeCompare(b[0])),
    ["a2", "a3", "b1", "b2"],
  );
});

test("a lone worker gets grouped messages in the order they were sent", async (t) => {
  const { client } = await serverWith(t);
  const bodies = numbers(60).map((number) => "aabca"[Number(number) % 5] + number);
  await sendGrouped(client, ...bodies);
  await client.subscribe(Q, oneAtATime);
  assert.deepEqual(await workThrough(client, 60), bodies);
});

test("while a message waits for a retry, no later one of its group is sent", async (t) => {
  const { client, clock } = await serverWith(t, { retryDelayMs: 1000, maxDeliveries: 2 });
  await sendGrouped(client, "a1", "a2", "b1");
  await client.subscribe(Q, oneAtATime);
  await client.nack(await client.message());
  assert.deepEqual(await workThrough(client, 1), ["b1"]);
  await assertNothingComes(client);
  clock.advance(1000);
  const retry = await client.message();
  await client.nack(retry);
  assert.deepEqual([retry.text, (await client.message()).text], ["a1", "a2"]);
});

test("priority ranks only each group's first", async (t) => {
  const { client } = await serverWith(t);
  await sendGrouped(client, "a1!1", "a2!9", "b1!5", "b2!0", "1");
  await client.subscribe(Q, oneAtATime);
  assert.deepEqual(await workThrough(client, 5), ["b1!5", "1", "a1!1", "a2!9", "b2!0"]);
});

test("under ack:client one consumer has several of a group, and no other has any meanwhile", async (t) => {
  const { server, client } = await serverWith(t);
  const bodies = numbers(8).map((number) => `a${number}`);
  await client.subscribe(Q, { ack: "client", "prefetch-count": 3 });
  await sendGrouped(client, ...bodies);
  const held = await client.messages(3);
  const other = await server.connect();
  await other.subscribe(Q);
  await client.ack(held[1]);
  assert.deepEqual(texts([...held, ...(await client.messages(2))]), bodies.slice(0, 5));
  await assertNothingComes(other);
  await client.call("DISCONNECT");
  assert.deepEqual(texts(await other.messages(6)), bodies.slice(2));
});

test("a single consumer gets everything, and the next starts once it has settled and left", async (t) => {
  const { server, client } = await serverWith(t, { singleConsumer: true });
  const [second, third] = [await server.connect(), await server.connect()];
  for (const worker of [client, second, third]) await worker.subscribe(Q, { ...individual, "prefetch-count": 2 });
  await sendAll(client, Q, numbers(6));
  const held = await client.messages(2);
  await client.call("UNSUBSCRIBE", { id: "0", "stompgate-drain": "true" });
  await client.ack(held[0]);
  await assertNothingComes(second);
  client.destroy();
  assert.deepEqual(await workThrough(second, 5), numbers(5, 2));
  await assertNothingComes(third);
});

test("moving a dead letter back restores its priority and its group", async (t) => {
  const { server, client } = await serverWith(t);
  await sendGrouped(client, "a1!9", "a2!9");
  await client.subscribe(Q, oneAtATime);
  for (const _ of [1, 2]) await client.nack(await client.message(), { requeue: "false" });
  await client.call("UNSUBSCRIBE", { id: "0" });
  await sendGrouped(client, "1");
  await server.broker.channels.act("queues", "dlq.q", { kind: "move back" });
  await client.subscribe(Q, individual);
  assert.deepEqual(texts(await client.messages(2)), ["a1!9", "1"]);
  await assertNothingComes(client);
});

test("a held group's next message comes although a large SEND pushed it into a later batch", async (t) => {
  const { server, client } = await serverWith(t);
  await client.subscribe(Q, { ack: "client" });
  await sendGrouped(client, "a1");
  await client.message();
  await assertNothingComes(client);
  void enqueue(server.broker, message("large", new Uint8Array(17 * 1024 * 1024)));
  await enqueue(server.broker, message("q", "a2"), { group: "a" });
  assert.equal((await client.message()).text, "a2");
});

test("retries come in the order that they fell due, and not in the order sent", async (t) => {
  const { client, clock } = await serverWith(t);
  await sendGrouped(client, "1", "2", "3");
  await client.subscribe("/queue/q", individual);
  for (const [index, message] of (await client.messages(3)).entries())
    await client.nack(message, { "stompgate-delay": 3000 - 1000 * index });
  clock.advance(5000);
  assert.deepEqual(texts(await client.messages(3)), ["3", "2", "1"]);
});
