import assert from "node:assert/strict";
import { test } from "node:test";
import { isDeepStrictEqual } from "node:util";
import { refusal } from "../profiles/support.ts";
import { binding, definitionsFileOf, exchange, inHost, policy, queue } from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { individual, queuesFileOf } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { wireTest } from "../support/wire.ts";
import { startWith } from "./support.ts";

const queues = (...names: string[]) => names.map((name) => queue(name));
const DURABLE = { durable: "true", "auto-delete": "false" };

async function comesTo(server: Awaited<ReturnType<typeof startWith>>, expected: Record<string, string>) {
  const isThere = async () => isDeepStrictEqual(await server.contents(), expected);
  await eventually(isThere, "", 5000).catch(async () => assert.deepEqual(await server.contents(), expected));
}

test("each type of exchange routes, a queue gets one copy, and a cycle of exchanges ends", async (t) => {
  const server = await startWith(t, {
    exchanges: [
      exchange("orders", "topic", { "alternate-exchange": "rest" }),
      ...[
        exchange("in", "fanout"),
        exchange("rest", "fanout"),
        exchange("tasks", "direct"),
        exchange("regions", "headers"),
      ],
    ],
    queues: queues("paid", "audit", "strays", "star", "eu", "either"),
    bindings: [
      ...[
        binding("orders", "paid", "order.paid"),
        binding("orders", "audit", "order.#"),
        binding("orders", "audit", "*.paid"),
      ],
      ...[binding("in", ">orders"), binding("orders", ">in", "order.*"), binding("rest", "strays")],
      binding("tasks", "star", "*"),
      binding("regions", "eu", "", { "x-match": "all", region: "eu", tier: "gold" }),
      binding("regions", "either", "", { "x-match": "any", region: "eu", tier: "gold" }),
    ],
  });
  const client = await server.connect();
  const sends = { "in/order.paid": "a", "orders/order": "b", "orders/other": "c", "tasks/x": "d", "tasks/*": "e" };
  for (const [to, body] of Object.entries(sends)) await client.send(`/exchange/${to}`, body);
  await client.send("/exchange/regions", "f", { region: "eu", tier: "gold" });
  await client.send("/exchange/regions/any", "g", { tier: "gold" });
  assert.deepEqual(await server.contents(), {
    audit: "a b",
    paid: "a",
    strays: "c",
    star: "e",
    eu: "f",
    either: "f g",
  });
  await client.subscribe("/amq/queue/paid");
  assert.equal((await client.message()).headers.destination, "/exchange/in/order.paid");
  assert.deepEqual((await server.metrics()).match(/^kubemq_stomp_unroutable.*/gm), [
    'kubemq_stomp_unroutable_total{exchange="amq.topic"} 0',
    'kubemq_stomp_unroutable_total{exchange="tasks"} 1',
  ]);
});

wireTest(
  "an exchange reaches its queues and its subscribers, and its dead letters go on",
  async ({ t, start, name }) => {
    const definitions = inHost(name, {
      exchanges: [exchange("orders", "topic"), exchange("dlx", "fanout")],
      queues: [queue("work", { "x-dead-letter-exchange": "dlx" }), queue("parking")],
      bindings: [binding("orders", "work", "order.#"), binding("dlx", "parking")],
    });
    const server = await start({ profile: "rabbitmq", definitionsFile: definitionsFileOf(t, definitions) });
    const [listener, worker] = [await server.connect({ host: name }), await server.connect({ host: name })];
    await listener.subscribe("/exchange/orders/*.paid");
    await worker.subscribe("/amq/queue/work", individual);
    await worker.send("/exchange/orders/order.paid", "a");
    const message = await worker.message();
    for (const { headers } of [message, await listener.message()])
      assert.equal(headers.destination, "/exchange/orders/order.paid");
    await worker.nack(message, { requeue: "false" });
    await worker.subscribe("/amq/queue/parking", { id: "1" });
    const { text, headers } = await worker.message();
    assert.deepEqual(
      [text, headers["x-first-death-queue"], headers["x-first-death-reason"]],
      ["a", "work", "rejected"],
    );
  },
);

test("what is not declared is refused, and what a client has declared is remembered", async (t) => {
  const definitions = { exchanges: [exchange("inner", "fanout", {}, { internal: true })] };
  const dataDir = temporaryFolder(t);
  const first = await startWith(t, definitions, { dataDir });
  for (const command of ["SEND", "SUBSCRIBE"])
    assert.match(
      await refusal(first, "invalid destination", command, { destination: "/exchange/typo/k" }),
      /no exchange "typo"/,
    );
  await refusal(first, "access denied", "SEND", { destination: "/exchange/inner/k" });
  assert.match(
    await refusal(first, "invalid destination", "SUBSCRIBE", { destination: "/amq/queue/made" }),
    /no such queue/,
  );
  await (await first.connect()).subscribe("/queue/made");
  await first.close();
  await (await (await startWith(t, definitions, { dataDir })).connect()).subscribe("/amq/queue/made");
});

test("an exchange that leaves the file stays while a subscription is bound to it, and no message is deleted", async (t) => {
  const parts = { exchanges: [exchange("old", "topic")], queues: queues("q"), bindings: [binding("old", "q", "#")] };
  const server = await startWith(t, parts);
  const away = await server.connect();
  await away.subscribe("/exchange/old/k", DURABLE);
  await away.call("DISCONNECT");
  const client = await server.connect();
  await client.send("/exchange/old/k", "before");
  await server.redefine({});
  await client.send("/exchange/old/k", "after");
  await client.subscribe("/exchange/old/k", DURABLE);
  await client.subscribe("/amq/queue/q", { id: "q" });
  const got = (await client.messages(3)).map(({ headers, text }) => `${headers.subscription} ${text}`);
  assert.deepEqual(got.sort(), ["0 after", "0 before", "q before"]);
});

