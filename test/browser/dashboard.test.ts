import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { startAdmin } from "../admin/support.ts";
import { enqueue } from "../broker/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { button, link, openDashboard, shows } from "./support.ts";

const MARKUP = `<img/src=x/onerror="document.title='owned'"><script>document.title='owned'</script></td>`;

const focusedName = (page: Page) => page.locator(":focus").evaluate((it) => it.ariaLabel ?? it.textContent);

async function tabTo(page: Page, name: string) {
  for (let presses = 0; presses < 60; presses++) {
    await page.keyboard.press("Tab");
    if ((await page.locator(":focus").count()) && (await focusedName(page)) === name) return;
  }
  assert.fail(`the Tab key never reached ${name}`);
}

test(
  "an operator finds a stuck queue, reads a message, moves dead letters back and closes a connection",
  needsBrowser,
  async (t) => {
    const admin = await startAdmin(t);
    const worker = await admin.connect({ "client-id": "billing-worker" });
    await worker.send("/queue/orders/new", "two teas", { table: "4" });
    await worker.subscribe("/queue/invoices", { ack: "client-individual" });
    await worker.send("/queue/invoices", "invoice 17");
    await worker.nack(await worker.message(), { requeue: "false" });
    const page = await openDashboard(t, admin);

    await page.getByRole("row").filter({ hasText: "No consumers" }).getByRole("link", { name: "orders.new" }).click();
    await page.locator("summary", { hasText: "two teas" }).click();
    assert.equal(await page.locator("pre").textContent(), "two teas");
    assert.deepEqual(await page.locator(".message-parts .stack :is(dt, dd)").allTextContents(), ["table", "4"]);
    await button(page, "Purge").click();
    await button(page, "Cancel").click();
    assert.equal((await admin.get("/api/channels/queues/orders.new")).depth, 1);
    await button(page, "Purge").click();
    await page.getByRole("dialog").getByRole("button", { name: "Purge" }).click();
    await page.getByText("Purged 1 message from orders.new").waitFor();
    await page.getByText("No messages", { exact: true }).waitFor();

    await link(page, "Channels").click();
    await link(page, "dlq.invoices").click();
    await button(page, "Move back all").click();
    await page.getByRole("dialog").getByRole("button", { name: "Move back" }).click();
    assert.equal((await worker.message()).text, "invoice 17");

    await link(page, "Connections").click();
    await button(page, "Close billing-worker").click();
    await button(page, "Close connection").click();
    await worker.error("closed by operator");
    await link(page, "Recently closed").click();
    await page.getByRole("row").filter({ hasText: "billing-worker" }).getByText("closed by operator").waitFor();
  },
);

test("markup in a name, a header or a body stays text on every page", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const name = `<b'"&amp#?%<i`;
  const client = await admin.connect({ "client-id": MARKUP, login: MARKUP });
  await client.send(`/queue/${name}`, MARKUP, { [`x-${MARKUP}`]: MARKUP });
  await client.subscribe("/queue/other", { id: MARKUP });
  admin.monitor.warn(
    "ack timeouts",
    { id: "gone", clientId: MARKUP, givenId: MARKUP, remoteAddress: "", vhost: "/" },
    MARKUP,
  );
  (await admin.connect({ "client-id": MARKUP })).write("SEND", { destination: MARKUP });
  const page = await openDashboard(t, admin);
  const showsText = async () => {
    await page.getByText(MARKUP).first().waitFor();
    assert.equal(await page.locator("main :is(img, script, i)").count(), 0);
  };

  await link(page, name).click();
  await page.locator("summary").click();
  assert.equal(await page.locator("pre").textContent(), MARKUP);
  assert.deepEqual(await page.locator(".message-parts .stack :is(dt, dd)").allTextContents(), [`x-${MARKUP}`, MARKUP]);
  assert.equal(await page.title(), `${name} · Stompgate`);
  await showsText();
  for (const hash of [
    "connections",
    `connections/${client.connected.headers.session}`,
    "closed",
    "warnings",
    "compatibility",
    "audit",
  ]) {
    await page.goto(`${admin.base}/#/${hash}`);
    await page.reload();
    await showsText();
  }
});

test("the keyboard alone signs in, closes a connection and changes the theme", needsBrowser, async (t) => {
  const admin = await startAdmin(t, { adminToken: "s3cret" });
  const [first, second] = [
    await admin.connect({ "client-id": "first" }),
    await admin.connect({ "client-id": "second" }),
  ];
  const page = await openDashboard(t, admin);
  const { keyboard } = page;
  await page.getByLabel("Token").waitFor();
  await keyboard.type("wrong\n");
  await page.getByText("The token is wrong").waitFor();
  await keyboard.type("s3cret\n");
  await page.getByRole("heading", { name: "Overview" }).waitFor();

  await tabTo(page, "Connections");
  await keyboard.press("Enter");
  await link(page, "second").waitFor();
  await tabTo(page, "Close second");
  // The list changes under the focused button, which must go on meaning the same connection.
  first.destroy();
  await page.locator("tr.gone", { hasText: "first" }).waitFor();
  await keyboard.press("Enter");
  assert.equal(await focusedName(page), "Cancel");
  await keyboard.press("Escape");
  assert.equal(await focusedName(page), "Close second");
  await keyboard.press("Enter");
  await tabTo(page, "Close connection");
  await keyboard.press("Enter");
  await second.error("closed by operator");

  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  const light = await background();
  await tabTo(page, "Use dark theme");
  await keyboard.press("Enter");
  await page.reload();
  await button(page, "Use light theme").waitFor();
  assert.notEqual(await background(), light);
});

