// Upgrades from each data version. The folder that the release of version 1 wrote is opened in storage.test.ts.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { crc32, gunzipSync } from "node:zlib";
import { purge } from "../../src/broker/management/channel-manager.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { upgrade } from "../../src/embedded/storage/file/data-folder.ts";
import { leaveGroup } from "../../src/embedded/storage/file/lineage.ts";
import { MIGRATIONS, migrate, versionOf } from "../../src/embedded/storage/file/schema.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { indexOldMessages } from "../../src/embedded/storage/file/upgrade.ts";
import { ServerProcess } from "../faults/targets.ts";
import { assertShrinks, assertSound } from "../support/database.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes, deathOf, individual } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { texts } from "../support/wire.ts";

const HEAD = '["",[],null,null,null,null]';
const RECORD = Buffer.concat([Buffer.of(0, 0, 0, HEAD.length), Buffer.from(HEAD), Buffer.alloc(200, "x")]);
const DELAYED = 30;

/** Writes `count` messages to the queue `q`, of which a crash left three claimed, and `DELAYED` delayed messages. */
function fillAsVersion1(sqlite: Sqlite, count: number) {
  migrate(sqlite, MIGRATIONS.slice(0, 1));
  const counting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)";
  sqlite.run("INSERT INTO channels VALUES (1, 'queues', 'q', ?1, ?1, 200 * ?1, ?2, 3, 0)", count, DELAYED);
  sqlite.exec("INSERT INTO claims VALUES (1)");
  sqlite.run(
    `${counting} INSERT INTO queued SELECT i, 1, i, 1, 0, NULL, NULL, 200, ?2, ?3 FROM n`,
    count,
    crc32(RECORD),
    RECORD,
  );
  sqlite.run(
    `${counting} INSERT INTO delayed SELECT i, 1, 9e12, NULL, 200, ?2, ?3 FROM n`,
    DELAYED,
    crc32(RECORD),
    RECORD,
  );
}

async function folderOfVersion1(t: TestContext, count: number) {
  const folder = temporaryFolder(t);
  const sqlite = await Sqlite.open(join(folder, "stompgate.db"));
  fillAsVersion1(sqlite, count);
  sqlite.close();
  return folder;
}

async function inspect<T>(folder: string, look: (sqlite: Sqlite) => T) {
  const sqlite = await Sqlite.open(join(folder, "stompgate.db"));
  try {
    return look(sqlite);
  } finally {
    sqlite.close();
  }
}

test("an upgrade that is cut short after any of its commits goes on from there, and leaves the records as they are", async () => {
  const sqlite = await Sqlite.open(":memory:");
  fillAsVersion1(sqlite, 45_000);
  const transaction = sqlite.transaction.bind(sqlite);
  let cuts = 0;
  for (let finished = false; !finished; cuts++) {
    let changed = false;
    sqlite.transaction = (work) => {
      assert.ok(!changed, "killed");
      const result = transaction(work);
      changed = result !== 0;
      return result;
    };
    try {
      migrate(sqlite);
      indexOldMessages(sqlite, () => {});
      finished = true;
    } catch (error) {
      assert.match(String(error), /killed/);
    }
    assert.throws(() => versionOf(sqlite, MIGRATIONS.slice(0, 1)), /newer release/);
  }
  assert.equal(cuts, MIGRATIONS.length + 4);
  assertSound(sqlite);
  assert.equal(sqlite.number("SELECT count(*) FROM records WHERE record = ?1 AND ?2", RECORD, 1), 45_000 + DELAYED);
  sqlite.close();
});

test("a large folder logs its progress, survives SIGKILL in the middle, and can shrink afterwards", async (t) => {
  const folder = await folderOfVersion1(t, 150_000);
  const server = new ServerProcess(t, undefined, { STOMPGATE_DATA_DIR: folder });
  server.spawn();
  await server.run.printed(/Upgrading the data folder.*"100000 of 150030"/);
  await server.stop("SIGKILL");
  await server.start();
  const [{ depth, delayed }] = await server.channels("queues", "q");
  assert.deepEqual([depth, delayed], [150_000, DELAYED]);
  const client = await server.connect();
  await client.subscribe("/queue/q", { ...individual, "prefetch-count": 4 });
  assert.deepEqual(
    (await client.messages(4)).map(({ headers }) => headers.redelivered),
    ["true", "true", "true", undefined],
  );
  assert.equal(await server.stop("SIGTERM"), 0);
  await inspect(folder, assertSound);
  assert.equal(await inspect(folder, (sqlite) => sqlite.number("PRAGMA auto_vacuum")), 2);
});

const UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"];
const canMount = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), "mount", "-t", "tmpfs", "tmpfs", "/mnt"]).status === 0;

