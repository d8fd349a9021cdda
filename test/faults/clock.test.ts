// The system's date is set wrong, and put right again.
import assert from "node:assert/strict";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import type { SettingsInput } from "../../src/server/settings.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes } from "../support/queues.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";
import { texts } from "../support/wire.ts";
import { FaultyDisk } from "./faulty-disk.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const LOG = "/topic-store/log";

async function start(t: TestContext, clock: FakeClock, dataDir = ":memory:", settings: SettingsInput = {}) {
  const warnings: Record<string, string>[] = [];
  const server = await startTestServer(
    t,
    { logLevel: "warn", heartbeatMs: 0, foreignHeaders: true, ...settings },
    { clock, storage: await FaultyDisk.open(dataDir), writeLog: (line) => warnings.push(JSON.parse(line)) },
  );
  const client = await server.connect();
  const page = { after: 0, limit: 99, maxBytes: 999 };
  return {
    server,
    client,
    warnings,
    /** Time passes, and the upkeep that fell due is done. */
    async pass(ms: number) {
      await assertNothingComes(client);
      clock.advance(ms);
      await assertNothingComes(client);
    },
    stored: async () =>
      (await server.broker.channels.browse("store", "log", page)).map(({ body }) => Buffer.from(body).toString()),
    /** Each message since that many seconds ago, with its age. */
    async replay(seconds: number) {
      const reader = await server.connect();
      await reader.subscribe(LOG, { "start-from": "time-delta", "start-value": seconds });
      await assertNothingComes(client);
      await reader.sync();
      return reader.frames.map(({ text, headers }) => [text, clock.now() - Number(headers["kubemq-timestamp"])]);
    },
  };
}

for (const restarts of [false, true]) {
  test(`once a date that ran ahead is put right${restarts ? " during a stop" : ""}, times are true again`, async (t) => {
    const [clock, folder] = [new FakeClock(), temporaryFolder(t)];
    let run = await start(t, clock, folder);
    await run.client.send(LOG, "before");
    clock.jump(3 * DAY);
    await run.client.send(LOG, "ahead");
    await run.pass(0);
    if (restarts) await run.server.close();
    clock.jump(-3 * DAY);
    if (restarts) run = await start(t, clock, folder);
    await run.client.send(LOG, "old");
    await run.client.send("/queue/q", "waiting");
    await run.pass(HOUR);
    await run.client.send(LOG, "new");
    assert.deepEqual(await run.replay(60), [["new", 0]]);
    assert.deepEqual(await run.stored(), ["before", "ahead", "old", "new"]);
    const { channels } = await run.server.broker.channels.list({ name: "q", offset: 0, limit: 1 });
    assert.equal(channels[0].oldestTimestamp, clock.now() - HOUR);
    assert.deepEqual(run.warnings.at(-1)?.message, "The clock has jumped back");
    assert.equal(run.warnings.at(-1)?.seconds, String((3 * DAY) / 1000));
  });
}

test("a folder that an earlier release left with dates a year ahead recovers, retention too", async (t) => {
  const [clock, folder] = [new FakeClock(), temporaryFolder(t)];
  const earlier = await start(t, new FakeClock(clock.now() + 365 * DAY), folder);
  await earlier.client.send(LOG, "ahead");
  await earlier.client.send("/queue/q", "lives a day", { expiration: DAY });
  await earlier.client.send("/queue/q", "due tomorrow", { "x-delay": DAY });
  await earlier.server.close();
  const sqlite = await Sqlite.open(join(folder, "stompgate.db"));
  // Those two were sent once the clock was right again.
  sqlite.run("UPDATE entries SET visible_at = visible_at - ?1, expires_at = expires_at - ?1", 365 * DAY);
  sqlite.exec("DELETE FROM clock");
  sqlite.close();

  const { client, pass, replay, stored } = await start(t, clock, folder, { storeRetentionHours: 2 });
  await client.send(LOG, "old");
  await pass(HOUR);
  await client.send(LOG, "new");
  assert.deepEqual(await replay(60), [["new", 0]]);
  await pass(HOUR + 2 * MINUTE);
  assert.deepEqual(await stored(), ["new"]);
  await client.subscribe("/queue/q");
  assert.equal((await client.message()).text, "lives a day");
  await assertNothingComes(client);
});

test("a message that was dated ahead does not turn young when its date arrives", async (t) => {
  const clock = new FakeClock();
  const { client, pass, replay, stored } = await start(t, clock);
  clock.jump(3 * DAY);
  await client.send(LOG, "ahead");
  clock.jump(-3 * DAY);
  await client.send(LOG, "old");
  await pass(3 * DAY + MINUTE);
  await client.send(LOG, "new");
  assert.deepEqual(await replay(3600), [["new", 0]]);
  await pass(4 * DAY + MINUTE);
  assert.deepEqual(await stored(), ["new"]);
});

