// The slow parts of upgrading from data version 1. If the process is killed at any point, the next start resumes.
import { resolve } from "node:path";
import type { ProgressReport } from "../storage.ts";
import { sliceOf } from "../transaction.ts";
import { MAX_RESERVE_BYTES, PAGE_BYTES } from "./disk-reserve.ts";
import { diskSpaceOf } from "./disk-space.ts";
import { hasTable } from "./schema.ts";
import type { Sqlite } from "./sqlite.ts";

const SLICE_ROWS = 20_000;
const REPORT_EVERY_ROWS = 100_000;
const INCREMENTAL_VACUUM = 2;
/** VACUUM makes a temporary copy of the data, and then writes all of that copy to the WAL. */
const COPIES_IN_A_REWRITE = 2.5;

/** Creates an entry for each queue message. Only delayed messages' records are copied; the rest stay in place. */
export function indexOldMessages(sqlite: Sqlite, report: ProgressReport): void {
  if (!hasTable(sqlite, "upgrade")) return;
  const total = sqlite.number("SELECT total(depth + delayed) FROM channels WHERE pattern = 'queues'");
  let done = sqlite.number("SELECT count(*) FROM entries");
  let reportAt = done;
  for (const step of [indexQueued, indexDelayed]) {
    for (let count = 1; count > 0; done += count) {
      if (total > 0 && done >= reportAt) {
        report("Upgrading the data folder to version 2", { messages: `${done} of ${total}` });
        reportAt = done + REPORT_EVERY_ROWS;
      }
      count = sqlite.transaction(() => step(sqlite));
    }
  }
  sqlite.transaction(() => sqlite.exec("DROP TABLE upgrade; DROP TABLE delayed; ALTER TABLE queued RENAME TO records"));
  if (total > 0) report("Upgraded the data folder to version 2", { messages: String(total) });
}

function indexQueued(sqlite: Sqlite): number {
  const after = sqlite.number("SELECT indexed_through FROM upgrade");
  const through = sqlite.number(`SELECT max(id) FROM (SELECT id FROM queued WHERE id > ? LIMIT ${SLICE_ROWS})`, after);
  sqlite.run("UPDATE upgrade SET indexed_through = max(indexed_through, ?)", through);
  return sqlite.run(
    `INSERT OR FAIL INTO entries (channel, delayed, sequence, record, size, stored_at, claimed, deliveries, failures,
       expires_at, death)
     SELECT channel, 0, sequence, queued.id, size, stored_at, sequence <= claimed, deliveries, deliveries, expires_at,
       iif(origin IS NULL, NULL, json_object('origin', origin, 'at', stored_at))
     FROM queued CROSS JOIN channels ON channels.id = channel WHERE queued.id > ? AND queued.id <= ?`,
    after,
    through,
  );
}

function indexDelayed(sqlite: Sqlite): number {
  const rows = sliceOf(
    sqlite.all<{ id: number; channel: number; size: number }>(
      `SELECT id, channel, size FROM delayed ORDER BY id LIMIT ${SLICE_ROWS}`,
    ),
  );
  for (const { id, channel, size } of rows) {
    const counted =
      "UPDATE channels SET last_sequence = last_sequence + 1, delayed_bytes = delayed_bytes + ? WHERE id = ?";
    sqlite.run(counted, size, channel);
    sqlite.run(
      `INSERT INTO queued (channel, sequence, stored_at, size, checksum, record)
       SELECT 0, 0, 0, 0, checksum, record FROM delayed WHERE id = ?`,
      id,
    );
    sqlite.run(
      `INSERT INTO entries (channel, delayed, sequence, record, size, stored_at, visible_at, expires_at)
       SELECT channel, 1, last_sequence, last_insert_rowid(), size, due_at, due_at, expires_at
       FROM delayed JOIN channels ON channels.id = channel WHERE delayed.id = ?`,
      id,
    );
    sqlite.run("DELETE FROM delayed WHERE id = ?", id);
  }
  sqlite.run("UPDATE upgrade SET indexed_through = coalesce((SELECT max(id) FROM queued), 0)");
  return rows.length;
}

/** A file of version 1 can shrink only after one full VACUUM. If the disk lacks room, a later start tries again. */
export function allowShrinking(sqlite: Sqlite, folder: string, report: ProgressReport): void {
  if (sqlite.number("PRAGMA auto_vacuum") === INCREMENTAL_VACUUM) return;
  const bytes = (sqlite.number("PRAGMA page_count") - sqlite.number("PRAGMA freelist_count")) * PAGE_BYTES;
  const putOff = (reason: string): void => report("Put off rewriting the data file until a later start", { reason });
  const needed = Math.ceil(COPIES_IN_A_REWRITE * bytes + MAX_RESERVE_BYTES);
  if (diskSpaceOf(folder).freeBytes < needed) {
    putOff(`it needs ${needed} bytes of free disk`);
    return;
  }
  report("Rewriting the data file, once, so that it can shrink", { bytes: String(bytes) });
  try {
    // Put VACUUM's temporary copy in the data folder, where the free space was measured, and not in memory.
    sqlite.exec(`PRAGMA temp_store = FILE; PRAGMA temp_store_directory = '${resolve(folder).replaceAll("'", "''")}';
      PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)`);
  } catch (error) {
    putOff((error as Error).message);
  } finally {
    sqlite.exec("PRAGMA temp_store_directory = ''; PRAGMA temp_store = MEMORY");
  }
}
