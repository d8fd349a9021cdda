import assert from "node:assert/strict";
import { test } from "node:test";
import { QueuesDownstreamRequestType } from "../../gen/kubemq_pb.ts";
import { bodiesIn, startAdmin } from "../admin/support.ts";
import { grpcClient } from "../grpc/harness.ts";
import { needsBrowser } from "../support/browser.ts";
import { eventually } from "../support/eventually.ts";
import { assertNothingComes, individual, oneAtATime } from "../support/queues.ts";
import {
  bury,
  button,
  card,
  confirm,
  downloadBy,
  fill,
  link,
  message,
  numbered,
  openDashboard,
  shows,
  showsMessages,
  testOnEveryBackEnd,
} from "./support.ts";

testOnEveryBackEnd("Purge names the pattern and the count", async (t, admin, queue) => {
  await fill(admin, queue, numbered("job", 1, 3));
  const page = await openDashboard(t, admin, `#/channels/queues/${queue}`);
  await page.getByText("job 3").waitFor();
  await button(page, "Purge").click();
  await page
    .getByRole("dialog", { name: `Purge the queue ${queue}?` })
    .getByText("discards 3 messages")
    .waitFor();
  await confirm(page, "Purge", `Purged 3 messages from ${queue}`);
  await page.getByText("No messages", { exact: true }).waitFor();
  assert.deepEqual(await bodiesIn(admin, queue), []);
});

testOnEveryBackEnd("dead letters show their origin and reason, and are moved back", async (t, admin, queue) => {
  await bury(admin, queue, { first: "no stock", second: "no stock" });
  const page = await openDashboard(t, admin, `#/channels/queues/dlq.${queue}`);
  await message(page, "second")
    .getByText(new RegExp(`from ${queue} · Rejected · 1 attempt.*no stock`))
    .waitFor();
  await button(page, "Move back all").click();
  await confirm(page, "Move back", "Moved 2 messages back");
  await page.getByText("No messages", { exact: true }).waitFor();
  assert.deepEqual(await bodiesIn(admin, queue), ["first", "second"]);
});

test("Purge says what it holds back, before and after", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const worker = await admin.connect();
  await worker.subscribe("/queue/pa", oneAtATime);
  await worker.send("/queue/pa", "held");
  await worker.send("/queue/pa", "waiting");
  await worker.send("/queue/pa", "later", { "x-delay": 600_000 });
  await worker.send("/topic-store/pa", "stored");
  const page = await openDashboard(t, admin, "#/channels/queues/pa");
  await button(page, "Purge").click();
  await page.getByText(/discards 3 messages, 1 delayed among them.*leaves any that consumers hold: 1 now/).waitFor();
  await confirm(page, "Purge", "Purged 2 messages from pa; 1 held by consumers was left");
  await showsMessages(page, ["held"]);
  await page.goto(`${admin.base}/#/channels/store/pa`);
  await page.getByText("stored", { exact: true }).waitFor();
  await button(page, "Purge").click();
  await page.getByRole("dialog", { name: "Purge the store pa?" }).getByText("discards 1 message").waitFor();
});

for (const shared of ["dlq.shared", "failed"]) {
  test(`each dead letter in ${shared} returns to its own origin`, needsBrowser, async (t) => {
    const admin = await startAdmin(t, { grpcPort: 0 });
    const grpc = grpcClient(t, admin.ports.grpc as number);
    for (const queue of ["billing", "mail"]) {
      await grpc.enqueue(queue, [`for ${queue}`], { MaxReceiveCount: 1, MaxReceiveQueue: shared });
      const stream = grpc.downstream();
      const { TransactionId } = await stream.get(queue);
      stream.send({ RefTransactionId: TransactionId, RequestTypeData: QueuesDownstreamRequestType.NAckAll });
    }
    const page = await openDashboard(t, admin, `#/channels/queues/${shared}`);
    await message(page, "for mail").getByText("from mail · Too many deliveries").waitFor();
    await button(page, "Move back all").click();
    await confirm(page, "Move back", "Moved 2 messages back");
    const bodies = await Promise.all(["billing", "mail", "shared"].map((queue) => bodiesIn(admin, queue)));
    assert.deepEqual(bodies, [["for billing"], ["for mail"], []]);
  });
}

