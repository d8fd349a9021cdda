import assert from "node:assert/strict";
import { FakeClock } from "../support/fake-clock.ts";
import { numbers, sendAll, texts, type Wire, wireTest } from "../support/wire.ts";

const individual = { ack: "client-individual" };

async function queueOf(count: number, { start, name }: Wire, ...startArguments: Parameters<Wire["start"]>) {
  const server = await start(...startArguments);
  const queue = `/queue/${name}`;
  const client = await server.connect();
  await sendAll(client, queue, numbers(count));
  /** Ends the first client and says what is left in the queue. */
  const remaining = async (expected: number) => {
    await client.call("DISCONNECT");
    const next = await server.connect();
    await next.subscribe(queue);
    const left = await next.messages(expected);
    await next.send(queue, "end");
    assert.equal((await next.message()).text, "end");
    return left;
  };
  return { server, queue, client, remaining };
}

wireTest("ack:auto delivers in order and settles on sending", async (wire) => {
  const { client, queue, remaining } = await queueOf(200, wire);
  await client.subscribe(queue);
  const messages = await client.messages(200);
  assert.deepEqual(texts(messages), numbers(200));
  assert.ok(messages.every(({ headers }) => headers.redelivered === undefined));
  await remaining(0);
});

wireTest("client-individual settles one delivery, and a disconnect puts the rest back", async (wire) => {
  const { client, queue, remaining } = await queueOf(3, wire);
  await client.subscribe(queue, individual);
  await client.ack((await client.messages(3))[1]);
  const left = await remaining(2);
  assert.deepEqual(texts(left).sort(), ["1", "3"]);
  assert.deepEqual(
    left.map(({ headers }) => headers.redelivered),
    ["true", "true"],
  );
});

wireTest("ack:client settles every earlier delivery too, with ACK or NACK", async (wire) => {
  const { client, queue, remaining } = await queueOf(5, wire);
  await client.subscribe(queue, { ack: "client" });
  const messages = await client.messages(5);
  await client.ack(messages[1]);
  await client.nack(messages[3]);
  await client.ack(messages[4]);
  assert.deepEqual(texts(await client.messages(2)).sort(), ["3", "4"]);
  assert.deepEqual(texts(await remaining(2)).sort(), ["3", "4"]);
});

wireTest("every version settles by id or message-id, which is new for each delivery", async (wire) => {
  const { server, queue, client, remaining } = await queueOf(0, wire);
  for (const version of ["1.0", "1.1", "1.2"]) {
    const consumer = await server.connect({ "accept-version": version });
    await consumer.subscribe(queue, individual);
    for (const header of ["id", "message-id"]) {
      await client.send(queue, version);
      const first = (await consumer.message()).headers;
      await consumer.call("NACK", { [header]: first.ack });
      const second = (await consumer.message()).headers;
      assert.deepEqual([second.redelivered, second.ack], ["true", second["message-id"]]);
      assert.notEqual(second.ack, first.ack);
      await consumer.call("ACK", { [header]: second.ack, subscription: "0" });
    }
    await consumer.call("DISCONNECT");
  }
  await remaining(0);
});

wireTest("an unknown id, or one from another connection, settles nothing but gets its receipt", async (wire) => {
  const { server, client, queue, remaining } = await queueOf(1, wire);
  await client.subscribe(queue, individual);
  const message = await client.message();
  await (await server.connect()).ack(message);
  for (const id of ["nonsense", `${message.headers.ack}0`, `${message.headers.ack}.0`])
    await client.call("ACK", { id });
  assert.deepEqual(texts(await remaining(1)), ["1"]);
});

wireTest("UNSUBSCRIBE and a dropped socket put deliveries back", async (wire) => {
  const { server, client, queue } = await queueOf(1, wire);
  await client.subscribe(queue, individual);
  await client.message();
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.subscribe(queue, individual);
  assert.equal((await client.message()).headers.redelivered, "true");
  client.destroy();
  const next = await server.connect();
  await next.subscribe(queue);
  assert.equal((await next.message()).headers.redelivered, "true");
});

wireTest("a connection holds 64 unsettled deliveries of a queue, over all its subscriptions", async (wire) => {
  const { client, queue } = await queueOf(70, wire);
  await client.subscribe(queue, { ...individual, id: "a", "prefetch-count": 1000 });
  await client.subscribe(queue, { ...individual, id: "b" });
  const messages = await client.messages(64);
  await client.send(queue, "barrier");
  assert.deepEqual(client.frames, []);
  await client.ack(messages[0]);
  await client.message();
  await client.send(queue, "barrier");
  assert.deepEqual(client.frames, []);
});

