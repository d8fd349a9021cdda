import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";
import { groupOn, needsPostgres, ownPostgres, sendTo } from "../group/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { card, link, openDashboard, row, shows, tile } from "./support.ts";

const ON_BUN = [resolve("node_modules/.bin/bun"), resolve("runtime/bun/main.ts")];

test("a standby's page shows the group, and becomes the active server's at a failover", {
  skip: needsBrowser.skip || needsPostgres.skip,
}, async (t) => {
  const group = groupOn(t, (await ownPostgres(t)).url());
  const [first, second] = [await group.active({}, ON_BUN), await group.standby({}, ON_BUN)];
  await sendTo(first, "one");
  const page = await openDashboard(t, { base: second.admin });
  await shows(page.locator("aside footer .badge"), ["Standby"]);
  await shows(row(page, `:${first.stompPort}`).locator(".badge"), ["active"]);
  await shows(row(page, "(this one)").locator(".badge"), ["standby"]);
  await card(page, "Group")
    .getByText((await first.group()).term)
    .waitFor();
  assert.equal(await page.locator(".banner, .tile").count(), 0);
  await link(page, "Channels").click();
  await page.getByText(/This server is a standby. The active one is/).waitFor();
  await link(page, "Overview").click();

  await first.destroy();
  await shows(page.locator("aside footer .badge"), ["Ready"]);
  await shows(tile(page, "Queued").first(), ["1"]);
  await shows(card(page, "Group").locator(".banner"), ["No standby is there to take over."]);
});
