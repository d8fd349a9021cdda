import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { purge } from "../../src/broker/management/channel-manager.ts";
import { NO_TAGS, Tags } from "../../src/broker/tags.ts";
import { OpenBatch } from "../../src/embedded/commit/batch.ts";
import { Lane } from "../../src/embedded/queue/lane.ts";
import { ReadAhead } from "../../src/embedded/read-ahead.ts";
import { asStored, decodeRows } from "../../src/embedded/records.ts";
import { MIGRATIONS, migrate, versionOf } from "../../src/embedded/storage/file/schema.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { RecordSharing, ROW } from "../../src/embedded/storage/storage.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { numbers, sendAll, texts } from "../support/wire.ts";

const HOUR_MS = 3_600_000;
const everything = { offset: 0, limit: 100 };

test("queues, delivery counts, delays and the store survive a restart", async (t) => {
  const dataDir = temporaryFolder(t);
  const clock = new FakeClock();
  const before = await startTestServer(t, { dataDir }, { clock });
  const client = await before.connect();
  await sendAll(client, "/queue/a", numbers(4));
  await client.send("/queue/a", "later", { "x-delay": HOUR_MS });
  await sendAll(client, "/topic-store/s", numbers(2));
  await client.subscribe("/queue/a", { ack: "client-individual", "prefetch-count": 1 });
  await client.ack(await client.message());
  await client.message();
  await before.close();

  const after = await (await startTestServer(t, { dataDir }, { clock })).connect();
  await after.subscribe("/queue/a");
  assert.deepEqual(
    (await after.messages(3)).map(({ text, headers }) => [text, headers.redelivered]),
    [
      ["2", "true"],
      ["3", undefined],
      ["4", undefined],
    ],
  );
  await after.send("/topic-store/s", "3");
  await after.subscribe("/topic-store/s", { id: "s", "start-from": "first" });
  assert.deepEqual(
    (await after.messages(3)).map(({ headers }) => headers["kubemq-sequence"]),
    numbers(3),
  );
  clock.advance(HOUR_MS);
  assert.equal((await after.message()).text, "later");
});

test("retention drops old store messages, keeps the numbering, and never touches a queue", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(t, { storeRetentionHours: 2 }, { clock });
  const client = await server.connect();
  await sendAll(client, "/topic-store/s", numbers(4500));
  await client.send("/queue/a", "old");
  clock.advance(HOUR_MS);
  await client.send("/topic-store/s", "kept");
  clock.advance(HOUR_MS + 60_000);
  await eventually(async () => (await server.broker.channels.totals()).stored === 1, "retention");
  await client.subscribe("/topic-store/s", { "start-from": "sequence", "start-value": 7 });
  const { text, headers } = await client.message();
  assert.deepEqual([text, headers["kubemq-sequence"]], ["kept", "4501"]);
  assert.equal((await server.broker.channels.totals()).queued, 1);
});

test("expired messages leave the disk although nobody consumes", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(t, { foreignHeaders: true }, { clock });
  await (await server.connect()).send("/queue/a", "x", { expiration: 5000 });
  clock.advance(5000);
  await eventually(() => server.broker.counters.expired === 1, "the sweep");
  assert.equal((await server.broker.channels.totals()).queued, 0);
});

test("a queue with no messages and no subscribers leaves nothing on disk", async (t) => {
  const dataDir = temporaryFolder(t);
  const before = await startTestServer(t, { dataDir });
  const client = await before.connect();
  await client.subscribe("/queue/never-used", { id: "n" });
  await client.subscribe("/queue/a");
  await client.send("/queue/a", "x");
  await client.message();
  await before.close();
  assert.equal((await (await startTestServer(t, { dataDir })).broker.channels.list(everything)).total, 0);
});

test("a purge spares unsettled deliveries and takes what was read ahead", async (t) => {
  const server = await startTestServer(t);
  const client = await server.connect();
  await client.subscribe("/queue/a", { ack: "client-individual", "prefetch-count": 2 });
  await sendAll(client, "/queue/a", numbers(5000));
  await client.send("/queue/a", "delayed", { "x-delay": HOUR_MS });
  const held = await client.messages(2);
  assert.equal(await purge(server.broker.channels, "queues", "a"), 4999);
  await client.ack(held[0]);
  await client.nack(held[1]);
  await client.send("/queue/a", "new");
  assert.deepEqual(texts(await client.messages(2)), ["2", "new"]);
  const [{ depth, bytes, delayed }] = (await server.broker.channels.list(everything)).channels;
  assert.deepEqual({ depth, bytes, delayed }, { depth: 2, bytes: 4, delayed: 0 });
});

test("migrations run in order, and a failed one leaves the last version whole", async () => {
  const sqlite = await Sqlite.open(":memory:");
  migrate(sqlite);
  const later = [...MIGRATIONS, "CREATE TABLE second (x)", "CREATE TABLE third (x); NONSENSE"];
  assert.throws(() => migrate(sqlite, later), /syntax/);
  assert.equal(versionOf(sqlite, later), MIGRATIONS.length + 1);
  assert.deepEqual(
    sqlite
      .all<{ name: string }>("SELECT name FROM sqlite_schema WHERE name IN ('second', 'third')")
      .map(({ name }) => name),
    ["second"],
  );
  assert.throws(() => migrate(sqlite), /newer release/);
  sqlite.close();
});

