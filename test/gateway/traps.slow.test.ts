// One test for each habit of KubeMQ's that would lose, repeat or stall a message if the gateway ignored it.

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { Subscribe_EventsStoreType as Start, QueuesDownstreamRequestType as Type } from "../../gen/kubemq_pb.ts";
import { purge } from "../../src/broker/management/channel-manager.ts";
import type { SettingsInput } from "../../src/server/settings.ts";
import {
  ack,
  consume,
  enqueue,
  enqueueAll,
  failsWith,
  listen,
  message,
  numbers,
  openGateway,
  publishAll,
  publishEvent,
  replay,
  storeAll,
  storeEvent,
  textOf,
} from "../broker/support.ts";
import { startAwkwardKubemq } from "../support/awkward-kubemq/server.ts";
import type { AwkwardOptions } from "../support/awkward-kubemq/state.ts";
import { eventually } from "../support/eventually.ts";
import { runtimeName } from "../support/runtime.ts";
import { cleanUp, startTestServer } from "../support/server.ts";

/** With this, a Get that waits for more than is there never returns while the test lasts. */
const ENDLESS_POLLS = { secondMs: 60_000 };
/** The stand-in for KubeMQ runs in the test's process. It is that HTTP/2 server which dies, and not the gateway. */
const CRASHES_DENO = runtimeName === "deno" && "about one run in a hundred crashes Deno 2.9's own HTTP/2 server";

async function setUp(t: TestContext, options: AwkwardOptions = {}, settings: SettingsInput = {}) {
  const kubemq = await startAwkwardKubemq(t, options);
  const gets = () => kubemq.downstream.filter(({ RequestTypeData }) => RequestTypeData === Type.Get);
  return { kubemq, gets, gateway: await openGateway(t, kubemq.address, settings) };
}

/** The gateway batches less after a slow answer. With the stopwatch stopped, a busy machine cannot make one slow. */
function stopStopwatch(t: TestContext) {
  const { now } = performance;
  const stoppedAt = performance.now();
  performance.now = () => stoppedAt;
  cleanUp(t, () => (performance.now = now));
}

test("each store subscription has a new ClientID, so that no cursor overrides its start", async (t) => {
  const { kubemq, gateway } = await setUp(t, {}, { kubemqClientId: "edge-1" });
  await storeAll(gateway, "log", numbers(3));
  const together = [1, 2].map(() => replay(gateway, "log", { from: "first" }));
  for (const reader of together) assert.deepEqual(await reader.takeTexts(3), numbers(3));
  for (const reader of together) reader.close();
  assert.deepEqual(await replay(gateway, "log", { from: "first" }).takeTexts(3), numbers(3));
  const ids = new Set(kubemq.subscriptions.map(({ ClientID }) => ClientID));
  assert.deepEqual(
    [...ids].map((id) => id.startsWith("edge-1-")),
    [true, true, true],
  );
});

test("a name that KubeMQ would misread or lose never reaches it", async (t) => {
  const kubemq = await startAwkwardKubemq(t);
  const server = await startTestServer(t, { kubemqAddress: kubemq.address });
  for (const destination of [
    "/topic/a;queues\\cb",
    "/queue/a\\cb",
    "/topic/a\tb",
    "/topic/a\\nb",
    "/topic-store/a//b",
    "/topic/*",
  ]) {
    const client = await server.connect();
    client.write("SEND", { destination }, "x");
    await client.error("invalid destination");
  }
  assert.throws(() => storeEvent(server.broker, message("n".repeat(241), "x")), failsWith("too large"));
  await storeEvent(server.broker, message("n".repeat(240), "x"));
  assert.deepEqual([kubemq.abuses, kubemq.batches], [[], [1]]);
});

