import { fateOnExpiry } from "../../broker/fate.ts";
import { count } from "./channel-rows.ts";
import { BELIEVED_DATE, saveClock, trimSetbacks } from "./dates.ts";
import { bury, type EntryRow, isRemoved, move, ONE_ENTRY, remove, SELECT_ENTRIES } from "./entries.ts";
import { addPiece } from "./large-records.ts";
import type { PutWriter } from "./puts.ts";
import { sweep } from "./removals.ts";
import type { Task, TaskOutcome } from "./storage.ts";
import { SLICE_ROWS, sliceOf, type Transaction } from "./transaction.ts";

/** Delivery checks expiry exactly, so the sweep can take its time. */
const EXPIRY_SWEEP_MS = 1000;
const EXPIRING = "INDEXED BY entries_expiry WHERE expires_at IS NOT NULL AND claimed = 0";
const FORGET_EMPTIED = `DELETE FROM emptied WHERE name IN (SELECT name FROM emptied WHERE forget_at <= ? LIMIT ${SLICE_ROWS})`;
const OLDEST = `SELECT id, channel, size, stored_at FROM stored ORDER BY id LIMIT ${SLICE_ROWS}`;
/** Up to the first that is young enough, so that one which a slow clock dated waits for those before it. */
const TOO_OLD = `SELECT id, channel, size FROM (${OLDEST})
  WHERE id < coalesce((SELECT id FROM (${OLDEST}) WHERE ${BELIEVED_DATE} >= ?2 LIMIT 1), 9e18)`;

interface StoredRow {
  readonly id: number;
  readonly channel: number;
  readonly size: number;
}

export function runTask(transaction: Transaction, task: Task, puts: PutWriter, noRoom: boolean): TaskOutcome {
  const { sqlite, channels } = transaction;
  switch (task.kind) {
    case "maintain":
      saveClock(sqlite, task.clock);
      return maintain(transaction, task.storedBefore);
    case "piece":
      return noRoom ? { noRoom } : { large: addPiece(sqlite, task.large, new Uint8Array(task.bytes)) };
    case "empty":
      return empty(transaction, task, puts);
    case "sweep":
      return { swept: sweep(transaction, task.channels) };
    case "pin":
      channels.findOrAdd(task.pattern, task.channel).pinned = 1;
      return {};
    case "unpin": {
      const row = channels.find(task.pattern, task.channel);
      if (row) row.pinned = 0;
      if (task.forget && task.pattern === "store") channels.forgetStore(task.channel);
      return {};
    }
    case "probe":
      sqlite.run("INSERT INTO probe VALUES (1, 1) ON CONFLICT DO UPDATE SET writes = writes + 1");
      return {};
  }
}

function maintain(transaction: Transaction, storedBefore: number): TaskOutcome {
  const { sqlite, now, timestamp } = transaction;
  showDue(transaction);
  const old = sqlite.all<StoredRow>(TOO_OLD, timestamp, storedBefore);
  const dropped = expire(transaction) + removeStored(transaction, old) + sqlite.run(FORGET_EMPTIED, now);
  const swept = transaction.dedupIds.sweep(now);

  const never = Number.POSITIVE_INFINITY;
  const visibleAt = sqlite.number("SELECT min(visible_at) FROM entries WHERE visible_at IS NOT NULL") || never;
  const expiresAt = sqlite.number(`SELECT min(expires_at) FROM entries ${EXPIRING}`) || never;
  const nextDueAt = Math.min(visibleAt, Math.max(expiresAt, now + EXPIRY_SWEEP_MS));
  return { nextDueAt, finished: dropped === 0 && swept && nextDueAt > now };
}

/** A message that its sender delayed joins the end of its queue, but keeps its place in a group. */
function showDue(transaction: Transaction): void {
  const { sqlite, channels, now, timestamp } = transaction;
  const due = sqlite.all<EntryRow>(
    `${SELECT_ENTRIES} INDEXED BY entries_hidden WHERE visible_at <= ? ORDER BY visible_at LIMIT ${SLICE_ROWS}`,
    now,
  );
  const show = `UPDATE OR FAIL entries SET visible_at = NULL, stored_at = iif(delayed, ?, stored_at), delayed = 0, sequence = ?
    WHERE ${ONE_ENTRY}`;
  for (const entry of due) {
    if (isRemoved(transaction, entry)) {
      remove(transaction, entry);
      continue;
    }
    const { channel, delayed, sequence, size, group_name } = entry;
    const queue = channels.withId(channel);
    sqlite.run(show, timestamp, delayed && !group_name ? ++queue.lastSequence : sequence, channel, delayed, sequence);
    count(queue, -1, size, delayed);
    count(queue, 1, size);
    transaction.noteReady(queue, [sequence]);
  }
}

/** Claimed entries are left to their queue in memory. */
function expire(transaction: Transaction): number {
  const { sqlite, rules, expired, now } = transaction;
  const entries = sliceOf(
    sqlite.all<EntryRow>(`${SELECT_ENTRIES} ${EXPIRING} AND expires_at <= ? LIMIT ${SLICE_ROWS}`, now),
  );
  for (const entry of entries) {
    bury(transaction, entry, (history) => {
      expired.set(history.channel, (expired.get(history.channel) ?? 0) + 1);
      return fateOnExpiry(history, rules.of(history.channel), now);
    });
  }
  return entries.length;
}

function empty(transaction: Transaction, task: Task & { kind: "empty" }, puts: PutWriter): TaskOutcome {
  const { sqlite, channels } = transaction;
  const channel = channels.find(task.pattern, task.channel);
  if (!channel) return { count: 0, finished: true };
  const through = task.through ?? (puts.firstStored(channel, task.puts) ?? channel.lastSequence + 1) - 1;
  const slice = `channel = ? AND sequence <= ? ORDER BY sequence LIMIT ${SLICE_ROWS}`;
  if (task.pattern === "store") {
    const rows = sqlite.all<StoredRow>(`SELECT id, channel, size FROM stored WHERE ${slice}`, channel.id, through);
    return { count: removeStored(transaction, rows), through, finished: rows.length === 0 };
  }
  const unclaimed = (delayed: number): EntryRow[] =>
    sqlite.all(`${SELECT_ENTRIES} WHERE claimed = 0 AND delayed = ? AND ${slice}`, delayed, channel.id, through);
  const waiting = unclaimed(0);
  const entries = sliceOf(waiting.length === 0 && task.to === undefined ? unclaimed(1) : waiting);
  for (const entry of entries) {
    if (task.to === undefined) remove(transaction, entry);
    else move(transaction, entry, task.to);
  }
  return { count: entries.length, through, finished: entries.length === 0 };
}

/** Removes a slice of them, and says how many that was. */
function removeStored(transaction: Transaction, rows: StoredRow[]): number {
  const { sqlite, channels } = transaction;
  const slice = sliceOf(rows);
  for (const { id, channel, size } of slice) {
    sqlite.run("DELETE FROM stored WHERE id = ?", id);
    transaction.removeLarge(-id, -id);
    count(channels.withId(channel), -1, size);
  }
  if (slice.length > 0) trimSetbacks(sqlite);
  return slice.length;
}
