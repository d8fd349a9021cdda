// Habits that clients bring from other brokers, and that must never cost a message in silence.
import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { individual, oneAtATime, queuesFileOf } from "../support/queues.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, allThatComes, bodies, RABBITMQ, refusal, standIn } from "./support.ts";

const SHOP = { "client-id": "shop" };
const named = { "activemq.subscriptionName": "orders" };
const LASTING = [
  ["/topic/a", named, "/topic/a"],
  ["/topic/a", { "durable-subscription-name": "orders" }, "/topic/a"],
  ["/topic/a", { durable: "true", "auto-delete": "false" }, "/topic/a"],
  ["/queue/Consumer.A.VirtualTopic.T", {}, "/topic/VirtualTopic.T"],
] as const;

for (const [destination, headers, topic] of LASTING) {
  wireTest(`by default, ${destination} ${Object.keys(headers)} collects or is refused`, async ({ start, embedded }) => {
    const server = await start();
    if (!embedded) {
      const text = await refusal(server, "not supported", "SUBSCRIBE", { destination, ...headers }, SHOP);
      return assert.match(text, /STOMPGATE_DURABLE_SUBSCRIPTIONS=false/);
    }
    const away = await server.connect(SHOP);
    await away.subscribe(destination, headers);
    await away.call("DISCONNECT");
    const back = await server.connect(SHOP);
    await back.send(topic, "meanwhile");
    await back.subscribe(destination, headers);
    assert.deepEqual(await bodies(back, 1), ["meanwhile"]);
  });
}

wireTest("with durable subscriptions off, one is served as an ordinary subscription", async ({ start, name }) => {
  const client = await (await start({ durableSubscriptions: false })).connect(SHOP);
  await client.subscribe(`/topic/${name}`, named);
  await client.send(`/topic/${name}`, "live");
  assert.deepEqual(await bodies(client, 1), ["live"]);
});

test("by default, another broker's wildcard or list is refused, naming what would work", async (t) => {
  const { server } = await standIn(t, {});
  for (const destination of ["/topic/a/#", "/topic/a/+/b", "/topic/#", "a.+", "/queue/Consumer.A.VirtualTopic.#"])
    assert.match(await refusal(server, "invalid destination", "SUBSCRIBE", { destination }), /"\*" for one segment/);
  for (const against of [server, (await standIn(t, RABBITMQ)).server])
    for (const command of ["SUBSCRIBE", "SEND"])
      for (const destination of ["/queue/a,/queue/b", "/topic/a, /queue/b", "a,topic://b"])
        assert.match(await refusal(against, "invalid destination", command, { destination }), /list.*PROFILE=activemq/);
});

test("by default, ANYCAST makes a bare name a queue", async (t) => {
  const { client } = await standIn(t, {});
  await client.send("invoices", "queued", { "destination-type": "ANYCAST" });
  await client.send("invoices", "an event", { "destination-type": "warehouse" });
  await client.subscribe("invoices", { "subscription-type": "ANYCAST" });
  assert.deepEqual(texts(await allThatComes(client)), ["queued"]);
});

const SHORTENING = [
  { "auto-delete": "true" },
  { exclusive: "true" },
  { "x-expires": 1 },
  { "x-max-length": 1 },
  { "x-max-length-bytes": 1 },
  { "x-message-ttl": 1 },
];

for (const settings of [{}, { temporaryQueues: true }, ACTIVEMQ, RABBITMQ]) {
  test(`under ${JSON.stringify(settings)}, no header shortens a queue that exists`, async (t) => {
    const { server, client, clock } = await standIn(t, settings);
    const refuses = settings === RABBITMQ;
    await sendAll(client, "/queue/jobs", numbers(3));
    for (const headers of SHORTENING) {
      const asked = { destination: "/queue/jobs", ...oneAtATime, ...headers };
      if (refuses) {
        const cause = new RegExp(`"jobs" exists, and ${Object.keys(headers)}`);
        assert.match(await refusal(server, "invalid header", "SUBSCRIBE", asked), cause);
        if (!/^x-/.test(Object.keys(headers)[0])) asked.destination = "/amq/queue/jobs";
        else assert.match(await refusal(server, "invalid header", "SEND", asked), cause);
      }
      const worker = await server.connect();
      await worker.call("SUBSCRIBE", { id: 0, ...asked, ...(refuses && { destination: "/amq/queue/jobs" }) });
      await worker.message();
      await worker.call("DISCONNECT");
      clock.advance(5000);
    }
    await client.send("/queue/jobs", "4");
    clock.advance(5000);
    await client.subscribe("/queue/jobs");
    assert.deepEqual(texts(await allThatComes(client)), numbers(4));
  });
}

