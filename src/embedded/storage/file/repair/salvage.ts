// Finds every row that can be read in a damaged file, in its tables and in its indexes.
import { ABANDONED_PREFIX } from "../../damage/last-page.ts";
import { MIGRATIONS } from "../schema.ts";
import { type RawRow, readCells } from "./cells.ts";
import { type Layout, layoutLike, rowOf, type SalvagedRow, type Tree } from "./layout.ts";
import type { Pages } from "./pages.ts";

const VERSION_AT = 60;
const APPLICATION_AT = 68;
const SCHEMA_COLUMNS = { type: "TEXT", name: "TEXT", tbl_name: "TEXT", rootpage: "INTEGER", sql: "TEXT" };
const SCHEMA: Tree = {
  name: "sqlite_schema",
  table: "sqlite_schema",
  sql: null,
  hasRowids: true,
  columns: Object.entries(SCHEMA_COLUMNS).map(([name, type]) => ({ name, type, isRequired: 0 })),
  rowidName: undefined,
  fewestColumns: 5,
};

export class Salvage {
  /** The tables and indexes of which some part could not be read, so far. */
  readonly damaged = new Set<string>();
  readonly #pages: Pages;
  readonly #roots = new Map<unknown, unknown>();
  /** By page number: 1 once the page's rows have been assigned to a table or index. */
  readonly #taken: Uint8Array;

  constructor(pages: Pages) {
    this.#pages = pages;
    this.#taken = new Uint8Array(pages.count + 1);
  }

  /** Call before `rows`. Throws if this release cannot repair the file. */
  async readLayout(): Promise<Layout> {
    const schema = [...this.#walk(SCHEMA, 1)];
    if (this.damaged.delete(SCHEMA.name)) for (const [, row] of this.#strays([SCHEMA])) schema.push(row);
    for (const { name, rootpage } of schema) this.#roots.set(name, rootpage);
    const header = this.#pages.read(1);
    const isOurs = header.toString("latin1", APPLICATION_AT, APPLICATION_AT + 4) === "STMG";
    const version = isOurs ? header.readUInt32BE(VERSION_AT) : 0;
    if (version > MIGRATIONS.length)
      throw new Error(`a newer release wrote it (data version ${version}), so upgrade Stompgate`);
    const layout = await layoutLike(schema, version);
    if (!isOurs && !layout.trees.some(({ sql }) => sql && schema.some((row) => row.sql === sql)))
      throw new Error("it is not a Stompgate database, or too little is left to tell");
    return layout;
  }

  *rows(trees: readonly Tree[]): Generator<[Tree, SalvagedRow]> {
    for (const tree of trees) for (const row of this.#walk(tree, Number(this.#roots.get(tree.name)))) yield [tree, row];
    // An abandoned table's rows were copied, and may since be consumed. Walk it only so that `#strays` skips it.
    for (const [name, root] of this.#roots) {
      const tree = trees.find((each) => String(name).startsWith(`${ABANDONED_PREFIX}${each.name}_`));
      if (tree) for (const _ of this.#walk(tree, Number(root)));
    }
    yield* this.#strays(trees.filter(({ name, table }) => name === table));
  }

  *#walk(tree: Tree, root: number): Generator<SalvagedRow> {
    const visited = new Set<number>();
    const waiting = [root];
    for (let page = waiting.pop(); page !== undefined; page = waiting.pop()) {
      if (!Number.isInteger(page) || visited.has(page) || this.#pages.useOf(page) === "free") {
        this.damaged.add(tree.name);
        continue;
      }
      visited.add(page);
      const { rows, children, isDamaged } = readCells(this.#pages, page);
      const own = rows.map((row) => rowOf(tree, row)).filter((row) => row !== undefined);
      if (isDamaged || own.length < rows.length) this.damaged.add(tree.name);
      if (own.length > 0) this.#taken[page] = 1;
      yield* own;
      // In order, so that the new file is written from start to end.
      waiting.push(...children.slice(0, 1), ...children.slice(1).reverse());
    }
  }

  /** The rows of pages that no tree points to any more. A row is kept only if it fits exactly one table. */
  *#strays(tables: readonly Tree[]): Generator<[Tree, SalvagedRow]> {
    const fitsOf = (raw: RawRow): [Tree, SalvagedRow][] =>
      tables.flatMap((table) => {
        const row = rowOf(table, raw);
        return row ? [[table, row]] : [];
      });
    for (let page = 2; page <= this.#pages.count; page++) {
      if (this.#taken[page] || this.#pages.useOf(page) !== "in use") continue;
      for (const fits of readCells(this.#pages, page).rows.map(fitsOf)) if (fits.length === 1) yield* fits;
    }
  }
}
