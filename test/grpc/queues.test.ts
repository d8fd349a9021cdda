import assert from "node:assert/strict";
import { test } from "node:test";
import { QueuesDownstreamRequestType as Type } from "../../gen/kubemq_pb.ts";
import { consume, enqueue, message } from "../broker/support.ts";
import { FaultyDisk } from "../faults/faulty-disk.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { bytes, ClientID, grpcClient, startGrpc, text } from "./harness.ts";

const counts = ({ Messages }) => Messages.map((message) => `${text(message)}#${message.Attributes.ReceiveCount}`);

test("the three ways to send keep their order, and a bad message fails alone", async (t) => {
  const { grpc } = await startGrpc(t);
  const message = (body: string, Channel = "q") => ({ ClientID, Channel, MessageID: body, Body: bytes(body) });
  const single = await grpc.sendQueueMessage(message("1"));
  assert.deepEqual([single.MessageID, single.IsError], ["1", false]);
  assert.ok(Math.abs(Number(single.SentAt / 1_000_000n) - Date.now()) < 60_000);

  const batch = await grpc.sendQueueMessagesBatch({ BatchID: "b", Messages: [message("x", "q.*"), message("2")] });
  assert.deepEqual(
    [batch.BatchID, batch.HaveErrors, batch.Results.map((result) => result.IsError)],
    ["b", true, [true, false]],
  );

  const upstream = grpc.upstream();
  const requests = {
    mixed: [message("3"), message("x", "")],
    bad: [message("x", "")],
    empty: [],
    good: [message("4")],
  };
  for (const [RequestID, Messages] of Object.entries(requests)) upstream.send({ RequestID, Messages });
  upstream.halfClose();
  const replies = (await upstream.take(4)).map((reply) => [
    reply.RefRequestID,
    [reply.Error.slice(0, 11), ...reply.Results.map((result) => result.IsError)],
  ]);
  assert.deepEqual(Object.fromEntries(replies), {
    mixed: ["", false, true],
    bad: ["Error 120: ", true],
    empty: ["no messages"],
    good: ["", false],
  });
  await upstream.ended();

  const { Messages } = await grpc.pull("q");
  assert.deepEqual(
    Messages.map((each) => [each.MessageID, each.ClientID, each.Attributes?.Sequence]),
    [1, 2, 3, 4].map((n) => [`${n}`, ClientID, BigInt(n)]),
  );
});

test("peeking leaves messages, pulling removes them, and purging counts them", async (t) => {
  const { grpc } = await startGrpc(t);
  const peek = () =>
    grpc.receiveQueueMessages({
      RequestID: "p",
      ClientID,
      Channel: "q",
      MaxNumberOfMessages: 2,
      WaitTimeSeconds: 20,
      IsPeak: true,
    });
  const early = peek();
  await grpc.enqueue("q", ["a", "b", "c", "d"]);
  await grpc.enqueue("other", ["e"]);
  for (const peeked of [await early, await peek()]) {
    assert.deepEqual(
      [peeked.RequestID, peeked.IsPeak, peeked.MessagesReceived, peeked.Messages.map(text)],
      ["p", true, 2, ["a", "b"]],
    );
  }
  assert.deepEqual(counts(await grpc.pull("q", 1)), ["a#1"]);
  await grpc.downstream().get("other");
  for (const [QueueName, TotalQueue, Waiting] of [
    ["", 2, 4n],
    ["q", 1, 3n],
    ["other;q;none;q", 2, 4n],
  ] as const) {
    const { RefRequestID, Info } = await grpc.queuesInfo({ RequestID: "i", QueueName });
    assert.deepEqual([RefRequestID, Info?.TotalQueue, Info?.Waiting], ["i", TotalQueue, Waiting]);
  }
  const purged = await grpc.ackAllQueueMessages({ RequestID: "x", ClientID, Channel: "q" });
  assert.deepEqual([purged.RequestID, purged.AffectedMessages, (await grpc.queue("q")).kept], ["x", 3n, 0]);
});

test("a Get returns at its first message, or empty when its wait is over", async (t) => {
  const clock = new FakeClock();
  const { grpc } = await startGrpc(t, {}, { clock });
  const stream = grpc.downstream();
  const waiting = stream.get("q", { RequestID: "g" });
  await eventually(async () => (await grpc.queue("q")).consumers === 1);
  await grpc.enqueue("q", ["a"]);
  const reply = await waiting;
  assert.deepEqual(
    [reply.RefRequestId, reply.RequestTypeData, reply.TransactionComplete, counts(reply)],
    ["g", Type.Get, false, ["a#1"]],
  );

  const empty = [
    stream.get("none", { WaitTimeout: 0 }),
    grpc.receiveQueueMessages({ ClientID, Channel: "none", MaxNumberOfMessages: 1 }),
  ];
  await eventually(async () => (await grpc.queue("none")).consumers === 2);
  clock.advance(1000);
  for (const { IsError, Messages } of await Promise.all(empty)) assert.deepEqual([IsError, Messages], [false, []]);
});

