// The operations on a queue's entries. An entry is ready when it is not claimed, not blocked and not hidden until a
// later time. A group has one entry that is not blocked, or several that are all claimed for one consumer.

import { inHostOf, localNameOf } from "../../../broker/channel.ts";
import { type Death, deadLetterChannelOf, holdsDeadLetters } from "../../../broker/queues/dead-letters.ts";
import type { DeadLetter } from "../../../broker/queues/disposition.ts";
import { deadLetterPriorityIn, expiryOf } from "../../../broker/queues/settings.ts";
import { type ChannelRow, count } from "../channel-rows.ts";
import type { EntrySettlement, Settlement } from "../storage.ts";
import type { StorageTransaction } from "../transaction.ts";

export interface EntryRow {
  readonly channel: number;
  readonly delayed: number;
  readonly sequence: number;
  /** The sequence that an operator knows the entry by: see `entriesBeyond`. */
  readonly number: number;
  readonly record: number;
  readonly size: number;
  readonly priority: number;
  readonly claimed: number;
  readonly deliveries: number;
  readonly visible_at: number | null;
  readonly expires_at: number | null;
  readonly by_rule: number | null;
  readonly group_name: string | null;
  readonly reason: string | null;
  readonly death: string | null;
}

/** A dead letter loses its group and priority. They are kept here, and restored if it is moved back. */
export type StoredDeath = Death & {
  readonly priority?: number;
  readonly group?: string | null;
};

/** A longer route is treated as a cycle of dead-letter queues. */
const MAX_ROUTE_LENGTH = 64;

const COLUMNS = `channel, delayed, sequence, record, size, priority, claimed, deliveries, visible_at, expires_at, by_rule,
  group_name, reason, death`;
export const SELECT_ENTRIES = `SELECT ${COLUMNS}, coalesce(sent_as, sequence) AS number FROM entries`;
const RENUMBERED = "FROM entries INDEXED BY entries_renumbered WHERE channel = ?1 + 0 AND sent_as";
export const ONE_ENTRY = "channel = ? AND delayed = ? AND sequence = ?";
export const UNCLAIM = "claimed = 0, blocked = group_name IS NOT NULL";
export const RUN = "channel = ? AND delayed = ? AND sequence BETWEEN ? AND ?";
const DELETE_RECORDS = "DELETE FROM records WHERE id BETWEEN ? AND ?";
const SHARED = "SELECT 1 FROM entries INDEXED BY entries_shared WHERE shared = 1";
const DELETE_UNUSED_RECORDS = `${DELETE_RECORDS} AND NOT EXISTS (${SHARED} AND entries.record = records.id)
  AND id NOT IN (SELECT record FROM pending)`;
const DELETE_ENTRIES = `DELETE FROM entries WHERE ${RUN}`;
const RELEASE_RUN = `UPDATE OR FAIL entries SET ${UNCLAIM} WHERE ${RUN} RETURNING expires_at`;
const DEFER = `UPDATE OR FAIL entries SET ${UNCLAIM}, deliveries = ?, failures = ?, reason = ?, retry_at = ?, visible_at = ?
  WHERE ${ONE_ENTRY} RETURNING expires_at`;
const MOVE = `UPDATE OR FAIL entries SET channel = ?, delayed = ?, sequence = ?, stored_at = ?, priority = ?, claimed = 0,
  blocked = ?, deliveries = 0, failures = 0, retry_at = 0, visible_at = ?, expires_at = ?, by_rule = ?, group_name = ?,
  reason = NULL, sent_as = NULL, death = ? WHERE ${ONE_ENTRY}`;
const SHOW = `UPDATE OR FAIL entries SET visible_at = NULL, retry_at = min(retry_at, ?), stored_at = iif(delayed, ?, stored_at),
  delayed = 0, sequence = ?, sent_as = coalesce(sent_as, ?) WHERE ${ONE_ENTRY}`;
const OF_GROUP = "FROM entries INDEXED BY entries_group WHERE channel = ?1 + 0 AND group_name = value";
const UNBLOCK = `UPDATE OR FAIL entries SET blocked = 0 WHERE channel = ?1 + 0 AND delayed IN (0, 1) AND sequence IN (
  SELECT (SELECT iif(blocked, sequence, NULL) ${OF_GROUP} ORDER BY blocked, sequence LIMIT 1) FROM json_each(?2))`;
const BUSY_GROUPS = `SELECT json_group_array(key) AS keys FROM json_each(?2) WHERE EXISTS (SELECT 1 ${OF_GROUP})`;

