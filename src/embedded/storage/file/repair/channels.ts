// One damaged page can lose every channel's row, and all messages depend on those rows. So a lost row is rebuilt from
// the indexes, and a channel that is known only from its messages gets the name `recovered.<id>`.
import { channelProblem, holdsDelayedEvents } from "../../../../broker/channel.ts";
import { PATTERNS } from "../../../../broker/message.ts";
import { hasTable } from "../schema.ts";
import type { Sqlite } from "../sqlite.ts";
import type { SalvagedRow } from "./layout.ts";

export const RECOVERED_PREFIX = "recovered.";
/** The depth of a channel whose counts were lost with its row. */
export const UNCOUNTED = -1;

const ADD = `INSERT OR IGNORE INTO channels (id, pattern, name, depth) VALUES (?, ?, ?, ${UNCOUNTED})`;

function isUsable(name: string): boolean {
  return holdsDelayedEvents(name) || (!name.includes("\ufffd") && channelProblem(name, false) === undefined);
}

export class ChannelEvidence {
  readonly #names: SalvagedRow[] = [];
  readonly #paused: unknown[] = [];
  readonly #removed: unknown[] = [];
  /** The pattern of each channel that a message refers to, by the channel's id. */
  readonly #named = new Map<number, string>();

  /** Call with every row of every table and index. */
  note(tree: string, table: string, row: SalvagedRow): void {
    if (tree === "channels_paused") this.#paused.push(row.rowid);
    else if (tree === "channels_removed") this.#removed.push(row.rowid);
    else if (tree !== table && table === "channels") this.#names.push(row);
    else if (tree === table && "size" in row && Number(row.channel) > 0 && table !== "records")
      this.#named.set(Number(row.channel), table === "stored" ? "store" : "queues");
  }

  /** `damaged` names the trees that could not be read whole. */
  restore(sqlite: Sqlite, damaged: ReadonlySet<string>, notes: string[]): void {
    const nameOf = (id: number): string | undefined =>
      sqlite.first<{ name: string }>("SELECT name FROM channels WHERE id = ?", id)?.name;
    const among = "(SELECT value FROM json_each(?))";
    sqlite.run(`DELETE FROM channels WHERE pattern NOT IN ${among}`, JSON.stringify(PATTERNS));
    for (const { rowid, pattern, name: indexed } of this.#names) {
      const [id, name] = [Number(rowid), String(indexed)];
      if (!PATTERNS.some((each) => each === pattern)) continue;
      sqlite.run(ADD, id, String(pattern), name);
      const own = nameOf(id) ?? name;
      if (own === name) continue;
      if (!isUsable(own)) sqlite.run("UPDATE OR IGNORE channels SET name = ? WHERE id = ?", name, id);
      else notes.push(`The channel ${JSON.stringify(own)} may really be named ${JSON.stringify(name)}`);
    }
    for (const [id, pattern] of this.#named)
      for (let name = RECOVERED_PREFIX + id; nameOf(id) === undefined; name += ".again")
        sqlite.run(ADD, id, pattern, name);

    if (hasTable(sqlite, "channels_paused"))
      sqlite.run(`UPDATE channels SET paused = 1 WHERE id IN ${among}`, JSON.stringify(this.#paused));
    // A flipped bit can forge a tombstone, and the next start would delete messages. Keep only those in the index.
    if (hasTable(sqlite, "channels_removed") && !damaged.has("channels_removed"))
      sqlite.run(`UPDATE channels SET removed_through = 0 WHERE id NOT IN ${among}`, JSON.stringify(this.#removed));
  }
}
