// Keeps the messages whose records are intact and whose channel and sequence are certain, and lists those lost.
import { decodeRows } from "../../../records.ts";
import { ChannelRows } from "../../channel-rows.ts";
import { readLarge } from "../../large-records.ts";
import { runsOf } from "../../queue/entries.ts";
import { WRITE_ALL } from "../../queue/pending.ts";
import { packRows } from "../../reads.ts";
import { type CheckedRecord, recordsIn } from "../check.ts";
import type { Sqlite } from "../sqlite.ts";
import { RECOVERED_PREFIX, UNCOUNTED } from "./channels.ts";

export interface Loss {
  readonly pattern: string;
  readonly channel: string;
  readonly count: number;
  /** Runs of sequences, from the first to the last, as far as they are known. */
  readonly sequences: readonly (readonly [number, number])[];
}

/** A temporary table of the messages that the damaged file's indexes mention. */
export const SEEN = {
  create: "CREATE TEMP TABLE seen (channel INTEGER, sequence INTEGER, visible_at INTEGER, expires_at INTEGER)",
  add: "INSERT INTO seen VALUES (?, ?, ?, ?)",
};

const UNPLACED = `${RECOVERED_PREFIX}unplaced`;
const PLACES = { queues: "entries", store: "stored" };
const KEPT = `SELECT channel, sequence, size, delayed FROM entries
  UNION ALL SELECT channel, sequence, size, 0 FROM stored`;
const SEEN_AS = (table: string): string =>
  `FROM seen WHERE seen.channel = ${table}.channel AND seen.sequence = ${table}.sequence`;

export function mendMessages(sqlite: Sqlite, now: number, notes: string[]): Loss[] {
  sqlite.exec("CREATE INDEX seen_order ON seen (channel, sequence)");
  dropStrangers(sqlite);
  // A channel that lost its row gets all that may have been pending for it, since a repeat is better than a loss.
  sqlite.exec(`UPDATE channels SET pending_from = 1 WHERE depth = ${UNCOUNTED} AND pattern = 'queues'; ${WRITE_ALL}`);
  dropUnreadable(sqlite);
  resetStates(sqlite);
  const losses = findLosses(sqlite);
  keepUnplaced(sqlite, now);
  recount(sqlite, now, notes);
  return losses;
}

/**
 * Deletes messages that a flipped bit put in the wrong channel. Such a channel holds more than it has counted, and no
 * index lists the message there.
 */
function dropStrangers(sqlite: Sqlite): void {
  for (const [pattern, table] of Object.entries(PLACES)) {
    const overfull = `SELECT id FROM channels WHERE depth != ${UNCOUNTED}
      AND depth + delayed < (SELECT count(*) FROM ${table} WHERE channel = channels.id)`;
    // A claimed entry can be missing from every index even in a sound file, so it is spared.
    const wasHeld = "claimed > 0 AND sequence <= (SELECT claimed FROM channels WHERE id = channel)";
    sqlite.exec(`DELETE FROM ${table} WHERE sequence < 1
      OR channel NOT IN (SELECT id FROM channels WHERE pattern = '${pattern}')
      OR channel IN (${overfull}) AND NOT EXISTS (SELECT 1 ${SEEN_AS(table)})
        AND NOT (${table === "entries" ? wasHeld : 0})`);
  }
}

