import assert from "node:assert/strict";
import { once } from "node:events";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { type TestContext, test } from "node:test";
import { BrokerError } from "../../src/broker/errors.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { StorageThread } from "../../src/embedded/storage/thread.ts";
import { consume, enqueueAll, numbers, replay, storeAll } from "../broker/support.ts";
import { reportedDisk } from "../faults/reported-disk.ts";
import { needsStrace } from "../faults/strace.ts";
import { ServerProcess } from "../faults/targets.ts";
import { eventually } from "../support/eventually.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { type Admin, openSocket, startAdmin } from "./support.ts";

/** Points temporary files at a folder that the test can watch. */
function watchTemporaryFiles(t) {
  const [folder, before] = [temporaryFolder(t), process.env.TMPDIR];
  process.env.TMPDIR = folder;
  cleanUp(t, () => {
    if (before === undefined) delete process.env.TMPDIR;
    else process.env.TMPDIR = before;
  });
  return () => readdirSync(folder);
}

async function backUp(admin: Admin) {
  const response = await admin.request("GET", "/api/backup");
  return { status: response.status, bytes: Buffer.from(await response.arrayBuffer()), headers: response.headers };
}

test("a backup taken under load restores, in order, all that had a receipt", async (t) => {
  const [dataDir, restoredDir] = [temporaryFolder(t), temporaryFolder(t)];
  const leftOver = watchTemporaryFiles(t);
  const admin = await startAdmin(t, { dataDir });
  const client = await admin.connect();
  await client.send("/topic-store/log", "kept", { colour: "red" });
  let sent = 0;
  while (sent < 20) await client.send("/queue/jobs", String(++sent));
  let copying = true;
  const load = (async () => {
    while (copying) await client.send("/queue/jobs", String(++sent));
  })();
  const { bytes, headers } = await backUp(admin);
  copying = false;
  await load;
  assert.equal(Number(headers.get("content-length")), bytes.length);
  assert.match(headers.get("content-disposition") ?? "", /"stompgate-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\dZ\.db"/);
  assert.deepEqual(leftOver(), []);

  writeFileSync(join(restoredDir, "stompgate.db"), bytes);
  const restored = await startAdmin(t, { dataDir: restoredDir });
  const { depth } = await restored.get("/api/channels/queues/jobs");
  assert.ok(depth >= 20 && depth <= sent, `${depth} of ${sent}`);
  const reader = await restored.connect();
  await reader.subscribe("/queue/jobs");
  const expected = Array.from({ length: depth }, (_, index) => String(index + 1));
  assert.deepEqual(
    (await reader.messages(depth)).map(({ text }) => text),
    expected,
  );
  await reader.subscribe("/topic-store/log", { id: "log", "start-from": "first" });
  const { text, headers: tags } = await reader.message();
  assert.deepEqual([text, tags.colour], ["kept", "red"]);
});

test("one backup runs at a time, and an abandoned one leaves nothing behind", async (t) => {
  const leftOver = watchTemporaryFiles(t);
  const admin = await startAdmin(t);
  // More than the sockets' own buffers take.
  await (await admin.connect()).send("/queue/large", Buffer.alloc(24 * 1024 * 1024));
  const { socket } = await openSocket(t, admin.ports.admin);
  socket.write("GET /api/backup HTTP/1.1\r\nHost: localhost\r\n\r\n");
  await once(socket, "readable");
  await admin.refused(409, /under way/, "GET", "/api/backup");
  assert.deepEqual(leftOver(), []);
  socket.destroy();
  await eventually(async () => (await backUp(admin)).status === 200);
  const { events } = await admin.get("/api/audit?search=operator.backup");
  assert.deepEqual(
    events.map(({ event }) => event),
    ["operator.backup", "operator.backup_cut", "operator.backup"],
  );
});

test("backups may follow one another at once, and one that fails says why and leaves nothing behind", async (t) => {
  const leftOver = watchTemporaryFiles(t);
  const admin = await startAdmin(t);
  for (let count = 0; count < 3; count++) assert.equal((await backUp(admin)).status, 200);
  admin.broker.channels.backup = async (file) => {
    writeFileSync(file, "half");
    throw new BrokerError("unavailable", "the disk is full");
  };
  for (let count = 0; count < 2; count++) await admin.refused(503, /disk is full/, "GET", "/api/backup");
  admin.broker.channels.backup = () => Promise.reject(new BrokerError("unavailable", "ENOSPC: no space left"));
  await admin.refused(503, /TMPDIR/, "GET", "/api/backup");
  assert.deepEqual(leftOver(), []);
});

test("a backup has no trace of what was acknowledged, purged or removed", async (t) => {
  const [dataDir, restoredDir] = [temporaryFolder(t), temporaryFolder(t)];
  const storage = await StorageThread.open(dataDir);
  const server = await startTestServer(t, { adminPort: 0 }, { storage });
  const [client, api] = [await server.connect(), `http://127.0.0.1:${server.ports.admin}/api`];
  // Between live rows, in overflow pages, and in pieces.
  for (const [index, bytes] of [...Array(40).fill(50), 20_000, 3_000_000].entries()) {
    await client.send("/queue/kept", `kept ${index}`);
    for (const destination of ["/queue/acked", "/queue/purged", "/queue/removed", "/topic-store/purged"])
      await client.send(destination, "".padEnd(bytes, "SECRET"), { note: "SECRET" });
  }
  await client.subscribe("/queue/acked", { ack: "client-individual" });
  for (let left = 42; left > 0; left--) await client.ack(await client.message());
  for (const pattern of ["queues", "store"])
    assert.ok((await fetch(`${api}/channels/${pattern}/purged/messages`, { method: "DELETE" })).ok);
  // What a consumer holds of a removed queue is not swept until it is given back.
  await client.subscribe("/queue/kept", { id: "kept", ack: "client" });
  const { lease } = await consume(server.broker, "removed", 1).next();
  await server.broker.declarations.remove("removed");

  const bytes = Buffer.from(await (await fetch(`${api}/backup`)).arrayBuffer());
  await lease.ack();
  assert.equal(bytes.indexOf("SECRET"), -1);
  writeFileSync(join(restoredDir, "stompgate.db"), bytes);
  assert.equal((await (await startTestServer(t, { dataDir: restoredDir })).broker.channels.totals()).queued, 42);
});

