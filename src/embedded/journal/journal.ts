// A group's tables in PostgreSQL, and every statement on them. The tables are stored data: a change needs a new FORMAT,
// and a migration. Any statement may arrive late, from a server that has been deposed, and must then do no harm.
import { randomUUID } from "node:crypto";
import { crc32 } from "node:zlib";
import type { CommitId } from "../storage/file/lineage.ts";
import { Postgres, PostgresError, type PostgresSettings } from "./postgres.ts";

export const FORMAT = 1;
const READ_BYTES = 8 * 1024 * 1024;
const READ_ENTRIES = 1000;
/** SQLSTATEs. */
const [UNDEFINED_TABLE, LOCK_TIMEOUT] = ["42P01", "55P03"];

/** Always true. It makes the statement wait for the disk and the replica, whatever the database's own settings are. */
const DURABLY = `(SELECT set_config('synchronous_commit', 'on', true) || set_config('client_min_messages', 'warning', true)
  || set_config('lock_timeout', '1s', true)) IS NOT NULL`;
/** The same columns hold a commit's patchset or a snapshot's piece. `previous` is the term of the commit before. */
const COLUMNS = "position bigint PRIMARY KEY, previous text, checksum bigint NOT NULL, bytes bytea NOT NULL";

/** The one row that says who may write, and where the journal ends. */
interface HeadRow {
  readonly format: number;
  readonly group_id: string;
  /** The group was begun by a folder with data, so an empty folder must not seed it. */
  readonly awaits_data: boolean;
  /** The lease. `term` is null once it has been given up. */
  readonly term: string | null;
  readonly holder: string | null;
  /** The last commit. */
  readonly position: number;
  readonly last_term: string;
  /** Of the data in the snapshot, and so of every later patchset. */
  readonly version: number;
  /** Rises with each snapshot. The commits after the snapshot are in `entries_<generation>` and the next such table. */
  readonly generation: number;
  /** The snapshot's table, or null until the journal has been seeded. */
  readonly snapshot: string | null;
  readonly snapshot_position: number;
}

export interface MemberRow {
  readonly id: string;
  readonly name: string;
  readonly release: string;
  readonly position: number;
  readonly has_room: boolean;
}

export interface Head extends HeadRow {
  readonly isHeld: boolean;
  /** PostgreSQL's date, in Unix milliseconds. */
  readonly date: number;
  /** Those heard from within a lease's length. */
  readonly members: readonly MemberRow[];
  /** The bytes in each table of entries or of a snapshot. */
  readonly tables: Readonly<Record<string, number>>;
}

export interface JournalRow {
  readonly position: number;
  readonly previous: string | null;
  readonly bytes: Uint8Array;
}

export class Journal {
  readonly #postgres: Postgres;
  readonly #schema: string;
  readonly #lease: string;

  constructor(settings: PostgresSettings) {
    this.#postgres = new Postgres(settings);
    this.#schema = `"${settings.postgresSchema}"`;
    this.#lease = `interval '${settings.leaseSeconds} s'`;
  }

  close(): void {
    this.#postgres.close();
  }