test("an ack waits behind no poll, its own queue's or another's", async (t) => {
  const { gateway, gets } = await setUp(t, ENDLESS_POLLS);
  consume(gateway, "idle");
  const consumer = consume(gateway, "jobs");
  await enqueueAll(gateway, "jobs", ["x"]);
  const delivery = await consumer.next();
  await eventually(() => gets().length === 3);
  await ack(delivery);
  assert.ok(gets().every(({ WaitTimeout }) => WaitTimeout === 1000));
});

test("a Get asks for a batch only when there is one, and never with AutoAck", async (t) => {
  const { kubemq, gateway, gets } = await setUp(t, ENDLESS_POLLS);
  stopStopwatch(t);
  await enqueueAll(gateway, "jobs", numbers(300));
  const consumer = consume(gateway, "jobs", 64, ack);
  assert.deepEqual(await consumer.takeTexts(300), numbers(300));
  const asked = gets().map(({ MaxItems }) => MaxItems);
  assert.ok(asked.length < 40 && asked.includes(64), `asked for ${asked}`);
  for (const text of numbers(5)) {
    await enqueueAll(gateway, "jobs", [text]);
    assert.deepEqual(await consumer.takeTexts(1), [text]);
  }
  assert.deepEqual([kubemq.abuses, gets().some(({ AutoAck }) => AutoAck)], [[], false]);
});

test("at most 128 idle queues are polled at once, and the others still get their messages", async (t) => {
  const { kubemq, gateway, gets } = await setUp(t, ENDLESS_POLLS);
  const consumers = numbers(131).map((name) => consume(gateway, name === "131" ? "131.US" : name));
  await eventually(() => gets().length === 128);
  await enqueueAll(gateway, "130", ["through us"]);
  await enqueueAll(await openGateway(t, kubemq.address), "131.US", ["from elsewhere"]);
  await Promise.all([consumers[129].next(), consumers[130].next()]);
  assert.equal(kubemq.queue("129").openTransactions, 0);
});

test("without QueuesInfo, batches still grow and depths are unknown", async (t) => {
  const { kubemq, gateway, gets } = await setUp(t, { queuesInfo: false });
  await enqueueAll(gateway, "jobs", numbers(200));
  for (const { Attributes } of kubemq.queue("jobs").log) Object.assign(Attributes ?? {}, { Timestamp: 1n });
  assert.deepEqual(await consume(gateway, "jobs", 64, ack).takeTexts(200), numbers(200));
  assert.ok(gets().some(({ MaxItems }) => MaxItems > 1));
  assert.equal((await gateway.channels.list({ offset: 0, limit: 1 })).channels[0].depth, null);
  assert.deepEqual(new Set(Object.values(await gateway.channels.totals())), new Set([null]));
});

test("messages that an open transaction hides come out, and no transaction stays open", async (t) => {
  const { kubemq, gateway } = await setUp(t, { secondMs: 500 });
  await enqueueAll(gateway, "jobs", numbers(30));
  const consumer = consume(gateway, "jobs", 64, (delivery) => textOf(delivery) !== "1" && ack(delivery));
  assert.deepEqual((await consumer.takeTexts(30)).sort(), numbers(30).sort());
  consumer.close();
  await consumer.all[0].lease.release();
  await eventually(() => kubemq.queue("jobs").openTransactions + kubemq.outlets.size === 0);
  assert.equal(kubemq.queue("jobs").depth, 1);
});

test("an empty message has a placeholder at KubeMQ, and not on delivery", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  await enqueueAll(gateway, "jobs", [""]);
  assert.equal(kubemq.queue("jobs").log[0].Metadata, "stompgate:empty");
  assert.equal((await consume(gateway, "jobs").next()).metadata, "");
});

test("sends share requests and keep their order, although concurrent calls would not", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  const confirmations = new Set<Promise<void>>();
  for (const text of numbers(300)) {
    confirmations.add(enqueue(gateway, message("jobs", text)));
    if (text.endsWith("0")) await new Promise((resolve) => setImmediate(resolve));
  }
  await Promise.all(confirmations);
  assert.deepEqual(
    kubemq.queue("jobs").log.map(({ Body }) => textOf({ body: Body })),
    numbers(300),
  );
  assert.ok(kubemq.batches.length <= 31);
  assert.equal(confirmations.size, kubemq.batches.length);
});

