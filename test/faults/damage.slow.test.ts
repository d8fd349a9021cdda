import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { Database } from "../../src/embedded/storage/database.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { range } from "./support.ts";
import { ServerProcess } from "./targets.ts";

const PAGE_BYTES = 4096;
const bodyOf = (index: number) => `<message ${index}>`.padEnd(200, ".");

/** In this thread, since starting one for each case would take most of the time. */
async function startOn(t: TestContext, folder: string, log: string[] = []) {
  const options = { storage: await Database.open(folder), writeLog: (line: string) => void log.push(line) };
  return startTestServer(t, { logLevel: "error" }, options);
}

/** A cleanly closed data folder with 200 messages in one queue and one in another. */
async function dataFolder(t: TestContext) {
  const folder = temporaryFolder(t);
  const server = await startOn(t, folder);
  const client = await server.connect();
  await client.send("/queue/other", "unharmed");
  for (const index of range(200)) client.write("SEND", { destination: "/queue/q" }, bodyOf(index));
  await client.sync();
  await server.close();
  const file = join(folder, "stompgate.db");
  return { folder, file, bytes: readFileSync(file) };
}

const DAMAGE: Record<string, (bytes: Buffer) => Buffer> = {
  "a ruined header": (bytes) => bytes.fill(7, 0, 100),
  "a ruined first page": (bytes) => bytes.fill(7, 100, PAGE_BYTES),
  "nothing but zeros": (bytes) => bytes.fill(0),
  "half of its length": (bytes) => bytes.subarray(0, bytes.length / 2),
  "one byte": (bytes) => bytes.subarray(0, 1),
  "no bytes": (bytes) => bytes.subarray(0, 0),
};

for (const [what, damage] of Object.entries(DAMAGE)) {
  test(`a database with ${what} is refused by name and left as it is`, async (t) => {
    const { folder, file, bytes } = await dataFolder(t);
    const damaged = damage(bytes);
    writeFileSync(file, damaged);
    await assert.rejects(startOn(t, folder), ({ message }: Error) => message.includes(`${file}: it is damaged`));
    assert.ok(readFileSync(file).equals(damaged));
  });
}

test("a server that finds a log without its database names the file, keeps the log and exits", async (t) => {
  const { folder, file } = await dataFolder(t);
  rmSync(file);
  writeFileSync(`${file}-wal`, "the last commits");
  const server = new ServerProcess(t, undefined, { STOMPGATE_DATA_DIR: folder });
  server.spawn();
  assert.notEqual(await server.run.exited, 0);
  assert.ok(server.run.output.stderr.includes(`${file}: it is damaged`), server.run.output.stderr);
  assert.equal(readFileSync(`${file}-wal`, "utf8"), "the last commits");
});

const DAMAGE_WITHIN: Record<string, (bytes: Buffer, at: number) => unknown> = {
  "one changed bit in a body": (bytes, at) => bytes.writeUInt8(bytes[at + 20] ^ 1, at + 20),
  // SQLite's cell in the index of ready entries for channel 2, priority 4 and sequence 101.
  "an index that repeats a number": (bytes) =>
    bytes.writeUInt8(100, bytes.indexOf(Buffer.of(7, 1, 8, 1, 8, 1, 8, 2, 4, 101)) + 9),
  "a page of zeros": (bytes, at) => bytes.fill(0, at - (at % PAGE_BYTES), at - (at % PAGE_BYTES) + PAGE_BYTES),
};

for (const [what, damage] of Object.entries(DAMAGE_WITHIN)) {
  test(`${what} is reported by name, is neither delivered nor skipped, and stops no other queue`, async (t) => {
    const { folder, file, bytes } = await dataFolder(t);
    damage(bytes, bytes.indexOf(bodyOf(150)));
    writeFileSync(file, bytes);
    const log: string[] = [];
    const server = await startOn(t, folder, log);
    const consumer = await server.connect();
    consumer.write("SUBSCRIBE", { id: 0, destination: "/queue/q", ack: "client-individual" });
    let next = await consumer.next();
    for (let index = 0; next.command === "MESSAGE"; next = await consumer.next()) {
      assert.ok(index < 150 && next.text === bodyOf(index++), next.text);
      consumer.write("ACK", { id: next.headers.ack });
    }
    assert.match(`${next.headers.message}: ${next.text}`, /^broker unavailable: .*damaged/);
    assert.ok(
      log.some((line) => line.includes(file) && line.includes("damaged")),
      log.join("\n"),
    );

    const other = await server.connect();
    await other.subscribe("/queue/other", { ack: "client" });
    await other.ack(await other.message());
    await other.send("/queue/other", "more");
    assert.equal((await other.message()).text, "more");
  });
}
