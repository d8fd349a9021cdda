// Copies all that can be read from a damaged database to a new one. The rows go into tables of their own version, are
// upgraded as at a start, and are then made to agree with each other.
import { checkData } from "../check.ts";
import { leaveGroup } from "../lineage.ts";
import { messagesIn } from "../old-data.ts";
import { migrate } from "../schema.ts";
import { Sqlite } from "../sqlite.ts";
import { indexOldMessages } from "../upgrade.ts";
import { ChannelEvidence } from "./channels.ts";
import { createTables, type SalvagedRow, type Tree } from "./layout.ts";
import { type Loss, mendMessages, SEEN } from "./messages.ts";
import { Pages } from "./pages.ts";
import { Salvage } from "./salvage.ts";
import { mendSettings } from "./settings.ts";

export interface RepairReport {
  /** How many messages the new database holds. */
  readonly messages: number;
  readonly losses: readonly Loss[];
  /** All else that the operator must know, as sentences. */
  readonly notes: readonly string[];
}

/** `source` is only read. `target` must not exist, and is not synced. */
export async function repairData(source: string, target: string, now = Date.now()): Promise<RepairReport> {
  const pages = new Pages(source);
  try {
    const salvage = new Salvage(pages);
    const layout = await salvage.readLayout();
    return await Sqlite.using(target, (sqlite) => {
      sqlite.exec(`PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = OFF; ${SEEN.create}`);
      createTables(sqlite, layout);
      const notes = pages.isLogDamaged ? ["The -wal file is damaged, so some of the last commits may be missing"] : [];
      const declared = sqlite.transaction(() => load(sqlite, salvage, layout.trees, notes));
      migrate(sqlite);
      indexOldMessages(sqlite, () => {});
      // With rows missing, it is no longer a copy of a group's data.
      leaveGroup(sqlite);
      const losses = sqlite.transaction(() => {
        mendSettings(sqlite, declared, now, notes);
        return mendMessages(sqlite, now, notes);
      });
      const tables = layout.trees.filter(({ name, table }) => name === table && salvage.damaged.has(name));
      if (tables.length > 0) notes.push(`These tables were damaged: ${tables.map(({ name }) => name).join(", ")}`);
      checkData(sqlite);
      return { messages: messagesIn(sqlite), losses, notes };
    });
  } finally {
    pages.close();
  }
}

/**
 * Copies the salvaged rows to the new database. The old indexes are not copied, but show what their tables held.
 * Returns the queues that had a declaration.
 */
function load(sqlite: Sqlite, salvage: Salvage, trees: readonly Tree[], notes: string[]): Set<string> {
  const channels = new ChannelEvidence();
  const declared = new Set<string>();
  const largeOwners: SalvagedRow[] = [];
  for (const [{ name, table }, row] of salvage.rows(trees)) {
    channels.note(name, table, row);
    if (table === "declarations") declared.add(String(row.queue));
    // SQLite fills its own `sqlite_` tables as rows go into the others.
    if (name === table && !name.startsWith("sqlite_")) insert(sqlite, table, row);
    else if (table === "large_records") largeOwners.push(row);
    else if (typeof row.channel === "number" && "sequence" in row)
      sqlite.run(SEEN.add, row.channel, row.sequence ?? 0, row.visible_at ?? null, row.expires_at ?? null);
  }
  for (const { rowid = null, owner = null } of largeOwners)
    sqlite.run("INSERT OR IGNORE INTO large_records VALUES (?, ?, 0, 0)", rowid, owner);
  channels.restore(sqlite, salvage.damaged, notes);
  return declared;
}

/** If two different rows have the same key, one of them is damaged. Nothing says which, so neither is kept. */
function insert(sqlite: Sqlite, table: string, row: SalvagedRow): void {
  const [names, values] = [Object.keys(row), Object.values(row)];
  const into = `INTO ${table} (${names}) VALUES (${names.map(() => "?")})`;
  if (sqlite.run(`INSERT OR IGNORE ${into}`, ...values) > 0) return;
  const same = `FROM ${table} WHERE ${names.map((name) => `${name} IS ?`).join(" AND ")}`;
  if (sqlite.first(`SELECT 1 ${same}`, ...values)) return;
  sqlite.run(`INSERT OR REPLACE ${into}`, ...values);
  sqlite.run(`DELETE ${same}`, ...values);
}
