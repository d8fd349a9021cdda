import assert from "node:assert/strict";
import { test } from "node:test";
import { individual } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";
import { ARTEMIS, allThatComes, bodies, queueNames, refusal, standIn } from "./support.ts";

const ANYCAST = { "subscription-type": "ANYCAST" };

wireTest(
  "a MULTICAST subscriber gets a plain SEND, which a gateway refuses unless it has a default pattern",
  async ({ start, name, embedded }) => {
    if (!embedded)
      assert.match(
        await refusal(await start(ARTEMIS), "not supported", "SEND", { destination: name }),
        /DEFAULT_PATTERN/,
      );
    const client = await (await start(embedded ? ARTEMIS : { ...ARTEMIS, defaultPattern: "events" })).connect();
    await client.subscribe(name, { "subscription-type": "MULTICAST" });
    await client.subscribe(name, { id: "plain" });
    await client.send(name, "to both");
    assert.deepEqual(await bodies(client, 2), ["to both", "to both"]);
  },
);

test("an address stays ANYCAST while its queue is empty and unused, also across a restart", async (t) => {
  const dataDir = temporaryFolder(t);
  const first = await startTestServer(t, { ...ARTEMIS, dataDir });
  const early = await first.connect();
  await early.send("jobs", "to nobody");
  await early.subscribe("jobs", ANYCAST);
  await first.close();

  const client = await (await startTestServer(t, { ...ARTEMIS, dataDir })).connect();
  await sendAll(client, "jobs", numbers(4));
  for (const id of ["a", "b"]) await client.subscribe("jobs", { id });
  assert.deepEqual(texts(await allThatComes(client)), numbers(4));
});

test("a name that was a topic becomes a queue when one is made in any way, and a topic again when that is deleted", async (t) => {
  const { server, client } = await standIn(t, ARTEMIS);
  const depth = async () =>
    (await server.broker.channels.list({ pattern: "queues", name: "a", offset: 0, limit: 1 })).channels[0]?.depth;
  await client.send("a");
  await server.broker.channels.create("queues", "a");
  await client.send("a");
  assert.equal(await depth(), 1);
  await server.broker.channels.delete("queues", "a");
  await client.send("a");
  assert.equal(await depth(), undefined);
});

for (const type of ["ANYCAST", "MULTICAST"]) {
  test(`${type}: a SEND to address::queue reaches that queue alone`, async (t) => {
    const { client } = await standIn(t, ARTEMIS);
    for (const id of ["mail", "billing"]) await client.subscribe(`app::${id}`, { id, "subscription-type": type });
    await sendAll(client, "app::mail", numbers(4));
    const seen = async () => (await allThatComes(client)).map(({ headers }) => headers.subscription).sort();
    assert.deepEqual(await seen(), Array(4).fill("mail"));
    await sendAll(client, "app", numbers(2));
    assert.deepEqual(await seen(), type === "ANYCAST" ? ["billing", "mail"] : ["billing", "billing", "mail", "mail"]);
  });
}

test("what was stored under another profile is found again", async (t) => {
  const dataDir = temporaryFolder(t);
  const me = { "client-id": "me" };
  const durable = { "durable-subscription-name": "s" };
  const first = await startTestServer(t, { dataDir, selectors: true });
  const early = await first.connect(me);
  await early.subscribe("/topic/both", { ...durable, selector: "kind = 'red'" });
  await early.subscribe("/topic/news", { id: "1", durable: "true", "auto-delete": "false", "x-queue-name": "mail" });
  for (const id of ["0", "1"]) await early.call("UNSUBSCRIBE", { id });
  for (const destination of ["/queue/jobs", "/queue/both", "/topic/both", "/topic/news"])
    await early.send(destination, destination, { kind: "red" });
  await first.close();

  const client = await (await startTestServer(t, { ...ARTEMIS, dataDir })).connect(me);
  const found = async (destination: string, headers = {}) => {
    await client.subscribe(destination, { id: destination + Object.keys(headers), ...headers });
    return texts(await allThatComes(client));
  };
  assert.deepEqual(await found("jobs"), ["/queue/jobs"]);
  assert.deepEqual(await found("both", { ...durable, selector: "kind = 'red'" }), ["/topic/both"]);
  assert.deepEqual(await found("both"), ["/queue/both"]);
  assert.deepEqual(await found("news::mail"), ["/topic/news"]);
});