/**
 * SQL for up to ?3 entries of queue ?1 whose `number` is beyond ?2, in order of number. The end of a delay gives an
 * entry a new sequence, but its number stays the sequence that it had on arrival. So a walk by number meets each
 * message once, even if the walk takes many commits.
 */
export function entriesBeyond(columns = COLUMNS, condition = "1", backwards = false): string {
  const [beyond, within, order, end] = backwards ? ["<", ">", "DESC", 0] : [">", "<", "", 9e18];
  // Without this bound, every slice would step over all the renumbered entries that lie ahead of it.
  const bound = `SELECT sent_as ${RENUMBERED} ${beyond} ?2 AND ${condition} ORDER BY sent_as ${order} LIMIT 1 OFFSET ?3 + 0`;
  const asSent = `SELECT ${columns}, sequence AS number FROM entries WHERE channel = ?1 + 0 AND sequence ${beyond} ?2
    AND ${condition} AND sent_as IS NULL AND sequence ${within} coalesce((${bound}), ${end}) AND delayed =`;
  return `${asSent} 0 UNION ALL ${asSent} 1
    UNION ALL SELECT ${columns}, sent_as ${RENUMBERED} ${beyond} ?2 AND ${condition} ORDER BY number ${order} LIMIT ?3 + 0`;
}

/** Like `entriesBeyond`, but only for the entries whose numbers are in the JSON array ?4. */
export const NAMED_ENTRIES = `SELECT * FROM (
  ${SELECT_ENTRIES} WHERE channel = ?1 + 0 AND delayed IN (0, 1) AND sequence IN (SELECT value FROM json_each(?4))
    AND sent_as IS NULL
  UNION ALL SELECT ${COLUMNS}, sent_as ${RENUMBERED} IN (SELECT value FROM json_each(?4))
) WHERE number > ?2 ORDER BY number LIMIT ?3 + 0`;

export function settleEntries(transaction: StorageTransaction, settlement: EntrySettlement): void {
  const { sqlite, channels, now } = transaction;
  const queue = channels.find("queues", settlement.channel);
  if (!queue) return;
  const noteReturned = (rows: Pick<EntryRow, "expires_at">[]): void => {
    for (const { expires_at } of rows) transaction.noteDue(expires_at);
  };
  const entryAt = (sequence: number): EntryRow | undefined =>
    sqlite.first(`${SELECT_ENTRIES} WHERE ${ONE_ENTRY}`, queue.id, 0, sequence);
  const noteBack = (sequences: readonly number[]): void => {
    transaction.noteReady(queue, sequences);
    // A unit can reach the disk after its queue was removed and swept. No sweep follows, so delete its entries here.
    for (const sequence of sequences) {
      const entry = sequence <= queue.removedThrough && entryAt(sequence);
      if (entry) remove(transaction, entry);
    }
  };
  switch (settlement.kind) {
    case "remove":
      // Cache the answer before the entries are deleted, since they may be the only ones that share a record.
      hasShared(transaction);
      for (const run of runsOf(settlement.sequences)) queue.depth -= sqlite.run(DELETE_ENTRIES, queue.id, 0, ...run);
      for (const run of runsOf(settlement.records)) removeRecords(transaction, queue, ...run);
      queue.bytes -= settlement.bytes;
      for (const group of settlement.groups) transaction.noteGroup(queue, group);
      break;
    case "release":
      for (const run of runsOf(settlement.sequences)) noteReturned(sqlite.all(RELEASE_RUN, queue.id, 0, ...run));
      noteBack(settlement.sequences);
      for (const group of settlement.groups) transaction.noteGroup(queue, group);
      break;
    case "defer": {
      const { sequence, deliveries, failures, reason = null, retryAt = 0 } = settlement;
      const visibleAt = retryAt > now ? retryAt : null;
      noteReturned(sqlite.all(DEFER, deliveries, failures, reason, retryAt, visibleAt, queue.id, 0, sequence));
      noteBack([sequence]);
      transaction.givenBack.add(queue);
      transaction.noteDue(visibleAt);
      transaction.noteGroup(queue, settlement.group);
      break;
    }
    case "move": {
      const entry = entryAt(settlement.sequence);
      if (entry) move(transaction, entry, settlement.to, settlement.death);
      break;
    }
    case "idle":
      queue.claimed = 0;
      break;
  }
}

