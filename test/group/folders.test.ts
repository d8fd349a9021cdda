// What becomes of each kind of folder when its server starts.
import assert from "node:assert/strict";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { startServer } from "../../runtime/node/index.ts";
import { ServerProcess } from "../faults/targets.ts";
import { commandOn } from "../soak/runtimes.ts";
import { eventually } from "../support/eventually.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { texts } from "../support/wire.ts";
import { bodiesIn, groupOn, needsPostgres, releaseWith, sendTo, sharePostgres, stompgate } from "./support.ts";

const postgres = sharePostgres();

async function singleServersFolder(t: TestContext, ...bodies: string[]) {
  const single = await new ServerProcess(t).start();
  await sendTo(single, ...bodies);
  await single.stop("SIGTERM");
  return { STOMPGATE_DATA_DIR: single.folder };
}

test("a single server's folder seeds the journal, and an empty folder is rebuilt from it", needsPostgres, async (t) => {
  const group = groupOn(t, (await postgres()).url());
  const first = await group.active(await singleServersFolder(t, "before"));
  await sendTo(first, "after");
  await first.destroy();
  const second = await group.active();
  assert.deepEqual(await bodiesIn(second), ["before", "after"]);
  assert.match(second.log, /Rebuilding the data folder from the snapshot.*"bytes":\d/);
  assert.deepEqual(second.subfolders(), []);
});

test("a folder that came too late to seed the journal is brought in as its refusal says", needsPostgres, async (t) => {
  const group = groupOn(t, (await postgres()).url());
  await (await group.active()).stop("SIGTERM");
  const refusal = await (await group.member(await singleServersFolder(t, "late"))).refusal();
  const advice = /run stompgate (restore .*) <an empty folder>/.exec(refusal)?.[1].split(" ") ?? [];
  const folder = temporaryFolder(t);
  assert.equal((await stompgate(t, [...advice, folder], group.variables)).code, 0);
  assert.deepEqual(await bodiesIn(await group.active({ STOMPGATE_DATA_DIR: folder })), ["late"]);
});

test("a folder of the first data version seeds the journal", needsPostgres, async (t) => {
  const [alone, seeding] = [temporaryFolder(t), temporaryFolder(t)];
  for (const folder of [alone, seeding]) cpSync("test/fixtures/data-v1", folder, { recursive: true });
  const group = groupOn(t, (await postgres()).url());
  await (await group.active({ STOMPGATE_DATA_DIR: seeding })).destroy();
  const expected = await (await new ServerProcess(t, undefined, { STOMPGATE_DATA_DIR: alone }).start()).queued("");
  assert.ok(expected > 0);
  assert.equal(await (await group.active()).queued(""), expected);
});

test(
  "an empty server waits for a seeding that was cut short, which goes on at the next start",
  needsPostgres,
  async (t) => {
    const group = groupOn(t, (await postgres()).url(), { STOMPGATE_LEASE_SECONDS: "1" });
    const folder = await singleServersFolder(t, "one");
    const dying = releaseWith(
      t,
      "src/embedded/journal/snapshots.ts",
      "await thread.snapshot(file);",
      'process.kill(process.pid, "SIGKILL"); $&',
    );
    await (await group.start(folder, dying)).run.exited;
    const empty = await group.start();
    const hasRunOut = `SELECT 1 FROM ${group.schema}.head, ${group.schema}.members WHERE seen_at > ends_at + interval '2 s'`;
    await eventually(async () => (await (await postgres()).sql(hasRunOut)).length > 0);
    assert.equal(await empty.status("/ready"), 503);
    const seeder = await group.active(folder);
    await empty.level();
    await seeder.destroy();
    assert.deepEqual(await bodiesIn(await empty.active()), ["one"]);
  },
);

test(
  "a folder and a journal that do not belong together are refused, and neither is changed",
  needsPostgres,
  async (t) => {
    const database = await postgres();
    const [ours, theirs, mistyped] = [0, 1, 2].map(() => groupOn(t, database.url()));
    const member = await ours.active();
    await sendTo(member, "ours");
    await member.stop("SIGTERM");
    const folder = { STOMPGATE_DATA_DIR: member.folder };
    const file = join(member.folder, "stompgate.db");
    const other = await theirs.active();

    assert.match(
      await (await mistyped.member(folder)).refusal(),
      /belongs to a group, but there is no journal in broker\//,
    );
    assert.deepEqual(await database.sql(`SELECT FROM pg_namespace WHERE nspname = '${mistyped.schema}'`), []);
    const otherData = `it holds other data than the journal in broker/${theirs.schema}`;
    assert.match(await (await theirs.member(folder)).refusal(), new RegExp(`cannot use ${file}: ${otherData}`));
    const single = await singleServersFolder(t, "single");
    assert.match(await (await theirs.member(single)).refusal(), new RegExp(otherData));
    assert.match(
      await (await ours.member({ ...folder, STOMPGATE_POSTGRES_URL: "" })).refusal(),
      /stompgate leave-group/,
    );
    await assert.rejects(startTestServer(t, { dataDir: member.folder }), /belongs to a group/);

    assert.equal(await other.queued(""), 0);
    assert.deepEqual(await bodiesIn(await new ServerProcess(t, undefined, single).start()), ["single"]);
    const left = await stompgate(t, ["leave-group"], folder);
    assert.match(left.stdout, /has left its group/);
    assert.deepEqual(await bodiesIn(await new ServerProcess(t, undefined, folder).start()), ["ours"]);
    assert.match((await stompgate(t, ["leave-group"], folder)).stderr, /another process is using/);
  },
);

