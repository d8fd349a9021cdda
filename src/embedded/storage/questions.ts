import { ChannelRows } from "./channel-rows.ts";
import { believedDate, savedClock } from "./dates.ts";
import { savedDeclarations } from "./declarations.ts";
import { alongChannel, packRows, Reader } from "./reads.ts";
import { lastRemovalIn } from "./removals.ts";
import type { Sqlite } from "./sqlite.ts";
import type { KeptChannel, Questions } from "./storage.ts";

const MATCHES = "(?1 IS NULL OR pattern = ?1) AND (?2 IS NULL OR instr(name, ?2) > 0)";

const KEPT = { queues: "entries WHERE delayed = 0 AND", store: "stored WHERE" };

type Listed = Omit<KeptChannel, "oldestTimestamp" | "firstSequence"> & { readonly id: number | null };

/** Answers what an operator asks about the data. `present` gives the date of the latest commit. */
export function questionsAbout(sqlite: Sqlite, present: () => number): Questions {
  function withOldest({ id, ...channel }: Listed): KeptChannel {
    const { pattern } = channel;
    const oldest =
      id !== null && (pattern === "queues" || pattern === "store")
        ? sqlite.first<{ sequence: number; stored_at: number }>(
            `SELECT sequence, stored_at FROM ${KEPT[pattern]} channel = ? ORDER BY sequence LIMIT 1`,
            id,
          )
        : undefined;
    const oldestTimestamp = oldest ? believedDate(sqlite, oldest.stored_at, present()) : null;
    return { ...channel, oldestTimestamp, firstSequence: oldest?.sequence ?? null };
  }

  return {
    channels({ pattern, search, name, order, offset, limit }, alsoKnown) {
      const listed = `
        SELECT id, pattern, name, depth, bytes, delayed, last_sequence AS lastSequence FROM channels
        WHERE ${MATCHES} AND ${name === undefined ? "?3 IS NULL" : "name = ?3"}
        UNION ALL
        SELECT NULL, value ->> 0, value ->> 1, 0, 0, 0,
          coalesce((SELECT last_sequence FROM emptied WHERE name = value ->> 1 AND value ->> 0 = 'queues'),
            (SELECT last_sequence FROM emptied_stores WHERE name = value ->> 1 AND value ->> 0 = 'store'), 0)
        FROM json_each(?4)
        WHERE NOT EXISTS (SELECT 1 FROM channels WHERE name = value ->> 1 AND pattern = value ->> 0)`;
      const values = [pattern ?? null, search ?? null, name ?? null, JSON.stringify(alsoKnown)];
      const sorted = `SELECT * FROM (${listed}) ORDER BY ${order === "depth" ? "depth DESC, " : ""}name, pattern LIMIT ?5 OFFSET ?6`;
      return {
        channels: sqlite.all<Listed>(sorted, ...values, limit, offset).map(withOldest),
        total: sqlite.number(`SELECT count(*) FROM (${listed})`, ...values),
      };
    },

    totals() {
      const [totals] = sqlite.all<{ queued: number; deadLetters: number; stored: number }>(`
        SELECT total(depth) FILTER (WHERE pattern = 'queues') AS queued,
          total(depth) FILTER (WHERE pattern = 'queues' AND name GLOB 'dlq.*') AS deadLetters,
          total(depth) FILTER (WHERE pattern = 'store') AS stored
        FROM channels`);
      return { queued: totals?.queued ?? 0, deadLetters: totals?.deadLetters ?? 0, stored: totals?.stored ?? 0 };
    },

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
      return packRows(new Reader(sqlite).select(selection, { maxCount: limit, maxBytes }).rows);
    },

    backup(file) {
      sqlite.run("VACUUM INTO ?", file);
    },
  };
}
