// What the dashboard's actions must leave as it is.

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { Tags } from "../../src/broker/tags.ts";
import { bodiesIn, startAdmin } from "../admin/support.ts";
import { enqueue } from "../broker/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import {
  bury,
  button,
  confirm,
  downloadBy,
  fill,
  numbered,
  openDashboard,
  showsMessages,
  testOnEveryBackEnd,
} from "./support.ts";

const Q = "/api/channels/queues";
const asks = (page: Page, question: string | RegExp) => page.getByRole("dialog").getByText(question).waitFor();

testOnEveryBackEnd("Purge and Move all spare what comes while they ask", async (t, admin, queue) => {
  await fill(admin, queue, ["first"]);
  const page = await openDashboard(t, admin, `#/channels/queues/${queue}`);
  await showsMessages(page, ["first"]);
  await button(page, "Purge").click();
  await fill(admin, queue, ["second"]);
  await confirm(page, "Purge", "Purged 1 message");
  await page.reload();
  await showsMessages(page, ["second"]);
  await button(page, "Move all").click();
  await fill(admin, queue, ["third"]);
  await page.getByLabel("To the queue").fill(`${queue}.parked`);
  await confirm(page, "Move", "Moved 1 message");
  await eventually(async () => (await bodiesIn(admin, queue)).join() === "third");
});

test("matches, and a group of dead letters, are acted on as they were counted", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "q", ["tea 0"]);
  await admin.send("queues", "q", { body: "tea due", headers: { "x-delay": "3600000" } });
  const page = await openDashboard(t, admin, "#/channels/queues/q?search=tea&state=waiting");
  await showsMessages(page, ["tea 0"]);
  await button(page, "Delete all matches").click();
  await asks(page, "Delete 1 matching message");
  await fill(admin, "q", numbered("tea", 1, 50));
  await admin.call("POST", `${Q}/q/deliver-now`);
  await confirm(page, "Delete", "Deleted 1 message");
  assert.deepEqual(await bodiesIn(admin, "q"), ["tea due", ...numbered("tea", 1, 50)]);

  await bury(admin, "jobs", { a: "timeout" });
  await page.goto(`${admin.base}/#/channels/queues/dlq.jobs`);
  await button(page, "Delete those with cause “rejected”, reason “timeout”").click();
  await asks(page, "Delete 1 matching message");
  await bury(admin, "jobs", { b: "timeout" });
  await confirm(page, "Delete", "Deleted 1 message");
  assert.deepEqual(await bodiesIn(admin, "dlq.jobs"), ["b"]);
});

test("Remove says that a pause stays, and is refused if more has come", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await admin.call("POST", `${Q}/q/pause`);
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  await button(page, "Remove").click();
  await asks(page, "It stays paused");
  await fill(admin, "q", ["later"]);
  await button(page.getByRole("dialog"), "Remove").click();
  await asks(page, "has had more messages since");
  assert.deepEqual(await bodiesIn(admin, "q"), ["later"]);
});

test("a purge stops at the export before it, and a failed import goes on", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "q", numbered("job", 1, 1500));
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  const { name, bytes } = await downloadBy(page, button(page, "Export"));
  await page.getByText(`Downloaded ${name}`).waitFor();
  await fill(admin, "q", ["later"]);
  await page.getByText("1,501").first().waitFor();
  await button(page, "Purge").click();
  await asks(page, `only the messages that you exported to ${name}`);
  await confirm(page, "Purge", "Purged 1,500 messages");

  const choose = async (buffer: Buffer) => {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, "Import").click()]);
    await chooser.setFiles({ name, mimeType: "text/plain", buffer });
  };
  await choose(Buffer.concat([bytes, Buffer.from("oops")]));
  await button(page.getByRole("dialog"), "Import").click();
  await asks(page, /up to line 1000 were imported/);
  await button(page, "Cancel").click();
  await choose(bytes);
  await confirm(page, "Import", "Imported 500 messages");
  assert.equal((await admin.get(`${Q}/q`)).depth, 1501);
});

test("an edit keeps every line end, in the body and in an edited header", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const page = await openDashboard(t, admin);
  const bodies = ["old\ra\rold\r", "old\r\na\nb\rold", "old\r\na\rb\r\nold", "\uFEFFold ␍\r␊\nold"];
  for (const [index, body] of bodies.entries()) {
    const tags = Tags.from({ "a:b": ` ${body} ` });
    await enqueue(
      admin.broker,
      { channel: `q${index}`, metadata: "", tags, body: Buffer.from(body) },
      { priority: 9, group: "g" },
    );
    await page.goto(`${admin.base}/#/channels/queues/q${index}/1`);
    await page.getByRole("link", { name: `q${index}`, exact: true }).waitFor();
    for (const field of [page.getByLabel("Body", { exact: true }), page.getByLabel("Headers")])
      await field.fill((await field.inputValue()).replaceAll("old", "new"));
    await button(page, "Send").click();
    await page.getByText(`Sent to the queue q${index}`).waitFor();
    const edited = body.replaceAll("old", "new");
    const { messages } = await admin.get(`${Q}/q${index}/messages`);
    assert.deepEqual(
      messages.map(({ body, tags, priority, group }) => [body, tags, priority, group]),
      [[edited, { "a:b": ` ${edited} ` }, 9, "g"]],
    );
  }
});

test("choosing Text or Base64 in an edit changes how the body is shown, and not its bytes", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await admin.send("queues", "binary", { body: "AP8=", encoding: "base64" });
  await admin.send("queues", "text", { body: "té\ra" });
  const page = await openDashboard(t, admin, "#/channels/queues/binary/1");
  const [choice, field] = [page.getByRole("combobox", { name: "Body is" }), page.getByLabel("Body", { exact: true })];
  await choice.selectOption("Text");
  await page.getByText("This body is not text").waitFor();
  assert.equal(await choice.inputValue(), "base64");
  await button(page, "Send").click();
  await page.getByText("Sent to the queue binary").waitFor();
  assert.equal((await admin.get(`${Q}/binary/messages/2`)).size, 2);

  await page.goto(`${admin.base}/#/channels/queues/text/1`);
  await page.getByRole("link", { name: "text", exact: true }).waitFor();
  await choice.selectOption("Base64");
  assert.equal(await field.inputValue(), Buffer.from("té\ra").toString("base64"));
  await field.fill(Buffer.from("thé\r\na\n").toString("base64"));
  await choice.selectOption("Text");
  await button(page, "Send").click();
  await page.getByText("Sent to the queue text").waitFor();
  assert.deepEqual(await bodiesIn(admin, "text"), ["thé\r\na\n"]);
});
