import type { ChannelRow } from "./channel-rows.ts";
import { TABLES } from "./reads.ts";
import type { Task, TaskOutcome } from "./storage.ts";
import { append, discount, move, type Transaction } from "./writes.ts";

/** One transaction's share of a long job. */
const SLICE_ROWS = 2000;
const SLICE_BYTES = 32 * 1024 * 1024;
/** Delivery checks expiry exactly; the sweep only frees the disk. */
const EXPIRY_SWEEP_MS = 1000;

interface Row {
  readonly id: number;
  readonly channel: number;
  readonly size: number;
}

export function runTask(transaction: Transaction, task: Task): TaskOutcome {
  const { sqlite, channels } = transaction;
  switch (task.kind) {
    case "maintain":
      return maintain(transaction, task.storedBefore);
    case "empty":
      return empty(transaction, task);
    case "pin":
      channels.findOrAdd(task.pattern, task.channel).pinned = 1;
      return {};
    case "unpin": {
      const row = channels.find(task.pattern, task.channel);
      if (row) row.pinned = 0;
      if (row && task.forget) channels.forget(row);
      return {};
    }
    case "probe":
      sqlite.run("INSERT INTO probe VALUES (1, 1) ON CONFLICT DO UPDATE SET writes = writes + 1");
      return {};
  }
}

/** Counts a delivery for each message that the last run may have handed out, because it did not stop cleanly. */
export function recoverClaims({ sqlite, channels }: Transaction): void {
  for (const { channel } of sqlite.all<{ channel: number }>("SELECT channel FROM claims")) {
    const row = channels.withId(channel);
    sqlite.run(
      "UPDATE queued SET deliveries = deliveries + 1 WHERE channel = ? AND sequence <= ?",
      row.id,
      row.claimed,
    );
    row.claimed = 0;
  }
}

function maintain(transaction: Transaction, storedBefore: number): TaskOutcome {
  const { sqlite, now } = transaction;
  releaseDelayed(transaction);
  const expired = dropExpired(transaction);
  const old = sliceOf(
    sqlite.all<Row>(
      `SELECT id, channel, size FROM (SELECT id, channel, size, stored_at FROM stored ORDER BY id LIMIT ${SLICE_ROWS}) WHERE stored_at < ?`,
      storedBefore,
    ),
  );
  for (const row of old) remove(transaction, "stored", row);

  const due = sqlite.first<{ delayed: number | null; expiry: number | null }>(
    "SELECT (SELECT min(due_at) FROM delayed) AS delayed, (SELECT min(expires_at) FROM queued WHERE expires_at IS NOT NULL) AS expiry",
  );
  const nextSweepAt = Math.max(due?.expiry ?? Number.POSITIVE_INFINITY, now + EXPIRY_SWEEP_MS);
  const nextDueAt = Math.min(due?.delayed ?? nextSweepAt, nextSweepAt);
  return { nextDueAt, expired: [...expired], finished: old.length === 0 && expired.size === 0 && nextDueAt > now };
}

function releaseDelayed({ sqlite, channels, now, timestamp, grown }: Transaction): void {
  const due = sqlite.all<Row>(
    `SELECT id, channel, size FROM delayed WHERE due_at <= ? ORDER BY due_at, id LIMIT ${SLICE_ROWS}`,
    now,
  );
  for (const { id, channel, size } of sliceOf(due)) {
    const row = channels.withId(channel);
    sqlite.run(
      `INSERT INTO queued (channel, sequence, stored_at, expires_at, size, checksum, record)
       SELECT channel, ?, ?, expires_at, size, checksum, record FROM delayed WHERE id = ?`,
      append(row, size),
      timestamp,
      id,
    );
    sqlite.run("DELETE FROM delayed WHERE id = ?", id);
    row.delayed--;
    grown.add(row.name);
  }
}

/** Claimed messages are left to their queue in memory. */
function dropExpired(transaction: Transaction): Map<string, number> {
  const expired = transaction.sqlite.all<Row>(
    `SELECT queued.id, channel, size FROM queued INDEXED BY queued_expiry CROSS JOIN channels ON channels.id = channel
     WHERE expires_at <= ? AND sequence > claimed LIMIT ${SLICE_ROWS}`,
    transaction.now,
  );
  const counts = new Map<string, number>();
  for (const row of sliceOf(expired)) {
    const { name } = remove(transaction, "queued", row);
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return counts;
}

function empty(transaction: Transaction, task: Task & { kind: "empty" }): TaskOutcome {
  const { sqlite, channels } = transaction;
  const channel = channels.find(task.pattern, task.channel);
  if (!channel) return { count: 0, finished: true };
  const table = TABLES[task.pattern];
  const through = task.through ?? channel.lastSequence;
  const keep = new Set(task.keep);
  const found = sqlite.all<Row & { sequence: number }>(
    `SELECT id, channel, size, sequence FROM ${table} WHERE channel = ? AND sequence <= ? ORDER BY sequence LIMIT ?`,
    channel.id,
    through,
    SLICE_ROWS + keep.size,
  );
  const rows = sliceOf(found.filter(({ sequence }) => !keep.has(sequence)));
  for (const row of rows) {
    if (task.to === undefined) remove(transaction, table, row);
    else move(transaction, channel, row.sequence, task.to, false);
  }
  let count = rows.length;
  if (count === 0 && task.to === undefined) {
    count = sqlite.run(
      `DELETE FROM delayed WHERE id IN (SELECT id FROM delayed WHERE channel = ? LIMIT ${SLICE_ROWS})`,
      channel.id,
    );
    channel.delayed -= count;
    return { count, through, finished: count < SLICE_ROWS };
  }
  return { count, through, finished: count === 0 };
}

function remove({ sqlite, channels }: Transaction, table: string, { id, channel, size }: Row): ChannelRow {
  const row = channels.withId(channel);
  sqlite.run(`DELETE FROM ${table} WHERE id = ?`, id);
  discount(row, size);
  return row;
}

function sliceOf<T extends Row>(rows: T[]): T[] {
  let bytes = 0;
  return rows.filter(({ size }) => {
    bytes += size;
    return bytes - size < SLICE_BYTES;
  });
}
