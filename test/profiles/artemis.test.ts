import assert from "node:assert/strict";
import { test } from "node:test";
import { individual } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts, wireTest } from "../support/wire.ts";
import { ARTEMIS, allThatComes, bodies, refusal, standIn } from "./support.ts";

const ANYCAST = { "subscription-type": "ANYCAST" };

wireTest(
  "a MULTICAST subscriber gets a plain SEND, which a gateway refuses unless it has a default pattern",
  async ({ start, name, embedded }) => {
    if (!embedded)
      assert.match(
        await refusal(await start(ARTEMIS), "not supported", "SEND", { destination: name }),
        /DEFAULT_PATTERN/,
      );
    const client = await (await start(embedded ? ARTEMIS : { ...ARTEMIS, defaultPattern: "events" })).connect();
    await client.subscribe(name, { "subscription-type": "MULTICAST" });
    await client.subscribe(name, { id: "plain" });
    await client.send(name, "to both");
    assert.deepEqual(await bodies(client, 2), ["to both", "to both"]);
  },
);

test("an address stays ANYCAST while its queue is empty and unused, also across a restart", async (t) => {
  const dataDir = temporaryFolder(t);
  const first = await startTestServer(t, { ...ARTEMIS, dataDir });
  const early = await first.connect();
  await early.send("jobs", "to nobody");
  await early.subscribe("jobs", ANYCAST);
  await first.close();

  const client = await (await startTestServer(t, { ...ARTEMIS, dataDir })).connect();
  await sendAll(client, "jobs", numbers(4));
  for (const id of ["a", "b"]) await client.subscribe("jobs", { id });
  assert.deepEqual(texts(await allThatComes(client)), numbers(4));
});

test("a name that was a topic becomes a queue when one is made in any way, and a topic again when that is deleted", async (t) => {
  const { server, client } = await standIn(t, ARTEMIS);
  const depth = async () =>
    (await server.broker.channels.list({ pattern: "queues", name: "a", offset: 0, limit: 1 })).channels[0]?.depth;
  await client.send("a");
  await server.broker.channels.create("queues", "a");
  await client.send("a");
  assert.equal(await depth(), 1);
  await server.broker.channels.delete("queues", "a");
  await client.send("a");
  assert.equal(await depth(), undefined);
});

for (const type of ["ANYCAST", "MULTICAST"]) {
  test(`${type}: a SEND to address::queue reaches that queue alone`, async (t) => {
    const { client } = await standIn(t, ARTEMIS);
    for (const id of ["mail", "billing"]) await client.subscribe(`app::${id}`, { id, "subscription-type": type });
    await sendAll(client, "app::mail", numbers(4));
    const seen = async () => (await allThatComes(client)).map(({ headers }) => headers.subscription).sort();
    assert.deepEqual(await seen(), Array(4).fill("mail"));
    await sendAll(client, "app", numbers(2));
    assert.deepEqual(await seen(), type === "ANYCAST" ? ["billing", "mail"] : ["billing", "billing", "mail", "mail"]);
  });
}

test("what was stored under another profile is found again", async (t) => {
  const dataDir = temporaryFolder(t);
  const me = { "client-id": "me" };
  const durable = { "durable-subscription-name": "s" };
  const first = await startTestServer(t, { dataDir, selectors: true });
  const early = await first.connect(me);
  await early.subscribe("/topic/both", { ...durable, selector: "kind = 'red'" });
  await early.subscribe("/topic/news", { id: "1", durable: "true", "auto-delete": "false", "x-queue-name": "mail" });
  for (const id of ["0", "1"]) await early.call("UNSUBSCRIBE", { id });
  for (const destination of ["/queue/jobs", "/queue/both", "/topic/both", "/topic/news"])
    await early.send(destination, destination, { kind: "red" });
  await first.close();

  const client = await (await startTestServer(t, { ...ARTEMIS, dataDir })).connect(me);
  const found = async (destination: string, headers = {}) => {
    await client.subscribe(destination, { id: destination + Object.keys(headers), ...headers });
    return texts(await allThatComes(client));
  };
  assert.deepEqual(await found("jobs"), ["/queue/jobs"]);
  assert.deepEqual(await found("both", { ...durable, selector: "kind = 'red'" }), ["/topic/both"]);
  assert.deepEqual(await found("both"), ["/queue/both"]);
  assert.deepEqual(await found("news::mail"), ["/topic/news"]);
});

test("the window counts bytes, and a NACK's message is in DLQ", async (t) => {
  const { client } = await standIn(t, ARTEMIS);
  for (const [size, expected] of [
    [undefined, 3],
    [0, 1],
    [-1, 5],
  ] as const) {
    const destination = `/queue/q${size}`;
    await sendAll(client, destination, Array(5).fill("x".repeat(4000)));
    await client.subscribe(destination, {
      id: destination,
      ...individual,
      ...(size !== undefined && { "consumer-window-size": size }),
    });
    const held = await allThatComes(client);
    assert.equal(held.length, expected);
    await client.nack(held[0]);
    assert.equal((await allThatComes(client)).length, Number(expected < 5));
  }
  await client.subscribe("DLQ", { selector: "AMQPriority = 4" });
  const origins = (await client.messages(3)).map(
    ({ headers }) => `${headers.destination} ${headers._AMQ_ORIG_ADDRESS}`,
  );
  assert.deepEqual(origins.sort(), ["DLQ q-1", "DLQ q0", "DLQ qundefined"]);
});
