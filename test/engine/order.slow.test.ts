import assert from "node:assert/strict";
import { test } from "node:test";
import { ack, consume, enqueue, message } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { oneAtATime, sendGrouped, serverWith, workThrough } from "../support/queues.ts";
import { startTestServer } from "../support/server.ts";
import { numbers } from "../support/wire.ts";

const Q = "/queue/q";

test("a higher priority goes first, also past what was read ahead, and equals keep their order", async (t) => {
  const { client } = await serverWith(t);
  await sendGrouped(client, "1!0", "2", "3!4", "4!9", "5!5", "6!9", ...numbers(3000, 7));
  await client.subscribe(Q, oneAtATime);
  assert.deepEqual(await workThrough(client, 1005), ["4!9", "6!9", "5!5", "2", "3!4", ...numbers(1000, 7)]);
  const held = await client.message();
  await sendGrouped(client, "0!8");
  await client.ack(held);
  assert.deepEqual(await workThrough(client, 2001), ["0!8", ...numbers(1999, 1008), "1!0"]);
});

test("many groups of large messages fill a cumulative consumer's window, and hold up nobody else", async (t) => {
  const { server, client } = await serverWith(t);
  for (const number of numbers(80))
    client.write("SEND", { destination: Q, "stompgate-group": Number(number) % 40 }, Buffer.alloc(1024 * 1024, "x"));
  await client.subscribe(Q, { ack: "client" });
  const bystander = await server.connect();
  await client.messages(32);
  await bystander.send("/queue/other", "job");
  await bystander.subscribe("/queue/other");
  await Promise.all([bystander.message(), client.messages(32)]);
});

test("scattered delays end in order of time, across a backlog that falls due all at once", async (t) => {
  const clock = new FakeClock();
  const { broker } = await startTestServer(t, { port: "off" }, { clock });
  // More than two parts of the index, and than several slices.
  const delays = Array.from({ length: 10_000 }, (_, index) => 1000 + ((index * 7919) % 10_000));
  const sentAt = clock.now();
  await Promise.all(delays.map((delay) => enqueue(broker, message("q", `${delay}`), { deliverAt: sentAt + delay })));
  const consumer = consume(broker, "q", 500, ack);
  await broker.channels.create("events", "barrier");
  clock.advance(1099);
  assert.deepEqual(await consumer.takeTexts(100), numbers(100, 1000));
  await eventually(() => clock.advance(10_000) ?? consumer.all.length > 100);
  assert.deepEqual(await consumer.takeTexts(9900), numbers(9900, 1100));
});
