import assert from "node:assert/strict";
import { test } from "node:test";
import { BrokerError } from "../../src/broker/errors.ts";
import { eventually } from "../support/eventually.ts";
import { startResponder } from "../support/responder.ts";
import { startTestServer } from "../support/server.ts";
import { frame } from "../support/stomp-client.ts";
import { numbers, wireTest } from "../support/wire.ts";

const inbox = { "reply-to": "/reply/r.1" };

wireTest("a reply carries the responder's outcome, body and tags", async ({ t, start, name, embedded }) => {
  const server = await start();
  const client = await server.connect();
  await client.subscribe("/queue//reply/r.1", { ack: "client" });
  for (const [pattern, prefix] of [
    ["queries", "/query/"],
    ["commands", "/command/"],
  ] as const) {
    await startResponder(t, server.grpcAddress, pattern, `${name}.x`, ({ body, tags, metadata }) => ({
      ...JSON.parse(String(body)),
      body: "answer",
      tags: { asked: `${Object.keys(tags).sort()} ${metadata}`, "stomp-error": "forged", "correlation-id": "forged" },
    }));
    const outcomes: [object, string | undefined][] = [
      [{ executed: true }, undefined],
      [{ executed: false, error: "out of\r\nstock" }, "out of stock"],
      [{ executed: false }, "not executed"],
    ];
    for (const [outcome, error] of outcomes) {
      await client.send(`${prefix}${name}/x`, JSON.stringify(outcome), {
        ...inbox,
        "correlation-id": "a\\cb ",
        timeout: 9000,
        own: "1",
        "kubemq-metadata": "m",
      });
      const reply = await client.message();
      const { destination, subscription, asked, ...headers } = reply.headers;
      assert.deepEqual([destination, subscription, asked], ["/reply/r.1", "0", "correlation-id,own m"]);
      assert.deepEqual([headers["correlation-id"], headers["stomp-error"]], ["a\\cb ", error]);
      // KubeMQ strips a command's reply.
      if (embedded || pattern === "queries") assert.equal(reply.text, "answer");
      await client.ack(reply);
    }
  }
});

wireTest(
  "a timeout is a MESSAGE, requests run concurrently, and the RECEIPT does not wait",
  async ({ start, name }) => {
    const client = await (await start()).connect();
    await client.subscribe(inbox["reply-to"]);
    await client.send(`/commands/${name}`, "x", { ...inbox, "correlation-id": "slow" });
    await client.send(`/queries/${name}`, "x", { ...inbox, timeout: 30 });
    const { lines, body } = await client.message();
    assert.deepEqual(
      [lines.slice(2), body.length],
      [["destination:/reply/r.1", "content-length:0", "stomp-error:timeout"], 0],
    );
    await client.sync();
  },
);

wireTest(
  "a request needs a live inbox of its own connection, and there is a cap on those in flight",
  async ({ start, name }) => {
    const server = await start({ rpcMaxPending: 2 });
    const destination = `/command/${name}`;
    const owner = await server.connect();
    await owner.subscribe(inbox["reply-to"]);
    for (const headers of [
      {},
      inbox,
      { "reply-to": "/reply/r/1" },
      { "reply-to": "/queue/r" },
      { "reply-to": "/reply/gone" },
    ]) {
      const client = await server.connect();
      await client.subscribe("/reply/gone");
      await client.call("UNSUBSCRIBE", { id: "0" });
      client.write("SEND", { destination, ...headers }, "x");
      await client.error("reply-to subscription required");
    }
    await owner.send(destination, "x", { ...inbox, timeout: 1 });
    await owner.message();
    for (const body of ["a", "b"]) await owner.send(destination, body, inbox);
    owner.write("SEND", { destination, ...inbox }, "c");
    await owner.error("too many pending requests");
  },
);

test("an unusable timeout means the cap, and a transport failure is a short cause", async (t) => {
  const server = await startTestServer(t, { rpcTimeoutSeconds: 7 });
  const client = await server.connect();
  await client.subscribe(inbox["reply-to"]);
  const timeouts: number[] = [];
  const answer = async ({ timeoutMs, body }) => {
    timeouts.push(timeoutMs);
    if (body.length > 0) throw new BrokerError("unavailable", "dial tcp 10.1.2.3: refused");
    return undefined;
  };
  server.broker.request = (request) => ({ answer: answer(request), abandon() {} });
  for (const timeout of ["6999", "7001", "0", "-5", "soon"]) {
    await client.send("/query/q", "", { ...inbox, timeout });
    assert.equal((await client.message()).headers["stomp-error"], "no response");
  }
  await client.send("/query/q", "fail", inbox);
  assert.equal((await client.message()).headers["stomp-error"], "broker unavailable");
  assert.deepEqual(timeouts, [6999, 7000, 7000, 7000, 7000, 7000]);
});

wireTest(
  "requests are still dispatched when their caller leaves, and stop costing memory",
  async ({ t, start, name }) => {
    const server = await start({ rpcTimeoutSeconds: 600 });
    const asked: string[] = [];
    await startResponder(t, server.grpcAddress, "commands", name, ({ body }) => void asked.push(String(body)));
    const client = await server.connect();
    await client.subscribe("/reply/r.1");
    await client.send(`/command/${name}`, "0", inbox);
    const withOne = server.budget.bytes;
    client.socket.end(
      Buffer.concat(numbers(50).map((body) => frame("SEND", { destination: `/command/${name}`, ...inbox }, body))),
    );
    await eventually(() => asked.length === 51 && server.sessions.slots.size === 0 && server.budget.bytes < withOne);
    assert.deepEqual(asked.sort(), numbers(51, 0).sort());
  },
);

test("when unanswered requests fill the budget, whoever has most is refused", async (t) => {
  const server = await startTestServer(t, { maxBufferedBytes: 2 ** 20, grpcPort: 0 });
  await startResponder(t, `127.0.0.1:${server.ports.grpc}`, "commands", "there", () => ({ executed: true }));
  const [greedy, modest] = [await server.connect(), await server.connect()];
  for (const [client, count] of [
    [greedy, 300],
    [modest, 150],
  ] as const) {
    await client.subscribe("/reply/r.1");
    for (const body of numbers(count)) client.write("SEND", { destination: "/command/absent", ...inbox }, body);
    await client.sync();
  }
  await greedy.error("limit exceeded");
  await modest.send("/command/there", "x", inbox);
  assert.equal((await modest.message()).headers["stomp-error"], undefined);
});
