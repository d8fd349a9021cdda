import { dispositionOnExpiry } from "../../broker/queues/disposition.ts";
import { expiresToInRecord } from "../records.ts";
import { addPiece, headOfRecord } from "./large-records.ts";
import { act } from "./management/actions.ts";
import type { PutWriter } from "./puts.ts";
import { disposeOf, isRemoved, remove, show } from "./queue/entries.ts";
import { sweep } from "./queue/removals.ts";
import { EXPIRING, HIDDEN } from "./queue/timetable.ts";
import type { StorageTask, TaskResult } from "./storage.ts";
import { saveClock } from "./store/dates.ts";
import { removeExcess, removeTooOld } from "./store/retention.ts";
import { SLICE_ROWS, type StorageTransaction, sliceOf } from "./transaction.ts";

/** Expiry is checked again at delivery, so the sweep for expired entries may run this late. */
const EXPIRY_SWEEP_MS = 1000;
const DAMAGE_RETRY_MS = 10_000;
const NEVER = Number.POSITIVE_INFINITY;
const ANY_LIVE = "SELECT EXISTS (SELECT 1 FROM entries WHERE channel = ? AND delayed IN (0, 1) AND sequence > ?)";
const FORGET_EMPTIED = `DELETE FROM emptied WHERE name IN (SELECT name FROM emptied WHERE forget_at <= ? LIMIT ${SLICE_ROWS})`;

export function runTask(
  transaction: StorageTransaction,
  task: StorageTask,
  puts: PutWriter,
  noRoom: boolean,
): TaskResult {
  const { sqlite, channels } = transaction;
  switch (task.kind) {
    case "maintain":
      saveClock(sqlite, task.clock);
      return maintain(transaction, task, puts.sequences.length);
    case "piece":
      return noRoom ? { noRoom } : { large: addPiece(sqlite, task.large, new Uint8Array(task.bytes)) };
    case "act":
      return act(transaction, task, puts);
    case "set aside":
      // `Database.commit` did the search before the transaction began, because a damaged page would abort it.
      return { finished: transaction.damage.unreadable.size === 0 };
    case "sweep":
      return { swept: sweep(transaction, task.channels) };
    case "look up": {
      const queue = channels.find("queues", task.channel);
      return { found: queue && (queue.pinned > 0 || sqlite.number(ANY_LIVE, queue.id, queue.removedThrough) > 0) };
    }
    case "pin":
      channels.findOrAdd(task.pattern, task.channel).pinned = 1;
      return {};
    case "pause":
      channels.findOrAdd("queues", task.channel).paused = Number(task.isPaused);
      return {};
    case "unpin": {
      const row = channels.find(task.pattern, task.channel);
      if (row) row.pinned = 0;
      if (task.forget && task.pattern === "store") channels.forgetStore(task.channel);
      return {};
    }
    case "probe":
      sqlite.run("INSERT INTO probe VALUES (1, 1) ON CONFLICT DO UPDATE SET writes = writes + 1");
      // New messages go into the last page of these two tables, so the probe must fail if either page is damaged.
      sqlite.number("SELECT (SELECT max(id) FROM records) + (SELECT max(id) FROM stored)");
      return {};
  }
}

function maintain(transaction: StorageTransaction, task: StorageTask & { kind: "maintain" }, puts: number): TaskResult {
  const { sqlite, damage, dedupIds, now } = transaction;
  const { storedBefore, storeMaxBytes } = task;
  // Each chore returns when it next has work. That is `now` if it did one slice and may have more.
  const goesOnIf = (hasMore: number | boolean): number => (hasMore ? now : NEVER);
  const chores = [
    () => showDue(transaction),
    () => expire(transaction),
    () => goesOnIf(removeTooOld(transaction, storedBefore)),
    () => goesOnIf(storeMaxBytes > 0 && removeExcess(transaction, storeMaxBytes, puts)),
    () => goesOnIf(sqlite.run(FORGET_EMPTIED, now)),
    () => goesOnIf(!dedupIds.sweep(now)),
  ];
  // A chore that meets damage is skipped until later, and the other chores still run.
  const times = chores.map((chore, index) => damage.guard(`chore ${index}`, chore));
  const nextDueAt = Math.min(...times.map((time) => (typeof time === "number" ? time : now + DAMAGE_RETRY_MS)));
  return { nextDueAt, finished: nextDueAt > now };
}

function showDue(transaction: StorageTransaction): number {
  const { sqlite, now } = transaction;
  for (const entry of HIDDEN.due(sqlite, now)) (isRemoved(transaction, entry) ? remove : show)(transaction, entry);
  return HIDDEN.next(sqlite);
}

/** Expires unclaimed entries only. The `Queue` in memory expires those that it has claimed. */
function expire(transaction: StorageTransaction): number {
  const { sqlite, rules, expired, now } = transaction;
  const entries = sliceOf(EXPIRING.due(sqlite, now));
  for (const entry of entries) {
    disposeOf(transaction, entry, (history) => {
      expired.set(history.channel, (expired.get(history.channel) ?? 0) + 1);
      const settings = rules.of(history.channel);
      const expiresTo =
        settings.onExpiry || entry.death ? undefined : expiresToOf(transaction, entry.record, history.channel);
      return dispositionOnExpiry(
        { ...history, policy: { expiresTo, expiresByRule: entry.by_rule === 1 } },
        settings,
        now,
      );
    });
  }
  if (entries.length > 0) return now;
  return Math.max(EXPIRING.next(sqlite), now + EXPIRY_SWEEP_MS);
}

/** The sender's wish is in the message's record. If damage hides it, the message is kept as a dead letter. */
function expiresToOf({ sqlite, damage }: StorageTransaction, record: number, channel: string): string | undefined {
  const suspect = { pattern: "queues", channel, isBrief: true } as const;
  const head = damage.guard(expiresToOf, () => headOfRecord(sqlite, record), suspect);
  return "failure" in head ? "" : expiresToInRecord(head);
}
