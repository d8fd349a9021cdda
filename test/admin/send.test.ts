import assert from "node:assert/strict";
import { test } from "node:test";
import { uniqueName } from "../support/server.ts";
import { BACK_ENDS, startAdmin, startAdminFor } from "./support.ts";

const placesOf = ({ channels }) => channels.map(({ pattern, name }) => ({ pattern, name }));

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: every spelling of a destination means what it does in a SEND`, async (t) => {
    const [admin, name] = [await startAdminFor(t, backEnd), uniqueName()];
    const spellings = {
      "/queues/": "queues",
      "/queue/": "queues",
      "/events-store/": "store",
      "/topic/": "events",
      "": "events",
    };
    for (const [prefix, pattern] of Object.entries(spellings)) {
      const sent = await admin.call("POST", "/api/send", { destination: `${prefix}${name}/a`, body: "x" });
      assert.deepEqual(
        { ...sent, channels: placesOf(sent) },
        { channels: [{ pattern, name: `${name}.a` }], deliver_at: null, reply: null, notes: [] },
      );
    }
    const client = await admin.connect();
    client.write("SEND", { destination: "/queue/a b" });
    const refusal = await admin.request("POST", "/api/send", { destination: "/queue/a b" });
    assert.deepEqual(
      [refusal.status, (await refusal.json()).error_string],
      [400, (await client.error("invalid destination")).text.trim()],
    );
  });
}

test("headers delay, order and de-duplicate, and what has no effect is noted", async (t) => {
  const admin = await startAdmin(t);
  const headers = { "x-delay": "60000", "stompgate-priority": "9", "stompgate-dedup-id": "once" };
  const { deliver_at } = await admin.call("POST", "/api/send", {
    destination: "/queue/q",
    headers: { ...headers, receipt: "r" },
  });
  await admin.send("queues", "q", { headers });
  await admin.send("queues", "q", { headers: { ...headers, "stompgate-dedup-id": "twice" } });
  const { messages } = await admin.get("/api/channels/queues/q/messages");
  const row = ["delayed", 9, ["x-delay", "stompgate-priority"]];
  assert.deepEqual(
    messages.map(({ state, priority, tags }) => [state, priority, Object.keys(tags)]),
    [row, row],
  );
  assert.equal(messages[0].deliver_at, deliver_at);

  for (const [destination, name] of [
    ["/topic/t", "stompgate-priority"],
    ["/queue/q", "expiration"],
  ])
    assert.match(
      (await admin.call("POST", "/api/send", { destination, headers: { [name]: "5" } })).notes.join(),
      /no effect/,
    );
  await admin.refused(400, /x-delay must be a whole number/, "POST", "/api/send", {
    destination: "/queue/q",
    headers: { "x-delay": "soon" },
  });
  await admin.refused(400, /transaction/, "POST", "/api/send", {
    destination: "/queue/q",
    headers: { transaction: "t" },
  });
  await admin.refused(400, /^body: .*expected string, received number$/, "POST", "/api/send", { body: 5 });
  assert.equal((await admin.get("/api/overview")).traffic_by_protocol.api.sent, 5);
});

test("a name that STOMP cannot reach is sent to with a note, and a profile's destinations work", async (t) => {
  const [plain, admin] = [await startAdmin(t), await startAdmin(t, { profile: "activemq" })];
  const long = await plain.call("POST", "/api/send", { destination: `/queue/${"n".repeat(600)}` });
  assert.match(long.notes.join(), /STOMP clients cannot reach/);
  assert.equal((await plain.get(`/api/channels/queues/${"n".repeat(600)}`)).depth, 1);
  const list = await admin.call("POST", "/api/send", { destination: "/queue/a,/topic/b", body: "text" });
  assert.deepEqual(placesOf(list), [
    { pattern: "queues", name: "a" },
    { pattern: "events", name: "b" },
  ]);
  const listed = { pattern: "queues", name: "sdk/a,b" };
  assert.deepEqual(placesOf(await admin.call("POST", "/api/send", { channel: listed })), [listed]);
  await admin.refused(400, /one STOMP connection/, "POST", "/api/send", { destination: "/temp-queue/x" });
});

test("a query with no responder is refused at once, and one with a responder waits for the reply", async (t) => {
  const admin = await startAdmin(t);
  await admin.refused(404, /No responder is connected for price/, "POST", "/api/send", { destination: "/query/price" });
  const responder = await admin.connect();
  await responder.subscribe("/query/price", { "stompgate-responder": "true" });
  const asking = admin.call("POST", "/api/send", { destination: "/query/price", body: "tea" });
  const { text, headers } = await responder.message();
  await responder.send(headers["reply-to"], `${text}: 3`);
  assert.equal((await asking).reply.body, "tea: 3");
  await admin.refused(504, /in time/, "POST", "/api/send", { destination: "/query/price", headers: { timeout: "5" } });
});
