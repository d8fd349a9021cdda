import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { createInterface } from "node:readline";
import { type TestContext, test } from "node:test";
import { numbers } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { cleanUp, uniqueName } from "../support/server.ts";
import { type Admin, BACK_ENDS, startAdmin, startAdminFor } from "./support.ts";

async function tail(t: TestContext, admin: Admin, name: string, query = "") {
  const call = http.get(`${admin.base}/api/channels/events/${encodeURIComponent(name)}/tail${query}`, { agent: false });
  cleanUp(t, () => call.destroy());
  const [response] = await once(call, "response");
  const lines = createInterface({ input: response.on("error", () => {}) })
    .on("error", () => {})
    [Symbol.asyncIterator]();
  const line = async () => JSON.parse((await lines.next()).value);
  assert.deepEqual(await line(), { type: "live" });
  const news = async () => {
    for (;;) {
      const next = await line();
      if (next.type !== "live") return next;
    }
  };
  return { line, news, stop: () => call.destroy() };
}

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: a tail shows a topic's events, by wildcard and by search, is audited, and lets go`, async (t) => {
    const [admin, name] = [await startAdminFor(t, backEnd), uniqueName()];
    const tails = [await tail(t, admin, `${name}.#`), await tail(t, admin, `${name}.*`, "?search=TEA")];
    const client = await admin.connect();
    await client.send(`/topic/${name}/a`, "x".repeat(9000), { table: "4" });
    await client.send(`/topic/${name}/b`, "tea");
    const { channel, tags, size, body, truncated } = await tails[0].news();
    assert.deepEqual([channel, tags, size, body.length, truncated], [`${name}.a`, { table: "4" }, 9000, 4096, true]);
    for (const each of tails) assert.equal((await each.news()).body, "tea");
    const { events } = await admin.get(`/api/audit?search=${name}`);
    assert.equal(events.filter(({ event }) => event === "operator.tail").length, 2);
    for (const { stop } of tails) stop();
    await eventually(async () =>
      (await admin.get(`/api/channels?search=${name}`)).channels.every(({ consumers }) => !consumers),
    );
    await admin.refused(400, /whole segment/, "GET", "/api/channels/events/a*/tail");
  });
}

test("a tail counts what it has no room for, takes nothing from a group, and ends by itself", async (t) => {
  const outsideClock = new FakeClock();
  const admin = await startAdmin(t, { subBuffSize: 1000 }, { outsideClock });
  const { line, news } = await tail(t, admin, "t");
  const client = await admin.connect();
  await client.subscribe("/topic/t", { group: "g" });
  for (const text of numbers(250)) client.write("SEND", { destination: "/topic/t" }, text);
  await client.messages(250);
  for (const text of numbers(100)) assert.equal((await news()).body, text);
  outsideClock.advance(1000);
  assert.deepEqual(await news(), { type: "skipped", count: 150 });
  outsideClock.advance(1000);
  for (let seconds = 2; seconds < 600; seconds += 2) {
    assert.equal((await line()).type, "live");
    outsideClock.advance(2000);
  }
  assert.deepEqual(await line(), { type: "end", reason: "A tail lasts 10 minutes" });
});

test("only so many tails are open at once", async (t) => {
  const admin = await startAdmin(t);
  for (const name of numbers(8)) await tail(t, admin, name);
  await admin.refused(429, /8 tails/, "GET", "/api/channels/events/t/tail");
});
