import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { promisify } from "node:util";
import stompit from "stompit";
import { eventually } from "../support/eventually.ts";
import { runStompgate } from "../support/process.ts";
import { cleanUp, startTestServer } from "../support/server.ts";

test("stompit uses all five patterns, with a kubemq-js program as the responder", async (t) => {
  const server = await startTestServer(t, { grpcPort: 0 });
  const command = ["node", "test/grpc/kubemq-js-responder.mjs"];
  const responder = runStompgate(t, [`127.0.0.1:${server.ports.grpc}`], { command });
  const client = await promisify(stompit.connect)({ host: "127.0.0.1", port: server.ports.stomp });
  cleanUp(t, () => client.destroy());
  client.on("error", () => {});

  const inbox = new EventEmitter();
  const arrived = on(inbox, "message");
  const subscribe = (destination: string, headers = {}) =>
    client.subscribe({ destination, ...headers }, async (error, message) => {
      if (!error) inbox.emit("message", Object.assign(message, { text: await text(message) }));
    });
  const send = (destination: string, body: string, headers = {}) =>
    new Promise((onReceipt) => client.send({ destination, ...headers }, { onReceipt }).end(body));
  const receive = async () => (await arrived.next()).value[0];

  await send("/queue/jobs", "job");
  subscribe("/queue/jobs", { ack: "client-individual" });
  client.nack(await receive());
  const again = await receive();
  assert.deepEqual([again.text, again.headers.redelivered], ["job", "true"]);
  await new Promise((onReceipt) => client.ack(again, {}, { onReceipt }));
  assert.equal((await server.broker.channels.totals()).queued, 0);

  subscribe("/topic/sensors/*");
  await send("/topic/sensors/hall", "21");
  const reading = await receive();
  assert.deepEqual([reading.headers.destination, reading.text], ["/topic/sensors/hall", "21"]);

  for (const body of ["first", "second"]) await send("/topic-store/log", body);
  subscribe("/topic-store/log", { "start-from": "sequence", "start-value": 2 });
  const replayed = await receive();
  assert.deepEqual([replayed.headers["kubemq-sequence"], replayed.text], ["2", "second"]);

  await eventually(async () => {
    assert.equal(responder.child.exitCode, null, responder.output.stderr);
    const { channels } = await server.broker.channels.list({ name: "orders.exec", offset: 0, limit: 5 });
    return channels.filter((channel) => channel.consumers > 0).length === 2;
  });
  subscribe("/reply/me");
  for (const [destination, body, timeout, error, answer] of [
    ["/command/orders/exec", "ship", 20_000, undefined, ""],
    ["/command/orders/exec", "fail", 20_000, "out of stock", ""],
    ["/command/orders/exec", "ignore", 50, "timeout", ""],
    ["/query/orders/exec", "price", 20_000, undefined, "re: price"],
    ["/query/orders/exec", "fail", 20_000, "out of stock", "re: fail"],
    ["/query/orders/exec", "ignore", 50, "timeout", ""],
  ] as const) {
    await send(destination, body, { "reply-to": "/reply/me", "correlation-id": body, timeout });
    const reply = await receive();
    assert.deepEqual(
      [reply.headers["correlation-id"], reply.headers["stomp-error"], reply.text],
      [body, error, answer],
    );
  }
});
