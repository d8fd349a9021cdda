import assert from "node:assert/strict";
import { test } from "node:test";
import { StreamRequestType, QueuesDownstreamRequestType as Type } from "../../gen/kubemq_pb.ts";
import { Overview } from "../../src/admin/shapes/index.ts";
import { bytes, ClientID, grpcClient } from "../grpc/harness.ts";
import { eventually } from "../support/eventually.ts";
import { samplesIn } from "./samples.ts";
import { type Admin, startAdmin } from "./support.ts";

const overviewOf = async (admin: Admin) => Overview.parse(await admin.get("/api/overview"));

test("a queue drained with automatic acknowledgement has as many settled as delivered", async (t) => {
  const admin = await startAdmin(t, { grpcPort: 0 });
  const grpc = grpcClient(t, admin.ports.grpc as number);
  await grpc.enqueue("jobs", [..."abcdefghij"]);
  await grpc.pull("jobs", 2);
  await grpc.downstream().get("jobs", { MaxItems: 3, AutoAck: true });
  const client = await admin.connect();
  await client.subscribe("/queue/jobs", { ack: "auto" });
  await client.messages(5);
  await eventually(async () => (await overviewOf(admin)).queued === 0);
  const { traffic, traffic_by_protocol } = await overviewOf(admin);
  assert.deepEqual([traffic.delivered, traffic.settled], [10, 10]);
  assert.deepEqual([traffic_by_protocol.stomp.settled, traffic_by_protocol.grpc.settled], [5, 5]);
});

test("deliveries are settled by each answer that covers them, and once", async (t) => {
  const admin = await startAdmin(t, { profile: "activemq" });
  const client = await admin.connect();
  const settled = async () => (await overviewOf(admin)).traffic.settled;
  for (const body of "abcde") await client.send("/queue/jobs", body);
  await client.subscribe("/queue/jobs", { ack: "client" });
  const messages = await client.messages(5);
  for (const _ of [1, 2]) await client.ack(messages[2]);
  assert.equal(await settled(), 3);
  await client.nack(messages[3], { requeue: "false" });
  client.write("BEGIN", { transaction: "t" });
  client.write("ACK", { id: messages[4].headers.ack, transaction: "t" });
  await client.send("/queue/barrier");
  assert.equal(await settled(), 4);
  await client.call("COMMIT", { transaction: "t" });
  assert.equal(await settled(), 5);
});

test("STOMP, gRPC and the API are counted together and apart", async (t) => {
  const admin = await startAdmin(t, { grpcPort: 0 });
  const grpc = grpcClient(t, admin.ports.grpc as number);
  const client = await admin.connect();
  const Body = bytes("x");

  const events = await grpc.events({ SubscribeTypeData: 1, Channel: "news" });
  await client.subscribe("/topic/news");
  await client.send("/topic/news");
  await grpc.sendEvent({ ClientID, Channel: "news", Body });
  await admin.send("events", "news", { body: "x" });
  await Promise.all([events.take(3), client.messages(3)]);
  await assert.rejects(grpc.sendEvent({ ClientID, Channel: "bad name", Body }));

  await grpc.sendEvent({ ClientID, Channel: "log", Body, Store: true });
  await (await grpc.events({ SubscribeTypeData: 2, Channel: "log", EventsStoreTypeData: 2 })).next();

  const queries = await grpc.requests({ SubscribeTypeData: 4, Channel: "ask" });
  const asked = grpc.sendRequest({ ClientID, RequestTypeData: 2, Channel: "ask", Body, Timeout: 20_000 });
  const { RequestID, ReplyChannel } = await queries.next();
  await grpc.sendResponse({ ClientID, RequestID, ReplyChannel, Executed: true });
  await asked;

  await grpc.enqueue("jobs", ["a", "b", "c"]);
  const single = grpc.single();
  const { Message } = await single.ask({ ClientID, StreamRequestTypeData: 1, Channel: "jobs", WaitTimeSeconds: 20 });
  await single.ask({ StreamRequestTypeData: StreamRequestType.AckMessage, RefSequence: Message.Attributes.Sequence });
  const stream = grpc.downstream();
  const RefTransactionId = (await stream.get("jobs")).TransactionId;
  stream.send({ RequestTypeData: Type.AckRange, RefTransactionId, SequenceRange: [2n] });
  await stream.ask({ RequestTypeData: Type.TransactionStatus, RefTransactionId });

  const { traffic, traffic_by_protocol } = await overviewOf(admin);
  assert.deepEqual(traffic_by_protocol, {
    stomp: { sent: 1, refused: 0, delivered: 3, settled: 0, connections: 1 },
    grpc: { sent: 7, refused: 1, delivered: 9, settled: 2, connections: 1 },
    api: { sent: 1, refused: 0, delivered: 0, settled: 0, connections: 0 },
  });
  assert.deepEqual(traffic, { sent: 9, refused: 1, delivered: 12, settled: 2, connections: 2 });

  const samples = samplesIn(await admin.metrics());
  for (const [protocol, figures] of Object.entries(traffic_by_protocol)) {
    const names = [
      "messages_in_total",
      "messages_refused_total",
      "messages_out_total",
      "messages_settled_total",
      "clients",
    ];
    const served = names.map((name) => samples.get(`kubemq_stomp_${name}{protocol="${protocol}"}`));
    assert.deepEqual(served, Object.values(figures));
  }
  assert.equal(samples.get("kubemq_stomp_connections"), 1);
  assert.equal(samples.get('kubemq_stomp_operations_total{operation="send",status="success"}'), 1);
});