wireTest("prefetch headers let slow workers share fairly", async (wire) => {
  const { server, queue, client } = await queueOf(0, wire);
  const workers = [await server.connect(), await server.connect()];
  await workers[0].subscribe(queue, { ...individual, "prefetch-count": 2 });
  await workers[1].subscribe(queue, { ...individual, "activemq.prefetchSize": 2 });
  await sendAll(client, queue, numbers(6));
  for (const worker of workers) await worker.messages(2);
  await client.send(queue, "barrier");
  for (const worker of workers) await worker.sync();
  assert.deepEqual(
    workers.flatMap(({ frames }) => frames),
    [],
  );
});

wireTest("consumers take turns", async (wire) => {
  const { server, queue, client } = await queueOf(0, wire);
  const workers = [await server.connect(), await server.connect()];
  for (const worker of workers) await worker.subscribe(queue, individual);
  await sendAll(client, queue, numbers(40));
  const shares = await Promise.all(workers.map((worker) => worker.messages(20)));
  assert.deepEqual(texts(shares.flat()).sort(), numbers(40).sort());
});

wireTest("30 s without an answer sends the delivery to another consumer, and a late ACK is ignored", async (wire) => {
  const clock = new FakeClock();
  const { server, client, queue, remaining } = await queueOf(1, wire, {}, { clock });
  await client.subscribe(queue, individual);
  const first = await client.message();
  const other = await server.connect();
  await other.subscribe(queue, individual);
  clock.advance(29_000);
  assert.equal(server.monitor.counters.ackTimeouts, 0);
  clock.advance(2000);
  assert.equal((await other.message()).headers.redelivered, "true");
  await client.ack(first);
  await client.call("UNSUBSCRIBE", { id: "0" });
  await other.call("DISCONNECT");
  assert.deepEqual(texts(await remaining(1)), ["1"]);
});

wireTest("ack-timeout gives a long job its time", async (wire) => {
  const clock = new FakeClock();
  const { server, client, queue } = await queueOf(1, wire, {}, { clock });
  await client.subscribe(queue, { ...individual, "ack-timeout": 300_000 });
  await client.message();
  await client.sync();
  clock.advance(299_000);
  assert.equal(server.monitor.counters.ackTimeouts, 0);
  clock.advance(2000);
  assert.equal((await client.message()).headers.redelivered, "true");
});

wireTest("timeouts halve the window, and quick answers widen it", async (wire) => {
  const clock = new FakeClock();
  const { client, queue } = await queueOf(10, wire, {}, { clock });
  await client.subscribe(queue, { ...individual, "prefetch-count": 4 });
  await client.messages(4);
  await client.sync();
  clock.advance(31_000);
  const only = await client.message();
  await client.send(queue, "barrier");
  assert.deepEqual(client.frames, []);
  await client.ack(only);
  await client.messages(2);
  await client.send(queue, "barrier");
  assert.deepEqual(client.frames, []);
});

wireTest("after its last delivery a message is a dead letter, and stays one", async (wire) => {
  const { client, queue } = await queueOf(0, wire, { maxDeliveries: 3 });
  await client.send(queue, "poison", { kind: "tag" });
  await client.subscribe(queue, individual);
  await client.subscribe(`/queue/dlq/${wire.name}`, { ...individual, id: "dead" });
  for (let delivery = 1; delivery <= 8; delivery++) {
    const message = await client.message();
    assert.deepEqual(
      [message.headers.subscription, message.text, message.headers.kind],
      [delivery <= 3 ? "0" : "dead", "poison", "tag"],
    );
    await client.nack(message, delivery === 5 ? { requeue: "false" } : {});
  }
});

wireTest("requeue:false makes a dead letter at once", async (wire) => {
  const { client, queue } = await queueOf(1, wire);
  await client.subscribe(queue, individual);
  await client.nack(await client.message(), { requeue: "false" });
  await client.subscribe(`/queue/dlq/${wire.name}`, { id: "dead" });
  const { headers, text } = await client.message();
  assert.deepEqual([headers.destination, text], [`/queue/dlq/${wire.name}`, "1"]);
});
