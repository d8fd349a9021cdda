// Three servers behind HAProxy, and a PostgreSQL with a synchronous replica. The primary has a floating address.
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { ServerProcess } from "../../faults/targets.ts";
import { eventually } from "../../support/eventually.ts";
import { PostgresServer } from "../../support/postgres.ts";
import { queuesFileOf } from "../../support/queues.ts";
import { cleanUp, temporaryFolder } from "../../support/server.ts";
import { Member } from "../support.ts";
import { addressOf, type Host, makeBridge, makeHost, serveAddresses } from "./network.ts";

export const FLOATING = addressOf(20);
export const LEASE_MS = Number(process.env.LEASE_SECONDS) * 1000;
const TOKEN = "the-admin-token";
const RULES = [
  { queue: "*.0", maxDeliveries: 3, retryDelayMs: 5 },
  { queue: "*.1", maxLength: 200, onOverflow: "dead-letter" },
];

export type Server = Member & { host: Host };
type Database = PostgresServer & { machine: Host };

/** The deployment's own configuration, and ports that add the admin token for the test's calls. */
function startProxy(t: TestContext, servers: Server[]) {
  const withToken = (port: number, address: string) =>
    `listen to${port}\n  bind 127.0.0.1:${port}\n  http-request set-header Authorization "Bearer ${TOKEN}"\n  server one ${address}:61680\n`;
  const file = join(temporaryFolder(t), "haproxy.cfg");
  const parts = [
    readFileSync("deploy/compose/haproxy.cfg", "utf8").replace("parse-resolv-conf", "nameserver test 127.0.0.1:53"),
    "defaults\n  mode http\n  retries 0\n  timeout connect 300ms\n  timeout server 5s\n  timeout client 1m\n",
    withToken(8000, "127.0.0.1"),
    ...servers.map(({ admin, host }) => withToken(Number(new URL(admin).port), host.address)),
  ];
  writeFileSync(file, parts.join("\n"));
  const env = { ...process.env, SERVERS: "stompgate.test" };
  const proxy = spawn("/usr/sbin/haproxy", ["-q", "-db", "-n", "500", "-f", file], { env, stdio: "inherit" });
  cleanUp(t, () => proxy.kill("SIGKILL"));
}

export async function startCluster(t: TestContext, [runtime, entry]: string[]) {
  makeBridge();
  const databases: Database[] = [];
  for (const number of [21, 22]) {
    const machine = await makeHost(number);
    const settings = { synchronous_standby_names: "*", wal_retrieve_retry_interval: "100ms", max_wal_size: "256MB" };
    const database = new PostgresServer({ host: machine.address, port: 5432, wrapper: machine.wrapper, settings });
    cleanUp(t, () => database.remove());
    databases.push(Object.assign(database, { machine }));
  }
  await databases[0].create();
  await databases[1].follow(databases[0]);
  databases[0].machine.run(`ip addr add ${FLOATING}/32 dev eth0`);

  const servers: Server[] = [];
  for (const [index, wrongByMs] of [9e8, -4e6, 0].entries()) {
    const host = await makeHost(11 + index);
    const command = [...host.wrapper, runtime, "--preload", resolve("test/group/wrong-date.ts"), entry];
    const member = new Member(t, command, {
      WRONG_DATE_MS: String(wrongByMs),
      STOMPGATE_POSTGRES_URL: databases[0].url(FLOATING),
      STOMPGATE_LEASE_SECONDS: String(LEASE_MS / 1000),
      STOMPGATE_HOST: "0.0.0.0",
      CONNECTORS_STOMP_PORT: "61613",
      STOMPGATE_ADMIN_PORT: "61680",
      STOMPGATE_ADMIN_TOKEN: TOKEN,
      STOMPGATE_ALLOW_ANONYMOUS: "true",
      STOMPGATE_TRANSACTIONS: "true",
      STOMPGATE_SELECTORS: "true",
      STOMPGATE_QUEUES_FILE: queuesFileOf(t, RULES),
    });
    servers.push(Object.assign(member, { host, admin: `http://127.0.0.1:${8001 + index}` }));
    member.spawn();
  }
  await serveAddresses(servers.map(({ host }) => host.address));
  startProxy(t, servers);

  const untilReplicated = () =>
    eventually(async () => {
      const sql = "SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'";
      return (await databases[0].sql(sql)).length > 0;
    });

  return {
    servers,
    /** The group as its clients see it. */
    front: Object.assign(new ServerProcess(t), { port: 61613, admin: "http://127.0.0.1:8000" }),
    get primary() {
      return databases[0];
    },

    async activeAmong(some = servers) {
      const isReady = async (server: Server) => ((await server.status("/ready")) === 200 ? server : Promise.reject());
      let active: Server | undefined;
      const isFound = async () => (active = await Promise.any(some.map(isReady)).catch(() => sleep(50, undefined)));
      await eventually(isFound, "an active server", 60_000);
      return active as Server;
    },

    async restartPostgres(signal: "SIGINT" | "SIGQUIT") {
      await databases[0].stop(signal);
      await databases[0].start();
      await untilReplicated();
    },

    /** The primary's machine dies, with its data. It comes back as the new replica. */
    async failOverPostgres() {
      const [next, dead] = databases.reverse();
      const reconnect = dead.machine.isolate();
      await dead.stop("SIGQUIT");
      dead.machine.run(`ip addr del ${FLOATING}/32 dev eth0`);
      await next.sql("SELECT pg_promote()");
      next.machine.run(`ip addr add ${FLOATING}/32 dev eth0`);
      for (const { host } of servers) host.run("ip neigh flush dev eth0");
      reconnect();
      await dead.follow(next);
      await untilReplicated();
    },
  };
}

export type Cluster = Awaited<ReturnType<typeof startCluster>>;
