import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { after, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ServerProcess } from "../faults/targets.ts";
import { eventually } from "../support/eventually.ts";
import { freePort } from "../support/ports.ts";
import { POSTGRES_BIN, PostgresServer } from "../support/postgres.ts";
import { runStompgate } from "../support/process.ts";
import { stompgateCommand } from "../support/runtime.ts";
import { cleanUp, temporaryFolder, uniqueName } from "../support/server.ts";
import type { StompClient } from "../support/stomp-client.ts";
import { skipWithout } from "../support/tools.ts";

export const needsPostgres = {
  timeout: 120_000,
  skip: skipWithout(Boolean(POSTGRES_BIN), "no PostgreSQL in /usr/lib/postgresql, and POSTGRES_BIN is not set"),
};

type Variables = Record<string, string>;

/** Call at the top of a file. Its tests that do not disturb PostgreSQL share one, each with a schema of its own. */
export function sharePostgres() {
  let shared: Promise<PostgresServer> | undefined;
  after(async () => (await shared)?.remove());
  return () => (shared ??= new PostgresServer().create());
}

export function ownPostgres(t: TestContext, settings: Variables = {}) {
  const postgres = new PostgresServer({ settings });
  cleanUp(t, () => postgres.remove());
  return postgres.create();
}

/** One server of a group, as a process. Its ports stay the same through every role and restart. */
export class Member extends ServerProcess {
  stompPort = 0;

  get log() {
    return this.run.output.stdout;
  }

  async status(path: string) {
    return (await fetch(this.admin + path).catch(() => undefined))?.status;
  }

  async group() {
    return JSON.parse(await (await fetch(`${this.admin}/api/overview`)).text()).data.group;
  }

  async active() {
    await this.#until("/ready", 200);
    this.port = this.stompPort;
    return this;
  }

  /** Waits until it stands by, with all that the journal holds now. */
  async level() {
    await this.#until("/ready?standby=ok", 200);
    await this.#until("/ready", 503);
    let goal: number | undefined;
    await this.#eventually("to be level", async () => {
      const { position, members, term } = await this.group();
      const { lag, role } = members.find(({ is_self }) => is_self) ?? {};
      // The first answer may be from before the last commit.
      if (goal === undefined) await sleep(250);
      goal = goal === undefined ? 0 : goal || position;
      return goal && term && role === "standby" && position - lag >= goal;
    });
    return this;
  }

  /** Starts it, and gives the reason for which it exits. */
  async refusal() {
    this.spawn();
    await this.#eventually("to exit", () => this.run.child.exitCode !== null, true);
    assert.equal(await this.run.exited, 1, this.log);
    return this.run.output.stderr;
  }

  /** The folders that it has set aside, and whatever else is left beside its database. */
  subfolders() {
    return readdirSync(this.folder, { withFileTypes: true }).flatMap((each) => (each.isDirectory() ? each.name : []));
  }

  /** The machine is gone, with its disk. */
  async destroy() {
    await this.stop("SIGKILL");
    rmSync(this.folder, { recursive: true });
    mkdirSync(this.folder);
  }

  #until(path: string, status: number) {
    return this.#eventually(`to answer ${path} with ${status}`, async () => (await this.status(path)) === status);
  }

  async #eventually(what: string, condition: () => unknown, mayExit = false) {
    const holds = async () => {
      if (!mayExit) assert.equal(this.run.child.exitCode, null, this.run.output.stderr);
      return (await condition()) || sleep(20);
    };
    await eventually(holds, `a member ${what}`, 30_000).catch((error) => assert.fail(`${error.message}\n${this.log}`));
  }
}

export function groupOn(t: TestContext, url: string, common: Variables = {}) {
  const schema = uniqueName();
  const variables = { STOMPGATE_POSTGRES_URL: url, STOMPGATE_POSTGRES_SCHEMA: schema, ...common };
  /** Not started yet. */
  const member = async (own: Variables = {}, command = stompgateCommand) => {
    const [port, adminPort] = [await freePort(), await freePort()];
    const ports = { CONNECTORS_STOMP_PORT: String(port), STOMPGATE_ADMIN_PORT: String(adminPort) };
    const made = new Member(t, command, { STOMPGATE_LEASE_SECONDS: "2", ...variables, ...ports, ...own });
    return Object.assign(made, { stompPort: port, admin: `http://127.0.0.1:${adminPort}` });
  };
  const start = async (own?: Variables, command?: string[]) => {
    const started = await member(own, command);
    started.spawn();
    return started;
  };
  return {
    schema,
    variables,
    member,
    start,
    active: async (own?: Variables, command?: string[]) => (await start(own, command)).active(),
    standby: async (own?: Variables, command?: string[]) => (await start(own, command)).level(),
  };
}

export async function stompgate(t: TestContext, args: string[], env: Variables = {}) {
  const run = runStompgate(t, args, { env });
  return { code: await run.exited, ...run.output };
}

/** The command for another release: a copy of the source, in which `from` is replaced in one file. */
export function releaseWith(t: TestContext, file: string, from: string | RegExp, to: string) {
  const copy = temporaryFolder(t);
  for (const folder of ["src", "runtime"]) cpSync(folder, join(copy, folder), { recursive: true });
  for (const name of ["gen", "node_modules", "package.json"]) symlinkSync(resolve(name), join(copy, name));
  const source = readFileSync(file, "utf8");
  assert.notEqual(source.replace(from, to), source, `${file} has no ${from}`);
  writeFileSync(join(copy, file), source.replace(from, to));
  return [process.execPath, join(copy, "runtime/bun/main.ts")];
}

export async function sendTo(server: ServerProcess, ...bodies: string[]) {
  const client = await server.connect();
  for (const body of bodies) await client.send("/queue/q", body);
  client.destroy();
}

/** The bodies in a queue, which stay there. */
export async function bodiesIn({ admin }: ServerProcess, queue = "q"): Promise<string[]> {
  const answer = await fetch(`${admin}/api/channels/queues/${queue}/messages`);
  return JSON.parse(await answer.text()).data.messages.map(({ body }) => body);
}

/** The client is closed with no RECEIPT. */
export async function assertNoReceipt(client: StompClient) {
  await client.closed();
  assert.deepEqual(
    client.frames.filter(({ command }) => command !== "ERROR"),
    [],
  );
}
