import assert from "node:assert/strict";
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join, resolve } from "node:path";
import { type TestContext, test } from "node:test";
import { spawnServer } from "../support/process.ts";
import { startTestServer } from "../support/server.ts";
import { StompClient } from "../support/stomp-client.ts";
import { commandLine, shell } from "./support.ts";

const BACKUP = "stompgate (1).db";

/** A shell with a backup of one message, "saved", in its folder. */
async function withBackup(t: TestContext) {
  const line = await commandLine(t);
  await (await line.server.connect()).send("/queue/a", "saved".padEnd(20_000));
  await line.succeeds("backup", BACKUP);
  return { ...line, bytes: readFileSync(join(line.cwd, BACKUP)), dataDir: join(line.cwd, "stompgate-data") };
}

async function contentsOf(t: TestContext, dataDir: string) {
  const server = await startTestServer(t, { dataDir });
  const client = await server.connect();
  await client.send("/queue/a", "end");
  await client.subscribe("/queue/a");
  const texts = [];
  while (texts.at(-1) !== "end") texts.push((await client.message()).text.trim());
  await server.close();
  return texts.slice(0, -1);
}

const setAsideIn = (printed: string) => /^Set the old data aside in (.+)$/m.exec(printed)?.[1] as string;

test("restore and repair do not count the audit trail among the messages", async (t) => {
  const { succeeds } = await withBackup(t);
  await succeeds("pause", "a");
  await succeeds("backup", "audited.db");
  assert.match(await succeeds("restore", "audited.db"), /^Restored 1 message /);
  assert.match(await succeeds("repair", "audited.db", "mended"), /^Copied 1 message /);
});

test("backup takes the server's dated name, needs the token, and overwrites nothing", async (t) => {
  const { cwd, succeeds, fails } = await commandLine(t, { adminToken: "sécret" });
  await fails(/refused \(401\).* wrong.*--token/, "backup", "--token", "wrong");
  await succeeds("backup", "--token", "sécret");
  assert.match(readdirSync(cwd).join(), /^stompgate-\d{4}-\d\d-\d\dT[\d-]+Z\.db$/);
  await fails(/exists already/, "backup", readdirSync(cwd)[0], "--token", "sécret");
});

test("restore takes a backup of any name, or a pipe, and leaves it as it was", async (t) => {
  const { cwd, bytes, dataDir, run, succeeds } = await withBackup(t);
  assert.match(await succeeds("restore", BACKUP), /^Restored 1 message to .*stompgate-data\n$/);
  assert.deepEqual([readdirSync(cwd).sort(), readdirSync(dataDir)], [[BACKUP, "stompgate-data"], ["stompgate.db"]]);
  assert.deepEqual(await contentsOf(t, dataDir), ["saved"]);
  assert.ok(readFileSync(join(cwd, BACKUP)).equals(bytes));

  const piped = join(cwd, "piped");
  mkdirSync(piped);
  chmodSync(piped, 0o777);
  if (process.getuid?.() === 0) chownSync(piped, 10_001, 10_001);
  assert.equal((await run(["restore", "-", "--data-dir", piped], bytes)).code, 0);
  assert.equal(statSync(join(piped, "stompgate.db")).uid, statSync(piped).uid);
  assert.deepEqual(await contentsOf(t, piped), ["saved"]);
});

