// Finds messages whose records cannot be read or fail their checksum, and sets them aside so that their channel can go
// on. SQLite cannot delete from a damaged page, so the records stay in the file, listed in the table `damaged`.
import { crc32 } from "node:zlib";
import { BoundedMap } from "../../../broker/primitives/bounded-map.ts";
import { ChannelRows } from "../channel-rows.ts";
import { bytesOf, type SqlBlob, type Sqlite } from "../file/sqlite.ts";
import { readLarge } from "../large-records.ts";
import { type EntryRow, entriesBeyond, ONE_ENTRY, removeEntry, SELECT_ENTRIES } from "../queue/entries.ts";
import { NOT_SET_ASIDE } from "../reads.ts";
import { SLICE_ROWS, type StorageTransaction } from "../transaction.ts";
import { type Suspect, type Unreadable, unlessDamaged } from "./control.ts";

const STEP_ROWS = 64;
const MAX_SEARCHED = 1000;
const IS_LISTED = "SELECT 1 FROM damaged WHERE record = ?";
const LIST = "INSERT INTO damaged (pattern, channel, sequence, record, at) VALUES (?, ?, ?, ?, ?)";
const MESSAGES = {
  queues: entriesBeyond("channel, delayed, sequence, record", "claimed = 0"),
  store: `SELECT channel, 0 AS delayed, sequence, sequence AS number, -id AS record FROM stored
    WHERE channel = ?1 AND sequence > ?2 AND ${NOT_SET_ASIDE} ORDER BY sequence LIMIT ?3`,
};

function isIntact(sqlite: Sqlite, record: number): boolean {
  const sql = `SELECT checksum, record FROM ${record > 0 ? "records" : "stored"} WHERE id = ?`;
  const row = sqlite.first<{ checksum: number; record: SqlBlob }>(sql, Math.abs(record));
  let bytes = bytesOf(row?.record);
  if (bytes.length === 0)
    bytes = readLarge(sqlite, record, sqlite.number("SELECT length FROM large_records WHERE owner = ?", record));
  return bytes.length > 0 && crc32(bytes) === row?.checksum;
}

/** Finds the channel's first run of unreadable messages. */
function findUnreadable(sqlite: Sqlite, { pattern, channel, after = 0, isBrief }: Suspect): Unreadable[] {
  const id = unlessDamaged(() => new ChannelRows(sqlite).find(pattern, channel)?.id, undefined);
  const found: Unreadable[] = [];
  for (let from = after, seen = 0; id !== undefined && !(isBrief && seen >= SLICE_ROWS); seen += STEP_ROWS) {
    const step = unlessDamaged(() => sqlite.all<Unreadable & EntryRow>(MESSAGES[pattern], id, from, STEP_ROWS), []);
    const unreadable = step.filter(({ record }) => !unlessDamaged(() => isIntact(sqlite, record), false));
    const last = step.at(-1)?.number ?? 0;
    found.push(...unreadable);
    if (last <= from || (unreadable.length === 0 && found.length > 0)) break;
    from = last;
  }
  return found;
}

/** Searching a whole channel is slow, so once a full search has found nothing, later ones of that channel are brief. */
export function unreadableFinder(sqlite: Sqlite): (suspect: Suspect) => Unreadable[] {
  const searched = new BoundedMap<string, true>(MAX_SEARCHED);
  return (suspect) => {
    const key = `${suspect.pattern} ${suspect.channel}`;
    const found = findUnreadable(sqlite, searched.has(key) ? { ...suspect, isBrief: true } : suspect);
    if (found.length === 0 && !suspect.isBrief) searched.set(key, true);
    return found;
  };
}

/** Sets aside the unreadable messages found so far. A store message stays in its channel's count until retention. */
export function setAside(transaction: StorageTransaction): void {
  const { sqlite, channels, damage, timestamp } = transaction;
  damage.guard(setAside, () => {
    for (const { channel, delayed, sequence, record } of damage.unreadable.values()) {
      // First, because asking for the row writes the channel's pending entries.
      const { pattern, name } = channels.withId(channel);
      const entry = sqlite.first<EntryRow>(`${SELECT_ENTRIES} WHERE ${ONE_ENTRY}`, channel, delayed, sequence);
      const canSetAside = record > 0 ? entry?.record === record && !entry.claimed : !sqlite.first(IS_LISTED, record);
      if (!canSetAside) continue;
      sqlite.run(LIST, pattern, name, entry?.number ?? sequence, record, timestamp);
      damage.findings.add(`corrupt: messages of ${JSON.stringify(name)} cannot be read, and have been set aside`);
      if (!entry) continue;
      removeEntry(transaction, entry);
      transaction.grown.add(name);
    }
  });
}
