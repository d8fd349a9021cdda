import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { type TestContext, test } from "node:test";
import { Code } from "@connectrpc/connect";
import {
  QueuesDownstreamRequestType as Downstream,
  kubemq,
  StreamRequestType as Single,
  Subscribe_SubscribeType as Type,
} from "../../gen/kubemq_pb.ts";
import { EVERY_PATTERN, fileOf, JWT_SECRET, policyFile, token, usersText } from "../access/support.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { bytes, ClientID, framed, grpcClient, rawConnection, refused, startGrpc, text } from "./harness.ts";

const event = { ClientID, Channel: "a" };
const jwt = (t: TestContext) => ({ jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" }) as const;
const rule = (who: string, Channel: string, Read: boolean, Write: boolean) => ({
  ...EVERY_PATTERN,
  ClientID: who,
  Channel,
  Read,
  Write,
});
const EVERYTHING = rule("admin", ".*", true, true);

/** Bob may use `bob.*` and `shared`, read `news` and write `inbox`. */
async function startWithPolicy(t: TestContext) {
  const policy = policyFile(t, [
    EVERYTHING,
    rule("bob", "bob\\..*|shared", true, true),
    rule("bob", "news", true, false),
    rule("bob", "inbox", false, true),
  ]);
  const { server, port } = await startGrpc(t, { ...jwt(t), policyFile: policy });
  const [admin, bob, nobody] = ["admin", "bob", "nobody"].map((sub) =>
    grpcClient(t, port, { authorization: token({ sub }) }),
  );
  return { server, policy, admin, bob, nobody };
}

test("once a login is set up, every call but Ping needs one", async (t) => {
  const { grpc } = await startGrpc(t, jwt(t));
  assert.notEqual((await grpc.ping({})).Version, "");
  const unary = Object.entries(kubemq.method).filter(([name, rpc]) => rpc.methodKind === "unary" && name !== "ping");
  for (const name of [...unary.map(([name]) => name), "events", "requests"]) {
    await refused(grpc[name]({}), Code.Unauthenticated, /^Authorization token is not supplied$/);
  }
  for (const open of [grpc.eventsStream, grpc.upstream, grpc.downstream, grpc.single]) {
    await refused(open().ask({}), Code.Unauthenticated, /not supplied/);
  }
});

test("a token or login:passcode lets a caller in, a bad one does not, and no secret is shown", async (t) => {
  const lines: string[] = [];
  const usersFile = fileOf(t, await usersText({ alice: "pass:word" }));
  const { server, port } = await startGrpc(
    t,
    { ...jwt(t), usersFile, logLevel: "debug" },
    { writeLog: (line) => lines.push(line) },
  );
  const good = [token({ ClientID: "carol" }), `Bearer ${token({ sub: "dave" })}`, "alice:pass:word"];
  for (const authorization of good) {
    const client = grpcClient(t, port, { authorization });
    for (const result of await Promise.all([1, 2, 3].map(() => client.sendEvent(event)))) assert.ok(result.Sent);
  }
  const successes = server.monitor.auditTrail.recent().filter((record) => record.event === "auth.success");
  assert.deepEqual(
    successes.map(({ fields }) => fields.identity),
    ["alice", "dave", "carol"],
  );

  const claims = { sub: "alice" };
  const bad = [
    token({ ...claims, exp: 1 }),
    token(claims, "", "none"),
    token(claims, `${JWT_SECRET}!`),
    token(claims, JWT_SECRET, "HS512"),
    "alice:not-her-password",
  ];
  for (const authorization of bad)
    await refused(grpcClient(t, port, { authorization }).sendEvent(event), Code.Unauthenticated, 421);
  assert.equal(server.monitor.auditTrail.total("auth.failure"), bad.length);
  assert.match(lines.join("\n"), /auth\.failure/);
  for (const secret of [...good, ...bad]) assert.ok(!lines.join("\n").includes(secret.slice(-9)));
});

test("a verdict is reused on its connection, but an expiry soon takes effect", async (t) => {
  const clock = new FakeClock();
  const { port } = await startGrpc(t, jwt(t), { clock });
  const carol = grpcClient(t, port, {
    authorization: token({ sub: "carol", exp: Math.floor(clock.now() / 1000) + 60 }),
  });
  await carol.sendEvent(event);
  clock.advance(600_000);
  await refused(carol.sendEvent(event), Code.Unauthenticated, /^Error 421.*expired/);
});

test("the policy goes by the login, whatever ClientID a message claims", async (t) => {
  const { server, bob } = await startWithPolicy(t);
  const [write, read] = ["news", "inbox"].map((Channel) => ({ ClientID: "admin", Channel }));
  const statuses = [
    () => bob.sendEvent(write),
    () => bob.sendEvent({ ...write, Store: true }),
    ...[1, 2].map((RequestTypeData) => () => bob.sendRequest({ ...write, RequestTypeData, Timeout: 1 })),
    () => bob.events({ ...read, SubscribeTypeData: Type.Events }),
    () => bob.events({ ...read, SubscribeTypeData: Type.EventsStore, EventsStoreTypeData: 1 }),
    ...[Type.Commands, Type.Queries].map((SubscribeTypeData) => () => bob.requests({ ...read, SubscribeTypeData })),
  ];
  for (const call of statuses) await refused(call(), Code.PermissionDenied, 412);
  const replies = [
    await bob.eventsStream().ask(write),
    await bob.sendQueueMessage(write),
    (await bob.sendQueueMessagesBatch({ Messages: [write] })).Results[0],
    await bob.upstream().ask({ Messages: [write] }),
    await bob.ackAllQueueMessages(write),
    await bob.manage("create-channel", { channel_type: "queues", channel: "news", client_id: "admin" }),
    await bob.manage("delete-channel", { channel_type: "events_store", channel: "news" }),
    await bob.receiveQueueMessages({ ...read, MaxNumberOfMessages: 1 }),
    await bob.receiveQueueMessages({ ...read, MaxNumberOfMessages: 1, IsPeak: true }),
    await bob.downstream().get("inbox", { ClientID: "admin" }),
    await bob.single().ask({ ...read, StreamRequestTypeData: Single.ReceiveMessage }),
  ];
  for (const reply of replies) assert.match(reply.Error, /^Error 412/);
  const denials = server.monitor.auditTrail.recent().filter((record) => record.event === "access.denied");
  assert.deepEqual(
    denials.map(({ fields }) => fields.client_id),
    Array(statuses.length + replies.length).fill("bob"),
  );
  const { connection, remote_addr, ...first } = denials.at(-1).fields;
  assert.deepEqual(first, {
    transport: "grpc",
    client_id: "bob",
    given_id: "admin",
    action: "write",
    pattern: "events",
    channel: "news",
  });
  assert.equal(server.grpcConnections.open.get(connection)?.status().remoteAddress, remote_addr);
  assert.ok((await bob.sendEvent({ ...read, Store: true })).Sent);
});

test("dead-lettering, re-queueing and resending need Write on their target", async (t) => {
  const { admin, bob } = await startWithPolicy(t);
  const withTarget = (MaxReceiveQueue: string) =>
    bob.sendQueueMessage({ ClientID, Channel: "bob.q", Policy: { MaxReceiveCount: 9, MaxReceiveQueue } });
  assert.match((await withTarget("news")).Error, /^Error 412/);
  for (let count = 0; count < 2; count++) assert.equal((await withTarget("inbox")).Error, "");

  const downstream = bob.downstream();
  const RefTransactionId = (await downstream.get("bob.q", { MaxItems: 1 })).TransactionId;
  const single = bob.single();
  await single.ask({ ClientID, Channel: "bob.q", StreamRequestTypeData: Single.ReceiveMessage });
  for (const reply of [
    await downstream.ask({ RefTransactionId, RequestTypeData: Downstream.ReQueueAll, ReQueueChannel: "news" }),
    await downstream.ask({
      RefTransactionId,
      RequestTypeData: Downstream.ReQueueRange,
      SequenceRange: [1n],
      ReQueueChannel: "news",
    }),
    await single.ask({ StreamRequestTypeData: Single.ResendMessage, Channel: "news" }),
    await single.ask({
      StreamRequestTypeData: Single.SendModifiedMessage,
      ModifiedMessage: { ClientID, Channel: "news" },
    }),
  ]) {
    assert.match(reply.Error, /^Error 412/);
  }
  assert.match(
    (await admin.downstream().ask({ RefTransactionId, RequestTypeData: Downstream.AckAll })).Error,
    /not found/,
  );
  assert.deepEqual([(await admin.queue("news")).kept, (await admin.queue("bob.q")).kept], [0, 2]);
});

test("a wildcard subscriber gets only what it may read, and answering needs Read", async (t) => {
  const { admin, bob, nobody } = await startWithPolicy(t);
  await refused(nobody.events({ SubscribeTypeData: Type.Events, Channel: ">" }), Code.PermissionDenied, 412);
  const events = await bob.events({ SubscribeTypeData: Type.Events, Channel: ">" });
  for (const Channel of ["secret", "inbox", "news"]) await admin.sendEvent({ ClientID, Channel });
  assert.equal((await events.next()).Channel, "news");

  const [bobs, admins] = await Promise.all(
    [bob, admin].map((who) => who.requests({ SubscribeTypeData: Type.Queries, Channel: ">" })),
  );
  for (const [Channel, answeredBy] of [
    ["inbox", "admin"],
    ["news", "bob"],
  ]) {
    const asked = admin.sendRequest({ ClientID, RequestTypeData: 2, Channel, Timeout: 20_000 });
    const { RequestID, ReplyChannel } = await admins.next();
    const byBob = bob.sendResponse({ ClientID: "bob", RequestID, ReplyChannel });
    await (answeredBy === "bob" ? byBob : refused(byBob, Code.PermissionDenied, 412));
    await admin.sendResponse({ ClientID: "admin", RequestID, ReplyChannel });
    assert.equal((await asked).ClientID, answeredBy);
  }
  assert.equal((await bobs.next()).Channel, "news");
});

test("cached answers and channel lists show a caller nothing of another's", async (t) => {
  const { admin, bob, nobody } = await startWithPolicy(t);
  const responder = await admin.requests({ SubscribeTypeData: Type.Queries, Channel: "shared" });
  const query = { ClientID, RequestTypeData: 2, Channel: "shared", Timeout: 20_000, CacheKey: "k", CacheTTL: 60 };
  for (const [who, secret] of [
    [admin, "admin's"],
    [bob, "bob's"],
  ] as const) {
    const asked = who.sendRequest(query);
    const { RequestID, ReplyChannel } = await responder.next();
    await admin.sendResponse({ ClientID, RequestID, ReplyChannel, Executed: true, Body: bytes(secret) });
    assert.deepEqual([text(await asked), text(await who.sendRequest(query))], [secret, secret]);
  }
  await refused(nobody.sendRequest(query), Code.PermissionDenied, 412);

  for (const channel of ["inbox", "news", "secret"]) await admin.enqueue(channel, ["x"]);
  for (const [who, names] of [
    [bob, ["inbox", "news"]],
    [nobody, []],
  ] as const) {
    const listed = JSON.parse(text(await who.manage("list-channels", { channel_type: "queues" })));
    assert.deepEqual(
      listed.map(({ name }) => name),
      names,
    );
    for (const QueueName of ["", "inbox;news;secret"]) {
      const { Info } = await who.queuesInfo({ QueueName });
      assert.deepEqual([Info?.Queues.map(({ Name }) => Name), Info?.Waiting], [names, BigInt(names.length)]);
    }
  }
});

test("a reloaded policy applies to streams that are already open", async (t) => {
  const { server, policy, admin, bob } = await startWithPolicy(t);
  const store = await bob.events({ SubscribeTypeData: Type.EventsStore, EventsStoreTypeData: 1, Channel: "news" });
  const events = await bob.events({ SubscribeTypeData: Type.Events, Channel: ">" });
  const waiting = bob.downstream().get("news");
  while ((await admin.queue("news")).consumers === 0);
  writeFileSync(policy, JSON.stringify([EVERYTHING, rule("bob", "last", true, false)]));
  await server.reload();

  for (const Store of [true, false]) await admin.sendEvent({ ClientID, Channel: "news", Store });
  await admin.sendEvent({ ClientID, Channel: "last" });
  await admin.enqueue("news", ["x"]);
  await refused(store.next(), Code.PermissionDenied, 412);
  assert.equal((await events.next()).Channel, "last");
  assert.match((await waiting).Error, /^Error 412/);
  assert.equal((await admin.pull("news")).Messages[0].Attributes?.ReceiveCount, 1);
});

test("a connection that has not logged in within 30 s is closed", async (t) => {
  const clock = new FakeClock();
  const { port } = await startGrpc(t, jwt(t), { clock });
  const member = grpcClient(t, port, { authorization: token({ sub: "alice" }) }).eventsStream();
  await member.opened;
  const { session, call } = await rawConnection(t, port);
  const ping = call("Ping");
  ping.stream.resume().end(framed(new Uint8Array(0)));
  assert.equal(await ping.status, "OK");
  const closed = new Promise((resolve) => session.on("close", resolve));
  clock.advance(30_000);
  await closed;
  assert.ok((await member.ask({ ...event, Store: true })).Sent);
});
