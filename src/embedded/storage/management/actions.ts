// One slice of an operator's action on a channel's messages.
import { existsOnlyIfDeclared } from "../../../broker/channel.ts";
import type { MessageAction } from "../../../broker/management/channel-manager.ts";
import { originOfDeadLetters } from "../../../broker/queues/dead-letters.ts";
import { expiryOf } from "../../../broker/queues/rules.ts";
import type { ChannelRow } from "../channel-rows.ts";
import type { PutWriter } from "../puts.ts";
import {
  deathOf,
  type EntryRow,
  entriesBeyond,
  isRemoved,
  move,
  ONE_ENTRY,
  remove,
  SELECT_ENTRIES,
  show,
} from "../queue/entries.ts";
import type { StorageTask, TaskResult } from "../storage.ts";
import { removeStored, type StoredRow } from "../store/retention.ts";
import { SLICE_ROWS, type StorageTransaction, sliceOf } from "../transaction.ts";

const NAMED =
  "channel = ?1 + 0 AND sequence IN (SELECT value FROM json_each(?4)) AND sequence > ?2 ORDER BY sequence LIMIT ?3 + 0";
const SELECT_STORED = "SELECT id, channel, size, sequence FROM stored WHERE";
const ROWS = {
  queues: {
    all: entriesBeyond(`${SELECT_ENTRIES} WHERE`),
    named: `${SELECT_ENTRIES} WHERE delayed IN (0, 1) AND ${NAMED}`,
  },
  store: {
    all: `${SELECT_STORED} channel = ?1 + 0 AND sequence > ?2 ORDER BY sequence LIMIT ?3 + 0`,
    named: `${SELECT_STORED} ${NAMED}`,
  },
};

export function act(transaction: StorageTransaction, task: StorageTask & { kind: "act" }, puts: PutWriter): TaskResult {
  const { pattern, action, sequences } = task;
  const channel = transaction.channels.find(pattern, task.channel);
  if (!channel) return { finished: true };
  const through = task.through ?? (puts.firstStored(channel, task.puts) ?? channel.lastSequence + 1) - 1;
  const acted = { count: 0, held: 0, skipped: 0, after: task.after, through };
  let finished = true;
  function slice<Row extends { sequence: number; size: number }>({ id }: ChannelRow): Row[] {
    const values = [id, task.after, SLICE_ROWS, ...(sequences ? [JSON.stringify(sequences)] : [])];
    const found = transaction.sqlite.all<Row>(ROWS[pattern][sequences ? "named" : "all"], ...values);
    const due = found.filter(({ sequence }) => sequence <= through);
    const rows = sliceOf(due);
    finished = rows.length === due.length && due.length < SLICE_ROWS;
    acted.after = rows.at(-1)?.sequence ?? through;
    return rows;
  }

  if (pattern === "store") {
    const rows = slice<StoredRow & { sequence: number }>(channel);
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
    }
  }
  return { acted, finished };
}

/** Nothing, if the action is not for such an entry. */
function stepFor(
  transaction: StorageTransaction,
  action: MessageAction,
  queue: ChannelRow,
  entry: EntryRow,
): (() => void) | undefined {
  if (action.kind === "discard") return () => remove(transaction, entry);
  if (action.kind === "deliver now")
    return entry.visible_at === null ? undefined : () => showEarly(transaction, queue, entry);
  const to = action.kind === "move" ? action.to : (deathOf(entry)?.origin ?? originOfDeadLetters(queue.name));
  const hasGone = (name: string): boolean =>
    existsOnlyIfDeclared(name) && !transaction.sqlite.first("SELECT 1 FROM declarations WHERE queue = ?", name);
  return to === undefined || hasGone(to) ? undefined : () => move(transaction, entry, to);
}

/** A life that the queue gave it starts when its delay ends. */
function showEarly(transaction: StorageTransaction, queue: ChannelRow, entry: EntryRow): void {
  const { sqlite, rules, now } = transaction;
  const settings = rules.of(queue.name);
  const planned = expiryOf(settings, entry.visible_at as number);
  if (entry.delayed && planned !== undefined && Math.abs(planned - (entry.expires_at ?? 0)) < 1) {
    const expiresAt = expiryOf(settings, now) as number;
    sqlite.run(`UPDATE entries SET expires_at = ? WHERE ${ONE_ENTRY}`, expiresAt, queue.id, 1, entry.sequence);
    transaction.noteDue(expiresAt);
  }
  show(transaction, entry);
}
