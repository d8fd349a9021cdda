import assert from "node:assert/strict";
import { test } from "node:test";
import { fileOf, policyFile, usersText } from "../access/support.ts";
import { eventually } from "../support/eventually.ts";
import { individual } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, allThatComes, assertEmpty, queueNames, RABBITMQ, refusal, standIn } from "./support.ts";

for (const own of ["/temp-queue/x", "/temp-topic/x"]) {
  wireTest(`${own} is one connection's own, and others reach it by its address`, async ({ start, name }) => {
    const server = await start({ temporaryQueues: true });
    const [responder, ...askers] = [await server.connect(), await server.connect(), await server.connect()];
    await responder.subscribe(`/queue/${name}`);
    await responder.subscribe("/topic/>", { id: "spy" });
    const addresses: string[] = [];
    for (const [index, asker] of askers.entries()) {
      await asker.subscribe(own);
      await asker.send(`/queue/${name}`, "", { "reply-to": own, other: "kept" });
      const { headers } = await responder.message();
      assert.match(`${headers["reply-to"]} ${headers.other}`, /^\/remote-temp-(queue|topic)\/\S{36,} kept$/);
      addresses.push(headers["reply-to"]);
      await responder.send(headers["reply-to"], `for ${index}`);
      const reply = await asker.message();
      assert.deepEqual([reply.text, reply.headers.destination], [`for ${index}`, own]);
    }
    assert.notEqual(addresses[0], addresses[1]);
    await refusal(server, "access denied", "SUBSCRIBE", { destination: addresses[0] });
    await askers[0].call("DISCONNECT");
    await responder.send(addresses[0], "too late");
    assert.equal(server.broker.counters.undeliverable, Number(own.includes("queue")));
    assert.deepEqual([responder.frames, askers[1].frames], [[], []]);
  });
}

wireTest("rabbitmq: a temporary reply-to subscribes its sender, once", async ({ start, name }) => {
  const server = await start(RABBITMQ);
  const [asker, responder] = [await server.connect(), await server.connect()];
  await responder.subscribe(`/queue/${name}`);
  for (const n of numbers(2)) {
    await asker.send(`/queue/${name}`, n, { "reply-to": "/temp-queue/r" });
    const address = (await responder.message()).headers["reply-to"];
    assert.match(address, /^\/reply-queue\//);
    await responder.send(address, n);
    const { text, headers } = await asker.message();
    assert.deepEqual([text, headers.subscription], [n, "/temp-queue/r"]);
  }
  await asker.subscribe("/temp-queue/r", { id: "mine" });
  assert.equal(server.sessions.open.get(asker.connected.headers.session)?.status().subscriptions, 1);
});

test("a temporary queue keeps what comes before its SUBSCRIBE, and goes with its connection", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  await sendAll(client, "/temp-queue/x", numbers(2));
  await client.subscribe("/temp-queue/x", individual);
  await client.nack((await client.messages(2))[0]);
  await eventually(async () => (await queueNames(server)).length === 2);
  client.destroy();
  await eventually(async () => (await queueNames(server)).length === 0);
});

test("the policy need not allow temporary addresses, and their number is limited", async (t) => {
  const files = {
    usersFile: fileOf(t, await usersText({ ann: "x" })),
    policyFile: policyFile(t, [{ ClientID: "bob", Channel: ".*", Queues: true, Read: true }]),
  };
  const server = await startTestServer(t, { ...ACTIVEMQ, ...files, maxSubscriptions: 2 });
  const client = await server.connect({ login: "ann", passcode: "x" });
  await client.subscribe("/temp-queue/a");
  await client.send("/temp-queue/a", "hello", { "reply-to": "/temp-queue/b" });
  await client.send((await client.message()).headers["reply-to"]);
  client.write("SEND", { destination: "/temp-queue/c" });
  assert.match((await client.error("limit exceeded")).text, /2 temporary queues/);
});

test("an auto-delete queue goes with its last consumer, and a later SEND begins a new one", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  for (const id of ["a", "b"]) await client.subscribe("/queue/q", { id, "auto-delete": "true", ...individual });
  await client.send("/queue/q", "old");
  const givesBack = { "stompgate-drain": "false" };
  await client.call("UNSUBSCRIBE", { id: (await client.message()).headers.subscription, ...givesBack });
  client.write("UNSUBSCRIBE", { id: (await client.message()).headers.subscription });
  await client.send("/queue/q", "new");
  await client.subscribe("/queue/q");
  assert.equal((await client.message()).text, "new");
  assert.equal(server.broker.declarations.of("q"), undefined);
});

test("rabbitmq: an exclusive queue goes with its connection, and one with x-expires when it is unused", async (t) => {
  const { server, client, clock } = await standIn(t, RABBITMQ);
  await client.subscribe("/queue/mine", { id: "1", exclusive: "true", ...individual });
  await client.subscribe("/queue/brief", { id: "2", "x-expires": 5000, ...individual });
  for (const queue of ["mine", "brief"]) await client.send(`/queue/${queue}`);
  clock.advance(6000);
  await client.call("DISCONNECT");
  await eventually(async () => (await queueNames(server)).join() === "brief");
  clock.advance(4999);
  assert.ok(server.broker.declarations.of("brief"));
  clock.advance(1);
  await assertEmpty(server, "/queue/brief");
});

test("rabbitmq: a topic subscription that acknowledges has prefetch and NACK, and leaves nothing", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  await client.subscribe("/topic/a.#", { ...individual, "prefetch-count": 2 });
  await sendAll(client, "/topic/a.b", numbers(5));
  const first = await allThatComes(client);
  assert.deepEqual(texts(first), ["1", "2"]);
  await client.nack(first[0]);
  const { text, headers } = await client.message();
  assert.deepEqual([text, headers.redelivered, headers.destination], ["1", "true", "/topic/a.b"]);
  await client.call("UNSUBSCRIBE", { id: "0" });
  await eventually(async () => (await queueNames(server)).length === 0);
});

test("rabbitmq: an auto-delete queue that a sender made keeps its messages across a restart", async (t) => {
  const settings = { ...RABBITMQ, dataDir: temporaryFolder(t) };
  const first = await startTestServer(t, settings);
  await (await first.connect()).send("/queue/q", "safe", { "auto-delete": "true" });
  await first.close();
  const server = await startTestServer(t, settings);
  const client = await server.connect();
  await client.subscribe("/queue/q", { "auto-delete": "true" });
  assert.equal((await client.message()).text, "safe");
  await client.call("DISCONNECT");
  await eventually(async () => (await queueNames(server)).length === 0);
});
