import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { oneAtATime } from "../support/queues.ts";
import { temporaryFolder } from "../support/server.ts";
import { samplesIn } from "./samples.ts";
import { type Admin, startAdmin, startAdminOn } from "./support.ts";

const scrape = async (admin: Admin, query = "") =>
  samplesIn(await (await admin.request("GET", `/metrics/channels${query}`)).text());

test("each queue has its own figures, deepest first, up to a limit, with its name escaped", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, { profile: "activemq" }, { clock });
  const client = await admin.connect();
  for (const body of ["one", "two", "six"]) await client.send("/queue/jobs", body);
  await client.send("/queue/jobs", "later", { "stompgate-delay": 60_000 });
  await client.subscribe("/queue/jobs", oneAtATime);
  await client.message();
  await client.subscribe("/queue/empty", { id: 1 });
  await client.subscribe("/temp-queue/mine", { id: 2 });
  await client.send("/topic-store/log");
  await admin.send("queues", 'a"}\\é', { body: "x" });
  await admin.call("POST", "/api/channels/queues/jobs/pause");
  clock.advance(7000);

  const samples = await scrape(admin);
  const depths = (all: typeof samples) => [...all].filter(([name]) => name.startsWith("kubemq_stomp_queue_messages{"));
  assert.deepEqual(depths(samples), [
    ['kubemq_stomp_queue_messages{queue="jobs"}', 3],
    ['kubemq_stomp_queue_messages{queue="a\\"}\\\\é"}', 1],
    ['kubemq_stomp_queue_messages{queue="empty"}', 0],
  ]);
  const counts = { delayed_messages: 1, unsettled_messages: 1, oldest_age_seconds: 7, consumers: 1, paused: 1 };
  for (const [name, value] of Object.entries({ ...counts, messages_in_total: 4, messages_out_total: 1 }))
    assert.equal(samples.get(`kubemq_stomp_queue_${name}{queue="jobs"}`), value, name);
  assert.equal(samples.get('kubemq_stomp_queue_oldest_age_seconds{queue="empty"}'), 0);
  assert.equal(samples.get("kubemq_stomp_omitted_queues"), 0);

  const few = await scrape(admin, "?limit=1");
  assert.deepEqual([depths(few), few.get("kubemq_stomp_omitted_queues")], [depths(samples).slice(0, 1), 2]);
  await admin.refused(400, /limit/, "GET", "/metrics/channels?limit=100000");
  assert.doesNotMatch(await admin.metrics(), /jobs/);
});

test("the queues' metrics need the token", async (t) => {
  const admin = await startAdmin(t, { adminToken: "a-token-of-some-length" });
  const statuses = [await fetch(`${admin.base}/metrics/channels`), await admin.request("GET", "/metrics/channels")];
  for (const response of statuses) await response.text();
  assert.deepEqual(
    statuses.map(({ status }) => status),
    [401, 200],
  );
});

test("the metrics and the overview have the delayed messages, the data's size, free disk and sync time", async (t) => {
  const admin = await startAdmin(t, { dataDir: temporaryFolder(t) });
  const client = await admin.connect();
  const syncs = "kubemq_stomp_sync_duration_seconds";
  const before = samplesIn(await admin.metrics());
  await client.send("/queue/jobs", "x".repeat(1_000_000), { "x-delay": 600_000 });
  const after = samplesIn(await admin.metrics());
  const overview = await admin.get("/api/overview");
  assert.deepEqual([after.get("kubemq_stomp_delayed_messages"), overview.delayed, overview.queued], [1, 1, 0]);
  for (const bytes of [after.get("kubemq_stomp_data_bytes"), overview.data_bytes]) assert.ok(bytes > 1_000_000);
  for (const bytes of [after.get("kubemq_stomp_disk_free_bytes"), overview.free_disk_bytes]) assert.ok(bytes > 0);
  for (const part of ["count", "sum"]) assert.ok(after.get(`${syncs}_${part}`) > before.get(`${syncs}_${part}`), part);
});

test("a gateway leaves out what KubeMQ cannot tell, and its queues' scrape fails while that is away", async (t) => {
  const { admin, host } = await startAdminOn(t, "kubemq");
  await (await admin.connect()).send("/queue/jobs", "one");
  const samples = await scrape(admin);
  assert.equal(samples.get('kubemq_stomp_queue_messages{queue="jobs"}'), 1);
  assert.equal(samples.has('kubemq_stomp_queue_oldest_age_seconds{queue="jobs"}'), false);
  assert.doesNotMatch(await admin.metrics(), /^kubemq_stomp_(sync|data|disk|delayed)_/m);
  await host.close();
  await eventually(() => !admin.broker.available);
  await admin.refused(503, /./, "GET", "/metrics/channels");
  assert.equal(samplesIn(await admin.metrics()).get("kubemq_stomp_backend_up"), 0);
});