  async create(awaitsData: boolean): Promise<void> {
    const schema = this.#schema;
    // With lz4 a commit is quicker than with no compression. Where PostgreSQL lacks lz4, its own method is too slow.
    const compressed = (table: string): string => `DO $$ BEGIN
      EXECUTE 'ALTER TABLE ${schema}.${table} ALTER bytes SET COMPRESSION lz4';
      EXCEPTION WHEN syntax_error OR feature_not_supported THEN
        ALTER TABLE ${schema}.${table} ALTER bytes SET STORAGE EXTERNAL; END $$`;
    // CREATE SCHEMA IF NOT EXISTS would need the right to create one even where it exists.
    await this.#query(`DO $$ BEGIN IF to_regnamespace('${schema}') IS NULL THEN CREATE SCHEMA ${schema}; END IF; END $$;
      CREATE TABLE ${schema}.head (format int PRIMARY KEY, group_id text NOT NULL, awaits_data boolean NOT NULL,
        term text, holder text, ends_at timestamptz, position bigint NOT NULL DEFAULT 0, last_term text NOT NULL DEFAULT '',
        version int NOT NULL DEFAULT 0, generation int NOT NULL DEFAULT 0, snapshot text,
        snapshot_position bigint NOT NULL DEFAULT 0);
      CREATE TABLE ${schema}.members (id text PRIMARY KEY, name text NOT NULL, release text NOT NULL,
        position bigint NOT NULL, has_room boolean NOT NULL, seen_at timestamptz NOT NULL);
      CREATE TABLE ${schema}.entries (${COLUMNS}); CREATE TABLE ${schema}.snapshots (${COLUMNS});
      ${compressed("entries")}; ${compressed("snapshots")};
      CREATE FUNCTION ${schema}.advance(text, bigint) RETURNS SETOF bigint LANGUAGE plpgsql AS $$ BEGIN
        RETURN QUERY UPDATE ${schema}.head SET position = position + 1, last_term = $1
          WHERE format = ${FORMAT} AND term = $1 AND position = $2 AND ${DURABLY} RETURNING position; END $$;
      INSERT INTO ${schema}.head SELECT ${FORMAT}, '${randomUUID()}', ${awaitsData} WHERE ${DURABLY}`);
  }

  /** Reports this member, and reads the journal's state at one moment. Undefined if there is no journal. */
  async survey({ id, name, release, position, has_room }: MemberRow): Promise<Head | undefined> {
    const schema = this.#schema;
    const sql = `WITH heard AS (
        INSERT INTO ${schema}.members SELECT $1, $2, $3, $4, $5, now() WHERE set_config('synchronous_commit', 'off', true) = 'off'
        ON CONFLICT (id) DO UPDATE SET position = $4, has_room = $5, seen_at = now() RETURNING *),
      forgotten AS (DELETE FROM ${schema}.members WHERE id <> $1 AND seen_at < now() - interval '1 hour')
      SELECT to_jsonb(head) || jsonb_build_object('isHeld', term IS NOT NULL AND ends_at > clock_timestamp(),
        'date', extract(epoch FROM clock_timestamp()) * 1000,
        'members', (SELECT jsonb_agg(m ORDER BY name, id) FROM (TABLE heard UNION ALL
          SELECT * FROM ${schema}.members WHERE id <> $1 AND seen_at > now() - ${this.#lease}) m),
        'tables', (SELECT coalesce(jsonb_object_agg(relname, coalesce(pg_total_relation_size(oid), 0)), '{}')
          FROM pg_inherits JOIN pg_class ON oid = inhrelid
          WHERE inhparent IN ('${schema}.entries'::regclass, '${schema}.snapshots'::regclass))) AS head
      FROM ${schema}.head`;
    try {
      return (await this.#query<{ head: Head }>(sql, id, name, release, position, has_room))[0]?.head;
    } catch (error) {
      if (error instanceof PostgresError && error.code === UNDEFINED_TABLE) return undefined;
      throw error;
    }
  }

  /** What could make PostgreSQL lose a commit that it has confirmed. */
  async weaknesses(): Promise<{ hasNoReplica: boolean; skipsSync: boolean } | undefined> {
    const sql = `SELECT current_setting('synchronous_standby_names') = '' AS "hasNoReplica",
      current_setting('fsync') = 'off' AS "skipsSync"`;
    return (await this.#query<{ hasNoReplica: boolean; skipsSync: boolean }>(sql))[0];
  }

  async leave(id: string): Promise<void> {
    await this.#query(`DELETE FROM ${this.#schema}.members WHERE id = $1`, id);
  }

  /** Takes the lease, unless the head has changed since it was `seen`, or another member has renewed the lease. */
  claim(seen: Head, term: string, holder: string): Promise<boolean> {
    return this.#updateHead(
      `term = $1, holder = $2, ends_at = clock_timestamp() + ${this.#lease}`,
      `(group_id, position, last_term, generation) = ($3, $4, $5, $6)
        AND (term IS NULL OR holder = $2 OR ends_at <= clock_timestamp())`,
      [term, holder, seen.group_id, seen.position, seen.last_term, seen.generation],
    );
  }

  /** These two fail if the term is over, or if PostgreSQL has lost the commit at `position`. */
  renew({ term, position }: CommitId): Promise<boolean> {
    const endsAt = `ends_at = clock_timestamp() + ${this.#lease}`;
    return this.#updateHead(endsAt, "term = $1 AND position >= $2", [term, position]);
  }

  release({ term, position }: CommitId): Promise<boolean> {
    return this.#updateHead("term = NULL", "term = $1 AND position >= $2", [term, position]);
  }

  /**
   * The fence: the patchset is added only if `term` has the lease, and the journal ends with the commit `last`. That
   * part is a function, whose plan PostgreSQL keeps, since a prepared statement would not pass through PgBouncer.
   */
  async append(generation: number, term: string, last: CommitId, patchset: Uint8Array): Promise<boolean> {
    const sql = `INSERT INTO ${this.#schema}.entries_${generation}
      SELECT next, $3, $4, $5 FROM ${this.#schema}.advance($1, $2) next RETURNING 1`;
    return (await this.#query(sql, term, last.position, last.term, crc32(patchset), patchset)).length > 0;
  }

  /** The next few commits or pieces after `position`, up to the first that is missing. */
  async read(table: string, position: number): Promise<JournalRow[]> {
    const sql = `SELECT position::float8, previous, checksum::float8, bytes FROM (
        SELECT *, sum(length(bytes)) OVER (ORDER BY position) - length(bytes) AS before FROM ${this.#table(table)}
        WHERE position > $1 AND position <= $1 + ${READ_ENTRIES}) next WHERE before < ${READ_BYTES} ORDER BY 1`;
    const rows = await this.#query<JournalRow & { checksum: number }>(sql, position);
    // SQLite trusts a patchset, and can loop for ever on a damaged one.
    const bad = rows.find(({ bytes, checksum }) => crc32(bytes) !== checksum);
    if (bad) throw new PostgresError(new Error(`row ${bad.position} of ${table} fails its checksum`));
    return rows.filter((row, index) => row.position === position + 1 + index);
  }

  /** Makes the tables of a new generation, and returns the name of that for its snapshot. */
  async prepare(generation: number): Promise<string> {
    const snapshot = `snapshot_${generation}_${randomUUID().replaceAll("-", "")}`;
    const like = (parent: string): string => `(PRIMARY KEY (position)) INHERITS (${this.#table(parent)})`;
    await this.#query(`CREATE TABLE IF NOT EXISTS ${this.#table(`entries_${generation}`)} ${like("entries")};
      CREATE TABLE ${this.#table(snapshot)} ${like("snapshots")}`);
    return snapshot;
  }

  async addPiece(snapshot: string, position: number, bytes: Uint8Array): Promise<void> {
    await this.#query(`INSERT INTO ${this.#table(snapshot)} VALUES ($1, NULL, $2, $3)`, position, crc32(bytes), bytes);
  }

  /** Puts a snapshot in force. If its last commit lies past the journal's end, the journal goes on from that commit. */
  adopt(snapshot: string, generation: number, version: number, term: string, last: CommitId): Promise<boolean> {
    return this.#updateHead(
      `snapshot = $1, generation = $2, version = $3, snapshot_position = $5, position = greatest(position, $5),
        last_term = CASE WHEN $5 > position THEN $4 ELSE last_term END`,
      // PostgreSQL may have failed over, and lost the snapshot's end, since that was read back.
      `term = $4 AND EXISTS (SELECT FROM ${this.#table(snapshot)} WHERE length(bytes) = 0)`,
      [snapshot, generation, version, term, last.position],
    );
  }

  /** Deleted rows would take space until a vacuum, so old commits go with their table. No name is ever used again. */
  async drop(tables: readonly string[]): Promise<void> {
    await this.#query(`SET LOCAL lock_timeout = 200; DROP TABLE IF EXISTS ${tables.map((name) => this.#table(name))}`);
  }

  #table(name: string): string {
    return `${this.#schema}."${name.replaceAll('"', '""')}"`;
  }

  async #updateHead(changes: string, condition: string, values: unknown[]): Promise<boolean> {
    const sql = `UPDATE ${this.#schema}.head SET ${changes} WHERE format = ${FORMAT} AND ${condition} AND ${DURABLY} RETURNING 1`;
    return (await this.#query(sql, ...values)).length > 0;
  }

  async #query<Row>(sql: string, ...values: unknown[]): Promise<Row[]> {
    try {
      return await this.#postgres.query<Row>(sql, ...values);
    } catch (error) {
      // A member that froze or vanished in the middle of a statement holds its locks until its session is ended.
      if ((error as PostgresError).code === LOCK_TIMEOUT)
        await this.#postgres.query(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
          WHERE (datname, usename, application_name) = (current_database(), session_user, current_setting('application_name'))
            AND wait_event_type = 'Client' AND xact_start < now() - 2 * ${this.#lease}`);
      throw error;
    }
  }
}
