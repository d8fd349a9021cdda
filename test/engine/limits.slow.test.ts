import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { NO_TAGS } from "../../src/broker/tags.ts";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { enqueue } from "../broker/support.ts";
import { serverWith } from "../support/queues.ts";
import { type TestServer, temporaryFolder } from "../support/server.ts";
import { numbers } from "../support/wire.ts";

test("more ids than memory holds are all remembered, and leave the disk after their window", async (t) => {
  const dataDir = temporaryFolder(t);
  const sendIds = ({ broker }: TestServer, step: number) =>
    Promise.all(
      numbers(70_000 / step).map((number) =>
        enqueue(
          broker,
          { channel: "q", metadata: "", tags: NO_TAGS, body: new Uint8Array() },
          { dedupId: `${Number(number) * step}` },
        ),
      ),
    );
  const first = await serverWith(t, {}, { dataDir });
  await sendIds(first.server, 1);
  await sendIds(first.server, 35);
  await first.server.close();
  const { server, clock } = await serverWith(t, {}, { dataDir }, first.clock);
  await sendIds(server, 14);
  assert.equal((await server.broker.channels.totals()).queued, 70_000);
  await server.close();

  clock.advance(600_000);
  const later = await serverWith(t, {}, { dataDir }, clock);
  // The sweep takes a slice in each commit.
  for (const _ of numbers(140)) await later.client.send("/queue/barrier");
  await later.server.close();
  const sqlite = await Sqlite.open(join(dataDir, "stompgate.db"));
  assert.equal(sqlite.number("SELECT (SELECT count(*) FROM dedup_ids) + (SELECT count(*) FROM dedup_log)"), 0);
  sqlite.close();
});
