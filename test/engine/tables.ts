import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Sqlite } from "../../src/embedded/storage/file/sqlite.ts";
import type { Storage } from "../../src/embedded/storage/storage.ts";
import { assertSound } from "../support/database.ts";

const MESSAGE_TABLES = ["records", "entries", "pending", "large_records", "pieces"];
const CHANNEL_TABLES = ["channels", "claims", "declarations", "emptied"];

/** Checks a copy of the database, and counts the rows of those tables that have any. */
export async function rowsIn(storage: Storage, tables = [...MESSAGE_TABLES, ...CHANNEL_TABLES]) {
  const folder = mkdtempSync(join(tmpdir(), "stompgate-test-"));
  while (!(await storage.ask("backUp", join(folder, "copy.db"))));
  const sqlite = await Sqlite.open(join(folder, "copy.db"));
  try {
    assertSound(sqlite);
    const counts = tables.map((table) => [table, sqlite.number(`SELECT count(*) FROM ${table}`)] as const);
    return Object.fromEntries(counts.filter(([, count]) => count > 0));
  } finally {
    sqlite.close();
    rmSync(folder, { recursive: true });
  }
}

export async function assertNoMessagesIn(storage: Storage) {
  assert.deepEqual(await rowsIn(storage, MESSAGE_TABLES), {}, "rows are left after the drain");
}
