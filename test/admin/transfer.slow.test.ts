import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { BrokerError } from "../../src/broker/errors.ts";
import { enqueue, enqueueAll, message, numbers } from "../broker/support.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { oneAtATime, queuesFileOf } from "../support/queues.ts";
import { temporaryFolder, uniqueName } from "../support/server.ts";
import { type Admin, BACK_ENDS, bodiesIn, kill, openSocket, startAdmin, startAdminFor } from "./support.ts";

const Q = "/api/channels/queues";
const exportOf = async (admin: Admin, path: string) => (await admin.request("GET", path)).text();
const rowsOf = (text: string) =>
  text
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: an imported dead letter is still one, in a queue of any name, and moves back to its origin`, async (t) => {
    const [admin, name, copy] = [await startAdminFor(t, backEnd), uniqueName(), uniqueName()];
    await kill(admin, name, { a: "card declined" }, backEnd === "embedded" ? { "stompgate-group": "g" } : {});
    const text = await exportOf(admin, `${Q}/dlq.${name}/export`);
    const [{ dead_letter, group }] = rowsOf(text);
    const firstIn = async (queue: string) => (await admin.get(`${Q}/${queue}/messages`)).messages[0];
    for (const queue of [copy, `dlq.${copy}`]) await admin.call("POST", `${Q}/${queue}/import`, text);
    assert.deepEqual(
      [(await firstIn(copy)).dead_letter, (await firstIn(`dlq.${copy}`)).dead_letter],
      [dead_letter, dead_letter],
    );
    await admin.call("POST", `${Q}/${copy}/move-back`);
    const back = await firstIn(name);
    assert.deepEqual([back.body, back.group, back.dead_letter], ["a", group, null]);
    await admin.call("POST", `${Q}/${name}/import`, text);
    assert.equal((await admin.get(`${Q}/${name}/messages`)).messages[1].dead_letter, null);
  });

  test(`${backEnd}: an export imports as the same messages, and consumes none`, async (t) => {
    const [admin, from, to] = [await startAdminFor(t, backEnd), uniqueName(), uniqueName()];
    const client = await admin.connect();
    for (const [pattern, prefix] of [
      ["queues", "/queue/"],
      ["store", "/topic-store/"],
    ]) {
      await client.send(prefix + from, "two\nlines\u2028€", {
        ...JSON.parse('{"__proto__": "kept"}'),
        "kubemq-metadata": "m",
      });
      await client.send(prefix + from, Buffer.alloc(2_200_000, 0xff));
      await client.send(prefix + from, "");
      await client.send(prefix + from, '\uFEFF"€😀'.repeat(70_000));
      const path = `/api/channels/${pattern}`;
      const text = await exportOf(admin, `${path}/${from}/export`);
      assert.deepEqual(await admin.call("POST", `${path}/${to}/import`, text), { count: 4 });
      const content = (lines: string) =>
        rowsOf(lines).map(({ body, encoding, tags, metadata }) => [body, encoding, Object.entries(tags), metadata]);
      assert.deepEqual(content(text)[0], ["two\nlines\u2028€", "utf8", [["__proto__", "kept"]], "m"]);
      assert.ok(content(text)[1][0] === Buffer.alloc(2_200_000, 0xff).toString("base64"));
      assert.ok(content(text)[3][0] === '\uFEFF"€😀'.repeat(70_000));
      for (const name of [from, to])
        assert.deepEqual(content(await exportOf(admin, `${path}/${name}/export`)), content(text));
      assert.equal(rowsOf(await exportOf(admin, `${path}/${from}/export?search=LINES`)).length, 1);
    }
  });
}

test("priority, group, delay and expiry survive, and an export has a dated name", async (t) => {
  const admin = await startAdmin(t, { foreignHeaders: true }, { clock: new FakeClock(Date.UTC(2030, 0, 2, 3, 4, 5)) });
  const headers = { "stompgate-priority": 7, "stompgate-group": "g", "x-delay": 5000, expires: Date.UTC(2031, 0) };
  await (await admin.connect()).send("/queue/a", "x", headers);
  const response = await admin.request("GET", `${Q}/a/export`);
  assert.equal(response.headers.get("content-disposition"), 'attachment; filename="a-2030-01-02T03-04-05Z.jsonl"');
  await admin.call("POST", `${Q}/b/import`, await response.text());
  const { priority, group, deliver_at, expires_at } = await admin.get(`${Q}/b/messages/1`);
  assert.deepEqual(
    [priority, group, deliver_at, expires_at],
    [7, "g", "2030-01-02T03:04:10.000Z", "2031-01-01T00:00:00.000Z"],
  );
});

test("a file that has the retired field dead_lettered_from still imports", async (t) => {
  const admin = await startAdmin(t);
  assert.equal((await admin.call("POST", `${Q}/q/import`, '{"body":"a","dead_lettered_from":null}')).count, 1);
});

test("a file as editors save it imports, and a bad line is named with what went in before it", async (t) => {
  const admin = await startAdmin(t);
  assert.deepEqual(await admin.call("POST", `${Q}/a/import`, '\uFEFF{"body":"1"}\r\n\r\n  {"body":"2"}'), { count: 2 });
  const refused = (cause: RegExp, text: string) => admin.refused(400, cause, "POST", `${Q}/b/import`, text);
  await refused(/^Line 2: it is not JSON.*Nothing was imported$/, '{"body":"1"}\n{"body":');
  await refused(/^Line 1: .*Unrecognized key: "headers"/, '{"body":"1","headers":{}}');
  await refused(/^Line 1: body: .*expected string/, '{"body":{"a":1}}');
  await refused(/^Line 1: .*cut short/, '{"body":"1","truncated":true}');
  const utf16 = await fetch(`${admin.base}${Q}/b/import`, {
    method: "POST",
    body: Buffer.from('\uFEFF{"body":"1"}', "utf16le"),
  });
  assert.match((await utf16.json()).error_string, /not UTF-8/);
  assert.deepEqual(await bodiesIn(admin, "b"), []);
  const lines = numbers(9000).map((body) => (body === "2500" ? "oops" : JSON.stringify({ body: body.padEnd(500) })));
  const { error_string } = await (await admin.request("POST", `${Q}/b/import`, lines.join("\n"))).json();
  const [, id] = /^Line 2500: .*up to line 2000 were imported.* again with id=(\S+)$/.exec(error_string) ?? [];
  assert.equal((await admin.get(`${Q}/b`)).depth, 2000);
  const mended = lines.with(2499, '{"body":"2500"}');
  await admin.refused(422, /does not begin with/, "POST", `${Q}/b/import?id=${id}`, mended.slice(1).join("\n"));
  await admin.refused(422, /does not begin with/, "POST", `${Q}/c/import?id=${id}`, mended.join("\n"));
  // The second time is for a client that missed the answer.
  for (const count of [7000, 0])
    assert.deepEqual(await admin.call("POST", `${Q}/b/import?id=${id}`, mended.join("\r\n")), { count });
  const bodies = rowsOf(await exportOf(admin, `${Q}/b/export`)).map(({ body }) => body.trim());
  assert.deepEqual([bodies, (await admin.get("/api/channels?pattern=store")).total], [numbers(9000), 0]);
});

test("an export that fails part-way is cut off, and audited so", async (t) => {
  const admin = await startAdmin(t);
  await enqueueAll(admin.broker, "q", numbers(2500));
  assert.deepEqual(
    rowsOf(await exportOf(admin, `${Q}/q/export`)).map(({ body }) => body),
    numbers(2500),
  );
  const { channels } = admin.broker;
  const find = channels.find.bind(channels);
  channels.find = (pattern, name, query) =>
    query.from > 0 ? Promise.reject(new BrokerError("unavailable", "the disk failed")) : find(pattern, name, query);
  await assert.rejects(exportOf(admin, `${Q}/q/export`));
  channels.find = find;
  const recorded = async () => (await admin.get("/api/audit?search=operator.export")).events;
  await eventually(async () => (await recorded()).length === 3);
  assert.deepEqual(
    (await recorded()).map(({ event, fields }) => [event, fields.failure]),
    [
      ["operator.export_cut", "the disk failed"],
      ["operator.export", undefined],
      ["operator.export", undefined],
    ],
  );
});

test("an import may take longer than any other request while it gets on", async (t) => {
  const outsideClock = new FakeClock();
  const admin = await startAdmin(t, {}, { outsideClock });
  const { socket } = await openSocket(t, admin.ports.admin);
  const part = '{"body":"x"}\n'.repeat(1000);
  socket.write(`POST ${Q}/q/import HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${4 * part.length}\r\n\r\n`);
  for (const depth of [1000, 2000, 3000]) {
    socket.write(part);
    await eventually(async () => (await admin.broker.channels.totals()).queued === depth);
    outsideClock.advance(7000);
  }
  socket.write(part);
  assert.match(String(await once(socket, "data")), /^HTTP\/1.1 200/);
});

test("a gateway does not export a queue that it cannot see the end of", async (t) => {
  const [admin, name] = [await startAdminFor(t, "kubemq"), uniqueName()];
  await enqueueAll(admin.broker, name, numbers(1030));
  assert.equal((await admin.get(`${Q}/${name}/messages?search=1030`)).out_of_reach, 6);
  await admin.refused(501, /would lack 6 messages/, "GET", `${Q}/${name}/export`);
});

async function exported(admin: Admin, path: string) {
  const response = await admin.request("GET", path);
  return { text: await response.text(), through: response.headers.get("stompgate-through") };
}

for (const isBounded of [true, false]) {
  for (const verdict of ["ack", "nack"] as const) {
    for (const moment of ["export", "purge", "import"]) {
      const purge = isBounded ? "a purge of that" : "a plain purge";
      test(`export, ${purge} and import keep a held message once: ${verdict} after the ${moment}`, async (t) => {
        const admin = await startAdmin(t);
        await enqueueAll(admin.broker, "q", ["held", "waiting"]);
        const worker = await admin.connect();
        await worker.subscribe("/queue/q", oneAtATime);
        const held = await worker.message();
        await admin.call("POST", `${Q}/q/pause`);
        const answerAfter = (step: string) => step === moment && worker[verdict](held);
        const { text, through } = await exported(admin, `${Q}/q/export`);
        await answerAfter("export");
        if (isBounded) await worker.send("/queue/q", "later");
        await admin.call("DELETE", `${Q}/q/messages${isBounded ? `?through=${through}` : ""}`);
        await answerAfter("purge");
        await admin.call("POST", `${Q}/q/import`, text);
        await answerAfter("import");
        const expected = [verdict === "nack" && "held", isBounded && "later", "waiting"].filter(Boolean);
        assert.deepEqual(await bodiesIn(admin, "q"), expected);
      });
    }
  }
}

test("an import counts the held messages that it leaves out, and adds them if asked or if it knows nothing of them", async (t) => {
  const admin = await startAdmin(t);
  const worker = await admin.connect();
  for (const body of ["a", "b"]) await worker.send("/queue/q", body);
  await worker.subscribe("/queue/q", oneAtATime);
  await worker.message();
  const text = await exportOf(admin, `${Q}/q/export`);
  assert.deepEqual(await admin.call("POST", `${Q}/a/import`, text), { count: 1, held: 1 });
  assert.deepEqual(await admin.call("POST", `${Q}/b/import?held=true`, text), { count: 2 });
  assert.deepEqual(await (await startAdmin(t)).call("POST", `${Q}/q/import`, text), { count: 2 });
});

test("a purge of an export is refused once a consumer has taken a message that is in it", async (t) => {
  const admin = await startAdmin(t);
  await enqueueAll(admin.broker, "q", ["coffee", "tea 1", "tea 2"]);
  const [all, tea] = [await exported(admin, `${Q}/q/export`), await exported(admin, `${Q}/q/export?search=tea`)];
  const worker = await admin.connect();
  await worker.subscribe("/queue/q", oneAtATime);
  await worker.message();
  await admin.refused(409, /taken 1 of the exported.*Pause/, "DELETE", `${Q}/q/messages?through=${all.through}`);
  await admin.refused(409, /does not know/, "DELETE", `${Q}/other/messages?through=${tea.through}`);
  assert.deepEqual(await admin.call("DELETE", `${Q}/q/messages?through=${tea.through}`), {
    count: 2,
    held: 0,
    skipped: 0,
  });
});

test("a message that comes due during an export is exported once, and purged", async (t) => {
  const admin = await startAdmin(t);
  await enqueueAll(admin.broker, "q", numbers(1500));
  await enqueue(admin.broker, message("q", "due"), { deliverAt: Date.now() + 3_600_000 });
  const { channels } = admin.broker;
  const find = channels.find.bind(channels);
  channels.find = async (pattern, name, query) => {
    if (query.from > 0) await channels.act("queues", "q", { kind: "deliver now" });
    return find(pattern, name, query);
  };
  const { text, through } = await exported(admin, `${Q}/q/export`);
  assert.deepEqual(
    rowsOf(text).map(({ body }) => body),
    [...numbers(1500), "due"],
  );
  assert.equal((await admin.call("DELETE", `${Q}/q/messages?through=${through}`)).count, 1501);
});

test("all that a sender gave is imported, and a life that a rule gave stays behind", async (t) => {
  const admin = await startAdmin(t, { queuesFile: queuesFileOf(t, [{ queue: "a", ttlMs: 600_000 }]) });
  const sent = { ...message("a", "own"), id: "i", clientId: "c", isText: true, topic: "t", metadata: "m" };
  const policy = {
    priority: 0,
    group: "g",
    expiresAt: Date.UTC(2099, 0),
    maxDeliveries: 3,
    deadLetterChannel: "failed",
  };
  await enqueue(admin.broker, sent, policy);
  await enqueue(admin.broker, message("a", "by rule"));
  await admin.call("POST", `${Q}/b/import`, await exportOf(admin, `${Q}/a/export`));
  const [own, byRule] = (await admin.broker.channels.find("queues", "b", { from: 0, limit: 2 })).messages.map(
    (each) => each.message,
  );
  const picked = (from: object, like: object) => Object.fromEntries(Object.keys(like).map((key) => [key, from[key]]));
  const { channel: _, body: __, ...fields } = sent;
  assert.deepEqual([picked(own, fields), picked(own.policy, policy)], [fields, policy]);
  assert.equal(byRule.policy.expiresAt, undefined);
});

for (const pattern of ["queues", "store"]) {
  test(`an import into ${pattern} that was cut off goes on after a restart, with nothing doubled`, async (t) => {
    const [dataDir, path] = [temporaryFolder(t), `/api/channels/${pattern}/q`];
    const text = numbers(2500)
      .map((body) => `{"body":"${body}"}\n`)
      .join("");
    const before = await startAdmin(t, { dataDir });
    const { socket } = await openSocket(t, before.ports.admin);
    socket.write(`POST ${path}/import?id=one HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${text.length}\r\n\r\n`);
    socket.write(text.slice(0, text.length / 2));
    await eventually(async () => (await before.get("/api/channels")).channels.some(({ depth }) => depth === 1000));
    await before.refused(409, /still under way/, "POST", `${path}/import?id=one`, "");
    socket.destroy();
    await before.close();
    const admin = await startAdmin(t, { dataDir });
    assert.deepEqual(await admin.call("POST", `${path}/import?id=one`, text), { count: 1500 });
    assert.deepEqual(
      rowsOf(await exportOf(admin, `${path}/export`)).map(({ body }) => body),
      numbers(2500),
    );
  });
}

test("a gateway's purge stops at its export, and its import goes on from a bad line", async (t) => {
  const [admin, name] = [await startAdminFor(t, "kubemq"), uniqueName()];
  const lines = numbers(1002).map((body) => `{"body":"${body}"}\n`);
  await admin.refused(400, /up to line 1000/, "POST", `${Q}/${name}/import?id=one`, lines.with(1001, "oops").join(""));
  assert.deepEqual(await admin.call("POST", `${Q}/${name}/import?id=one`, lines.join("")), { count: 2 });
  const { through } = await exported(admin, `${Q}/${name}/export`);
  await enqueueAll(admin.broker, name, ["later"]);
  assert.equal((await admin.call("DELETE", `${Q}/${name}/messages?through=${through}`)).count, 1002);
  await eventually(async () => (await bodiesIn(admin, name)).join() === "later");
});

for (const steps of ["restart purge", "leave purge restart", "leave remove", "purge restart"]) {
  test(`a message that was held during its export is there once after: ${steps}, import`, async (t) => {
    const dataDir = temporaryFolder(t);
    let admin = await startAdmin(t, { dataDir });
    const worker = await admin.connect();
    for (const body of ["a", "b"]) await worker.send("/queue/q", body);
    await worker.subscribe("/queue/q", oneAtATime);
    await worker.message();
    const text = await exportOf(admin, `${Q}/q/export`);
    for (const step of steps.split(" ")) {
      if (step === "leave") await worker.call("DISCONNECT");
      else if (step === "restart") admin = await admin.close().then(() => startAdmin(t, { dataDir }));
      else await admin.call("DELETE", step === "purge" ? `${Q}/q/messages` : `${Q}/q`);
    }
    await admin.call("POST", `${Q}/q/import`, text);
    assert.deepEqual(await bodiesIn(admin, "q"), ["a", "b"]);
  });
}
