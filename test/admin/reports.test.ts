import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { AuditRecords, Features, Warnings } from "../../src/admin/shapes/index.ts";
import { samplesIn } from "./samples.ts";
import { startAdmin } from "./support.ts";

const manual = readFileSync("docs/monitoring.md", "utf8");

test("metrics count what clients do, under KubeMQ's names, and no name adds a series", async (t) => {
  const admin = await startAdmin(t);
  const samples = async () => samplesIn(await admin.metrics());
  const before = await samples();
  const client = await admin.connect();
  await client.subscribe("/queue/jobs", { ack: "client-individual" });
  await client.send("/queue/jobs", "poison", { "x-odd": "1" });
  await client.send("/topic-store/log");
  await client.nack(await client.message());
  await client.nack(await client.message(), { requeue: "false" });
  const careless = await admin.connect();
  careless.write("SEND", { destination: "/queue/" });
  await careless.error("invalid destination");

  const after = await samples();
  assert.deepEqual([...after.keys()], [...before.keys()]);
  for (const [name, value] of Object.entries({
    connections: 1,
    'operations_total{operation="send",status="success"}': 2,
    'operations_total{operation="send",status="error"}': 1,
    'operations_total{operation="deliver",status="success"}': 2,
    'operation_duration_seconds_count{operation="connect"}': 2,
    'operation_duration_seconds_bucket{operation="connect",le="+Inf"}': 2,
    'failures_total{event="publish.error"}': 1,
    redeliveries_total: 1,
    dead_lettered_total: 1,
    queued_messages: 1,
    dead_letter_messages: 1,
    stored_messages: 1,
    backend_up: 1,
  })) {
    assert.equal(after.get(`kubemq_stomp_${name}`), value, name);
  }
});

test("the manual's tables of metrics, alerts and routes are the code's", async (t) => {
  const admin = await startAdmin(t);
  await (await admin.connect()).send("/queue/jobs");
  const text = (await admin.metrics()) + (await (await admin.request("GET", "/metrics/channels")).text());
  const metrics = [...text.matchAll(/^# HELP (\S+) (.*)\n# TYPE \S+ (\w+)\n(?:\w+\{(.*)\})?/gm)].map(
    ([, name, help, type, labels = ""]) => {
      const names = [...labels.matchAll(/(\w+)="/g)]
        .map(([, label]) => `\`${label}\``)
        .filter((label) => label !== "`le`");
      return `| \`${name}\` | ${type} | ${names.join(", ")} | ${help} |`.replace("|  |", "| |");
    },
  );
  assert.deepEqual(manual.match(/^\| `(kubemq_stomp|process)_.*$/gm), metrics);

  const rules = readFileSync("deploy/alerts.yml", "utf8");
  assert.deepEqual(manual.match(/(?<=^\| `)Stompgate\w+/gm), rules.match(/(?<=alert: )\w+/g));

  const { paths, openapi } = await (await admin.request("GET", "/api/openapi.json")).json();
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  assert.equal(openapi, "3.1.0");
  assert.deepEqual(
    readFileSync("docs/api.md", "utf8")
      .match(/(?<=^\| `)(GET|POST|DELETE) [^`]+/gm)
      .sort(),
    routes.sort(),
  );
});

test("ACKs out of order become one warning that names the connection and the cure", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect({ "client-id": "pool" });
  await client.subscribe("/queue/jobs", { ack: "client" });
  for (let round = 0; round < 2; round++) {
    for (const body of ["slow", "quick"]) await client.send("/queue/jobs", body);
    for (const message of (await client.messages(2)).reverse()) await client.ack(message);
  }
  const { warnings } = Warnings.parse(await admin.get("/api/stomp/warnings"));
  assert.deepEqual(
    warnings.map(({ kind, connection_id, client_id, destination, count }) => [
      kind,
      connection_id,
      client_id,
      destination,
      count,
    ]),
    [["acks out of order", client.connected.headers.session, "pool", "/queue/jobs", 2]],
  );
  assert.match(warnings[0].cure, /client-individual/);
  assert.equal((await admin.get("/api/overview")).recent_warnings, 1);
});

test("the compatibility report says what was ignored or refused, how often, by whom, and what to do", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect({ "client-id": "legacy" });
  await client.send("/queue/jobs", "", { priority: 9, expiration: 1000 });
  await client.send("orders", "", { priority: 1 });
  client.write("SUBSCRIBE", { id: 1, destination: "/queue/jobs", selector: "a > 1" });
  await client.error("selectors not supported");
  const { features } = Features.parse(await admin.get("/api/stomp/compatibility"));
  assert.deepEqual(
    features.map(({ name, outcome, count, clients }) => [name, outcome, count, clients[0].client_id]).sort(),
    [
      ["expiration", "ignored", 1, "legacy"],
      ["no prefix", "defaulted", 1, "legacy"],
      ["priority", "ignored", 2, "legacy"],
      ["selector", "refused", 1, "legacy"],
    ],
  );
  assert.match(features.find(({ name }) => name === "expiration").advice, /STOMPGATE_FOREIGN_HEADERS=true/);
  const { events } = AuditRecords.parse(await admin.get("/api/audit"));
  assert.deepEqual(events.map(({ event }) => event).sort(), [
    "client.connected",
    "client.disconnected",
    "subscription.error",
  ]);

  await (await admin.connect({ "client-id": "newcomer" })).send("/queue/jobs", "", { priority: 9 });
  const countFor = async (search) => (await admin.get(`/api/stomp/compatibility?search=${search}`)).features[0].count;
  assert.deepEqual([await countFor("priority"), await countFor("newcomer")], [3, 1]);
});
