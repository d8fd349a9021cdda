import { AUDIT_TRAIL, GATEWAYS_AUDIT_TRAIL, HOST_PREFIX } from "../../../broker/channel.ts";
import type { BrokerTotals } from "../../../broker/management/channel-manager.ts";
import { DEAD_LETTER_PREFIX } from "../../../broker/queues/dead-letters.ts";
import { ChannelRows } from "../channel-rows.ts";
import { countComparer } from "../damage/counts.ts";
import type { DataFile } from "../file/data-file.ts";
import type { Sqlite } from "../file/sqlite.ts";
import { inHost } from "../host-bytes.ts";
import { savedDeclarations } from "../queue/declarations.ts";
import type { PendingEntries } from "../queue/pending.ts";
import { lastRemovalIn } from "../queue/removals.ts";
import { alongChannel, MessageReader, NOT_SET_ASIDE, packRows } from "../reads.ts";
import type { ChannelSummary, StorageQueries } from "../storage.ts";
import { believedDate, savedClock } from "../store/dates.ts";
import { countDeaths, find } from "./search.ts";

export const NOT_AUDIT_TRAIL = `name NOT IN ('${AUDIT_TRAIL}', '${GATEWAYS_AUDIT_TRAIL}')`;
const MATCHES = `${NOT_AUDIT_TRAIL} AND name >= ?7 AND (?1 IS NULL OR pattern = ?1) AND (?2 IS NULL OR instr(name, ?2) > 0)
  AND (?5 IS NULL OR EXISTS (SELECT 1 FROM json_each(?5) WHERE name GLOB value))
  AND (?6 IS NULL OR EXISTS (SELECT 1 FROM json_each(?6) WHERE ${inHost("value")}))`;
const AFTER_HOST = `substr(name, ${HOST_PREFIX.length + 1})`;
const LOCAL_NAME = `iif(name GLOB '${HOST_PREFIX}*', substr(${AFTER_HOST}, instr(${AFTER_HOST}, '.') + 1), name)`;
const COLUMNS = "channels.id, pattern, name, depth, bytes, delayed, last_sequence AS lastSequence, paused";
/** Stands in for `COLUMNS` when a channel has no row. `value` is the JSON array [pattern, name]. */
const NO_COLUMNS = `NULL AS id, value ->> 0 AS pattern, value ->> 1 AS name, 0 AS depth, 0 AS bytes, 0 AS delayed,
  coalesce((SELECT last_sequence FROM emptied WHERE name = value ->> 1 AND value ->> 0 = 'queues'),
    (SELECT last_sequence FROM emptied_stores WHERE name = value ->> 1 AND value ->> 0 = 'store'), 0) AS lastSequence,
  0 AS paused`;
const IS_VALUE = "name = value ->> 1 AND pattern = value ->> 0";

const KEPT = { queues: "entries WHERE delayed = 0 AND", store: `stored WHERE ${NOT_SET_ASIDE} AND` };

type ChannelListRow = Omit<ChannelSummary, "oldestTimestamp" | "firstSequence" | "isPaused"> & {
  readonly id: number | null;
  readonly paused: number;
};

/** A GLOB pattern that finds `text` in any case. SQLite's LIKE ignores case only for ASCII. */
function globFor(text: string): string {
  const classes = Array.from(text, (character) => {
    const cases = new Set([character, character.toLowerCase(), character.toUpperCase()]);
    const single = [...cases].filter((each) => [...each].length === 1);
    return single.length > 1 || "*?[".includes(character) ? `[${single.join("")}]` : character;
  });
  return `*${classes.join("")}*`;
}