for (const [gone, left] of [
  ["host", {}],
  ["queue and exchange", inHost("shop", { queues: queues("work") })],
] as const) {
  test(`what waits for a time outlasts the removal of its ${gone} from the file`, async (t) => {
    const waits = (name: string) => queue(name, { "x-message-ttl": 1000, "x-dead-letter-exchange": "later" });
    const all = inHost("shop", {
      exchanges: [exchange("later", "x-delayed-message", { "x-delayed-type": "fanout" })],
      queues: [waits("retry"), waits("read"), queue("work")],
      bindings: [binding("later", "work")],
    });
    const server = await startWith(t, all);
    const client = await server.connect({ host: "shop" });
    await client.send("/exchange/later", "delayed", { "x-delay": 1000 });
    await client.send("/amq/queue/retry", "a", gone === "host" ? { expiration: 500 } : {});
    // This one is in memory when it expires, behind one that its consumer holds.
    for (const body of ["done", "b"]) await client.send("/amq/queue/read", body);
    await client.subscribe("/amq/queue/read", { ...individual, "prefetch-count": 1 });
    const held = await client.message();
    if (gone === "host") await client.call("ACK", { id: held.headers.ack });
    await server.redefine(left);
    const dead = { "shop:dlq.retry": "a", "shop:dlq.read": "b", ...(gone !== "host" && { "shop:read": "done" }) };
    await eventually(async () => {
      server.fakeClock.advance(1000);
      const found = await server.contents();
      return Object.keys(dead).every((name) => name in found);
    });
    await server.redefine(all);
    await eventually(async () => {
      server.fakeClock.advance(20_000);
      return "shop:work" in (await server.contents());
    });
    await comesTo(server, { ...dead, "shop:work": "delayed" });
  });
}

test("the stricter of an argument, a policy and an operator policy holds, and only the first policy applies", async (t) => {
  const most = { component: "operator_policy", name: "most", value: policy("^c", { "max-length": 1 }) };
  const server = await startWith(t, {
    queues: [queue("a", { "x-max-length": 3 }), ...queues("b", "c"), queue("full", { "x-overflow": "reject-publish" })],
    policies: [
      policy(".", { "max-length": 2, "ha-mode": "all" }),
      policy("^b", { "message-ttl": 1000 }, { priority: 1 }),
    ],
    parameters: [most],
  });
  const client = await server.connect();
  for (const name of "abc") for (const body of "123") await client.send(`/amq/queue/${name}`, body);
  for (const body of "12") await client.send("/amq/queue/full", body);
  await refusal(server, "queue full", "SEND", { destination: "/amq/queue/full" });
  assert.deepEqual(await server.contents(), { a: "2 3", b: "1 2 3", c: "3", full: "1 2" });
  server.fakeClock.advance(3000);
  await comesTo(server, { a: "2 3", c: "3", full: "1 2" });
});

test("a dead letter keeps its key, may go through the default exchange, and is kept if nobody would get it", async (t) => {
  const waits = (name: string, to: string) => queue(name, { "x-message-ttl": 1000, "x-dead-letter-exchange": to });
  const server = await startWith(t, {
    exchanges: [exchange("later", "fanout"), exchange("dlx", "direct")],
    queues: [waits("wait", ""), waits("keyed", "dlx"), waits("round", "later"), ...queues("work", "parking")],
    bindings: [
      ...["wait", "keyed"].map((name) => binding("later", name)),
      binding("dlx", "parking", "work"),
      binding("dlx", "round", "none"),
    ],
  });
  const client = await server.connect();
  await client.send("/exchange/later/work", "a");
  await client.send("/amq/queue/keyed", "b");
  server.fakeClock.advance(3000);
  await comesTo(server, { work: "a", parking: "a", "dlq.keyed": "b" });
});

test("x-delayed-message routes a message when it is due", async (t) => {
  const exchanges = [exchange("later", "x-delayed-message", { "x-delayed-type": "direct" })];
  const server = await startWith(t, { exchanges, queues: queues("q"), bindings: [binding("later", "q", "k")] });
  const client = await server.connect();
  await client.subscribe("/amq/queue/q");
  await client.send("/exchange/later/k", "late", { "x-delay": 5000 });
  await client.send("/exchange/later/k", "now");
  assert.equal((await client.message()).text, "now");
  server.fakeClock.advance(5000);
  assert.equal((await client.message()).text, "late");
});

test("a rule's deadLetterQueue gets the dead letters, in the host that they died in", async (t) => {
  const rules = [
    { queue: "q", vhost: "shop", deadLetterQueue: "/queue/own" },
    { queue: "q", deadLetterQueue: "failed/all" },
  ];
  const server = await startWith(
    t,
    { vhosts: [{ name: "shop" }, { name: "billing" }] },
    { queuesFile: queuesFileOf(t, rules) },
  );
  for (const host of ["/", "shop", "billing"]) {
    const client = await server.connect({ host });
    await client.subscribe("/queue/q", individual);
    await client.send("/queue/q", host);
    await client.nack(await client.message(), { requeue: "false" });
  }
  assert.deepEqual(await server.contents(), { "failed.all": "/", "shop:own": "shop", "billing:failed.all": "billing" });
  const queuesFile = queuesFileOf(t, [{ queue: "q", deadLetterQueue: "a.*" }]);
  await assert.rejects(startTestServer(t, { queuesFile }), /rule 1: deadLetterQueue "a\.\*"/);
});