for (const mendedInStop of [false, true]) {
  test(`a slow clock that is mended${mendedInStop ? " during a stop" : ""} ages nothing`, async (t) => {
    const [clock, folder] = [new FakeClock(), temporaryFolder(t)];
    let run = await start(t, clock, folder);
    await run.client.send(LOG, "kept");
    await run.client.send("/queue/q", "lives three days", { expiration: 3 * DAY });
    await run.client.send("/queue/q", "due in three days", { "x-delay": 3 * DAY });
    await run.server.close();
    clock.jump(-400 * DAY);
    run = await start(t, clock, folder);
    await run.client.send(LOG, "dated long ago");
    await run.pass(MINUTE);
    if (mendedInStop) await run.server.close();
    clock.jump(400 * DAY);
    if (mendedInStop) run = await start(t, clock, folder);
    await run.pass(2 * DAY);
    assert.deepEqual(await run.stored(), ["kept", "dated long ago"]);
    await run.client.subscribe("/queue/q");
    assert.equal((await run.client.message()).text, "lives three days");
    await run.pass(DAY - 2 * MINUTE);
    clock.advance(MINUTE);
    assert.equal((await run.client.message()).text, "due in three days");
  });
}

for (const when of ["while it runs", "during a stop"]) {
  async function leapAhead(t: TestContext) {
    const [clock, folder] = [new FakeClock(), temporaryFolder(t)];
    let run = await start(t, clock, folder);
    await run.client.send(LOG, "kept");
    if (when === "during a stop") await run.server.close();
    clock.jump(8 * DAY);
    if (when === "during a stop") run = await start(t, clock, folder);
    await run.pass(2 * MINUTE);
    return { ...run, clock, folder };
  }

  test(`a leap past the retention ${when} is logged, and deletes nothing for a day, restarts or not`, async (t) => {
    const { server, warnings, clock, folder } = await leapAhead(t);
    assert.equal(warnings.length, 1);
    assert.match(warnings[0].message, /^The clock has jumped ahead/);
    assert.equal(warnings[0].retention_waits_seconds, String(DAY / 1000));
    await server.close();
    // Long enough to be doubted itself.
    clock.advance(17 * HOUR);
    const { pass, stored } = await start(t, clock, folder);
    await pass(6 * HOUR);
    assert.deepEqual(await stored(), ["kept"]);
    await pass(12 * HOUR);
    assert.deepEqual(await stored(), []);
  });

  test(`after a leap ${when} is mended, messages have their whole retention`, async (t) => {
    const { clock, pass, stored } = await leapAhead(t);
    clock.jump(-8 * DAY);
    await pass(7 * DAY - HOUR);
    assert.deepEqual(await stored(), ["kept"]);
    await pass(HOUR);
    assert.deepEqual(await stored(), []);
  });
}

for (const jump of [2 * MINUTE, -2 * MINUTE, 400 * DAY, -400 * DAY]) {
  test(`a jump of ${jump / MINUTE} minutes changes no delay, life or de-duplication window`, async (t) => {
    const clock = new FakeClock();
    const { server, client, pass } = await start(t, clock);
    await client.subscribe("/queue/later");
    await client.send("/queue/later", "sent before", { "x-delay": 500 });
    await client.send("/queue/q", "short life", { expiration: 400 });
    await client.send("/queue/q", "long life", { expiration: 30_000, "stompgate-dedup-id": "once" });
    clock.jump(jump);
    await client.send("/queue/later", "sent after", { "x-delay": 500 });
    await client.send("/queue/later", "by date", { AMQ_SCHEDULED_TIME: clock.now() + 500 });
    await pass(490);
    clock.advance(10);
    assert.deepEqual(texts(await client.messages(3)), ["sent before", "sent after", "by date"]);
    await client.send("/queue/q", "repeat", { "stompgate-dedup-id": "once" });
    await client.subscribe("/queue/q", { id: "q" });
    assert.equal((await client.message()).text, "long life");
    await assertNothingComes(client);
    await eventually(() => server.broker.counters.expired === 1);
  });
}

test("a delay counts the time of a stop, and not a jump before it", async (t) => {
  const [clock, folder] = [new FakeClock(), temporaryFolder(t)];
  const first = await start(t, clock, folder);
  await first.client.send("/queue/later", "due", { "x-delay": HOUR });
  clock.jump(DAY);
  await first.pass(10 * MINUTE);
  await first.server.close();
  clock.advance(40 * MINUTE);
  const { client, pass } = await start(t, clock, folder);
  await client.subscribe("/queue/later");
  await pass(9 * MINUTE);
  clock.advance(MINUTE);
  assert.equal((await client.message()).text, "due");
});

test("a store channel that retention has emptied leaves the lists, and keeps its sequence", async (t) => {
  const [clock, folder] = [new FakeClock(), temporaryFolder(t)];
  const first = await start(t, clock, folder, { storeRetentionHours: 1 });
  for (const text of ["1", "2"]) await first.client.send(LOG, text);
  await first.pass(HOUR + 2 * MINUTE);
  await first.server.close();
  const { server, client } = await start(t, clock, folder);
  assert.equal((await server.broker.channels.list({ pattern: "store", offset: 0, limit: 9 })).total, 0);
  await client.subscribe(LOG, { "start-from": "sequence", "start-value": 3 });
  await client.send(LOG, "3");
  assert.equal((await client.message()).headers["kubemq-sequence"], "3");
  assert.deepEqual(server.monitor.warnings.list(), []);
});
