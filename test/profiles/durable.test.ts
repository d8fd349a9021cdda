import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { type TestContext, test } from "node:test";
import { EVERY_PATTERN, fileOf, policyFile, usersText } from "../access/support.ts";
import { eventually } from "../support/eventually.ts";
import { deathOf, individual, queuesFileOf } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";
import { ACTIVEMQ, ARTEMIS, allThatComes, bodies, queueNames, RABBITMQ, refusal, standIn } from "./support.ts";

const me = { "client-id": "me" };
const named = { "activemq.subscriptionName": "s" };
const durable = { durable: "true", "auto-delete": "false" };
const FORMS = [
  [ACTIVEMQ, named],
  [ARTEMIS, { "durable-subscription-name": "s" }],
  [RABBITMQ, durable],
  [RABBITMQ, { ...durable, "x-queue-name": "s" }],
  [{ durableSubscriptions: true, echoDestination: true }, named],
] as const;

for (const [settings, headers] of FORMS) {
  const title = `${Object.values(settings)[0]}, ${Object.keys(headers).join(" and ")}`;
  test(`${title}: collects while away and across a restart, until an UNSUBSCRIBE removes it`, async (t) => {
    const dataDir = temporaryFolder(t);
    const first = await startTestServer(t, { ...settings, dataDir });
    const early = await first.connect(me);
    await early.send("/topic/a.1", "too early");
    await early.subscribe("/topic/a.*", headers);
    await early.call("UNSUBSCRIBE", { id: "0" });
    await early.send("/topic/a.1", "one", { own: "x" });
    await first.close();

    const server = await startTestServer(t, { ...settings, dataDir });
    const client = await server.connect(me);
    await client.send("/topic/a.2", "two");
    await client.send("/topic/b.2", "another topic");
    await client.subscribe("/topic/a.*", { ...headers, ...individual });
    const seen = (await allThatComes(client)).map(({ text, headers }) => [text, headers.destination, headers.own]);
    assert.deepEqual(seen, [
      ["one", "/topic/a.1", "x"],
      ["two", "/topic/a.2", undefined],
    ]);
    await client.call("UNSUBSCRIBE", { id: "0", ...headers });
    await client.send("/topic/a.3", "after the end");
    await eventually(async () => (await queueNames(server)).length === 0);
    await client.subscribe("/topic/a.*", headers);
    await client.send("/topic/a.4", "afresh");
    assert.deepEqual(texts(await allThatComes(client)), ["afresh"]);
  });

  test(`${title}: can be removed with no subscription open`, async (t) => {
    const { server, client } = await standIn(t, settings, me);
    await client.subscribe("/topic/a", headers);
    await client.call("DISCONNECT");
    await (await server.connect(me)).call("UNSUBSCRIBE", { id: "0", destination: "/topic/a", ...headers });
    assert.equal(server.broker.declarations.countBindings("a"), 0);
  });
}

test("a durable subscription gets retries and dead letters, beside others and a plain subscriber", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: ">", maxDeliveries: 2 }]);
  const { server, client } = await standIn(t, { ...RABBITMQ, queuesFile, selectors: true });
  const other = await server.connect();
  await other.subscribe("/topic/a", { id: "plain" });
  await other.subscribe("/topic/a", { id: "choosy", selector: "n = 2", ...durable });
  await client.subscribe("/topic/a", { ...durable, "x-queue-name": "work", ...individual });
  await client.send("/topic/a", "1", { n: 1 });
  for (const _ of [1, 2]) await client.nack(await client.message());
  await client.subscribe("/queue/dlq/work", { id: "dead" });
  assert.equal(deathOf(await client.message()).cause, "deliveries");
  await client.send("/topic/a", "2", { n: 2 });
  const seen = (await allThatComes(other)).map(({ text, headers }) => `${headers.subscription} ${text}`);
  assert.deepEqual(seen.sort(), ["choosy 2", "plain 1", "plain 2"]);
});