/** Deletes messages whose records are damaged or contested. Leaves each intact body's size in the table `bodies`. */
function dropUnreadable(sqlite: Sqlite): void {
  sqlite.exec(`INSERT INTO seen (channel, sequence) SELECT channel, sequence FROM (${KEPT});
    UPDATE large_records SET length = (SELECT total(length(bytes)) FROM pieces WHERE large = large_records.id);
    CREATE TEMP TABLE bodies (record INTEGER PRIMARY KEY, size INTEGER)`);
  for (const table of ["records", "stored"]) {
    for (const record of recordsIn(sqlite, table)) {
      if (record.isIntact && record.id > 0)
        sqlite.run("INSERT INTO bodies VALUES (?, ?)", record.owner, bodyBytesOf(sqlite, record));
      else sqlite.run(`DELETE FROM ${table} WHERE id = ?`, record.id);
    }
  }
  const bodyBytes = (record: string): string => `(SELECT size FROM bodies WHERE bodies.record = ${record})`;
  const [queued, stored] = [bodyBytes("entries.record"), bodyBytes("-stored.id")];
  // A flipped bit can also point an entry at another message's record.
  const contested = "record IN (SELECT record FROM entries GROUP BY record HAVING count(*) > 1)";
  sqlite.exec(`DELETE FROM entries WHERE record NOT IN (SELECT id FROM records);
    DELETE FROM entries WHERE size != ${queued} AND ${contested};
    DELETE FROM entries WHERE shared != 1 AND ${contested};
    UPDATE entries SET size = ${queued} WHERE size != ${queued};
    UPDATE stored SET size = ${stored} WHERE size != ${stored};
    DELETE FROM large_records WHERE NOT EXISTS (SELECT 1 FROM bodies WHERE record = owner);
    DELETE FROM pieces WHERE large NOT IN (SELECT id FROM large_records)`);
}

function bodyBytesOf(sqlite: Sqlite, { owner, length, bytes }: CheckedRecord): number {
  const record = bytes ?? readLarge(sqlite, owner, length);
  return decodeRows(packRows([{ columns: [0, 0, 0, length, 0, 0, owner], record }]), "", 0)[0]?.size ?? 0;
}

/**
 * Releases all claims, and unblocks only the first entry of each group. Where an entry and an index disagree on a time,
 * the earlier `visible_at` and the later `expires_at` win, so that no message is hidden or lost.
 */
function resetStates(sqlite: Sqlite): void {
  const seen = (time: string): string => `(SELECT ${time} ${SEEN_AS("entries")})`;
  sqlite.exec(`
    UPDATE entries SET claimed = 0, deliveries = deliveries + 1, retry_at = 0 WHERE claimed != 0;
    UPDATE entries SET visible_at = min(visible_at, coalesce(${seen("min(visible_at)")}, visible_at))
      WHERE visible_at NOTNULL;
    UPDATE entries SET expires_at = nullif(max(expires_at, coalesce(${seen("max(expires_at)")}, 0)), 0)
      WHERE expires_at NOTNULL;
    UPDATE OR IGNORE entries SET delayed = 0 WHERE delayed != 0 AND (delayed != 1 OR visible_at IS NULL);
    UPDATE entries SET sent_as = NULL WHERE sent_as NOT BETWEEN 1 AND sequence;
    UPDATE entries SET blocked = group_name NOTNULL WHERE blocked != (group_name NOTNULL);
    UPDATE entries SET blocked = 0 WHERE (channel, sequence) IN (
      SELECT channel, min(sequence) FROM entries WHERE group_name NOTNULL GROUP BY channel, group_name);
    UPDATE stored SET stored_at = 0 WHERE stored_at < 0; -- no reader starts that early
    UPDATE channels SET claimed = 0;
    DELETE FROM claims`);
}

