import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { bodiesIn, startAdmin, startAdminOn } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { startResponder } from "../support/responder.ts";
import {
  button,
  card,
  confirm,
  fill,
  holdRequests,
  link,
  message,
  openDashboard,
  testOnEveryBackEnd,
} from "./support.ts";

async function send(page: Page, destination: string, headers = "") {
  await page.getByLabel("Channel or destination").fill(destination);
  await page.getByLabel("Headers").fill(headers);
  await page.getByLabel("Body", { exact: true }).fill("tea");
  await button(page, "Send").click();
}

/** Waits for the result, which must not look like a success unless `tone` says so. */
const result = (page: Page, tone: string, hasText: RegExp) =>
  card(page, "Result").locator(`.banner.${tone}`, { hasText }).waitFor();

testOnEveryBackEnd("a send says what kind of message it made, and whether anyone has it", async (t, admin, name) => {
  const page = await openDashboard(t, admin, "#/send");
  await send(page, name, "colour: green");
  await result(page, "good", /^Sent to the queue .* has no consumer.*, so it waits/);
  const client = await admin.connect();
  await client.subscribe(`/queue/${name}`);
  const { text, headers } = await client.message();
  assert.deepEqual([text, headers.colour], ["tea", "green"]);
  await send(page, `/topic-store/${name}`);
  await result(page, "good", /^Sent to the store .* It is stored/);
  for (const prefix of ["Queue", "jobs"]) {
    await send(page, `/${prefix}/${name}`);
    await result(page, "warn", new RegExp(`the topic ${prefix}.${name} .* It is an event.* [Nn]obody`));
  }
  await client.subscribe(`/topic/${name}`, { id: "events" });
  await send(page, `/topic/${name}`);
  await result(page, "good", /^Sent to the topic .* (reached 1 subscriber|has listeners)/);
  assert.equal((await client.message()).headers.subscription, "events");
});

test("a duplicate, an expired import and a delivery that must still wait say so", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const page = await openDashboard(t, admin, "#/send");
  await send(page, "q", "stompgate-dedup-id: 7\nstompgate-group: g");
  await result(page, "good", /^Sent to the queue q/);
  await send(page, "q", "stompgate-dedup-id: 7");
  await result(page, "warn", /^Not taken by the queue q .* de-duplication id/);

  await admin.send("queues", "q", { body: "later", headers: { "x-delay": "600000", "stompgate-group": "g" } });
  await admin.call("POST", "/api/channels/queues/q/pause");
  await link(page, "q").click();
  await message(page, "later").locator("summary").click();
  await button(page, "Deliver now message 2").click();
  await confirm(page, "Deliver now", /The queue is paused\. 1 must wait for earlier messages of the same group/);

  const buffer = Buffer.from(`{"body":"old","expires_at":"2001-01-01T00:00:00Z"}\n{"body":"new"}\n`);
  await page.locator("input[type=file]").setInputFiles({ name: "q.jsonl", mimeType: "text/plain", buffer });
  await confirm(page, "Import", /1 had expired already, and will not be delivered/);
});

test("a message that was sent again to a name that nobody hears can be sent once more", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "q", ["job"]);
  const page = await openDashboard(t, admin, "#/channels/queues/q/1");
  for (const [destination, tone, words] of [
    ["/queue/a b", "bad", /whitespace|space/],
    ["/other", "warn", /^Lost on the topic other .* nobody got it/],
    ["other", "good", /^Sent to the queue other/],
  ] as const) {
    await page.getByLabel("Destination").fill(destination);
    await button(page, "Send").click();
    await result(page, tone, words);
  }
  assert.deepEqual([await bodiesIn(admin, "q"), await bodiesIn(admin, "other")], [[], ["job"]]);
});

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
    await says("Sent to the topic news.today");

    await send(page, "/queues/x", "x-delay: 600000");
    await says(/Sent to the queue x .* will not be delivered before/);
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
  await page.getByText(/Timeout in ms.* 30,?000/).waitFor();
  assert.doesNotMatch(String(await card(page, "Result").textContent()), /Too big|expected number/);
  await page.getByLabel("Pattern").selectOption("queues");
  await button(page, "Send").click();
  await page.getByText("Sent to the queue x").waitFor();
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
    await page.getByText("Sent to the queue q").waitFor();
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

test(
  "Enter that is held down or pressed twice sends one message, and a header needs a name",
  needsBrowser,
  async (t) => {
    const admin = await startAdmin(t);
    const page = await openDashboard(t, admin, "#/send/queues/q");
    await page.getByLabel("Channel or destination").focus();
    await page.keyboard.down("Enter");
    await page.getByText("Sent to the queue q").waitFor();
    await page.keyboard.down("Enter");
    await page.keyboard.up("Enter");
    await page.getByLabel("Channel or destination").fill("twice");
    // The events' times are given, so that a busy machine cannot draw the two presses apart.
    const input = await page.context().newCDPSession(page);
    for (const timestamp of [Date.now() / 1000, Date.now() / 1000 + 0.2]) {
      await input.send("Input.dispatchKeyEvent", { type: "keyDown", key: "Enter", text: "\r", timestamp });
      await page.getByText("Sent to the queue twice").waitFor();
    }
    await send(page, "q", ": green");
    await page.getByText('The header ": green" needs a name').waitFor();
    assert.deepEqual([await bodiesIn(admin, "q"), await bodiesIn(admin, "twice")], [[""], [""]]);
  },
);