test("activemq: the name goes with the client-id, and another topic or selector starts it afresh", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ, me);
  await refusal(
    server,
    "invalid subscription",
    "SUBSCRIBE",
    { destination: "/topic/a", ...named },
    { "client-id": "x".repeat(800) },
  );
  await client.subscribe("/topic/a", named);
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.send("/topic/a", "old");
  const other = await server.connect({ "client-id": "other" });
  await other.subscribe("/topic/a", named);
  await client.subscribe("/topic/b", named);
  await client.send("/topic/a,/topic/b", "new");
  for (const each of [client, other]) assert.deepEqual(texts(await allThatComes(each)), ["new"]);
});

test("subscribers with one x-queue-name share the work, and it goes with the last", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  const workers = [await server.connect(), await server.connect()];
  for (const worker of workers) await worker.subscribe("/topic/a", { "x-queue-name": "shared" });
  await sendAll(client, "/topic/a", numbers(10));
  const shares = [await bodies(workers[0], 5), await bodies(workers[1], 5)];
  assert.deepEqual(shares.flat().sort(), numbers(10).sort());
  await workers[0].call("DISCONNECT");
  assert.deepEqual(await queueNames(server), ["shared"]);
  await workers[1].call("DISCONNECT");
  await client.send("/topic/a", "to nobody");
  await eventually(async () => (await queueNames(server)).length === 0);
});

test("a virtual topic's queues each collect it, until the queue is deleted", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  const [a, b] = ["/queue/Consumer.A.VirtualTopic.T", "/queue/Consumer.B.VirtualTopic.>"];
  for (const id of [a, b]) await client.subscribe(id, { id }).then(() => client.call("UNSUBSCRIBE", { id }));
  await client.send("/topic/VirtualTopic.T", "1");
  await client.send("/topic/VirtualTopic.U", "2");
  for (const id of [a, b]) await client.subscribe(id, { id });
  const seen = (await allThatComes(client)).map(
    ({ text, headers }) => `${headers.destination} ${text} ${headers["original-destination"]}`,
  );
  const [one, two] = ["1 /topic/VirtualTopic.T", "2 /topic/VirtualTopic.U"];
  assert.deepEqual(seen.sort(), [`${a} ${one}`, `${b} ${one}`, `${b} ${two}`]);
  await server.broker.channels.delete("queues", "Consumer.A.VirtualTopic.T");
  assert.match((await client.error("invalid subscription")).text, /has been removed/);
  assert.equal(server.broker.declarations.countBindings("VirtualTopic.T"), 1);
});

test("a full bound queue dead-letters its oldest, if its rule says so", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "s", maxLength: 2, onOverflow: "dead-letter" }]);
  const { client } = await standIn(t, { ...RABBITMQ, queuesFile });
  await client.subscribe("/topic/a", { ...durable, "x-queue-name": "s" });
  await client.call("UNSUBSCRIBE", { id: "0" });
  for (const n of numbers(3)) await client.send("/topic/a", n);
  await client.subscribe("/queue/dlq/s");
  assert.equal((await client.message()).text, "1");
  await client.subscribe("/amq/queue/s", { id: "1" });
  const kept = await client.messages(2);
  assert.deepEqual([...texts(kept), kept[0].headers.destination], ["2", "3", "/topic/a"]);
});

test("what waits in a durable subscription expires and is ranked as its sender asked", async (t) => {
  const { client, clock } = await standIn(t, RABBITMQ);
  await client.subscribe("/topic/a", { ...durable, "x-max-priority": 10 });
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.send("/topic/a", "brief", { expiration: 1000 });
  await client.send("/topic/a", "plain");
  await client.send("/topic/a", "urgent", { priority: 200 });
  clock.advance(1001);
  await client.subscribe("/topic/a", durable);
  assert.deepEqual(texts(await allThatComes(client)), ["urgent", "plain"]);
});

const users = await usersText({ ann: "x", bob: "x" });
const login = (name: string) => ({ login: name, passcode: "x", ...me });
const EVERYTHING = { ClientID: ".*", Channel: ".*", ...EVERY_PATTERN, Read: true, Write: true };

