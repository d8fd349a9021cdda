import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { get } from "node:http";
import { type TestContext, test } from "node:test";
import { parseRules } from "../../src/access/policy/policy-file.ts";
import { createApp } from "../../src/admin/app.ts";
import { MAX_CONNECTIONS } from "../../src/admin/http/peers.ts";
import { fileOf, JWT_SECRET, keptLog, policyFile, token } from "../access/support.ts";
import { as, definitionsFileOf, permission, user } from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { uniqueName } from "../support/server.ts";
import { basic, callAs, ROLE_RULES, startWithRoles } from "./staff.ts";
import { openSocket, rawExchange, startAdmin } from "./support.ts";

const OPEN = ["/health", "/ready", "/", "/dashboard.js", "/dashboard.css", "/icon.svg"];
const BY_RANK = { monitor: "mona", inspect: "ines", operate: "olga" };

async function routesOf(admin) {
  const { paths } = await (await admin.request("GET", "/api/openapi.json")).json();
  return Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, route]) => ({ method: method.toUpperCase(), path, role: route["x-role"] })),
  );
}

const filledIn = (path: string, name: string) =>
  path
    .replace("{pattern}", "queues")
    .replace("{name}", name)
    .replace(/\{\w+\}/, "1");

test("every route has a role, and refuses the roles below it", async (t) => {
  const admin = await startWithRoles(t);
  const described = await routesOf(admin);
  const served = createApp(admin.adminOptions).routes.filter(
    ({ method, path }) => method !== "ALL" && !path.endsWith("*"),
  );
  for (const { method, path } of served) {
    const route = described.find((each) => each.method === method && each.path === path.replace(/:(\w+)/g, "{$1}"));
    if (!OPEN.includes(path)) assert.ok(route?.role in BY_RANK, `${method} ${path} has no role`);
  }
  for (const { method, path, role } of described.filter(({ path }) => !OPEN.includes(path))) {
    const statusAs = async (name?: string) => (await callAs(admin, name, method, filledIn(path, "q"))).status;
    assert.deepEqual([await statusAs(), await statusAs("worker")], [401, 403], path);
    const rank = Object.keys(BY_RANK).indexOf(role);
    for (const [index, name] of Object.values(BY_RANK).entries())
      assert.equal([401, 403].includes(await statusAs(name)), index < rank, `${name}: ${method} ${path}`);
    const isRead = method === "GET" || path === "/api/routing/route";
    if (!isRead || path === "/api/backup") assert.equal(role, "operate", path);
    if (isRead && /messages|export|tail|search|count|dead-letters|audit/.test(path))
      assert.equal(role, "inspect", path);
  }
  for (const path of OPEN) assert.equal((await callAs(admin, undefined, "GET", path)).status, 200);
});