// The folder was written by release 0.1.0, which was killed while it held the first message of `jobs` unsettled.
test("the data folder of version 1 opens whole", async (t) => {
  const fixture = join("test", "fixtures", "data-v1");
  const { writtenAt } = JSON.parse(readFileSync(`${fixture}.json`, "utf8"));
  const dataDir = temporaryFolder(t);
  cpSync(fixture, dataDir, { recursive: true });
  const clock = new FakeClock(writtenAt);
  const server = await startTestServer(t, { dataDir }, { clock });
  const { channels } = await server.broker.channels.list(everything);
  assert.deepEqual(
    channels.map(({ pattern, name, depth, delayed }) => [pattern, name, depth, delayed]),
    [
      ["queues", "dlq.jobs", 1, 0],
      ["queues", "jobs", 3, 1],
      ["store", "log", 2, 0],
      ["events", "pinned", null, null],
      ["queues", "sdk", 1, 0],
    ],
  );
  const [fromSdk] = await server.broker.channels.browse("queues", "sdk", { after: 0, limit: 1, maxBytes: 1000 });
  const policy = { expiresAt: writtenAt + 2 * HOUR_MS, maxDeliveries: 3, deadLetterChannel: "failed" };
  assert.deepEqual(
    [fromSdk.id, fromSdk.clientId, "policy" in fromSdk && fromSdk.policy],
    ["id-1", "sdk-client", policy],
  );

  const client = await server.connect();
  await client.subscribe("/queue/jobs");
  const [held, binary, empty] = await client.messages(3);
  assert.deepEqual([held.text, held.headers.redelivered], ["held", "true"]);
  assert.deepEqual(
    [[...binary.body], binary.lines.slice(-3)],
    [
      [0, 255, 10],
      ["kubemq-metadata:méta", "content-type:a/b", "__proto__:x\\ny"],
    ],
  );
  assert.equal(empty.body.length, 0);
  await client.subscribe("/queue/dlq/jobs", { id: "dead" });
  assert.equal((await client.message()).text, "dead");
  await client.subscribe("/topic-store/log", { id: "log", "start-from": "first" });
  assert.deepEqual(
    (await client.messages(2)).map(({ text, headers }) => [
      text,
      headers["kubemq-sequence"],
      Number(headers["kubemq-timestamp"]),
    ]),
    [
      ["one", "1", writtenAt],
      ["two", "2", writtenAt],
    ],
  );
  clock.advance(HOUR_MS);
  assert.equal((await client.message()).text, "delayed");
});

test("reading ahead counts a message's headers as it does its body", () => {
  const tags = Tags.of([["large", "x".repeat(1024 * 1024)]]);
  const message = asStored(
    { message: { channel: "a", metadata: "", tags, body: new Uint8Array() }, policy: {}, sequence: 1, record: 1 },
    0,
  );
  const prefetched = new Lane(new ReadAhead(64 * 1024 * 1024).share);
  prefetched.add([message, message, message, message]);
  assert.ok(prefetched.demand(5).maxBytes <= 0 && prefetched.bytes > 4 * 1024 * 1024);
  for (const _ of numbers(4)) prefetched.shift();
  assert.equal(prefetched.bytes, 0);
});

test("records of versions 1 and 2 share a queue, across a restart", async (t) => {
  const dataDir = temporaryFolder(t);
  cpSync(join("test", "fixtures", "data-v1"), dataDir, { recursive: true });
  const upgraded = await startTestServer(t, { dataDir });
  await (await upgraded.connect()).send("/queue/dlq/jobs", "new", { at: "12\\c30", "kubemq-metadata": "m" });
  await upgraded.close();

  const sqlite = await Sqlite.open(join(dataDir, "stompgate.db"));
  assert.throws(() => versionOf(sqlite, MIGRATIONS.slice(0, 1)), /newer release/);
  sqlite.close();
  const client = await (await startTestServer(t, { dataDir })).connect({ "accept-version": "1.0" });
  await client.subscribe("/queue/dlq/jobs");
  const [older, newer] = await client.messages(2);
  assert.deepEqual([older.text, newer.text, newer.lines.slice(-2)], ["dead", "new", ["kubemq-metadata:m", "at:12:30"]]);
});

test("a record of version 2 has exactly its documented bytes, and reads back", () => {
  const tags = new Tags(Buffer.from("a:b\\cc\n"), "escapes");
  const outgoing = new OpenBatch();
  const message = { channel: "q", metadata: "", tags, body: Buffer.from("hi") };
  outgoing.add({ pattern: "queues", message, policy: {}, sharing: RecordSharing.none });
  const withExtras = { channel: "q", metadata: "m", tags: NO_TAGS, body: Buffer.of(), id: "i" };
  outgoing.add({ pattern: "queues", message: withExtras, policy: { maxDeliveries: 3 }, sharing: RecordSharing.none });
  const records = Buffer.from(outgoing.pack().records);
  assert.equal(
    records.toString("latin1"),
    '\x82\x01\0\0\0\x07\0\0\0\0a:b\\cc\nhi\x82\0\0\0\0\0\0\0\0\x1a["m","i",null,3,null,null]',
  );
  const fields = new Float64Array(2 * ROW.length);
  fields[ROW.recordEnd] = 19;
  fields[ROW.length + ROW.recordEnd] = records.length;
  const [first, second] = decodeRows({ fields: fields.buffer, texts: [], records: records.buffer }, "q", 0);
  assert.deepEqual([[...first.tags], first.tags.escapeLevel, [...first.body]], [[["a", "b:c"]], "escapes", [104, 105]]);
  assert.deepEqual([second.metadata, second.id, second.policy.maxDeliveries], ["m", "i", 3]);
});
