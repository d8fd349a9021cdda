// One slice of an operator's action on a channel's messages.
import { existsOnlyIfDeclared, inHostOf } from "../../../broker/channel.ts";
import type { MessageAction } from "../../../broker/management/channel-manager.ts";
import { originOfDeadLetters } from "../../../broker/queues/dead-letters.ts";
import { expiryOf } from "../../../broker/queues/settings.ts";
import type { ChannelRow } from "../channel-rows.ts";
import type { PutWriter } from "../puts.ts";
import {
  deathOf,
  type EntryRow,
  entriesBeyond,
  expiresByRule,
  isRemoved,
  move,
  NAMED_ENTRIES,
  ONE_ENTRY,
  remove,
  show,
} from "../queue/entries.ts";
import type { StorageTask, TaskResult } from "../storage.ts";
import { removeStored, type StoredRow } from "../store/retention.ts";
import { SLICE_ROWS, type StorageTransaction, sliceOf } from "../transaction.ts";

const STORED = "SELECT id, channel, size, sequence AS number FROM stored WHERE channel = ?1 + 0 AND sequence > ?2";
const IS_BLOCKED = `SELECT blocked FROM entries WHERE ${ONE_ENTRY}`;
const IN_ORDER = "ORDER BY sequence LIMIT ?3 + 0";
const ROWS = {
  queues: { all: entriesBeyond(), named: NAMED_ENTRIES },
  store: {
    all: `${STORED} ${IN_ORDER}`,
    named: `${STORED} AND sequence IN (SELECT value FROM json_each(?4)) ${IN_ORDER}`,
  },
};

export function act(transaction: StorageTransaction, task: StorageTask & { kind: "act" }, puts: PutWriter): TaskResult {
  const { pattern, action, sequences } = task;
  const channel = transaction.channels.find(pattern, task.channel);
  if (!channel) return { finished: true };
  const newest = (puts.firstStored(channel, task.puts) ?? channel.lastSequence + 1) - 1;
  const through = Math.min(task.through ?? newest, newest);
  const acted = { count: 0, held: 0, skipped: 0, behindGroup: 0, after: task.after, through };
  let finished = true;
  function slice<Row extends { number: number; size: number }>({ id }: ChannelRow): Row[] {
    const values = [id, task.after, SLICE_ROWS, ...(sequences ? [JSON.stringify(sequences)] : [])];
    const found = transaction.sqlite.all<Row>(ROWS[pattern][sequences ? "named" : "all"], ...values);
    const due = found.filter(({ number }) => number <= through);
    const rows = sliceOf(due);
    finished = rows.length === due.length && due.length < SLICE_ROWS;
    acted.after = rows.at(-1)?.number ?? through;
    return rows;
  }

  if (pattern === "store") {
    const rows = slice<StoredRow & { number: number }>(channel);
    removeStored(transaction, rows);
    acted.count = rows.length;
    return { acted, finished };
  }
  for (const entry of slice<EntryRow>(channel)) {
    if (isRemoved(transaction, entry)) continue;
    const step = stepFor(transaction, action, channel, entry);
    if (!step) acted.skipped += Number(action.kind === "move back");
    else if (entry.claimed) acted.held++;
    else {
      step();
      acted.count++;
      if (action.kind === "deliver now" && entry.group_name !== null)
        acted.behindGroup += transaction.sqlite.number(IS_BLOCKED, channel.id, 0, entry.sequence);
    }
  }
  return { acted, finished };
}

/** Returns the function that applies the action to the entry, or undefined if the action does not apply. */
function stepFor(
  transaction: StorageTransaction,
  action: MessageAction,
  queue: ChannelRow,
  entry: EntryRow,
): (() => void) | undefined {
  if (action.kind === "discard") return () => remove(transaction, entry);
  if (action.kind === "deliver now")
    return entry.visible_at === null ? undefined : () => showEarly(transaction, queue, entry);
  const origin = deathOf(entry)?.origin ?? originOfDeadLetters(queue.name);
  const to = action.kind === "move" ? action.to : origin && inHostOf(queue.name, origin);
  const hasGone = (name: string): boolean =>
    existsOnlyIfDeclared(name) && !transaction.sqlite.first("SELECT 1 FROM declarations WHERE queue = ?", name);
  return to === undefined || hasGone(to) ? undefined : () => move(transaction, entry, to);
}

/** An expiry from the queue's `ttlMs` counts from the end of the delay, so ending the delay early recomputes it. */
function showEarly(transaction: StorageTransaction, queue: ChannelRow, entry: EntryRow): void {
  const { sqlite, rules, now } = transaction;
  if (entry.delayed && expiresByRule(transaction, entry)) {
    const expiresAt = expiryOf(rules.of(queue.name), now) ?? null;
    sqlite.run(`UPDATE entries SET expires_at = ? WHERE ${ONE_ENTRY}`, expiresAt, queue.id, 1, entry.sequence);
    transaction.noteDue(expiresAt);
  }
  show(transaction, entry);
}
