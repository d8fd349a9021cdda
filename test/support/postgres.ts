// A real PostgreSQL in a folder of its own. The login that servers get is no superuser, and has a password.
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { eventually } from "./eventually.ts";
import { freePort } from "./ports.ts";

const DEBIAN = "/usr/lib/postgresql";
/** Where `initdb` and `postgres` are. */
export const POSTGRES_BIN =
  process.env.POSTGRES_BIN ?? (existsSync(DEBIAN) ? join(DEBIAN, readdirSync(DEBIAN).sort().at(-1) ?? "", "bin") : "");
export const PASSWORD = "s3cret/of?the#journal";

/** PostgreSQL refuses to run as root. It is told to quit if the process that started it dies. */
export const UNPRIVILEGED = [
  "setpriv",
  ...(process.getuid?.() === 0 ? ["--reuid", "postgres", "--regid", "postgres", "--init-groups"] : []),
  "--pdeathsig",
  "QUIT",
];

export function giveToPostgres(path: string) {
  if (process.getuid?.() === 0) execFileSync("chown", ["-R", "postgres:", path]);
}

interface Options {
  host?: string;
  port?: number;
  /** Runs it in another network namespace. */
  wrapper?: string[];
  settings?: Record<string, string>;
}

export class PostgresServer {
  readonly folder = mkdtempSync(join(tmpdir(), "stompgate-postgres-"));
  readonly host: string;
  port: number;
  log = "";
  readonly #options: Options;
  #child: ChildProcess | undefined;

  constructor(options: Options = {}) {
    this.host = options.host ?? "127.0.0.1";
    this.port = options.port ?? 0;
    this.#options = options;
    giveToPostgres(this.folder);
  }

  /** The data, which may be copied while the server is stopped. */
  get data() {
    return join(this.folder, "data");
  }

  url(address = `${this.host}:${this.port}`) {
    return `postgres://gate:${encodeURIComponent(PASSWORD)}@${address}/broker`;
  }

  async create() {
    this.port ||= await freePort();
    await this.#run("initdb", "-D", this.data, "-U", "admin", "--no-sync", "--no-locale", "-E", "UTF8");
    writeFileSync(
      join(this.data, "pg_hba.conf"),
      "host all,replication admin all trust\nhost broker gate all scram-sha-256\n",
    );
    const settings = Object.entries({ unix_socket_directories: "", ...this.#options.settings });
    appendFileSync(
      join(this.data, "postgresql.conf"),
      settings.map(([name, value]) => `${name} = '${value}'\n`).join(""),
    );
    await this.start();
    for (const sql of [
      `CREATE ROLE gate LOGIN PASSWORD '${PASSWORD}'`,
      "CREATE DATABASE broker",
      "GRANT CREATE ON DATABASE broker TO gate",
    ])
      await this.sql(sql, "postgres");
    return this;
  }

  /** Throws its own data away, and becomes a streaming replica. */
  async follow(primary: PostgresServer) {
    rmSync(this.data, { recursive: true, force: true });
    const from = ["-h", primary.host, "-p", String(primary.port), "-U", "admin"];
    await this.#run("pg_basebackup", ...from, "-D", this.data, "-R", "-c", "fast", "--no-sync");
    await this.start();
  }

  async start() {
    const listen = this.#options.wrapper ? "*" : this.host;
    this.#child = this.#spawn("postgres", "-D", this.data, "-h", listen, "-p", String(this.port));
    const answers = () => this.sql("SELECT", "postgres").then(Boolean, () => false);
    await eventually(answers, "PostgreSQL", 60_000).catch(() => Promise.reject(new Error(this.log)));
  }

  /** SIGINT is a clean stop, and SIGQUIT a crash. */
  async stop(signal: "SIGINT" | "SIGQUIT" = "SIGQUIT") {
    const child = this.#child;
    this.#child = undefined;
    if (child?.exitCode !== null) return;
    child.kill(signal);
    await once(child, "exit");
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** As the superuser, with no wait for a replica. */
  async sql(text: string, database = "broker") {
    const options = "-c synchronous_commit=local";
    const client = new pg.Client({ host: this.host, port: this.port, user: "admin", database, options });
    await client.on("error", () => {}).connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  /** Changes settings of the running server. */
  async set(settings: Record<string, string>) {
    for (const [name, value] of Object.entries(settings)) await this.sql(`ALTER SYSTEM SET ${name} = '${value}'`);
    await this.sql("SELECT pg_reload_conf()");
    for (const [name, value] of Object.entries(settings))
      await eventually(async () => (await this.sql(`SHOW ${name}`))[0][name] === value);
  }

  #spawn(program: string, ...args: string[]) {
    const [command, ...rest] = [
      ...(this.#options.wrapper ?? []),
      ...UNPRIVILEGED,
      join(POSTGRES_BIN, program),
      ...args,
    ];
    const child = spawn(command as string, rest, { cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.on("data", (text) => {
      this.log = (this.log + text).slice(-20_000);
    });
    return child;
  }

  async #run(program: string, ...args: string[]) {
    const [code] = await once(this.#spawn(program, ...args), "close");
    if (code !== 0) throw new Error(`${program} failed: ${this.log}`);
  }
}
