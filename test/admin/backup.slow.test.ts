import assert from "node:assert/strict";
import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { test } from "node:test";
import { BrokerError } from "../../src/broker/errors.ts";
import { eventually } from "../support/eventually.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";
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
    ["operator.backup", "operator.backup_cut"],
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