test("a batch that KubeMQ skips without an error is sent again", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  kubemq.batchFaults.push("silently unwritten");
  await enqueueAll(gateway, "jobs", numbers(2));
  assert.deepEqual([kubemq.batches, kubemq.queue("jobs").depth], [[2, 2], 2]);
});

test("a forbidden channel fails alone, whatever shares its request", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  kubemq.denied.add("secret");
  for (const send of [enqueueAll, publishAll, storeAll]) {
    await Promise.all([
      send(gateway, "before", ["x"]),
      assert.rejects(send(gateway, "secret", ["x"]), failsWith("denied")),
      send(gateway, "after", ["x"]),
    ]);
  }
  assert.deepEqual([kubemq.queue("before").depth, kubemq.queue("after").depth], [1, 1]);
  const receivers = [listen(gateway, "secret"), replay(gateway, "secret", { from: "new" }), consume(gateway, "secret")];
  await Promise.all(receivers.map((receiver) => assert.rejects(receiver.next(), failsWith("denied"))));
});

test("a consumer that disconnects has its deliveries counted", async (t) => {
  const kubemq = await startAwkwardKubemq(t);
  const [leaving, staying] = await Promise.all([1, 2].map(() => startTestServer(t, { kubemqAddress: kubemq.address })));
  const client = await leaving.connect();
  await client.send("/queue/jobs", "x");
  await client.subscribe("/queue/jobs", { ack: "client-individual" });
  await client.message();
  await leaving.close();
  assert.equal((await consume(staying.broker, "jobs").next()).deliveries, 2);
});

test("KubeMQ's last NAck, which would discard the message, is never sent", async (t) => {
  const { kubemq, gateway } = await setUp(t, {}, { maxDeliveries: 5000 });
  gateway.useQueueRules([{ queue: "dlq.other", retryDelayMs: 0 }]);
  for (const channel of ["jobs", "dlq.other"]) {
    await enqueueAll(gateway, channel, [channel]);
    Object.assign(kubemq.queue(channel).log[0].Attributes ?? {}, { ReceiveCount: 1023 });
    const consumer = consume(gateway, channel);
    const last = await consumer.next();
    consumer.close();
    assert.equal(last.deliveries, 1024);
    await last.lease.nack();
  }
  assert.deepEqual(
    ["jobs", "dlq.jobs", "dlq.other"].map((name) => kubemq.queue(name).depth),
    [0, 1, 1],
  );
});

test("no more is fetched than can be delivered", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  await enqueueAll(gateway, "jobs", numbers(50));
  await consume(gateway, "jobs", 3).take(3);
  const elsewhere = consume(await openGateway(t, kubemq.address), "jobs", 64, ack);
  assert.deepEqual((await elsewhere.takeTexts(47)).sort(), numbers(47, 4).sort());
});

test("a confirmation comes after the fact, although KubeMQ answers neither acks nor events", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  await publishAll(gateway, "news", numbers(20));
  assert.deepEqual(kubemq.batches, [20]);
  await enqueueAll(gateway, "jobs", ["x"]);
  await ack(await consume(gateway, "jobs").next());
  assert.equal(kubemq.queue("jobs").depth, 0);
});

test("a silent subscription is live without headers, and one serves every local subscriber", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  const publisher = await openGateway(t, kubemq.address);
  const listeners = numbers(10).map(() => listen(gateway, "news"));
  await Promise.all(listeners.map(({ live }) => live));
  await publishAll(publisher, "news", ["x"]);
  await Promise.all(listeners.map((listener) => listener.next()));
  assert.equal(kubemq.subscriptions.length, 1);
  for (const listener of listeners) listener.close();
  await eventually(() => kubemq.outlets.size === 0);
});

