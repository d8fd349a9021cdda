// What the comparison with a real ActiveMQ Classic has shown, pinned so that it needs no broker.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { TestFrame } from "../support/stomp-client.ts";
import { texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, allThatComes, bodies, refusal, standIn } from "./support.ts";

const DLQ = "/queue/ActiveMQ.DLQ";

function valuesOf({ headers }: TestFrame, ...names: string[]) {
  return names.map((name) => headers[name]);
}

test("CONNECTED repeats request-id under both names", async (t) => {
  const { server } = await standIn(t, ACTIVEMQ);
  const client = await server.open();
  client.write("CONNECT", { "accept-version": "1.2", "request-id": "7", receipt: "8" });
  assert.deepEqual(valuesOf(await client.next(), "response-id", "receipt-id"), ["7", "7"]);
});

for (const transaction of [undefined, "t"]) {
  test(`under ack:client, a NACK ${transaction ? "in a transaction " : ""}spares the earlier deliveries`, async (t) => {
    const { server, client } = await standIn(t, ACTIVEMQ);
    for (const body of ["good", "bad"]) await client.send("/queue/q", body);
    const worker = await server.connect();
    await worker.subscribe("/queue/q", { ack: "client" });
    const [, bad] = await worker.messages(2);
    if (transaction) await worker.call("BEGIN", { transaction });
    await worker.call("NACK", { id: bad.headers.ack, ...(transaction && { transaction }) });
    if (transaction) await worker.call("COMMIT", { transaction });
    await worker.call("DISCONNECT");
    for (const [destination, body] of [
      ["/queue/q", "good"],
      [DLQ, "bad"],
    ]) {
      await client.subscribe(destination, { id: body });
      assert.deepEqual(await bodies(client, 1), [body]);
    }
  });
}

test("a dead letter no longer expires, for a browser or a consumer", async (t) => {
  const { client, clock } = await standIn(t, ACTIVEMQ);
  const expires = String(clock.now() - 1);
  await client.send("/queue/q", "late", { JMSExpiration: expires, JMSDeliveryMode: "PERSISTENT" });
  await client.subscribe("/queue/q");
  await client.subscribe(DLQ, { id: "1", ack: "client" });
  const consumed = await client.message();
  await client.subscribe("/queue/dlq.q", { id: "2", browser: "true" });
  const [browsed, end] = await client.messages(2);
  for (const dead of [consumed, browsed]) {
    const values = valuesOf(dead, "expires", "originalExpiration", "original-destination", "dlqDeliveryFailureCause");
    assert.deepEqual(values, ["0", expires, "/queue/q", "Message Expired"]);
  }
  assert.deepEqual(valuesOf(end, "browser", "content-length"), ["end", undefined]);
});

test("a field's JMS name wins over its STOMP name, and JMSXUserID cannot be claimed", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.subscribe("/topic/t");
  const fields = { JMSPriority: "12", JMSType: "order", JMSCorrelationID: "c", JMSTimestamp: "7", JMSExpiration: "0" };
  await client.send("/topic/t", "m", {
    ...fields,
    priority: "1",
    expires: "1",
    JMSXUserID: "admin",
    JMSReplyTo: "topic://r",
    "reply-to": "/temp-queue/x",
  });
  const message = await client.message();
  const values = valuesOf(message, "priority", "type", "correlation-id", "timestamp", "expires", "reply-to");
  assert.deepEqual(values, ["9", "order", "c", "7", "0", "/topic/r"]);
  assert.doesNotMatch(Object.keys(message.headers).join(), /JMS/);
});

test("amq-msg-type adds content-length, and never takes it away", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.subscribe("/topic/t");
  client.raw("SEND\ndestination:/topic/t\namq-msg-type:bytes\n\nm\0");
  client.raw("SEND\ndestination:/topic/t\namq-msg-type:text\ncontent-length:1\n\nm\0");
  client.raw("SEND\ndestination:/topic/t\namq-msg-type:text\n\nm\0");
  const lengths = (await client.messages(3)).map(({ headers }) => headers["content-length"]);
  assert.deepEqual(lengths, ["1", "1", undefined]);
});