test("the window counts bytes, and a NACK's message is in DLQ", async (t) => {
  const { client } = await standIn(t, ARTEMIS);
  for (const [size, expected] of [
    [undefined, 3],
    [0, 1],
    [-1, 5],
  ] as const) {
    const destination = `/queue/q${size}`;
    await sendAll(client, destination, Array(5).fill("x".repeat(4000)));
    await client.subscribe(destination, {
      id: destination,
      ...individual,
      ...(size !== undefined && { "consumer-window-size": size }),
    });
    const held = await allThatComes(client);
    assert.equal(held.length, expected);
    await client.nack(held[0]);
    assert.equal((await allThatComes(client)).length, Number(expected < 5));
  }
  await client.subscribe("DLQ", { selector: "AMQPriority = 4" });
  const origins = (await client.messages(3)).map(
    ({ headers }) => `${headers.destination} ${headers._AMQ_ORIG_ADDRESS}`,
  );
  assert.deepEqual(origins.sort(), ["DLQ q-1", "DLQ q0", "DLQ qundefined"]);
});

test("a MESSAGE has Artemis's headers for a group, a delay and persistence, and a length except in STOMP 1.0", async (t) => {
  const { server, clock, client } = await standIn(t, ARTEMIS);
  const old = await server.connect({ "accept-version": "1.0" });
  for (const each of [client, old]) await each.subscribe("/topic/a");
  const due = String(clock.now() - 1);
  const timing = { AMQ_SCHEDULED_TIME: due, AMQ_SCHEDULED_DELAY: 60_000 };
  client.write(
    "SEND",
    { destination: "/topic/a", JMSXGroupID: "g", JMSType: "t", persistent: "True", ...timing },
    "text",
  );
  const [{ headers }] = await client.messages(1);
  const names = ["JMSXGroupID", "_AMQ_GROUP_ID", "type", "persistent", "_AMQ_SCHED_DELIVERY", "content-length"];
  assert.deepEqual(
    names.map((name) => headers[name]),
    [undefined, "g", "t", "true", due, "4"],
  );
  assert.equal((await old.messages(1))[0].headers["content-length"], undefined);
});

test("a topic takes a duplicate id once, and an aborted SEND does not use the id up", async (t) => {
  const { client } = await standIn(t, ARTEMIS, { "client-id": "me" });
  await client.subscribe("a", { id: "live" });
  await client.subscribe("a", { id: "kept", "durable-subscription-name": "s" });
  await client.call("BEGIN", { transaction: "t" });
  await client.send("a", "aborted", { _AMQ_DUPL_ID: "1", transaction: "t" });
  await client.call("ABORT", { transaction: "t" });
  for (const body of ["first", "repeat"]) client.write("SEND", { destination: "a", _AMQ_DUPL_ID: "1" }, body);
  await client.send("a", "other", { _AMQ_DUPL_ID: "2" });
  assert.deepEqual(texts(await allThatComes(client)).sort(), ["first", "first", "other", "other"]);
});

test("address::client-id.name is that client's durable subscription, whichever comes first", async (t) => {
  const { server, client } = await standIn(t, ARTEMIS, { "client-id": "me.too" });
  const other = await server.connect();
  const ways = [
    () => client.subscribe("a", { id: "0", "durable-subscription-name": "s" }).then(() => client),
    () => other.subscribe("a::me.too.s", { id: "0" }).then(() => other),
  ];
  for (const [make, read] of [ways, ways.toReversed()]) {
    await (await make()).call("UNSUBSCRIBE", { id: "0" });
    await other.send("a", "kept");
    if (make === ways[0]) await refusal(server, "invalid destination", "SEND", { destination: "a::me.too.s" });
    const reader = await read();
    assert.deepEqual(texts(await allThatComes(reader)), ["kept"]);
    const removal = { "durable-subscription-name": "s" };
    await refusal(server, "invalid subscription", "UNSUBSCRIBE", removal, { "client-id": "me.too" });
    await reader.call("UNSUBSCRIBE", { id: "0" });
    await client.call("UNSUBSCRIBE", { "durable-subscription-name": "s" });
    assert.deepEqual(await queueNames(server), []);
  }
});