test("a folder with no room for a second copy opens, and its rewrite is put off", {
  skip: !canMount && "needs unshare",
}, async (t) => {
  const original = join(await folderOfVersion1(t, 100_000), "stompgate.db");
  const size = Math.ceil(1.5 * statSync(original).size);
  const server = new ServerProcess(t);
  const script = `mount -t tmpfs -o size=${size} tmpfs "$STOMPGATE_DATA_DIR" && cp "$0" "$STOMPGATE_DATA_DIR" && exec "$@"`;
  await server.start([...UNSHARE, "sh", "-c", script, original]);
  assert.match(server.run.output.stdout, /Put off rewriting the data file/);
  assert.equal(await server.queued("q"), 100_000 + DELAYED);
  const client = await server.connect();
  await client.subscribe("/queue/q", individual);
  await client.ack(await client.message());
});

test("a new folder can shrink from the start, with no rewrite", async (t) => {
  const folder = temporaryFolder(t);
  await (await Database.open(folder, (message) => assert.fail(message))).close();
  assert.equal(await inspect(folder, (sqlite) => sqlite.number("PRAGMA auto_vacuum")), 2);
});

// The server that wrote this fixture was killed while "a1", the first message of the group "a", was in flight.
test("the data folder of version 2 opens whole", async (t) => {
  const [dataDir, clock] = [temporaryFolder(t), new FakeClock(1_798_156_800_000)];
  cpSync(join("test", "fixtures", "data-v2"), dataDir, { recursive: true });
  const server = await startTestServer(t, { dataDir }, { clock });
  const client = await server.connect();
  await client.send("/queue/jobs", "repeat", { "stompgate-dedup-id": "seen" });
  await client.subscribe("/queue/jobs");
  const waiting = await client.messages(4);
  assert.deepEqual([texts(waiting.slice(0, 2)), waiting[1].headers.redelivered], [["urgent", "a1"], "true"]);
  assert.deepEqual(texts(waiting.slice(2)).sort(), ["a2", "once"]);
  clock.advance(3_600_000);
  assert.deepEqual(texts(await client.messages(2)).sort(), ["delayed", "retry"]);
  await client.subscribe("/queue/dlq/jobs", { id: "dead" });
  assert.deepEqual(deathOf(await client.message()).reason, "why");
  await client.subscribe("/topic-store/log", { id: "log", "start-from": "first" });
  assert.equal((await client.message()).text, "stored");
  await client.send("/queue/emptied", "second");
  const query = { after: 0, limit: 1, maxBytes: 9 };
  await eventually(async () => (await server.broker.channels.browse("queues", "emptied", query))[0].sequence === 2);
});

// The server that wrote this fixture saw the date jump 72 hours ahead and 71 back. The fixture is gzipped, since its
// record in pieces takes over 2 MiB.
test("the data folder of version 3 opens whole", async (t) => {
  const [dataDir, clock] = [temporaryFolder(t), new FakeClock(1_798_160_400_000)];
  writeFileSync(join(dataDir, "stompgate.db"), gunzipSync(readFileSync(join("test", "fixtures", "data-v3.db.gz"))));
  const client = await (await startTestServer(t, { dataDir, heartbeatMs: 0 }, { clock })).connect();
  await client.subscribe("/queue/jobs");
  assert.ok((await client.message()).body.equals(Buffer.alloc(2 * 1024 * 1024 + 10, "0123456789")));
  clock.advance(3_599_000);
  await assertNothingComes(client);
  clock.advance(1000);
  assert.equal((await client.message()).text, "delayed");
  await client.subscribe("/topic-store/log", { id: "recent", "start-from": "time-delta", "start-value": 60 });
  await client.subscribe("/topic-store/log", { id: "all", "start-from": "first" });
  assert.deepEqual(texts(await client.messages(2)), ["ahead", "right"]);
  await client.subscribe("/topic-store/emptied", { id: "emptied" });
  await client.send("/topic-store/emptied", "second");
  assert.equal((await client.message()).headers["kubemq-sequence"], "2");
});

// This fixture was copied while a temporary queue held a message, and a message of the removed queue "removed" was
// still in flight.
test("the data folder of version 4 opens whole", async (t) => {
  const [dataDir, clock] = [temporaryFolder(t), new FakeClock(1_798_164_000_000)];
  writeFileSync(join(dataDir, "stompgate.db"), gunzipSync(readFileSync(join("test", "fixtures", "data-v4.db.gz"))));
  const server = await startTestServer(t, { dataDir, profile: "activemq", heartbeatMs: 0 }, { clock });
  const client = await server.connect({ "client-id": "shop" });
  for (const colour of ["blue", "red"]) await client.send("/topic/news", colour, { colour });
  await client.send("/queue/short", "second");
  const take = async (destination: string, count: number, headers = {}) => {
    await client.subscribe(destination, { id: crypto.randomUUID(), ...individual, ...headers });
    const messages = await client.messages(count);
    for (const message of messages) await client.ack(message);
    return messages;
  };
  const all = await take("/topic/news", 4, { "activemq.subscriptionName": "all" });
  assert.deepEqual(texts(all), ["text", "bytes", "blue", "red"]);
  assert.deepEqual(
    [all[0].headers.destination, all[0].headers["content-length"], all[1].headers["content-length"]],
    ["/topic/news", undefined, "5"],
  );
  const red = await take("/topic/news", 2, { "activemq.subscriptionName": "red", selector: "colour = 'red'" });
  assert.deepEqual(texts(red), ["text", "red"]);
  assert.deepEqual(texts([...(await take("/queue/dlq/short", 1)), ...(await take("/queue/short", 1))]), [
    "first",
    "second",
  ]);
  assert.deepEqual(texts(await take("/queue/removed", 1)), ["after"]);
  await server.close();
  assert.equal(await inspect(dataDir, (sqlite) => sqlite.number("SELECT count(*) FROM records")), 0);
});

