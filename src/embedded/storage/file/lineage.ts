// Which commits of a group's journal a database holds. A term has one writer, which numbers its commits without a gap,
// so two databases that hold the same position of the same term also hold the same commits before it. The table `terms`
// has each term's last position, and is part of every patchset.
import { hasTable } from "./schema.ts";
import type { Sqlite } from "./sqlite.ts";

/** A folder that has missed more takeovers than this cannot be shown to hold nothing new, so it is set aside. */
const TERMS_KEPT = 1000;

export interface CommitId {
  readonly term: string;
  readonly position: number;
}

export interface GroupCommit extends CommitId {
  readonly groupId: string;
}

/** Undefined if the database is in no group. */
export function lastCommitIn(sqlite: Sqlite): GroupCommit | undefined {
  if (!hasTable(sqlite, "terms")) return undefined;
  const last = sqlite.first<GroupCommit>(
    "SELECT term, position, group_id AS groupId FROM terms ORDER BY 2 DESC LIMIT 1",
  );
  return last && { ...last };
}

export function holdsCommit(sqlite: Sqlite, { term, position }: CommitId): boolean {
  const sql = "SELECT 1 FROM terms WHERE term = ? AND position >= ?";
  return hasTable(sqlite, "terms") && sqlite.first(sql, term, position) !== undefined;
}

export function noteCommit(sqlite: Sqlite, { term, position, groupId }: GroupCommit): void {
  if (sqlite.run("UPDATE terms SET position = ? WHERE term = ?", position, term) > 0) return;
  sqlite.run("INSERT INTO terms VALUES (?, ?, ?)", term, position, groupId);
  sqlite.run(
    `DELETE FROM terms WHERE position NOT IN (SELECT position FROM terms ORDER BY 1 DESC LIMIT ${TERMS_KEPT})`,
  );
}

export function leaveGroup(sqlite: Sqlite): void {
  if (hasTable(sqlite, "terms")) sqlite.run("DELETE FROM terms");
}
