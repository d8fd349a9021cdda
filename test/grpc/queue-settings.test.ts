// SDK clients get a queue's settings, and their tags mean what a SEND's headers do.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { StreamRequestType, QueuesDownstreamRequestType as Type } from "../../gen/kubemq_pb.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { queuesFileOf } from "../support/queues.ts";
import { bytes, ClientID, startGrpc, text } from "./harness.ts";

async function start(t: TestContext, rule: object) {
  const clock = new FakeClock();
  const { grpc, server } = await startGrpc(t, { queuesFile: queuesFileOf(t, [{ queue: "q", ...rule }]) }, { clock });
  const send = (body: string, Tags = {}) => grpc.sendQueueMessage({ ClientID, Channel: "q", Body: bytes(body), Tags });
  return { grpc, server, clock, send };
}

test("limits, life, priority, groups and ids hold for an SDK's messages", async (t) => {
  const { grpc, clock, send } = await start(t, { maxLength: 4, priority: true, ttlMs: 9000 });
  const sent = await send("a1", { "stompgate-group": "a", "stompgate-dedup-id": "1" });
  assert.equal(Number(sent.ExpirationAt / 1_000_000n), clock.now() + 9000);
  assert.equal((await send("repeat", { "stompgate-dedup-id": "1" })).IsError, false);
  assert.match((await send("bad", { priority: "high" })).Error, /priority must be/);
  await send("a2", { "stompgate-group": "a" });
  await send("plain");
  await send("urgent", { priority: "9" });
  assert.match((await send("one too many")).Error, /^queue full/);
  const { Messages } = await grpc.downstream().get("q");
  assert.deepEqual(Messages.map(text), ["urgent", "a1", "plain"]);
  assert.deepEqual(Messages[1].Tags, { "stompgate-group": "a" });
});

test("prefetch, the ack timeout, the retry delay and maxDeliveries hold for a Get", async (t) => {
  const { grpc, clock } = await start(t, { prefetch: 2, ackTimeoutMs: 5000, retryDelayMs: 1000, maxDeliveries: 2 });
  await grpc.enqueue("q", ["1", "2", "3"]);
  const stream = grpc.downstream();
  const first = await stream.get("q");
  assert.deepEqual([first.Messages.map(text), first.Messages[0].Policy?.MaxReceiveCount], [["1", "2"], 2]);
  const waiting = stream.get("q");
  stream.send({ RequestTypeData: Type.AckRange, RefTransactionId: first.TransactionId, SequenceRange: [1n] });
  const second = await waiting;
  assert.deepEqual(second.Messages.map(text), ["3"]);
  stream.send({ RequestTypeData: Type.AckAll, RefTransactionId: second.TransactionId });
  await stream.ask({ RequestTypeData: Type.TransactionStatus, RefTransactionId: second.TransactionId });

  clock.advance(5000);
  await grpc.enqueue("q", ["4"]);
  assert.deepEqual((await grpc.pull("q")).Messages.map(text), ["4"]);
  clock.advance(1000);
  const retry = await stream.get("q");
  assert.deepEqual([retry.Messages.map(text), retry.Messages[0].Attributes?.ReceiveCount], [["2"], 2]);
  stream.send({ RequestTypeData: Type.NAckAll, RefTransactionId: retry.TransactionId });
  assert.deepEqual((await grpc.pull("dlq.q")).Messages.map(text), ["2"]);
});

test("a modified message takes its original's place, even in a full queue", async (t) => {
  const { grpc, send } = await start(t, { maxLength: 1 });
  await send("original");
  const stream = grpc.single();
  await stream.ask({
    ClientID,
    Channel: "q",
    StreamRequestTypeData: StreamRequestType.ReceiveMessage,
    WaitTimeSeconds: 20,
  });
  const ModifiedMessage = { ClientID, Channel: "q", Body: bytes("modified") };
  const reply = await stream.ask({ StreamRequestTypeData: StreamRequestType.SendModifiedMessage, ModifiedMessage });
  assert.deepEqual([reply.Error, (await grpc.pull("q")).Messages.map(text)], ["", ["modified"]]);
});
