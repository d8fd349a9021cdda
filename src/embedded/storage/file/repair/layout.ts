// Works out which tables and indexes a damaged file has. The file's own schema may be damaged too, so it is used only
// to pick the most similar data version. The columns then come from that version's migrations.
import { MIGRATIONS, migrate } from "../schema.ts";
import { Sqlite, type SqlValue } from "../sqlite.ts";
import { indexOldMessages } from "../upgrade.ts";
import type { RawRow } from "./cells.ts";

export type SalvagedRow = Readonly<Record<string, SqlValue>>;

interface TableColumn {
  /** Null for an index's expression. */
  readonly name: string | null;
  readonly type: string | null;
  readonly isRequired: number;
}

/** A table or an index. */
export interface Tree {
  readonly name: string;
  readonly table: string;
  readonly sql: string | null;
  readonly hasRowids: boolean;
  /** In the order in which the file stores them. */
  readonly columns: readonly TableColumn[];
  /** The column that is another name for the rowid. */
  readonly rowidName: string | undefined;
  /** A row written before an ALTER TABLE lacks the added columns, so a valid row may have as few as this. */
  readonly fewestColumns: number;
}

export interface Layout {
  readonly version: number;
  /** Whether the slow part of the upgrade from version 1 was over. */
  readonly isUpgraded: boolean;
  readonly trees: readonly Tree[];
}

const TREES = `SELECT name, tbl_name AS "table", sql, (SELECT NOT wr FROM pragma_table_list(s.name)) AS hasRowids
  FROM sqlite_schema s WHERE rootpage > 0`;
const TABLE_COLUMNS = `SELECT name, type, "notnull" AS isRequired, pk FROM pragma_table_info(?)`;
const KEYED_COLUMNS = `SELECT iif(i.cid = -1, 'rowid', i.name) AS name, t.type, t."notnull" AS isRequired
  FROM pragma_index_xinfo(?) i LEFT JOIN pragma_table_info(?) t ON t.cid = i.cid ORDER BY i.seqno`;

export function createTables(sqlite: Sqlite, { version, isUpgraded }: Omit<Layout, "trees">): void {
  migrate(sqlite, MIGRATIONS.slice(0, version));
  if (isUpgraded) indexOldMessages(sqlite, () => {});
}

/** `schema` is what can be read of `sqlite_schema`. Where it fits several versions, the one in the header wins. */
export async function layoutLike(schema: readonly SalvagedRow[], headerVersion: number): Promise<Layout> {
  const fewestColumns = new Map<string, number>();
  const likenessOf = ({ name, sql }: Tree): number =>
    Number(schema.some((row) => row.name === name)) + Number(schema.some((row) => sql && row.sql === sql));
  let [best, bestScore] = [undefined as Layout | undefined, 0];
  for (let version = 1; version <= MIGRATIONS.length; version++) {
    for (const isUpgraded of [false, true]) {
      const trees = await Sqlite.using(":memory:", (sqlite) => {
        createTables(sqlite, { version, isUpgraded });
        return treesIn(sqlite, fewestColumns);
      });
      const score = trees.reduce((total, tree) => total + likenessOf(tree), version === headerVersion ? 0.5 : 0);
      if (score >= bestScore) [best, bestScore] = [{ version, isUpgraded, trees }, score];
    }
  }
  return best as Layout;
}

/** `fewestColumns` is kept across calls, and records each tree's column count in the first version that had it. */
function treesIn(sqlite: Sqlite, fewestColumns: Map<string, number>): Tree[] {
  return sqlite
    .all<Pick<Tree, "name" | "table" | "sql" | "hasRowids">>(TREES)
    .map(({ name, table, sql, hasRowids }) => {
      const columns = hasRowids
        ? sqlite.all<TableColumn & { pk: number }>(TABLE_COLUMNS, name)
        : sqlite.all<TableColumn & { pk?: number }>(KEYED_COLUMNS, name, table);
      const keys = columns.filter(({ pk }) => pk);
      const rowidName = (keys.length === 1 && keys[0]?.type === "INTEGER" && keys[0].name) || undefined;
      const fewest = Math.min(fewestColumns.get(name) ?? columns.length, columns.length);
      fewestColumns.set(name, fewest);
      return { name, table, sql, hasRowids: Boolean(hasRowids), columns, rowidName, fewestColumns: fewest };
    });
}

/** Names a raw row's values by the tree's columns. Returns undefined if their number or types do not fit the tree. */
export function rowOf(tree: Tree, { rowid, values }: RawRow): SalvagedRow | undefined {
  const { columns, hasRowids, fewestColumns, rowidName } = tree;
  if (hasRowids !== (rowid !== undefined) || values.length < fewestColumns || values.length > columns.length) return;
  const row: Record<string, SqlValue> = {};
  for (const [index, stored] of values.entries()) {
    const column = columns[index] as TableColumn;
    const value = column.name === rowidName ? (rowid as number) : stored;
    if (!suits(column, value)) return;
    if (column.name) row[column.name] = value;
  }
  return row;
}

function suits({ type, isRequired }: TableColumn, value: SqlValue): boolean {
  if (value === null) return !isRequired;
  if (typeof value === "number")
    return type !== "TEXT" && type !== "BLOB" && Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return type === "BLOB" ? typeof value !== "string" || value === "" : type !== "INTEGER" && typeof value === "string";
}
