import assert from "node:assert/strict";
import { test } from "node:test";
import { Code } from "@connectrpc/connect";
import { EVERY_PATTERN, fileOf, JWT_SECRET, policyFile, token, usersText } from "../access/support.ts";
import { grpcClient, refused, text } from "../grpc/harness.ts";
import { refusal } from "../profiles/support.ts";
import {
  as,
  binding,
  definitionsFileOf,
  exchange,
  inHost,
  merged,
  permission,
  queue,
  user,
} from "../support/definitions.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { wireTest } from "../support/wire.ts";
import { startWith } from "./support.ts";

const hosts = (...names: string[]) => names.map((name) => ({ name }));
const TEAMS = {
  vhosts: hosts("shop", "billing"),
  users: [user("ann"), user("bob", {}, "sha512"), user("guest", {}, "md5")],
  permissions: [
    permission("ann", "shop"),
    ...["shop", "billing", "/"].map((host) => permission("bob", host)),
    permission("guest", "/"),
  ],
};

test("a client that names no host gets its login's only one, or else the default", async (t) => {
  const server = await startWith(t, TEAMS, { defaultVhost: "broker.example" });
  for (const host of [undefined, "localhost", "10.0.0.1:61613", "::1"])
    await (await server.connect(as("ann", host))).send("/queue/q", "ann");
  for (const host of [undefined, "broker.example", "billing"])
    await (await server.connect(as("bob", host))).send("/queue/q", "bob");
  await (await server.connect()).send("/queue/q", "guest");
  assert.deepEqual(await server.contents(), { "shop:q": "ann ann ann ann", q: "bob bob guest", "billing:q": "bob" });
  for (const host of ["billing", "/"])
    assert.match(await server.refusedEntry(as("ann", host)), /no entry in permissions/);
  assert.match(await server.refusedEntry(as("bob", "typo")), /no virtual host "typo"/);
  await server.refusedEntry({ login: "ann", passcode: "bob" }, "authentication failed");
});

test("an unknown host is refused under rabbitmq or once a host is declared, and is otherwise ignored", async (t) => {
  await assert.rejects((await startTestServer(t, { profile: "rabbitmq" })).connect({ host: "x" }), /no virtual host/);
  await (await startWith(t, { vhosts: hosts("shop") }, { profile: "kubemq" })).refusedEntry({ host: "x" });
  await (await startWith(t, { queues: [queue("q")] }, { profile: "kubemq" })).connect({ host: "x" });
});

test("a token or a login from the users file needs an entry for any host but the default", async (t) => {
  const files = {
    usersFile: fileOf(t, await usersText({ cy: "cy" })),
    jwtKeyFile: fileOf(t, JWT_SECRET),
    jwtAlgorithm: "HS256",
  } as const;
  const server = await startWith(t, merged(TEAMS, { permissions: [permission("dee", "shop")] }), files);
  for (const login of [as("cy"), { passcode: token({ sub: "eve" }) }]) {
    await server.connect(login);
    await server.refusedEntry({ ...login, host: "shop" });
  }
  await server.connect({ passcode: token({ sub: "dee" }), host: "shop" });
});

test("guest logs in only from loopback", async (t) => {
  const { access } = await startWith(t, TEAMS);
  await assert.rejects(access.authenticate({ ...as("guest"), address: "192.0.2.1" }), /only from loopback/);
  await assert.rejects(access.authenticate({ address: "192.0.2.1" }), /needs a login/);
  assert.equal((await access.authenticate({ ...as("ann"), address: "192.0.2.1" })).identity, "ann");
});

