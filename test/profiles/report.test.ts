// With default settings, nothing that a profile would change goes unnoticed.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startAdmin } from "../admin/support.ts";
import { individual } from "../support/queues.ts";
import type { TestServer } from "../support/server.ts";
import { refusal, standIn } from "./support.ts";

const seen = (server: TestServer) =>
  server.monitor.compatibility
    .list()
    .map(({ name }) => name)
    .sort();

test("each refusal names the setting that would allow it", async (t) => {
  const { server } = await standIn(t, {});
  const cases = [
    [
      "transactions not supported",
      "BEGIN",
      { transaction: "t" },
      "STOMPGATE_TRANSACTIONS=true, or STOMPGATE_PROFILE=activemq or artemis or rabbitmq",
    ],
    [
      "selectors not supported",
      "SUBSCRIBE",
      { destination: "/queue/q", selector: "a = 1" },
      "STOMPGATE_SELECTORS=true",
    ],
    ["invalid destination", "SUBSCRIBE", { destination: "/temp-queue/x" }, "STOMPGATE_TEMPORARY_QUEUES=true"],
    ["invalid destination", "SEND", { destination: "/exchange/e/k" }, "needs STOMPGATE_PROFILE=rabbitmq."],
    ["invalid destination", "SEND", { destination: "/queue/a b" }, "STOMPGATE_LOOSE_NAMES=true"],
    ["invalid destination", "SEND", { destination: "/queue/a..b" }, "STOMPGATE_LOOSE_NAMES=true"],
    ["invalid destination", "SUBSCRIBE", { destination: "/queue/a.>" }, "needs STOMPGATE_PROFILE=activemq."],
  ] as const;
  for (const [message, command, headers, setting] of cases) {
    const text = await refusal(server, message, command, headers);
    assert.ok(text.includes(setting), text);
  }
  for (const destination of ["/queue", "/topic", "/queue/a.*"])
    assert.doesNotMatch(await refusal(server, "invalid destination", "SEND", { destination }), /STOMPGATE_/);
});

test("the report sees what looks like ordinary use", async (t) => {
  const { server, client, clock } = await standIn(t, { durableSubscriptions: false });
  await client.subscribe("/queue/plain/name", individual);
  await client.send("/queue/plain/name", "", { "reply-to": "/queue/replies", expires: 0 });
  await server.connect({ host: "localhost", "heart-beat": "10000,10000" });
  assert.deepEqual(seen(server), []);

  await client.nack(await client.message());
  await client.message();
  clock.advance(31_000);
  for (const id of ["/queue/Consumer/A/VirtualTopic/T", "/topic/a.b"]) await client.subscribe(id, { id });
  await client.subscribe("/queue/q", { id: "q", "prefetch-count": 500 });
  await client.send("/queue/a,b", "", { "reply-to": "/temp-queue/r" });
  await server.connect({ "heart-beat": "4000,4000" });
  // biome-ignore format: a list of names
  assert.deepEqual(seen(server), [
    "NACK", "ack timeout", "comma", "dotted destination", "fast heart-beats", "large prefetch",
    "reply-to", "virtual topic",
  ]);
});

test("the report has all the features of a frame that is refused for one", async (t) => {
  const { server } = await standIn(t, {});
  await refusal(server, "selectors not supported", "SUBSCRIBE", {
    destination: "/topic/a/#",
    selector: "a",
  });
  await refusal(server, "transactions not supported", "SEND", {
    destination: "/exchange/e/k",
    transaction: "t",
    "reply-to": "/temp-queue/r",
  });
  await refusal(server, "invalid destination", "SEND", { destination: "/queue/a b", JMSXGroupID: "g" });
  const expected = ["#", "/exchange/", "JMSXGroupID", "loose name", "reply-to", "selector", "transaction"];
  assert.deepEqual(seen(server), expected);
});

test("the verdict names the settings or the profile that would serve, and under that the report is empty", async (t) => {
  const server = await startAdmin(t);
  const verdict = async () => (await server.get("/api/stomp/compatibility")).verdict;
  assert.deepEqual({ ...(await verdict()), summary: "" }, { summary: "", profile: null, settings: [], unserved: [] });
  await refusal(server, "transactions not supported", "BEGIN", { transaction: "t" });
  assert.equal(
    (await verdict()).summary,
    "Set STOMPGATE_PROFILE=activemq or artemis or rabbitmq, or only STOMPGATE_TRANSACTIONS=true.",
  );
  const program = async (against: TestServer) => {
    const client = await against.connect();
    await client.subscribe("/topic/a.*", { durable: "true", "auto-delete": "false" });
    await client.subscribe("/queue/q", { id: "1", "x-max-length": 5 });
    await client.send("/topic/b", "", { persistent: "true" });
    await client.send("/queue/r", "", { priority: 1, expiration: 1000, "reply-to": "/temp-queue/r" });
    return client;
  };
  await (await program(server)).subscribe("/topic/c", { id: "2", "activemq.noLocal": "true" });
  const summary = "Set STOMPGATE_PROFILE=rabbitmq. That leaves: activemq.noLocal.";
  assert.deepEqual(await verdict(), { summary, profile: "rabbitmq", settings: [], unserved: ["activemq.noLocal"] });
  const served = await startAdmin(t, { profile: "rabbitmq" });
  await program(served);
  assert.deepEqual(seen(served), []);
});
