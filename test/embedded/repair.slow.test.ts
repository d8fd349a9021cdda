import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { gunzipSync } from "node:zlib";
import { purge } from "../../src/broker/management/channel-manager.ts";
import type { QueuePolicy } from "../../src/broker/message.ts";
import { Database } from "../../src/embedded/storage/database.ts";
import { repairData } from "../../src/embedded/storage/file/repair/repair.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import {
  ack,
  consume,
  enqueue,
  enqueueAll,
  message,
  numbers,
  publishAll,
  replay,
  storeAll,
  textOf,
} from "../broker/support.ts";
import { FaultyDisk } from "../faults/faulty-disk.ts";
import { MIB, randomFrom, range, SEED } from "../faults/support.ts";
import { assertSound } from "../support/database.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";

const PAGE_BYTES = 4096;
const HOUR_MS = 3_600_000;
const ROUNDS = Number(process.env.REPAIR_ROUNDS ?? 60);
const AFTER_EVERY_FIXTURE = Date.parse("2100-01-01");
const ALL = { offset: 0, limit: 100 };

const fileIn = (folder: string) => join(folder, "stompgate.db");
const named = (channel: string, count: number) => numbers(count).map((each) => `${channel} ${each}`.padEnd(120, "."));

/** The file of a server that crashed with every feature in use, and where in it each table and index lies. */
async function busyFile(t: TestContext) {
  const [folder, clock] = [temporaryFolder(t), new FakeClock()];
  const disk = await FaultyDisk.open(folder);
  const server = await startTestServer(t, { port: "off" }, { storage: disk, clock });
  const { broker } = server;
  const send = (queue: string, count: number, policyOf: (index: number) => QueuePolicy) =>
    Promise.all(named(queue, count).map((text, index) => enqueue(broker, message(queue, text), policyOf(index))));
  await enqueueAll(broker, "deleted", named("deleted", 300));
  await enqueueAll(broker, "plain", named("plain", 400));
  await send("grouped", 120, (index) => ({ group: `g${index % 4}`, priority: index % 10, dedupId: `id${index}` }));
  await send("later", 30, () => ({ deliverAt: clock.now() + HOUR_MS, expiresAt: clock.now() + 9 * HOUR_MS }));
  await send("dlq.jobs", 20, () => ({ death: { origin: "jobs", cause: "rejected", at: 1, deliveries: 3 } }));
  await send("paused", 5, () => ({}));
  await broker.channels.setPaused("paused", true);
  for (const queue of ["bound.one", "bound.two"])
    await broker.declarations.declare(queue, { lifetime: "kept", bindings: [{ topic: "news", reader: "" }] });
  await publishAll(
    broker,
    "news",
    numbers(20).map((each, index) => each.padEnd(10 + index, "n")),
  );
  await storeAll(broker, "log", named("log", 200));
  await enqueueAll(broker, "large", ["spills".padEnd(9000, "s"), "pieces".padEnd(2 * MIB + 1, "p")]);
  await purge(broker.channels, "queues", "deleted");
  await consume(broker, "plain", 10).take(10);
  await disk.close();
  await server.close();
  const pages = await Sqlite.using(fileIn(folder), (sqlite) =>
    sqlite.all<{ name: string; pageno: number; pagetype: string }>("SELECT name, pageno, pagetype FROM dbstat"),
  );
  const bytes = readFileSync(fileIn(folder));
  return { bytes, pages, clock, contents: await drain(t, folder, clock) };
}

