import assert from "node:assert/strict";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import { ClosedConnections, ConnectionDetail, Connections } from "../../src/admin/shapes/index.ts";
import { fileOf, usersText } from "../access/support.ts";
import { grpcClient, refused } from "../grpc/harness.ts";
import { eventually } from "../support/eventually.ts";
import { openSocket, startAdmin } from "./support.ts";

const PATH = "/api/connections";

test("a connection's row has KubeMQ's fields, its traffic and what it holds", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect({ "accept-version": "1.1", "client-id": "worker", login: "ann" });
  await client.subscribe("/queue/jobs", { ack: "client-individual" });
  await client.send("/queue/jobs", "one");
  await client.message();
  const { connections, total } = Connections.parse(await admin.get("/api/stomp/connections"));
  const { bytes_in, bytes_out, connected_at, ...row } = connections[0];
  assert.equal(total, 1);
  assert.deepEqual(row, {
    id: client.connected.headers.session,
    client_id: "worker",
    given_id: "worker",
    protocol: "stomp",
    username: "ann",
    vhost: "/",
    protocol_version: "1.1",
    transport: "tcp",
    remote_addr: `127.0.0.1:${client.socket.localPort}`,
    subscriptions: 1,
    messages_in: 1,
    messages_out: 1,
    waiting_bytes: 0,
    unsettled: 1,
    dropped: 0,
    ack_timeouts: 0,
    not_acknowledging: false,
  });
  assert.deepEqual([bytes_in, bytes_out], [client.socket.bytesWritten, client.socket.bytesRead]);
  assert.ok(Math.abs(Date.parse(connected_at) - Date.now()) < 60_000);
  assert.deepEqual(ConnectionDetail.parse(await admin.get(`${PATH}/${row.id}`)).subscriptions, [
    {
      id: "0",
      destination: "/queue/jobs",
      pattern: "queues",
      channel: "jobs",
      ack: "client-individual",
      unsettled: 1,
      dropped: 0,
    },
  ]);
});

test("connections are paged, searched, ordered and found by what they subscribe to", async (t) => {
  const admin = await startAdmin(t);
  const clients = [];
  for (const name of ["Alpha", "beta", "gamma"]) clients.push(await admin.connect({ "client-id": name }));
  await clients[0].subscribe("/queues/a.b");
  await clients[1].subscribe("/topic/a/b");
  await clients[2].subscribe("/queue/a/b");
  await clients[2].send("/topic/other");
  const names = async (query: string) => {
    const { connections, total } = await admin.get(`${PATH}?${query}`);
    return [total, ...connections.map((row) => row.client_id)];
  };
  assert.deepEqual(await names("offset=1&limit=1"), [3, "beta"]);
  assert.deepEqual(await names("offset=9"), [3]);
  assert.deepEqual(await names("search=ALPHA"), [1, "Alpha"]);
  assert.deepEqual(await names("order=messages_in&limit=1"), [3, "gamma"]);
  assert.deepEqual(await names("pattern=queues&channel=a.b"), [2, "Alpha", "gamma"]);
});

test("closing a connection tells the client, frees its deliveries, and is remembered and audited", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect({ "client-id": "stuck" });
  const id = client.connected.headers.session;
  await client.subscribe("/queue/jobs", { ack: "client" });
  await client.send("/queue/jobs", "held");
  await client.message();
  await admin.call("DELETE", `${PATH}/${id}`);
  await client.error("closed by operator");

  const other = await admin.connect();
  await other.subscribe("/queue/jobs");
  assert.equal((await other.message()).text, "held");
  other.write("BEGIN", { transaction: "1" });
  await other.error("transactions not supported");
  await eventually(async () => (await admin.get(PATH)).total === 0);

  const { connections } = ClosedConnections.parse(await admin.get("/api/closed-connections"));
  assert.deepEqual(
    connections.map((row) => row.reason),
    ["transactions not supported", "closed by operator"],
  );
  assert.equal((await admin.get(`${PATH}/${id}`)).connection.reason, "closed by operator");
  const [{ fields }] = (await admin.get("/api/audit?search=operator.close")).events;
  assert.deepEqual([fields.connection, fields.client_id, fields.operator], [id, "stuck", "127.0.0.1"]);
  await admin.refused(404, /No open connection/, "DELETE", `${PATH}/${id}`);
  await admin.refused(404, /__proto__/, "GET", `${PATH}/__proto__`);
});

