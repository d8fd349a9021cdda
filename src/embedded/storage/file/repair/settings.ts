// Declarations, de-duplication ids, the clock and deaths have no checksum. Any that a start would misread are dropped.
import { z } from "zod";
import { Selector } from "../../../../broker/selector/selector.ts";
import { JUMP_MS } from "../../storage.ts";
import type { Sqlite } from "../sqlite.ts";

const BINDING = z.object({
  topic: z.string(),
  selector: z
    .string()
    .transform((text) => new Selector(text))
    .optional(),
  reader: z.string(),
});
/** A start would take an unknown lifetime for a temporary one, and remove the queue with its messages. */
const SAVED = z.object({
  declaration: z.object({ lifetime: z.enum(["kept", "connection", "consumers"]), bindings: z.array(BINDING) }),
});

function isUsable(saved: string | undefined): boolean {
  try {
    SAVED.parse(JSON.parse(saved ?? ""));
    return true;
  } catch {
    return false;
  }
}

/** `declared` has the queues that the table of declarations, or its index, mentions. */
export function mendSettings(sqlite: Sqlite, declared: ReadonlySet<string>, now: number, notes: string[]): void {
  for (const queue of declared) {
    if (isUsable(sqlite.first<{ saved: string }>("SELECT saved FROM declarations WHERE queue = ?", queue)?.saved))
      continue;
    sqlite.run("DELETE FROM declarations WHERE queue = ?", queue);
    notes.push(`The declaration of ${JSON.stringify(queue)} could not be read, so its client must subscribe again`);
  }
  if (sqlite.run("DELETE FROM dedup_log WHERE NOT json_valid(ids)") > 0)
    notes.push("Some de-duplication ids could not be read");
  // A start would resume steady time from that future date, and every message with an expiry would expire.
  if (sqlite.run("UPDATE clock SET date = ?1 WHERE date > ?1 + ?2", now, JUMP_MS) > 0)
    notes.push("The data's last date was in the future, so delays and expiries may come late");
  const unexplained = sqlite.run("UPDATE entries SET death = NULL WHERE NOT json_valid(coalesce(death, '{}'))");
  if (unexplained > 0) notes.push(`Dead letters that have lost their origin and cause: ${unexplained}`);
}
