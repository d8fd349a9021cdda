import assert from "node:assert/strict";
import { test } from "node:test";
import { Request_RequestType } from "../../gen/kubemq_pb.ts";
import { fileOf, policyFile, usersText } from "../access/support.ts";
import { grpcClient } from "../grpc/harness.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { startTestServer, uniqueName } from "../support/server.ts";
import { numbers, texts, wireTest } from "../support/wire.ts";

const RESPONDER = { "stompgate-responder": "true" };
const INBOX = { "reply-to": "/reply/r" };

async function responderOn(server, destination: string, headers = {}, login = {}) {
  const client = await server.connect(login);
  await client.subscribe(destination, { ...RESPONDER, ...headers });
  return client;
}

async function requesterOn(server, login = {}) {
  const client = await server.connect(login);
  await client.subscribe(INBOX["reply-to"]);
  return client;
}

const sdkOn = (t, address: string) => grpcClient(t, Number(address.split(":")[1]));

wireTest("a STOMP responder answers a STOMP requester", async ({ start, name }) => {
  const server = await start();
  const requester = await requesterOn(server);
  for (const prefix of ["/query/", "/command/"]) {
    const responder = await responderOn(server, `${prefix}${name}.x`);
    const before = Date.now();
    const asked = {
      ...INBOX,
      "correlation-id": "c",
      own: "1",
      "Reply-To ": "/queue/x",
      timeout: 9000,
      "stompgate-deadline": 1,
    };
    await requester.send(`${prefix}${name}/x`, "question", asked);
    const { headers, text, lines } = await responder.message();
    assert.deepEqual([text, headers.destination, headers.own], ["question", `${prefix}${name}/x`, "1"]);
    assert.equal(lines.filter((line) => /^(reply-to|stompgate-deadline)/i.test(line)).length, 2);
    const deadline = Number(headers["stompgate-deadline"]);
    assert.ok(deadline > before + 8000 && deadline <= Date.now() + 9000, `${deadline - before}`);
    assert.match(headers["reply-to"], /^\/reply\/./);

    await responder.send(headers["reply-to"], "answer", { mine: "2", "correlation-id": "forged" });
    const reply = await requester.message();
    assert.deepEqual([reply.headers.mine, reply.headers["correlation-id"]], ["2", "c"]);
    assert.equal(reply.headers["stomp-error"], undefined);
    if (prefix === "/query/") assert.equal(reply.text, "answer");

    for (const [reported, seen] of [
      ["out of stock", "out of stock"],
      ["", "not executed"],
    ]) {
      await requester.send(`${prefix}${name}/x`, "", INBOX);
      const request = await responder.message();
      assert.equal(request.headers["kubemq-metadata"], undefined);
      await responder.send(request.headers["reply-to"], "", { "stomp-error": reported });
      assert.equal((await requester.message()).headers["stomp-error"], seen);
    }
  }
});

wireTest("a STOMP responder answers a gRPC caller, whose tags cannot pass for the address", async (wire) => {
  const server = await wire.start();
  const responder = await responderOn(server, `/query/${wire.name}`);
  const answered = sdkOn(wire.t, server.grpcAddress).sendRequest({
    RequestID: "an id",
    RequestTypeData: Request_RequestType.Query,
    ClientID: "sdk",
    Channel: wire.name,
    Metadata: "m",
    Tags: { "reply-to": "/queue/elsewhere", "stompgate-deadline": "1" },
    Timeout: 9000,
  });
  const { headers, lines } = await responder.message();
  assert.equal(headers["kubemq-metadata"], "m");
  assert.ok(!lines.includes("reply-to:/queue/elsewhere") && !lines.includes("stompgate-deadline:1"));
  await responder.send(headers["reply-to"], "42", { unit: "kg", "kubemq-metadata": "n" });
  const { RequestID, Executed, Body, Tags, Metadata } = await answered;
  assert.deepEqual([RequestID, Executed, `${Buffer.from(Body)}`, Metadata], ["an id", true, "42", "n"]);
  assert.deepEqual({ ...Tags }, { unit: "kg" });
});

wireTest("a late or second answer is dropped and counted, and another connection cannot answer", async (wire) => {
  const server = await wire.start();
  const destination = `/query/${wire.name}`;
  const [requester, responder] = [await requesterOn(server), await responderOn(server, destination)];
  await requester.send(destination, "", INBOX);
  const address = (await responder.message()).headers["reply-to"];
  const stranger = await responderOn(server, `${destination}-other`);
  stranger.write("SEND", { destination: address }, "stolen");
  await stranger.error("invalid destination");
  await responder.send(address, "first");
  await responder.send(address, "second");
  assert.equal((await requester.message()).text, "first");
  assert.equal(server.broker.counters.undeliverable, 1);

  await requester.send(destination, "", { ...INBOX, timeout: 300 });
  const { headers } = await responder.message();
  assert.equal((await requester.message()).headers["stomp-error"], "timeout");
  await eventually(() => Date.now() > Number(headers["stompgate-deadline"]) + 1);
  await responder.send(headers["reply-to"], "late");
  await requester.sync();
  assert.deepEqual([server.broker.counters.undeliverable, requester.frames], [2, []]);
});

