import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { bodiesIn, startAdmin, startAdminOn } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { startResponder } from "../support/responder.ts";
import { button, card, holdRequests, link, numbered, openDashboard, showsMessages } from "./support.ts";

async function send(page: Page, destination: string, headers = "") {
  await page.getByLabel("Channel or destination").fill(destination);
  await page.getByLabel("Headers").fill(headers);
  await page.getByLabel("Body", { exact: true }).fill("tea");
  await button(page, "Send").click();
}

test(
  "headers and destinations mean what they do in a SEND, and mistakes are told in words",
  needsBrowser,
  async (t) => {
    const admin = await startAdmin(t);
    const client = await admin.connect();
    await client.subscribe("/topic/news/today");
    const page = await openDashboard(t, admin, "#/send");
    const says = (text: string | RegExp) => card(page, "Result").getByText(text).waitFor();
    await send(page, "");
    await says("needs a channel or a destination");
    await send(page, "/topic/news/today", "no colon");
    await says("needs a colon");
    await send(page, "/topic/news/today", "at: 12:30\n\n__proto__:p\n");
    const { text, lines } = await client.message();
    assert.deepEqual([text, ...lines.slice(-2)], ["tea", "at:12\\c30", "__proto__:p"]);
    await says("Sent to news.today");

    await send(page, "/queues/x", "x-delay: 600000");
    await says(/Sent to x .* will not be delivered before/);
    const { depth, delayed } = await admin.get("/api/channels/queues/x");
    assert.deepEqual([depth, delayed], [0, 1]);
    await send(page, "x", "x-delay: soon");
    await says(/x-delay/);
    await send(page, "n".repeat(600));
    await says("STOMP clients cannot reach this name");
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"));
  },
);

test("a query is answered, or has no responder, or is no longer waited for", needsBrowser, async (t) => {
  const { admin, grpcAddress } = await startAdminOn(t, "embedded");
  await startResponder(t, grpcAddress, "queries", "price", ({ body }) => ({ executed: true, body: `${body} costs 3` }));
  const questions: unknown[] = [];
  await startResponder(t, grpcAddress, "queries", "slow", (question) => void questions.push(question));
  const page = await openDashboard(t, admin, "#/send");
  await send(page, "/query/nobody");
  await page.getByText("No responder is connected for nobody").waitFor();
  await send(page, "/query/slow");
  await eventually(() => questions.length > 0);
  await button(page, "Stop waiting").click();
  await page.getByText("You stopped waiting. The outcome is unknown").waitFor();
  await send(page, "/query/price");
  await page.getByText("tea costs 3").waitFor();
});

test("a bad timeout is named, and stops nothing once it is out of view", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const page = await openDashboard(t, admin, "#/send/queries/x");
  await page.getByLabel("Timeout").fill("-5");
  await button(page, "Send").click();
  await page.getByText("The timeout must be a whole number").waitFor();
  await page.getByLabel("Timeout").fill("999999999");
  await button(page, "Send").click();
  await page.getByText(/timeout_ms.* 30,?000/).waitFor();
  assert.doesNotMatch(String(await card(page, "Result").textContent()), /Too big|expected number/);
  await page.getByLabel("Pattern").selectOption("queues");
  await button(page, "Send").click();
  await page.getByText("Sent to x").waitFor();
});

test(
  "a double click sends one message and makes one backup, and the button shows that it is busy",
  needsBrowser,
  async (t) => {
    const admin = await startAdmin(t);
    const page = await openDashboard(t, admin, "#/send/queues/q");
    const requests: string[] = [];
    page.on("request", (request) => /send|backup/.test(request.url()) && requests.push(request.url()));
    // The second click may come after the first one's work is done, or before.
    const secondClick = async () => {
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
    };
    await button(page, "Send").click();
    await page.getByText("Sent to q").waitFor();
    await secondClick();

    await link(page, "Settings").click();
    const { release } = await holdRequests(t, page, /backup/);
    await button(page, "Download a backup").dblclick();
    await page.locator("[aria-busy=true]").waitFor();
    await page.keyboard.press("Enter");
    const [download] = await Promise.all([page.waitForEvent("download"), release()]);
    assert.match(download.suggestedFilename(), /^stompgate-\d{4}-\d\d-\d\dT[\d-]+Z\.db$/);
    assert.equal(readFileSync(await download.path(), "latin1").slice(0, 15), "SQLite format 3");
    await page.getByText(`Downloaded ${download.suggestedFilename()}`).waitFor();
    await secondClick();
    await link(page, "Audit").click();
    await page.getByText("operator.backup").waitFor();
    assert.deepEqual([requests.length, await bodiesIn(admin, "q")], [2, [""]]);
  },
);

test("a tail follows a wildcard, pauses, keeps a bounded number of rows and stops", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  const page = await openDashboard(t, admin, "#/tail");
  await page.getByLabel("Topic").fill("a.>.b");
  await button(page, "Start").click();
  await page.getByText("the whole last segment").waitFor();
  await page.getByLabel("Topic").fill("/topic/news/>");
  await button(page, "Start").click();
  await page.getByText("Listening").waitFor();
  await client.send("/topic/sport/today", "goal");
  await client.send("/topic/news/today", "<b>rain</b>");
  await showsMessages(page, ["<b>rain</b>"]);

  await button(page, "Pause").click();
  await client.send("/topic/news/later", "sun");
  await page.getByText("1 not shown yet").waitFor();
  await showsMessages(page, ["<b>rain</b>"]);
  await button(page, "Resume").click();
  await showsMessages(page, ["sun", "<b>rain</b>"]);

  await eventually(async () => {
    for (const body of numbered("flash", 1, 150)) client.write("SEND", { destination: "/topic/news/flood" }, body);
    await client.sync();
    return page.getByText(/the latest 200 are kept.*skipped/).isVisible();
  });
  assert.equal(await page.locator("summary").count(), 200);
  await button(page, "Stop").click();
  await page.getByText("Ended").waitFor();
  await eventually(async () =>
    (await admin.get("/api/channels?pattern=events")).channels.every(({ consumers }) => consumers === 0),
  );
  assert.equal((await admin.get("/api/audit?search=operator.tail")).total, 1);
});

test("a topic's page leads to its tail, which a search narrows", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  const page = await openDashboard(t, admin, "#/channels/events/prices");
  await link(page, "Tail live").click();
  await page.getByText("Listening").waitFor();
  await page.getByLabel("Only events that hold").fill("TEA");
  await Promise.all([page.waitForResponse(/search=TEA/), page.keyboard.press("Enter")]);
  for (const body of ["coffee 4", "tea 3"]) await client.send("/topic/prices", body, { shop: "north" });
  await showsMessages(page, ["tea 3"]);
  await page.locator("summary").click();
  await page.getByText("north").waitFor();
  await button(page, "Resume").waitFor();
});

test("Enter that is held down sends one message, and a header needs a name", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const page = await openDashboard(t, admin, "#/send/queues/q");
  await page.getByLabel("Channel or destination").focus();
  await page.keyboard.down("Enter");
  await page.getByText("Sent to q").waitFor();
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await page.getByText("Sent to q").waitFor();
  await send(page, "q", ": green");
  await page.getByText('The header ": green" needs a name').waitFor();
  assert.deepEqual(await bodiesIn(admin, "q"), [""]);
});