test("a queue exists once it has a consumer, a delayed or unwritten message, or an operator has created it", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  await client.subscribe("/queue/consumed");
  await client.send("/queue/delayed", "", { "x-delay": 9000 });
  await server.broker.channels.create("queues", "created");
  for (const queue of ["consumed", "delayed", "created", "dlq.any"]) {
    await refusal(server, "invalid header", "SUBSCRIBE", { destination: `/queue/${queue}`, "auto-delete": "true" });
    await refusal(server, "invalid header", "SUBSCRIBE", { destination: "/topic/t", "x-queue-name": queue });
  }
  client.write("SEND", { destination: "/amq/queue/unwritten" });
  client.write("SUBSCRIBE", { id: 1, destination: "/queue/unwritten", "auto-delete": "true" });
  await client.error("invalid header");
});

test("a client's own queue takes the same headers again, and can be made again as soon as it has gone", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "ruled", ttlMs: 9000 }]);
  const { server, client } = await standIn(t, { ...RABBITMQ, queuesFile });
  const own = { "auto-delete": "true", "x-message-ttl": 9000, "x-max-length": 9, ...oneAtATime };
  for (const round of numbers(3)) {
    client.write("SUBSCRIBE", { id: 0, destination: "/queue/own", ...own });
    client.write("SUBSCRIBE", { id: 1, destination: "/queue/own", ...own });
    for (const _ of numbers(5)) client.write("SEND", { destination: "/queue/own", "x-max-length": 9 }, round);
    assert.deepEqual(await bodies(client, 2), [round, round]);
    for (const id of [0, 1]) client.write("UNSUBSCRIBE", { id });
  }
  await client.send("/queue/ruled", "waits");
  await client.subscribe("/queue/ruled", { "x-message-ttl": 9000 });
  assert.deepEqual(await bodies(client, 1), ["waits"]);

  await client.send("/queue/strict", "", { "x-max-length": 1, "x-overflow": "reject-publish" });
  await refusal(server, "queue full", "SEND", { destination: "/queue/strict", "x-max-length": 1 });
});

test("activemq: auto-delete does nothing, also to a new queue", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.subscribe("/queue/jobs", { ...oneAtATime, "auto-delete": "true" });
  await sendAll(client, "/queue/jobs", numbers(3));
  await client.message();
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.subscribe("/queue/jobs");
  assert.deepEqual(await bodies(client, 3), numbers(3));
});

test("a durable subscription that is in use can be neither replaced nor removed", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ, SHOP);
  await client.subscribe("/topic/a", { ...named, ...oneAtATime });
  await sendAll(client, "/topic/a", numbers(3));
  await client.message();
  for (const other of [{ destination: "/topic/b" }, { destination: "/topic/a", selector: "a = 1" }])
    assert.match(await refusal(server, "invalid subscription", "SUBSCRIBE", { ...named, ...other }, SHOP), /in use/);
  await refusal(server, "invalid subscription", "UNSUBSCRIBE", named, SHOP);

  client.write("SUBSCRIBE", { id: 1, destination: "/topic/b", ...named, receipt: "second" });
  assert.equal((await client.error("invalid subscription")).headers["receipt-id"], "second");
  assert.deepEqual(client.frames, []);
  const { channels } = await server.broker.channels.list({ pattern: "queues", offset: 0, limit: 9 });
  assert.deepEqual(
    channels.map(({ consumers }) => consumers),
    [0],
  );
  const back = await server.connect(SHOP);
  await back.subscribe("/topic/a", named);
  assert.deepEqual(await bodies(back, 3), numbers(3));
});

test("a frame that ends its own connection part-way gets no RECEIPT, and leaves no consumer", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ, SHOP);
  await client.subscribe("/topic/a", named);
  // No frame is known to do this, so the broker is made to remove a queue under the connection's other subscription.
  const { broker } = server;
  const [queue] = (await broker.channels.list({ pattern: "queues", offset: 0, limit: 1 })).channels;
  const subscribeToQueue = broker.subscribeToQueue.bind(broker);
  broker.subscribeToQueue = (...details) => {
    broker.declarations.remove(queue.name);
    return subscribeToQueue(...details);
  };
  client.write("SUBSCRIBE", { id: 1, destination: "/queue/q", receipt: "late" });
  await client.error("invalid subscription");
  assert.deepEqual([client.frames, broker.declarations.hasConsumers("q")], [[], false]);
});

test("an exclusive queue is for its own connection alone, and goes with no other", async (t) => {
  const { server, client } = await standIn(t, RABBITMQ);
  for (const [queue, asked] of [
    ["one", { destination: "/queue/one" }],
    ["two", { destination: "/queue/two", "auto-delete": "true" }],
    ["three", { destination: "/topic/t", "x-queue-name": "three" }],
  ] as const) {
    await client.call("SUBSCRIBE", { id: queue, exclusive: "true", ...asked });
    await client.subscribe(`/queue/${queue}`, { id: `${queue} again` });
    for (const headers of [{}, { exclusive: "true" }, { browser: "true" }])
      await refusal(server, "access denied", "SUBSCRIBE", { destination: `/queue/${queue}`, ...headers });
    await refusal(server, "access denied", "SUBSCRIBE", { destination: "/topic/t", "x-queue-name": queue });
  }
  const first = await server.connect();
  await first.subscribe("/queue/q", { exclusive: "true" });
  await first.call("UNSUBSCRIBE", { id: "0" });
  await server.broker.channels.delete("queues", "q");
  await client.subscribe("/queue/q", { exclusive: "true" });
  await first.call("DISCONNECT");
  await client.send("/queue/q", "still here");
  assert.deepEqual(await bodies(client, 1), ["still here"]);
});