/** The entry that a "withdraw" names, unless it has gone, its queue was removed, or a consumer holds it. */
export function withdrawable(
  transaction: StorageTransaction,
  { channel, number }: Settlement & { kind: "withdraw" },
): EntryRow | undefined {
  const queue = transaction.channels.find("queues", channel);
  const entry = queue && transaction.sqlite.first<EntryRow>(entriesBeyond(), queue.id, number - 1, 1);
  return entry?.number === number && !entry.claimed && !isRemoved(transaction, entry) ? entry : undefined;
}

export function withdraw(transaction: StorageTransaction, settlement: Settlement & { kind: "withdraw" }): void {
  const entry = withdrawable(transaction, settlement);
  if (entry) remove(transaction, entry);
}

/** Whether the entry's queue was removed, so that the entry only waits to be swept. */
export function isRemoved({ channels }: StorageTransaction, { channel, sequence }: EntryRow): boolean {
  return sequence <= channels.withId(channel).removedThrough;
}

export function remove(transaction: StorageTransaction, entry: EntryRow): void {
  removeEntry(transaction, entry);
  removeRecords(transaction, transaction.channels.withId(entry.channel), entry.record, entry.record);
}

/** Unlike `remove`, leaves the entry's record in place. */
export function removeEntry(transaction: StorageTransaction, entry: EntryRow): void {
  transaction.sqlite.run(DELETE_ENTRIES, entry.channel, entry.delayed, entry.sequence, entry.sequence);
  leave(transaction, entry);
}

/**
 * Moves an entry to the end of a queue and resets its delivery counts. With `death`, the entry becomes a dead letter.
 * Without, it keeps its sender's delay and expiry, and a dead letter moved to a dead-letter queue stays a dead letter.
 */
export function move(transaction: StorageTransaction, entry: EntryRow, asked: string, death?: Death): void {
  const { sqlite, channels, rules, timestamp, now } = transaction;
  if (death && isRemoved(transaction, entry)) {
    remove(transaction, entry);
    return;
  }
  const earlier = deathOf(entry);
  const route = death?.deliveries === 0 ? [...(earlier?.route ?? []), death.origin] : undefined;
  const name = localNameOf(asked);
  const refills = death?.cause === "overflow" && name === death.origin;
  const goesRound = death && (refills || (route && (route.includes(name) || route.length > MAX_ROUTE_LENGTH)));
  const to = goesRound ? deadLetterChannelOf(inHostOf(asked, death.origin)) : asked;
  const alive = { priority: earlier?.priority ?? entry.priority, group: earlier?.group ?? entry.group_name };
  const kept = holdsDeadLetters(to) && localNameOf(to) !== earlier?.origin ? entry.death : null;
  const first = earlier && (earlier.first ?? { origin: earlier.origin, cause: earlier.cause, topic: earlier.topic });
  // A dead letter that was moved straight here still has the topic of its earlier life in its record.
  const topic = earlier && !earlier.via ? "" : undefined;
  const past = {
    ...alive,
    first,
    topic,
    at: timestamp,
    route: holdsDeadLetters(to) && !rules.definitionOf(to) ? undefined : route,
  };
  const stored = death ? JSON.stringify({ ...death, ...past } satisfies StoredDeath) : kept;
  const { priority, group } = stored
    ? { priority: deadLetterPriorityIn(rules.of(to), alive.priority), group: null }
    : alive;
  const visibleAt = entry.delayed && !death ? entry.visible_at : null;
  const ownExpiry = (death ?? earlier) || expiresByRule(transaction, entry) ? null : entry.expires_at;
  const expiresAt = ownExpiry ?? expiryOf(rules.of(to), visibleAt ?? now) ?? null;
  const target = channels.findOrAdd("queues", to);
  const delayed = Number(visibleAt !== null);
  const place = [target.id, delayed, ++target.lastSequence, timestamp, priority, Number(group !== null)];
  const times = [visibleAt, expiresAt, Number(ownExpiry === null)];
  sqlite.run(MOVE, ...place, ...times, group, stored, entry.channel, entry.delayed, entry.sequence);
  leave(transaction, entry);
  count(target, 1, entry.size, delayed);
  transaction.grown.add(to);
  transaction.noteGroup(target, group);
  transaction.noteDue(expiresAt);
  if (!death) return;
  transaction.deadLettered++;
  transaction.gotDeadLetters.add(target);
}

/** Whether the expiry came from the queue's `ttlMs`. For an entry from before data version 6, that is a guess. */
export function expiresByRule({ channels, rules }: StorageTransaction, { by_rule, channel }: EntryRow): boolean {
  return by_rule === null ? rules.of(channels.withId(channel).name).ttlMs !== undefined : by_rule === 1;
}

export function deathOf({ death }: EntryRow): StoredDeath | undefined {
  return death === null ? undefined : JSON.parse(death);
}