/** All that a server delivers from the folder, by channel. */
async function drain(t: TestContext, folder: string, clock: FakeClock) {
  const storage = await Database.open(folder);
  const server = await startTestServer(t, { port: "off" }, { storage, clock: new FakeClock(clock.now()) });
  const { broker } = server;
  const contents = new Map<string, { sequence: number; text: string }[]>();
  for (const { pattern, name, depth, delayed } of (await broker.channels.list(ALL)).channels) {
    if (pattern === "queues") {
      await broker.channels.setPaused(name, false);
      await broker.channels.act(pattern, name, { kind: "deliver now" });
    }
    const reader = pattern === "queues" ? consume(broker, name, 64, ack) : replay(broker, name, { from: "first" });
    const messages = await reader.take(Number(depth) + Number(delayed));
    contents.set(
      name,
      messages.map((each) => ({ sequence: each.sequence, text: textOf(each) })),
    );
  }
  await server.close();
  return contents;
}

async function repaired(t: TestContext, bytes: Uint8Array, log?: Uint8Array) {
  const [from, folder] = [temporaryFolder(t), temporaryFolder(t)];
  writeFileSync(fileIn(from), bytes);
  if (log) writeFileSync(`${fileIn(from)}-wal`, log);
  const report = await repairData(fileIn(from), fileIn(folder));
  await Sqlite.using(fileIn(folder), assertSound);
  rmSync(from, { recursive: true });
  return { folder, ...report };
}

type BusyFile = Awaited<ReturnType<typeof busyFile>>;

/** Every message must be delivered intact from its own channel, or be counted as lost there. Gives how many were. */
async function assertAccounted(t: TestContext, { contents, clock }: BusyFile, damaged: Buffer) {
  const { folder, losses, notes } = await repaired(t, damaged);
  const found = await drain(t, folder, clock);
  rmSync(folder, { recursive: true });
  const all = new Set([...contents.values()].flat().map(({ text }) => text));
  for (const { text } of [...found.values()].flat()) assert.ok(all.has(text), `${text.slice(0, 20)} was never there`);
  let lost = 0;
  for (const [channel, messages] of contents) {
    const renamed = notes.map((note) => /^The channel (".*") may really be named (".*")$/.exec(note));
    const name = JSON.parse(renamed.find((match) => match?.[2] === `"${channel}"`)?.[1] ?? `"${channel}"`);
    const texts = (found.get(name) ?? []).map(({ text }) => text);
    const missing = messages.filter(({ text }) => !texts.includes(text));
    assert.equal(texts.length + missing.length, messages.length, `${channel} has a stranger or a copy`);
    const counted = losses.find((loss) => loss.channel === name)?.count ?? 0;
    assert.ok(counted >= missing.length, `${channel} lacks ${missing.length}, of which ${counted} are counted`);
    lost += missing.length;
  }
  return { lost, losses, notes, found };
}

function zeroed({ bytes }: BusyFile, ...pages: number[]) {
  const copy = Buffer.from(bytes);
  for (const page of pages) copy.fill(0, (page - 1) * PAGE_BYTES, page * PAGE_BYTES);
  return copy;
}

const pagesOf = ({ pages }: BusyFile, name: string, type: string) =>
  pages.filter((page) => page.name === name && page.pagetype === type).map(({ pageno }) => pageno);

test("after any page is zeroed, every message is delivered intact or counted as lost", async (t) => {
  const [file, random] = [await busyFile(t), randomFrom(SEED)];
  // One page of each kind in each table and index, and the map of pages.
  const kinds = new Map(file.pages.map(({ name, pagetype }) => [`${name} ${pagetype}`, pagesOf(file, name, pagetype)]));
  for (const [kind, pages] of [...kinds, ["map", [2]] as const]) {
    const page = random.pick(pages);
    const { lost } = await assertAccounted(t, file, zeroed(file, page)).catch((error) => {
      throw new Error(`page ${page}, ${kind}: ${error.message}`, { cause: error });
    });
    const holdsMessages = /^(records|entries|stored|pieces) (leaf|overflow)|^entries internal/.test(kind);
    assert.ok(holdsMessages ? lost > 0 && lost < 200 : lost === 0, `${kind} cost ${lost}`);
  }
});

