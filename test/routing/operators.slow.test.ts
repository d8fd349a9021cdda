import assert from "node:assert/strict";
import { test } from "node:test";
import { rowsOf, shell } from "../cli/support.ts";
import { binding, definitionsFileOf, exchange, inHost, policy, queue } from "../support/definitions.ts";
import { individual } from "../support/queues.ts";
import { startWith } from "./support.ts";

const SHOP = inHost("shop", {
  exchanges: [exchange("orders", "topic", { "alternate-exchange": "rest" }), exchange("rest", "fanout")],
  queues: [queue("jobs", { "x-message-ttl": 60_000 }), queue("strays")],
  bindings: [binding("orders", "jobs", "order.*"), binding("rest", "strays")],
});

test("the API and the metrics know a channel's host, and an exchange by its name", async (t) => {
  const admin = await startWith(t, SHOP);
  const sent = await admin.call("POST", "/api/send", {
    vhost: "shop",
    destination: "/exchange/orders/order.new",
    body: "a",
  });
  assert.deepEqual(
    sent.channels.map(({ pattern, name, outcome }) => [pattern, name, outcome]),
    [["events", "shop:/exchange/orders/order.new", "published"]],
  );
  await admin.send("queues", "jobs", { body: "default" });
  await admin.refused(404, /no virtual host typo/, "POST", "/api/send", {
    channel: { pattern: "queues", name: "typo:jobs" },
  });
  const listed = async (query: string) =>
    (await admin.get(`/api/channels?${query}`)).channels.map(({ vhost, name }) => `${vhost} ${name}`).sort();
  assert.deepEqual(await listed("vhost=shop"), [
    "shop shop:/exchange/orders/order.new",
    "shop shop:jobs",
    "shop shop:strays",
  ]);
  assert.deepEqual([await listed("vhost=/"), await listed("search=shop:jo")], [["/ jobs"], ["shop shop:jobs"]]);
  assert.equal((await admin.get(`/api/channels/events/${encodeURIComponent(sent.channels[0].name)}`)).sent, 1);
  const { settings } = await admin.get("/api/channels/queues/shop:jobs/settings");
  assert.equal(settings.find(({ name }) => name === "ttlMs").source, "definitions");

  const worker = await admin.connect({ host: "shop" });
  await worker.subscribe("/amq/queue/jobs", individual);
  const [connection] = (await admin.get("/api/connections?channel=shop:jobs")).connections;
  assert.deepEqual([connection.vhost, (await admin.get("/api/connections?channel=jobs")).total], ["shop", 0]);
  await worker.nack(await worker.message(), { requeue: "false" });
  await worker.call("DISCONNECT");
  const [dead] = (await admin.get("/api/channels/queues/shop:dlq.jobs/messages")).messages;
  assert.deepEqual([dead.dead_letter.origin, dead.topic], ["shop:jobs", "shop:/exchange/orders/order.new"]);
  await admin.call("POST", `/api/channels/queues/shop:dlq.jobs/messages/${dead.sequence}/resend`, {
    body: "b",
    keep_original: true,
  });
  await admin.call("POST", "/api/channels/queues/shop:dlq.jobs/move-back");
  assert.deepEqual(await admin.contents(), { jobs: "default", "shop:jobs": "b a" });
  const depths = (await (await admin.request("GET", "/metrics/channels")).text()).match(
    /^kubemq_stomp_queue_messages\{.*"jobs.*/gm,
  );
  assert.deepEqual(depths, [
    'kubemq_stomp_queue_messages{vhost="shop",queue="jobs"} 2',
    'kubemq_stomp_queue_messages{queue="jobs"} 1',
  ]);
  await admin.refused(404, /^shop:none has no/, "GET", "/api/channels/queues/shop:none");
  assert.doesNotMatch(JSON.stringify([await admin.get("/api/audit"), await admin.get("/api/channels")]), /_stompgate/);
});

test("the routing API lists bindings, clients' too, and says where a message would go", async (t) => {
  const admin = await startWith(t, SHOP);
  await (await admin.connect({ host: "shop" })).subscribe("/exchange/orders/#.paid", { "x-queue-name": "mine" });
  const { vhosts, bindings } = await admin.get("/api/routing?vhost=shop");
  assert.deepEqual(vhosts, ["/", "shop"]);
  assert.deepEqual(
    bindings.map(({ source, key, destination }) => `${source} ${key} ${destination}`),
    ["orders order.* shop:jobs", "rest  shop:strays", "orders #.paid shop:mine"],
  );
  const route = (routing_key: string) =>
    admin.call("POST", "/api/routing/route", { vhost: "shop", exchange: "orders", routing_key });
  assert.deepEqual(await route("order.paid"), {
    exchanges: ["orders"],
    queues: ["shop:jobs", "shop:mine"],
    subscribers: false,
  });
  assert.deepEqual(await route("other"), {
    exchanges: ["orders", "rest"],
    queues: ["shop:strays"],
    subscribers: false,
  });
  await admin.refused(404, /no exchange orders/, "POST", "/api/routing/route", { exchange: "orders" });
  assert.deepEqual(await admin.contents(), {});
});

test("the command line names a host before a channel, and check lists all that a start would say", async (t) => {
  const admin = await startWith(t, SHOP);
  const cli = shell(t, {
    KUBEMQ_STOMP_URL: admin.urls.stomp as string,
    STOMPGATE_ADMIN_PORT: String(admin.ports.admin),
  });
  await cli.succeeds("send", "/exchange/orders/order.new", "hello", "--vhost", "shop");
  const labels = rowsOf(await cli.succeeds("channels", "--vhost", "shop")).map(({ CHANNEL }) => CHANNEL);
  assert.deepEqual(labels.sort(), ["shop:/exchange/orders/order.new", "shop:/queue/jobs", "shop:/queue/strays"]);
  assert.match(await cli.succeeds("peek", "shop:/queue/jobs"), /hello/);

  const bad = {
    policies: [policy("^a", { "ha-mode": "all" })],
    exchanges: [exchange("h", "x-random")],
    queues: [queue("log", { "x-queue-type": "stream" })],
  };
  const said = await cli.fails(/found 2 problems/, "check", "--definitions-file", definitionsFileOf(t, bad));
  assert.match(said, /^warning: .*ha-mode.*\nerror: .*exchange "h".*\nerror: .*queue "log".*\n$/);
});
