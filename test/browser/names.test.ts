// Whatever a name or a text is like, the page shows the part that tells it from others.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Locator } from "playwright-core";
import { startWithRoles } from "../admin/staff.ts";
import { bodiesIn, startAdmin } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { as } from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { bury, button, confirm, fill, link, message, openDashboard, row, shows } from "./support.ts";

/** Whether the element's last character is what a person sees at its place: neither clipped nor covered. */
const showsItsEnd = (element: Locator) =>
  element.evaluate((node) => {
    const range = document.createRange();
    range.selectNodeContents(node);
    const { right, top, height } = [...range.getClientRects()].at(-1);
    return node.contains(document.elementFromPoint(right - 2, top + height / 2));
  });

test("long names that differ at the end can be told apart", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const names = [60, 300].flatMap((length) => ["a", "b"].map((end) => `${"x".repeat(length)}${end}`));
  const page = await openDashboard(t, admin, "#/tail?topic=>");
  await page.getByText("Listening").waitFor();
  for (const name of names) await (await admin.connect({ "client-id": name.slice(-200) })).send(`/topic/${name}`);
  for (const shown of [page.locator("summary .name"), page.locator("tbody a")]) {
    await shown.nth(3).waitFor();
    assert.equal(new Set(await shown.allTextContents()).size, 4);
    for (const each of await shown.all()) assert.ok(await showsItsEnd(each));
    await link(page, "Connections").click();
  }
});

test("a worker that shares its login is found by its own name in each report", needsBrowser, async (t) => {
  const admin = await startWithRoles(t);
  for (const name of ["worker-16", "worker-17"]) {
    const worker = await admin.connect({ ...as("worker"), "client-id": name });
    await worker.subscribe("/topic-store/log", { "start-from": "sequence", "start-value": 99 });
    await worker.send("/queue/q", "", { expiration: "5000" });
  }
  const page = await openDashboard(t, admin);
  await page.getByLabel("Password or token").fill("s3cret");
  await page.keyboard.press("Enter");
  for (const name of [/^Warnings/, /^Compatibility/, /^Audit/]) {
    await page.getByRole("link", { name }).click();
    await page.getByRole("heading", { name, level: 1 }).waitFor();
    await row(page, "worker-16").first().waitFor();
    await page.getByRole("searchbox").fill("worker-17");
    await shows(row(page, "worker-16"), []);
    await row(page, "worker-17 as worker").first().waitFor();
  }
});

test("a long client's name and its login stay in their column", needsBrowser, async (t) => {
  const admin = await startWithRoles(t);
  const worker = await admin.connect({ ...as("worker"), "client-id": "order-processing-in-europe-".repeat(3) });
  await worker.send("/queue/q", "", { expiration: "5000" });
  const page = await openDashboard(t, admin, "#/compatibility");
  await page.getByLabel("Password or token").fill("s3cret");
  await page.keyboard.press("Enter");
  const cell = page.getByRole("cell").filter({ hasText: "as worker" });
  assert.equal(await cell.evaluate((element) => element.scrollWidth - element.clientWidth), 0);
});

test(
  "a name that begins with a virtual host is sent there, and no loose name looks like it",
  needsBrowser,
  async (t) => {
    const admin = await startWithRoles(t, { looseNames: true });
    const page = await openDashboard(t, admin, "#/send");
    await page.getByLabel("Password or token").fill("s3cret");
    await page.keyboard.press("Enter");
    for (const [typed, shown] of [
      ["shop:my jobs", "shop:my jobs"],
      ["/queue/shop:my jobs", "shop%3Amy jobs"],
    ]) {
      await page.getByLabel("Channel or destination").fill(typed);
      await button(page, "Send").click();
      await link(page, shown).waitFor();
    }
    await link(page, "Audit").click();
    await page.getByRole("searchbox").fill("my jobs");
    await page.waitForURL(/search=my/);
    await shows(page.locator("tbody .facts > span", { hasText: /^channel/ }), [
      "channel shop%3Amy jobs",
      "channel shop:my jobs",
    ]);
  },
);

test("a loose name is shown as it was typed, and a match deep in a body is in view", needsBrowser, async (t) => {
  const admin = await startAdmin(t, { looseNames: true });
  const lines = (count: number) => "filler\n".repeat(count);
  const client = await admin.connect();
  for (const count of [2000, 200_000])
    await client.send("/queue/new orders:eu", `${lines(count)}order 70069\n${lines(99)}`);
  const page = await openDashboard(t, admin, "#/channels");
  await link(page, "new orders:eu").click();
  await page.getByRole("heading", { name: "new orders:eu" }).waitFor();
  await page.getByRole("searchbox").fill("70069");
  await shows(page.locator(".preview mark"), ["70069", "70069"]);
  for (const each of await page.locator(".message").all()) {
    await each.locator("summary").click();
    await each.locator(".content").scrollIntoViewIfNeeded();
    await eventually(() => showsItsEnd(each.locator(".content mark")));
  }
  assert.equal((await page.locator("main").innerText()).match(/.*(%20|%3A).*/g), null);
});

test("a long reason leaves a dialog's title in view, and the focus stays near what goes", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await bury(admin, "q", { first: "stack trace ".repeat(80) });
  const page = await openDashboard(t, admin, "#/channels/queues/dlq.q", { viewport: { width: 420, height: 420 } });
  await row(page, "stack trace")
    .getByRole("button", { name: /^Move back/ })
    .click();
  assert.ok(await showsItsEnd(page.getByRole("dialog").getByRole("heading")));
  await confirm(page, "Move back", "Moved 1 message back");
  await row(page, "stack trace").waitFor({ state: "detached" });
  const focused = () => page.evaluate("document.activeElement.closest('main') !== null");
  assert.ok(await focused());

  await fill(admin, "q", ["second"]);
  await page.goto(`${admin.base}/#/channels/queues/q`);
  await message(page, "second").locator("summary").click();
  await message(page, "second")
    .getByRole("button", { name: /^Move message/ })
    .click();
  await page.getByLabel("To the queue").fill("/queue/q");
  await page.keyboard.press("Enter");
  await page.getByText("To the queue: it must be another queue").waitFor();
  await page.getByLabel("To the queue").fill("other");
  await confirm(page, "Move", "Moved 1 message");
  await page.mouse.move(0, 0);
  await shows(page.locator(".message:not(.gone) .preview"), ["first"]);
  assert.deepEqual([await focused(), await bodiesIn(admin, "other")], [true, ["second"]]);
});
