import assert from "node:assert/strict";
import { once } from "node:events";
import { type TestContext, test } from "node:test";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { cleanUp, temporaryFolder } from "../support/server.ts";
import { startEmbedded } from "./support.ts";

const OPERATOR = { cookie: "operator" };
const authorizeAdmin = async (request: Request) => request.headers.get("cookie") === "operator";

/** Every request comes from loopback with a loopback Host, as through a proxy on this machine. */
async function mount(t: TestContext, options = {}) {
  const server = await startEmbedded(t, options);
  const app = new Hono().mount("/admin", server.admin);
  const http = serve({ hostname: "127.0.0.1", port: 0, fetch: app.fetch, overrideGlobalObjects: false });
  cleanUp(t, () => {
    http.close();
    http.closeAllConnections();
  });
  await once(http, "listening");
  const get = async (path: string, headers = {}) => {
    const response = await fetch(`http://127.0.0.1:${http.address().port}/admin${path}`, { headers });
    return `${response.status} ${await response.text()}`;
  };
  return { server, app, get, base: `http://127.0.0.1:${http.address().port}/admin` };
}

test("mounted with no token and no check, the management app serves nothing, though its own port does", async (t) => {
  const { server, get } = await mount(t, { adminPort: 0 });
  for (const path of ["/", "/health", "/metrics", "/api/channels", "/api/backup"])
    assert.match(await get(path), /^403 .*adminToken or authorizeAdmin/);
  assert.match(await (await fetch(`http://127.0.0.1:${server.ports.admin}/metrics`)).text(), /^kubemq_stomp/m);
});

test("the application's own check lets a request in on any Host, but not from another site", async (t) => {
  const { server, app, get } = await mount(t, { authorizeAdmin, dataDir: temporaryFolder(t) });
  await server.publish("/queue/q", "job");
  assert.match(await get("/", OPERATOR), /^200 .*src="dashboard.js"/s);
  assert.match(await get("/metrics", OPERATOR), /^kubemq_stomp_queued_messages 1$/m);
  assert.match(await get("/metrics"), /^403 .*authorizeAdmin refused/);

  const ask = (headers = {}, method = "GET") =>
    app.request("https://app.example.com/admin/api/backup", { method, headers: { ...OPERATOR, ...headers } });
  for (const headers of [{ origin: "https://other.example.com" }, { "sec-fetch-site": "cross-site" }])
    assert.equal((await ask(headers)).status, 403);
  await ask({}, "HEAD");
  await (await ask()).body.cancel();
  assert.match(await (await ask({ origin: "https://app.example.com" })).text(), /^SQLite format 3/);
});

test("the token serves alone, or for those whom the check does not let in", async (t) => {
  for (const check of [undefined, authorizeAdmin]) {
    const { get } = await mount(t, { adminToken: "secret", authorizeAdmin: check });
    assert.match(await get("/metrics", { authorization: "Bearer secret" }), /^200/);
    assert.match(await get("/metrics", { authorization: "Bearer wrong" }), /^401/);
    assert.match(await get("/metrics", OPERATOR), check ? /^200/ : /^401/);
  }
});

test("a check must be a function, and only true passes", async (t) => {
  await assert.rejects(mount(t, { authorizeAdmin: true }), /authorizeAdmin must be a function/);
  const { get } = await mount(t, { authorizeAdmin: () => new Response("Log in first", { status: 401 }) });
  assert.match(await get("/metrics"), /^403/);
});

test("a user whom the check names has the policy's role, and is in the audit trail", async (t) => {
  const { get } = await mount(t, {
    policy: [{ Claims: { team: "support" }, Manage: "inspect" }],
    authorizeAdmin: ({ headers }) =>
      headers.has("cookie") && { identity: "ann", claims: { team: headers.get("cookie") } },
  });
  assert.match(await get("/api/search"), /^401/);
  assert.match(await get("/api/search", { cookie: "sales" }), /^403/);
  assert.match(await get("/api/search", { cookie: "support" }), /^200/);
  assert.match(await get("/api/backup", { cookie: "support" }), /^403/);
  assert.match(await get("/api/audit", { cookie: "support" }), /"operator.search".*"operator":"ann"/);
});

test("without its slash, the dashboard's address redirects", async (t) => {
  const { base } = await mount(t, { adminToken: "secret" });
  const response = await fetch(`${base}?a=1`);
  assert.deepEqual([response.url, (await response.text()).includes("dashboard.js")], [`${base}/?a=1`, true]);
});