test("after any bit is flipped, every message is delivered intact or counted as lost", async (t) => {
  const [file, random] = [await busyFile(t), randomFrom(SEED)];
  const used = file.pages.filter(({ pageno }) => file.bytes[(pageno - 1) * PAGE_BYTES + 4] > 0 || pageno === 1);
  let harmful = 0;
  for (const _ of range(ROUNDS)) {
    // Tables that hold the messages' places get the most, since no checksum covers them.
    const name = random.pick([random.pick(used).name, random.pick(used).name, "entries", "channels", "stored"]);
    const start = (random.pick(used.filter((page) => page.name === name)).pageno - 1) * PAGE_BYTES;
    const isFiller = (at: number) => range(8).every((next) => file.bytes[at + next] === file.bytes[at]);
    const filled = range(PAGE_BYTES).filter((at) => !isFiller(start + at));
    const [at, bit, bytes] = [start + random.pick(filled), random.below(8), Buffer.from(file.bytes)];
    // These hold the data's version, and a newer one is refused.
    if (at >= 60 && at < 64) continue;
    bytes[at] ^= 1 << bit;
    const { lost } = await assertAccounted(t, file, bytes).catch((error) => {
      throw new Error(`bit ${bit} of byte ${at}, in ${name}: ${error.message}`, { cause: error });
    });
    if (lost > 0) harmful++;
  }
  assert.ok(harmful > 0);
});

test("a lost page of entries is listed by sequence, frees its groups, and its records are kept", async (t) => {
  const file = await busyFile(t);
  const head = pagesOf(file, "entries", "leaf").find((page) =>
    file.bytes.subarray((page - 1) * PAGE_BYTES, page * PAGE_BYTES).includes("g0"),
  );
  const { lost, losses, found, notes } = await assertAccounted(t, file, zeroed(file, head as number));
  const { count, sequences } = losses.find(({ channel }) => channel === "grouped") ?? assert.fail("none is listed");
  assert.deepEqual(sequences, [[1, count]]);
  assert.equal(found.get("recovered.unplaced")?.length, lost);
  assert.match(notes.join("\n"), new RegExp(`paused queue recovered.unplaced: ${lost}\n.*damaged: entries$`));
});

test("messages whose channels have lost their names are kept under new ones", async (t) => {
  const file = await busyFile(t);
  const pages = ["channels", "sqlite_autoindex_channels_1"].flatMap((name) => pagesOf(file, name, "leaf"));
  const found = await drain(t, (await repaired(t, zeroed(file, ...pages))).folder, file.clock);
  const sizesOf = (contents: typeof found) => [...contents.values()].flatMap(({ length }) => length || []).sort();
  assert.deepEqual(sizesOf(found), sizesOf(file.contents));
  assert.ok([...found.keys()].filter((name) => /^recovered\.\d+$/.test(name)).length > 5);
});

const MISLEADING: Record<string, [from: string, to: string]> = {
  "makes a kept queue temporary": ['"kept"', '"kepu"'],
  "spoils a dead letter's cause": ['"origin":', '"origin";'],
  "misnames a pattern": ["queuesplain", "queudsplain"],
};

for (const [what, [from, to]] of Object.entries(MISLEADING)) {
  test(`a flipped bit that ${what} costs no message`, async (t) => {
    const file = await busyFile(t);
    const bytes = Buffer.from(file.bytes.toString("latin1").replaceAll(from, to), "latin1");
    assert.ok(!bytes.equals(file.bytes));
    assert.equal((await assertAccounted(t, file, bytes)).lost, 0);
  });
}