/** A channel's stored count says how many messages are missing. The indexes, which may be damaged, only say which. */
function findLosses(sqlite: Sqlite): Loss[] {
  type Counted = { id: number; pattern: keyof typeof PLACES; name: string; count: number | null };
  const losses = new Map<string, { pattern: string; channel: string; count: number; sequences: number[] }>();
  const sequencesOf = (sql: string, ...values: (string | number)[]): number[] =>
    JSON.parse(
      sqlite.first<{ list: string }>(`SELECT json_group_array(sequence) AS list FROM (${sql})`, ...values)?.list ??
        "[]",
    );
  const add = (pattern: string, channel: string, count: number, sequences: number[]): void => {
    const known = losses.get(`${pattern} ${channel}`) ?? { count: 0, sequences: [] as number[] };
    const loss = { pattern, channel, count: known.count + count, sequences: known.sequences.concat(sequences) };
    if (count > 0) losses.set(`${pattern} ${channel}`, loss);
  };
  const counted = `SELECT id, pattern, name, iif(depth = ${UNCOUNTED}, NULL, depth + delayed) AS count FROM channels
    WHERE pattern IN ('queues', 'store')`;
  for (const { id, pattern, name, count } of sqlite.all<Counted>(counted)) {
    const kept = `FROM ${PLACES[pattern]} WHERE channel = ?1`;
    const gone = sequencesOf(`SELECT sequence FROM seen WHERE channel = ?1 EXCEPT SELECT sequence ${kept}`, id);
    add(pattern, name, count === null ? gone.length : count - sqlite.number(`SELECT count(*) ${kept}`, id), gone);
  }
  // A set-aside store message is still in its channel's count, so the loop above has already counted it.
  const setAside = "FROM damaged WHERE (pattern = 'queues' OR record IS NULL)";
  for (const { pattern, name } of sqlite.all<Counted>(`SELECT DISTINCT pattern, channel AS name ${setAside}`)) {
    const sequences = sequencesOf(`SELECT sequence ${setAside} AND pattern = ? AND channel = ?`, pattern, name);
    add(pattern, name, sequences.length, sequences);
  }
  sqlite.exec("DELETE FROM damaged");
  return Array.from(losses.values(), (loss) => ({ ...loss, sequences: runsOf(loss.sequences) }));
}

/** A record does not name its queue, so intact records that have lost their entries go to the queue `UNPLACED`. */
function keepUnplaced(sqlite: Sqlite, now: number): void {
  const done = "SELECT record FROM unfreed EXCEPT SELECT record FROM entries";
  sqlite.exec(
    `DELETE FROM bodies WHERE record IN (${done}); DELETE FROM records WHERE id IN (${done}); DELETE FROM unfreed`,
  );
  const { id, lastSequence } = new ChannelRows(sqlite).findOrAdd("queues", UNPLACED);
  const last = Math.max(lastSequence, sqlite.number("SELECT max(sequence) FROM entries WHERE channel = ?", id));
  sqlite.run(
    `INSERT INTO entries (channel, delayed, sequence, record, size, stored_at)
     SELECT ?, 0, ? + row_number() OVER (ORDER BY record), record, size, ?
     FROM bodies WHERE record > 0 AND record NOT IN (SELECT record FROM entries)`,
    id,
    last,
    now,
  );
}

function recount(sqlite: Sqlite, now: number, notes: string[]): void {
  const channels = new ChannelRows(sqlite);
  for (const { id } of sqlite.all<{ id: number }>("SELECT id FROM channels")) {
    const row = channels.withId(id);
    const counts = `SELECT total(NOT delayed) AS depth, total(size * NOT delayed) AS bytes, total(delayed) AS delayed,
      total(size * delayed) AS delayedBytes FROM (${KEPT}) WHERE channel = ?`;
    const isRecovered = row.name.startsWith(RECOVERED_PREFIX) && (row.depth === UNCOUNTED || row.name === UNPLACED);
    // Store readers resume after the last sequence that they saw, so lost messages' sequences must not be reused.
    const last = `SELECT max(sequence) FROM ${row.depth === UNCOUNTED ? "seen" : `(${KEPT})`} WHERE channel = ?`;
    row.lastSequence = Math.max(row.lastSequence, sqlite.number(last, id));
    Object.assign(row, sqlite.first(counts, id));
    if (!isRecovered || row.depth + row.delayed === 0) continue;
    // Nobody knows who may read these messages, so pause the queue, or a wildcard consumer could take them.
    row.paused = Number(row.pattern === "queues");
    const place = row.paused ? "paused queue" : "store channel";
    notes.push(
      `Intact messages whose channel is not known are in the ${place} ${row.name}: ${row.depth + row.delayed}`,
    );
  }
  channels.save(now);
}