test("store events that KubeMQ drops are fetched again", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  kubemq.dropSequences = new Set([3, 4, 8]);
  const reader = replay(gateway, "log", { from: "first" });
  await storeAll(gateway, "log", numbers(10));
  assert.deepEqual(await reader.takeTexts(10), numbers(10));
});

test("a stalled store reader loses its stream, and none of its events", { skip: CRASHES_DENO }, async (t) => {
  const { kubemq, gateway } = await setUp(t);
  await Promise.all(
    numbers(12).map((metadata) => storeEvent(gateway, message("log", Buffer.alloc(1_000_000), { metadata }))),
  );
  const reader = replay(gateway, "log", { from: "first" }, { room: 1 });
  await reader.next();
  await eventually(() => kubemq.outlets.size === 0);
  reader.allow(100);
  await reader.take(11);
  assert.deepEqual(
    reader.all.map(({ metadata }) => metadata),
    numbers(12),
  );
  assert.equal(kubemq.subscriptions.at(-1)?.EventsStoreTypeData, Start.StartAtSequence);
});

test("a delay is rounded up to seconds, and one over 12 hours is refused", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  const delayed = (delayMs: number) => enqueue(gateway, message("jobs", "x"), { deliverAt: Date.now() + delayMs });
  await Promise.all([delayed(-5), delayed(1500), delayed(43_200_000)]);
  assert.deepEqual(kubemq.delays, [0, 2, 43_200]);
  assert.throws(() => delayed(43_205_000), failsWith("delay too long"));
});

test("error 301 is a timeout, not a failure of KubeMQ", async (t) => {
  const { gateway } = await setUp(t);
  await eventually(() => gateway.available);
  const failure = await gateway
    .request({ ...message("nobody", "x"), pattern: "commands", timeoutMs: 5 })
    .answer.catch((error) => error);
  assert.deepEqual(
    [failure.failure, /Error 301/.test(failure.cause.message), gateway.available],
    ["timeout", true, true],
  );
});

test("a lease ends once, and whatever is accepted also fits into a reply", async (t) => {
  const { kubemq, gateway } = await setUp(t, { maxMessageBytes: 8192 }, { kubemqMaxMessageBytes: 8192 });
  for (const send of [enqueueAll, publishAll, storeAll]) {
    assert.throws(() => send(gateway, "jobs", ["x".repeat(8192)]), failsWith("too large"));
  }
  const texts = [...numbers(3), ...numbers(4).map((text) => text.repeat(7000))];
  await enqueueAll(gateway, "jobs", texts);
  const twice = ({ lease }: Parameters<typeof ack>[0]) => [lease.ack(), lease.nack()];
  assert.deepEqual(await consume(gateway, "jobs", 64, twice).takeTexts(7), texts);
  await eventually(() => kubemq.queue("jobs").depth === 0);
  assert.deepEqual(kubemq.abuses, []);
});

test("a plain event that KubeMQ would confirm and drop for its size is refused", async (t) => {
  const { gateway } = await setUp(t);
  const event = { ...message("news", ""), body: new Uint8Array(64 * 1024 * 1024) };
  assert.throws(() => publishEvent(gateway, event), failsWith("too large"));
});

test("a message over a limit that we were not told of fails alone", async (t) => {
  const { gateway } = await setUp(t, { maxMessageBytes: 8192 });
  await Promise.all([
    assert.rejects(enqueueAll(gateway, "big", ["x".repeat(9000)]), failsWith("too large")),
    enqueueAll(gateway, "small", ["x"]),
  ]);
});

