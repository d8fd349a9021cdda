// Retries, dead letters and workers that leave, on every back end.
import assert from "node:assert/strict";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes, deathOf, individual, oneAtATime, queuesFileOf, workThrough } from "../support/queues.ts";
import { numbers, sendAll, texts, type Wire, wireTest } from "../support/wire.ts";

async function queueWith({ t, name, start }: Wire, rule: object = {}, clock?: FakeClock) {
  const server = await start({ queuesFile: queuesFileOf(t, [{ queue: name, ...rule }]) }, { clock });
  return { server, client: await server.connect(), queue: `/queue/${name}`, dead: `/queue/dlq/${name}` };
}

wireTest("jobs that always fail do not hold up the good ones behind them", async (wire) => {
  const { client, queue } = await queueWith(wire);
  await sendAll(client, queue, [...Array(16).fill("bad"), ...numbers(100)]);
  await client.subscribe(queue, { ...individual, "prefetch-count": 4 });
  const good = new Set<string>();
  for (let deliveries = 1; good.size < 100; deliveries++) {
    assert.ok(deliveries <= 200, `only ${good.size} good jobs came in 200 deliveries`);
    const { text, headers } = await client.message();
    if (text !== "bad") good.add(text);
    client.write(text === "bad" ? "NACK" : "ACK", { id: headers.ack });
  }
});

wireTest("a worker that leaves after each job kills none of those it had prefetched", async (wire) => {
  const { server, client, queue } = await queueWith(wire, { maxDeliveries: 3 });
  const jobs = numbers(wire.embedded ? 50 : 8);
  await sendAll(client, queue, jobs);
  const done: string[] = [];
  while (done.length < jobs.length) {
    const worker = await server.connect();
    await worker.subscribe(queue, individual);
    const [first, ...rest] = await worker.messages(jobs.length - done.length);
    const marks = new Set(
      [first, ...rest].map(({ headers }) => `${headers.redelivered} ${headers["stompgate-deliveries"]}`),
    );
    assert.deepEqual([...marks], [done.length === 0 ? "undefined undefined" : `true ${done.length + 1}`]);
    await worker.ack(first);
    await worker.call("DISCONNECT");
    done.push(first.text);
  }
  assert.deepEqual(wire.embedded ? done : done.sort(), jobs);
  assert.equal(server.broker.counters.deadLettered, 0);
});

wireTest("a job that crashes every worker dies in the end, alone", async (wire) => {
  const { server, client, queue, dead } = await queueWith(wire, { maxDeliveries: 3 });
  await sendAll(client, queue, ["fatal", "innocent"]);
  for (const _ of numbers(3)) {
    const worker = await server.connect();
    await worker.subscribe(queue, individual);
    assert.deepEqual(texts(await worker.messages(2)), ["fatal", "innocent"]);
    await worker.call("UNSUBSCRIBE", { id: "0" });
  }
  await client.subscribe(dead, { id: "dead" });
  const corpse = await client.message();
  assert.deepEqual([corpse.text, deathOf(corpse).cause, deathOf(corpse).deliveries], ["fatal", "deliveries", "3"]);
  await client.subscribe(queue);
  assert.equal((await client.message()).text, "innocent");
});

wireTest("a dead letter says where, why and when it died, until it is moved back", async (wire) => {
  const { server, client, queue, dead } = await queueWith(wire, { maxDeliveries: 3 });
  const forged = { "stompgate-dead-cause": "forged", "stompgate-deliveries": 7, "stompgate-expires-at": 1 };
  await client.send(queue, "job", { own: "tag", ...forged });
  await client.subscribe(queue, individual);
  const before = Date.now();
  for (const [attempt, reason] of [
    [undefined, "first"],
    ["2", "no database\\c timed out"],
    ["3", undefined],
  ]) {
    const message = await client.message();
    assert.deepEqual([message.headers["stompgate-deliveries"], deathOf(message)], [attempt, {}]);
    await client.nack(message, reason ? { "stompgate-reason": reason } : {});
  }
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.subscribe(dead, individual);
  const corpse = await client.message();
  const { at, ...death } = deathOf(corpse);
  assert.deepEqual(death, { origin: queue, cause: "deliveries", reason: "no database\\c timed out", deliveries: "3" });
  assert.ok(Number(at) >= before && Number(at) <= Date.now());
  assert.deepEqual([corpse.headers.own, corpse.headers.redelivered], ["tag", undefined]);
  await client.call("UNSUBSCRIBE", { id: "0" });

  await eventually(
    async () => (await server.broker.channels.act("queues", `dlq.${wire.name}`, { kind: "move back" })).count === 1,
  );
  await client.subscribe(queue, individual);
  const revived = await client.message();
  assert.deepEqual([revived.headers.own, revived.lines.filter((line) => line.startsWith("stompgate-"))], ["tag", []]);
});