/** Makes a hidden entry visible. A delayed message gets a new sequence, at the queue's end, unless it is in a group. */
export function show(transaction: StorageTransaction, entry: EntryRow): void {
  const { sqlite, channels, now, timestamp } = transaction;
  const { channel, delayed, sequence, size, group_name } = entry;
  const queue = channels.withId(channel);
  const place = delayed && !group_name ? [++queue.lastSequence, sequence] : [sequence, null];
  sqlite.run(SHOW, now, timestamp, ...place, channel, delayed, sequence);
  count(queue, -1, size, delayed);
  count(queue, 1, size);
  transaction.noteReady(queue, [sequence]);
}

/** Discards or dead-letters an unclaimed entry, as `decide` says. */
export function disposeOf(
  transaction: StorageTransaction,
  entry: EntryRow,
  decide: (history: { channel: string; deliveries: number; reason: string | undefined }) => DeadLetter | "discard",
): void {
  const { name } = transaction.channels.withId(entry.channel);
  const disposition = decide({ channel: name, deliveries: entry.deliveries, reason: entry.reason ?? undefined });
  if (disposition === "discard") remove(transaction, entry);
  else move(transaction, entry, disposition.to, disposition.death);
}

/** The groups whose new entries must start blocked: those with an entry already, or awaiting `unblockGroups`. */
export function busyGroups(
  { sqlite, changedGroups }: StorageTransaction,
  queue: ChannelRow,
  groups: readonly string[],
): Set<string> {
  const { keys } = sqlite.first(BUSY_GROUPS, queue.id, JSON.stringify(groups)) as { keys: string };
  const present = (JSON.parse(keys) as number[]).map((key) => groups[key] as string);
  return new Set([...present, ...(changedGroups.get(queue) ?? [])]);
}

/** Unblocks the first entry of each changed group, unless the group still has an entry that is not blocked. */
export function unblockGroups(transaction: StorageTransaction): void {
  const { sqlite, changedGroups, grown, scans } = transaction;
  for (const [queue, groups] of changedGroups) {
    const values = [queue.id, JSON.stringify([...groups])];
    if (scans.anyIn(queue.name)) {
      const rows = sqlite.all<Pick<EntryRow, "sequence">>(`${UNBLOCK} RETURNING sequence`, ...values);
      if (rows.length > 0)
        transaction.noteReady(
          queue,
          rows.map(({ sequence }) => sequence),
        );
    } else if (sqlite.run(UNBLOCK, ...values) > 0) grown.add(queue.name);
  }
  changedGroups.clear();
}

/** SQLite cannot delete from a damaged page or its neighbours. Such records stay, and are listed in `unfreed`. */
function removeRecords(transaction: StorageTransaction, queue: ChannelRow, first: number, last: number): void {
  const { sqlite, damage } = transaction;
  const work = (): undefined => {
    if (hasShared(transaction)) sqlite.run(DELETE_UNUSED_RECORDS, first, last);
    else if (sqlite.run(DELETE_RECORDS, first, last) <= last - first)
      damage.findings.add(`corrupt: an entry of ${JSON.stringify(queue.name)} had no record, or another message's`);
    transaction.removeLarge(first, last);
  };
  if (!damage.guard(removeRecords, work, { pattern: "queues", channel: queue.name, isBrief: true })) return;
  // Without this list, a repair would take the records for messages that lost their entries, and bring them back.
  for (let record = first; record <= last; record++) sqlite.run("INSERT OR IGNORE INTO unfreed VALUES (?)", record);
}

function hasShared(transaction: StorageTransaction): boolean {
  transaction.hasShared ??=
    transaction.sqlite.number(`SELECT EXISTS (${SHARED}) OR EXISTS (SELECT 1 FROM pending)`) === 1;
  return transaction.hasShared;
}

function leave(transaction: StorageTransaction, { channel, size, delayed, group_name }: EntryRow): void {
  const queue = transaction.channels.withId(channel);
  count(queue, -1, size, delayed);
  transaction.noteGroup(queue, group_name);
}

/** Sorts the numbers into ranges [first, last]. Consumers ACK mostly in order, so a few ranges cover many messages. */
export function runsOf(sequences: readonly number[]): [number, number][] {
  const runs: [number, number][] = [];
  for (const sequence of Float64Array.from(sequences).sort()) {
    const last = runs[runs.length - 1];
    if (last?.[1] === sequence - 1) last[1] = sequence;
    else runs.push([sequence, sequence]);
  }
  return runs;
}
