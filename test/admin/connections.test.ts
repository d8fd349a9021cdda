import assert from "node:assert/strict";
import { test } from "node:test";
import { ClosedConnections, ConnectionDetail, Connections } from "../../src/admin/shapes/index.ts";
import { eventually } from "../support/eventually.ts";
import { startAdmin } from "./support.ts";

const PATH = "/api/stomp/connections";

test("a connection's row has KubeMQ's fields, its traffic and what it holds", async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect({ "accept-version": "1.1", "client-id": "worker", login: "ann" });
  await client.subscribe("/queue/jobs", { ack: "client-individual" });
  await client.send("/queue/jobs", "one");
  await client.message();
  const { connections, total } = Connections.parse(await admin.get(PATH));
  const { bytes_in, bytes_out, connected_at, ...row } = connections[0];
  assert.equal(total, 1);
  assert.deepEqual(row, {
    id: client.connected.headers.session,
    client_id: "worker",
    given_id: "worker",
    protocol: "stomp",
    username: "ann",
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

  const { connections } = ClosedConnections.parse(await admin.get("/api/stomp/closed-connections"));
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
