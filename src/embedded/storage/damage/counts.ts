// No checksum covers SQLite's keys and indexes, where one changed bit can hide many messages with no error. So each
// channel's stored count is compared with the messages that can be found, a slice at a time, while commits go on.
import { type ChannelRow, ChannelRows, lengthOf } from "../channel-rows.ts";
import type { Sqlite } from "../file/sqlite.ts";
import { entriesBeyond } from "../queue/entries.ts";
import { partOf } from "../queue/timetable.ts";
import { isDamage } from "./control.ts";
import { ABANDONED_PREFIX } from "./last-page.ts";

const STEP_ROWS = 256;
const STEPS_IN_A_SLICE = 8;

function isIn(index: string, condition: string): string {
  return `EXISTS (SELECT 1 FROM entries i INDEXED BY ${index} WHERE i.channel = ?1 AND ${condition})`;
}

/** Whether the entry `e` is in the index that its state calls for. A claimed entry must be within `claimed` (?5). */
const IS_REACHABLE = `CASE
  WHEN e.claimed THEN e.sequence <= ?5
  WHEN e.blocked THEN ${isIn("entries_group", "i.group_name = e.group_name AND i.blocked = 0")}
    AND ${isIn("entries_group", "i.group_name = e.group_name AND i.blocked = 1 AND i.sequence = e.sequence")}
  WHEN e.visible_at NOTNULL THEN
    ${isIn(
      "entries_hidden",
      `${partOf("i.record")} = ${partOf("e.record")} AND i.visible_at = e.visible_at
      AND i.delayed = e.delayed AND i.sequence = e.sequence`,
    )}
  ELSE ${isIn(
    "entries_ready",
    `(i.retry_at > 0) = (e.retry_at > 0) AND i.priority = e.priority AND i.retry_at = e.retry_at
      AND i.sequence = e.sequence AND i.delayed = 0 AND i.claimed = 0 AND i.blocked = 0 AND i.visible_at IS NULL`,
  )} END`;
const QUEUE_STEP = `SELECT count(*) AS found, total(NOT ${IS_REACHABLE}) AS hidden, max(number) AS last
  FROM (${entriesBeyond("delayed, sequence, record, priority, claimed, blocked, retry_at, visible_at, group_name")}) e
  WHERE number <= ?4`;
const STORE_STEP = `SELECT count(*) AS found, count(*) - count(DISTINCT sequence) AS hidden, max(sequence) AS last
  FROM (SELECT sequence FROM stored WHERE channel = ?1 AND sequence > ?2 ORDER BY sequence LIMIT ?3)
  WHERE sequence <= ?4 AND ?5 NOTNULL`;

/** How many messages have ever left the channel. A renumbered message counts too, since it used two sequences. */
function goneFrom(channel: ChannelRow): number {
  return channel.lastSequence - lengthOf(channel).count;
}

type PendingCount = (queue: ChannelRow) => number;

/** Each step yields what it found wrong, if anything. Commits may come between two steps. */
function* compare(sqlite: Sqlite, id: number, pendingIn: PendingCount): Generator<string | undefined> {
  const before = new ChannelRows(sqlite).withId(id);
  // The pending entries are the last, and the walk ends before them.
  before.lastSequence -= pendingIn(before);
  before.depth -= pendingIn(before);
  const name = JSON.stringify(before.name);
  const current = (): ChannelRow | undefined => new ChannelRows(sqlite).find(before.pattern, before.name);
  if (current()?.id !== id) return yield `corrupt: the index of channels has lost ${name}`;
  const sql = before.pattern === "queues" ? QUEUE_STEP : STORE_STEP;
  let [channel, found, after] = [before, 0, 0];
  for (;;) {
    const values = [id, after, STEP_ROWS, before.lastSequence, channel.claimed];
    const step = sqlite.first<{ found: number; hidden: number; last: number | null }>(sql, ...values);
    if (!step?.last || step.last <= after) break;
    if (step.hidden > 0) return yield `corrupt: the index of ${name} has lost messages`;
    found += step.found;
    after = step.last;
    if (step.found < STEP_ROWS) break;
    yield undefined;
    const now = current();
    // If the channel was emptied meanwhile, it lost its row and its sequences may have restarted, so give up.
    if (now?.id !== id || now.lastSequence < channel.lastSequence || goneFrom(now) < goneFrom(channel)) return;
    channel = now;
  }
  const { count } = lengthOf(before);
  // A message that left during the walk may or may not have been counted.
  const agrees = found <= count && found >= count - (goneFrom(channel) - goneFrom(before));
  yield agrees ? undefined : `corrupt: ${name} should hold ${count} messages, but ${found} can be found`;
}

function* compareAll(sqlite: Sqlite, pendingIn: PendingCount): Generator<string | undefined> {
  if (sqlite.first("SELECT 1 FROM sqlite_schema WHERE name GLOB ?", `${ABANDONED_PREFIX}*`))
    yield "corrupt: a table with a damaged page has been replaced, and is still in the file";
  const nextAfter = (id: number): number =>
    sqlite.number("SELECT id FROM channels WHERE id > ? ORDER BY id LIMIT 1", id);
  for (let id = nextAfter(0), last = 0; id > last; [last, id] = [id, nextAfter(id)]) {
    try {
      yield* compare(sqlite, id, pendingIn);
    } catch (error) {
      if (!isDamage(error)) throw error;
      yield (error as Error).message;
    }
  }
}

/** Returns a function that checks the next slice of the channels. After the last slice it starts over. */
export function countComparer(
  sqlite: Sqlite,
  pendingIn: PendingCount,
): () => { findings: string[]; finished: boolean } {
  let round = compareAll(sqlite, pendingIn);
  return () => {
    const steps = Array.from({ length: STEPS_IN_A_SLICE }, () => round.next());
    const finished = steps.some(({ done }) => done);
    if (finished) round = compareAll(sqlite, pendingIn);
    return { findings: steps.flatMap(({ value }) => value ?? []), finished };
  };
}
