// The rows of the profiles' table that are about headers, acknowledgements and timing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { parseSettings } from "../../src/server/settings.ts";
import { deathOf, individual } from "../support/queues.ts";
import { startTestServer } from "../support/server.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, allThatComes, bodies, RABBITMQ, refusal, standIn } from "./support.ts";

const EXPECTED = {
  kubemq: {
    timeoutMs: 30_000,
    prefetch: 64,
    nack: "/queue/q",
    first: undefined,
    beats: ["10000,10000", "10000,10000"],
  },
  activemq: {
    timeoutMs: undefined,
    prefetch: 1000,
    nack: "/queue/dlq/q",
    first: undefined,
    beats: ["0,0", "4000,1000"],
  },
  artemis: { timeoutMs: undefined, prefetch: 1001, nack: "/queue/dlq/q", first: "false", beats: ["0,0", "4000,1000"] },
  rabbitmq: { timeoutMs: 1_800_000, prefetch: 1001, nack: "/queue/q", first: "false", beats: ["0,0", "4000,1000"] },
} as const;

for (const profile of ["kubemq", "activemq", "artemis", "rabbitmq"] as const) {
  const expected = EXPECTED[profile];
  const isStandIn = profile !== "kubemq";
  const isJms = profile === "activemq" || profile === "artemis";

  test(`${profile}: ack timeout and prefetch`, async (t) => {
    const { server, client, clock } = await standIn(t, { profile });
    await sendAll(client, "/queue/q", numbers(1001));
    await client.subscribe("/queue/q", { ...individual, "consumer-window-size": -1 });
    await client.messages(expected.prefetch);
    assert.deepEqual(await allThatComes(client), []);
    clock.advance((expected.timeoutMs ?? 3_600_000) - 1000);
    assert.equal(server.monitor.counters.ackTimeouts, 0);
    clock.advance(2000);
    assert.equal(server.monitor.counters.ackTimeouts, expected.timeoutMs ? expected.prefetch : 0);
  });

  wireTest(`${profile}: NACK, message-id and redelivered`, async ({ start, name }) => {
    const client = await (await start({ profile })).connect({ "accept-version": "1.1" });
    await client.subscribe(`/queue/${name}`, individual);
    await client.subscribe(`/queue/dlq/${name}`, { id: "dead" });
    await client.send(`/queue/${name}`, "job");
    const first = await client.message();
    await client.call("NACK", { "message-id": first.headers["message-id"], "stompgate-requeue": "true" });
    const second = await client.message();
    assert.deepEqual([first.headers.redelivered, second.headers.redelivered], [expected.first, "true"]);
    assert.equal(first.headers["message-id"] === second.headers["message-id"], isStandIn);
    assert.notEqual(first.headers.ack, second.headers.ack);
    await client.call("NACK", { "message-id": second.headers["message-id"] });
    assert.equal((await client.message()).headers.destination, expected.nack.replace(/q$/, name));
  });

  wireTest(`${profile}: the headers of a MESSAGE`, async ({ start, name }) => {
    const server = await start({ profile });
    const [sender, reader] = [await server.connect(), await server.connect({ "accept-version": "1.1" })];
    for (const prefix of ["/queue/", "/topic/", "/topic-store/"]) {
      const destination = `${prefix}${name}.x`;
      await reader.subscribe(destination, { id: prefix });
      await sender.call("SEND", { destination, lines: "a\\nb", returns: "a\\rb" }, "text");
      await sender.send(destination, "a\0b", { timestamp: 5, "stompgate-text": "true" });
      const [text, bytes] = (await reader.messages(2)).map(({ headers }) => headers);
      assert.equal(text.destination, isStandIn ? destination : `${prefix}${name}/x`);
      assert.deepEqual(
        [text["content-length"], bytes["content-length"]],
        [profile === "activemq" ? undefined : "4", "3"],
      );
      assert.deepEqual(
        [text.lines, text.returns, text.redelivered],
        [isStandIn ? "a\\nb" : undefined, undefined, expected.first],
      );
      const stamps = [
        text.expires,
        text.priority,
        Math.abs(Number(text.timestamp) - Date.now()) < 60_000,
        bytes.timestamp,
      ];
      assert.deepEqual(stamps, isJms ? ["0", "4", true, "5"] : [undefined, undefined, false, "5"]);
      assert.equal(text["stompgate-text"], undefined);
    }
  });

  test(`${profile}: heart-beats`, async (t) => {
    const { server, client, clock } = await standIn(t, { profile });
    const beating = await server.connect({ "heart-beat": "100,4000" });
    assert.deepEqual(
      [client, beating].map(({ connected }) => connected.headers["heart-beat"]),
      expected.beats,
    );
    clock.advance(2600);
    if (isStandIn) await beating.error("heart-beat timeout");
    else await beating.sync();
  });

  test(`${profile}: the events that wait for a reader who has stalled`, async (t) => {
    const { server, client, clock } = await standIn(t, { profile });
    const reader = await server.connect();
    await reader.subscribe("/topic/t");
    reader.socket.pause();
    const waiting = () => server.sessions.open.get(reader.connected.headers.session)?.status().waitingBytes ?? 0;
    while (waiting() < 2_000_000) await sendAll(client, "/topic/t", Array(500).fill("x".repeat(1000)));
    clock.advance(1000);
    await sendAll(client, "/topic/t", numbers(2000));
    assert.equal(server.monitor.counters.droppedEvents > 0, !isStandIn);
  });

  test(`${profile}: other spellings of priority, groups and de-duplication`, async (t) => {
    const { client } = await standIn(t, { profile });
    const sends = { low: { priority: 0 }, high: { priority: 9 }, j: { JMSXGroupID: "g" }, a: { _AMQ_GROUP_ID: "h" } };
    for (const [body, headers] of Object.entries(sends)) await client.send("/queue/q", body, headers);
    for (const name of ["_AMQ_DUPL_ID", "x-deduplication-header"])
      for (const _ of [1, 2]) await client.send("/queue/q", name[0], { [name]: name });
    await client.subscribe("/queue/q", individual);
    const order = {
      kubemq: "low high j a _ _ x x",
      activemq: "low high j a _ _ x x",
      artemis: "high j a _ x x low",
      rabbitmq: "low high j a _ _ x",
    };
    assert.equal(texts(await allThatComes(client)).join(" "), order[profile]);
  });
}