wireTest("a group shares requests, one outside it gets all, and an answer outlasts UNSUBSCRIBE", async (wire) => {
  const server = await wire.start();
  const destination = `/query/${wire.name}`;
  const members = [
    await responderOn(server, destination, { group: "g" }),
    await responderOn(server, destination, { group: "g" }),
  ];
  const [watcher, requester] = [await responderOn(server, destination), await requesterOn(server)];
  for (const body of numbers(10)) requester.write("SEND", { destination, ...INBOX }, body);
  assert.equal((await watcher.messages(10)).length, 10);
  for (const member of members) {
    const requests = await member.messages(5);
    await member.call("UNSUBSCRIBE", { id: "0" });
    for (const { headers, text } of requests) await member.send(headers["reply-to"], text);
  }
  assert.deepEqual(texts(await requester.messages(10)).sort(), numbers(10).sort());
});

wireTest(
  "a client answers itself with no receipt between, and a transaction's answer waits for COMMIT",
  async (wire) => {
    const client = await requesterOn(await wire.start({ transactions: true }));
    const destination = `/query/${wire.name}`;
    client.write("SUBSCRIBE", { id: "1", destination, ...RESPONDER });
    client.write("SEND", { destination, ...INBOX });
    const address = (await client.message()).headers["reply-to"];
    for (const end of ["ABORT", "COMMIT"]) {
      await client.call("BEGIN", { transaction: "t" });
      await client.send(address, end, { transaction: "t" });
      assert.deepEqual(client.frames, []);
      await client.call(end, { transaction: "t" });
    }
    assert.equal((await client.message()).text, "COMMIT");
  },
);

for (const backend of KUBEMQ_BACKENDS) {
  test(`a responder on one gateway answers a requester on another, and a gRPC caller [${backend.name}]`, async (t) => {
    const [kubemqAddress, name] = [await backend.start(t), uniqueName()];
    const [left, right] = [await startTestServer(t, { kubemqAddress }), await startTestServer(t, { kubemqAddress })];
    const [responder, requester] = [await responderOn(left, `/query/${name}`), await requesterOn(right)];
    const sdk = { RequestTypeData: Request_RequestType.Query, ClientID: "sdk", Channel: name, Timeout: 9000 };
    const called = sdkOn(t, kubemqAddress).sendRequest({ ...sdk, RequestID: "1", Body: Buffer.from("sdk") });
    await requester.send(`/query/${name}`, "stomp", INBOX);
    for (const { headers, text } of await responder.messages(2))
      await responder.send(headers["reply-to"], `for ${text}`);
    assert.deepEqual(
      [(await requester.message()).text, `${Buffer.from((await called).Body)}`],
      ["for stomp", "for sdk"],
    );
  });
}

test("answering must be asked for, on a command or query, with Read", async (t) => {
  const usersFile = fileOf(t, await usersText({ asker: "x", answerer: "x" }));
  const server = await startTestServer(t, {
    usersFile,
    policyFile: policyFile(t, [
      { ClientID: "asker", Channel: "q", Queries: true, Events: true, Write: true },
      { ClientID: "answerer", Channel: "q", Queries: true, Events: true, Read: true },
    ]),
  });
  for (const [login, headers, refusal] of [
    ["answerer", { destination: "/query/q" }, "cannot subscribe to RPC destinations"],
    ["answerer", { destination: "/query/q", "stompgate-responder": "false" }, "cannot subscribe to RPC destinations"],
    ["answerer", { destination: "/query/q", "stompgate-responder": "yes" }, "invalid header"],
    ["answerer", { destination: "/topic/q", ...RESPONDER }, "invalid subscription"],
    ["answerer", { destination: "/command/q", ...RESPONDER }, "access denied"],
    ["asker", { destination: "/query/q", ...RESPONDER }, "access denied"],
  ] as const) {
    const client = await server.connect({ login, passcode: "x" });
    client.write("SUBSCRIBE", { id: "0", ...headers });
    await client.error(refusal);
  }
  const responder = await responderOn(server, "/query/q", {}, { login: "answerer", passcode: "x" });
  const requester = await requesterOn(server, { login: "asker", passcode: "x" });
  await requester.send("/query/q", "", INBOX);
  await responder.send((await responder.message()).headers["reply-to"], "yes");
  assert.equal((await requester.message()).text, "yes");
});

test("requests that are never answered are forgotten", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(t, {}, { clock });
  const [responder, requester] = [await responderOn(server, "/query/q"), await requesterOn(server)];
  const idle = server.budget.bytes;
  for (const body of numbers(200)) requester.write("SEND", { destination: "/query/q", ...INBOX, timeout: 1000 }, body);
  await responder.messages(200);
  await clock.advance(6000);
  await requester.messages(200);
  await eventually(() => server.budget.bytes === idle, "the memory to be given back");
});
