import assert from "node:assert/strict";
import { test } from "node:test";
import { type Admin, rawExchange, startAdmin } from "./support.ts";

const PROBES = ["/health", "/ready"];
const FILES = ["/", "/dashboard.js", "/dashboard.css", "/icon.svg"];

async function statusOf(t, admin: Admin, path: string, headers: Record<string, string>, method = "GET") {
  const lines = Object.entries({ host: "localhost", connection: "close", ...headers }).map(
    ([name, value]) => `${name}: ${value}\r\n`,
  );
  const answer = await rawExchange(t, admin.ports.admin, `${method} ${path} HTTP/1.1\r\n${lines.join("")}\r\n`);
  return Number(answer.split(" ")[1]);
}

test("with a token, every route but the probes and the dashboard's files needs it", async (t) => {
  const admin = await startAdmin(t, { adminToken: "s3cret" });
  const { paths } = await (await admin.request("GET", "/api/openapi.json")).json();
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => [method, path]),
  );
  assert.ok(routes.length > 15);
  for (const [method, path] of [...routes, ["get", "/api/openapi.json"], ["get", "/nothing"]]) {
    const response = await fetch(admin.base + path.replace("{pattern}", "queues"), { method });
    await response.arrayBuffer();
    assert.equal(response.status, PROBES.includes(path) ? 200 : 401, `${method} ${path}`);
    if (response.status === 401) assert.match(response.headers.get("www-authenticate"), /^Bearer/);
  }
  for (const path of FILES) assert.equal(await statusOf(t, admin, path, {}), 200, path);
  for (const authorization of ["Bearer s3cre", "Bearer s3crets", "Basic s3cret", "s3cret", "Bearer "]) {
    assert.equal(await statusOf(t, admin, "/api/overview", { authorization }), 401, authorization);
  }
  assert.equal(await statusOf(t, admin, "/api/overview", { authorization: "bearer s3cret", host: "mq.example" }), 200);
  const { events } = await admin.get("/api/audit?search=auth.failure");
  assert.equal(events.length, 5);
  assert.doesNotMatch(JSON.stringify(events), /s3cre/);
});

test("a token saved with a line end, or with letters beyond ASCII, works", async (t) => {
  const admin = await startAdmin(t, { adminToken: "pässwörd €\r\n" });
  assert.equal(await statusOf(t, admin, "/api/overview", { authorization: "Bearer pässwörd €" }), 200);
});

test("without a token a foreign Host is refused, but the probes answer any", async (t) => {
  const admin = await startAdmin(t);
  for (const host of ["mq.example", "localhost.mq.example", "127.0.0.1.mq.example:80"]) {
    for (const path of ["/", "/metrics", "/api/overview"]) assert.equal(await statusOf(t, admin, path, { host }), 403);
    for (const path of PROBES) assert.equal(await statusOf(t, admin, path, { host }), 200);
  }
  for (const host of ["localhost:61680", "LOCALHOST", "127.0.0.1:1", "[::1]:61680"]) {
    assert.equal(await statusOf(t, admin, "/api/overview", { host }), 200, host);
  }
  assert.match(await rawExchange(t, admin.ports.admin, "GET /health HTTP/1.0\r\n\r\n"), /^HTTP\/1.\d 200/);
});

test("a foreign Origin is refused, even with the token, and the action is not carried out", async (t) => {
  const admin = await startAdmin(t, { adminToken: "s3cret" });
  const path = "/api/channels/queues/jobs/messages";
  await admin.send("queues", "jobs", { body: "keep" });
  const own = { authorization: "Bearer s3cret", host: "localhost:61680" };
  for (const origin of ["https://mq.example", "http://localhost:3000", "null", "http://localhost"]) {
    assert.equal(await statusOf(t, admin, path, { ...own, origin }, "DELETE"), 403, origin);
    assert.equal(await statusOf(t, admin, "/health", { ...own, origin }), 403, origin);
  }
  assert.equal(await statusOf(t, admin, "/api/backup", { ...own, "sec-fetch-site": "cross-site" }), 403);
  assert.equal(await statusOf(t, admin, "/", { ...own, "sec-fetch-site": "cross-site" }), 200);
  assert.equal((await admin.get(path)).messages.length, 1);
  assert.equal(await statusOf(t, admin, path, { ...own, origin: "http://localhost:61680" }, "DELETE"), 200);
  assert.equal(await statusOf(t, admin, path, { ...own, host: "mq.example:443", origin: "https://mq.example" }), 200);
});

test("the settings show what is in force, and no secret", async (t) => {
  const admin = await startAdmin(t, { adminToken: "s3cret", maxConnections: 7 });
  const { settings } = await admin.get("/api/settings");
  const byName = Object.fromEntries(settings.map(({ variable, value, is_default }) => [variable, [value, is_default]]));
  assert.deepEqual(byName.CONNECTORS_STOMP_MAX_CONNECTIONS, [7, false]);
  assert.deepEqual(byName.STOMPGATE_ADMIN_TOKEN, ["(hidden)", false]);
  assert.deepEqual(byName.KUBEMQ_TOKEN, [null, true]);
  assert.doesNotMatch(JSON.stringify(settings), /s3cret/);
});

test("the dashboard has a strict policy and keeps uPlot's licence", async (t) => {
  const admin = await startAdmin(t);
  const response = await admin.request("GET", "/dashboard.js");
  const policy = response.headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe|\*|https?:/);
  assert.match(await response.text(), /Leon Sorokin.*Permission is hereby granted/s);
});
