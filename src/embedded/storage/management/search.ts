// An operator's search of a channel, a slice at a time. Commits go on between the slices.
import type {
  DeathCount,
  DurablePattern,
  FindQuery,
  FoundMessage,
} from "../../../broker/management/channel-manager.ts";
import { filters, matcherOf } from "../../../broker/management/search.ts";
import { decodeRows, type Entry } from "../../records.ts";
import { type ChannelRow, ChannelRows } from "../channel-rows.ts";
import type { Sqlite } from "../file/sqlite.ts";
import { entriesBeyond, type StoredDeath } from "../queue/entries.ts";
import { MessageReader, namedInChannel, packRows } from "../reads.ts";
import type { EntryDelay, FoundRows, StorageQueries } from "../storage.ts";
import { SLICE_ROWS } from "../transaction.ts";

const NOTHING: FoundRows = { rows: undefined, waits: [], next: undefined, anyBehind: false, scanned: 0 };

type EntryPosition = [sequence: number, wait: EntryDelay];

function positionsBeyond(
  sqlite: Sqlite,
  channel: ChannelRow,
  from: number,
  backwards: boolean,
  limit: number,
): EntryPosition[] {
  const rows =
    channel.pattern === "queues"
      ? entriesBeyond("SELECT sequence, delayed, visible_at FROM entries WHERE", backwards)
      : `SELECT sequence, 0 AS delayed, NULL AS visible_at FROM stored WHERE channel = ?1 + 0
         AND sequence ${backwards ? "< ?2 ORDER BY sequence DESC" : "> ?2 ORDER BY sequence"} LIMIT ?3 + 0`;
  const sql = `SELECT json_group_array(json_array(sequence, json_array(delayed, visible_at))) AS rows FROM (${rows})`;
  return JSON.parse(sqlite.first<{ rows: string }>(sql, channel.id, from, limit)?.rows ?? "[]");
}

/** The times of the result are steady ones. */
export function foundInQueue(
  entry: Entry,
  [delayed, visibleAt]: EntryDelay,
  isHeld: boolean,
): FoundMessage & { message: Entry } {
  const stored: StoredDeath | undefined = entry.death;
  const [priority, group] = [stored?.priority ?? entry.priority, stored?.group ?? entry.group];
  const state = delayed ? "delayed" : visibleAt ? "retry" : isHeld ? "held" : "waiting";
  return {
    state,
    message: { ...entry, policy: { ...entry.policy, priority, group, deliverAt: visibleAt ?? undefined } },
  };
}

export function find(
  sqlite: Sqlite,
  pattern: DurablePattern,
  name: string,
  query: FindQuery,
  held: readonly number[],
): FoundRows {
  const { from, backwards = false, limit } = query;
  const channel = new ChannelRows(sqlite).find(pattern, name);
  if (!channel) return NOTHING;
  const maxCount = filters(query) ? SLICE_ROWS : limit;
  const positions = positionsBeyond(sqlite, channel, from, backwards, maxCount + 1);
  const selection = namedInChannel(
    pattern,
    channel,
    positions.map(([sequence]) => sequence),
  );
  const { rows } = new MessageReader(sqlite).select(selection, { maxCount, maxBytes: Number.POSITIVE_INFINITY });
  const waitAt = (index: number): EntryDelay => (positions[index] as EntryPosition)[1];

  let chosen = [...rows.keys()];
  if (filters(query)) {
    const [matches, isHeld, entries] = [matcherOf(query), new Set(held), decodeRows(packRows(rows), name, 0)];
    chosen = chosen.filter((index) => {
      const entry = entries[index] as Entry;
      return matches(
        pattern === "store" ? { message: entry } : foundInQueue(entry, waitAt(index), isHeld.has(entry.sequence)),
      );
    });
  }
  const scanned = chosen.length > limit ? (chosen[limit - 1] as number) + 1 : rows.length;
  chosen = chosen.slice(0, limit);
  return {
    rows: packRows(chosen.flatMap((index) => rows[index] ?? [])),
    waits: chosen.map(waitAt),
    next: scanned < positions.length ? positions[scanned - 1]?.[0] : undefined,
    anyBehind: positionsBeyond(sqlite, channel, from + (backwards ? -1 : 1), !backwards, 1).length > 0,
    scanned,
  };
}

const DEATHS = `SELECT death IS NOT NULL AS isDead, death ->> 'cause' AS cause, death ->> 'reason' AS reason,
  count(*) AS count, max(sequence) AS last FROM (${entriesBeyond("SELECT sequence, death FROM entries WHERE")}) GROUP BY 1, 2, 3`;

export function countDeaths(sqlite: Sqlite, name: string, from: number): ReturnType<StorageQueries["countDeaths"]> {
  const queue = new ChannelRows(sqlite).find("queues", name);
  const groups = queue
    ? sqlite.all<DeathCount & { isDead: number; last: number }>(DEATHS, queue.id, from, SLICE_ROWS)
    : [];
  const isFull = groups.reduce((total, { count }) => total + count, 0) === SLICE_ROWS;
  const dead = groups.filter(({ isDead }) => isDead);
  return {
    deaths: dead.map(({ cause, reason, count }) => ({ cause: cause ?? undefined, reason: reason ?? undefined, count })),
    next: isFull ? Math.max(...groups.map(({ last }) => last)) : undefined,
  };
}
