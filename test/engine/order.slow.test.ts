import assert from "node:assert/strict";
import { test } from "node:test";
import { oneAtATime, sendGrouped, serverWith, workThrough } from "../support/queues.ts";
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
