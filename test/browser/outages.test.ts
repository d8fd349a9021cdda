import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { type TestContext, test } from "node:test";
import { startAdmin, startAdminOn } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { spawnServer } from "../support/process.ts";
import { cleanUp, uniqueName } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { button, card, fill, link, openDashboard, row, shows, startGateway } from "./support.ts";

const NOTICED = { timeout: 5000 };

/** An HTTP proxy that can answer 502 as nginx does, or cut an answer off half-way. */
async function startProxy(t: TestContext, port: number | undefined) {
  const faults = { badGateway: false, cuts: /^$/ };
  const server = http.createServer((request, response) => {
    if (faults.badGateway) return void response.writeHead(502).end("<html>Bad Gateway</html>");
    const { url: path = "", method, headers } = request;
    const upstream = http.request({ host: "127.0.0.1", port, path, method, headers }, (answer) => {
      response.writeHead(answer.statusCode as number, answer.headers);
      if (!faults.cuts.test(path)) answer.pipe(response);
      else answer.once("data", (chunk) => response.write(chunk.subarray(0, 100), () => response.destroy()));
    });
    request.pipe(upstream.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => server.close().closeAllConnections());
  return { faults, base: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

test("a proxy's 502 is noticed within 5 s each way, at any scroll position", needsBrowser, async (t) => {
  const proxy = await startProxy(t, (await startAdmin(t)).ports.admin);
  const page = await openDashboard(t, proxy, "#/settings");
  await page.getByRole("row").last().scrollIntoViewIfNeeded();
  await page.waitForFunction("document.querySelector('tbody') && (scrollTo(0, 2000), scrollY === 2000)");
  proxy.faults.badGateway = true;
  const alert = page.getByRole("alert").getByText("The server does not answer, and a proxy says 502");
  await alert.waitFor(NOTICED);
  const { y } = (await alert.boundingBox()) as { y: number };
  assert.ok(y >= 0 && y < 780, `the banner is at ${y}`);
  await shows(page.locator("aside footer .badge"), ["No answer"]);
  proxy.faults.badGateway = false;
  await alert.waitFor({ state: "detached", ...NOTICED });
  await shows(page.locator("aside footer .badge"), ["Ready"]);
});

test("a download that is cut off saves nothing, and says so", needsBrowser, async (t) => {
  const proxy = await startProxy(t, (await startAdmin(t)).ports.admin);
  proxy.faults.cuts = /backup/;
  const page = await openDashboard(t, proxy, "#/settings");
  await button(page, "Download a backup").click();
  await page.getByText("The download was cut short, and nothing was saved").waitFor();
});

const needsSignals = { skip: needsBrowser.skip || process.platform === "win32" };

test(
  "a stopped server is noticed within 5 s each way, and an action on it has an unknown outcome",
  needsSignals,
  async (t) => {
    const { child, ports } = await spawnServer(t, ["--host", "127.0.0.1", "--data-dir", ":memory:"]);
    const client = await StompClient.connect(ports.stomp);
    cleanUp(t, () => client.destroy());
    await client.send("/queue/q", "job");
    const page = await openDashboard(t, { base: `http://127.0.0.1:${ports.admin}` }, "#/channels/queues/q");
    const purges: unknown[] = [];
    page.on("request", (request) => request.method() === "DELETE" && purges.push(request));
    await button(page, "Purge").click();
    const dialog = page.getByRole("dialog");

    child.kill("SIGSTOP");
    const alert = page.locator(".trouble").getByText("The server does not answer");
    await Promise.all([alert.waitFor(NOTICED), button(dialog, "Purge").dblclick()]);
    await dialog.locator("[aria-busy=true]").waitFor();
    await dialog.getByText("The outcome is unknown").waitFor();
    assert.equal(purges.length, 1);
    await button(dialog, "Close").click();

    child.kill("SIGCONT");
    await alert.waitFor({ state: "detached", ...NOTICED });
    await client.send("/queue/q", "after the pause");
    await page.getByText("after the pause").waitFor();
  },
);

for (const { name, start } of KUBEMQ_BACKENDS) {
  test(
    `a gateway whose back end is away says Unavailable, and never that there is nothing (${name})`,
    needsBrowser,
    async (t) => {
      const proxy = await startFaultProxy(t, await start(t));
      const admin = await startGateway(t, proxy.address);
      const queue = uniqueName();
      await fill(admin, queue, ["job"]);
      const page = await openDashboard(t, admin);
      await card(page, "Deepest queues").getByRole("link").first().waitFor();
      proxy.refuse();
      await page.getByRole("alert").getByText("The back end is unavailable").waitFor();
      await card(page, "Deepest queues").getByText("Unavailable", { exact: true }).waitFor();
      for (const hash of ["channels", `channels/queues/${queue}`]) {
        await page.goto(`${admin.base}/#/${hash}`);
        await page.reload();
        await page.getByText("Unavailable", { exact: true }).waitFor();
        assert.equal(await page.getByText(/^No (messages|queues|channels)/).count(), 0);
      }
      proxy.heal();
      await page.getByText("job", { exact: true }).waitFor();
      await shows(page.locator("aside footer .badge"), ["Ready"]);
      await admin.call("DELETE", `/api/channels/queues/${queue}/messages`);
    },
  );
}

test("a gateway offers only what KubeMQ can do, and a server that has gone is reported", needsBrowser, async (t) => {
  const { admin } = await startAdminOn(t, "kubemq");
  const client = await admin.connect();
  await client.send("/topic-store/log", "kept");
  await client.send("/queue/jobs", "first");
  const page = await openDashboard(t, admin, "#/channels");
  await shows(row(page, "log").locator(".unavailable"), ["unavailable", "unavailable"]);
  await link(page, "jobs").click();
  await page.getByText("first", { exact: true }).click();
  await button(page, "Download body").waitFor();
  assert.equal(await page.getByRole("button", { name: /^(Pause|Delete|Newest)/ }).count(), 0);
  await link(page, "Edit and send again").click();
  await button(page, "Send").click();
  await page.getByText("Sent to the queue jobs").waitFor();
  await admin.close();
  await page.getByRole("alert").getByText("The server does not answer").waitFor();
});