test("closing ends every stream, with no HTTP/2 ping and no upstream stream ever", async (t) => {
  const { kubemq, gateway } = await setUp(t, {}, { kubemqGraceSeconds: 1 });
  await enqueueAll(gateway, "jobs", numbers(2));
  await Promise.all([consume(gateway, "jobs").take(2), listen(gateway, "news").live]);
  await gateway.close();
  await eventually(() => kubemq.outlets.size + kubemq.queue("jobs").openTransactions === 0);
  assert.deepEqual([kubemq.abuses, kubemq.queue("jobs").depth], [[], 2]);
});

test("a stream that KubeMQ ends with OK is opened again", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  const receivers = [
    listen(gateway, "news"),
    replay(gateway, "news", { from: "new" }),
    consume(gateway, "news", 64, ack),
  ];
  await Promise.all(receivers.map(({ live }) => live));
  kubemq.endStreams();
  await eventually(() => kubemq.subscriptions.length === 4);
  await Promise.all([publishAll, storeAll, enqueueAll].map((send) => send(gateway, "news", ["x"])));
  for (const receiver of receivers) assert.deepEqual(await receiver.takeTexts(1), ["x"]);
});

test("messages that share an id are settled apart", async (t) => {
  const { gateway } = await setUp(t);
  await Promise.all(numbers(2).map((text) => enqueue(gateway, message("jobs", text, { id: "same" }))));
  const consumer = consume(gateway, "jobs");
  const [first, second] = await consumer.take(2);
  await Promise.all([ack(first), second.lease.nack()]);
  const again = await consumer.next();
  assert.deepEqual([textOf(again), again.sequence], ["2", 3]);
});

test("a store channel that counts from 1 again is replayed from its first", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  const reader = replay(gateway, "log", { from: "first" });
  await storeAll(gateway, "log", numbers(5));
  const last = (await reader.take(5))[4];
  kubemq.stop();
  await eventually(() => Date.now() > last.timestamp);
  const anew = (text: string, Sequence: bigint) => ({
    Channel: "log",
    Body: Buffer.from(text),
    Sequence,
    Timestamp: BigInt(Date.now()) * 1_000_000n,
  });
  kubemq.stores.set("log", [anew("a", 1n), anew("b", 2n)]);
  await kubemq.start();
  assert.deepEqual(await reader.takeTexts(2), ["a", "b"]);
});

test("what KubeMQ cannot do is unsupported", async (t) => {
  const { gateway } = await setUp(t);
  await assert.rejects(purge(gateway.channels, "store", "log"), failsWith("unsupported"));
  await assert.rejects(gateway.channels.backup("copy.db"), failsWith("unsupported"));
});

test("a purge counts a message once although KubeMQ hands it out again, and gives up if that never ends", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  await enqueueAll(gateway, "jobs", numbers(200));
  kubemq.queue("jobs").losesAcks = 59;
  assert.equal((await gateway.channels.act("queues", "jobs", { kind: "discard" }, undefined, 200)).count, 200);
  assert.equal(kubemq.queue("jobs").depth, 0);

  await enqueueAll(gateway, "jobs", numbers(200));
  kubemq.queue("jobs").losesAcks = Number.POSITIVE_INFINITY;
  await assert.rejects(
    gateway.channels.act("queues", "jobs", { kind: "discard" }, undefined, 400),
    failsWith("unavailable"),
  );
});

test("a queue that KubeMQ keeps failing holds up no other, and keeps its order", async (t) => {
  const { kubemq, gateway } = await setUp(t);
  kubemq.failing.add("stuck");
  let isSettled = false;
  const first = enqueueAll(gateway, "stuck", numbers(3)).finally(() => (isSettled = true));
  await enqueueAll(gateway, "other", numbers(3));
  const second = enqueueAll(gateway, "stuck", ["4"]);
  await enqueueAll(gateway, "other", ["4"]);
  assert.equal(isSettled, false);
  kubemq.failing.clear();
  await Promise.all([first, second]);
  for (const name of ["stuck", "other"]) assert.deepEqual(await consume(gateway, name).takeTexts(4), numbers(4));
});
