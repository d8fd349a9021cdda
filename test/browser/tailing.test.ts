import assert from "node:assert/strict";
import { test } from "node:test";
import { startAdmin } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { button, holdRequests, link, numbered, openDashboard, showsMessages, testOnEveryBackEnd } from "./support.ts";

testOnEveryBackEnd(
  "a tail follows a wildcard, pauses, keeps a bounded number of rows and stops",
  async (t, admin, news) => {
    const client = await admin.connect();
    const page = await openDashboard(t, admin, "#/tail");
    await page.getByLabel("Topic").fill("a.>.b");
    await button(page, "Start").click();
    await page.getByText("the whole last segment").waitFor();
    await page.getByLabel("Topic").fill(`/topic/${news}/>`);
    await button(page, "Start").click();
    await page.getByText("Listening").waitFor();
    await client.send("/topic/sport/today", "goal");
    await client.send(`/topic/${news}/today`, "<b>rain</b>");
    await showsMessages(page, ["<b>rain</b>"]);

    await button(page, "Pause").click();
    await client.send(`/topic/${news}/later`, "sun");
    await page.getByText("1 not shown yet").waitFor();
    await showsMessages(page, ["<b>rain</b>"]);
    await button(page, "Resume").click();
    await showsMessages(page, ["sun", "<b>rain</b>"]);

    await eventually(async () => {
      for (const body of numbered("flash", 1, 150)) client.write("SEND", { destination: `/topic/${news}/flood` }, body);
      await client.sync();
      return page.getByText(/the latest 200 are kept.*skipped/).isVisible();
    });
    assert.equal(await page.locator("summary").count(), 200);
    await button(page, "Stop").click();
    await page.getByText("Ended").waitFor();
    await eventually(async () =>
      (await admin.get("/api/channels?pattern=events")).channels.every(({ consumers }) => consumers === 0),
    );
    assert.equal((await admin.get(`/api/audit?search=${news}`)).total, 1);
  },
);

testOnEveryBackEnd("a topic's page leads to its tail, which a search narrows", async (t, admin, prices) => {
  const client = await admin.connect();
  const page = await openDashboard(t, admin, `#/channels/events/${prices}`);
  await link(page, "Tail live").click();
  await page.getByText("Listening").waitFor();
  await page.getByLabel("Only events that hold").fill("TEA");
  await Promise.all([page.waitForResponse(/search=TEA/), page.keyboard.press("Enter")]);
  for (const body of ["coffee 4", "tea 3"]) await client.send(`/topic/${prices}`, body, { shop: "north" });
  await showsMessages(page, ["tea 3"]);
  await page.locator("summary").click();
  await page.getByText("north").waitFor();
  await button(page, "Resume").waitFor();
});

test("more tails than a browser has connections all run, and leave room for other pages", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const first = await openDashboard(t, admin);
  const tails = [];
  while (tails.length < 8) {
    const page = await first.context().newPage();
    await page.goto(`${admin.base}/#/tail?topic=news`);
    await page.getByText("Listening").waitFor();
    tails.push(page);
  }
  await admin.send("events", "news", { body: "rain" });
  for (const page of tails) await showsMessages(page, ["rain"]);
  for (let loads = 0; loads < 5; loads++) {
    const page = await first.context().newPage();
    await page.goto(`${admin.base}/#/channels`);
    await link(page, "news").waitFor();
    await page.close();
  }
  for (const page of [first, ...tails]) assert.equal(await page.getByText("does not answer").count(), 0);
});

test("Back shows the earlier tail's topic, and a tail that stalls is no longer live", needsBrowser, async (t) => {
  const page = await openDashboard(t, await startAdmin(t), "#/tail?topic=first");
  await page.getByLabel("Topic").fill("second");
  await Promise.all([page.waitForResponse(/second/), page.keyboard.press("Enter")]);
  await Promise.all([page.waitForResponse(/first/), page.goBack()]);
  assert.equal(await page.getByLabel("Topic").inputValue(), "first");
  const live = page.getByText("Live", { exact: true });
  await live.waitFor();
  await holdRequests(t, page, /\/tail\?/);
  await page.getByText("The tail has stalled, so events are missing").waitFor();
  assert.equal(await live.count(), 0);
});
