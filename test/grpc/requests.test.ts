import assert from "node:assert/strict";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import { Request_RequestType as Kind, Subscribe_SubscribeType as Type } from "../../gen/kubemq_pb.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startResponder } from "../support/responder.ts";
import { bytes, ClientID, refused, startGrpc, text } from "./harness.ts";

const query = { RequestTypeData: Kind.Query, ClientID, Channel: "ask", Timeout: 20_000 };

for (const [name, RequestTypeData, SubscribeTypeData] of [
  ["command", Kind.Command, Type.Commands],
  ["query", Kind.Query, Type.Queries],
] as const) {
  test(`a ${name} and its response arrive whole, and the first answer wins`, async (t) => {
    const { grpc } = await startGrpc(t);
    const responder = await grpc.requests({ SubscribeTypeData, Channel: "orders.*" });
    const sent = {
      RequestID: "r1",
      RequestTypeData,
      ClientID,
      Channel: "orders.new",
      Metadata: "m",
      Timeout: 20_000,
      Tags: { a: "1" },
    };
    const answered = grpc.sendRequest({ ...sent, Body: bytes("in"), Span: bytes("s") });
    const request = await responder.next();
    assert.deepEqual({ ...request, ...sent }, { ...request });
    assert.deepEqual([text(request), Buffer.from(request.Span).toString()], ["in", "s"]);

    const answer = {
      ClientID: "worker",
      RequestID: "r1",
      Metadata: "n",
      Timestamp: 2n ** 60n + 1n,
      Executed: true,
      Tags: { b: "2" },
    };
    await grpc.sendResponse({ ...answer, ReplyChannel: request.ReplyChannel, Body: bytes("out") });
    await grpc.sendResponse({ ...answer, ReplyChannel: request.ReplyChannel, Body: bytes("late") });
    const response = await answered;
    assert.deepEqual({ ...response, ...answer, ReplyChannel: "", CacheHit: false }, { ...response });
    assert.equal(text(response), "out");
  });
}

test("one member of a group gets each request", async (t) => {
  const { grpc } = await startGrpc(t);
  const handled = [0, 0];
  for (const index of handled.keys()) {
    const member = await grpc.requests({ SubscribeTypeData: Type.Queries, Channel: "ask", Group: "g" });
    (async () => {
      for (;;) {
        const { RequestID, ReplyChannel } = await member.next();
        handled[index]++;
        await grpc.sendResponse({ ClientID, RequestID, ReplyChannel, Executed: true });
      }
    })().catch(() => {});
  }
  for (let count = 0; count < 20; count++) assert.ok((await grpc.sendRequest(query)).Executed);
  assert.equal(handled[0] + handled[1], 20);
  assert.ok(handled.every((count) => count > 0));
});

test("an unanswered request is error 301, and a cancelled one is forgotten", async (t) => {
  const { server, grpc } = await startGrpc(t);
  await refused(grpc.sendRequest({ ...query, Timeout: 10 }), Code.Internal, 301);
  assert.equal(server.monitor.auditTrail.total("rpc.timeout"), 1);

  const responder = await grpc.requests({ SubscribeTypeData: Type.Queries, Channel: "ask" });
  const cancelling = new AbortController();
  const asked = refused(
    grpc.sendRequest({ ...query, Timeout: 2 ** 31 - 1 }, { signal: cancelling.signal }),
    Code.Canceled,
    /./,
  );
  const { ReplyChannel } = await responder.next();
  assert.ok(server.broker.pendingRequest(ReplyChannel));
  cancelling.abort();
  await asked;
  await eventually(() => !server.broker.pendingRequest(ReplyChannel));
});

test("the query cache keeps a successful answer for its time, by channel and key", async (t) => {
  const clock = new FakeClock();
  const { port, grpc } = await startGrpc(t, {}, { clock });
  let asked = 0;
  for (const channel of ["ask", "other"]) {
    await startResponder(t, `127.0.0.1:${port}`, "queries", channel, ({ metadata }) => ({
      executed: metadata !== "fail",
      body: String(++asked),
    }));
  }
  const ask = async (fields = {}) => {
    const response = await grpc.sendRequest({
      ...query,
      CacheKey: "k",
      CacheTTL: 5,
      RequestID: `r${asked}`,
      ...fields,
    });
    return `${text(response)}${response.CacheHit ? " cached" : ""} for ${response.RequestID}`;
  };
  assert.equal(await ask({ Metadata: "fail" }), "1 for r0");
  assert.equal(await ask(), "2 for r1");
  clock.advance(4999);
  assert.equal(await ask(), "2 cached for r2");
  assert.equal(await ask({ CacheKey: "another" }), "3 for r2");
  assert.equal(await ask({ Channel: "other" }), "4 for r3");
  clock.advance(1);
  assert.equal(await ask(), "5 for r4");
});

test("channels are created, listed and deleted as the SDKs ask", async (t) => {
  const { grpc } = await startGrpc(t);
  const list = async (channel_type: string, channel_search = "") =>
    JSON.parse(text(await grpc.manage("list-channels", { channel_type, channel_search })));
  for (const channel_type of ["events", "events_store", "queues", "commands", "queries"]) {
    assert.deepEqual(await list(channel_type), []);
    for (const channel of ["__proto__", "other"])
      assert.ok((await grpc.manage("create-channel", { channel_type, channel })).Executed);
    const none = { messages: 0, volume: 0, responses: 0, waiting: 0, expired: 0, delayed: 0 };
    assert.deepEqual(await list(channel_type, "proto"), [
      { name: "__proto__", type: channel_type, lastActivity: 0, isActive: false, incoming: none, outgoing: none },
    ]);
    assert.ok((await grpc.manage("delete-channel", { channel_type, channel: "__proto__" })).Executed);
    assert.deepEqual(
      (await list(channel_type)).map(({ name }) => name),
      ["other"],
    );
  }
  await grpc.enqueue("other", ["ab", "cd"]);
  assert.deepEqual((await list("queues"))[0].incoming, {
    messages: 2,
    volume: 4,
    responses: 0,
    waiting: 2,
    expired: 0,
    delayed: 0,
  });
  await grpc.manage("delete-channel", { channel_type: "queues", channel: "other" });
  assert.equal((await grpc.queue("other")).kept, 0);

  for (const [operation, tags, problem] of [
    ["list-channels", { channel_type: "constructor" }, /channel_type must be one of/],
    ["rename-channel", { channel_type: "queues" }, /must be create-channel/],
    ["create-channel", { channel_type: "queues", channel: "a.*" }, /^Error 107/],
  ] as const) {
    const response = await grpc.manage(operation, tags);
    assert.equal(response.Executed, false);
    assert.match(response.Error, problem);
  }
});
