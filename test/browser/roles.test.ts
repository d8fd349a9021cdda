import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import type { Page } from "playwright-core";
import { startWithRoles } from "../admin/staff.ts";
import { startEmbedded } from "../library/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { cleanUp } from "../support/server.ts";
import { button, confirm, link, message, openDashboard, row, shows } from "./support.ts";

async function signIn(page: Page, name: string, password = name) {
  await page.getByLabel("Name").fill(name);
  await page.getByLabel("Password or token").fill(password);
  await button(page, "Sign in").click();
}

test("each operator signs in by name, and is offered only what the role allows", needsBrowser, async (t) => {
  const admin = await startWithRoles(t);
  for (const name of ["q", "shop:q", "billing:q"]) await admin.send("queues", name, { body: `job of ${name}` });
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  const refused: string[] = [];
  page.on("response", (response) => response.status() === 403 && refused.push(response.url()));
  const offered = async (...names: string[]) => {
    const controls = names.map((name) => link(page, name).or(button(page, name)).count());
    return (await Promise.all(controls)).flatMap((count, index) => (count > 0 ? names[index] : []));
  };
  const controls = ["Channels", "Search", "Tail", "Audit", "Export", "Send", "Purge", "Pause"];
  await signIn(page, "mona", "guess");
  await page
    .getByRole("alert")
    .getByText(/password/)
    .waitFor();
  for (const [name, role, allowed] of [
    ["mona", "monitor", 1],
    ["ines", "inspect", 5],
    ["olga", "operate", 8],
  ] as const) {
    await signIn(page, name);
    await shows(page.locator(".signed-in > *"), [name, role]);
    await page.getByRole("region", { name: "Subscribers" }).waitFor();
    if (role === "monitor") assert.equal(await page.getByText("job of").count(), 0);
    else await message(page, "job of q").waitFor();
    assert.deepEqual(await offered(...controls), controls.slice(0, allowed));
    await button(page, "Sign out").click();
  }

  await page.goto(`${admin.base}/#/channels`);
  await signIn(page, "sam");
  await shows(page.locator(".signed-in > *"), ["sam", "operate in shop"]);
  await shows(page.locator("tbody a"), ["shop:q"]);
  await link(page, "shop:q").click();
  await button(page, "Purge").click();
  await confirm(page, "Purge", "Purged 1 message");
  for (const name of ["Overview", "Connections", "Routing", "Warnings", "Settings", "Audit"]) {
    await link(page, name).click();
    await page.getByRole("heading", { name, level: 1 }).waitFor();
    assert.deepEqual(await offered("Download a backup"), []);
  }
  await row(page, "operator.purge").getByText("sam", { exact: true }).waitFor();
  assert.deepEqual(refused, []);
});

test("the dashboard opens at /admin, though the application does not tell it of the slash", needsBrowser, async (t) => {
  const server = await startEmbedded(t, { adminToken: "s3cret" });
  const app = new Hono().mount("/admin", (request) => server.admin(request));
  const http = serve({ hostname: "127.0.0.1", port: 0, fetch: app.fetch, overrideGlobalObjects: false });
  cleanUp(t, () => http.close().closeAllConnections());
  await once(http, "listening");
  const base = `http://127.0.0.1:${http.address().port}`;
  const page = await openDashboard(t, { base }, "admin#/channels");
  await page.getByLabel("Token").fill("s3cret");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Channels" }).waitFor();
  assert.equal(page.url(), `${base}/admin/#/channels`);
});
