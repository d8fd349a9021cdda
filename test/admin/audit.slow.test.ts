import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";
import { MAX_KEPT_ACTIONS } from "../../src/admin/action-record.ts";
import { AUDIT_TRAIL, GATEWAYS_AUDIT_TRAIL } from "../../src/broker/channel.ts";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { fileOf, policyFile, usersText } from "../access/support.ts";
import { FaultyDisk, FULL } from "../faults/faulty-disk.ts";
import { bytes, ClientID, grpcClient } from "../grpc/harness.ts";
import { as } from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { spawnServer } from "../support/process.ts";
import { cleanUp, temporaryFolder, uniqueName } from "../support/server.ts";
import { callAs, ROLE_RULES, startWithRoles } from "./staff.ts";
import { startAdmin } from "./support.ts";

const eventsIn = async (admin, search = "operator.") =>
  (await admin.get(`/api/audit?search=${search}`)).events.map(({ event }) => event.replace("operator.", ""));

test("each action names its operator, and is there after a kill that follows its answer", async (t) => {
  const files = [
    "--users-file",
    fileOf(t, await usersText({ olga: "olga" })),
    "--policy-file",
    policyFile(t, ROLE_RULES),
  ];
  const dataDir = temporaryFolder(t);
  const actions: [string, string, string, unknown?][] = [
    ["publish", "POST", "/api/send", { destination: "/queue/q" }],
    ["export", "GET", "/api/channels/queues/q/export"],
    ["backup", "GET", "/api/backup"],
    ["purge", "DELETE", "/api/channels/queues/q/messages"],
  ];
  for (let done = 0; done <= actions.length; done++) {
    const server = await spawnServer(t, [...files, "--data-dir", dataDir]);
    const base = `http://localhost:${server.ports.admin}`;
    const { events } = (await callAs({ base }, "olga", "GET", "/api/audit?search=olga")).data;
    assert.deepEqual(
      events
        .reverse()
        .map(({ event, fields }) => [event, fields.operator, /^(127.0.0.1|::1)$/.test(fields.operator_addr)]),
      actions.slice(0, done).map(([event]) => [`operator.${event}`, "olga", true]),
    );
    const [, ...request] = actions[done] ?? ["", "GET", "/ready"];
    assert.equal((await callAs({ base }, "olga", ...request)).status, 200);
    server.child.kill("SIGKILL");
    await server.exited;
  }
});

test("no client, purge or limit of the store reaches the trail, and no list or total shows it", async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, { grpcPort: 0, storeMaxBytes: 20, storeRetentionHours: 1 }, { clock });
  await admin.call("POST", "/api/channels/queues/q/pause");
  for (const name of [AUDIT_TRAIL, GATEWAYS_AUDIT_TRAIL]) {
    const path = `/api/channels/store/${encodeURIComponent(name)}`;
    for (const [method, rest] of [
      ["GET", "/messages"],
      ["DELETE", "/messages"],
      ["DELETE", ""],
      ["POST", "/import"],
    ])
      await admin.refused(400, /name: /, method, path + rest);
    await admin.refused(400, /./, "POST", "/api/send", { destination: `/topic-store/${name}` });
    for (const command of ["SEND", "SUBSCRIBE"]) {
      const client = await admin.connect();
      client.write(command, { id: "1", destination: `/topic-store/${name}` });
      await client.next("ERROR");
    }
  }
  const event = { ClientID, Channel: AUDIT_TRAIL, Body: bytes("x"), Store: true };
  await assert.rejects(grpcClient(t, admin.ports.grpc).sendEvent(event));

  const client = await admin.connect();
  for (let count = 0; count < 10; count++) await client.send("/topic-store/flood", "0123456789");
  for (const [stored, minutes] of [
    [2, 1],
    [0, 120],
  ]) {
    await eventually(async () => {
      clock.advance(minutes * 6000);
      return (await admin.get("/api/overview")).stored === stored;
    });
  }
  assert.equal((await admin.broker.channels.find("store", AUDIT_TRAIL, { from: 0, limit: 9 })).messages.length, 1);
  assert.doesNotMatch(JSON.stringify([await admin.get("/api/channels"), await admin.get("/api/search")]), /audit/);
});

