import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import type { Broker } from "../../src/broker/broker.ts";
import { countComparer } from "../../src/embedded/storage/damage/counts.ts";
import type { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import { PENDING_ENTRIES, PendingEntries } from "../../src/embedded/storage/queue/pending.ts";
import { eventually } from "./eventually.ts";
import type { FakeClock } from "./fake-clock.ts";

const FAULTS = {
  "a channel's counts are off": `SELECT name FROM channels WHERE (depth, bytes, delayed, delayed_bytes) != (
    SELECT total(NOT later), total(size * NOT later), total(later), total(size * later) FROM (
      SELECT size, delayed AS later FROM entries WHERE channel = channels.id
      UNION ALL SELECT size, 0 FROM unwritten WHERE channel = channels.id
      UNION ALL SELECT size, 0 FROM stored WHERE channel = channels.id))`,
  "a record has no entry":
    "SELECT id FROM records EXCEPT SELECT record FROM entries EXCEPT SELECT record FROM unwritten",
  "an event is pending for no queue": "SELECT record FROM pending EXCEPT SELECT record FROM unwritten",
  "an entry has no record": "SELECT record FROM entries UNION SELECT record FROM pending EXCEPT SELECT id FROM records",
  "an entry has no channel": "SELECT channel FROM entries EXCEPT SELECT id FROM channels",
  "a large record has no message": `SELECT owner FROM large_records WHERE owner IS NOT NULL
    EXCEPT SELECT id FROM records WHERE length(record) = 0 EXCEPT SELECT -id FROM stored WHERE length(record) = 0`,
  "a piece has no record": "SELECT large FROM pieces EXCEPT SELECT id FROM large_records",
  "a group has no first entry": `SELECT group_name FROM entries WHERE group_name IS NOT NULL
    GROUP BY channel, group_name HAVING min(blocked) = 1`,
};

/** Has SQLite, and the tables' own redundancy, vouch for a database. */
export function assertSound(sqlite: Sqlite) {
  assert.equal(sqlite.first<{ integrity_check: string }>("PRAGMA integrity_check")?.integrity_check, "ok");
  for (const [fault, sql] of Object.entries(FAULTS))
    assert.deepEqual(sqlite.all(`WITH unwritten AS MATERIALIZED (${PENDING_ENTRIES}) ${sql} LIMIT 3`), [], fault);
  const pending = new PendingEntries(sqlite);
  const compare = countComparer(sqlite, (queue) => pending.countIn(queue));
  for (let slice = compare(); ; slice = compare()) {
    assert.deepEqual(slice.findings, []);
    if (slice.finished) break;
  }
}

/** A digest of each table's rows. SQLite's own table of the highest ids is no part of a patchset. */
export function digestsOf(sqlite: Sqlite) {
  const tables = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'sqlite_sequence'";
  const digestOf = (table: string) => {
    const keys = sqlite.all<{ name: string }>("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table);
    const digest = createHash("sha1");
    for (const row of sqlite.all<object>(`SELECT * FROM ${table} ORDER BY ${keys.map(({ name }) => name)}`))
      for (const value of Object.values(row))
        digest.update(value instanceof Uint8Array ? value : JSON.stringify([value]));
    return digest.digest("hex");
  };
  return Object.fromEntries(sqlite.all<{ name: string }>(tables).map(({ name }) => [name, digestOf(name)]));
}

/** The data's files are far over `bytes` now, and come down to it, a step at a time. */
export async function assertShrinks(broker: Broker, clock: FakeClock, bytes: number) {
  const sizes = new Set([Number((await broker.channels.totals()).dataBytes)]);
  await eventually(async () => {
    clock.advance(500);
    sizes.add(Number((await broker.channels.totals()).dataBytes));
    return Math.min(...sizes) < bytes;
  });
  assert.ok(sizes.size > 3 && Math.max(...sizes) > 4 * bytes, [...sizes].join());
}

export async function countsIn(broker: Broker) {
  const { queued, deadLetters, stored } = await broker.channels.totals();
  return { queued, deadLetters, stored };
}