test("settling is silent, and does not wait behind a Get", async (t) => {
  const { grpc } = await startGrpc(t);
  await grpc.enqueue("q", ["ack", "nack", "move", "keep"]);
  const stream = grpc.downstream();
  const RefTransactionId = (await stream.get("q")).TransactionId;
  stream.send({ ClientID, RequestTypeData: Type.Get, Channel: "idle", WaitTimeout: 3_600_000 });
  stream.send({ RefTransactionId, RequestTypeData: Type.AckRange, SequenceRange: [1n] });
  stream.send({ RefTransactionId, RequestTypeData: Type.NAckRange, SequenceRange: [2n] });
  stream.send({ RefTransactionId, RequestTypeData: Type.ReQueueRange, SequenceRange: [3n], ReQueueChannel: "moved" });
  const active = await stream.ask({ RefTransactionId, RequestID: "a", RequestTypeData: Type.ActiveOffsets });
  assert.deepEqual(
    [active.RefRequestId, active.RequestTypeData, active.ActiveOffsets],
    ["a", Type.ActiveOffsets, [4n]],
  );
  assert.deepEqual(counts(await grpc.pull("q")), ["nack#2"]);
  assert.deepEqual(counts(await grpc.pull("moved")), ["move#1"]);

  stream.send({ RefTransactionId: "", RequestTypeData: Type.CloseByClient });
  stream.send({ RefTransactionId, RequestTypeData: Type.CloseByClient });
  assert.ok((await stream.ask({ RefTransactionId, RequestTypeData: Type.TransactionStatus })).TransactionComplete);
  assert.deepEqual(counts(await grpc.pull("q")), ["keep#1"]);
});

test("whole transactions are settled, from another stream too", async (t) => {
  const { grpc } = await startGrpc(t);
  await grpc.enqueue("q", ["a", "b"]);
  const receiver = grpc.downstream();
  for (const [channel, expected, RequestTypeData] of [
    ["q", ["a#1", "b#1"], Type.NAckAll],
    ["q", ["a#2", "b#2"], Type.ReQueueAll],
    ["moved", ["a#1", "b#1"], Type.AckAll],
  ] as const) {
    const reply = await receiver.get(channel);
    assert.deepEqual(counts(reply), expected);
    const other = grpc.downstream();
    other.send({ RefTransactionId: reply.TransactionId, RequestTypeData, ReQueueChannel: "moved" });
    other.halfClose();
    await other.ended();
  }
  assert.deepEqual([(await grpc.queue("q")).kept, (await grpc.queue("moved")).kept], [0, 0]);
});

test("a settling mistake is answered, and neither ends the stream nor stops the rest of a range", async (t) => {
  const { grpc } = await startGrpc(t);
  await grpc.enqueue("q", ["a", "b", "c"]);
  const stream = grpc.downstream();
  const RefTransactionId = (await stream.get("q")).TransactionId;
  for (const [request, problem] of [
    [
      { RequestTypeData: Type.AckAll, RefTransactionId: "unknown" },
      /^transaction is completed or transaction id not found$/,
    ],
    [{ RequestTypeData: Type.AckRange }, /^cannot ack empty list of of offsets$/],
    [{ RequestTypeData: Type.AckRange, SequenceRange: [1n, 9n, 1n, 2n] }, /^invalid ack sequence id 9$/],
    [{ RequestTypeData: Type.ReQueueAll, ReQueueChannel: "a b" }, /^Error 120/],
    [{ RequestTypeData: Type.CloseByServer }, /^request unknown$/],
  ] as const) {
    const reply = await stream.ask({ RequestID: "r", RefTransactionId, ...request } as never);
    assert.deepEqual([reply.IsError, reply.RefRequestId, reply.RequestTypeData], [true, "r", request.RequestTypeData]);
    assert.match(reply.Error, problem);
  }
  assert.deepEqual((await stream.ask({ RefTransactionId, RequestTypeData: Type.ActiveOffsets })).ActiveOffsets, [3n]);
});

for (const leave of ["cancel", "halfClose", "disconnect"] as const) {
  test(`${leave} gives a stream's messages back uncounted, and its waiting AutoAck Get takes nothing`, async (t) => {
    const { server, port, grpc } = await startGrpc(t);
    await grpc.enqueue("q", ["a", "b"]);
    const leaver = grpcClient(t, port);
    const stream = leaver.downstream();
    await stream.get("q");
    stream.get("later", { AutoAck: true }).catch(() => {});
    await eventually(async () => (await grpc.queue("later")).consumers === 1);
    ({ ...stream, disconnect: leaver.disconnect })[leave]();
    assert.deepEqual(counts(await grpc.pull("q")), ["a#1", "b#1"]);
    await grpc.enqueue("later", ["c"]);
    assert.deepEqual(await grpc.queue("later"), { kept: 1, consumers: 0 });
    await eventually(() => server.budget.bytes === 0);
  });
}

