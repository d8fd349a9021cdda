// PostgreSQL as users run it, and as it fails.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import pg from "pg";
import { ServerProcess } from "../faults/targets.ts";
import { commandOn } from "../soak/runtimes.ts";
import { writeCertificates } from "../support/certificates.ts";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { freePort } from "../support/ports.ts";
import { giveToPostgres, PASSWORD, type PostgresServer, UNPRIVILEGED } from "../support/postgres.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";
import { skipWithout } from "../support/tools.ts";
import {
  assertNoReceipt,
  bodiesIn,
  groupOn,
  type Member,
  needsPostgres,
  ownPostgres,
  sendTo,
  sharePostgres,
  stompgate,
} from "./support.ts";

const shared = sharePostgres();
const PGBOUNCER = Bun.which("pgbouncer", { PATH: `${process.env.PATH}:/usr/sbin` });

/** A SEND made during `fault` gets no RECEIPT, and after `mend` the server serves again by itself. */
async function assertOutlasts(member: Member, fault: () => unknown, mend: () => unknown, meanwhile = async () => {}) {
  await sendTo(member, "before");
  const client = await member.connect();
  await fault();
  client.write("SEND", { destination: "/queue/doubtful", receipt: 1 }, "during");
  await meanwhile();
  await assertNoReceipt(client);
  assert.equal(await member.status("/health"), 200);
  await mend();
  await eventually(() =>
    member
      .active()
      .then(() => sendTo(member, "after"))
      .then(
        () => true,
        () => false,
      ),
  );
  assert.deepEqual([...new Set(await bodiesIn(member))], ["before", "after"]);
  assert.deepEqual(member.subfolders(), []);
}

test("PostgreSQL is away at the start, and again later", needsPostgres, async (t) => {
  const postgres = await ownPostgres(t);
  await postgres.stop("SIGINT");
  const member = await groupOn(t, postgres.url()).start();
  await member.run.printed(/Cannot follow or write the journal.*ECONNREFUSED/);
  assert.match((await member.group()).problem, /ECONNREFUSED/);
  await postgres.start();
  await assertOutlasts(
    await member.active(),
    () => postgres.stop(),
    () => postgres.start(),
  );
});

test("PostgreSQL does not answer", needsPostgres, async (t) => {
  const postgres = await shared();
  const proxy = await startFaultProxy(t, `${postgres.host}:${postgres.port}`);
  await assertOutlasts(await groupOn(t, postgres.url(proxy.address)).active(), proxy.stall, proxy.heal);
});

/** Until the function that it gives is called, no row can be added to this table, nor to those that inherit from it. */
async function fill(postgres: PostgresServer, schema: string, table: string) {
  await postgres.sql(`CREATE FUNCTION ${schema}.fail() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
    ALTER TABLE ${schema}.${table} ADD CHECK (${schema}.fail()) NOT VALID`);
  return () => postgres.sql(`DROP FUNCTION ${schema}.fail CASCADE`);
}

test("while PostgreSQL is full, durable SENDs are refused and events go on", needsPostgres, async (t) => {
  const postgres = await shared();
  const group = groupOn(t, postgres.url());
  const member = await group.active();
  const listener = await member.connect();
  await listener.subscribe("/topic/news");
  let makeRoom: () => unknown;
  const fault = async () => {
    makeRoom = await fill(postgres, group.schema, "entries");
  };
  await assertOutlasts(member, fault, () => makeRoom());
  assert.match(member.log, /PostgreSQL: disk_full/);
  await listener.send("/topic/news", "still here");
  assert.equal((await listener.message()).text, "still here");
});

test("a takeover first drops what an unfinished snapshot has left", needsPostgres, async (t) => {
  const postgres = await shared();
  const { schema, active, standby } = groupOn(t, postgres.url());
  const [first, second] = [await active(), await standby()];
  await sendTo(first, "held");
  await (await first.connect()).subscribe("/queue/q", { ack: "client" });
  await first.destroy();
  const makeRoom = await fill(postgres, schema, "entries");
  await postgres.sql(`SET ROLE gate; CREATE TABLE ${schema}.snapshot_2_left () INHERITS (${schema}.snapshots)`);
  await eventually(
    async () => (await postgres.sql(`SELECT to_regclass('${schema}.snapshot_2_left') AS left`))[0].left === null,
  );
  await makeRoom();
  assert.deepEqual(await bodiesIn(await second.active()), ["held"]);
});

