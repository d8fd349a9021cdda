import assert from "node:assert/strict";
import { test } from "node:test";
import { startServer } from "../../runtime/node/index.ts";
import { as, permission, user } from "../support/definitions.ts";
import { overStreams, startEmbedded } from "./support.ts";

test("the policy, queue rules and definitions may be objects, which a reload reads again", async (t) => {
  const policy = [{ ClientID: "ann", Channel: "q", Queues: true, Write: true }];
  const definitions = { users: [user("ann")], permissions: [permission("ann", "/")] };
  const server = await startEmbedded(t, {
    policy,
    definitions,
    queues: [{ queue: "q", maxLength: 1 }],
    adminToken: "t",
  });
  const client = await overStreams(server).client.handshake(as("ann"));
  await client.send("/queue/q");
  await assert.rejects(server.publish("/queue/q", ""), { refusal: "queue full" });
  policy[0].Channel = "other";
  await server.reload();
  client.write("SEND", { destination: "/queue/q" });
  await client.error("access denied");
  const settings = await server.admin(new Request("http://a/api/settings", { headers: { authorization: "Bearer t" } }));
  assert.match(await settings.text(), /"\(the option policy\)"/);

  await assert.rejects(startServer({ queues: [{ queue: "q", ttlMs: 0 }] }), /^Error: queues: rule 1: ttlMs must be/);
  await assert.rejects(startServer({ policy, policyFile: "policy.json" }), /policy or policyFile, not both/);
});

test("a logger gets the log, and one that throws harms nobody", async (t) => {
  const lines: unknown[] = [];
  const write = (message, fields) => {
    lines.push([message, fields.client_id]);
    throw new Error("the application's fault");
  };
  const server = await startEmbedded(t, { logger: { debug: write, info: write, warn: write, error: write } });
  await server.publish("/queue/q", "");
  assert.deepEqual(lines[0], ["client.connected", "application"]);
  await assert.rejects(startServer({ logger: write }), /logger must have the methods/);
});

test("it gives its WebSocket's address, and disposing of it or of a subscription closes that", async () => {
  const server = await startServer({ port: "off", wsPort: 0 });
  assert.deepEqual([server.url, server.wsUrl], [undefined, `ws://localhost:${server.ports.ws}`]);
  const subscription = await server.subscribe("/topic/t", () => {});
  subscription[Symbol.dispose]();
  assert.equal(await subscription.closed, undefined);
  await server[Symbol.asyncDispose]();
  await assert.rejects(server.publish("/queue/q", ""), { refusal: "server shutting down" });
});