test("permissions mean what they do on RabbitMQ, and the policy must allow the act too", async (t) => {
  const own = "^stomp-subscription-";
  const parts = inHost("shop", {
    permissions: [permission("web", "", { configure: own, write: `${own}|^orders$`, read: `${own}|^(notify|jobs)$` })],
    topic_permissions: [{ user: "web", exchange: "orders", write: "^{vhost}\\.{username}\\.", read: "" }],
    exchanges: [exchange("orders", "topic"), exchange("notify", "fanout")],
    queues: [queue("jobs"), queue("secret")],
  });
  const rule = { ClientID: ".*", Channel: "(?!.*private).*", ...EVERY_PATTERN, Read: true, Write: true };
  const server = await startWith(t, { users: [user("web")], ...parts }, { policyFile: policyFile(t, [rule]) });
  const client = await server.connect(as("web"));
  await client.subscribe("/exchange/notify");
  await client.subscribe("/amq/queue/jobs", { id: "1" });
  await client.send("/exchange/orders/shop.web.1");
  for (const [command, destination, why, more] of [
    ["SEND", "/exchange/notify", /write on the exchange "notify"/],
    ["SEND", "/exchange/orders/shop.ann.1", /write on the routing key "shop.ann.1"/],
    ["SEND", "/exchange/orders/shop.web.private", /policy forbids/],
    ["SEND", "/amq/queue/jobs", /write on the exchange "amq.default"/],
    ["SEND", "/topic/a", /write on the exchange "amq.topic"/],
    ["SUBSCRIBE", "/exchange/orders/#", /read on the exchange "orders"/],
    ["SUBSCRIBE", "/amq/queue/secret", /read on the name "secret"/],
    ["SUBSCRIBE", "/queue/jobs", /configure on the name "jobs"/],
    ["SUBSCRIBE", "/exchange/notify", /configure on the name "jobs"/, { "x-queue-name": "jobs" }],
    ["SUBSCRIBE", "/topic/_stompgate.#", /every exchange/, { ack: "client" }],
    ["SUBSCRIBE", "/topic-store/a", /read on the name "a"/],
  ] as const)
    assert.match(await refusal(server, "access denied", command, { destination, ...more }, as("web")), why);
});

test("a reload ends the connections that have lost their host, and a bad file changes nothing", async (t) => {
  const server = await startWith(t, TEAMS);
  const [ann, bob] = [await server.connect(as("ann")), await server.connect(as("bob", "billing"))];
  await ann.send("/queue/q", "kept");
  await assert.rejects(server.redefine({ ...TEAMS, vhosts: [] }), /permission of "ann" in "shop"/);
  await ann.sync();
  await server.redefine({
    ...TEAMS,
    vhosts: hosts("billing"),
    permissions: [permission("bob", "billing", { write: "" })],
  });
  assert.match((await ann.error("authentication failed")).text, /no virtual host "shop"/);
  await assert.rejects(bob.send("/amq/queue/q"), /permissions lack write/);
  await server.redefine({});
  await server.refusedEntry({}, "authentication failed");
  await server.redefine(TEAMS);
  assert.deepEqual(await server.contents(), { "shop:q": "kept" });
});

test("a host's limits on connections, queues and bytes hold, and leave the other hosts alone", async (t) => {
  const limits = { component: "vhost-limits", name: "limits", value: { "max-connections": 2, "max-queues": 2 } };
  const definitions = merged(
    { vhosts: hosts("billing") },
    inHost("shop", { parameters: [limits], queues: [queue("q")] }),
  );
  const server = await startWith(t, definitions, { vhostMaxBytes: 5000 });
  const shop = { host: "shop" };
  const client = await server.connect(shop);
  await client.send("/queue/second", "x".repeat(4000));
  assert.match(await refusal(server, "limit exceeded", "SEND", { destination: "/queue/third" }, shop), /its 2 queues/);
  await assert.rejects((await server.connect(shop)).send("/queue/q", "x".repeat(2000)), /all the bytes/);
  await (await server.connect({ host: "billing" })).send("/queue/q", "x".repeat(4000));
  const second = await server.connect(shop);
  assert.match(await server.refusedEntry(shop, "connection limit reached"), /its 2 connections/);
  await second.subscribe("/queue/second", { ack: "client" });
  await second.ack(await second.message());
  await client.send("/queue/q", "x".repeat(2000));
});