for (const isCancelled of [false, true]) {
  test(
    `a commit waits for the replica although synchronous_commit is off${isCancelled ? ", and a cancelled wait is no success" : ""}`,
    needsPostgres,
    async (t) => {
      const postgres = await ownPostgres(t, { synchronous_commit: "off", client_min_messages: "error" });
      const member = await groupOn(t, postgres.url()).active();
      const cancel = "SELECT pg_cancel_backend(pid), query FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
      const cancelWaits = () =>
        eventually(async () => (await postgres.sql(cancel)) && member.log.includes("Stepped down"));
      await assertOutlasts(
        member,
        async () => {
          await postgres.set({ synchronous_standby_names: "missing" });
          await eventually(
            async () => (await postgres.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'")).length,
          );
        },
        () => postgres.set({ synchronous_standby_names: "" }),
        isCancelled ? cancelWaits : undefined,
      );
    },
  );
}

test("a commit that arrives after its writer was deposed is not taken", needsPostgres, async (t) => {
  const postgres = await shared();
  const proxy = await startFaultProxy(t, `${postgres.host}:${postgres.port}`);
  const group = groupOn(t, postgres.url());
  const [first, second] = [
    await group.active({ STOMPGATE_POSTGRES_URL: postgres.url(proxy.address) }),
    await group.standby(),
  ];
  const client = await first.connect();
  const stranded = proxy.strand();
  client.write("SEND", { destination: "/queue/q", receipt: 1 }, "too late");
  await eventually(() => stranded.holds("too late"));
  await first.destroy();
  await second.active();
  stranded.release();
  await eventually(
    async () =>
      (await postgres.sql("SELECT FROM pg_stat_activity WHERE state = 'active' AND usename = 'gate'")).length === 0,
  );
  await sendTo(second, "in time");
  await second.destroy();
  assert.deepEqual(await bodiesIn(await group.active()), ["in time"]);
});

test("a member's session that is stuck with the lease's row locked is ended", needsPostgres, async (t) => {
  const postgres = await shared();
  const group = groupOn(t, postgres.url());
  const member = await group.active();
  const stuck = new pg.Client({ connectionString: postgres.url(), application_name: `stompgate ${group.schema}` });
  await stuck.on("error", () => {}).connect();
  cleanUp(t, () => stuck.end());
  await assertOutlasts(
    member,
    () => stuck.query(`BEGIN; SELECT FROM ${group.schema}.head FOR UPDATE`),
    () => {},
  );
});

/** Gives a function that makes PostgreSQL what it is now, as a failover to a replica that was behind would. */
async function rewindPoint(postgres: PostgresServer) {
  await postgres.stop("SIGINT");
  cpSync(postgres.data, `${postgres.data}.old`, { recursive: true });
  await postgres.start();
  return async () => {
    await postgres.stop();
    rmSync(postgres.data, { recursive: true });
    cpSync(`${postgres.data}.old`, postgres.data, { recursive: true });
    chmodSync(postgres.data, 0o700);
    giveToPostgres(postgres.data);
    await postgres.start();
  };
}

test("commits that PostgreSQL has lost are put back by the member that has the most", needsPostgres, async (t) => {
  const postgres = await ownPostgres(t);
  const group = groupOn(t, postgres.url());
  const first = await group.active();
  await sendTo(first, "one");
  await first.stop("SIGTERM");
  const makeRoom = await fill(postgres, group.schema, "snapshots");
  const rewind = await rewindPoint(postgres);
  first.spawn();
  await sendTo(await first.active(), "two");
  const behind = await group.standby();
  behind.run.child.kill("SIGSTOP");
  await sendTo(first, "three");
  await rewind();
  behind.run.child.kill("SIGCONT");
  // The first tries fail, which must not let the other member go ahead, nor leave their tables behind.
  await first.run.printed(/(puts back[\s\S]*?){4}/);
  const drafts = `SELECT FROM pg_tables WHERE schemaname = '${group.schema}' AND tablename LIKE 'snapshot_2%'`;
  assert.ok((await postgres.sql(drafts)).length <= 1);
  await makeRoom();
  await first.run.printed(/PostgreSQL has lost commits, which this server puts back[\s\S]*Stompgate is ready/);
  await behind.run.printed(/Rebuilt[\s\S]*Rebuilt/);
  assert.equal(new Set(first.log.match(/"commits":\d+/g)).size, 1);
  await first.destroy();
  assert.deepEqual(await bodiesIn(await behind.active()), ["one", "two", "three"]);
  assert.deepEqual(behind.subfolders(), []);
});

test("if the group has gone on without them, the folder with those commits is set aside", needsPostgres, async (t) => {
  const postgres = await ownPostgres(t);
  const group = groupOn(t, postgres.url());
  const first = await group.active();
  await sendTo(first, "one");
  await first.stop("SIGTERM");
  const rewind = await rewindPoint(postgres);
  first.spawn();
  await sendTo(await first.active(), "lost");
  await first.stop("SIGKILL");
  await rewind();
  const second = await group.active();
  await sendTo(second, "two", "three");
  first.spawn();
  await first.level();
  assert.match(first.log, /"error".*The folder's old data has been set aside/);
  assert.match(await (await fetch(`${first.admin}/metrics`)).text(), /^kubemq_stomp_group_set_aside_folders\S* 1$/m);
  await second.destroy();
  assert.deepEqual(await bodiesIn(await first.active()), ["one", "two", "three"]);

  const aside = { STOMPGATE_DATA_DIR: join(first.folder, first.subfolders()[0]) };
  await stompgate(t, ["leave-group"], aside);
  assert.deepEqual(await bodiesIn(await new ServerProcess(t, undefined, aside).start()), ["one", "lost"]);
});

async function assertFailsOver(t: TestContext, url: string, variables = {}, command?: string[]) {
  const group = groupOn(t, url, variables);
  const [first, second] = [await group.active({}, command), await group.standby({}, command)];
  const client = await first.connect();
  for (let count = 0; count < 200; count++) await client.send("/queue/q", "x");
  await first.destroy();
  assert.equal(await (await second.active()).queued("q"), 200);
  assert.doesNotMatch(first.log + second.log, /PostgreSQL: (?!no answer)/);
}

test("it works through PgBouncer, which gives each transaction another session", {
  ...needsPostgres,
  skip: needsPostgres.skip || skipWithout(Boolean(PGBOUNCER), "no pgbouncer"),
}, async (t) => {
  const [postgres, folder, port] = [await shared(), temporaryFolder(t), await freePort()];
  writeFileSync(join(folder, "users"), `"gate" "${PASSWORD}"`);
  const settings = `listen_addr = 127.0.0.1, listen_port = ${port}, unix_socket_dir =, auth_type = scram-sha-256, auth_file = users,
pool_mode = transaction, default_pool_size = 2, server_round_robin = 1, server_reset_query_always = 1`;
  writeFileSync(
    join(folder, "ini"),
    `[databases]\nbroker = host=127.0.0.1 port=${postgres.port}\n[pgbouncer]\n${settings.replaceAll(/,\s/g, "\n")}\n`,
  );
  giveToPostgres(folder);
  const bouncer = spawn(UNPRIVILEGED[0], [...UNPRIVILEGED.slice(1), PGBOUNCER as string, "ini"], { cwd: folder });
  cleanUp(t, () => bouncer.kill("SIGKILL") && once(bouncer, "exit"));
  let log = "";
  bouncer.stderr.on("data", (text) => (log += text));
  await eventually(() => log.includes("process up"), "PgBouncer");
  await assertFailsOver(t, postgres.url(`127.0.0.1:${port}`));
});

test(
  "it works in a schema that was made for it, in a database whose transactions are serializable",
  needsPostgres,
  async (t) => {
    const postgres = await ownPostgres(t, { default_transaction_isolation: "serializable", bytea_output: "escape" });
    await postgres.sql('REVOKE CREATE ON DATABASE broker FROM gate; CREATE SCHEMA "order" AUTHORIZATION gate');
    await assertFailsOver(t, postgres.url(), { STOMPGATE_POSTGRES_SCHEMA: "order" });
  },
);

test("sslmode means what it does to psql, on every runtime", needsPostgres, async (t) => {
  const postgres = await ownPostgres(t);
  const { files } = writeCertificates(postgres.folder);
  chmodSync(files.serverKey, 0o600);
  giveToPostgres(postgres.folder);
  const failureWith = async (query: string, command?: string[]) => {
    const member = await groupOn(t, `${postgres.url()}?${query}`).start({}, command);
    const [, failure] = await member.run.printed(/"error":"PostgreSQL: (.*)"|Stompgate is ready/);
    await member.stop("SIGKILL");
    return failure;
  };
  assert.match(await failureWith("sslmode=require"), /does not support SSL/);
  writeFileSync(join(postgres.data, "pg_hba.conf"), "host all admin all trust\nhostssl all gate all scram-sha-256\n");
  await postgres.set({ ssl_cert_file: files.serverCert, ssl_key_file: files.serverKey, ssl: "on" });
  for (const runtime of ["bun", "deno", ...(process.env.OTHER_NODES?.split(",").slice(0, 1) ?? [])]) {
    const command = commandOn(t, runtime);
    assert.equal(await failureWith("sslmode=require", command), undefined);
    assert.match(
      await failureWith(`sslmode=verify-full&sslrootcert=${files.unknownCa}`, command),
      /certificate|issuer/i,
    );
    await assertFailsOver(t, `${postgres.url()}?sslmode=verify-full&sslrootcert=${files.ca}`, {}, command);
  }
});