test("a backup has no trace of what an earlier release deleted", async (t) => {
  const dataDir = temporaryFolder(t);
  cpSync("test/fixtures/data-v2", dataDir, { recursive: true });
  await Sqlite.using(join(dataDir, "stompgate.db"), (sqlite) => {
    for (const bytes of [60, 60_000])
      sqlite.run(
        "INSERT INTO records VALUES (NULL, 0, 0, 0, 0, NULL, NULL, 0, ?, ?)",
        7,
        Buffer.alloc(bytes, "SECRET"),
      );
    sqlite.exec("PRAGMA secure_delete = OFF; DELETE FROM records WHERE checksum = 7; PRAGMA journal_mode = DELETE");
  });
  assert.ok(readFileSync(join(dataDir, "stompgate.db")).includes("SECRET"));
  const { status, bytes } = await backUp(await startAdmin(t, { dataDir }));
  assert.deepEqual([status, bytes.indexOf("SECRET")], [200, -1]);
});

/** A stopped server's folder, with 200 messages in the queue `q`. */
async function filledFolder(t: TestContext) {
  const dataDir = temporaryFolder(t);
  const server = await startTestServer(t, { dataDir });
  await enqueueAll(
    server.broker,
    "q",
    numbers(200).map((each) => `<${each}>`.padEnd(200)),
  );
  await server.close();
  return { dataDir, file: join(dataDir, "stompgate.db") };
}

function changeBytes(file: string, change: (bytes: Buffer, at: number) => unknown) {
  const bytes = readFileSync(file);
  change(bytes, bytes.indexOf("<150>"));
  writeFileSync(file, bytes);
}

const run = (file: string, sql: string) => Sqlite.using(file, (sqlite) => sqlite.exec(sql));

const DAMAGE: [cause: RegExp, (file: string) => unknown][] = [
  [/fails its checksum/, (file) => changeBytes(file, (bytes, at) => bytes.write("!", at))],
  [/malformed/, (file) => changeBytes(file, (bytes, at) => bytes.fill(0, at & ~4095, (at | 4095) + 1))],
  [/than it has counted/, (file) => run(file, "DELETE FROM entries WHERE sequence = 150")],
  [/has lost its record/, (file) => run(file, "DELETE FROM records WHERE id = 150")],
  [/claim one record/, (file) => run(file, "UPDATE entries SET record = 151 WHERE record = 150")],
];

for (const [cause, damage] of DAMAGE) {
  test(`a backup of damaged data fails with "${cause.source}", names repair and leaves nothing behind`, async (t) => {
    const { dataDir, file } = await filledFolder(t);
    await damage(file);
    const leftOver = watchTemporaryFiles(t);
    const admin = await startAdmin(t, { dataDir });
    await admin.refused(503, new RegExp(`${cause.source}.*stompgate repair`), "GET", "/api/backup");
    assert.deepEqual(leftOver(), []);
  });
}

test("a message that was set aside as unreadable neither fails a backup nor is in it", async (t) => {
  const { dataDir, file } = await filledFolder(t);
  changeBytes(file, (bytes, at) => bytes.write("SECRET", at));
  await run(
    file,
    `INSERT INTO damaged VALUES (1, 'queues', 'q', 150, 150, 0); DELETE FROM entries WHERE sequence = 150;
     UPDATE channels SET depth = depth - 1, bytes = bytes - 200`,
  );
  const { status, bytes } = await backUp(await startAdmin(t, { dataDir }));
  assert.deepEqual([status, bytes.indexOf("SECRET")], [200, -1]);
});

test("a backup that would take the disk's reserve is refused before it begins", needsStrace, async (t) => {
  const disk = reportedDisk(t, { bsize: 4096, frsize: 4096, freeBytes: 74 * 2 ** 20 });
  const server = await new ServerProcess(t).start(disk);
  const client = await server.connect();
  for (let count = 0; count < 6; count++) await client.send("/queue/q", Buffer.alloc(2 ** 20));
  const response = await fetch(`${server.admin}/api/backup`);
  assert.equal(response.status, 503);
  assert.match(await response.text(), /needs \d+ bytes of free disk.*TMPDIR/);
});

test("a server that stops while a backup is rewritten leaves nothing of it", async (t) => {
  const [{ dataDir }, folder] = [await filledFolder(t), temporaryFolder(t)];
  const storage = await StorageThread.open(dataDir);
  const refused = assert.rejects(storage.ask("backUp", join(folder, "backup.db")), /abort/i);
  await storage.close();
  await refused;
  assert.deepEqual(readdirSync(folder), []);
});

test("a store's message that the server has set aside does not fail a backup", async (t) => {
  const dataDir = temporaryFolder(t);
  const server = await startTestServer(t, { dataDir });
  await storeAll(server.broker, "log", ["<150>", "next"]);
  await server.close();
  changeBytes(join(dataDir, "stompgate.db"), (bytes, at) => bytes.write("!", at));
  const admin = await startAdmin(t, { dataDir });
  assert.deepEqual(await replay(admin.broker, "log", { from: "first" }).takeTexts(1), ["next"]);
  assert.equal((await backUp(admin)).status, 200);
});