test("an SDK's connection is listed with STOMP's, found by its channels, and closed", async (t) => {
  const admin = await startAdmin(t, { grpcPort: 0 });
  const stomp = await admin.connect({ "client-id": "plain" });
  const grpc = grpcClient(t, admin.ports.grpc as number);
  const events = await grpc.events({ SubscribeTypeData: 1, Channel: "news.*" });
  await grpc.enqueue("jobs", ["one", "two"]);
  await grpc.downstream().get("jobs");

  const { connections } = Connections.parse(await admin.get("/api/connections"));
  assert.deepEqual(
    connections.map((row) => row.protocol),
    ["stomp", "grpc"],
  );
  const { id, bytes_in, bytes_out, remote_addr, connected_at: _, ...row } = connections[1];
  assert.deepEqual(row, {
    ...{ client_id: "tester", given_id: "tester", username: "", vhost: "/" },
    ...{ protocol: "grpc", protocol_version: "", transport: "tcp" },
    ...{ subscriptions: 2, messages_in: 2, messages_out: 2, waiting_bytes: 0, unsettled: 2, dropped: 0 },
    ...{ ack_timeouts: 0, not_acknowledging: false },
  });
  assert.ok(bytes_in > 0 && bytes_out > 0);
  assert.match(remote_addr, /^127\.0\.0\.1:\d+$/);
  const { subscriptions } = ConnectionDetail.parse(await admin.get(`/api/connections/${id}`));
  assert.deepEqual(
    subscriptions.map(({ pattern, channel, ack, unsettled }) => [pattern, channel, ack, unsettled]),
    [
      ["events", "news.*", "auto", 0],
      ["queues", "jobs", "client-individual", 2],
    ],
  );
  const [{ held_by }] = (await admin.get("/api/channels/queues/jobs/messages")).messages;
  assert.deepEqual(held_by, { connection_id: id, client_id: "tester" });
  const readers = async (query: string) =>
    (await admin.get(`/api/connections?${query}`)).connections.map((each) => each.id);
  assert.deepEqual([await readers("channel=jobs"), await readers("pattern=store&channel=jobs")], [[id], []]);
  assert.equal((await admin.get("/api/stomp/connections")).total, 1, "KubeMQ's own route lists STOMP alone");

  await admin.call("DELETE", `/api/connections/${id}`);
  await refused(events.next(), Code.Unavailable, /closed by operator/);
  await stomp.subscribe("/queue/jobs");
  assert.deepEqual(
    (await stomp.messages(2)).map(({ text }) => text),
    ["one", "two"],
  );
  const closed = await admin.get(`/api/connections/${id}`);
  assert.deepEqual(
    [closed.connection.reason, closed.connection.unsettled, closed.subscriptions],
    ["closed by operator", 0, []],
  );
  assert.equal((await admin.get(PATH)).total, 1);
});

test("an SDK's ended calls leave no subscription, and a probe of its port leaves no record", async (t) => {
  const admin = await startAdmin(t, { grpcPort: 0, usersFile: fileOf(t, await usersText({ app: "pw" })) });
  const open = async () => (await admin.get("/api/connections")).connections;
  const probe = await openSocket(t, admin.ports.grpc);
  await eventually(async () => (await open()).length === 1);
  probe.socket.destroy();
  await eventually(async () => (await open()).length === 0);

  const grpc = grpcClient(t, admin.ports.grpc as number, { authorization: "app:pw" });
  await grpc.sendQueueMessage({ ClientID: "n".repeat(1000), Channel: "jobs", Body: new Uint8Array(1) });
  const [events, stream] = [await grpc.events({ SubscribeTypeData: 1, Channel: "news" }), grpc.downstream()];
  await stream.get("jobs");
  for (const each of [events, stream]) each.cancel();
  await grpc.pull("jobs");
  await eventually(async () => (await open())[0].subscriptions === 0);
  assert.equal((await open())[0].unsettled, 0);
  grpc.disconnect();
  await eventually(async () => (await open()).length === 0);
  const { connections } = ClosedConnections.parse(await admin.get("/api/closed-connections"));
  assert.deepEqual(
    connections.map((row) => [row.client_id, row.username, row.given_id, row.reason]),
    [["app", "app", "n".repeat(256), "disconnected"]],
  );
});

test("a connection that is lost shows nothing as still unsettled", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  await client.subscribe("/queue/jobs", { ack: "client" });
  await client.send("/queue/jobs");
  await client.message();
  client.destroy();
  await eventually(async () => (await admin.get(PATH)).total === 0);
  const [row] = (await admin.get("/api/closed-connections")).connections;
  assert.deepEqual([row.reason, row.messages_out, row.unsettled], ["connection lost", 1, 0]);
});

test("a search finds, in any case, whatever a row says", async (t) => {
  const admin = await startAdmin(t, { grpcPort: 0, usersFile: fileOf(t, await usersText({ app: "pw" })) });
  const client = await admin.connect({ login: "app", passcode: "pw", "client-id": "Billing", "accept-version": "1.1" });
  await grpcClient(t, admin.ports.grpc as number, { authorization: "app:pw" }).enqueue("jobs", ["one"]);
  const found = async (list: string, search: string) =>
    (await admin.get(`/api/${list}?${new URLSearchParams({ search })}`)).connections.map((row) => row.given_id).join();
  const open = {
    bILL: "Billing",
    APP: "Billing,tester",
    gRPC: "tester",
    "STOMP 1.1 · tcp": "Billing",
    TCP: "Billing,tester",
    nobody: "",
  };
  for (const [search, names] of Object.entries(open)) assert.equal(await found("connections", search), names, search);
  client.write("SEND", { destination: "/queue/" });
  await client.error("invalid destination");
  const [{ detail }] = (await admin.get("/api/closed-connections")).connections;
  for (const search of ["billing", "Invalid Destination", detail.toUpperCase()])
    assert.equal(await found("closed-connections", search), "Billing", search);
});