test("a role for one host reaches no other by any route, and its lists show no other", async (t) => {
  const admin = await startWithRoles(t);
  const clients = {};
  for (const host of ["/", "shop", "billing"]) {
    const mark = host === "shop" ? "ours" : "secret";
    const connect = () => admin.connect({ ...as("worker", host), "client-id": `${mark}-client` });
    clients[host] = await connect();
    await clients[host].subscribe(`/queue/${mark}`, { ack: "client" });
    for (const body of [mark, mark])
      await clients[host].send(`/queue/${mark}`, body, { "x-delay": "0", [`x-${mark}`]: "1" });
    for (const message of (await clients[host].messages(2)).reverse()) await clients[host].ack(message);
    await clients[host].send(`/queue/${mark}-kept`, mark, { expires: "0" });
    await (await connect()).call("DISCONNECT");
    await admin.call("POST", `/api/channels/queues/${host === "/" ? "" : `${host}:`}${mark}/pause`);
  }
  const sam = (method: string, path: string, body?: unknown) => callAs(admin, "sam", method, path, body);

  for (const { method, path } of await routesOf(admin)) {
    if (!path.includes("{name}")) {
      if (method === "GET")
        assert.doesNotMatch((await sam(method, filledIn(path, ""))).text, /secret-|"secret|billing/, path);
      continue;
    }
    const body = method === "GET" ? undefined : path.endsWith("/move") ? { to: "shop:x" } : {};
    for (const name of ["secret-kept", "billing:secret-kept", "_stompgate.host.billing.secret-kept"])
      assert.equal((await sam(method, filledIn(path, name), body)).status, 403, `${method} ${path} ${name}`);
  }
  for (const path of ["channels", "connections", "closed-connections", "stomp/warnings", "audit", "search"])
    assert.match((await sam("GET", `/api/${path}`)).text, /ours/, path);
  assert.match((await sam("GET", "/metrics/channels")).text, /ours-kept/);

  const other = (await admin.get("/api/connections?vhost=billing")).connections[0].id;
  const line = { body: "x", dead_letter_queue: "shop:_stompgate.host.billing.q" };
  const attempts: [number, string, string, unknown?][] = [
    [403, "GET", "/api/backup"],
    [403, "GET", `/api/connections/${other}`],
    [403, "DELETE", `/api/connections/${other}`],
    ...["channels", "connections", "routing", "search"].map(
      (list) => [403, "GET", `/api/${list}?vhost=billing`] as never,
    ),
    [403, "GET", "/api/routing?vhost=nowhere"],
    [403, "POST", "/api/routing/route", { exchange: "amq.topic" }],
    [403, "POST", "/api/send", { destination: "/queue/q" }],
    [403, "POST", "/api/send", { vhost: "shop", channel: { pattern: "queues", name: "billing:q" } }],
    [400, "POST", "/api/send", { vhost: "shop", destination: "/queue/_stompgate.host.billing.q" }],
    [403, "POST", "/api/channels/queues/shop:ours-kept/move", { to: "billing:q" }],
    [403, "POST", "/api/channels/queues/shop:ours-kept/messages/1/move", { to: "q" }],
    [
      403,
      "POST",
      "/api/channels/queues/shop:ours-kept/messages/1/resend",
      { destination: "/queue/q", vhost: "billing" },
    ],
    [400, "POST", "/api/channels/queues/shop:q/import", line],
    [400, "POST", "/api/channels/queues/shop:_stompgate.host.billing.q/import", { body: "x" }],
    [400, "POST", "/api/channels/queues/_stompgate.host.sh%256Fp.q/import", { body: "x" }],
    [403, "POST", "/api/send", { vhost: "shop", destination: "billing:/queue/q" }],
    [200, "POST", "/api/send", { destination: "shop:/queue/q" }],
    [200, "POST", "/api/send", { vhost: "shop", destination: "/queue/q" }],
    [200, "DELETE", "/api/channels/queues/shop:ours-kept/messages"],
  ];
  for (const [status, ...request] of attempts) assert.equal((await sam(...request)).status, status, request.join(" "));
  assert.match((await sam("DELETE", "/api/channels/queues/mine/messages")).text, /another host, begin with shop:/);
  const [{ event, fields }] = (await admin.get("/api/audit?search=queues/mine")).events;
  assert.deepEqual([event, fields.operator, fields.needs], ["access.denied", "sam", "operate"]);
  assert.equal((await callAs(admin, "olga", "GET", "/api/search?vhost=shopp")).status, 404);
  assert.deepEqual((await sam("GET", "/api/overview")).data.operator, {
    name: "sam",
    role: null,
    vhosts: [{ name: "shop", role: "operate" }],
  });
});

for (const backEnd of [undefined, ...KUBEMQ_BACKENDS]) {
  test(`no name after dlq. leads a move back into another host (${backEnd?.name ?? "embedded"})`, async (t) => {
    const admin = await startWithRoles(t, { kubemqAddress: await backEnd?.start(t) });
    await eventually(() => admin.broker.available);
    const [name, client] = [uniqueName(), await admin.connect(as("worker", "shop"))];
    await client.send(`/queue/dlq/_stompgate/host/billing/${name}`, "planted");
    const path = `/api/channels/queues/shop:dlq._stompgate.host.billing.${name}/move-back`;
    const { count, skipped } = (await callAs(admin, "sam", "POST", path)).data;
    assert.deepEqual([count, skipped], [0, 1]);
  });
}

test("a refused client is in no host, and a monitor sees no scrap of a message in why one closed", async (t) => {
  const rules = [...ROLE_RULES, { ClientID: "worker", Manage: "operate", VHost: "/" }];
  const admin = await startWithRoles(t, { policyFile: policyFile(t, rules) });
  await assert.rejects(admin.connect({ ...as("nobody", "billing") }));
  const client = await admin.connect(as("worker", "shop"));
  client.write("SEND", { destination: "/queue/q", "x-delay": "card 4111" });
  const closed = async (name: string, query = "") => callAs(admin, name, "GET", `/api/closed-connections${query}`);
  await eventually(async () => (await closed("ines")).data.total === 2);
  assert.match((await closed("ines")).text, /4111/);
  assert.doesNotMatch((await closed("mona")).text, /card/);
  const totals = [await closed("mona"), await closed("mona", "?search=card"), await closed("worker")];
  assert.deepEqual(
    totals.map(({ data }) => data.total),
    [2, 0, 0],
  );
});

test("guest's usual password opens nothing that would be shut with no roles", async (t) => {
  const definitionsFile = definitionsFileOf(t, { users: [user("guest", { tags: ["administrator"] })] });
  const [open, shut] = [
    await startAdmin(t, { definitionsFile }),
    await startAdmin(t, { definitionsFile, adminToken: "s3cret" }),
  ];
  const statusAt = (admin, headers: string) =>
    new Promise((resolve) => {
      const given = { authorization: basic("guest"), ...(headers && Object.fromEntries([headers.split(": ")])) };
      get(`${admin.base}/metrics`, { headers: given, agent: false }, (answer) => resolve(answer.resume().statusCode));
    });
  const attempts = [
    [open, ""],
    [open, "host: evil.example"],
    [open, "x-forwarded-for: 192.0.2.1"],
    [shut, ""],
  ] as const;
  assert.deepEqual(
    await Promise.all(attempts.map(([admin, headers]) => statusAt(admin, headers))),
    [200, 401, 401, 401],
  );
});

test("a JWT's claims give a role until it expires, and the admin token gives all", async (t) => {
  const clock = new FakeClock();
  const rules = [{ Claims: { groups: "sre" }, Manage: "inspect" }];
  const adminToken = token({ sub: "a token that looks like a JWT" }, "another secret");
  const jwt = { jwtKeyFile: fileOf(t, JWT_SECRET), jwtAlgorithm: "HS256" } as const;
  const log = keptLog();
  const settings = { ...jwt, ...log.settings, adminToken, policyFile: policyFile(t, rules) };
  const admin = await startAdmin(t, settings, { clock, writeLog: log.writeLog });
  assert.equal(log.named("The policy gives only roles").length, 1);
  const ask = (claims: object) =>
    callAs(admin, `Bearer ${token({ sub: "ann", exp: clock.now() / 1000 + 60, ...claims })}`, "GET", "/api/overview");
  assert.deepEqual((await ask({ groups: ["dev", "sre"] })).data.operator, { name: "ann", role: "inspect", vhosts: [] });
  assert.equal((await ask({ groups: ["dev"] })).status, 403);
  assert.match((await ask({ groups: "sre", exp: 1 })).text, /The token has expired/);
  assert.equal((await admin.get("/api/overview")).operator.role, "operate");
});

test("RabbitMQ's tags give roles, and management gets no more than its permissions", async (t) => {
  const tags = { root: ["administrator"], viewer: "monitoring", dev: "management,impersonator", app: [] };
  const admin = await startAdmin(t, {
    profile: "rabbitmq",
    definitionsFile: definitionsFileOf(t, {
      vhosts: [{ name: "shop" }, { name: "billing" }, { name: "other" }],
      users: [...Object.entries(tags).map(([name, tags]) => user(name, { tags })), user("guest", { tags: tags.root })],
      permissions: [
        permission("dev", "shop"),
        permission("dev", "billing", { write: "^$" }),
        permission("viewer", "shop"),
      ],
    }),
  });
  const roleOf = async (name: string) => (await callAs(admin, name, "GET", "/api/overview")).data?.operator;
  assert.deepEqual([(await roleOf("root")).role, await roleOf("app")], ["operate", undefined]);
  assert.deepEqual(await roleOf("viewer"), { name: "viewer", role: "monitor", vhosts: [] });
  const vhosts = [
    { name: "shop", role: "operate" },
    { name: "billing", role: "monitor" },
  ];
  assert.deepEqual(await roleOf("dev"), { name: "dev", role: null, vhosts });
  // A STOMP client on loopback that gives no credentials is the guest.
  for (const nobody of [undefined, basic("", "")])
    assert.equal((await callAs(admin, nobody, "GET", "/metrics")).status, 401);
});

test("where anyone may connect, a rule for everyone gives no role", async (t) => {
  const admin = await startAdmin(t, { policyFile: policyFile(t, [{ ClientID: ".*", Manage: "operate" }]) });
  for (const caller of [undefined, "anyone"]) {
    const { status, text } = await callAs(admin, caller, "GET", "/api/overview");
    assert.equal(status, 401);
    assert.match(text, /no way to log in/);
  }
});

test("a reload ends a role at once, a tail's too, and taking all roles away does not open the app", async (t) => {
  const admin = await startWithRoles(t, { adminToken: undefined });
  const tail = await fetch(`${admin.base}/api/channels/events/news/tail`, {
    headers: { authorization: basic("ines") },
  });
  writeFileSync(admin.settings.policyFile, JSON.stringify(ROLE_RULES.filter((rule) => !rule.Manage)));
  await admin.reload();
  assert.match(await tail.text(), /"end","reason":"Your login or your role has ended"/);
  const statusAs = async (name?: string) => (await callAs(admin, name, "GET", "/metrics")).status;
  assert.deepEqual([await statusAs("ines"), await statusAs()], [403, 401]);
});

for (const [what, guess] of [
  ["password", (each: number) => basic("olga", `guess ${each}`)],
  ["token", (each: number) => `Bearer guess-${each}`],
] as const) {
  test(`guessing a ${what} is slowed, and guessers cannot keep the probes out`, async (t: TestContext) => {
    const clock = new FakeClock();
    const admin = await startWithRoles(t, {}, { clock });
    const ask = (each: number) => callAs(admin, guess(each), "GET", "/metrics");
    for (const each of [1, 2, 3]) assert.equal((await ask(each)).status, 401);
    const idleTimers = clock.timers;
    const fourth = ask(4);
    await eventually(() => clock.timers > idleTimers);
    assert.equal(admin.monitor.auditTrail.total("auth.failure"), 3);
    clock.advance(250);
    assert.equal((await fourth).status, 401);

    for (let each = 0; each < MAX_CONNECTIONS; each++) {
      const { socket } = await openSocket(t, admin.ports.admin);
      socket.write(`GET /metrics HTTP/1.1\r\nHost: a\r\nAuthorization: ${guess(4)}\r\n\r\n`);
    }
    await eventually(() => clock.timers >= idleTimers + MAX_CONNECTIONS);
    assert.match(await rawExchange(t, admin.ports.admin, "GET /ready HTTP/1.0\r\n\r\n"), /^HTTP\/1.. 200/);
    assert.doesNotMatch(JSON.stringify(admin.monitor.auditTrail.recent()), /guess/);
  });
}

test("a bad role, or a VHost that would limit nothing, is refused", () => {
  const refused = (rule: object, cause: RegExp) => assert.throws(() => parseRules(JSON.stringify([rule])), cause);
  refused({ ClientID: "a", Manage: "admin" }, /Manage must be one of "monitor", "inspect", "operate"/);
  refused({ Manage: "operate" }, /ClientID must be/);
  refused({ ClientID: "a", Manage: "operate", VHost: ["shop"] }, /VHost must be a regular expression/);
  refused({ ClientID: "a", Channel: ".*", Queues: true, Read: true, VHost: "shop" }, /VHost limits only Manage/);
  refused({ ClientID: "a", Manage: "monitor", Queues: true, Read: true }, /Channel must be/);
});