/** Answers what an operator asks about the data. `present` gives the date of the latest commit. */
export function queriesOn(
  sqlite: Sqlite,
  file: DataFile | undefined,
  present: () => number,
  pending: () => PendingEntries,
): StorageQueries {
  function withOldest({ id, paused, ...channel }: ChannelListRow): ChannelSummary {
    const { pattern } = channel;
    const oldest =
      id !== null && (pattern === "queues" || pattern === "store")
        ? sqlite.first<{ sequence: number; stored_at: number }>(
            `SELECT sequence, stored_at FROM ${KEPT[pattern]} channel = ? ORDER BY sequence LIMIT 1`,
            id,
          )
        : undefined;
    const oldestTimestamp = oldest ? believedDate(sqlite, oldest.stored_at, present()) : null;
    return { ...channel, isPaused: paused === 1, oldestTimestamp, firstSequence: oldest?.sequence ?? null };
  }

  return {
    channels({ pattern, hosts, from = "", search, spellings, name, order, offset, limit }, alsoKnown) {
      const listed = `
        SELECT ${COLUMNS} FROM channels WHERE ${MATCHES} AND ${name === undefined ? "?3 IS NULL" : "name = ?3"}
        UNION ALL
        SELECT ${NO_COLUMNS} FROM json_each(?4) WHERE NOT EXISTS (SELECT 1 FROM channels WHERE ${IS_VALUE})`;
      const globs = spellings ? JSON.stringify(spellings.map(globFor)) : null;
      const prefixes = hosts ? JSON.stringify(hosts) : null;
      const values = [pattern ?? null, search ?? null, name ?? null, JSON.stringify(alsoKnown), globs, prefixes, from];
      const sorted = `SELECT * FROM (${listed}) ORDER BY ${order === "depth" ? "depth DESC, " : ""}name, pattern LIMIT ?8 OFFSET ?9`;
      return {
        channels: sqlite.all<ChannelListRow>(sorted, ...values, limit, offset).map(withOldest),
        total: sqlite.number(`SELECT count(*) FROM (${listed})`, ...values),
      };
    },

    namedChannels(names) {
      const one = `SELECT ${COLUMNS} FROM json_each(?1) CROSS JOIN channels ON ${IS_VALUE}
        UNION ALL SELECT ${NO_COLUMNS} FROM json_each(?1) LIMIT 1`;
      return names.map((name) => withOldest(sqlite.first(one, JSON.stringify([name])) as ChannelListRow));
    },

    totals() {
      const totals = sqlite.first(`
        SELECT total(depth) FILTER (WHERE pattern = 'queues') AS queued,
          total(depth) FILTER (WHERE pattern = 'queues' AND ${LOCAL_NAME} GLOB '${DEAD_LETTER_PREFIX}*') AS deadLetters,
          total(depth) FILTER (WHERE pattern = 'store' AND ${NOT_AUDIT_TRAIL}) AS stored, total(delayed) AS delayed,
          (SELECT count(*) FROM damaged) AS damaged
        FROM channels`) as BrokerTotals;
      return { ...totals, dataBytes: null, freeDiskBytes: null, ...file?.sizes };
    },

    pausedQueues: () =>
      sqlite.all<{ name: string }>("SELECT name FROM channels WHERE paused = 1").map(({ name }) => name),

    clock: () => savedClock(sqlite),

    declarations: () => savedDeclarations(sqlite),

    lastRemoval: () => lastRemovalIn(sqlite),

    queueNames(prefix, after, limit) {
      const names = `SELECT name FROM channels WHERE name >= max(?1, ?2) AND name < ?1 || char(1114111) AND name <> ?2
        AND pattern = 'queues' AND depth > 0 ORDER BY name LIMIT ?3`;
      return sqlite.all<{ name: string }>(names, prefix, after, limit).map(({ name }) => name);
    },

    browse(pattern, name, { after, limit, maxBytes }) {
      const channel = new ChannelRows(sqlite).find(pattern, name);
      if (!channel) return undefined;
      const selection = alongChannel(pattern, channel, after);
      const size = { maxCount: limit, maxBytes };
      return pending().showing(channel, () => packRows(new MessageReader(sqlite).select(selection, size).rows));
    },

    find(pattern, name, query, held) {
      const channel = new ChannelRows(sqlite).find(pattern, name);
      return pending().showing(channel, () => find(sqlite, channel, query, held));
    },

    countDeaths: (...details) => countDeaths(sqlite, ...details),

    compareCounts: countComparer(sqlite, (queue) => pending().countIn(queue)),

    backUp(target) {
      if (file) return file.backUp(target);
      sqlite.run("VACUUM INTO ?", target);
      return true;
    },
  };
}
