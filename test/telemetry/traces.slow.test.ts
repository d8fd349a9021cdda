import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { bytes, ClientID, grpcClient } from "../grpc/harness.ts";
import { eventually } from "../support/eventually.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { runStompgate, spawnServer } from "../support/process.ts";
import { individual, queuesFileOf } from "../support/queues.ts";
import { cleanUp, uniqueName } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { startCollector } from "./collector.ts";

const [TRACE, PARENT] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"];
const traceparent = `00-${TRACE}-${PARENT}-01`;

/** Spans leave only at the stop, unless `env` says otherwise. */
async function start(t: TestContext, protocol?: string, args: string[] = [], env = {}) {
  const collector = await startCollector(t, protocol);
  const server = await spawnServer(t, ["--data-dir", ":memory:", ...args], {
    env: { ...collector.env, OTEL_BSP_SCHEDULE_DELAY: "600000", ...env },
  });
  const connect = async (name = "worker-17") => {
    const client = await StompClient.open(server.ports.stomp);
    cleanUp(t, () => client.destroy());
    return client.handshake({ "client-id": name });
  };
  const stop = async () => {
    server.child.kill("SIGTERM");
    assert.equal(await server.exited, 0);
    return collector.spans.map(({ name, attributes }) => `${name} ${attributes["stompgate.outcome"] ?? ""}`.trim());
  };
  return { collector, server, connect, stop };
}

for (const [name, startKubemq] of [["embedded"], ...KUBEMQ_BACKENDS.map(({ name, start }) => [name, start])] as const) {
  test(`an order is traced from its SEND to its dead letter's ACK, and a stop sends the spans (${name})`, async (t) => {
    const args = startKubemq ? ["--kubemq-address", await startKubemq(t)] : [];
    const env = { OTEL_SERVICE_NAME: "broker", OTEL_EXPORTER_OTLP_HEADERS: "x-key=abc" };
    const [{ collector, connect, stop }, q] = [await start(t, undefined, args, env), uniqueName()];
    const worker = await connect();
    await worker.send(`/queue/${q}`, "secret order", { traceparent });
    for (const unsampled of [traceparent.replace(/01$/, "00"), "garbage"])
      await worker.send(`/queue/other-${q}`, "", { traceparent: unsampled });
    await worker.subscribe(`/queue/${q}`, { ...individual, "ack-timeout": 1000 });
    await worker.nack(await worker.message(), { "stompgate-reason": "secret reason" });
    await worker.message();
    await worker.nack(await worker.message(), { requeue: "false" });
    await worker.subscribe(`/queue/dlq/${q}`, { ...individual, id: "dead" });
    const dead = await worker.message();
    assert.equal(dead.headers.traceparent, traceparent);
    await worker.ack(dead);

    const deliveries = ["nack", "timeout", "rejected"].flatMap((outcome) => [`wait ${q}`, `deliver ${q} ${outcome}`]);
    assert.deepEqual(await stop(), [`send ${q} accepted`, ...deliveries, `wait dlq.${q}`, `deliver dlq.${q} ack`]);
    for (const span of collector.spans)
      assert.deepEqual([span.service, span.traceId, span.parentSpanId], ["broker", TRACE, PARENT]);
    const { "messaging.message.id": id, ...attributes } = collector.spans[6].attributes;
    assert.deepEqual(attributes, {
      "messaging.system": "stompgate",
      "messaging.operation.name": "deliver",
      "messaging.operation.type": "process",
      "messaging.destination.name": q,
      "messaging.message.body.size": 12,
      "messaging.client.id": "worker-17",
      "stompgate.pattern": "queues",
      "stompgate.vhost": "/",
      "stompgate.delivery": 3,
      "stompgate.outcome": "rejected",
      "stompgate.dead_letter_to": `dlq.${q}`,
      "error.type": "rejected",
    });
    assert.ok(id && collector.spans[4].ms >= 990);
    assert.doesNotMatch(collector.raw, /secret/);
    assert.equal(collector.headers["x-key"], "abc");
  });
}