wireTest("a rejected job's reason reaches a 1.0 reader on one line", async (wire) => {
  const { server, client, queue, dead } = await queueWith(wire);
  await client.send(queue, "job");
  await client.subscribe(queue, individual);
  await client.nack(await client.message(), { requeue: "false", "stompgate-reason": "Error\\n  at line 1" });
  const reader = await server.connect({ "accept-version": "1.0" });
  await reader.subscribe(dead);
  const { cause, reason, deliveries } = deathOf(await reader.message());
  assert.deepEqual([cause, reason, deliveries], ["rejected", "Error   at line 1", "1"]);
});

for (const [how, rule, header] of [
  ["retryDelayMs", { retryDelayMs: 200 }, {}],
  ["stompgate-delay", { retryDelayMs: 3_600_000 }, { "stompgate-delay": 200 }],
] as const) {
  wireTest(`a retry waits for ${how} while others pass, and keeps its count`, async (wire) => {
    const { client, queue } = await queueWith(wire, rule);
    await sendAll(client, queue, ["failing", "next"]);
    await client.subscribe(queue, oneAtATime);
    const first = await client.message();
    const dueAt = Date.now() + 200;
    await client.nack(first, header);
    assert.deepEqual(await workThrough(client, 1), ["next"]);
    const { text, headers } = await client.message();
    assert.deepEqual([text, headers.redelivered, headers["stompgate-deliveries"]], ["failing", "true", "2"]);
    assert.ok(Date.now() >= dueAt);
  });
}

wireTest("the queue's ack timeout holds unless the SUBSCRIBE has its own, and 0 is none", async (wire) => {
  const clock = new FakeClock();
  const { server, client, queue } = await queueWith(wire, { ackTimeoutMs: 5000 }, clock);
  const patient = await server.connect();
  await sendAll(client, queue, ["long", "short"]);
  await patient.subscribe(queue, { ...oneAtATime, "ack-timeout": 0 });
  const long = await patient.message();
  await client.subscribe(queue, oneAtATime);
  await client.message();
  await client.sync();
  clock.advance(4000);
  assert.equal(server.monitor.counters.ackTimeouts, 0);
  clock.advance(2000);
  await client.ack(await client.message());
  clock.advance(100_000);
  assert.equal(server.monitor.counters.ackTimeouts, 1);
  await patient.ack(long);
});

wireTest("a queue's ackTimeoutMs of 0 lets a consumer hold a message while it is connected", async (wire) => {
  const clock = new FakeClock();
  const { server, client, queue } = await queueWith(wire, { ackTimeoutMs: 0 }, clock);
  await client.send(queue, "long");
  await client.subscribe(queue, individual);
  await client.message();
  await client.sync();
  clock.advance(100_000);
  assert.equal(server.monitor.counters.ackTimeouts, 0);
});

wireTest("a queue's prefetch is a subscription's window, and caps what it asks for", async (wire) => {
  const { server, client, queue } = await queueWith(wire, { prefetch: 100 });
  await sendAll(client, queue, numbers(210));
  for (const [asked, given] of [
    [{}, 100],
    [{ "prefetch-count": 5000 }, 100],
    [{ "prefetch-count": 3 }, 3],
  ] as const) {
    const worker = await server.connect();
    await worker.subscribe(queue, { ...individual, ...asked });
    await worker.messages(given);
    await assertNothingComes(worker);
  }
});

wireTest("a draining worker gets nothing new, can answer what it has, and leaves the rest", async (wire) => {
  const { server, client, queue } = await queueWith(wire);
  await sendAll(client, queue, numbers(4));
  await client.subscribe(queue, { ...individual, "prefetch-count": 3 });
  const held = await client.messages(3);
  await client.call("UNSUBSCRIBE", { id: "0", "stompgate-drain": "true" });
  await client.ack(held[0]);
  await client.nack(held[1]);
  await assertNothingComes(client);
  await client.subscribe("/topic/its-id-is-free");
  await client.call("DISCONNECT");
  const next = await server.connect();
  await next.subscribe(queue);
  assert.deepEqual(texts(await next.messages(3)).sort(), ["2", "3", "4"]);
  await assertNothingComes(next);
});