test(
  "dead letters are grouped by cause and reason, and a group is shown, moved back or deleted",
  needsBrowser,
  async (t) => {
    const admin = await startAdmin(t);
    await bury(admin, "q", { a: "timeout", b: "bad card", c: "timeout", d: "", e: "timeout", f: "bad card" });
    const page = await openDashboard(t, admin, "#/channels/queues/dlq.q");
    const groups = card(page, "Dead letters by cause and reason").locator("td:not(.action)");
    await shows(groups, ["timeout", "Rejected", "3", "bad card", "Rejected", "2", "None given", "Rejected", "1"]);
    await button(page, "Show those with cause “rejected”, no reason").click();
    await showsMessages(page, ["d"]);
    await page.reload();
    await showsMessages(page, ["d"]);
    await button(page, "Show every cause and reason").click();
    await button(page, "Move back those with cause “rejected”, reason “timeout”").click();
    await confirm(page, "Move back", "Moved 3 messages back");
    await button(page, "Delete those with cause “rejected”, no reason").click();
    await confirm(page, "Delete", "Deleted 1 message");
    await showsMessages(page, ["b", "f"]);
    assert.deepEqual(await bodiesIn(admin, "q"), ["a", "c", "e"]);

    await page.getByText("#6").click();
    await button(page, "Move back message 6").click();
    await confirm(page, "Move back", "Moved 1 message back");
    await page.mouse.move(0, 0);
    await shows(groups, ["bad card", "Rejected", "1"]);
    assert.deepEqual(await bodiesIn(admin, "q"), ["a", "c", "e", "f"]);
  },
);

test("an action takes one message, a selection, every match or all, and no other", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "q", [...numbered("tea", 1, 5), ...numbered("spam", 1, 50)]);
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  await page.getByText("tea 2").click();
  await button(page, "Delete message 2").click();
  await confirm(page, "Delete", "Deleted 1 message");

  await page.getByLabel("Select message 1", { exact: true }).check();
  await page.getByLabel("Select message 4", { exact: true }).check();
  await button(page, "Move selected").click();
  await page.getByLabel("To the queue").fill("/topic/x");
  await page.keyboard.press("Enter");
  await page.getByText("/topic/x is not a queue").waitFor();
  await page.getByLabel("To the queue").fill("/queue/on/hold");
  await confirm(page, "Move", "Moved 2 messages to on.hold");
  assert.deepEqual(await bodiesIn(admin, "on.hold"), ["tea 1", "tea 4"]);

  await page.getByRole("searchbox").fill("spam");
  await showsMessages(page, numbered("spam", 1, 20));
  await button(page, "Delete all matches").click();
  await page.getByText("the messages with text “spam”, on every page").waitFor();
  await confirm(page, "Delete", "Deleted 50 messages");
  await page.getByRole("searchbox").fill("");
  await showsMessages(page, ["tea 3", "tea 5"]);
  await button(page, "Move all").click();
  await page.getByLabel("To the queue").fill("rest");
  await confirm(page, "Move", "Moved 2 messages to rest");
  assert.deepEqual(await bodiesIn(admin, "rest"), ["tea 3", "tea 5"]);
});

test("a selection never takes the message that has come to have its number", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "q", ["old"]);
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  await page.getByLabel("Select message 1").check();
  await button(page, "Delete selected").click();
  await admin.call("DELETE", "/api/channels/queues/q");
  await fill(admin, "q", ["new"]);
  await confirm(page, "Delete", "Deleted 0 messages; 1 had gone");
  assert.deepEqual(await bodiesIn(admin, "q"), ["new"]);
});

test("a delayed message is delivered now, and a paused queue delivers once it is resumed", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const worker = await admin.connect();
  await worker.subscribe("/queue/q");
  for (const body of ["one", "two"]) await worker.send("/queue/q", body, { "x-delay": 3_600_000 });
  const page = await openDashboard(t, admin, "#/channels/queues/q");
  await page.getByText("two", { exact: true }).click();
  await button(page, "Deliver now message 2").click();
  await confirm(page, "Deliver now", "Ended the wait of 1 message");
  assert.equal((await worker.message()).text, "two");

  await button(page, "Pause").click();
  await confirm(page, "Pause", "Paused q");
  await page.getByText("Paused", { exact: true }).waitFor();
  await button(page, "Deliver now all").click();
  await confirm(page, "Deliver now", "Ended the wait of 1 message");
  await assertNothingComes(worker);
  await button(page, "Resume").click();
  assert.equal((await worker.message()).text, "one");
});

