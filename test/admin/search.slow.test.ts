import assert from "node:assert/strict";
import { test } from "node:test";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { rowsOf, shell } from "../cli/support.ts";
import { as } from "../support/definitions.ts";
import { eventually } from "../support/eventually.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { uniqueName } from "../support/server.ts";
import { startWithRoles } from "./staff.ts";
import { BACK_ENDS, kill, startAdmin, startAdminFor } from "./support.ts";

async function found(admin, query: string) {
  const places: string[] = [];
  for (let cursor: string | null = ""; cursor !== null; ) {
    const page = await admin.get(`/api/search?${query}${cursor && `&cursor=${encodeURIComponent(cursor)}`}`);
    places.push(...page.matches.map(({ pattern, channel, sequence }) => `${pattern} ${channel} ${sequence}`));
    cursor = page.next;
  }
  return places;
}

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: one search finds a text in queues, dead letters and the store, on pages of any size`, async (t) => {
    const [admin, n] = [await startAdminFor(t, backEnd), uniqueName()];
    await kill(admin, `${n}/new`, { "order 70069": "declined" });
    const client = await admin.connect();
    for (const to of [`/queue/${n}/new`, `/topic-store/${n}/new`, `/queue/${n}/paid`, `/queue/${n}x`])
      for (const body of ["order 70069", "order 1"]) await client.send(to, body);
    await client.send(`/queue/${n}/paid`, "", { order: "70069" });
    const all = [
      `queues dlq.${n}.new 1`,
      `queues ${n}.new 2`,
      `store ${n}.new 1`,
      `queues ${n}.paid 1`,
      `queues ${n}.paid 3`,
    ];
    for (const limit of [1, 2, 50])
      assert.deepEqual(await found(admin, `search=70069&channels=${n}.>&limit=${limit}`), all);
    assert.deepEqual(await found(admin, `search=70069&channels=${n}.*&pattern=store`), [all[2]]);
    assert.deepEqual(await found(admin, `channels=${n}.>&reason=declined`), [all[0]]);
    await admin.refused(400, /channels: .*whole segment/, "GET", "/api/search?channels=a*");
  });
}

for (const { name: backEnd, start } of KUBEMQ_BACKENDS) {
  test(`${backEnd}: queues are found and moved under names that KubeMQ lists cut short`, async (t) => {
    const [admin, n] = [await startAdmin(t, { kubemqAddress: await start(t) }), uniqueName()];
    await eventually(() => admin.broker.available);
    const names = [`EU.${n}`, `Sales.${n}.ORDERS`, `US.${n}`];
    const client = await admin.connect();
    for (const name of names) await client.send(`/queue/${name}`, n);
    assert.deepEqual(
      await found(admin, `search=${n}&pattern=queues`),
      names.map((name) => `queues ${name} 1`),
    );
    const { channels } = await admin.get(`/api/channels?search=${n}`);
    const unlessShared = backEnd === "service" ? 1 : null;
    assert.deepEqual(channels.map(({ name }) => name).sort(), names);
    assert.deepEqual(
      names.map((name) => channels.find((each) => each.name === name).depth),
      [unlessShared, 1, unlessShared],
    );
    for (const name of names)
      assert.equal((await admin.call("POST", `/api/channels/queues/${name}/move`, { to: `${n}.all` })).count, 1);
  });
}

test("a search goes through thousands of channels, and shows a match that lies deep in a body", async (t) => {
  const admin = await startAdmin(t);
  const sends = Array.from({ length: 2500 }, (_, index) => {
    const body = Buffer.from(index % 500 === 0 ? `${"é".repeat(700_000)} the Needle ${index}` : "hay");
    return {
      pattern: "queues",
      message: { channel: `q.${10_000 + index}`, metadata: "", tags: NO_TAGS, body },
    } as const;
  });
  await admin.broker.sendTogether(sends, []).confirmation;
  assert.deepEqual(
    await found(admin, "search=needle"),
    [0, 1, 2, 3, 4].map((each) => `queues q.${10_000 + 500 * each} 1`),
  );
  const [match] = (await admin.get("/api/channels/queues/q.10500/messages?search=needle&max_body_bytes=10")).messages;
  assert.equal(match.excerpt, `…${"é".repeat(15)} the Needle 500`);
});

test("peek takes a wildcard, and a login with its role", async (t) => {
  const admin = await startWithRoles(t);
  for (const host of ["/", "shop"]) {
    const client = await admin.connect(as("worker", host));
    for (const to of ["/queue/orders/new", "/topic-store/log"])
      await client.send(to, `${"x".repeat(99_000)} order 70069`);
  }
  const by = (name: string, password = name) =>
    shell(t, {
      STOMPGATE_ADMIN_PORT: `${admin.ports.admin}`,
      STOMPGATE_ADMIN_LOGIN: name,
      STOMPGATE_ADMIN_PASSWORD: password,
    });
  const peek = async (name: string, channels: string) =>
    rowsOf(await by(name).succeeds("peek", channels, "--search", "70069"));
  const channelsOf = async (...given: [string, string]) => (await peek(...given)).map((row) => row.CHANNEL).sort();
  assert.deepEqual(await channelsOf("ines", "/queue/>"), ["/queue/orders/new", "shop:/queue/orders/new"]);
  assert.deepEqual(await channelsOf("sam", ">"), ["shop:/queue/orders/new", "shop:/topic-store/log"]);
  assert.match((await peek("ines", "shop:/topic-store/*"))[0].BODY, /^\.\.\.x+ order 70069$/);
  await by("mona").fails(/\(403\): This needs the role inspect, which mona/, "peek", "/queue/>");
  await by("ines", "wrong").fails(/\(401\): The login or password is wrong/, "status");
  await by("ines", "").fails(/STOMPGATE_ADMIN_PASSWORD/, "status");
  await by("ines").fails(/is not a queue or a store/, "peek", "/topic/>");
});