test("events, the store, transactions, refusals, requests and gRPC are traced too", async (t) => {
  const rules = queuesFileOf(t, [{ queue: "full", maxLength: 1 }]);
  const { server, connect, stop } = await start(t, undefined, [
    "--transactions",
    "true",
    "--selectors",
    "true",
    "--queues-file",
    rules,
  ]);
  const client = await connect();
  for (const to of ["/topic/t", "/topic-store/s"]) {
    for (const headers of [{ id: to }, { id: `some of ${to}`, selector: "a = 'b'" }])
      await client.subscribe(to, headers);
    await client.send(to, "", { traceparent });
    await client.message();
  }
  await grpcClient(t, server.ports.grpc).sendQueueMessage({
    ClientID,
    Channel: "q",
    Body: bytes("x"),
    Tags: { traceparent },
  });
  await client.subscribe("/queue/q", individual);
  const job = await client.message();
  client.write("BEGIN", { transaction: "t" });
  client.write("ACK", { transaction: "t", id: job.headers.ack });
  client.write("SEND", { transaction: "t", destination: "/queue/full", traceparent });
  await client.call("COMMIT", { transaction: "t" });
  await client.subscribe("/reply/r", { id: "r" });
  await client.send("/query/nobody", "", { traceparent, "reply-to": "/reply/r", timeout: 1 });
  await client.message();
  client.write("SEND", { destination: "/queue/full", traceparent });
  await client.error("queue full");
  assert.deepEqual((await stop()).sort(), [
    "deliver q ack",
    "deliver s delivered",
    "deliver t delivered",
    "send full accepted",
    "send full queue full",
    "send nobody timeout",
    "send q accepted",
    "send s accepted",
    "send t accepted",
    "wait q",
  ]);
});

test("a trace says that a duplicate was dropped", async (t) => {
  const { connect, stop } = await start(t);
  const client = await connect();
  for (const body of ["1", "2"]) await client.send("/queue/q", body, { traceparent, "stompgate-dedup-id": "7" });
  assert.deepEqual(await stop(), ["send q accepted", "send q duplicate"]);
});

test("a span holds only the start of a sender's long ids", async (t) => {
  const { collector, server, stop } = await start(t);
  const long = "x".repeat(50_000);
  const event = {
    ClientID,
    EventID: long,
    Channel: "t",
    Body: bytes("x"),
    Tags: { traceparent, "correlation-id": long },
  };
  await grpcClient(t, server.ports.grpc).sendEvent(event);
  assert.deepEqual(await stop(), ["send t unheard"]);
  const lengthOf = (name: string) => collector.spans[0].attributes[`messaging.message.${name}`].length;
  assert.deepEqual([lengthOf("id"), lengthOf("conversation_id")], [256, 256]);
});

for (const protocol of ["http/json", "grpc"]) {
  test(`spans leave over ${protocol} while the server runs`, async (t) => {
    const { collector, connect, stop } = await start(t, protocol, [], { OTEL_BSP_SCHEDULE_DELAY: "10" });
    await (await connect()).send("/queue/q", "", { traceparent });
    await eventually(() => collector.spans.length > 0);
    await stop();
    assert.deepEqual(
      collector.spans.map(({ name, traceId }) => [name, traceId]),
      [["send q", TRACE]],
    );
  });
}

test("a collector that never answers holds up no RECEIPT and not the stop, and the log says so once", async (t) => {
  const { collector, server, connect, stop } = await start(t, undefined, [], { OTEL_EXPORTER_OTLP_TIMEOUT: "300" });
  collector.isDead = true;
  const client = await connect();
  for (let count = 0; count < 20_000; count++) client.write("SEND", { destination: "/topic/t", traceparent });
  await client.sync();
  await server.printed(/Tracing has a problem/);
  await stop();
  assert.equal(server.output.stdout.match(/Tracing has a problem/g).length, 1);
});

test("the variables can turn tracing off, and a bad protocol or endpoint is refused", async (t) => {
  for (const env of [{ OTEL_SDK_DISABLED: "TRUE" }, { OTEL_TRACES_EXPORTER: "none" }]) {
    const { connect, stop } = await start(t, undefined, [], env);
    await (await connect()).send("/queue/q", "", { traceparent });
    assert.deepEqual(await stop(), []);
  }
  const { exited, output } = runStompgate(t, [], {
    env: { OTEL_TRACES_EXPORTER: "otlp", OTEL_EXPORTER_OTLP_PROTOCOL: "udp" },
  });
  assert.equal(await exited, 1);
  assert.match(output.stderr, /OTEL_EXPORTER_OTLP_PROTOCOL must be one of http\/protobuf, http\/json, grpc/);
  for (const name of ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"])
    for (const url of ["127.0.0.1:1", "localhost:1", "http://"]) {
      const { exited, output } = runStompgate(t, [], { env: { [name]: url } });
      assert.equal(await exited, 1);
      assert.match(output.stderr, new RegExp(`${name} must be a URL`));
    }
});
