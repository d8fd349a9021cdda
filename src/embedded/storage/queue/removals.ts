// Removing a queue writes a tombstone: `removedThrough`, the queue's last sequence. The entries up to the tombstone are
// then deleted a slice at a time. A crash neither brings them back nor loses the entries that came later.
import { TEMPORARY_PREFIX } from "../../../broker/channel.ts";
import type { ChannelRow } from "../channel-rows.ts";
import type { Sqlite } from "../file/sqlite.ts";
import { SLICE_ROWS, type StorageTransaction, sliceOf } from "../transaction.ts";
import { type EntryRow, remove, SELECT_ENTRIES } from "./entries.ts";

const UP_TO_MARK = "channel = ? AND delayed IN (0, 1) AND sequence <= ?";
const UNCLAIMED = `${SELECT_ENTRIES} WHERE ${UP_TO_MARK} AND claimed = 0 LIMIT ? + 0`;

export function lastRemovalIn(sqlite: Sqlite): number {
  return sqlite.number("SELECT serial FROM last_removal");
}

/** A removal is sent again if the storage was lost during its commit. A repeat is ignored, to spare later messages. */
export function markRemoved({ sqlite, channels }: StorageTransaction, name: string, serial: number): void {
  if (serial <= lastRemovalIn(sqlite)) return;
  sqlite.run("INSERT OR REPLACE INTO last_removal VALUES (1, ?)", serial);
  const queue = channels.find("queues", name);
  if (!queue) return;
  queue.removedThrough = queue.lastSequence;
  // A pause normally outlasts a removal. A temporary queue's name is never reused, so its row would stay for ever.
  if (name.includes(TEMPORARY_PREFIX)) queue.paused = 0;
}

/** Deletes one slice, shared among the queues. Returns the queues with nothing left to sweep but claimed entries. */
export function sweep(transaction: StorageTransaction, names: readonly string[]): string[] {
  const { sqlite, channels } = transaction;
  const share = Math.ceil(SLICE_ROWS / names.length);
  const marked = names.flatMap((name) => channels.find("queues", name) ?? []).filter((row) => row.removedThrough > 0);
  const unclaimed = ({ id, removedThrough }: ChannelRow, limit: number): EntryRow[] =>
    sqlite.all(UNCLAIMED, id, removedThrough, limit);
  for (const entry of sliceOf(marked.flatMap((queue) => unclaimed(queue, share)))) remove(transaction, entry);
  const unfinished = new Set<string>();
  for (const queue of marked) {
    if (!sqlite.first(`SELECT 1 FROM entries WHERE ${UP_TO_MARK} LIMIT 1`, queue.id, queue.removedThrough))
      queue.removedThrough = 0;
    else if (unclaimed(queue, 1).length > 0) unfinished.add(queue.name);
    else leaveGroups(transaction, queue);
  }
  return names.filter((name) => !unfinished.has(name));
}

/** Ungroups a removed queue's entries in flight, or they would block their groups in a new queue of that name. */
function leaveGroups(transaction: StorageTransaction, queue: ChannelRow): void {
  const { sqlite } = transaction;
  const mark = [queue.id, queue.removedThrough];
  for (const { group_name } of sqlite.all<EntryRow>(`${SELECT_ENTRIES} WHERE ${UP_TO_MARK}`, ...mark))
    transaction.noteGroup(queue, group_name);
  sqlite.run(`UPDATE entries SET group_name = NULL WHERE ${UP_TO_MARK} AND group_name IS NOT NULL`, ...mark);
}

/** Sweeps a slice of the removals that the last run left, after `recoverClaims`. Returns true if there may be more. */
export function recoverRemovals(transaction: StorageTransaction): boolean {
  const marked = `SELECT name FROM channels INDEXED BY channels_removed WHERE removed_through > 0 LIMIT ${SLICE_ROWS}`;
  const names = transaction.sqlite.all<{ name: string }>(marked).map(({ name }) => name);
  const isMarked = (name: string): unknown => transaction.channels.find("queues", name)?.removedThrough;
  // Damage may have left an entry claimed. No sweep deletes such an entry, so its queue must not count as progress.
  const stuck = sweep(transaction, names).filter(isMarked);
  return names.length > stuck.length;
}
