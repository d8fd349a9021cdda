// What keeps a message from being lost or stuck, and a limit from being passed.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { message, textOf } from "../broker/support.ts";
import { allThatComes, RABBITMQ, refusal } from "../profiles/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes, deathOf, individual, queuesFileOf, serverWith } from "../support/queues.ts";
import { startTestServer, type TestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";

const durable = { durable: "true", "auto-delete": "false" };

async function start(t: TestContext, rules: object[], settings = {}) {
  const clock = new FakeClock();
  const server = await startTestServer(t, { ...RABBITMQ, queuesFile: queuesFileOf(t, rules), ...settings }, { clock });
  return { server, clock, client: await server.connect() };
}

async function found({ broker }: TestServer, queue: string, query = {}) {
  const { messages } = await broker.channels.find("queues", queue, { from: 0, limit: 1000, ...query });
  return messages.map(({ message }) => message);
}

const bodiesIn = async (server: TestServer, queue: string) => (await found(server, queue)).map(textOf);
const kept = async ({ broker }: TestServer) => (await broker.channels.totals()).queued;

test("with no rule, a message comes back at once from five failures, and then backs off to the longest delay", async (t) => {
  const { client, clock } = await serverWith(t, { retryMaxDelayMs: 500 });
  await client.subscribe("/queue/q", individual);
  await client.send("/queue/q", "job");
  for (const _ of numbers(5)) await client.nack(await client.message());
  for (const waitMs of [100, 200, 400, 500, 500]) {
    await client.nack(await client.message());
    clock.advance(waitMs - 10);
    await assertNothingComes(client);
    clock.advance(10);
  }
  assert.equal((await client.message()).headers["stompgate-deliveries"], "11");
});

test("retryDelayMs 0 is no back-off at all", async (t) => {
  const { client } = await serverWith(t, { retryDelayMs: 0 });
  await client.subscribe("/queue/q", individual);
  await client.send("/queue/q", "job");
  for (const _ of numbers(20)) await client.nack(await client.message());
  assert.equal((await client.message()).headers["stompgate-deliveries"], "21");
});

test("a moved message leaves its queue's life behind, and keeps its sender's", async (t) => {
  const rules = [
    { queue: "orders", ttlMs: 5000, onExpiry: "dead-letter" },
    { queue: "slow", ttlMs: 60_000 },
  ];
  const { server, client, clock } = await start(t, rules);
  const move = (from: string, to: string) => server.broker.channels.act("queues", from, { kind: "move", to });
  await client.send("/queue/orders", "by rule");
  await client.send("/queue/orders", "by sender", { expiration: 5000 });
  await move("orders", "slow");
  await move("slow", "parked");
  clock.advance(120_000);
  await client.subscribe("/queue/parked");
  assert.deepEqual(texts(await allThatComes(client)), ["by rule"]);
});

test("a message keeps its number for an operator when its delay ends, and an action stops at its bound", async (t) => {
  const { server, client, clock } = await start(t, []);
  const { channels } = server.broker;
  for (const n of numbers(6))
    await client.send("/queue/q", n, Number(n) % 2 ? { "x-delay": 9000 - 1000 * Number(n) } : {});
  clock.advance(10_000);
  await eventually(async () => (await kept(server)) === 6);
  await client.send("/queue/q", "later");
  for (const backwards of [false, true]) {
    const walked = [];
    for (let from = backwards ? 99 : 0; walked.length < 7; from = walked.at(-1).sequence)
      walked.push(...(await found(server, "q", { from, backwards, limit: 2 })));
    const expected = [...numbers(6).map((n) => `${n} ${n}`), "10 later"];
    assert.deepEqual(
      walked.map((each) => `${each.sequence} ${textOf(each)}`),
      backwards ? expected.reverse() : expected,
    );
  }
  assert.deepEqual(await channels.act("queues", "q", { kind: "discard" }, [2, 3, 7]), {
    count: 2,
    held: 0,
    skipped: 1,
  });
  assert.equal((await channels.act("queues", "q", { kind: "discard" }, undefined, 6)).count, 4);
  assert.deepEqual(await bodiesIn(server, "q"), ["later"]);
});

test("a message is replaced in one unit, also in a full queue, and not if it is held or gone", async (t) => {
  const { server, client } = await start(t, [{ queue: "q", maxLength: 3 }]);
  const replace = (sequence: number) =>
    server.broker.replace("q", sequence, { pattern: "queues", message: message("q", "new") });
  await sendAll(client, "/queue/q", numbers(3));
  await client.subscribe("/queue/q", { ...individual, "stompgate-prefetch": 1 });
  await client.message();
  await replace(2);
  for (const sequence of [1, 2]) await assert.rejects(replace(sequence), { failure: "removed" });
  assert.deepEqual(await bodiesIn(server, "q"), ["1", "3", "new"]);
});

test("a lease that outlasts its removed queue does not hold up its group in the next one", async (t) => {
  const { server, client } = await start(t, []);
  const grouped = { "stompgate-group": "g" };
  await client.subscribe("/queue/q", { ...individual, "auto-delete": "true" });
  await client.send("/queue/q", "old", grouped);
  const held = await client.message();
  await client.call("UNSUBSCRIBE", { id: "0", "stompgate-drain": "true" });
  const next = await server.connect();
  for (const text of ["new", "newer"]) await next.send("/queue/q", text, grouped);
  await next.subscribe("/queue/q", individual);
  assert.deepEqual(texts(await allThatComes(next)), ["new"]);
  await client.ack(held);
  await assertNothingComes(next);
});

test("a paused queue that a client removes stays paused, also after a restart", async (t) => {
  const dataDir = temporaryFolder(t);
  const before = await start(t, [], { dataDir });
  await before.client.subscribe("/queue/q", { "auto-delete": "true" });
  await before.server.broker.channels.setPaused("q", true);
  await before.client.call("UNSUBSCRIBE", { id: "0" });
  await before.client.send("/queue/q", "waits");
  await before.client.subscribe("/queue/q");
  await assertNothingComes(before.client);
  await before.server.close();
  const { server, client } = await start(t, [], { dataDir });
  await client.subscribe("/queue/q");
  await assertNothingComes(client);
  await server.broker.channels.setPaused("q", false);
  assert.equal((await client.message()).text, "waits");
});

const diesInto = (queue: string) => ({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue });

for (const ring of [["a"], ["a", "b"], ["a", "b", "c"]]) {
  test(`a message that expires round a ring of ${ring.length} is parked as a dead letter`, async (t) => {
    const { server, client, clock } = await start(t, []);
    for (const [index, queue] of ring.entries()) {
      await client.subscribe(`/queue/${queue}`, { "x-message-ttl": 1, ...diesInto(ring[(index + 1) % ring.length]) });
      await client.call("UNSUBSCRIBE", { id: "0" });
    }
    await client.send("/queue/a", "round");
    await eventually(async () => {
      clock.advance(1000);
      return (await bodiesIn(server, `dlq.${ring.at(-1)}`)).length === 1;
    });
    assert.equal(server.broker.counters.expired, ring.length);
  });
}

test("a message that a consumer rejects may go round a retry queue again and again", async (t) => {
  const { client, clock } = await start(t, []);
  await client.subscribe("/queue/wait", { "x-message-ttl": 1, ...diesInto("work") });
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.subscribe("/queue/work", { ...individual, ...diesInto("wait") });
  await client.send("/queue/work", "job");
  for (const _ of numbers(4)) {
    await client.nack(await client.message(), { requeue: "false" });
    await eventually(() => {
      clock.advance(1000);
      return client.frames.length > 0;
    });
  }
  assert.equal(deathOf(await client.message()).origin, "/queue/wait");
});

test("x-max-length drops the oldest, unless there is a dead-letter exchange", async (t) => {
  const { server, client } = await start(t, []);
  await client.send("/queue/q", "0", { "x-max-length": 10 });
  await sendAll(client, "/queue/q", numbers(500));
  assert.deepEqual([await bodiesIn(server, "q"), await kept(server)], [numbers(10, 491), 10]);
  assert.equal(server.broker.counters.overflowed, 491);
  await client.send("/queue/r", "0", { "x-max-length": 1, ...diesInto("spill") });
  await client.send("/queue/r", "1");
  assert.deepEqual(await bodiesIn(server, "spill"), ["0"]);
});

test("a rule that discards bounds a durable subscription, and a dead-letter queue", async (t) => {
  const { server, client } = await start(t, [
    { queue: "_stompgate.durable.>", maxLength: 10, onOverflow: "discard" },
    { queue: "q", maxLength: 10, onOverflow: "dead-letter" },
    { queue: "dlq.>", maxLength: 5, onOverflow: "discard" },
  ]);
  await client.subscribe("/topic/a", durable);
  await client.call("UNSUBSCRIBE", { id: "0" });
  await sendAll(client, "/topic/a", numbers(500));
  assert.equal(await kept(server), 10);
  await sendAll(client, "/queue/q", numbers(500));
  assert.deepEqual([await bodiesIn(server, "dlq.q"), await kept(server)], [numbers(5, 486), 25]);
});

test("only the operator's limit on a durable subscription can refuse the topic's publishers", async (t) => {
  const { server, client } = await start(t, [{ queue: ">", maxLength: 3 }]);
  await client.subscribe("/topic/asked", { id: "a", ...durable, "x-max-length": 1, "x-overflow": "reject-publish" });
  await client.subscribe("/topic/ruled", { id: "b", ...durable });
  for (const id of ["a", "b"]) await client.call("UNSUBSCRIBE", { id });
  await (await server.connect()).subscribe("/topic/slow", { ...individual, "stompgate-prefetch": 1 });
  for (const topic of ["asked", "slow"]) await sendAll(client, `/topic/${topic}`, numbers(20));
  await sendAll(client, "/topic/ruled", numbers(3));
  client.write("SEND", { destination: "/topic/ruled" });
  client.write("SEND", { destination: "/queue/after" });
  await client.error("queue full");
  assert.equal(await kept(server), 1 + 3 + 3);
});

for (const [rule, cause] of [
  [{ queue: "dlq.>", maxLength: 10 }, /cannot hold without "onOverflow": "discard"/],
  [{ queue: "dlq.q", maxBytes: 10, onOverflow: "refuse" }, /cannot hold/],
  [{ queue: "_stompgate.durable.>", maxLength: 10 }, /needs onOverflow/],
] as const)
  test(`the limit ${JSON.stringify(rule)} stops the start`, (t) => assert.rejects(start(t, [rule]), cause));

test("of a rule's limit and a client's, the stricter wins", async (t) => {
  const { server, client, clock } = await start(t, [
    { queue: "*.length", maxLength: 3 },
    { queue: "*.life", ttlMs: 5000, onExpiry: "dead-letter" },
  ]);
  for (const n of numbers(3)) await client.send("/queue/loose.length", n, { "x-max-length": 1_000_000 });
  await refusal(server, "queue full", "SEND", { destination: "/queue/loose.length" });
  for (const n of numbers(3)) await client.send("/queue/strict.length", n, { "x-max-length": 2 });
  assert.deepEqual(await bodiesIn(server, "strict.length"), ["2", "3"]);
  await client.send("/queue/loose.life", "loose", { "x-message-ttl": 1_000_000 });
  await client.send("/queue/strict.life", "strict", { "x-message-ttl": 1000 });
  const lives = [...(await found(server, "loose.life")), ...(await found(server, "strict.life"))];
  assert.deepEqual(
    lives.map(({ policy }) => Math.round(policy.expiresAt - clock.now())),
    [5000, 1000],
  );
});

wireTest("an operator can tell a life that a rule gave from a sender's own", async ({ t, start, name }) => {
  const server = await start({ foreignHeaders: true, queuesFile: queuesFileOf(t, [{ queue: name, ttlMs: 60_000 }]) });
  const client = await server.connect();
  for (const headers of [{}, { expiration: 60_000 }]) await client.send(`/queue/${name}`, "x", headers);
  assert.deepEqual(
    (await found(server, name)).map(({ policy }) => policy.expiresByRule === true),
    [true, false],
  );
});
