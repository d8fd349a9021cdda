import assert from "node:assert/strict";
import { test } from "node:test";
import { startAdmin } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { individual, oneAtATime, queuesFileOf } from "../support/queues.ts";
import {
  bury,
  button,
  card,
  downloadBy,
  fill,
  holdRequests,
  link,
  message,
  numbered,
  openDashboard,
  row,
  shows,
  showsMessages,
  testOnEveryBackEnd,
} from "./support.ts";

testOnEveryBackEnd(
  "messages show as they arrive, page by page, and are found by body or header",
  async (t, admin, queue) => {
    const client = await admin.connect();
    const page = await openDashboard(t, admin, `#/channels/queues/${queue}`);
    await page.getByText("No messages", { exact: true }).waitFor();
    for (const body of numbered("job", 1, 3)) await client.send(`/queue/${queue}`, body);
    await showsMessages(page, numbered("job", 1, 3));

    for (const body of numbered("job", 4, 45)) await client.send(`/queue/${queue}`, body, { customer: `Ann-${body}.` });
    await showsMessages(page, numbered("job", 1, 20));
    for (const [turn, first, last] of [
      ["Next", 21, 40],
      ["Next", 41, 45],
      ["Previous", 21, 40],
      ["Previous", 1, 20],
    ] as const) {
      await button(page, turn).click();
      await showsMessages(page, numbered("job", first, last));
    }
    assert.equal(await button(page, "Previous").isDisabled(), true);

    await page.getByRole("searchbox").fill("JOB 4");
    await showsMessages(page, ["job 4", ...numbered("job", 40, 45)]);
    await page.getByRole("searchbox").fill("ann-job 17.");
    await showsMessages(page, ["customer: Ann-job 17."]);
    await shows(page.locator("mark"), ["Ann-job 17."]);
    await page.getByRole("searchbox").fill("nowhere");
    await page.getByText("Nothing matches").waitFor();
  },
);

test("Newest and Previous give the right rows, with gaps and large bodies", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(
    admin,
    "q",
    numbered("job", 1, 135).map((text) => text.padEnd(300_000)),
  );
  const gaps = Array.from({ length: 135 }, (_, index) => index + 1).filter((sequence) => sequence % 3 !== 0);
  await admin.call("POST", "/api/channels/queues/q/discard", { sequences: gaps });
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  const kept = Array.from({ length: 45 }, (_, index) => `#${3 * (index + 1)}`);
  await shows(page.locator(".sequence"), kept.slice(0, 20));
  for (const [turn, start, end] of [
    ["Newest", 25, 45],
    ["Previous", 5, 25],
    ["Previous", 0, 5],
    ["Next", 5, 25],
    ["Next", 25, 45],
  ] as const) {
    await button(page, turn).click();
    await shows(page.locator(".sequence"), kept.slice(start, end));
  }
  assert.equal(await button(page, "Next").isDisabled(), true);

  await button(page, "Newest").click();
  await fill(admin, "q", ["latest"]);
  await shows(page.locator(".sequence"), [...kept.slice(26), "#136"]);
});

test("a long search shows its progress, stops, and goes on from there", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "q", numbered("order", 1, 70_069));
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  await page.getByText("order 20").waitFor();
  const { waiting, release } = await holdRequests(t, page, /search=/);
  await page.getByRole("searchbox").fill("Order 70069");
  await eventually(() => waiting.length > 0);
  waiting.shift()?.();
  const progress = await page.getByText(/^Searching: [1-9][\d,]+ of 70,069 messages/).textContent();
  await button(page, "Stop").click();
  await page.getByText(String(progress).replace("Searching:", "Stopped after")).waitFor();
  await page.getByText("No match so far").waitFor();
  release();
  await button(page, "Continue").click();
  await showsMessages(page, ["order 70069"]);
  await page.getByText("Searched 70,069 messages; 1 found").waitFor();
});