async function withUsers(t: TestContext, rules: object[], settings: object = RABBITMQ) {
  const files = { usersFile: fileOf(t, users), policyFile: policyFile(t, rules) };
  const server = await startTestServer(t, { ...settings, ...files });
  return { server, files, ann: await server.connect(login("ann")), bob: await server.connect(login("bob")) };
}

test("one identity cannot take over, read or remove another's durable subscription", async (t) => {
  const { server, ann, bob } = await withUsers(t, [EVERYTHING], { looseNames: true });
  const forms = [named, durable];
  for (const headers of forms)
    await ann.subscribe("/topic/a", headers).then(() => ann.call("UNSUBSCRIBE", { id: "0" }));
  await ann.send("/topic/a", "secret");
  const denied = (command: string, headers: Record<string, string>) =>
    refusal(server, "access denied", command, headers, login("bob"));
  for (const queue of await queueNames(server))
    for (const destination of [`/queue/${queue}`, `/queue/dlq/${queue}`]) await denied("SUBSCRIBE", { destination });
  for (const headers of forms) {
    await bob.subscribe("/topic/a", headers);
    assert.deepEqual(await allThatComes(bob), []);
    await bob.call("UNSUBSCRIBE", { id: "0", ...headers });
  }
  for (const headers of forms) {
    await ann.subscribe("/topic/a", headers);
    assert.equal((await ann.message()).text, "secret");
    await ann.call("UNSUBSCRIBE", { id: "0" });
  }
});

test("a queue that a client has named and bound stays readable by all whom the policy allows", async (t) => {
  const { ann, bob } = await withUsers(t, [EVERYTHING]);
  await ann.subscribe("/topic/a", { ...durable, "x-queue-name": "shared" });
  await ann.call("DISCONNECT");
  await bob.send("/topic/a", "for anyone");
  await bob.subscribe("/queue/shared");
  assert.equal((await bob.message()).text, "for anyone");
});

test("the policy in force holds for what a durable subscription collects", async (t) => {
  const rules = (readable: string) => [
    { ...EVERYTHING, ClientID: "ann" },
    { ClientID: "bob", Channel: readable, Events: true, Read: true },
  ];
  const { server, files, ann, bob } = await withUsers(t, rules("a\\.1"));
  await refusal(server, "access denied", "SUBSCRIBE", { destination: "/topic/a.2", ...durable }, login("bob"));
  await refusal(server, "access denied", "SUBSCRIBE", { destination: "/topic/a.1", "x-queue-name": "q" }, login("bob"));
  await bob.subscribe("/topic/a.#", durable);
  await bob.call("UNSUBSCRIBE", { id: "0" });
  for (const n of [1, 2]) await ann.send(`/topic/a.${n}`, `before ${n}`);
  writeFileSync(files.policyFile, JSON.stringify(rules("a\\.2")));
  await server.reload();
  for (const n of [1, 2]) await ann.send(`/topic/a.${n}`, `after ${n}`);
  await bob.subscribe("/topic/a.#", durable);
  assert.deepEqual(await bodies(bob, 2), ["before 1", "after 2"]);
});

for (const [destination, before, after] of [
  ["/topic/a::b", "/topic/a", "/topic/a::b"],
  ["/topic/a.#", "/topic/a.b", "/topic/a.#"],
]) {
  test(`activemq: a durable subscription to ${destination} keeps what it collected under Artemis's reading`, async (t) => {
    const dataDir = temporaryFolder(t);
    const first = await startTestServer(t, { ...ARTEMIS, dataDir });
    const early = await first.connect(me);
    await early.subscribe(destination.replace("::b", ""), named);
    await early.call("UNSUBSCRIBE", { id: "0" });
    await early.send(before, "collected");
    await first.close();

    const client = await (await startTestServer(t, { ...ACTIVEMQ, dataDir })).connect(me);
    await client.subscribe(destination, named);
    await client.send(before, "another topic");
    await client.send(after, "new");
    assert.deepEqual(texts(await allThatComes(client)), ["collected", "new"]);
  });
}
