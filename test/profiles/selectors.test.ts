import assert from "node:assert/strict";
import { test } from "node:test";
import { individual, queuesFileOf } from "../support/queues.ts";
import { numbers, texts, wireTest } from "../support/wire.ts";
import { ACTIVEMQ, allThatComes, bodies, refusal, standIn } from "./support.ts";

wireTest("selectors choose among events and stored messages", async ({ start, name }) => {
  const client = await (await start({ selectors: true })).connect();
  for (const destination of [`/topic/${name}`, `/topic-store/${name}`]) {
    await client.subscribe(destination, { id: destination, selector: "n > 8 AND region = 'eu'" });
    for (const n of numbers(12)) await client.send(destination, n, { n, region: n === "10" ? "us" : "eu" });
    assert.deepEqual(await bodies(client, 3), ["9", "11", "12"]);
  }
  await client.subscribe(`/topic-store/${name}`, { selector: "region = 'us'", "start-from": "first" });
  assert.equal((await client.message()).headers["kubemq-sequence"], "10");
});

wireTest("members of a group with different selectors lose nothing to each other", async ({ start, name }) => {
  const client = await (await start({ selectors: true })).connect();
  for (const destination of [`/topic/${name}`, `/topic-store/${name}`]) {
    for (const rest of [0, 1])
      await client.subscribe(destination, { id: destination + rest, group: "g", selector: `n % 2 = ${rest}` });
    for (const n of [1, 3, 5, 2, 4, 6]) await client.send(destination, String(n), { n });
    assert.deepEqual((await bodies(client, 6)).sort(), numbers(6));
  }
});

test("on a queue, what no selector matches stays, in order, and holds up nothing", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  for (const n of numbers(5000)) client.write("SEND", { destination: "/queue/q", n }, n);
  await client.subscribe("/queue/q", { selector: "n % 1000 = 0", ...individual, "activemq.prefetchSize": 1 });
  for (const n of ["1000", "2000", "3000", "4000", "5000"]) {
    const message = await client.message();
    assert.equal(message.text, n);
    await client.ack(message);
  }
  await client.send("/queue/q", "late", { n: 0 });
  await client.nack(await client.message(), { "stompgate-requeue": "true" });
  assert.equal((await client.message()).headers.redelivered, "true");
  const other = await server.connect();
  await other.subscribe("/queue/q");
  assert.deepEqual(
    await bodies(other, 4995),
    numbers(5000).filter((n) => !n.endsWith("000")),
  );
});

test("a consumer that is busy keeps nothing from one with a selector, and both get work", async (t) => {
  const { server, client } = await standIn(t, ACTIVEMQ);
  const [busy, choosy] = [await server.connect(), await server.connect()];
  await busy.subscribe("/queue/q", { ...individual, "activemq.prefetchSize": 1 });
  for (const n of numbers(3)) await client.send("/queue/q", n, { n });
  await choosy.subscribe("/queue/q", { selector: "n > 0" });
  assert.deepEqual(await bodies(choosy, 2), ["2", "3"]);
  await busy.subscribe("/queue/q", { id: "free" });
  for (const n of numbers(40)) await client.send("/queue/q", n, { n });
  const shares = [(await allThatComes(busy)).length - 1, (await allThatComes(choosy)).length];
  assert.equal(shares[0] + shares[1], 40);
  assert.ok(Math.min(...shares) >= 8, String(shares));
});

test("a selector keeps priorities, and works for a browser", async (t) => {
  const { client } = await standIn(t, { ...ACTIVEMQ, queuesFile: queuesFileOf(t, [{ queue: "q", priority: true }]) });
  for (const priority of [1, 9, 5, 7]) await client.send("/queue/q", String(priority), { priority });
  await client.subscribe("/queue/q", { id: "b", browser: "true", selector: "JMSPriority < 6" });
  assert.deepEqual(await bodies(client, 3), ["1", "5", ""]);
  await client.subscribe("/queue/q", { selector: "JMSPriority <> 7" });
  assert.deepEqual(texts(await allThatComes(client)), ["9", "5", "1"]);
});

test("a bad or oversized selector is an invalid subscription, with the position", async (t) => {
  const { server } = await standIn(t, ACTIVEMQ);
  const subscribe = (selector: string) =>
    refusal(server, "invalid subscription", "SUBSCRIBE", { destination: "/queue/q", selector });
  assert.match(await subscribe("a = 1 AND"), /a name or a value is expected at position 10/);
  assert.match(await subscribe("a = 1 OR ".repeat(600)), /limit of 4096 characters at position 4097/);
});