test("the data folder of version 5 opens whole", async (t) => {
  const [dataDir, clock] = [temporaryFolder(t), new FakeClock(1_798_550_000_000)];
  writeFileSync(join(dataDir, "stompgate.db"), gunzipSync(readFileSync(join("test", "fixtures", "data-v5.db.gz"))));
  const server = await startTestServer(t, { dataDir }, { clock });
  const { channels } = await server.broker.channels.list({ offset: 0, limit: 9 });
  assert.deepEqual(
    channels.map(({ name, depth, isPaused }) => [name, depth, isPaused]),
    [
      ["empty", 0, true],
      ["paused", 2, true],
      ["running", 1, false],
    ],
  );
  const client = await server.connect();
  for (const id of ["paused", "running"]) await client.subscribe(`/queue/${id}`, { id });
  assert.deepEqual(texts(await client.messages(1)), ["three"]);
  await server.broker.channels.setPaused("paused", false);
  assert.deepEqual(texts(await client.messages(2)), ["one", "two"]);
});

// "due" was delayed, and came due behind "by rule" and "by sender", which both expire a day after the clock's date.
test("the data folder of version 6 opens whole", async (t) => {
  const [dataDir, clock] = [temporaryFolder(t), new FakeClock(1_798_720_002_000)];
  writeFileSync(join(dataDir, "stompgate.db"), gunzipSync(readFileSync(join("test", "fixtures", "data-v6.db.gz"))));
  const server = await startTestServer(t, { dataDir }, { clock });
  const { messages } = await server.broker.channels.find("queues", "q", { from: 0, limit: 9 });
  assert.deepEqual(
    messages.map(({ message }) => [message.sequence, message.policy.expiresByRule]),
    [
      [1, true],
      [2, true],
      [3, false],
    ],
  );
  const client = await server.connect();
  await client.subscribe("/queue/q");
  assert.deepEqual(texts(await client.messages(3)), ["by rule", "by sender", "due"]);
});

test("the data folder of version 7 is a group's, and opens whole once it has left the group", async (t) => {
  const dataDir = temporaryFolder(t);
  writeFileSync(join(dataDir, "stompgate.db"), gunzipSync(readFileSync(join("test", "fixtures", "data-v7.db.gz"))));
  await assert.rejects(startTestServer(t, { dataDir }), /belongs to a group.*stompgate leave-group/);
  await inspect(dataDir, leaveGroup);
  const client = await (await startTestServer(t, { dataDir })).connect();
  await client.subscribe("/queue/q");
  assert.deepEqual(texts(await client.messages(3)), ["in the snapshot", "in a patchset", "large".repeat(500_000)]);
});

// Of the five events that 40 durable subscriptions hold, four are still pending.
test("the data folder of version 8 opens whole", async (t) => {
  const [dataDir, clock] = [temporaryFolder(t), new FakeClock(1_799_000_000_000)];
  writeFileSync(join(dataDir, "stompgate.db"), gunzipSync(readFileSync(join("test", "fixtures", "data-v8.db.gz"))));
  const server = await startTestServer(t, { dataDir, profile: "activemq" }, { clock });
  const client = await server.connect({ "client-id": "away" });
  for (let id = 0; id < 40; id++) {
    await client.subscribe("/topic/news", { id: `${id}`, "activemq.subscriptionName": `s${id}` });
    assert.deepEqual(texts(await client.messages(5)), ["1", "2", "3", "4", "5"]);
  }
  await client.subscribe("/queue/later", { id: "later" });
  assert.deepEqual(texts(await client.messages(2)), ["expiring", "delayed"]);
});

test("every table has the primary key that a group's journal needs", () =>
  Sqlite.using(":memory:", (sqlite) => {
    upgrade(sqlite, ":memory:", () => {});
    const unkeyed = `SELECT name FROM sqlite_schema t WHERE type = 'table'
      AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk)`;
    assert.deepEqual(
      sqlite.all<{ name: string }>(unkeyed).map(({ name }) => name),
      ["sqlite_sequence"],
    );
  }));

test("a folder of version 1 shrinks once its backlog has gone", async (t) => {
  const clock = new FakeClock();
  const { broker } = await startTestServer(t, { dataDir: await folderOfVersion1(t, 60_000) }, { clock });
  await purge(broker.channels, "queues", "q");
  await assertShrinks(broker, clock, 2 ** 20);
});