test("a period with no delay is the delay, and the time to live starts after it", async (t) => {
  const { client, clock } = await standIn(t, ACTIVEMQ);
  const sentAt = clock.now();
  await client.subscribe("/queue/q");
  await client.send("/queue/q", "period", { AMQ_SCHEDULED_PERIOD: 5000, expires: sentAt + 2000 });
  await client.send("/queue/q", "delay", { AMQ_SCHEDULED_PERIOD: 60_000, AMQ_SCHEDULED_DELAY: 5001 });
  assert.deepEqual(texts(await allThatComes(client)), []);
  await clock.advance(6000);
  const messages = await client.messages(2);
  assert.deepEqual(texts(messages), ["period", "delay"]);
  assert.equal(messages[0].headers.expires, String(sentAt + 7000));
});

test("retained messages and the scheduler's topic are refused", async (t) => {
  const { server } = await standIn(t, ACTIVEMQ);
  const retained = { destination: "/topic/t", "ActiveMQ.Retain": "true" };
  assert.match(await refusal(server, "not supported", "SEND", retained), /topic-store/);
  const management = { destination: "/topic/ActiveMQ.Scheduler.Management" };
  assert.match(await refusal(server, "invalid destination", "SEND", management), /cancelled/);
});

test("topic:// is a part of a queue's name", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.send("topic://t", "kept");
  await client.subscribe("topic://t");
  assert.deepEqual(await bodies(client, 1), ["kept"]);
});

test("the misspelt subscription name neither makes nor removes a durable subscription", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ, { "client-id": "c" });
  const [durable, misspelt] = [{ "activemq.subscriptionName": "s" }, { "activemq.subcriptionName": "s" }];
  await client.subscribe("/topic/t", durable);
  await client.call("UNSUBSCRIBE", { id: "0", ...misspelt });
  await client.send("/topic/t", "collected");
  await client.subscribe("/topic/t", misspelt);
  await client.subscribe("/topic/t", { id: "1", ...durable });
  assert.equal((await client.message()).headers.subscription, "1");
});

test("on a queue, noLocal does not skip what an earlier connection of the client sent", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ, { "client-id": "c" });
  await client.subscribe("/queue/q", { "activemq.noLocal": "true" });
  await client.send("/queue/q", "own");
  assert.deepEqual(texts(await allThatComes(client)), []);
  await client.call("DISCONNECT");
  const again = await server.connect({ "client-id": "c" });
  await again.subscribe("/queue/q", { "activemq.noLocal": "true" });
  assert.deepEqual(await bodies(again, 1), ["own"]);
});

test("a SEND to a virtual topic's queue makes it collect, and only that queue's messages name the topic", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  const [queue, topic] = ["/queue/Consumer.A.VirtualTopic.t", "/topic/VirtualTopic.t"];
  await client.send(queue, "direct");
  await client.subscribe(topic, { ack: "client", "activemq.prefetchSize": 1 });
  await client.send(topic, "event");
  assert.equal((await client.message()).headers["original-destination"], undefined);
  await client.subscribe(queue, { id: "1" });
  const origins = (await client.messages(2)).map(({ headers }) => headers["original-destination"]);
  assert.deepEqual(origins, [undefined, topic]);
});

test("with no client-id, a durable subscription lasts as long as its connection", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  const durable = { "activemq.subscriptionName": "s" };
  const other = await server.connect();
  for (const each of [client, other]) {
    await each.subscribe("/topic/t", durable);
    await each.call("UNSUBSCRIBE", { id: "0" });
  }
  await client.send("/topic/t", "collected");
  await client.subscribe("/topic/t", durable);
  assert.deepEqual(await bodies(client, 1), ["collected"]);
  await client.call("UNSUBSCRIBE", { id: "0", ...durable });
  await other.call("DISCONNECT");
  await allThatComes(client);
  assert.equal(server.broker.declarations.countBindings("t"), 0);
});

test("a program's own name under /reply-queue/ is refused, and not dropped as a late reply", async (t) => {
  const { server } = await standIn(t, ACTIVEMQ);
  await refusal(server, "invalid destination", "SEND", { destination: "/reply-queue/mine" });
});

wireTest("a SEND to a virtual topic's queue reaches it on either back end", async ({ start, name }) => {
  const destination = `/queue/Consumer.A.VirtualTopic.${name}`;
  const server = await start(ACTIVEMQ);
  await (await server.connect()).send(destination, "direct", { AMQ_SCHEDULED_REPEAT: 0, AMQ_SCHEDULED_DELAY: 0 });
  const [message] = await server.broker.channels.browse("queues", destination.slice(7), {
    after: 0,
    limit: 9,
    maxBytes: 9999,
  });
  assert.deepEqual(
    [Buffer.from(message.body).toString(), message.tags.get("AMQ_SCHEDULED_REPEAT")],
    ["direct", undefined],
  );
});
