// Habits of RabbitMQ's, each of which has been seen on the real broker.
import assert from "node:assert/strict";
import { test } from "node:test";
import { fileOf, usersText } from "../access/support.ts";
import { individual, queuesFileOf } from "../support/queues.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";
import { allThatComes, assertEmpty, bodies, RABBITMQ, refusal, standIn } from "./support.ts";

const to = (queue: string) => ({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue });
const ONE = { ...individual, "prefetch-count": 1 };

test("x-max-length counts only the messages that wait", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  await client.subscribe("/queue/q", { ...individual, "prefetch-count": 3, "x-max-length": 1 });
  await client.call("BEGIN", { transaction: "t" });
  for (const body of numbers(6)) client.write("SEND", { destination: "/queue/q", transaction: "t" }, body);
  await client.call("COMMIT", { transaction: "t" });
  const held = await client.messages(3);
  await client.send("/queue/q", "7");
  for (const message of held) await client.ack(message);
  assert.deepEqual(texts([...held, ...(await allThatComes(client))]), ["1", "2", "3", "7"]);
});

test("an operator's maxLength still counts what consumers hold", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "q", maxLength: 2, onOverflow: "discard" }]);
  const { client } = await standIn(t, { ...RABBITMQ, queuesFile });
  await client.subscribe("/queue/q", { ...individual, "x-max-length": 1 });
  for (const body of numbers(4)) await client.send("/queue/q", body);
  assert.deepEqual(texts(await allThatComes(client)), ["1"]);
});

for (const [type, left] of Object.entries({ classic: ["3"], quorum: numbers(3) })) {
  test(`what is given back to a full ${type} queue that has another consumer`, async (t) => {
    const { server, client } = await standIn(t, RABBITMQ);
    const other = await server.connect();
    await other.subscribe("/queue/q", { ...individual, "x-max-length": 1, "x-queue-type": type });
    await sendAll(client, "/queue/q", numbers(3));
    await other.messages(3);
    await client.subscribe("/queue/q");
    await other.call("DISCONNECT");
    assert.deepEqual(texts(await allThatComes(client)), left);
  });
}

test("the shorter of x-message-ttl and expiration holds", async (t) => {
  const { server, client, clock } = await standIn(t, RABBITMQ);
  await client.send("/queue/a", "", { "x-message-ttl": 100, expiration: 9000 });
  await client.send("/queue/b", "", { "x-message-ttl": 9000, expiration: 100 });
  clock.advance(100);
  for (const queue of ["a", "b"]) await assertEmpty(server, `/queue/${queue}`);
});

test("in a transaction, expiration counts from the COMMIT", async (t) => {
  const { client, clock } = await standIn(t, RABBITMQ);
  await client.call("BEGIN", { transaction: "t" });
  for (const expiration of [100, 200])
    client.write("SEND", { destination: "/queue/q", transaction: "t", expiration }, `${expiration}`);
  await client.sync();
  clock.advance(500);
  await client.call("COMMIT", { transaction: "t" });
  clock.advance(100);
  await client.subscribe("/queue/q");
  assert.deepEqual(texts(await allThatComes(client)), ["200"]);
});

test("a new connection's declaration keeps a queue from expiring", async (t) => {
  const { server, client, clock } = await standIn(t, RABBITMQ);
  for (const body of numbers(3)) {
    await (await server.connect()).send("/queue/q", body, { "x-expires": 1000 });
    clock.advance(600);
  }
  await client.subscribe("/queue/q");
  assert.deepEqual(texts(await allThatComes(client)), numbers(3));
});

test("only a connection's first frame declares a queue, and a SEND to a topic declares nothing", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  await client.send("/queue/q", "1", to("dead"));
  await client.send("/queue/q", "2", { ...to("elsewhere"), "x-max-length": 1 });
  await client.send("/topic/t", "", { "x-queue-type": "stream" });
  await client.subscribe("/queue/q", { "x-max-length": 1 });
  assert.deepEqual(await bodies(client, 2), numbers(2));
  assert.equal(server.broker.queueRules.of("q").deadLetterChannel, "dead");
});

