import assert from "node:assert/strict";
import { test } from "node:test";
import { Subscribe_EventsStoreType as Start, Subscribe_SubscribeType as Type } from "../../gen/kubemq_pb.ts";
import { startResponder } from "../support/responder.ts";
import { temporaryFolder } from "../support/server.ts";
import type { TestFrame } from "../support/stomp-client.ts";
import { ClientID, startGrpc } from "./harness.ts";

const everyByte = (length: number) => Buffer.from(Array.from({ length }, (_, index) => (index * 7) % 256));
const tags = Object.fromEntries([
  ["__proto__", "p"],
  ["constructor", ""],
  ["content-type", "a/b"],
  ["ключ", "\ufeff 値 😀 "],
  ["a:b", "c\nd\\"],
]);
const SAMPLES = [
  { Body: Buffer.alloc(0), Metadata: "", Tags: {} },
  { Body: Buffer.alloc(0), Metadata: "only: metadata", Tags: {} },
  { Body: everyByte(256), Metadata: "é", Tags: tags },
  { Body: everyByte(1_200_000), Metadata: "", Tags: { size: "large" } },
];

const FRAME_HEADERS = /^(destination|message-id|subscription|ack|content-length|kubemq-.*)$/;
const escaped = (text: string) => text.replaceAll("\\", "\\\\").replaceAll(":", "\\c").replaceAll("\n", "\\n");
const pairs = (fields: object) => Object.entries(fields).map((pair) => pair.map(escaped));
const headersOf = ({ Metadata, Tags }) =>
  Object.fromEntries([...pairs(Tags), ...pairs(Metadata ? { "kubemq-metadata": Metadata } : {})]);

function assertOverGrpc(message, sample) {
  assert.deepEqual(
    [message.Metadata, Object.entries(message.Tags).sort()],
    [sample.Metadata, Object.entries(sample.Tags).sort()],
  );
  assert.ok(sample.Body.equals(message.Body));
}

function assertOverStomp(message: TestFrame, sample) {
  const received = Object.entries(message.headers).filter(([name]) => !FRAME_HEADERS.test(name));
  assert.deepEqual(
    [message.headers["kubemq-metadata"] ?? "", received.sort()],
    [escaped(sample.Metadata), pairs(sample.Tags).sort()],
  );
  assert.ok(sample.Body.equals(message.body));
}

for (const [prefix, subscription] of [
  ["/topic/", { SubscribeTypeData: Type.Events }],
  ["/topic-store/", { SubscribeTypeData: Type.EventsStore, EventsStoreTypeData: Start.StartFromFirst }],
  ["/queue/", undefined],
] as const) {
  test(`${prefix} carries bodies, tags and metadata unchanged between STOMP and gRPC`, async (t) => {
    const { server, grpc } = await startGrpc(t);
    const stomp = await server.connect();
    await stomp.subscribe(`${prefix}to/stomp`);
    const subscriber = subscription && (await grpc.events({ ...subscription, Channel: "to.grpc" }));
    for (const sample of SAMPLES) {
      await stomp.send(`${prefix}to/grpc`, sample.Body, headersOf(sample));
      assertOverGrpc(subscriber ? await subscriber.next() : (await grpc.pull("to.grpc")).Messages[0], sample);

      const sent = { ClientID, Channel: "to.stomp", ...sample };
      await (subscriber ? grpc.sendEvent({ ...sent, Store: prefix === "/topic-store/" }) : grpc.sendQueueMessage(sent));
      assertOverStomp(await stomp.message(), sample);
    }
  });
}

for (const [prefix, pattern] of [
  ["/command/", "commands"],
  ["/query/", "queries"],
] as const) {
  test(`${prefix} carries bodies, tags and metadata unchanged to the responder and back`, async (t) => {
    const { server, port } = await startGrpc(t);
    let asked: object | undefined;
    await startResponder(t, `127.0.0.1:${port}`, pattern, "echo", (question) => {
      asked = { Body: question.body, Tags: question.tags, Metadata: question.metadata };
      return { executed: true, ...question };
    });
    const stomp = await server.connect();
    await stomp.subscribe("/reply/r");
    for (const sample of SAMPLES) {
      await stomp.send(`${prefix}echo`, sample.Body, { ...headersOf(sample), "reply-to": "/reply/r" });
      assertOverStomp(await stomp.message(), sample);
      assertOverGrpc(asked, sample);
    }
  });
}

test("what STOMP sends has its own id, the same for every subscriber, on redelivery and after a restart", async (t) => {
  const dataDir = temporaryFolder(t);
  const idsOn = async (grpc) => {
    const stream = grpc.downstream();
    const { TransactionId, Messages } = await stream.get("q");
    stream.send({ RefTransactionId: TransactionId, RequestTypeData: 4 });
    stream.halfClose();
    await stream.ended();
    const replay = await grpc.events({
      SubscribeTypeData: Type.EventsStore,
      EventsStoreTypeData: Start.StartFromFirst,
      Channel: "s",
    });
    return [Messages.map((message) => message.MessageID), (await replay.take(2)).map((event) => event.EventID)];
  };
  const { server, grpc } = await startGrpc(t, { dataDir });
  const subscribers = await Promise.all(
    ["e", "*"].map((Channel) => grpc.events({ SubscribeTypeData: Type.Events, Channel })),
  );
  const stomp = await server.connect();
  for (const destination of ["/topic/e", "/queue/q", "/topic-store/s"])
    await Promise.all([stomp.send(destination), stomp.send(destination)]);

  const eventIds = await Promise.all(
    subscribers.map(async (each) => (await each.take(2)).map((event) => event.EventID)),
  );
  assert.deepEqual(eventIds[0], eventIds[1]);
  const ids = await idsOn(grpc);
  for (const pair of [eventIds[0], ...ids]) assert.equal(new Set(["", ...pair]).size, 3);
  assert.deepEqual(await idsOn(grpc), ids);
  await server.close();
  assert.deepEqual(await idsOn((await startGrpc(t, { dataDir })).grpc), ids);
});

test("an expiry too far off for gRPC's nanoseconds arrives as the latest there is", async (t) => {
  const { server, grpc } = await startGrpc(t, { foreignHeaders: true });
  await (await server.connect()).send("/queue/q", "a", { expires: 253_402_300_799_000 });
  assert.equal((await grpc.pull("q")).Messages[0].Attributes?.ExpirationAt, 9_223_372_036_854_000_000n);
});
