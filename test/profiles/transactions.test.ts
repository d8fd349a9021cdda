import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { deathOf, individual, queuesFileOf } from "../support/queues.ts";
import { startResponder } from "../support/responder.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, allThatComes, assertEmpty, bodies, RABBITMQ, refusal, standIn } from "./support.ts";

const tx = { transaction: "t" };

wireTest("a transaction's sends and ACKs take effect at COMMIT, and not before", async ({ start, name }) => {
  const server = await start({ transactions: true });
  const [worker, watcher] = [await server.connect(), await server.connect()];
  const outputs = ["/queue/", "/topic/", "/topic-store/"].map((prefix) => `${prefix}${name}/out`);
  for (const destination of outputs) await watcher.subscribe(destination, { id: destination });
  await worker.send(`/queue/${name}`, "job");
  await worker.subscribe(`/queue/${name}`, individual);
  await worker.call("BEGIN", tx);
  await worker.call("ACK", { id: (await worker.message()).headers.ack, ...tx });
  for (const destination of outputs) await worker.send(destination, "held", tx);
  for (const destination of outputs) await worker.send(destination, "at once");
  assert.deepEqual(await bodies(watcher, 3), Array(3).fill("at once"));
  await worker.call("COMMIT", tx);
  assert.deepEqual(await bodies(watcher, 3), Array(3).fill("held"));
  await worker.call("DISCONNECT");
  await watcher.send(`/queue/${name}`, "next");
  await watcher.subscribe(`/queue/${name}`);
  assert.equal((await watcher.message()).text, "next");
});

wireTest("ABORT and a close do nothing, and deliveries stay unsettled", async ({ start, name }) => {
  const server = await start({ transactions: true });
  const [worker, other] = [await server.connect(), await server.connect()];
  await worker.send(`/queue/${name}`, "job");
  await worker.subscribe(`/queue/${name}`, individual);
  const { headers } = await worker.message();
  for (const ending of ["ABORT", "DISCONNECT"]) {
    await worker.call("BEGIN", tx);
    await worker.call("ACK", { id: headers.ack, ...tx });
    await worker.send(`/queue/${name}`, "never", tx);
    assert.equal(server.sessions.open.get(worker.connected.headers.session)?.status().unsettled, 1);
    await worker.call(ending, ending === "ABORT" ? tx : {});
  }
  await other.subscribe(`/queue/${name}`);
  assert.equal((await other.message()).text, "job");
  await other.send(`/queue/${name}`, "last");
  assert.equal((await other.message()).text, "last");
});

wireTest("a request in a transaction is made at COMMIT", async ({ t, start, name }) => {
  const server = await start({ transactions: true });
  await startResponder(t, server.grpcAddress, "queries", name, ({ body }) => ({ executed: true, body }));
  const client = await server.connect();
  await client.subscribe("/reply/r");
  await client.call("BEGIN", tx);
  await client.send(`/query/${name}`, "held", { "reply-to": "/reply/r", ...tx });
  await client.send(`/query/${name}`, "at once", { "reply-to": "/reply/r" });
  assert.deepEqual(texts([await client.message(), ...client.frames]), ["at once"]);
  await client.call("COMMIT", tx);
  assert.equal((await client.message()).text, "held");
});

test("a frame in a transaction is checked at once, and an unknown or repeated name is refused", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  for (const command of ["COMMIT", "ABORT", "SEND", "ACK", "NACK"])
    assert.match(
      await refusal(server, "invalid transaction", command, { destination: "/queue/q", ...tx }),
      /No transaction "t"/,
    );
  assert.match(await refusal(server, "invalid transaction", "BEGIN", {}), /needs a transaction header/);
  await client.call("BEGIN", tx);
  client.write("BEGIN", tx);
  assert.match((await client.error("invalid transaction")).text, /already open/);
  const sloppy = await server.connect();
  await sloppy.call("BEGIN", tx);
  sloppy.write("SEND", { destination: "/queue/q", AMQ_SCHEDULED_DELAY: "soon", ...tx });
  await sloppy.error("invalid header");
});

for (const when of ["before", "after"]) {
  test(`an ACK whose delivery times out ${when} it is sent fails the whole COMMIT`, async (t) => {
    const { server, client, clock } = await standIn(t, ACTIVEMQ);
    await client.send("/queue/in", "job");
    await client.subscribe("/queue/in", { ...individual, "ack-timeout": 1000 });
    const { headers } = await client.message();
    const acknowledge = () => client.call("ACK", { id: headers.ack, "message-id": headers["message-id"], ...tx });
    await client.call("BEGIN", tx);
    if (when === "after") await acknowledge();
    await client.send("/queue/out", "result", tx);
    clock.advance(2000);
    assert.equal((await client.message()).headers.redelivered, "true");
    if (when === "before") await acknowledge();
    client.write("COMMIT", { ...tx, receipt: "c" });
    assert.equal((await client.error("invalid transaction")).headers["receipt-id"], "c");
    await assertEmpty(server, "/queue/out");
  });
}

