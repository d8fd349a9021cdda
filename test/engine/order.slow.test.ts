import { test } from "node:test";
import { serverWith } from "../support/queues.ts";
import { numbers } from "../support/wire.ts";

const Q = "/queue/q";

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