test("a dead letter is edited and sent again, and what was not touched stays exact", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const worker = await admin.connect();
  await worker.subscribe("/queue/q", individual);
  await worker.send("/queue/q", "qty=-1\r\nitem=tea", { note: " two\\nlines", "stompgate-priority": 7 });
  await worker.nack(await worker.message(), { requeue: "false" });
  const page = await openDashboard(t, admin, "#/channels/queues/dlq.q");
  await page.locator("summary").click();
  await link(page, "Edit and send again").click();
  await page.getByLabel("Body", { exact: true }).fill("qty=1\nitem=tea");
  await page.getByLabel("Headers").fill(`${await page.getByLabel("Headers").inputValue()}\nmended: yes`);
  await button(page, "Send").click();
  const { text, headers } = await worker.message();
  assert.deepEqual(
    [text, headers.note, headers.mended, headers["stompgate-priority"], headers["stompgate-dead-cause"]],
    ["qty=1\r\nitem=tea", " two\\nlines", "yes", "7", undefined],
  );
  await page.getByText("Sent to the queue q").waitFor();
  assert.deepEqual(await bodiesIn(admin, "dlq.q"), []);
  assert.equal(await button(page, "Send").isDisabled(), true);
});

test("a queue's matches are exported, and imported into another", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await fill(admin, "q", ["tea 1", "coffee", "tea 2"]);
  const page = await openDashboard(t, admin, "#/channels/queues/q?search=tea");
  await showsMessages(page, ["tea 1", "tea 2"]);
  const { name, bytes } = await downloadBy(page, button(page, "Export"));
  assert.match(name, /^q-\d{4}-\d\d-\d\dT.*\.jsonl$/);

  await page.goto(`${admin.base}/#/channels/queues/copy`);
  await page.getByRole("heading", { name: "copy" }).waitFor();
  const choose = async (buffer: Buffer) => {
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, "Import").click()]);
    await chooser.setFiles({ name, mimeType: "text/plain", buffer });
  };
  await choose(Buffer.from("nonsense\n"));
  await button(page.getByRole("dialog"), "Import").click();
  await page.getByText(/Line 1: it is not JSON.*Nothing was imported/).waitFor();
  await button(page, "Cancel").click();
  await choose(bytes);
  await confirm(page, "Import", "Imported 2 messages into copy");
  await showsMessages(page, ["tea 1", "tea 2"]);
});

test("one stored event is deleted, and then its store is removed", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  const client = await admin.connect();
  for (const body of ["private", "public"]) await client.send("/topic-store/log", body);
  const page = await openDashboard(t, admin, "#/channels/store/log");
  await page.getByText("private").click();
  await button(page, "Delete message 1").click();
  await confirm(page, "Delete", "Deleted 1 message");
  await showsMessages(page, ["public"]);
  await button(page, "Remove").click();
  await confirm(page, "Remove", "Removed log");
  await page.getByText("No channels yet").waitFor();
  await eventually(async () => (await admin.get("/api/channels")).total === 0);
});

test("a client's text cannot turn a row or a question round, and is still acted on", needsBrowser, async (t) => {
  const admin = await startAdmin(t);
  await bury(admin, "q", { "a\u202ez": "b\u202ey", other: "no stock" });
  const page = await openDashboard(t, admin, "#/channels/queues/dlq.q");
  await showsMessages(page, [String.raw`a\u202ez`, "other"]);
  const groups = card(page, "Dead letters by cause and reason");
  await groups.getByText("2 groups").waitFor();
  await groups.getByRole("row").filter({ hasText: "u202e" }).getByText("Move back").click();
  await page.getByRole("dialog").getByText(String.raw`“b\u202ey”`).waitFor();
  assert.ok(!(await page.locator("body").textContent())?.includes("\u202e"));
  await confirm(page, "Move back", "Moved 1 message back");
  assert.deepEqual(await bodiesIn(admin, "q"), ["a\u202ez"]);
});
