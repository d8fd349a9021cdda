export type SqlValue = number | string | Uint8Array | null;

/** libsql returns a blob as an ArrayBuffer. An empty blob is written as text, since some drivers bind it as NULL. */
export type SqlBlob = Uint8Array | ArrayBuffer | "" | null;

export function bytesOf(blob: SqlBlob | undefined): Uint8Array {
  return ArrayBuffer.isView(blob) ? blob : new Uint8Array(blob || []);
}

export interface Statement {
  run(...values: SqlValue[]): { changes: number | bigint; lastInsertRowid: number | bigint };
  all(...values: SqlValue[]): unknown[];
}

interface Driver {
  exec(sql: string): void;
  prepare(sql: string): Statement;
  close(): void;
  /** libsql lacks these two. */
  createSession(): { patchset(): Uint8Array; close(): void };
  applyChangeset(patchset: Uint8Array): boolean;
}

const ROWS_PER_INSERT = [32, 8, 1];

/**
 * A database connection that caches prepared statements. SQLite prepares a statement again on every run if the value of
 * a bare `?` could change the query plan, as in a LIMIT or beside a partial index. Frequent statements avoid that by
 * writing `? + 0`, or `? || ''` for text.
 */
export class Sqlite {
  /** Called after each transaction that commits. */
  onCommit: (() => void) | undefined;
  readonly #driver: Driver;
  readonly #statements = new Map<string, Statement>();

  private constructor(driver: Driver) {
    this.#driver = driver;
  }

  /** Uses `node:sqlite`, or the optional `libsql` package on a Node that lacks it. */
  static async open(file: string): Promise<Sqlite> {
    const builtIn = await import("node:sqlite").catch(() => undefined);
    if (builtIn) return new Sqlite(new builtIn.DatabaseSync(file));
    const libsql = await import("libsql").catch((cause: unknown) => {
      throw new Error("this Node has no node:sqlite: use Node 22.13 or later, or install the libsql package", {
        cause,
      });
    });
    const Libsql = libsql.default as unknown as new (file: string) => Driver;
    return new Sqlite(new Libsql(file));
  }

  static async using<T>(file: string, work: (sqlite: Sqlite) => T): Promise<T> {
    const sqlite = await Sqlite.open(file);
    try {
      return work(sqlite);
    } finally {
      sqlite.close();
    }
  }

  exec(sql: string): void {
    this.#driver.exec(sql);
  }

  /** `key` is the SQL itself, unless `write` is given. Then `write` builds the SQL, and `key` only names it. */
  statement(key: string, write?: () => string): Statement {
    let statement = this.#statements.get(key);
    if (!statement) {
      statement = this.#driver.prepare(write?.() ?? key);
      this.#statements.set(key, statement);
    }
    return statement;
  }

  /** Returns how many rows changed. */
  run(sql: string, ...values: SqlValue[]): number {
    return Number(this.statement(sql).run(...values).changes);
  }

  /**
   * Inserts many rows per statement, which halves the cost of each. `values` holds one row after another, and every row
   * gets 0 in the columns `zeros`.
   */
  insert(table: string, columns: readonly string[], values: readonly SqlValue[], zeros: readonly string[] = []): void {
    let at = 0;
    for (const rows of ROWS_PER_INSERT) {
      const count = rows * columns.length;
      if (at + count > values.length) continue;
      // With OR FAIL, SQLite keeps no journal to undo this one statement. A failure rolls back the whole transaction.
      const statement = this.statement(`${rows} by ${columns.length} into ${table}`, () => {
        const row = `(${[...columns.map(() => "?"), ...zeros.map(() => 0)]})`;
        return `INSERT OR FAIL INTO ${table} (${[...columns, ...zeros]}) VALUES ${Array(rows).fill(row)}`;
      });
      for (; at + count <= values.length; at += count) statement.run(...values.slice(at, at + count));
    }
  }

  all<Row>(sql: string, ...values: SqlValue[]): Row[] {
    return this.statement(sql).all(...values) as Row[];
  }

  first<Row>(sql: string, ...values: SqlValue[]): Row | undefined {
    return this.all<Row>(sql, ...values)[0];
  }

  /** The first column of the first row, or 0. */
  number(sql: string, ...values: SqlValue[]): number {
    return Number(Object.values(this.first<object>(sql, ...values) ?? {})[0] ?? 0);
  }

  /** Undoes everything if `work` or the commit throws. */
  transaction<T>(work: () => T): T {
    try {
      this.exec("BEGIN");
      const result = work();
      this.exec("COMMIT");
      this.onCommit?.();
      return result;
    } catch (error) {
      this.#rollBack();
      throw error;
    }
  }

  /** Runs `work`, and then undoes its changes. */
  undoing<T>(work: () => T): T {
    this.exec("BEGIN");
    try {
      return work();
    } finally {
      this.#rollBack();
    }
  }

  /** Like `transaction`, but commits only once `ship` has taken a patchset of the changes. Nothing may run meanwhile. */
  async shippedTransaction<T>(work: () => T, ship: (patchset: Uint8Array) => Promise<void>): Promise<T> {
    const session = this.#driver.createSession();
    try {
      this.exec("BEGIN");
      const result = work();
      await ship(session.patchset());
      this.exec("COMMIT");
      return result;
    } catch (error) {
      this.#rollBack();
      throw error;
    } finally {
      session.close();
    }
  }

  /** Makes the changes that another database has shipped. The two must have been equal before them. */
  apply(patchset: Uint8Array): void {
    if (!this.#driver.applyChangeset(patchset)) throw new Error("corrupt: the data differs from the journal's");
  }

  #rollBack(): void {
    try {
      this.exec("ROLLBACK");
    } catch {
      // After a full disk or an I/O error SQLite has rolled back already.
    }
  }

  close(): void {
    this.#statements.clear();
    this.#driver.close();
  }
}
