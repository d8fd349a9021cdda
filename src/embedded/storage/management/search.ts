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
import { MessageReader, NOT_SET_ASIDE, namedInChannel, packRows } from "../reads.ts";
import type { EntryPlace, FoundRows, StorageQueries } from "../storage.ts";
import { SLICE_ROWS } from "../transaction.ts";

const NOTHING: FoundRows = { rows: undefined, places: [], next: undefined, anyBehind: false, scanned: 0 };

function placesBeyond(
  sqlite: Sqlite,
  channel: ChannelRow,
  from: number,
  backwards: boolean,
  limit: number,
): EntryPlace[] {
  const rows =
    channel.pattern === "queues"
      ? entriesBeyond("sequence, delayed, visible_at, by_rule", "1", backwards)
      : `SELECT sequence, sequence AS number, 0 AS delayed, NULL AS visible_at, 0 AS by_rule FROM stored
         WHERE ${NOT_SET_ASIDE} AND channel = ?1 + 0 AND sequence ${backwards ? "< ?2 ORDER BY sequence DESC" : "> ?2 ORDER BY sequence"} LIMIT ?3 + 0`;
  const sql = `SELECT json_group_array(json_array(sequence, number, delayed, visible_at, by_rule)) AS rows FROM (${rows})`;
  return JSON.parse(sqlite.first<{ rows: string }>(sql, channel.id, from, limit)?.rows ?? "[]");
}

/** The times in the result are in steady time. */
export function foundInQueue(
  entry: Entry,
  [, number, delayed, visibleAt, byRule]: EntryPlace,
  isHeld: boolean,
  hasRuleTtl = false,
): FoundMessage & { message: Entry } {
  const stored: StoredDeath | undefined = entry.death;
  const [priority, group] = [stored?.priority ?? entry.priority, stored?.group ?? entry.group];
  const state = delayed ? "delayed" : visibleAt ? "retry" : isHeld ? "held" : "waiting";
  // `by_rule` is NULL in entries from before data version 6, so guess from whether the queue has a `ttlMs`.
  const expiresByRule = byRule === null ? hasRuleTtl && entry.policy.expiresAt !== undefined : byRule === 1;
  const policy = { ...entry.policy, priority, group, deliverAt: visibleAt ?? undefined, expiresByRule };
  return { state, message: { ...entry, sequence: number, policy } };
}

export function find(
  sqlite: Sqlite,
  channel: ChannelRow | undefined,
  query: FindQuery,
  held: readonly number[],
): FoundRows {
  const { from, backwards = false, limit } = query;
  if (!channel) return NOTHING;
  const [pattern, name] = [channel.pattern as DurablePattern, channel.name];
  const maxCount = filters(query) ? SLICE_ROWS : limit;
  const places = placesBeyond(sqlite, channel, from, backwards, maxCount + 1);
  const selection = namedInChannel(
    pattern,
    channel,
    places.map(([sequence]) => sequence),
  );
  const { rows } = new MessageReader(sqlite).select(selection, { maxCount, maxBytes: Number.POSITIVE_INFINITY });
  const placeAt = (index: number): EntryPlace => places[index] as EntryPlace;

  let chosen = [...rows.keys()];
  if (filters(query)) {
    const [matches, isHeld, entries] = [matcherOf(query), new Set(held), decodeRows(packRows(rows), name, 0)];
    chosen = chosen.filter((index) => {
      const entry = entries[index] as Entry;
      return matches(
        pattern === "store" ? { message: entry } : foundInQueue(entry, placeAt(index), isHeld.has(entry.sequence)),
      );
    });
  }
  const scanned = chosen.length > limit ? (chosen[limit - 1] as number) + 1 : rows.length;
  chosen = chosen.slice(0, limit);
  return {
    rows: packRows(chosen.flatMap((index) => rows[index] ?? [])),
    places: chosen.map(placeAt),
    next: scanned < places.length ? places[scanned - 1]?.[1] : undefined,
    anyBehind: placesBeyond(sqlite, channel, from + (backwards ? -1 : 1), !backwards, 1).length > 0,
    scanned,
  };
}

const DEATHS = `SELECT death IS NOT NULL AS isDead, death ->> 'cause' AS cause, death ->> 'reason' AS reason,
  count(*) AS count, max(number) AS last FROM (${entriesBeyond("death")}) GROUP BY 1, 2, 3`;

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
