// Upgrades, backups and restores of a whole group.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import { ServerProcess } from "../faults/targets.ts";
import { temporaryFolder } from "../support/server.ts";
import { texts } from "../support/wire.ts";
import { bodiesIn, groupOn, needsPostgres, releaseWith, sendTo, sharePostgres, stompgate } from "./support.ts";

const postgres = sharePostgres();

test("a group is upgraded to a new data version one server at a time", needsPostgres, async (t) => {
  // The migration outlasts the lease, which must not pass to the older server meanwhile.
  const slowly =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1.2e7) SELECT count(*) FROM n";
  const migration = `ALTER TABLE entries ADD COLUMN novelty INTEGER; CREATE TABLE novel (id INTEGER PRIMARY KEY); INSERT INTO novel ${slowly}`;
  const newer = releaseWith(t, "src/embedded/storage/file/schema.ts", /^\];$/m, `"${migration}"];`);
  const group = groupOn(t, (await postgres()).url());
  const [first, old] = [await group.active(), await group.standby()];
  await sendTo(first, "one");
  const upgraded = [await group.standby({}, newer), await group.standby({}, newer)];
  await sendTo(first, "two");
  old.run.child.kill("SIGSTOP");
  await first.stop("SIGTERM");
  const next = await Promise.any(
    upgraded.map((each) => each.run.printed(/Upgrading the group's data/).then(() => each)),
  );
  old.run.child.kill("SIGCONT");
  await sendTo(await next.active(), "three");

  const why = /a newer release has upgraded the group .*data version \d+.*, so upgrade Stompgate/;
  assert.equal(await old.run.exited, 1);
  assert.match(old.run.output.stderr, why);
  assert.match(await first.refusal(), why);
  const last = await group.standby({ STOMPGATE_DATA_DIR: old.folder }, newer);
  const other = await (upgraded.find((each) => each !== next) ?? next).level();
  assert.deepEqual([...last.subfolders(), ...other.subfolders()], []);
  await Promise.all([other.destroy(), next.destroy()]);
  assert.deepEqual(await bodiesIn(await last.active()), ["one", "two", "three"]);
});

// The snapshot has "in the snapshot" and "acknowledged", and the rest is in patchsets.
test("a journal of format 1 opens whole", needsPostgres, async (t) => {
  const database = await postgres();
  await database.sql(`SET ROLE gate; ${gunzipSync(readFileSync("test/fixtures/journal-1.sql.gz"))}`);
  const member = await groupOn(t, database.url(), { STOMPGATE_POSTGRES_SCHEMA: "stompgate" }).active();
  const client = await member.connect();
  await client.subscribe("/queue/q");
  assert.deepEqual(texts(await client.messages(3)), ["in the snapshot", "in a patchset", "large".repeat(500_000)]);
  await member.stop("SIGTERM");
  await database.sql("UPDATE stompgate.head SET format = 2");
  assert.match(await member.refusal(), /journal format 2.*upgrade Stompgate/);
});

test(
  "a group's backup serves alone, begins a new group, and takes the place of a group's data",
  needsPostgres,
  async (t) => {
    const group = groupOn(t, (await postgres()).url());
    const [first, second] = [await group.active(), await group.standby()];
    const backup = join(temporaryFolder(t), "saved.db");
    const restore = (variables: object, ...flags: string[]) =>
      stompgate(t, ["restore", backup, ...flags], { ...variables });
    await sendTo(first, "saved");
    assert.match((await stompgate(t, ["backup", backup, "--admin-url", second.admin])).stderr, /is a standby/);
    assert.equal((await stompgate(t, ["backup", backup, "--admin-url", first.admin])).code, 0);
    await sendTo(first, "later");

    const alone = { STOMPGATE_DATA_DIR: temporaryFolder(t) };
    await restore(alone);
    assert.deepEqual(await bodiesIn(await new ServerProcess(t, undefined, alone).start()), ["saved"]);
    const fresh = groupOn(t, (await postgres()).url());
    assert.match(
      (await restore({ ...fresh.variables, STOMPGATE_DATA_DIR: temporaryFolder(t) })).stdout,
      /and its group/,
    );
    assert.deepEqual(await bodiesIn(await fresh.active()), ["saved"]);

    const restored = { STOMPGATE_DATA_DIR: temporaryFolder(t) };
    assert.match((await restore({ ...group.variables, ...restored })).stderr, /has data; add --replace/);
    assert.match(
      (await restore({ ...group.variables, ...restored }, "--replace")).stderr,
      /stop all its servers first/,
    );
    assert.deepEqual(await bodiesIn(first), ["saved", "later"]);
    await (await second.level()).stop("SIGTERM");
    await first.stop("SIGTERM");
    assert.equal((await restore({ ...group.variables, ...restored }, "--replace")).code, 0);
    second.spawn();
    await sendTo(await second.active(), "after");
    assert.equal(second.subfolders().length, 1, "what the backup lacks is set aside");
    const third = await group.standby(restored);
    await second.destroy();
    assert.deepEqual(await bodiesIn(await third.active()), ["saved", "after"]);
    assert.doesNotMatch(third.log, /Rebuil/);
  },
);