test("10,000 channels and 10,000 messages are all within reach, a page at a time", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const numbers = Array.from({ length: 10_000 }, (_, index) => String(index).padStart(4, "0"));
  const add = (channel: string, text: string) =>
    enqueue(admin.broker, { channel, metadata: "", tags: NO_TAGS, body: Buffer.from(text) });
  await Promise.all(numbers.flatMap((number) => [add(`q.${number}`, ""), add("q.0000", `job ${number}`)]));
  const page = await openDashboard(t, admin, "#/channels");
  await page.getByText("1–50 of 10,000").waitFor();
  await page.getByLabel("Order").selectOption("name");
  await button(page, "Last").click();
  await link(page, "q.9999").waitFor();
  assert.equal(await page.locator("tbody tr").count(), 50);
  await page.keyboard.type("//queue/Q/000");
  await link(page, "q.0000").waitFor();
  await page.locator("tbody tr").nth(10).waitFor({ state: "detached" });
  await link(page, "q.0000").click();
  await button(page, "Next").click();
  await page.getByText("job 0020").waitFor();
  await button(page, "Newest").click();
  await page.getByText("job 9999").waitFor();
  await button(page, "Previous").click();
  await page.getByText("job 9979").waitFor();
  assert.ok((await page.locator("summary").count()) <= 20);
});

test("an operator follows a warning to an abandoned subscription, and removes it", needsBrowser, async (t) => {
  const clock = new FakeClock();
  const admin = await startAdmin(t, { profile: "activemq", unusedSubscriptionSeconds: 60 }, { clock });
  const client = await admin.connect({ "client-id": "till 1" });
  const subscription = { id: "1", "activemq.subscriptionName": "50% <i>", selector: "size > 1" };
  await client.subscribe("/topic/prices.>", subscription);
  await client.call("UNSUBSCRIBE", { id: "1" });
  await client.subscribe("/temp-queue/answers", { id: "2" });
  clock.advance(120_000);
  await client.send("/topic/prices.tea", "three coins", { size: 2 });
  const page = await openDashboard(t, admin, "#/channels");
  const label = "till 1 · 50% <i>";
  await page.getByRole("row").filter({ hasText: label }).getByText("Durable subscription").waitFor();
  await page.getByText("Temporary queue").waitFor();
  await page.getByRole("searchbox").fill(label.toUpperCase());
  await shows(page.locator("tbody a"), [label]);

  await page.getByRole("link", { name: /^Warnings/ }).click();
  await page.getByText("has had no consumer for a long time").waitFor();
  await link(page, label).click();
  await link(page, "Send here").click();
  await page.getByLabel("Body", { exact: true }).fill("by hand");
  await button(page, "Send").click();
  await link(page, label).click();
  await page.locator("summary", { hasText: "by hand" }).waitFor();
  await page.locator("summary", { hasText: "three coins" }).getByText("prices.tea").waitFor();
  await shows(page.getByRole("region", { name: "Details" }).locator("dd"), [
    "prices.# where size > 1",
    "Until it is removed",
    "2 min",
  ]);
  const isListed = async () => (await admin.get("/api/channels?search=durable")).total === 1;
  await button(page, "Remove").click();
  await button(page, "Cancel").click();
  assert.ok(await isListed());
  await button(page, "Remove").click();
  await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
  await page.getByText(`Removed ${label}`).waitFor();
  await page.getByRole("heading", { name: "Channels" }).waitFor();
  await eventually(async () => !(await isListed()));
});

test("links lead to loose names, long names and wildcards", needsBrowser, async (t) => {
  const admin = await startAdmin(t, { profile: "activemq" });
  const client = await admin.connect({ "client-id": "reader" });
  const long = "long".repeat(120);
  await client.subscribe("/queue/jobs.>", { id: "1" });
  await client.subscribe("/topic/news.>", { id: "2" });
  await client.subscribe("/queue/a b", { id: "3" });
  await client.subscribe("/topic/t", { id: "4", "activemq.subscriptionName": long });
  const page = await openDashboard(t, admin, "#/channels");
  const showsSubscriber = async (title: string) => {
    await page.getByRole("heading", { name: title, exact: true }).waitFor();
    await link(page, "reader").waitFor();
    assert.equal(await page.getByText("unavailable").count(), 0);
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
  };
  for (const title of ["news.#", "a b", `reader · ${long}`]) {
    await page.getByTitle(title, { exact: true }).click();
    await showsSubscriber(title);
    await link(page, "Channels").click();
  }
  await page.getByRole("searchbox").fill("/queue/a b");
  await link(page, "news.#").waitFor({ state: "detached" });
  await link(page, "a b").click();
  await link(page, "Send here").click();
  await button(page, "Send").click();
  assert.equal((await client.message()).headers.subscription, "3");

  await page.goto(`${admin.base}/#/channels/queues/jobs.**`);
  await showsSubscriber("jobs.#");
  assert.equal(await button(page, "Purge").count(), 0);
  await link(page, "reader").click();
  await link(page, "/topic/t").click();
  await showsSubscriber(`reader · ${long}`);
});

test("the compatibility page gives the verdict", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const page = await openDashboard(t, admin, "#/compatibility");
  await page.getByText("Verdict: No client has used").waitFor();
  (await admin.connect()).write("BEGIN", { transaction: "t" });
  await page.getByText(/Verdict: Set STOMPGATE_PROFILE=.*STOMPGATE_TRANSACTIONS/).waitFor();
});