test("a flood of one action pushes out only its own kind, in its own host", async (t) => {
  const admin = await startWithRoles(t);
  await callAs(admin, "olga", "POST", "/api/channels/queues/q/pause");
  const sends = Array.from({ length: MAX_KEPT_ACTIONS + 50 }, (_, id) => {
    const body = Buffer.from(JSON.stringify({ id, time: 0, event: "operator.pause", fields: { vhost: "shop" } }));
    return { pattern: "store", message: { channel: AUDIT_TRAIL, metadata: "", tags: NO_TAGS, body } } as const;
  });
  await admin.broker.sendTogether(sends, []).confirmation;
  const { events, total } = await admin.get(`/api/audit?offset=${MAX_KEPT_ACTIONS}`);
  assert.deepEqual([total, events[0].id, await eventsIn(admin, "olga")], [MAX_KEPT_ACTIONS + 1, 50, ["pause"]]);
  const stored = await admin.broker.channels.find("store", AUDIT_TRAIL, { from: 0, limit: 2 });
  assert.deepEqual(
    stored.messages.map(({ message }) => message.sequence),
    [1, 52],
  );
});

test("an import is on record while its upload is still open", async (t) => {
  const admin = await startAdmin(t);
  const upload = request(`${admin.base}/api/channels/queues/q/import`, { method: "POST", agent: false });
  upload.write('{"body":"x"}\n'.repeat(2500));
  await eventually(async () => (await eventsIn(admin, "import")).length > 0);
  assert.deepEqual(await eventsIn(admin, "import"), ["import_begun"]);
  (await once(upload.end(), "response"))[0].resume();
  assert.deepEqual((await eventsIn(admin, "import")).sort(), ["import", "import_begun"]);
});

test("an action that cannot be stored says so and is still listed, and reading goes on", async (t) => {
  const disk = await FaultyDisk.open();
  const admin = await startAdmin(t, {}, { storage: disk });
  cleanUp(t, () => disk.heal());
  await (await admin.connect()).send("/queue/q", "job");
  const [{ id }] = (await admin.get("/api/connections")).connections;
  disk.failure = FULL;
  await admin.refused(500, /It was done, but the audit trail could not store/, "DELETE", `/api/connections/${id}`);
  assert.equal((await admin.get("/api/channels/queues/q/messages")).messages.length, 1);
  assert.deepEqual(await eventsIn(admin), ["browse", "close"]);
});

for (const { name, start } of KUBEMQ_BACKENDS) {
  test(`gateways share their trail, and a new one has it (${name})`, async (t) => {
    const [kubemqAddress, queue] = [await start(t), uniqueName()];
    const first = await startAdmin(t, { kubemqAddress });
    await first.call("POST", "/api/send", { destination: `/queue/${queue}` });
    await first.close();
    const second = await startAdmin(t, { kubemqAddress });
    await second.call("DELETE", `/api/channels/queues/${queue}/messages`);
    await eventually(async () => (await eventsIn(second, queue)).join() === "purge,publish");
    assert.doesNotMatch(JSON.stringify(await second.get("/api/channels")), /audit/);
  });
}

test("workers that share a login are told apart in the audit trail, the warnings and the report", async (t) => {
  const admin = await startWithRoles(t);
  for (let each = 1; each <= 30; each++) {
    const worker = await admin.connect({ ...as("worker"), "client-id": `worker-${each}` });
    await worker.subscribe("/topic-store/log", { "start-from": "sequence", "start-value": 99 });
    await worker.send("/queue/q", "", { expiration: "5000" });
    await worker.call("DISCONNECT");
  }
  await eventually(async () => (await eventsIn(admin, "worker-17")).length === 3);
  assert.deepEqual(await eventsIn(admin, "worker-17"), ["client.disconnected", "client.connected", "auth.success"]);
  const [{ warnings }, { features }] = [
    await admin.get("/api/stomp/warnings?search=worker-17"),
    await admin.get("/api/stomp/compatibility?search=worker-17"),
  ];
  for (const clients of [warnings, features[0].clients])
    assert.deepEqual(
      clients.map((each) => [each.given_id, each.client_id]),
      [["worker-17", "worker"]],
    );
  assert.equal((await admin.get("/api/stomp/compatibility")).features[0].clients.length, 30);
});