test("restore refuses what is not a whole database of this release", async (t) => {
  const { cwd, bytes, fails } = await withBackup(t);
  // SQLite keeps user_version at 60, and application_id at 68.
  const changed = (at: number, length: number) => Buffer.from(bytes).fill(99, at, at + length);
  const cases: [Uint8Array | string, RegExp][] = [
    ["", /it is empty/],
    ["<html>Sign in</html>".repeat(100), /not a Stompgate database/],
    [changed(68, 4), /not a Stompgate database/],
    [changed(63, 1), /newer release.*version 99/],
    [bytes.subarray(0, -4096), /damaged or cut short/],
    [bytes.subarray(0, -1), /damaged or cut short/],
    [changed(5 * 4096, 4096), /damaged or cut short/],
    [changed(bytes.indexOf("saved "), 1), /damaged or cut short; stompgate repair/],
  ];
  await Promise.all(
    cases.map(async ([content, cause], index) => {
      writeFileSync(join(cwd, `${index}.db`), content);
      await fails(cause, "restore", `${index}.db`, "--data-dir", `data${index}`);
      assert.deepEqual(readdirSync(join(cwd, `data${index}`)), []);
    }),
  );
  await Promise.all([
    fails(/no such file/, "restore", "missing.db"),
    fails(/:memory:/, "restore", BACKUP, "--data-dir", ":memory:"),
    fails(/a file, not a folder/, "restore", BACKUP, "--data-dir", "1.db"),
  ]);
});

test("restore refuses a folder in use, and sets a killed server's data aside only when told to", async (t) => {
  const { dataDir, succeeds, fails } = await withBackup(t);
  const server = await spawnServer(t, ["--data-dir", dataDir]);
  await fails(/another process is using/, "restore", BACKUP, "--replace");
  await (await StompClient.connect(server.ports.stomp)).send("/queue/a", "newer");
  server.child.kill("SIGKILL");
  await server.exited;
  const [refused, copied] = [`${dataDir}-refused`, `${dataDir}-copied`];
  cpSync(dataDir, refused, { recursive: true });
  await fails(/holds 1 message; add --replace/, "restore", BACKUP, "--data-dir", refused);
  await fails(/own database/, "restore", join(dataDir, "stompgate.db"), "--replace");
  // The message is only in the -wal file.
  await succeeds("restore", join(dataDir, "stompgate.db"), "--data-dir", copied);
  const aside = setAsideIn(await succeeds("restore", BACKUP, "--replace"));
  assert.equal(existsSync(join(dataDir, "stompgate.db-wal")), false);
  assert.deepEqual(await contentsOf(t, dataDir), ["saved"]);
  for (const folder of [aside, refused, copied]) assert.deepEqual(await contentsOf(t, folder), ["newer"]);
});

test("restore needs no flag after a start that found nothing, even with the backup in the folder", async (t) => {
  const { bytes, dataDir, succeeds } = await withBackup(t);
  const server = await spawnServer(t, ["--data-dir", dataDir]);
  server.child.kill("SIGKILL");
  await server.exited;
  writeFileSync(join(dataDir, BACKUP), bytes);
  await succeeds("restore", join(dataDir, BACKUP));
  assert.deepEqual(await contentsOf(t, dataDir), ["saved"]);
});

test("restore keeps a damaged database, and a -wal file that has lost its own", async (t) => {
  const { cwd, succeeds, fails } = await withBackup(t);
  const remains = "not a database".repeat(1000);
  for (const [file, held] of [
    ["stompgate.db", /a damaged database/],
    ["stompgate.db-wal", /a -wal file/],
  ] as const) {
    const dataDir = join(cwd, `with-${file}`);
    mkdirSync(dataDir);
    writeFileSync(join(dataDir, file), remains);
    await fails(held, "restore", BACKUP, "--data-dir", dataDir);
    const aside = setAsideIn(await succeeds("restore", BACKUP, "--data-dir", dataDir, "--replace"));
    assert.equal(readFileSync(join(aside, file), "utf8"), remains);
    assert.deepEqual(await contentsOf(t, dataDir), ["saved"]);
  }
});

test("restore takes the first release's data, and leaves the upgrade to a start", async (t) => {
  const { cwd, succeeds } = shell(t, { STOMPGATE_DATA_DIR: "data" });
  assert.match(await succeeds("restore", resolve("test/fixtures/data-v1/stompgate.db")), /^Restored [1-9]\d* messages/);
  assert.equal(readFileSync(join(cwd, "data", "stompgate.db")).readUInt32BE(60), 1);
});