test("a row says where its message stands, and who holds it", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const worker = await admin.connect({ "client-id": "packer-7" });
  await worker.subscribe("/queue/q", oneAtATime);
  await worker.send("/queue/q", "failed once");
  await worker.nack(await worker.message(), { "stompgate-delay": 600_000, "stompgate-reason": "no stock" });
  await worker.send("/queue/q", "in hand");
  await worker.message();
  await worker.send("/queue/q", "tomorrow", { "x-delay": 3_600_000 });
  await worker.send("/queue/q", "next", { "stompgate-priority": 8, "stompgate-group": "table-4" });
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  await message(page, "failed once")
    .getByText(/^Retry at /)
    .waitFor();
  await message(page, "failed once").getByText("delivered 1 time · “no stock”").waitFor();
  await message(page, "tomorrow")
    .getByText(/^Delayed until /)
    .waitFor();
  await message(page, /next.*priority 8 · group table-4.*Waiting/).waitFor();
  await page.getByLabel("State").selectOption("held");
  await showsMessages(page, ["in hand"]);
  await page.getByText("Held by packer-7").click();
  assert.equal(await button(page, "Delete message 2").isDisabled(), true);
  await link(card(page, "Messages"), "packer-7").click();
  await page.getByRole("heading", { name: "packer-7" }).waitFor();
});

test("an open message that has gone says so, and never gives another's body", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  const body = '{"id":9007199254740993,"items":[],"note":"a, b"}';
  await client.send("/queue/q", body, { "content-type": "application/json" });
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  await page.locator("summary").click();
  const { name, bytes } = await downloadBy(page, button(page, "Download body"));
  assert.deepEqual([name, String(bytes)], ["message-1.json", body]);
  await button(page, "Indent").click();
  await shows(page.locator("pre"), ['{\n  "id": 9007199254740993,\n  "items": [],\n  "note": "a, b"\n}']);

  await client.subscribe("/queue/q", individual);
  await client.ack(await client.message());
  await client.call("UNSUBSCRIBE", { id: "0" });
  await admin.call("DELETE", "/api/channels/queues/q");
  await client.send("/queue/q", "another's secret");
  const downloads: unknown[] = [];
  page.on("download", (download) => downloads.push(download));
  await button(page, "Download body").click();
  await page
    .getByRole("status")
    .getByText(/no longer holds/)
    .waitFor();
  await message(page, "9007199254740993").getByText("No longer held").waitFor();
  await showsMessages(page, [body, "another's secret"]);
  assert.deepEqual(downloads, []);
});

test("a channel's page gives its settings, and what gave each", needsBrowser, async (t) => {
  const rules = [
    { queue: "other", prefetch: 3 },
    { queue: "orders.>", maxDeliveries: 5 },
  ];
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, rules) });
  const page = await openDashboard(t, admin, "#/channels/queues/orders.new");
  await shows(row(page, "maxDeliveries").getByRole("cell"), ["maxDeliveries", "5", "Rule 2: orders.>"]);
  await shows(row(page, "maxLength").getByRole("cell"), ["maxLength", "none", "Default"]);
});

test("the page of a name that nobody uses says so, until someone does", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const page = await openDashboard(t, admin, "#/channels/queues/ordres");
  await page.getByText("Not in use").waitFor();
  await fill(admin, "ordres", ["tea"]);
  await page.getByText("Not in use").waitFor({ state: "detached" });
});

testOnEveryBackEnd(
  "one search finds an order in a queue, among the dead letters and in the store",
  async (t, admin, name) => {
    await bury(admin, name, { [`order ${name}`]: "declined" });
    await fill(admin, name, ["another order", `order ${name}`]);
    await (await admin.connect()).send(`/topic-store/${name}`, "paid", { order: name });
    const page = await openDashboard(t, admin, "#/search");
    await page.getByRole("searchbox").fill(name);
    await page.getByText(/^Searched .*; 3 found/).waitFor();
    await shows(page.locator("summary .name > *"), [`dlq.${name}`, "Dead letter", name, "Queue", name, "Store"]);
    await message(page, "declined").locator(".preview").click();
    await button(page, "Download body").waitFor();
    await link(page, `dlq.${name}`).click();
    await page.getByRole("heading", { name: `dlq.${name}` }).waitFor();
    await page.getByText(/^Searched 1 message; 1 found/).waitFor();
  },
);