test("a setting wins over the profile", async (t) => {
  const { server, client } = await standIn(
    t,
    { ...ACTIVEMQ, transactions: false, echoDestination: false, heartbeatMs: 7000 },
    { "heart-beat": "1,0" },
  );
  assert.equal(client.connected.headers["heart-beat"], "0,7000");
  await refusal(server, "transactions not supported", "BEGIN", { transaction: "t" });
  await client.subscribe("/queue/a.b", { selector: "TRUE" });
  await client.send("/queue/a.b");
  assert.equal((await client.message()).headers.destination, "/queue/a/b");
  assert.equal(parseSettings({ ...ACTIVEMQ, queueAckTimeoutSeconds: 30 }).queueAckTimeoutSeconds, 30);
});

test("activemq: ActiveMQ.DLQ gives the dead letters of every queue", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.subscribe("/queue/a.b", individual);
  await client.subscribe("/queue/ActiveMQ.DLQ", { id: "dead" });
  await client.send("/queue/a.b", "poison");
  await client.nack(await client.message());
  const { text, headers } = await client.message();
  assert.deepEqual(
    [text, headers.destination, headers["original-destination"]],
    ["poison", "/queue/ActiveMQ.DLQ", "/queue/a.b"],
  );
});

test("activemq: an exclusive consumer gets everything until it leaves", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  const exclusive = await server.connect();
  await client.subscribe("/queue/q");
  await exclusive.subscribe("/queue/q", { "activemq.exclusive": "true" });
  await sendAll(client, "/queue/q", numbers(6));
  assert.deepEqual(await bodies(exclusive, 6), numbers(6));
  await exclusive.call("DISCONNECT");
  await client.send("/queue/q", "mine");
  assert.equal((await client.message()).text, "mine");
});

