import assert from "node:assert/strict";
import { test } from "node:test";
import { fileOf, usersText } from "../access/support.ts";
import { startAdmin } from "../admin/support.ts";
import { grpcClient } from "../grpc/harness.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { individual, queuesFileOf } from "../support/queues.ts";
import { button, card, confirm, fill, link, numbered, openDashboard, row, shows, tile } from "./support.ts";

test("totals and connections count every protocol, and Settled follows Out with ack:auto", needsBrowser, async (t) => {
  const admin = await startAdmin(t, { grpcPort: 0 });
  const client = await admin.connect({ "client-id": "reader" });
  await client.send("/queue/q", "by STOMP");
  await grpcClient(t, admin.ports.grpc as number).enqueue("q", ["by", "gRPC"]);
  for (const body of ["by", "the", "API"]) await admin.call("POST", "/api/send", { destination: "/queue/q", body });
  await client.subscribe("/queue/q", { ack: "auto" });
  await client.messages(6);
  const page = await openDashboard(t, admin);
  await shows(card(page, "Traffic since the start").getByRole("cell"), [
    ...["STOMP", "1", "1", "0", "6", "6"],
    ...["gRPC", "1", "2", "0", "0", "0"],
    ...["API and dashboard", "0", "3", "0", "0", "0"],
  ]);
  await shows(tile(page, "Connections").first(), ["2"]);
  await shows(tile(page, "In per second").last(), ["6 in all"]);
  await link(page, "Connections").click();
  await row(page, "tester").getByText("gRPC").waitFor();
});

test("charts are full when the page opens", needsBrowser, async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, {}, { outsideClock: clock });
  const client = await admin.connect();
  await client.subscribe("/queue/drained");
  for (let step = 1; step <= 12; step++) {
    for (const body of numbered("job", 1, 5)) await client.send("/queue/drained", body);
    await client.messages(5);
    await client.send("/topic/barrier");
    await fill(admin, "backlog", ["job"]);
    clock.advance(5000);
    await eventually(async () => (await admin.get("/api/history")).queued.at(-1) === step);
  }
  const page = await openDashboard(t, admin);
  await shows(card(page, "Messages per second").locator(".legend span"), ["In 1.2", "Out 1", "Settled 1"]);
  await shows(tile(page, "In per second").first(), ["1.2"]);
  await shows(tile(page, "Out per second").first(), ["1"]);
  const depth = card(page, "Queue depth");
  await shows(depth.locator(".legend b"), ["12", "0"]);
  await depth.locator(".u-over").hover({ position: { x: 1, y: 50 } });
  await shows(depth.locator(".legend b"), ["1", "0"]);
});

test("of 30 workers on one login, each has its own name, and the silent one is marked", needsBrowser, async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, { usersFile: fileOf(t, await usersText({ app: "pw" })) }, { clock });
  const connect = (name: string) => admin.connect({ login: "app", passcode: "pw", "client-id": name });
  const names = numbered("worker", 1, 29);
  const workers = [];
  for (const name of names) workers.push(await connect(name));
  const silent = await connect("silent");
  await silent.subscribe("/queue/jobs", { ...individual, "prefetch-count": 4 });
  await fill(admin, "jobs", numbered("job", 1, 100));
  await silent.messages(4);
  for (const _ of [1, 2]) {
    await silent.send("/queue/barrier");
    clock.advance(30_000);
    await silent.message();
  }
  for (const worker of workers) {
    await worker.subscribe("/queue/jobs", { ...individual, "prefetch-count": 2 });
    await worker.messages(2);
  }
  const page = await openDashboard(t, admin, "#/connections?order=unsettled");
  await shows(page.locator("tbody a"), ["silent", ...names]);
  await shows(row(page, "Not acknowledging").getByRole("link"), ["silent"]);
  await page.getByRole("searchbox").fill("NOT ACK");
  await shows(page.locator("tbody a"), ["silent"]);

  await link(page, "silent").click();
  await shows(tile(page, "Unsettled").first(), ["1"]);
  await button(page, "Close connection").click();
  await confirm(page, "Close connection", "Closed silent");
  await shows(tile(page, "Unsettled").first(), ["0"]);
  assert.equal(await page.getByText("Not acknowledging").count(), 0);
});

test("refused messages are not counted as sent, and a queue of delayed messages is marked", needsBrowser, async (t) => {
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, [{ queue: "full", maxLength: 4 }]) });
  await (await admin.connect()).send("/queue/later", "", { "x-delay": 600_000 });
  for (let each = 0; each < 7; each++) await (await admin.connect()).send("/queue/full").catch(() => {});
  const page = await openDashboard(t, admin);
  await shows(tile(page, "In per second").last(), ["5 in all, 3 refused"]);
  await link(page, "Channels").click();
  await row(page, "full").getByText("3 refused").waitFor();
  await row(page, "later").getByText("1 delayed").waitFor();
  await page.goto(`${admin.base}/#/channels/queues/later`);
  await tile(page, "Depth").getByText("1 more delayed").waitFor();
});

test(
  "a chart's axis tells the time from its first point, and a chart that is stale says so",
  needsBrowser,
  async (t) => {
    const clock = new FakeClock();
    const admin = await startAdmin(t, {}, { outsideClock: clock });
    clock.advance(5000);
    await eventually(async () => (await admin.get("/api/history")).times.length === 1);
    const page = await openDashboard(t, admin, "#/settings", { timezoneId: "UTC" });
    await page.evaluate(`globalThis.labels = new Set();
    const { fillText } = CanvasRenderingContext2D.prototype;
    CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
      if (String(text).includes(":")) labels.add(text);
      fillText.call(this, text, ...rest);
    }`);
    await link(page, "Overview").click();
    await shows(card(page, "Queue depth").locator(".legend b"), ["0", "0"]);
    const labels: string[] = await page.evaluate("new Promise(requestAnimationFrame).then(() => [...labels])");
    assert.ok(labels.length > 1 && labels.every((label) => /^\d\d:\d\d:\d\d$/.test(label)), labels.join());

    await page.route(/api\/history/, (route) => route.abort());
    await card(page, "Queue depth").getByText("This may be out of date").waitFor();
    await page.unrouteAll();
    await page.getByText("This may be out of date").first().waitFor({ state: "detached" });
  },
);

test("under a profile, only what was set is marked as set", needsBrowser, async (t) => {
  const page = await openDashboard(t, await startAdmin(t, { profile: "rabbitmq", maxConnections: 7 }), "#/settings");
  await row(page, "STOMPGATE_PROFILE").waitFor();
  const marked = page.getByRole("row").filter({ has: page.getByText("set", { exact: true }) });
  const names = await marked.locator("td:first-child code").allTextContents();
  assert.deepEqual(names.filter((name) => !/PORT$|_HOST$|DATA_DIR|LOG_LEVEL/.test(name)).sort(), [
    "CONNECTORS_STOMP_MAX_CONNECTIONS",
    "STOMPGATE_PROFILE",
  ]);
});
