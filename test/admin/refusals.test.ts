import assert from "node:assert/strict";
import { test } from "node:test";
import { bytes, ClientID, grpcClient } from "../grpc/harness.ts";
import { queuesFileOf } from "../support/queues.ts";
import { samplesIn } from "./samples.ts";
import { startAdmin } from "./support.ts";

test("a refused message counts as refused and not as sent, however it came", async (t) => {
  const queuesFile = queuesFileOf(t, [{ queue: "q", maxLength: 2 }]);
  const admin = await startAdmin(t, { queuesFile, transactions: true, grpcPort: 0 });
  const [client, second] = [await admin.connect(), await admin.connect()];
  await client.send("/queue/q");
  for (const [sender, end] of [
    [client, "ABORT"],
    [client, "COMMIT"],
    [second, "COMMIT"],
  ] as const) {
    sender.write("BEGIN", { transaction: "t" });
    sender.write("SEND", { transaction: "t", destination: "/queue/q" });
    if (sender === client) await sender.call(end, { transaction: "t" });
    else sender.write(end, { transaction: "t" });
  }
  client.write("SEND", { destination: "/queue/q" });
  for (const each of [client, second]) await each.error("queue full");
  assert.ok(
    (await grpcClient(t, admin.ports.grpc).sendQueueMessage({ ClientID, Channel: "q", Body: bytes("x") })).IsError,
  );
  await admin.refused(409, /q/, "POST", "/api/send", { destination: "/queue/q" });

  const [{ traffic }, queue] = [await admin.get("/api/overview"), await admin.get("/api/channels/queues/q")];
  assert.deepEqual([traffic.sent, traffic.refused, queue.sent, queue.refused], [2, 4, 2, 4]);
  const samples = samplesIn(await admin.metrics());
  const sends = ["success", "error"].map(
    (status) => `kubemq_stomp_operations_total{operation="send",status="${status}"}`,
  );
  assert.deepEqual(
    sends.map((name) => samples.get(name)),
    [2, 2],
  );
});
