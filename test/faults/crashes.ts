// Each of these runs briefly in the quick tests and at length in the soak.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { enqueue, storeEvent } from "../broker/support.ts";
import { assertSound } from "../support/database.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { queuesFileOf } from "../support/queues.ts";
import { cleanUp, startTestServer } from "../support/server.ts";
import { Ledger } from "./ledger.ts";
import { randomFrom, range, SEED } from "./support.ts";
import { ServerProcess, startWorkload } from "./targets.ts";

/** Stops the server, and has SQLite and the channels' own counts vouch for the file. */
export async function assertDatabaseSound(server: ServerProcess) {
  assert.equal(await server.stop("SIGTERM"), 0, server.run.output.stderr);
  const sqlite = await Sqlite.open(`${server.folder}/stompgate.db`);
  try {
    assertSound(sqlite);
  } finally {
    sqlite.close();
  }
}

/** Every fourth kill, the first among them, comes at a random moment of start-up. */
export async function killRepeatedly(t: TestContext, command: string[], kills: number) {
  const random = randomFrom(SEED);
  const rules = [
    { queue: "*.0", maxDeliveries: 3, retryDelayMs: 5 },
    { queue: "*.1", maxLength: 200, onOverflow: "dead-letter" },
  ];
  const server = new ServerProcess(t, command, { STOMPGATE_QUEUES_FILE: queuesFileOf(t, rules) });
  const workload = startWorkload(t, server, { pauseMs: 10, rudeness: 0.01, features: true });
  let startUpMs = 300;
  const start = async () => {
    const startedAt = performance.now();
    await server.start();
    startUpMs = performance.now() - startedAt;
  };
  for (const kill of range(kills)) {
    if (kill % 4 === 0) {
      server.spawn();
      // The data folder is opened in the second half.
      await sleep((startUpMs * (50 + random.below(50))) / 100);
    } else {
      await start();
      if (kill % 4 !== 2) await workload.progress();
      await sleep(random.below(150));
    }
    assert.equal(server.run.child.exitCode, null, server.run.output.stderr);
    await server.stop("SIGKILL");
  }
  await start();
  const checker = await workload.drain();
  checker.assertClean();
  assert.deepEqual([...workload.errors], []);
  await assertDatabaseSound(server);
  return checker;
}

export async function killAmidTransactions(t: TestContext, command: string[], kills: number) {
  const random = randomFrom(SEED);
  const env = { STOMPGATE_PROFILE: "activemq" };
  const server = await new ServerProcess(t, command, env).start();
  const ledger = new Ledger(server);
  cleanUp(t, () => ledger.stop());
  await ledger.start();
  for (const kill of range(kills)) {
    if (kill % 4 !== 3) await ledger.progress();
    await sleep(random.below(150));
    assert.equal(server.run.child.exitCode, null, server.run.output.stderr);
    await server.stop("SIGKILL");
    await server.start();
    await ledger.assertSinksLevel();
  }
  const counts = await ledger.drain();
  await assertDatabaseSound(server);
  return counts;
}

export async function stopRepeatedly(t: TestContext, command: string[], stops: number) {
  const server = await new ServerProcess(t, command).start();
  const workload = startWorkload(t, server);
  for (const _ of range(stops)) {
    await workload.progress(200);
    assert.equal(await server.stop("SIGTERM"), 0, server.run.output.stderr);
    await server.start();
  }
  const checker = await workload.drain();
  checker.assertClean();
  assert.deepEqual([...workload.errors.keys()], ["server shutting down"]);
  return checker;
}

/** Starts with `count` stored messages that are past their time, and kills the server until it has dropped them all. */
export async function killDuringRetention(t: TestContext, command: string[], count: number) {
  const random = randomFrom(SEED);
  const server = new ServerProcess(t, command, { STOMPGATE_STORE_RETENTION_HOURS: "1" });
  const past = await startTestServer(t, { dataDir: server.folder }, { clock: new FakeClock(Date.now() - 7_200_000) });
  const message = { channel: "old", metadata: "", tags: NO_TAGS, body: new Uint8Array(10) };
  for (const _ of range(count / 10_000)) await Promise.all(range(10_000).map(() => storeEvent(past.broker, message)));
  await enqueue(past.broker, message);
  await past.close();
  // A stop of two hours is nothing beside the default retention. Beside one hour, it would make retention wait.
  await (await startTestServer(t, { dataDir: server.folder })).close();

  const workload = startWorkload(t, server, { pauseMs: 10 });
  let kills = 0;
  for (; ; kills++) {
    await server.start();
    await sleep(random.below(200));
    const oldest = await (await fetch(`${server.admin}/api/channels/store/old/messages?limit=1`)).text();
    if (JSON.parse(oldest).data.messages.length === 0) break;
    assert.ok(kills < 1000, "retention gets nowhere");
    await server.stop("SIGKILL");
  }
  await workload.progress();
  const checker = await workload.drain();
  checker.assertClean();
  assert.equal(await server.queued("old"), 1, "a queue message never ages out");
  const client = await server.connect();
  await client.subscribe("/topic-store/old", { "start-from": "first" });
  await client.send("/topic-store/old", "new");
  assert.equal((await client.message()).headers["kubemq-sequence"], String(count + 1));
  await assertDatabaseSound(server);
  return { kills, checker };
}
