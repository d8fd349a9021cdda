// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is how a policy spells its placeholder
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import fc from "fast-check";
import { Request_RequestType, StreamRequestType, Subscribe_SubscribeType } from "../../gen/kubemq_pb.ts";
import { encodeIdentity } from "../../runtime/node/index.ts";
import { Policy } from "../../src/access/policy/policy.ts";
import { parseRules } from "../../src/access/policy/policy-file.ts";
import { Naming } from "../../src/profiles/names/destination.ts";
import { PROFILE_NAMES } from "../../src/profiles/settings.ts";
import { defaultsOf, tableOf } from "../../src/profiles/tables.ts";
import { bytes, ClientID, grpcClient, refused } from "../grpc/harness.ts";
import { startAwkwardKubemq } from "../support/awkward-kubemq/server.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { texts, wireTest } from "../support/wire.ts";
import { EVERY_PATTERN, fileOf, JWT_SECRET, policyFile, token } from "./support.ts";

const OWN = { ClientID: ".*", Channel: "users\\.${ClientID}(\\..*)?", ...EVERY_PATTERN, Read: true };
const SENDER = { ClientID: "app", Channel: ".*", ...EVERY_PATTERN, Write: true };
const withTokens = (t) => ({ jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" }) as const;
const as = (sub: string, claims = {}) => ({ passcode: token({ sub, ...claims }) });

function policyOf(...rules: object[]) {
  const policy = new Policy();
  policy.use(parseRules(JSON.stringify(rules)));
  return policy;
}

test("one rule gives each user their own channels, over STOMP and gRPC", async (t) => {
  const server = await startTestServer(t, { ...withTokens(t), policyFile: policyFile(t, [OWN, SENDER]), grpcPort: 0 });
  const identities = [
    "ann",
    "ann.lee",
    "ann%2Elee",
    "ann/lee",
    "Ann",
    "ann@example.com",
    ".*",
    ">",
    "auth0|1",
    "a b:c",
  ];
  const readers = await Promise.all(identities.map((identity) => server.connect(as(identity))));
  for (const reader of readers) await reader.subscribe("/topic/users/>");
  const app = await server.connect(as("app"));
  for (const identity of identities) await app.send(`/topic/users/${encodeIdentity(identity)}/news`, identity);
  for (const [index, reader] of readers.entries()) {
    await reader.sync();
    assert.deepEqual(texts(reader.frames), [identities[index]]);
  }
  assert.equal(encodeIdentity("ann.lee/1%@example.com"), "ann%2Elee%2F1%25@example%2Ecom");

  const ann = await server.connect(as("ann"));
  ann.write("SUBSCRIBE", { id: "0", destination: "/queue/users/ann%2Elee" });
  await ann.error("access denied");
  const grpc = grpcClient(t, server.ports.grpc, { authorization: as("ann.lee").passcode });
  const SubscribeTypeData = Subscribe_SubscribeType.Events;
  await grpc.events({ SubscribeTypeData, Channel: "users.ann%2Elee" });
  await refused(
    grpc.events({ SubscribeTypeData, Channel: "users.ann.lee" }).then((each) => each.next()),
    Code.PermissionDenied,
    412,
  );
});

test("under every profile, an identity names one channel, which nobody else may read however loose the rule", () => {
  const policy = policyOf({ ...OWN, Channel: "users.*${ClientID}.*" });
  const unit = fc.constantFrom(..."aA.%2E/ :;*>#,?$&\\|()[]{}^+-é\n\u00a0😀");
  const identity = fc.string({ unit, minLength: 1, maxLength: 4 });
  const property = fc.property(identity, identity, fc.constantFrom(...PROFILE_NAMES), (owner, other, profile) => {
    const naming = new Naming(tableOf(profile).destination, defaultsOf(profile));
    const named = naming.read(`/topic/users/${encodeIdentity(owner)}`, { isSubscribing: true });
    assert.equal(named.length, 1);
    for (const each of [owner, other, owner + other, owner.slice(1), ""])
      assert.equal(policy.principal({ identity: each }).may("read", "events", named[0].channel), each === owner);
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

test("no identity stands for everyone's dead letters, or the server's channels", () => {
  const policy = policyOf({ ...OWN, Channel: "(users\\.)?${ClientID}\\..*" });
  for (const identity of ["dlq", "_stompgate", "dlqx"]) {
    const readable = [`${identity}.ann`, `users.${identity}.a`].map((name) =>
      policy.principal({ identity }).may("read", "queues", name),
    );
    assert.deepEqual(readable, [identity === "dlqx", true]);
  }
});

test("a placeholder or a claim that cannot mean what it says is refused with the cause", () => {
  const cases: [object, RegExp][] = [
    [{ Channel: "inbox-${ClientID}" }, /whole segment/],
    [{ Channel: "users/${ClientID}" }, /whole segment/],
    [{ Channel: "(?i)users\\.${ClientID}" }, /\(\?i\) cannot stand beside/],
    [{ Channel: "users\\.${clientid}" }, /the one placeholder is/],
    [{ Channel: "(users\\.${ClientID}" }, /not a regular expression/],
    [{ ClientID: "${ClientID}" }, /the one placeholder is .* in Channel/],
    [{ Claims: "admin" }, /Claims must give/],
    [{ Claims: {} }, /Claims must give/],
    [{ Claims: { roles: ["a"] } }, /the claim "roles" must be a regular expression/],
  ];
  for (const [fields, cause] of cases) assert.throws(() => policyOf({ ...OWN, ...fields }), cause);
});

test("a rule can need roles, which belong to the token and not to the identity", () => {
  const rule = (Channel: string, Claims: object) => ({ Channel, Claims, Events: true, Read: true });
  const policy = policyOf(
    rule("keycloak", { "realm_access.roles": "admin|ops" }),
    rule("auth0", { "https://a.test/roles": "admin" }),
    rule("scope", { scope: "read" }),
    rule("both", { groups: "g1", email_verified: "true" }),
    rule("inherited", { "constructor.name": ".*" }),
  );
  const readable = (claims?: object) =>
    ["keycloak", "auth0", "scope", "both", "inherited"].filter((channel) =>
      policy.principal({ identity: "ann", claims }).may("read", "events", channel),
    );
  assert.deepEqual(readable({ realm_access: { roles: ["user", "ops"] }, scope: "openid read" }), ["keycloak", "scope"]);
  assert.deepEqual(readable({ "https://a.test/roles": "admin", groups: ["g1"] }), ["auth0"]);
  assert.deepEqual(readable({ groups: ["g0", "g1"], email_verified: true }), ["both"]);
  assert.deepEqual(readable({ realm_access: { roles: ["administrator", "not ops"] }, scope: "reader" }), []);
  assert.deepEqual(readable(), []);
});

test("a durable subscription collects by the role that made it, across a restart, until the policy changes", async (t) => {
  const rules = [{ Claims: { roles: "ops" }, Channel: ".*", ...EVERY_PATTERN, Read: true }, SENDER];
  const settings = {
    ...withTokens(t),
    policyFile: policyFile(t, rules),
    profile: "activemq",
    dataDir: temporaryFolder(t),
  } as const;
  const subscribe = async (server) => {
    const client = await server.connect(as("ann", { roles: ["x", "ops"] }));
    await client.subscribe("/topic/alerts", { "activemq.subscriptionName": "mine" });
    return client;
  };
  const first = await startTestServer(t, settings);
  await subscribe(first);
  await first.close();

  const server = await startTestServer(t, settings);
  const app = await server.connect(as("app"));
  for (const [body, inForce] of [
    ["1", rules],
    ["2", [SENDER]],
    ["3", rules],
  ] as const) {
    writeFileSync(settings.policyFile, JSON.stringify(inForce));
    await server.reload();
    await app.send("/topic/alerts", body);
  }
  assert.deepEqual(texts(await (await subscribe(server)).messages(2)), ["1", "3"]);
});

wireTest("stompgate-user is the sender's identity on every kind of message, whatever it wrote", async (wire) => {
  // To our own gRPC service a gateway is one more SDK, whose word for the sender is not taken.
  const stamps = (count: number, user: string) =>
    wire.t.name.endsWith("[service]") ? [] : Array(count).fill(`stompgate-user:${user}`);
  const server = await wire.start({ ...withTokens(wire.t), stampUser: true, transactions: true });
  const [ann, bob] = [await server.connect(as("urn:ann")), await server.connect(as("bob"))];
  const users = ({ lines }) => lines.filter((line: string) => /stompgate-user/i.test(line));
  const forging =
    "stompgate-user:root\nstompgate-user:admin\nstompgate-user :a\n\tStompgate-User:b\nstompgate-user\\n:c\n";
  await ann.subscribe("/reply/r");
  for (const prefix of ["queue", "topic", "topic-store", "query"]) {
    const destination = `/${prefix}/${wire.name}`;
    await bob.subscribe(destination, { id: prefix, "stompgate-responder": `${prefix === "query"}` });
    await ann.call("BEGIN", { transaction: "t" });
    for (const extra of ["", forging, "transaction:t\n"])
      ann.raw(`SEND\n${extra}destination:${destination}\nreply-to:/reply/r\n\nx\0`);
    await ann.call("COMMIT", { transaction: "t" });
    const messages = await bob.messages(3);
    assert.deepEqual(messages.flatMap(users), stamps(3, "urn\\cann"));
    if (prefix === "query") bob.raw(`SEND\n${forging}destination:${messages[0].headers["reply-to"]}\n\n\0`);
  }
  assert.deepEqual(users(await ann.message()), stamps(1, "bob"));
});

test("gRPC senders and responders are stamped too, and the API cannot forge a sender", async (t) => {
  const server = await startTestServer(t, { ...withTokens(t), stampUser: true, grpcPort: 0 });
  const grpc = grpcClient(t, server.ports.grpc, { authorization: as("sdk").passcode });
  const reader = await server.connect(as("ann"));
  const Tags = { " stompgate-user": "root", "stompgate-user": "root" };
  const forged = { ClientID, Channel: "a", Body: bytes("x"), Tags };
  for (const prefix of ["topic", "topic-store", "queue", "reply"])
    await reader.subscribe(`/${prefix}/a`, { id: prefix });
  await reader.subscribe("/query/a", { "stompgate-responder": "true" });
  await grpc.sendEvent(forged);
  await grpc.sendEvent({ ...forged, Store: true });
  await grpc.sendQueueMessage(forged);
  grpc.sendRequest({ ...forged, RequestTypeData: Request_RequestType.Query, Timeout: 9000 }).catch(() => {});
  const requests = await grpc.requests({ SubscribeTypeData: Subscribe_SubscribeType.Queries, Channel: "b" });
  await reader.send("/query/b", "", { "reply-to": "/reply/a" });
  const { RequestID, ReplyChannel } = await requests.next();
  await grpc.sendResponse({ ClientID, RequestID, ReplyChannel, Executed: true, Tags });
  assert.deepEqual(
    (await reader.messages(5)).map(({ lines }) => lines.filter((line) => line.includes("stompgate-user")).join()),
    Array(5).fill("stompgate-user:sdk"),
  );

  const post = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ destination: "/topic/a", headers: Tags }),
  };
  await server.admin(new Request("http://localhost/api/send", post), undefined);
  assert.doesNotMatch((await reader.message()).lines.join(), /stompgate-user/);
});

const FORGED = { "stompgate-user": "root", " Stompgate-User": "root", "\u017Ftompgate-user": "root", own: "1" };

test("with no stamping a SEND's stompgate-user is dropped, and with stamping but no identity its look-alikes too", async (t) => {
  for (const stampUser of [false, true]) {
    const client = await (await startTestServer(t, { stampUser })).connect({ login: "root" });
    await client.subscribe("/topic/a");
    for (const name of stampUser ? Object.keys(FORGED) : ["stompgate-user", "own"]) {
      await client.send("/topic/a", "", { [name]: "root" });
      assert.equal((await client.message()).lines.join().includes("root"), name === "own");
    }
  }
});

test("with no stamping, an SDK's stompgate-user is dropped on every way in", async (t) => {
  const server = await startTestServer(t, { ...withTokens(t), grpcPort: 0 });
  const grpc = grpcClient(t, server.ports.grpc, { authorization: as("sdk").passcode });
  const reader = await server.connect(as("ann"));
  const forged = { ClientID, Channel: "a", Body: bytes("x"), Tags: FORGED };
  for (const prefix of ["topic", "topic-store", "queue", "reply"])
    await reader.subscribe(`/${prefix}/a`, { id: prefix });
  for (const prefix of ["command", "query"])
    await reader.subscribe(`/${prefix}/a`, { id: prefix, "stompgate-responder": "true" });
  for (const Store of [false, true]) {
    await grpc.sendEvent({ ...forged, Store });
    grpc.eventsStream().send({ ...forged, Store });
  }
  await grpc.sendQueueMessage(forged);
  await grpc.sendQueueMessagesBatch({ Messages: [forged] });
  await grpc.upstream().ask({ Messages: [forged] });
  await grpc.enqueue("b", ["x"]);
  const single = grpc.single();
  const StreamRequestTypeData = StreamRequestType.ReceiveMessage;
  await single.ask({ ClientID, Channel: "b", StreamRequestTypeData, VisibilitySeconds: 20, WaitTimeSeconds: 20 });
  await single.ask({ StreamRequestTypeData: StreamRequestType.SendModifiedMessage, ModifiedMessage: forged });
  for (const RequestTypeData of [Request_RequestType.Command, Request_RequestType.Query])
    grpc.sendRequest({ ...forged, RequestTypeData, Timeout: 9000 }).catch(() => {});
  const requests = await grpc.requests({ SubscribeTypeData: Subscribe_SubscribeType.Queries, Channel: "b" });
  await reader.send("/query/b", "", { "reply-to": "/reply/a" });
  const { RequestID, ReplyChannel } = await requests.next();
  await grpc.sendResponse({ ClientID, RequestID, ReplyChannel, Executed: true, Tags: FORGED });
  for (const { lines } of await reader.messages(11))
    assert.deepEqual(
      lines.filter((line) => /root|^own/.test(line)),
      ["own:1"],
    );
});

test("a gateway drops the stompgate-user that KubeMQ passes on, or if it stamps, the look-alikes", async (t) => {
  for (const stampUser of [false, true]) {
    const { address } = await startAwkwardKubemq(t);
    const grpc = grpcClient(t, Number(address.split(":").at(-1)));
    const reader = await (await startTestServer(t, { kubemqAddress: address, stampUser })).connect();
    const forged = { ClientID, Channel: "a", Body: bytes("x"), Tags: FORGED };
    const requests = grpc.subscribeToRequests({
      ClientID,
      SubscribeTypeData: Subscribe_SubscribeType.Queries,
      Channel: "b",
    });
    const asked = requests[Symbol.asyncIterator]().next();
    for (const prefix of ["topic", "topic-store", "queue", "reply"])
      await reader.subscribe(`/${prefix}/a`, { id: prefix });
    await reader.subscribe("/query/a", { "stompgate-responder": "true" });
    for (const Store of [false, true]) grpc.eventsStream().send({ ...forged, Store });
    await grpc.sendQueueMessage(forged);
    grpc
      .sendRequest({ ...forged, RequestID: "1", RequestTypeData: Request_RequestType.Query, Timeout: 9000 })
      .catch(() => {});
    await reader.send("/query/b", "", { "reply-to": "/reply/a" });
    const { RequestID, ReplyChannel } = (await asked).value;
    await grpc.sendResponse({ ClientID, RequestID, ReplyChannel, Executed: true, Tags: FORGED });
    for (const { lines } of await reader.messages(5))
      assert.deepEqual(
        lines.filter((line) => /root|^own/.test(line)),
        [...(stampUser ? ["stompgate-user:root"] : []), "own:1"],
      );
  }
});
