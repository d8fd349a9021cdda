import assert from "node:assert/strict";
import { test } from "node:test";
import type { Locator } from "playwright-core";
import { startAdmin } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { individual } from "../support/queues.ts";
import {
  bury,
  button,
  fill,
  link,
  message,
  numbered,
  openDashboard,
  row,
  shows,
  showsMessages,
  tile,
} from "./support.ts";

test("a list's search, order and page are in the address, and Back returns to them", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await Promise.all(Array.from({ length: 120 }, (_, index) => fill(admin, `Orders.${100 + index}`, ["job"])));
  await fill(admin, "other", numbered("job", 1, 30));
  const page = await openDashboard(t, admin, "#/channels");
  await page.getByRole("searchbox").fill("orders/");
  await page.getByLabel("Order").selectOption("name");
  await page.getByText("1–50 of 120").waitFor();
  await button(page, "Next").click();
  assert.deepEqual(Object.fromEntries(new URLSearchParams(page.url().split("?")[1])), {
    search: "orders/",
    order: "name",
    page: "2",
  });
  await link(page, "Orders.195").scrollIntoViewIfNeeded();
  const scroll = await page.evaluate("scrollY");
  assert.notEqual(scroll, 0);
  await link(page, "Orders.195").click();
  await showsMessages(page, ["job"]);
  for (const comeBack of [() => page.goBack(), () => page.reload()]) {
    await comeBack();
    await page.getByText("51–100 of 120").waitFor();
    await page.waitForFunction(`scrollY === ${scroll}`);
    const controls = [page.getByRole("searchbox"), page.getByLabel("Order")];
    assert.deepEqual(await Promise.all(controls.map((each) => each.inputValue())), ["orders/", "name"]);
  }

  await page.goto(`${admin.base}/#/channels?page=99&order=nonsense`);
  await page.getByText("101–121 of 121").waitFor();
  await page.goto(`${admin.base}/#/channels/queues/other?search=job`);
  await page.getByText("job 20").waitFor();
  await button(page, "Next").click();
  await link(page, "Send here").click();
  await page.goBack();
  await showsMessages(page, numbered("job", 21, 30));
});

test("Back keeps what was typed into a form", needsBrowser, async (t) => {
  const page = await openDashboard(t, await startAdmin(t), "#/send");
  const fields = ["Channel or destination", "Headers, one to a line", "Body"].map((name) =>
    page.getByRole("textbox", { name, exact: true }),
  );
  const typed = ["orders", "table: 4", "two teas"];
  for (const [index, field] of fields.entries()) await field.fill(typed[index]);
  await button(page, "Send").click();
  await link(page, "orders").click();
  await showsMessages(page, ["two teas"]);
  await link(page, "Send").click();
  assert.equal(await fields[0].inputValue(), "");
  await page.goBack();
  await showsMessages(page, ["two teas"]);
  await page.goBack();
  assert.deepEqual(await Promise.all(fields.map((field) => field.inputValue())), typed);
});

test("rows keep their places under the pointer or the focus, while their figures change", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "a", ["1", "2"]);
  await fill(admin, "b", ["1"]);
  const page = await openDashboard(t, admin, "#/channels");
  const [names, depths] = [page.locator("tbody a"), page.locator("td[data-title=Depth]")];
  await link(page, "a").hover();
  await fill(admin, "b", ["2", "3"]);
  await shows(depths, ["2", "3"]);
  await shows(names, ["a", "b"]);
  await page.mouse.move(0, 0);
  await shows(names, ["b", "a"]);

  await page.getByLabel("Order").focus();
  await page.keyboard.press("Tab");
  await fill(admin, "c", numbered("job", 1, 9));
  await shows(names, ["b", "a", "c"]);
  await page.keyboard.press("Shift+Tab");
  await shows(names, ["c", "b", "a"]);

  await link(page, "a").click();
  await page.getByText("#2", { exact: true }).hover();
  const worker = await admin.connect();
  await worker.subscribe("/queue/a", individual);
  await worker.ack(await worker.message());
  await message(page, "#1").getByText("No longer held").waitFor();
  await showsMessages(page, ["1", "2"]);
  await page.mouse.move(0, 0);
  await showsMessages(page, ["2"]);

  // Nor does a list above push them.
  const close = page.getByRole("button", { name: /^Close / });
  await close.hover();
  const place = await close.boundingBox();
  const reread = page.waitForResponse(
    async (answer) => /messages/.test(answer.url()) && /job 5/.test(await answer.text()),
  );
  await Promise.all([reread, fill(admin, "a", numbered("job", 1, 5))]);
  await page.waitForResponse(/overview/);
  await showsMessages(page, ["2"]);
  assert.deepEqual(await close.boundingBox(), place);
  await page.mouse.move(0, 0);
  await showsMessages(page, ["2", ...numbered("job", 1, 5)]);
});

test("on a phone, each row is a card with its name, key figure and action in view", needsBrowser, async (t) => {
  const admin = await startAdmin(t, { maxConnections: 4321 });
  const queue = "orders.europe.north.priority";
  const body = "order 70069: two teas and a slice of cake";
  await bury(admin, queue, { [body]: "the card was declined" });
  await admin.connect({ "client-id": "billing-worker-7" });
  const phone = { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true };
  const page = await openDashboard(t, admin, "#/settings", phone);
  const inView = async (...elements: Locator[]) => {
    for (const element of elements) {
      await element.waitFor();
      const isWhole = await element.evaluate((it) => {
        const { left, right } = it.getBoundingClientRect();
        return left >= 0 && right <= 390 && it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight + 1;
      });
      assert.ok(isWhole, `${element} is cut off`);
    }
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 390);
  };
  await inView(page.getByText("CONNECTORS_STOMP_MAX_CONNECTIONS"), page.getByText("4321"));
  await link(page, "Connections").click();
  await inView(
    link(page, "billing-worker-7"),
    page.locator("td[data-title=Unsettled]"),
    button(page, "Close billing-worker-7"),
  );
  await link(page, "Channels").click();
  await inView(link(page, `dlq.${queue}`), row(page, "dlq.").locator("td[data-title=Depth]"));
  await link(page, `dlq.${queue}`).click();
  await inView(tile(page, "Depth").first(), page.getByText(body), page.getByRole("button", { name: /^Delete those/ }));
  await page.getByText(body).click();
  await inView(button(page, "Move back message 1"), page.locator("pre"));
  for (const name of ["Overview", "Send", "Tail", "Warnings", "Compatibility", "Audit"]) {
    await link(page, name).click();
    await inView(page.getByRole("heading", { name, level: 1 }));
    await page.getByText("Loading…").waitFor({ state: "detached" });
    await inView();
  }
});
