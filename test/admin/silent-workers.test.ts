import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { StreamRequestType, QueuesDownstreamRequestType as Type } from "../../gen/kubemq_pb.ts";
import { Connections } from "../../src/admin/shapes/index.ts";
import { USUAL_PATIENCE_MS } from "../../src/broker/queues/ack-monitor.ts";
import type { SettingsInput } from "../../src/server/settings.ts";
import { fileOf, usersText } from "../access/support.ts";
import { grpcClient } from "../grpc/harness.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { individual, oneAtATime, queuesFileOf } from "../support/queues.ts";
import { samplesIn } from "./samples.ts";
import { startAdmin } from "./support.ts";

const TIMEOUT_MS = 30_000;

async function start(t: TestContext, settings: SettingsInput = {}) {
  const clock = new FakeClock();
  const admin = await startAdmin(t, settings, { clock });
  const rows = async (query = "") => Connections.parse(await admin.get(`/api/connections?${query}`)).connections;
  const marked = async () => (await rows()).filter((row) => row.not_acknowledging).map((row) => row.given_id);
  return { admin, clock, rows, marked };
}

test("of 30 workers on one login, the one that never acknowledges is marked and stays first", async (t) => {
  const { admin, clock, rows, marked } = await start(t, { usersFile: fileOf(t, await usersText({ app: "pw" })) });
  const connect = (name: string) => admin.connect({ login: "app", passcode: "pw", "client-id": name });
  const workers = [];
  for (let index = 0; index < 29; index++) workers.push(await connect(`worker-${index}`));
  const stuck = await connect("stuck");
  await stuck.subscribe("/queue/jobs", { ...individual, "prefetch-count": 4 });
  for (let sent = 0; sent < 100; sent++) await workers[0].send("/queue/jobs");
  await stuck.messages(4);
  for (const _ of [1, 2]) {
    await stuck.send("/queue/barrier");
    clock.advance(TIMEOUT_MS);
    await stuck.message();
  }
  for (const worker of workers) {
    await worker.subscribe("/queue/jobs", { ...individual, "prefetch-count": 2 });
    await worker.messages(2);
  }

  const [first, ...others] = await rows("order=unsettled");
  assert.deepEqual([first.given_id, first.client_id, first.unsettled, first.ack_timeouts], ["stuck", "app", 1, 5]);
  assert.deepEqual(
    others.map((row) => [row.given_id, row.client_id, row.unsettled, row.ack_timeouts]),
    workers.map((_, index) => [`worker-${index}`, "app", 2, 0]),
  );
  assert.deepEqual(await marked(), ["stuck"]);
  assert.equal((await rows("search=Not+Acknowledging")).length, 1);
  assert.equal(samplesIn(await admin.metrics()).get('kubemq_stomp_clients_not_acknowledging{protocol="stomp"}'), 1);

  const held = (await admin.get("/api/channels/queues/jobs/messages?state=held")).messages;
  assert.equal(
    held.filter((message) => message.held_by.connection_id === first.id && message.held_by.client_id === "stuck")
      .length,
    1,
  );

  await admin.call("DELETE", `/api/connections/${first.id}`);
  const { connection } = await admin.get(`/api/connections/${first.id}`);
  assert.deepEqual([connection.unsettled, connection.not_acknowledging, connection.ack_timeouts], [0, false, 5]);
});

test("a worker with no ack timeout is caught, and one that is only behind, or idle, is not", async (t) => {
  const { admin, clock, marked } = await start(t);
  const take = async (name: string, count: number, headers = {}) => {
    const worker = await admin.connect({ "client-id": name });
    for (let sent = 0; sent < count; sent++) await worker.send(`/queue/${name}`);
    await worker.subscribe(`/queue/${name}`, { ...individual, "ack-timeout": 0, ...headers });
    const messages = await worker.messages(count);
    await worker.send("/queue/barrier");
    return { worker, messages };
  };
  const [hung, behind, idle] = [await take("hung", 2), await take("behind", 5), await take("idle", 1)];
  await take("long-jobs", 1, { "ack-timeout": 10 * USUAL_PATIENCE_MS });
  await hung.worker.ack(hung.messages[0]);
  await idle.worker.ack(idle.messages[0]);
  for (const message of behind.messages.slice(0, 4)) {
    clock.advance(USUAL_PATIENCE_MS - 1);
    await behind.worker.ack(message);
  }
  assert.deepEqual(await marked(), ["hung"]);
  await hung.worker.ack(hung.messages[1]);
  assert.deepEqual(await marked(), []);
});