const IN = (name: string) => `channel = (SELECT id FROM channels WHERE name = '${name}')`;
const CHANGED_ROWS: Record<string, [sql: string, lost: number]> = {
  "gives an entry another's record": [`entries SET record = record - 400 WHERE ${IN("grouped")} AND sequence = 99`, 2],
  "puts an entry in another queue": [`entries SET channel = channel + 1 WHERE ${IN("later")} AND sequence = 30`, 1],
  "ends a message's life": [`entries SET expires_at = expires_at - (1 << 40) WHERE ${IN("later")} AND sequence = 9`, 0],
  "blocks the first of a group": [`entries SET blocked = 1 WHERE ${IN("grouped")} AND sequence = 1`, 0],
  "sets the saved date ahead": ["clock SET date = date + (1 << 35)", 0],
  "dates a stored message before 1970": ["stored SET stored_at = stored_at - (1 << 47) WHERE sequence = 11", 0],
  "marks a queue as removed": ["channels SET removed_through = 1 WHERE name = 'plain'", 0],
};

for (const [what, [sql, expected]] of Object.entries(CHANGED_ROWS)) {
  test(`a flipped bit that ${what} costs ${expected} of the messages`, async (t) => {
    const [file, folder] = [await busyFile(t), temporaryFolder(t)];
    writeFileSync(fileIn(folder), file.bytes);
    await Sqlite.using(fileIn(folder), (sqlite) => sqlite.exec(`UPDATE ${sql}`));
    // Damage would not have kept the indexes in step.
    const bytes = readFileSync(fileIn(folder));
    for (const { name, pageno } of file.pages)
      if (/^(entries|channels)_/.test(name))
        file.bytes.copy(bytes, (pageno - 1) * PAGE_BYTES, (pageno - 1) * PAGE_BYTES, pageno * PAGE_BYTES);
    const { lost, found } = await assertAccounted(t, file, bytes);
    assert.deepEqual([lost, found.get("recovered.unplaced")?.length ?? 0], [expected, expected]);
  });
}

/** All that a start leaves of the folder's data, apart from what depends on the time. */
async function tablesIn(folder: string) {
  const database = await Database.open(folder);
  await database.recover(0).finally(() => database.close());
  return Sqlite.using(fileIn(folder), (sqlite) =>
    sqlite
      .all<{ name: string }>("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'emptied' ORDER BY 1")
      // A start counts a failure for one of the messages that were held, and a repair does not.
      .map(({ name }) => [name, sqlite.all<object>(`SELECT * FROM ${name}`).map((row) => ({ ...row, failures: 0 }))]),
  );
}

test("sound data of every version is repaired to what it was", async (t) => {
  const { bytes } = await busyFile(t);
  const packed = (version: number) => gunzipSync(readFileSync(`test/fixtures/data-v${version}.db.gz`));
  for (const source of ["test/fixtures/data-v1", "test/fixtures/data-v2", ...[3, 4, 5, 6].map(packed), bytes]) {
    const [from, to] = [temporaryFolder(t), temporaryFolder(t)];
    if (typeof source === "string") cpSync(source, from, { recursive: true });
    else writeFileSync(fileIn(from), source);
    const { losses, notes, messages } = await repairData(fileIn(from), fileIn(to), AFTER_EVERY_FIXTURE);
    assert.deepEqual([losses, notes, messages > 0], [[], [], true]);
    assert.deepEqual(await tablesIn(to), await tablesIn(from));
  }
});

test("a damaged commit in the log does not take the later ones with it, and a torn last one is left out", async (t) => {
  const folder = temporaryFolder(t);
  const { broker } = await startTestServer(t, { dataDir: folder });
  for (const text of ["<first>", "<second>", "<third>"]) await storeAll(broker, "log", [text]);
  const [bytes, log] = [readFileSync(fileIn(folder)), readFileSync(`${fileIn(folder)}-wal`)];
  for (const [text, kept, notes] of [
    ["<first>", 3, 1],
    ["<third>", 2, 0],
  ] as const) {
    const damaged = Buffer.from(log);
    damaged[log.indexOf(text)] ^= 1;
    const report = await repaired(t, bytes, damaged);
    assert.deepEqual([report.messages, report.losses, report.notes.length], [kept, [], notes]);
  }
});