test("a full queue refuses the whole transaction, events too, and its ACK is undone", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "small", maxLength: 1 }]);
  const { server, client } = await standIn(t, { ...ACTIVEMQ, queuesFile });
  const watcher = await server.connect();
  await watcher.subscribe("/topic/t,/queue/out,/queue/small");
  await client.send("/queue/in", "job");
  await client.subscribe("/queue/in", individual);
  await client.call("BEGIN", tx);
  await client.call("ACK", { id: (await client.message()).headers.ack, ...tx });
  for (const destination of ["/topic/t", "/queue/out", "/queue/small", "/queue/small"])
    await client.send(destination, "x", tx);
  client.write("COMMIT", tx);
  client.write("SEND", { destination: "/queue/out" }, "after the refusal");
  await client.error("queue full");
  await watcher.subscribe("/queue/in", { id: "in" });
  assert.deepEqual(texts(await allThatComes(watcher)), ["job"]);
});

test("a cumulative ACK and a NACK commit together, also after UNSUBSCRIBE", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await sendAll(client, "/queue/q", numbers(4));
  await client.subscribe("/queue/q", { ack: "client" });
  const messages = await client.messages(4);
  await client.call("BEGIN", tx);
  await client.call("ACK", { id: messages[1].headers.ack, ...tx });
  await client.call("NACK", { id: messages[2].headers.ack, ...tx });
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.subscribe("/queue/q,/queue/dlq.q");
  assert.deepEqual(texts(await allThatComes(client)), ["4"]);
  await client.call("COMMIT", tx);
  const [dead, ...rest] = await allThatComes(client);
  assert.deepEqual([dead.text, deathOf(dead).cause, rest], ["3", "rejected", []]);
});

test("ABORT puts back what a closed subscription still held", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.send("/queue/q", "job");
  await client.subscribe("/queue/q", individual);
  await client.call("BEGIN", tx);
  await client.call("ACK", { id: (await client.message()).headers.ack, ...tx });
  await client.call("UNSUBSCRIBE", { id: "0" });
  await client.call("ABORT", tx);
  await client.subscribe("/queue/q");
  assert.equal((await client.message()).headers.redelivered, "true");
});

for (const [settings, more] of [
  [ACTIVEMQ, ["2"]],
  [RABBITMQ, []],
] as const) {
  test(`${settings.profile}: whether an ACK that is held makes room for the next message`, async (t) => {
    const { client } = await standIn(t, settings);
    await sendAll(client, "/queue/q", numbers(3));
    await client.subscribe("/queue/q", { ...individual, "stompgate-prefetch": 1 });
    await client.call("BEGIN", tx);
    await client.call("ACK", { id: (await client.message()).headers.ack, ...tx });
    assert.deepEqual(texts(await allThatComes(client)), more);
  });
}

test("rabbitmq: a SEND's RECEIPT waits for the COMMIT, holds up no other, and is dropped by ABORT", async (t) => {
  const { client } = await standIn(t, RABBITMQ);
  for (const transaction of ["kept", "dropped"]) {
    client.write("BEGIN", { transaction });
    client.write("SEND", { destination: "/queue/q", transaction, receipt: `${transaction} send` });
  }
  client.write("SEND", { destination: "/queue/q", receipt: "plain" });
  client.write("ABORT", { transaction: "dropped", receipt: "abort" });
  client.write("COMMIT", { transaction: "kept", receipt: "commit" });
  const receipts = (await allThatComes(client)).map(({ headers }) => headers["receipt-id"]);
  assert.deepEqual(receipts, ["plain", "abort", "kept send", "commit"]);
});

test("a transaction's events follow its RECEIPT, and keep their order with later ones", async (t) => {
  const { client } = await standIn(t, ACTIVEMQ);
  await client.subscribe("/topic/t");
  client.write("BEGIN", tx);
  client.write("SEND", { destination: "/queue/q", ...tx });
  for (const n of numbers(500)) client.write("SEND", { destination: "/topic/t", ...tx }, n);
  client.write("COMMIT", { ...tx, receipt: "c" });
  client.write("SEND", { destination: "/topic/t" }, "501");
  await client.next("RECEIPT");
  assert.deepEqual(await bodies(client, 501), numbers(501));
});

test("what is held counts toward the budget, and there are limits", async (t) => {
  const { server, client } = await standIn(t, { ...ACTIVEMQ, maxTransactionFrames: 3, maxTransactionBytes: 200_000 });
  await client.call("BEGIN", tx);
  await client.send("/queue/q", "x".repeat(300_000), tx);
  assert.ok(server.budget.bytes > 300_000);
  client.write("SEND", { destination: "/queue/q", ...tx });
  assert.match((await client.error("limit exceeded")).text, /STOMPGATE_MAX_TRANSACTION_BYTES/);
  await eventually(() => server.budget.bytes === 0);
  const [long, many] = [await server.connect(), await server.connect()];
  await long.call("BEGIN", tx);
  for (const _ of numbers(3)) await long.send("/queue/q", "", tx);
  long.write("SEND", { destination: "/queue/q", ...tx });
  await long.error("limit exceeded");
  for (const transaction of numbers(1001)) many.write("BEGIN", { transaction });
  assert.match((await many.error("limit exceeded")).text, /1000 open transactions/);
});

test("a transaction that has ended no longer counts toward the budget", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  for (const ending of ["COMMIT", "ABORT"]) {
    await client.call("BEGIN", tx);
    await client.send("/queue/q", "x".repeat(300_000), tx);
    await client.call(ending, tx);
    await client.sync();
    assert.ok(server.budget.bytes < 10_000, ending);
  }
});