test("AutoAck needs no settling, even when the client half-closes straight after its Get", async (t) => {
  const { grpc } = await startGrpc(t);
  await grpc.enqueue("q", ["a", "b"]);
  const stream = grpc.downstream();
  const reply = stream.get("q", { AutoAck: true, MaxItems: 0 });
  stream.halfClose();
  assert.deepEqual(counts(await reply), ["a#1", "b#1"]);
  await stream.ended();
  assert.equal((await grpc.queue("q")).kept, 0);
});

test("a delay holds a message back, and its expiry counts from the end of the delay", async (t) => {
  const clock = new FakeClock(1_700_000_000_000);
  const { grpc } = await startGrpc(t, {}, { clock });
  const [delayed] = await grpc.enqueue("q", ["delayed"], { DelaySeconds: 10, ExpirationSeconds: 5 });
  assert.deepEqual(
    [delayed.DelayedTo - delayed.SentAt, delayed.ExpirationAt - delayed.SentAt],
    [10n ** 10n, 15n * 10n ** 9n],
  );
  await grpc.enqueue("q", ["plain"]);
  assert.deepEqual(counts(await grpc.pull("q")), ["plain#1"]);
  await grpc.enqueue("q", ["expires"], { ExpirationSeconds: 5 });
  clock.advance(12_000);
  const peek = { ClientID, Channel: "q", MaxNumberOfMessages: 1, WaitTimeSeconds: 20, IsPeak: true };
  assert.deepEqual((await grpc.receiveQueueMessages(peek)).Messages.map(text), ["delayed"]);
  const { Messages } = await grpc.pull("q");
  assert.deepEqual(
    Messages.map((message) => [text(message), message.Attributes?.ExpirationAt]),
    [["delayed", delayed.ExpirationAt]],
  );
});

test("the last NAck moves a message to its sender's dead-letter queue, or else to dlq.<name>", async (t) => {
  const { grpc } = await startGrpc(t);
  const stream = grpc.downstream();
  for (const MaxReceiveQueue of ["failed", ""]) {
    const [{ MessageID }] = await grpc.enqueue("q", ["a"], { MaxReceiveCount: 2, MaxReceiveQueue });
    for (const expected of ["a#1", "a#2"]) {
      const reply = await stream.get("q");
      assert.deepEqual([counts(reply), reply.Messages[0].Policy?.MaxReceiveCount], [[expected], 2]);
      stream.send({ RefTransactionId: reply.TransactionId, RequestTypeData: Type.NAckAll });
    }
    const [dead] = (await grpc.pull(MaxReceiveQueue || "dlq.q")).Messages;
    assert.deepEqual(
      [dead.MessageID, dead.Attributes?.ReRouted, dead.Attributes?.ReRoutedFromQueue],
      [MessageID, true, "q"],
    );
  }
});

test("a batch waits for the backlog on a slow disk, and not for messages that it cannot have", async (t) => {
  const storage = await FaultyDisk.open();
  // No time passes, so only the queue's own signal can end a batch.
  const { server, grpc } = await startGrpc(t, {}, { storage, clock: new FakeClock(), outsideClock: new FakeClock() });
  const send = (body: string, policy = {}) => enqueue(server.broker, message("q", body), policy);
  await send("held", { group: "taken" });
  await consume(server.broker, "q", 1).next();
  await send("blocked", { group: "taken" });
  await send("delayed", { deliverAt: Date.now() + 3_600_000 });
  for (const body of ["1", "2", "3"]) await send(body, { group: "free" });
  await send("4");
  storage.delayMs = 30;
  assert.deepEqual((await grpc.pull("q")).Messages.map(text).sort(), ["1", "2", "3", "4"]);
});

test("a wait that is over ends with an empty batch, also on a paused queue and a failing disk", async (t) => {
  const [storage, clock] = [await FaultyDisk.open(), new FakeClock()];
  const { server, grpc } = await startGrpc(t, {}, { storage, clock });
  for (const queue of ["paused", "failing"]) await grpc.enqueue(queue, ["job"]);
  await server.broker.channels.setPaused("paused", true);
  for (const queue of ["empty", "paused", "failing"]) {
    if (queue === "failing") storage.failure = "disk I/O error";
    const pulled = grpc.pull(queue);
    await eventually(async () => (await grpc.queue(queue)).consumers === 1);
    clock.advance(20_000);
    assert.deepEqual((await pulled).Messages, []);
  }
  storage.heal();
});

test("a Get returns while a failing disk holds up a message that is on its way back", async (t) => {
  const [storage, clock] = [await FaultyDisk.open(), new FakeClock()];
  const { grpc } = await startGrpc(t, {}, { storage, clock });
  await grpc.enqueue("q", ["job"]);
  const stream = grpc.downstream();
  const { TransactionId } = await stream.get("q");
  storage.failure = "disk I/O error";
  await stream.ask({ RequestTypeData: Type.CloseByClient, RefTransactionId: TransactionId });
  let taken: string[] | undefined;
  void stream.get("q").then(({ Messages }) => (taken = Messages.map(text)));
  await eventually(() => {
    clock.advance(20_000);
    return taken;
  });
  assert.deepEqual(taken, []);
  storage.heal();
  assert.deepEqual((await grpc.pull("q")).Messages.map(text), ["job"]);
});