const DAMAGE: Record<string, (bytes: Buffer) => Buffer> = {
  "a ruined header": (bytes) => bytes.fill(7, 0, 100),
  "a file that is cut short": (bytes) => bytes.subarray(0, 100),
  "a changed message": (bytes) => Buffer.from(bytes.toString("latin1").replaceAll("precious", "ruinedXX"), "latin1"),
};

for (const [name, damage] of Object.entries(DAMAGE)) {
  test(`a folder with ${name} is rebuilt, and no message is given up`, needsPostgres, async (t) => {
    const member = await groupOn(t, (await postgres()).url()).active();
    await sendTo(member, "precious", "second");
    await member.stop("SIGTERM");
    const file = join(member.folder, "stompgate.db");
    writeFileSync(file, damage(readFileSync(file)));
    member.spawn();
    (await (await member.active()).connect()).write("SUBSCRIBE", { id: 0, destination: "/queue/q", ack: "client" });
    await member.run.printed(/Rebuilt the data folder[\s\S]*Stompgate is ready/);
    await member.stop("SIGTERM");
    member.spawn();
    const client = await (await member.active()).connect();
    await client.subscribe("/queue/q");
    assert.deepEqual(texts(await client.messages(2)), ["precious", "second"]);
    assert.deepEqual((await member.group()).set_aside, member.subfolders());
    assert.equal(member.subfolders().length, 1);
  });
}

test("a damaged folder does not seed a journal", needsPostgres, async (t) => {
  const folder = await singleServersFolder(t, "precious");
  const file = join(folder.STOMPGATE_DATA_DIR, "stompgate.db");
  writeFileSync(file, DAMAGE["a changed message"](readFileSync(file)));
  assert.match(
    await (await groupOn(t, (await postgres()).url()).member(folder)).refusal(),
    /damaged.*stompgate repair/,
  );
});

test(
  "the journal stays small however much passes, and a folder that it has left behind is rebuilt",
  needsPostgres,
  async (t) => {
    const database = await postgres();
    const group = groupOn(t, database.url(), { STOMPGATE_LEASE_SECONDS: "10" });
    const [first, second, absent] = [await group.active(), await group.standby(), await group.standby()];
    await absent.stop("SIGTERM");
    await sendTo(first, "stays");
    const client = await first.connect();
    await client.subscribe("/queue/passing");
    const size = `SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = '${group.schema}'::regnamespace`;
    const body = crypto.getRandomValues(new Uint8Array(1 << 20));
    for (let count = 0; count < 400; count++) {
      await client.send("/queue/passing", body);
      await client.message();
      if (count % 10 === 0) assert.ok(Number((await database.sql(size))[0].sum) < 256 << 20, `after ${count} MiB`);
    }
    await second.level();
    absent.spawn();
    await absent.level();
    assert.match(absent.log, /Rebuilt/);
    await Promise.all([second.destroy(), first.stop("SIGTERM")]);
    assert.deepEqual(await bodiesIn(await absent.active()), ["stays"]);
    assert.deepEqual((await absent.group()).set_aside, []);
  },
);

test("settings that cannot make a group are refused by name", needsPostgres, async (t) => {
  const url = (await postgres()).url();
  const refusals: [Record<string, string>, RegExp][] = [
    [{ STOMPGATE_POSTGRES_URL: url.replace("s3cret", "s3cretX") }, /password authentication failed/],
    [{ STOMPGATE_POSTGRES_URL: url.replace("/broker", "/nothing") }, /"nothing"/],
    [{ STOMPGATE_POSTGRES_URL: decodeURIComponent(url) }, /percent-encoded/],
    [{ STOMPGATE_POSTGRES_URL: "postgres://gate:/s3cret@127.0.0.1:1/broker" }, /percent-encoded/],
    [{ STOMPGATE_POSTGRES_URL: "postgres://gate:42?s3cret@127.0.0.1:1/broker" }, /percent-encoded/],
    [{ STOMPGATE_POSTGRES_URL: `${url}?sslmod=require` }, /no parameters but a valid sslmode/],
    [{ STOMPGATE_POSTGRES_URL: `${url}?sslmode=required` }, /no parameters but a valid sslmode/],
    [{ STOMPGATE_POSTGRES_URL: "host=db password=s3cret" }, /must be a URL such as/],
    [{ STOMPGATE_POSTGRES_SCHEMA: "pg_ours" }, /pg_ours/],
    [{ STOMPGATE_POSTGRES_SCHEMA: "public" }, /permission denied for schema public/],
    [{ STOMPGATE_POSTGRES_SCHEMA: 'a"; DROP' }, /STOMPGATE_POSTGRES_SCHEMA/],
    [{ STOMPGATE_DATA_DIR: ":memory:" }, /needs the embedded broker and a data folder/],
    [{ KUBEMQ_ADDRESS: "127.0.0.1:1" }, /needs the embedded broker/],
  ];
  for (const [variables, cause] of refusals) {
    const refusal = await (await groupOn(t, url).member(variables)).refusal();
    assert.match(refusal, cause);
    assert.doesNotMatch(refusal, /s3cret/);
  }
  await assert.rejects(startServer({ postgresUrl: url }), /for the stompgate command/);
});

test("Node 20 has no SQLite sessions, and names runtimes that have", {
  ...needsPostgres,
  skip: !/^v20\./.test(Bun.spawnSync(["node", "-v"]).stdout.toString()),
}, async (t) => {
  const member = await groupOn(t, "postgres://127.0.0.1:1/none").member({}, commandOn(t, "node"));
  assert.match(
    await member.refusal(),
    /sessions, which this runtime lacks: use the stompgate binary, Bun, Deno, or Node 22/,
  );
});
