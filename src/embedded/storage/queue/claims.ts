// Hands entries to a queue in memory, and takes them all back after a crash.
import type { ChannelRow } from "../channel-rows.ts";
import { discardLarge } from "../large-records.ts";
import {
  COLUMN,
  type MessageQuery,
  type MessageReader,
  type MessageRow,
  packAndFree,
  RARE_COLUMN,
  selectingEntries,
} from "../reads.ts";
import type { Claim, ClaimResult } from "../storage.ts";
import type { StorageTransaction } from "../transaction.ts";
import { RUN, runsOf, UNCLAIM, unblockGroups } from "./entries.ts";
import { IN_LANE, IS_NAMED } from "./selector-scans.ts";

const BY_RANK = "ORDER BY e.priority DESC, e.retry_at, e.sequence";
const READY = selectingEntries("INDEXED BY entries_ready", `${IN_LANE} ${BY_RANK}`);
const NAMED = selectingEntries("", `${IS_NAMED} ${BY_RANK}`);
const BLOCKED = selectingEntries(
  "INDEXED BY entries_group",
  "e.channel = ? + 0 AND e.group_name = ? || '' AND e.blocked = 1 ORDER BY e.sequence",
);
const CLAIM_READY = `UPDATE OR FAIL entries SET claimed = ? WHERE ${RUN}`;
const CLAIM_BLOCKED = `UPDATE OR FAIL entries SET claimed = ?, blocked = 0 WHERE ${RUN}`;
const NOTHING_READ = { rows: [], next: undefined };

export interface Followers {
  readonly rows: MessageRow[];
  readonly followed: string[];
}

/** Followers must be visible and share one priority, so that their order by rank is the group's own order. */
const canFollow: MessageQuery["accepts"] = (columns, first) =>
  !columns[COLUMN.rare]?.[RARE_COLUMN.visibleAt] && columns[COLUMN.priority] === first[COLUMN.priority];

/** Must run before `unblockGroups`, which would make the same entries ready for any consumer. */
export function claimFollowers(transaction: StorageTransaction, claim: Claim, reader: MessageReader): Followers {
  const followers: Followers = { rows: [], followed: [] };
  const queue = claim.follow.length > 0 ? transaction.channels.find("queues", claim.channel) : undefined;
  if (!queue) return followers;
  for (const { group, ...size } of claim.follow) {
    const selection = { channel: queue, sql: BLOCKED, values: [queue.id, group], accepts: canFollow };
    const { rows, next } = reader.select(selection, size);
    followers.rows.push(...rows);
    if (rows.length === 0 && !next) followers.followed.push(group);
  }
  mark(transaction, queue, CLAIM_BLOCKED, followers.rows);
  return followers;
}

/** `work` is this claim's share of `SCAN_WORK`, which it needs only if it has a selector. */
export function claimReady(
  transaction: StorageTransaction,
  claim: Claim,
  reader: MessageReader,
  followers: Followers,
  work: number,
): ClaimResult {
  const queue = transaction.channels.find("queues", claim.channel);
  const claimed: MessageRow[] = [];
  const scan = queue && claim.selector !== undefined ? transaction.scans.of(queue.name, claim.selector) : undefined;
  if (queue) scan?.catchUp(queue, work);
  const { unservedRanks } = transaction;
  const rank = claim.rank ?? Number.NEGATIVE_INFINITY;
  const yields = rank < (unservedRanks.get(claim.channel) ?? rank);
  const lanes = claim.lanes.map(({ exhausted, maxCount: asked, maxBytes }, lane) => {
    const maxCount = yields ? 0 : asked;
    if (!queue || (exhausted && !transaction.grown.has(queue.name) && !transaction.arrived.has(queue)))
      return { count: 0, next: undefined };
    const size = { maxCount: maxCount - (lane === 0 ? (transaction.claimedPuts.get(queue) ?? 0) : 0), maxBytes };
    const matches = scan?.matchesIn(queue, lane, size.maxCount);
    const [sql, which] = matches ? [NAMED, JSON.stringify(matches.sequences)] : [READY, lane];
    const selection = { channel: queue, sql, values: [queue.id, which] };
    const { rows, next } = matches?.sequences.length === 0 ? NOTHING_READ : reader.select(selection, size);
    claimed.push(...rows);
    const left = next ?? matches?.frontier;
    if (left && rows.length < size.maxCount && claim.rank !== undefined) unservedRanks.set(claim.channel, rank);
    return { count: rows.length, next: left };
  });
  if (queue) mark(transaction, queue, CLAIM_READY, claimed);
  return { lanes, rows: packAndFree([...followers.rows, ...claimed]), followed: followers.followed };
}

function mark({ sqlite }: StorageTransaction, queue: ChannelRow, sql: string, rows: readonly MessageRow[]): void {
  for (const [first, last] of runsOf(rows.map(({ columns }) => columns[COLUMN.sequence]))) {
    sqlite.run(sql, queue.lastSequence, queue.id, 0, first, last);
    queue.claimed = Math.max(queue.claimed, last);
  }
}

/**
 * Releases the claims of the last run. Any claimed entry may have been delivered, so each counts a delivery. The entry
 * that was claimed first also counts a failure, as the oldest unsettled delivery, unless a higher priority may have
 * kept it waiting.
 */
export function recoverClaims(transaction: StorageTransaction): void {
  const { sqlite, channels } = transaction;
  const claimed = "channel = ?1 AND delayed = 0 AND sequence <= ?2 AND claimed > 0";
  for (const { channel } of sqlite.all<{ channel: number }>("SELECT channel FROM claims")) {
    const queue = channels.withId(channel);
    const range = [queue.id, queue.claimed];
    const first = sqlite.number(
      `SELECT iif(priority = (SELECT max(priority) FROM entries WHERE ${claimed}), sequence, 0) FROM (
         SELECT priority, sequence FROM entries WHERE ${claimed} ORDER BY claimed, priority DESC, sequence LIMIT 1)`,
      ...range,
    );
    const returned = sqlite.all<{ group_name: string | null }>(
      `UPDATE entries SET ${UNCLAIM}, deliveries = deliveries + 1, failures = failures + (sequence = ?3), retry_at = 0
       WHERE ${claimed} RETURNING group_name`,
      ...range,
      first,
    );
    for (const { group_name } of returned) transaction.noteGroup(queue, group_name);
    queue.claimed = 0;
  }
  unblockGroups(transaction);
  discardLarge(sqlite);
}
