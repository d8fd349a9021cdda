import { settingsOf } from "../../../broker/queues/declarations.ts";
import type { Sqlite } from "../file/sqlite.ts";
import type { SavedDeclaration } from "../storage.ts";
import type { StorageTransaction } from "../transaction.ts";

export function savedDeclarations(sqlite: Sqlite): [queue: string, SavedDeclaration][] {
  const rows = sqlite.all<{ queue: string; saved: string }>("SELECT queue, saved FROM declarations");
  return rows.map(({ queue, saved }) => [queue, JSON.parse(saved)]);
}

export function saveDeclaration({ sqlite, rules }: StorageTransaction, queue: string, saved?: SavedDeclaration): void {
  if (saved) sqlite.run("INSERT OR REPLACE INTO declarations VALUES (?, ?)", queue, JSON.stringify(saved));
  else sqlite.run("DELETE FROM declarations WHERE queue = ?", queue);
  rules.declare(queue, settingsOf(saved?.declaration));
}

export function recoverDeclarations({ sqlite, rules }: StorageTransaction): void {
  for (const [queue, { declaration }] of savedDeclarations(sqlite)) rules.declare(queue, settingsOf(declaration));
}
