import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { StreamRequestType as Type } from "../../gen/kubemq_pb.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { bytes, ClientID, startGrpc, text } from "./harness.ts";

const receive = {
  ClientID,
  RequestID: "get",
  StreamRequestTypeData: Type.ReceiveMessage,
  Channel: "q",
  VisibilitySeconds: 10,
};

async function holdingOneMessage(t: TestContext) {
  const clock = new FakeClock();
  const { grpc } = await startGrpc(t, {}, { clock });
  await grpc.enqueue("q", ["a"]);
  const stream = grpc.single();
  const { RequestID, Message } = await stream.ask(receive);
  assert.deepEqual([RequestID, Message && text(Message)], ["get", "a"]);
  /** Takes everything that any queue holds. */
  const left = async () => {
    const queues = (await grpc.queuesInfo({})).Info?.Queues.filter((queue) => queue.Messages > 0n) ?? [];
    const pulled = await Promise.all(queues.map((queue) => grpc.pull(queue.Name)));
    return pulled.flatMap(({ Messages }) =>
      Messages.map((each) => `${each.Channel}:${text(each)}#${each.Attributes?.ReceiveCount}`),
    );
  };
  return { clock, stream, left };
}

const modified = (Channel: string) => ({
  StreamRequestTypeData: Type.SendModifiedMessage,
  ModifiedMessage: { ClientID, Channel, Body: bytes("b") },
});

for (const [name, request, problem, expected] of [
  ["an ack removes it", { StreamRequestTypeData: Type.AckMessage, RefSequence: 1n }, "", []],
  ["a rejection puts it back", { StreamRequestTypeData: Type.RejectMessage, RefSequence: 1n }, "", ["q:a#2"]],
  ["a resend moves it", { StreamRequestTypeData: Type.ResendMessage, Channel: "next" }, "", ["next:a#1"]],
  ["a modified message replaces it", modified("next"), "", ["next:b#1"]],
  ["a refused replacement keeps the original", modified("no good"), "Error 120", ["q:a#2"]],
] as const) {
  test(`StreamQueueMessage: ${name}, and the stream ends`, async (t) => {
    const { stream, left } = await holdingOneMessage(t);
    const reply = await stream.ask({ RequestID: "r", ...request });
    assert.deepEqual(
      [reply.RequestID, reply.StreamRequestTypeData, reply.Error.slice(0, 9)],
      ["r", request.StreamRequestTypeData, problem],
    );
    await stream.ended();
    assert.deepEqual(await left(), expected);
  });
}

test("StreamQueueMessage: visibility can be extended, and its end puts the message back", async (t) => {
  const { clock, stream, left } = await holdingOneMessage(t);
  const extend = { StreamRequestTypeData: Type.ModifyVisibility, VisibilitySeconds: 20 };
  for (const elapsedMs of [9999, 19_999]) {
    clock.advance(elapsedMs);
    assert.equal((await stream.ask(extend)).Error, "");
  }
  clock.advance(20_000);
  assert.match((await stream.next()).Error, /^Error 129/);
  await stream.ended();
  assert.deepEqual(await left(), ["q:a#2"]);
});

test("StreamQueueMessage: mistakes leave the message held, and leaving puts it back", async (t) => {
  const { stream, left } = await holdingOneMessage(t);
  for (const [request, number] of [
    [receive, 128],
    [{ StreamRequestTypeData: Type.AckMessage }, 125],
    [{ StreamRequestTypeData: Type.AckMessage, RefSequence: 2n }, 124],
    [{ StreamRequestTypeData: Type.ModifyVisibility, VisibilitySeconds: 43_201 }, 127],
    [{ StreamRequestTypeData: Type.ResendMessage }, 120],
    [{}, 206],
  ] as const) {
    assert.match((await stream.ask(request)).Error, new RegExp(`^Error ${number}:`));
  }
  stream.cancel();
  assert.deepEqual(await left(), ["q:a#2"]);
});

test("StreamQueueMessage: an empty queue is error 138, and the stream ends", async (t) => {
  const clock = new FakeClock();
  const { grpc } = await startGrpc(t, {}, { clock });
  const stream = grpc.single();
  const reply = stream.ask({ ...receive, WaitTimeSeconds: 5 });
  await eventually(async () => (await grpc.queue("q")).consumers === 1);
  clock.advance(5000);
  assert.match((await reply).Error, /^Error 138/);
  await stream.ended();
});
