// A large message goes to the disk in pieces, and is still stored whole or not at all.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { purge } from "../../src/broker/management/channel-manager.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { assertSound } from "../support/database.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { assertNothingComes, individual, queuesFileOf } from "../support/queues.ts";
import { cleanUp, sendsTakenUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { FaultyDisk, FULL } from "./faulty-disk.ts";
import { MIB } from "./support.ts";

const LARGE = randomBytes(9 * MIB);
const sized = { "content-length": LARGE.length };

async function start(t: TestContext, folder = temporaryFolder(t)) {
  const [disk, clock] = [await FaultyDisk.open(folder), new FakeClock()];
  const queuesFile = queuesFileOf(t, [{ queue: "small", maxBytes: MIB }]);
  const server = await startTestServer(t, { queuesFile, heartbeatMs: 0 }, { storage: disk, clock });
  cleanUp(t, () => disk.heal());
  return {
    disk,
    clock,
    server,
    folder,
    client: await server.connect(),
    /** Resolves as the second piece goes to the disk, just after calling `fault`. */
    atSecondPiece: (fault: () => void) =>
      new Promise<void>((resolve) => {
        let pieces = 0;
        disk.tamper = (batch) => {
          if (batch.tasks.some(({ kind }) => kind === "piece") && ++pieces === 2) resolve(fault());
          return batch;
        };
      }),
    async assertNoPiecesLeft() {
      await server.close();
      const sqlite = await Sqlite.open(join(folder, "stompgate.db"));
      cleanUp(t, () => sqlite.close());
      assertSound(sqlite);
      assert.equal(sqlite.number("SELECT count(*) FROM pieces"), 0);
    },
  };
}

for (const destination of ["/queue/q", "/topic-store/s"]) {
  test(`others' receipts pass a large message for ${destination}, which keeps its place in its channel`, async (t) => {
    const { disk, server, folder, client, atSecondPiece } = await start(t);
    const [bystander, follower] = [await server.connect(), await server.connect()];
    const halfWay = atSecondPiece(() => (disk.holding = true));
    await client.send(destination, "before");
    const large = client.send(destination, LARGE, { own: "header" });
    await halfWay;
    const receipts = [bystander.send("/queue/other"), follower.send(destination, "after")];
    await eventually(() => sendsTakenUp(server) === 4);
    disk.release();
    await eventually(() => disk.commitsOfMessages === 2);
    disk.release();
    assert.equal(await Promise.race([large.then(() => "large"), receipts[0].then(() => "bystander")]), "bystander");
    disk.heal();
    await Promise.all([large, ...receipts]);
    await disk.close();

    const { client: reader } = await start(t, folder);
    await reader.subscribe(destination, destination === "/queue/q" ? {} : { "start-from": "first" });
    const [before, whole, after] = await reader.messages(3);
    assert.deepEqual([before.text, whole.headers.own, after.text], ["before", "header", "after"]);
    assert.ok(whole.body.equals(LARGE));
  });
}

test("a crash between its pieces leaves nothing of it", async (t) => {
  const { disk, folder, client, atSecondPiece } = await start(t);
  const halfWay = atSecondPiece(() => (disk.holding = true));
  client.write("SEND", { destination: "/queue/q", receipt: "r", ...sized }, LARGE);
  await halfWay;
  await disk.close();
  await client.error("broker unavailable");
  const next = await start(t, folder);
  await next.client.subscribe("/queue/q");
  await assertNothingComes(next.client);
  await next.assertNoPiecesLeft();
});

test("a disk that fills between its pieces refuses it, and gets the room back", async (t) => {
  const { disk, clock, server, client, atSecondPiece, assertNoPiecesLeft } = await start(t);
  void atSecondPiece(() => queueMicrotask(() => (disk.failure = FULL)));
  client.write("SEND", { destination: "/queue/q", receipt: "r", ...sized }, LARGE);
  await client.error("broker unavailable");
  disk.heal();
  await eventually(() => clock.advance(1000) ?? server.broker.available);
  await assertNoPiecesLeft();
});

test("its pieces go when it is refused, repeated, acknowledged, purged or past its time", async (t) => {
  const { clock, server, client, assertNoPiecesLeft } = await start(t);
  const refused = await server.connect();
  refused.write("SEND", { destination: "/queue/small", receipt: "r", ...sized }, LARGE);
  await refused.error("queue full");

  for (const _ of [1, 2]) await client.send("/queue/q", LARGE, { "stompgate-dedup-id": "once" });
  await client.subscribe("/queue/q", individual);
  await client.nack(await client.message(), { requeue: "false" });
  await client.subscribe("/queue/dlq/q", { ...individual, id: "dead" });
  const dead = await client.message();
  assert.ok(dead.body.equals(LARGE));
  await client.ack(dead);

  for (const destination of ["/queue/purged", "/topic-store/purged", "/topic-store/aged"])
    await client.send(destination, LARGE);
  for (const pattern of ["queues", "store"] as const)
    assert.equal(await purge(server.broker.channels, pattern, "purged"), 1);
  clock.advance(8 * 24 * 3_600_000);
  await assertNothingComes(client);
  await assertNoPiecesLeft();
});