wireTest("a drained delivery still times out, and then the subscription is gone", async (wire) => {
  const clock = new FakeClock();
  const { server, client, queue } = await queueWith(wire, {}, clock);
  await client.send(queue, "job");
  await client.subscribe(queue, individual);
  await client.message();
  await client.call("UNSUBSCRIBE", { id: "0", "stompgate-drain": "true" });
  const subscriptions = () => server.sessions.open.get(client.connected.headers.session)?.status().subscriptions;
  assert.equal(subscriptions(), 1);
  clock.advance(31_000);
  assert.equal(subscriptions(), 0);
  await client.subscribe(queue);
  assert.equal((await client.message()).headers.redelivered, "true");
});

wireTest("a browser sees what is there, then the end, and takes nothing", async (wire) => {
  const { server, client, queue } = await queueWith(wire);
  const count = wire.embedded ? 2500 : 30;
  for (const body of numbers(count)) client.write("SEND", { destination: queue, own: "tag" }, body);
  client.write("SUBSCRIBE", { id: "b", destination: queue, browser: "true", ack: "client" });
  const seen = await client.messages(count + 1);
  const end = seen.pop();
  assert.deepEqual([texts(seen), seen[0].headers.own], [numbers(count), "tag"]);
  assert.deepEqual([end?.headers.browser, end?.headers.subscription, end?.text], ["end", "b", ""]);
  await client.ack(seen[1]);
  await client.send(queue, "later");
  await assertNothingComes(client);

  const consumer = await server.connect();
  await consumer.subscribe(queue);
  const taken = await consumer.messages(count + 1);
  assert.deepEqual(texts(taken), [...numbers(count), "later"]);
  assert.ok(taken.every(({ headers }) => !headers.redelivered));
  await client.subscribe(`${queue}/empty`, { browser: "true" });
  assert.equal((await client.message()).headers.browser, "end");
});

wireTest("ttlMs gives a life to messages that name none, and onExpiry can keep them", async (wire) => {
  const { t, name, start } = wire;
  const rules = [
    { queue: `${name}.kept`, onExpiry: "dead-letter" },
    { queue: `${name}.*`, ttlMs: 1 },
  ];
  const server = await start({ queuesFile: queuesFileOf(t, rules), foreignHeaders: true });
  const client = await server.connect();
  for (const queue of [`/queue/${name}/kept`, `/queue/${name}/lost`]) {
    await client.send(queue, "stale");
    const sentAt = Date.now();
    await client.send(queue, "own life", { expiration: 600_000 });
    await eventually(() => Date.now() > sentAt + 1);
    await client.subscribe(queue, { id: queue });
    assert.equal((await client.message()).text, "own life");
  }
  await client.subscribe(`/queue/dlq/${name}/lost`, { id: "lost" });
  await client.subscribe(`/queue/dlq/${name}/kept`, { id: "kept" });
  const corpse = await client.message();
  assert.deepEqual([corpse.headers.subscription, corpse.text, deathOf(corpse).cause], ["kept", "stale", "expired"]);
  await assertNothingComes(client);
  assert.equal(server.broker.counters.expired, 2);
});

wireTest("a bad value in one of our headers is refused by name", async ({ start, name, embedded }) => {
  const server = await start();
  const destination = `/queue/${name}`;
  const cases = [
    ["SEND", { destination }, "stompgate-priority", "10"],
    ["SEND", { destination }, "stompgate-group", ""],
    ["SEND", { destination }, "stompgate-dedup-id", "x".repeat(513)],
    ["NACK", { id: "1" }, "stompgate-delay", "soon"],
    ["UNSUBSCRIBE", { id: "1" }, "stompgate-drain", "please"],
    ["SUBSCRIBE", { id: "1", destination }, "browser", "1"],
  ] as const;
  for (const [command, headers, header, value] of cases) {
    const client = await server.connect();
    client.write(command, { ...headers, [header]: value });
    assert.ok((await client.error("invalid header")).text.includes(header));
  }
  const unsupported = [
    ["SEND", { destination: "/topic/a", "stompgate-dedup-id": "1" }, /Only a queue/],
    ["SEND", { destination, "stompgate-priority": "9" }, /priority.*a queue of their own/],
    ["SEND", { destination, "stompgate-group": "a" }, /groups.*embedded broker/],
    ["SEND", { destination, "stompgate-dedup-id": "1" }, /de-duplication.*skip repeats/],
    ["NACK", { id: "1", "stompgate-delay": 43_200_001 }, /43200000 ms/],
  ] as const;
  for (const [command, headers, body] of embedded ? unsupported.slice(0, 1) : unsupported) {
    const client = await server.connect();
    client.write(command, headers);
    assert.match((await client.error("not supported")).text, body);
  }
});