test("gRPC metadata picks a host, and no name leads from one host into another", async (t) => {
  const parts = inHost("shop", { queues: [queue("audit")], bindings: [binding("amq.topic", "audit", "orders.#")] });
  const server = await startWith(t, merged(TEAMS, parts), { grpcPort: 0, profile: "kubemq" });
  const grpcAs = (login: string, vhost?: string) =>
    grpcClient(t, server.ports.grpc as number, { authorization: `${login}:${login}`, vhost });
  const [ann, bob] = [grpcAs("ann"), grpcAs("bob")];
  await grpcAs("bob", "billing").enqueue("q", ["billing"]);
  await ann.enqueue("q", ["shop"]);
  await ann.sendEvent({ ClientID: "a", Channel: "orders.new", Body: Buffer.from("event") });
  assert.deepEqual(await server.contents(), { "billing:q": "billing", "shop:q": "shop", "shop:audit": "event" });
  const listed = async (client: typeof ann) => (await client.queuesInfo({})).Info?.Queues.map(({ Name }) => Name);
  assert.deepEqual([await listed(ann), await listed(bob)], [["audit", "q"], []]);
  assert.match((await bob.pull("_stompgate.host.shop.q")).Error, /412/);
  await refusal(server, "access denied", "SUBSCRIBE", { destination: "/topic/_stompgate.host.shop.>" }, as("bob"));
  await refused(grpcAs("ann", "billing").pull("q"), Code.PermissionDenied, /no entry in permissions/);
  assert.deepEqual(
    (await ann.pull("q")).Messages.map((each) => `${each.Channel} ${text(each)}`),
    ["q shop"],
  );
});

test("a change of names that would hide messages stops the start", async (t) => {
  const file = { vhosts: hosts("shop") };
  const keptWith = async (settings: object) => {
    const dataDir = temporaryFolder(t);
    const server = await startWith(t, file, { dataDir, ...settings });
    await (await server.connect({ host: "shop" })).send("/queue/q", "kept");
    assert.equal((await server.get("/api/channels")).total, 1);
    await server.close();
    return dataDir;
  };
  const dataDir = await keptWith({});
  await assert.rejects(
    startWith(t, file, { dataDir, defaultVhost: "shop" }),
    /would hide the messages that the virtual host "shop" holds/,
  );
  assert.equal((await startWith(t, {}, { dataDir })).log.named("A virtual host that is not declared")[0].host, "shop");
  await assert.rejects(
    startWith(t, file, { dataDir: await keptWith({ defaultVhost: "shop" }) }),
    /"shop" was a name for the default host/,
  );
});

wireTest("hosts that use the same names each get only their own messages", async ({ t, start, name }) => {
  const names = ["/", `${name} a.b`, `${name} a`];
  const server = await start({ definitionsFile: definitionsFileOf(t, { vhosts: hosts(...names) }) });
  const clients = await Promise.all(names.map((host) => server.connect({ host })));
  const routes = [
    ["/topic/>", `/topic/${name}`],
    [`/topic-store/${name}`, `/topic-store/${name}`],
    [`/queue/${name}`, `/queue/${name}`],
  ];
  for (const [subscribed, destination] of routes) {
    for (const client of clients) await client.subscribe(subscribed, { id: subscribed, ack: "client-individual" });
    // A message that leaked in the first round would be met before one of the second.
    for (const round of [1, 2]) {
      for (const [at, client] of clients.entries()) await client.send(destination, `${at} ${round}`);
      for (const [at, client] of clients.entries()) {
        const message = await client.message();
        assert.equal(message.text, `${at} ${round}`);
        assert.ok(message.headers.destination.endsWith(`/${name}`) && !/host/.test(message.headers.destination));
        if (round === 1 && subscribed.startsWith("/queue/")) await client.nack(message, { requeue: "false" });
      }
    }
  }
  for (const [at, client] of clients.entries()) {
    await client.subscribe(`/queue/dlq/${name}`, { id: "dead" });
    const { text, headers } = await client.message();
    assert.deepEqual([text, headers["stompgate-dead-origin"]], [`${at} 1`, `/queue/${name}`]);
  }
});
