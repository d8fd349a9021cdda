import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { assertNothingComes, individual, queuesFileOf, serverWith } from "../support/queues.ts";
import { startTestServer } from "../support/server.ts";
import { numbers, sendAll } from "../support/wire.ts";

test("for each field the first matching rule wins, and the server's settings are the fallback", async (t) => {
  const rules = [
    { queue: "/queue/orders/eu", maxDeliveries: 2 },
    { queue: "orders/*", maxDeliveries: 3, prefetch: 7 },
    { queue: ">", prefetch: 9, ttlMs: 5 },
    { queue: "dlq.orders.>", prefetch: 1 },
  ];
  // As Notepad saves it.
  const text = `\uFEFF// Orders\r\n${JSON.stringify(rules, null, 2).replaceAll("\n", "\r\n")}`;
  const { broker } = await startTestServer(t, { queuesFile: queuesFileOf(t, text), maxDeliveries: 50 });
  const settings = ["orders.eu", "orders.us", "orders.eu.late", "dlq.orders.eu", "dlq.other"].map((name) => {
    const { maxDeliveries, prefetch, ttlMs } = broker.queueRules.of(name);
    return [maxDeliveries, prefetch, ttlMs];
  });
  assert.deepEqual(settings, [
    [2, 7, 5],
    [3, 7, 5],
    [50, 9, 5],
    [50, 1, undefined],
    [50, undefined, undefined],
  ]);
});

test("a bad file stops the start with the file, the rule and the cause", async (t) => {
  const cases: [object[] | string, RegExp][] = [
    ["", /it is empty/],
    ['[{ "queue": "a" },\n,]', /line 2: value expected/],
    ["```json\n[]\n```", /line 1: expected a number, true, false/],
    ['[{ "queue": "a", "priority": True }]', /line 1: expected a number, true, false/],
    ['[{ "queue": "a", "__proto__": { "priority": true } }]', /"__proto__" is not one of/],
    ['{ "queue": "a" }', /must be a JSON array/],
    [[{ queue: "a" }, { maxLength: 1 }], /rule 2: it needs "queue"/],
    [[{ queue: "a.>.b" }], /rule 1: queue "a.>.b": .*whole last segment/],
    [[{ queue: "a", maxLenght: 1 }], /"maxLenght" is not one of queue, maxDeliveries/],
    [[{ queue: "a", prefetch: 10_001 }], /prefetch must be a whole number from 1 to 10000/],
    [[{ queue: "a", maxDeliveries: "5" }], /maxDeliveries must be .* without quotes/],
    [[{ queue: "a", onOverflow: "drop" }], /onOverflow must be "refuse" or "dead-letter"/],
    [[{ queue: "dlq.a", onExpiry: "dead-letter" }], /cannot become a dead letter again/],
  ];
  for (const [rules, cause] of cases) {
    const queuesFile = queuesFileOf(t, rules);
    await assert.rejects(startTestServer(t, { queuesFile }), ({ message }: Error) => {
      assert.match(message, cause);
      return message.startsWith(`STOMPGATE_QUEUES_FILE ${queuesFile}: `);
    });
  }
});

test("a gateway does not start with a setting that it cannot honour", async (t) => {
  const lacking = {
    priority: true,
    dedupWindowMs: 1,
    maxLength: 1,
    maxBytes: 1,
    singleConsumer: true,
    retryMaxDelayMs: 43_200_001,
  };
  for (const [field, value] of Object.entries(lacking)) {
    const queuesFile = queuesFileOf(t, [{ queue: "a", [field]: value }]);
    await assert.rejects(
      startTestServer(t, { queuesFile, kubemqAddress: "127.0.0.1:1" }),
      new RegExp(`rule 1: ${field}: This back end cannot`),
    );
  }
});

test("a reload reaches live subscriptions, and a bad file leaves the old rules", async (t) => {
  const { server, client, queuesFile } = await serverWith(t, { prefetch: 2, singleConsumer: true });
  const second = await server.connect();
  for (const worker of [client, second]) await worker.subscribe("/queue/q", individual);
  await sendAll(client, "/queue/q", numbers(20));
  await client.messages(2);
  writeFileSync(queuesFile, "[{");
  await assert.rejects(server.reload(), /STOMPGATE_QUEUES_FILE/);
  await assertNothingComes(second);
  writeFileSync(queuesFile, JSON.stringify([{ queue: "q", prefetch: 5, maxLength: 20 }]));
  await server.reload();
  await Promise.all([client.messages(3), second.messages(5)]);
  await assertNothingComes(client);
  await assert.rejects(client.send("/queue/q", "21"), /queue full/);
});