test("a selector on a MULTICAST address::queue is passed over, and takes nothing from the other readers", async (t) => {
  const { client } = await standIn(t, ARTEMIS);
  await client.subscribe("a::q", { id: "all" });
  await client.subscribe("a::q", { id: "red", selector: "kind = 'red'" });
  await sendAll(client, "a", numbers(4));
  assert.deepEqual(texts(await allThatComes(client)).sort(), numbers(4));
});

test("a SEND to an ANYCAST address::queue makes the address ANYCAST", async (t) => {
  const { client } = await standIn(t, ARTEMIS);
  for (const destination of ["/queue/a::q", "a"]) await client.send(destination, destination);
  await client.subscribe("a::q");
  assert.deepEqual(texts(await allThatComes(client)).sort(), ["/queue/a::q", "a"]);
});

test("no-local skips one connection's messages, and not those of its client-id", async (t) => {
  const { server, client } = await standIn(t, ARTEMIS, { "client-id": "me" });
  const twin = await server.connect({ "client-id": "me" });
  for (const each of [client, twin]) await each.subscribe("a", { "no-local": "true" });
  await client.send("a", "own");
  await twin.send("a", "twin's");
  assert.deepEqual(texts(await allThatComes(client)), ["twin's"]);
});

test("an expired message says where it was, and no longer has its expiry or routing type", async (t) => {
  const { clock, client } = await standIn(t, ARTEMIS);
  await client.subscribe("ExpiryQueue");
  await client.subscribe("/queue/a", { id: "a" });
  await client.send("/queue/a", "late", { expires: 1 });
  const [{ headers }] = await client.messages(1);
  const names = ["expires", "destination-type", "_AMQ_ORIG_QUEUE", "_AMQ_ORIG_ROUTING_TYPE", "_AMQ_ACTUAL_EXPIRY"];
  assert.deepEqual(
    names.map((name) => headers[name]),
    ["0", undefined, "a", "1", String(clock.now())],
  );
});

test("an UNSUBSCRIBE may name a durable subscription that its client cannot have", async (t) => {
  const { client } = await standIn(t, ARTEMIS);
  await client.subscribe("/queue/a", { id: "a" });
  await client.call("UNSUBSCRIBE", { id: "a", "durable-subscription-name": "s" });
});

test("ANYCAST wildcards, the management addresses and _AMQ_ROUTING_TYPE are refused", async (t) => {
  const { server, client } = await standIn(t, ARTEMIS);
  for (const headers of [{ destination: "/queue/a.*" }, { destination: "a.#", ...ANYCAST }])
    assert.match(await refusal(server, "invalid destination", "SUBSCRIBE", headers), /each queue/);
  await refusal(server, "invalid destination", "SEND", { destination: "activemq.management" });
  await refusal(server, "not supported", "SEND", { destination: "a", _AMQ_ROUTING_TYPE: 1 });
  await client.subscribe("/queue/dlq/#");
});

test("a closed connection counts toward the delivery limit, and an UNSUBSCRIBE does not", async (t) => {
  const { server, client } = await standIn(t, { ...ARTEMIS, maxDeliveries: 2 });
  await client.subscribe("DLQ");
  await client.send("/queue/a", "peeked");
  for (const command of ["UNSUBSCRIBE", "UNSUBSCRIBE", "UNSUBSCRIBE", "DISCONNECT", "DISCONNECT"]) {
    const worker = await server.connect();
    await worker.subscribe("/queue/a", { id: "0", ...individual });
    assert.deepEqual(await bodies(worker, 1), ["peeked"]);
    await worker.call(command, { id: "0" });
  }
  assert.deepEqual(await bodies(client, 1), ["peeked"]);
});

test("a plain SEND reaches an address's queue and its subscribers, in order, and after its RECEIPT", async (t) => {
  const { server, client } = await standIn(t, ARTEMIS);
  const [worker, watcher] = [await server.connect(), await server.connect()];
  await worker.subscribe("a", ANYCAST);
  await watcher.subscribe("#");
  await sendAll(client, "a", numbers(50));
  for (const each of [worker, watcher]) assert.deepEqual(await bodies(each, 50), numbers(50));
  watcher.write("SEND", { destination: "a", receipt: "r" }, "own");
  await watcher.until(() => watcher.frames.length === 2, "the RECEIPT and the event");
  assert.deepEqual(
    watcher.frames.map(({ command }) => command),
    ["RECEIPT", "MESSAGE"],
  );
});