test("a SEND can make a queue auto-delete or exclusive, and persistent:false does not", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  for (const name of ["auto-delete", "exclusive"]) await client.send(`/queue/${name}`, name, { [name]: "true" });
  await client.send("/queue/q", "", { persistent: "false", durable: "false" });
  const lifetimes = ["auto-delete", "exclusive", "q"].map((queue) => server.broker.declarations.of(queue)?.lifetime);
  assert.deepEqual(lifetimes, ["consumers", "connection", undefined]);
  const reader = await server.connect();
  await reader.subscribe("/queue/auto-delete", { "auto-delete": "true" });
  assert.deepEqual(await bodies(reader, 1), ["auto-delete"]);
});

test("prefetch-count holds for the connection's later subscriptions", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  for (const queue of ["a", "b"]) await sendAll(client, `/queue/${queue}`, numbers(3));
  await client.subscribe("/queue/first", { id: "first", "prefetch-count": 1 });
  await client.subscribe("/queue/a", { id: "a", ...individual });
  assert.equal((await allThatComes(client)).length, 1);
  await client.subscribe("/queue/b", { id: "b", ...individual, "prefetch-count": 0 });
  assert.equal((await allThatComes(client)).length, 3);
});

test("after UNSUBSCRIBE, deliveries stay with the connection, which may still answer them", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  await sendAll(client, "/queue/q", numbers(2));
  await client.subscribe("/queue/q", { id: "s", ...individual });
  const [first] = await client.messages(2);
  await client.call("UNSUBSCRIBE", { id: "s" });
  const other = await server.connect();
  await other.subscribe("/queue/q");
  assert.deepEqual(await allThatComes(other), []);
  await client.ack(first);
  await client.call("DISCONNECT");
  assert.deepEqual(texts(await allThatComes(other)), ["2"]);
});

test("a NACK returns a message to its old place", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  await sendAll(client, "/queue/q", numbers(3));
  await client.subscribe("/queue/q", { id: "s", ...individual, "prefetch-count": 2 });
  const held = await client.messages(2);
  await client.call("UNSUBSCRIBE", { id: "s" });
  for (const message of held.reverse()) await client.nack(message);
  await client.subscribe("/queue/q");
  assert.deepEqual(await bodies(client, 3), numbers(3));
});

test("a reply-to with no prefix names an ordinary queue, by /reply-queue/", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  await client.subscribe("/queue/q", { id: "q" });
  await client.send("/queue/q", "", { "reply-to": "answers" });
  const address = (await client.message()).headers["reply-to"];
  assert.equal(address, "/reply-queue/answers");
  await client.send(address, "answer");
  await client.subscribe("/queue/answers");
  assert.deepEqual(await bodies(client, 1), ["answer"]);
});

test("the headers exchanges ignore the key", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  for (const id of ["amq.headers", "amq.match"]) {
    await client.subscribe(`/exchange/${id}/a`, { id });
    await client.send(`/exchange/${id}/b`, id);
    assert.deepEqual(await bodies(client, 1), [id]);
  }
});

test("a dead letter tells of its first and last deaths, has no expiration, and keeps its priority", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  await client.send("/queue/last", "ordinary", { "x-max-priority": 9, priority: 6 });
  await client.subscribe("/exchange/amq.direct/k", {
    id: "k",
    ...ONE,
    ...to("middle"),
    "x-queue-name": "work",
    "x-max-priority": 9,
  });
  await client.subscribe("/queue/middle", { id: "middle", ...ONE, ...to("last") });
  await client.send("/exchange/amq.direct/k", "dead", { expiration: 9000, priority: 7, "x-last-death-queue": "old" });
  for (const _ of numbers(2)) await client.nack(await client.message(), { requeue: "false" });
  const reader = await server.connect();
  await reader.subscribe("/queue/last");
  const { text, headers, lines } = await reader.message();
  assert.deepEqual([text, headers.destination, headers.expiration], ["dead", "/queue/last", undefined]);
  assert.deepEqual(
    lines.filter((line) => line.includes("-death-")),
    [
      "x-first-death-queue:work",
      "x-first-death-reason:rejected",
      "x-first-death-exchange:amq.direct",
      "x-last-death-queue:middle",
      "x-last-death-reason:rejected",
      "x-last-death-exchange:",
    ],
  );
});

