import type { Client, DatabaseError } from "pg";
import { systemClock } from "../../broker/clock.ts";
import { defer } from "../../broker/confirmation.ts";
import { Watchdog } from "../../broker/primitives/timers.ts";

/** The slowest link that a large statement is given time for. */
const BYTES_PER_MS = 2000;
/** SQLSTATEs. A statement that fails with the first was not done, and meets no conflict under the default isolation. */
const [SERIALIZATION_FAILURE, WARNING] = ["40001", "01000"];
/** A firewall would forget an idle connection in silence, and the next commit would then end the term. */
const KEEP_ALIVE_MS = 30_000;
const MOST_TRIES = 10;

export interface PostgresSettings {
  readonly postgresUrl: string;
  readonly postgresSchema: string;
  readonly leaseSeconds: number;
}

/** Unless it has a `code`, which is PostgreSQL's own SQLSTATE, the statement may have been done. */
export class PostgresError extends Error {
  readonly code: string;

  constructor(cause: Error & { readonly code?: string; readonly severity?: string }) {
    const code = (cause.severity && cause.code) || "";
    // A name with several addresses fails with an AggregateError, which has a code and no message.
    super(`PostgreSQL: ${cause.message || cause.code}${code && ` (SQLSTATE ${code})`}`);
    this.code = code;
  }
}

/**
 * One connection, which opens when it is needed and closes at any failure. Each query is a transaction of its own, and
 * sets nothing that outlasts it. So it can pass through PgBouncer, and a server that freezes leaves no lock behind.
 */
export class Postgres {
  readonly #settings: PostgresSettings;
  #client: Client | undefined;
  #isClosed = false;
  #previous: Promise<unknown> = Promise.resolve();
  #call: { readonly watchdog: Watchdog; fail(error: Error): void } | undefined;

  constructor(settings: PostgresSettings) {
    this.#settings = settings;
  }

  query<Row>(text: string, ...values: unknown[]): Promise<Row[]> {
    const rows = this.#previous.then(() => this.#run<Row>(text, values, MOST_TRIES));
    this.#previous = rows.catch(() => {});
    return rows;
  }

  /** Fails the query under way, and every later one. */
  close(): void {
    this.#isClosed = true;
    this.#disconnect();
  }

  #disconnect(): void {
    this.#call?.fail(new Error("the connection was closed"));
    this.#client?.connection.stream.destroy();
    this.#client = undefined;
  }

  async #run<Row>(text: string, values: unknown[], tries: number): Promise<Row[]> {
    const { promise: failure, reject: fail } = defer<never>();
    const bytes = values.reduce<number>((total, value) => total + (value instanceof Uint8Array ? value.length : 0), 0);
    const patienceMs = Math.round(this.#settings.leaseSeconds * 1000 + bytes / BYTES_PER_MS);
    const watchdog = new Watchdog(systemClock, patienceMs, () => fail(new Error(`no answer for ${patienceMs} ms`)));
    this.#call = { watchdog, fail };
    try {
      const client = this.#client ?? (await this.#connect(failure));
      return (await Promise.race([failure, client.query(text, values)])).rows;
    } catch (error) {
      if ((error as DatabaseError).code !== SERIALIZATION_FAILURE || tries === 1) {
        this.#disconnect();
        throw new PostgresError(error as Error);
      }
    } finally {
      watchdog.stop();
      this.#call = undefined;
    }
    return this.#run(text, values, tries - 1);
  }

  async #connect(failure: Promise<never>): Promise<Client> {
    const { default: pg } = await import("pg");
    if (this.#isClosed) throw new Error("the connection was closed");
    const url = new URL(this.#settings.postgresUrl);
    // Without this, `sslmode` would not mean what it does to psql.
    url.searchParams.set("uselibpqcompat", "true");
    url.searchParams.set("application_name", `stompgate ${this.#settings.postgresSchema}`);
    const client = new pg.Client({
      connectionString: url.href,
      keepAlive: true,
      keepAliveInitialDelayMillis: KEEP_ALIVE_MS,
    });
    const lose = (error: Error): void => {
      if (this.#client !== client) return;
      this.#call?.fail(error);
      this.#disconnect();
    };
    this.#client = client.on("error", lose);
    await Promise.race([failure, client.connect()]);
    // A commit whose wait for the replica is cancelled still succeeds, with only a warning to show that it is unsafe.
    client.on("notice", ({ code, message = "", detail }) => {
      if (code === WARNING && detail) lose(new Error(message));
    });
    client.connection.stream.on("data", () => this.#call?.watchdog.touch());
    return client;
  }
}