test("rabbitmq: queue arguments, from a SUBSCRIBE or a SEND", async (t) => {
  const { server, client, clock } = await standIn(t, RABBITMQ);
  const toDead = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "DLQ.q" };
  await client.subscribe("/queue/q", { ...individual, "x-message-ttl": 1000, "x-max-length": 1, ...toDead });
  await client.subscribe("/queue/DLQ.q", { id: "dead" });
  await client.send("/queue/q", "rejected");
  await client.nack(await client.message(), { requeue: "false" });
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.send("/queue/q", "overflow");
  await client.send("/queue/q", "expired");
  clock.advance(2000);
  const dead = await client.messages(3);
  assert.deepEqual(
    dead.map((each) => deathOf(each).cause),
    texts(dead),
  );
  await client.send("/queue/r", "", { "x-max-length": 1, "x-overflow": "reject-publish" });
  await refusal(server, "queue full", "SEND", { destination: "/queue/r" });
  await refusal(server, "invalid header", "SUBSCRIBE", { destination: "/queue/r", "x-max-length": "many" });
  await refusal(server, "not supported", "SUBSCRIBE", { destination: "/queue/r", "x-queue-type": "stream" });
});

test("a gateway starts under a profile, lists what it lacks, and refuses that with the way round", async (t) => {
  const upstream = await startTestServer(t, { port: "off", grpcPort: 0 });
  const kubemqAddress = `127.0.0.1:${upstream.ports.grpc}`;
  const log: string[] = [];
  const start = (settings: object) =>
    startTestServer(t, { ...settings, kubemqAddress, logLevel: "warn" }, { writeLog: (line) => log.push(line) });
  const [active, rabbit] = [await start(ACTIVEMQ), await start(RABBITMQ)];
  assert.match(log.join(), /will be refused.*selectors on queues, wildcards on queues, durable subscriptions/);
  const refused = [
    [
      active,
      "SUBSCRIBE",
      { destination: "/topic/t", "activemq.subscriptionName": "s" },
      /\/topic-store\/, with a group/,
    ],
    [active, "SUBSCRIBE", { destination: "/queue/Consumer.A.VirtualTopic.T" }, /\/topic-store\//],
    [active, "SUBSCRIBE", { destination: "/queue/q", selector: "a = 1" }, /selectors on queues/],
    [active, "SUBSCRIBE", { destination: "/queue/q.>" }, /wildcards on queues/],
    [active, "SUBSCRIBE", { destination: "/queue/q", "activemq.exclusive": "true" }, /a single consumer/],
    [active, "SEND", { destination: "/queue/q", JMSXGroupID: "g" }, /message groups/],
    [rabbit, "SUBSCRIBE", { destination: "/topic/t", ack: "client" }, /ack:auto/],
    [rabbit, "SUBSCRIBE", { destination: "/queue/q", "auto-delete": "true" }, /auto-delete queues/],
    [rabbit, "SUBSCRIBE", { destination: "/queue/q", "x-max-length": "5" }, /length limits/],
  ] as const;
  for (const [server, command, headers, advice] of refused)
    assert.match(await refusal(server, "not supported", command, headers, { "client-id": "c" }), advice);
  assert.throws(
    () => parseSettings({ kubemqAddress, durableSubscriptions: true }),
    /STOMPGATE_DURABLE_SUBSCRIPTIONS needs the embedded/,
  );

  const [asker, responder] = [await rabbit.connect(), await active.connect()];
  await responder.subscribe("/queue/ask");
  await asker.send("/queue/ask", "", { "reply-to": "/temp-queue/r" });
  await responder.send((await responder.message()).headers["reply-to"], "across gateways");
  assert.equal((await asker.message()).text, "across gateways");
  for (const id of ["a", "b"]) await asker.subscribe("/topic/t", { id, "x-queue-name": "shared" });
  await sendAll(responder, "/topic/t", numbers(4));
  assert.deepEqual(await bodies(asker, 4), numbers(4));
});