test("an idle wildcard consumer gets what a busy consumer of one queue has no room for", async (t) => {
  const { server, client: idle } = await standIn(t, ACTIVEMQ);
  const busy = await server.connect();
  await idle.subscribe("/queue/a.>", individual);
  await busy.subscribe("/queue/a.x", oneAtATime);
  for (const n of numbers(2)) await busy.send("/queue/a.x", n);
  assert.deepEqual([...(await bodies(busy, 1)), ...(await bodies(idle, 1))].sort(), numbers(2));
});

test("subscriptions, a wildcard's queues and unsettled deliveries are in the budget, until they end", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  const grows = async (least: number, act: () => Promise<unknown>) => {
    const before = server.budget.bytes;
    await act();
    await eventually(() => server.budget.bytes >= before + least, `${least} more bytes`);
  };
  for (const n of numbers(200)) client.write("SEND", { destination: `/queue/many.${n}` });
  await sendAll(client, "/queue/deep", numbers(1000));
  await grows(200 * 5000, () => client.subscribe("/queue/many.>", { id: "wild", ...oneAtATime }));
  await grows(1000 * 400, () => client.subscribe("/queue/deep", { id: "deep", ...individual }));
  await grows(60_000, () => client.subscribe(`/topic/a${".a".repeat(200)}`, { id: "long" }));
  await grows(5000, () => client.subscribe("/queue/empty", { id: "empty" }));
  for (const id of ["wild", "deep", "long", "empty"]) await client.call("UNSUBSCRIBE", { id });
  await eventually(() => server.budget.bytes === 0);
});

test("a transaction counts the copies that durable subscriptions will get, also those made after its SENDs", async (t) => {
  const { server, client } = await standIn(t, { ...ACTIVEMQ, maxTransactionBytes: 1_000_000 }, SHOP);
  const fill = async (sender = client) => {
    sender.write("BEGIN", { transaction: "t" });
    for (const n of numbers(100)) sender.write("SEND", { destination: "/topic/wide", transaction: "t" }, n);
    return sender;
  };
  const early = await fill(await server.connect());
  await early.sync();
  for (const id of numbers(20)) await client.subscribe("/topic/wide", { id, "activemq.subscriptionName": id });
  early.write("COMMIT", { transaction: "t" });
  for (const sender of [early, await fill(await server.connect())])
    assert.match((await sender.error("limit exceeded")).text, /durable subscription's copy/);
  assert.deepEqual(await allThatComes(client), []);
});

test("a visitor can neither raise a queue's limit, nor turn its refusals into drops, nor remove it by a binding", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "ruled", maxLength: 1 }]);
  const { server, client } = await standIn(t, { ...RABBITMQ, queuesFile });
  const bind = (queue: string) => ({ "x-queue-name": queue, durable: "true", "auto-delete": "false" });
  await client.send("/queue/strict", "", { "x-max-length": 1, "x-overflow": "reject-publish" });
  await refusal(server, "invalid header", "SEND", { destination: "/queue/strict", "x-max-length": 1000 });
  await refusal(server, "invalid header", "SUBSCRIBE", { destination: "/topic/t", ...bind("strict") });
  await client.send("/queue/ruled", "", { "x-max-length-bytes": 1e9 });
  await refusal(server, "queue full", "SEND", { destination: "/queue/ruled" });

  await sendAll(client, "/queue/jobs", numbers(3));
  await client.subscribe("/topic/t", { ...bind("jobs"), ...oneAtATime });
  await client.message();
  await client.call("UNSUBSCRIBE", { id: "0", ...bind("jobs") });
  await client.send("/topic/t", "unbound");
  await client.subscribe("/queue/jobs");
  assert.deepEqual(texts(await allThatComes(client)), numbers(3));
});

test("by default, a header that does not apply to the destination need not be valid", async (t) => {
  const { client } = await standIn(t, {});
  const aboutQueues = { "prefetch-count": -1, "activemq.prefetchSize": -1, "ack-timeout": "soon", browser: "Firefox" };
  await client.subscribe("/topic/t", aboutQueues);
  await client.subscribe("/queue/q", { id: "1", durable: "yes", persistent: "1", group: "a b" });
  for (const destination of ["/topic/t", "/queue/q"]) await client.send(destination, destination);
  assert.deepEqual(await bodies(client, 2), ["/topic/t", "/queue/q"]);
});