test("a dead letter that its exchange would give to nobody waits in dlq.", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  await client.subscribe("/queue/q", { id: "q", ...ONE, ...to("k"), "x-dead-letter-exchange": "amq.topic" });
  await client.send("/queue/q", "dead");
  await client.nack(await client.message(), { requeue: "false" });
  await client.subscribe("/queue/dlq/q");
  assert.deepEqual(await bodies(client, 1), ["dead"]);
});

test("a quorum queue has two priorities, and a delivery limit if it has somewhere to send the message", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  for (const priority of [0, 4, 5, 9])
    await client.send("/queue/q", `${priority}`, { "x-queue-type": "quorum", priority });
  await client.subscribe("/queue/q");
  assert.deepEqual(await bodies(client, 4), ["5", "9", "0", "4"]);
  await client.send("/queue/limited", "", { "x-queue-type": "quorum", ...to("dead") });
  assert.deepEqual(
    ["q", "limited"].map((queue) => server.broker.queueRules.of(queue).maxDeliveries),
    [1024, 21],
  );
});

test("user-id must be the sender's login", async (t) => {
  const ann = { login: "ann", passcode: "x" };
  const { server, client } = await standIn(
    t,
    { ...RABBITMQ, usersFile: fileOf(t, await usersText({ ann: "x" })) },
    ann,
  );
  await client.send("/queue/q", "", { "user-id": "ann" });
  await refusal(server, "invalid header", "SEND", { destination: "/queue/q", "user-id": "bob" }, ann);
});

test("activemq.selector is passed over", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  await client.subscribe("/queue/q", { "activemq.selector": "a = 1" });
  await client.send("/queue/q", "any");
  assert.deepEqual(await bodies(client, 1), ["any"]);
});

test("UNSUBSCRIBE with durable:true keeps an exchange's queue, until it is sent again with the destination", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  const durable = { id: "s", destination: "/exchange/amq.topic/k", durable: "true", "auto-delete": "false" };
  await client.call("SUBSCRIBE", durable);
  for (const bindings of [1, 0]) {
    await client.call("UNSUBSCRIBE", durable);
    assert.equal(server.broker.declarations.countBindings("k"), bindings);
  }
});

test("a full queue's dead letter does not go back into it, to push out a newer message", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  const worker = await server.connect();
  await worker.subscribe("/queue/q", { ...individual, ...to("q"), "x-max-length": 1 });
  await sendAll(client, "/queue/q", numbers(2));
  await worker.messages(2);
  await worker.call("DISCONNECT");
  for (const id of ["/queue/q", "/queue/dlq/q"]) await client.subscribe(id, { id });
  const got = (await client.messages(2)).map(({ text, headers }) => `${text} ${headers.subscription}`);
  assert.deepEqual(got.sort(), ["1 /queue/dlq/q", "2 /queue/q"]);
});

test("a burst of dead letters reaches a short queue's working consumer", async (t) => {
  const { client, clock } = await standIn(t, RABBITMQ);
  await client.subscribe("/queue/short", { "x-max-length": 1 });
  await client.send("/queue/short", "0");
  for (const body of numbers(3)) await client.send("/queue/q", body, { ...to("short"), "x-message-ttl": 100 });
  clock.advance(2000);
  assert.deepEqual(await bodies(client, 4), numbers(4, 0));
});