test("a worker that answers after the timeout is slow, and is marked only when it stops", async (t) => {
  const { admin, clock, rows, marked } = await start(t);
  const worker = await admin.connect({ "client-id": "slow" });
  await worker.send("/queue/jobs");
  await worker.subscribe("/queue/jobs", oneAtATime);
  const first = await worker.message();
  assert.deepEqual(await marked(), []);
  clock.advance(1.5 * TIMEOUT_MS);
  await worker.message();
  await worker.ack(first);
  assert.deepEqual([await marked(), (await rows())[0].ack_timeouts], [[], 1]);
  clock.advance(1.5 * TIMEOUT_MS);
  assert.deepEqual(await marked(), []);
  clock.advance(2 * TIMEOUT_MS);
  assert.deepEqual(await marked(), ["slow"]);
});

test("answering one subscription does not excuse another, and an answer in a transaction counts", async (t) => {
  const { admin, clock, marked } = await start(t, { profile: "activemq" });
  const [partial, batching] = [
    await admin.connect({ "client-id": "partial" }),
    await admin.connect({ "client-id": "batching" }),
  ];
  const take = async (worker, queue: string) => {
    await worker.send(`/queue/${queue}`);
    await worker.subscribe(`/queue/${queue}`, { ...individual, id: queue });
    return worker.message();
  };
  await take(partial, "forgotten");
  const { headers } = await take(batching, "batched");
  batching.write("BEGIN", { transaction: "t" });
  batching.write("ACK", { id: headers.ack, transaction: "t" });
  await batching.send("/queue/barrier");
  clock.advance(USUAL_PATIENCE_MS);
  await partial.ack(await take(partial, "served"));
  assert.deepEqual(await marked(), ["partial"]);
});

test("an SDK's worker is marked in the same way", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "timed", ackTimeoutMs: TIMEOUT_MS }]);
  const { admin, clock, rows, marked } = await start(t, { grpcPort: 0, queuesFile });
  const take = async (ClientID: string, Channel: string) => {
    const grpc = grpcClient(t, admin.ports.grpc as number);
    await grpc.sendQueueMessage({ ClientID, Channel, Body: new Uint8Array(1) });
    const stream = grpc.downstream();
    return { stream, RefTransactionId: (await stream.get(Channel, { ClientID })).TransactionId };
  };
  const answer = async ({ stream, RefTransactionId }, RequestTypeData: Type) => {
    stream.send({ RequestTypeData, RefTransactionId });
    await stream.ask({ RequestTypeData: Type.TransactionStatus, RefTransactionId });
  };
  await take("hung", "untimed");
  const late = await take("late", "timed");
  await answer(await take("well", "other"), Type.AckAll);
  await answer(await take("gave-back", "another"), Type.CloseByClient);
  const single = grpcClient(t, admin.ports.grpc as number).single();
  const receive = { StreamRequestTypeData: StreamRequestType.ReceiveMessage, VisibilitySeconds: 5 };
  await single.ask({ ...receive, ClientID: "single", Channel: "another" });

  clock.advance(USUAL_PATIENCE_MS);
  assert.deepEqual(await marked(), ["hung", "late", "single"]);
  assert.deepEqual(
    (await rows()).map((row) => [row.unsettled, row.ack_timeouts]),
    [
      [1, 0],
      [0, 1],
      [0, 0],
      [0, 0],
      [0, 1],
    ],
  );
  await answer(late, Type.AckAll);
  assert.deepEqual(await marked(), ["hung", "single"]);
});
