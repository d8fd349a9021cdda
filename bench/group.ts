// What a group costs, and how long its failover takes. PostgreSQL, the servers and the load share this machine.
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually } from "../test/support/eventually.ts";
import { freePort, freePorts } from "../test/support/ports.ts";
import { PostgresServer } from "../test/support/postgres.ts";
import { waitsDuring } from "./bystander/probe.ts";
import { fill, queueRate, type Timing, topicRate } from "./loads.ts";
import { type Results, record } from "./report.ts";
import { BINARY, start, using } from "./servers.ts";
import { type Target, Wire } from "./wire.ts";

const MIB = 1024 * 1024;
const BACKLOG = 1_000_000;
const PATIENCE_MS = 300_000;

interface Member {
  readonly target: Target;
  readonly log: { text: string };
  answers(path: string): Promise<boolean>;
  dataBytes(): Promise<number>;
  stop(signal: "SIGKILL" | "SIGTERM"): Promise<void>;
}

/** The first member is active by the time that it has joined, and each later one is level with it. */
class Group {
  readonly schema = `bench_${crypto.randomUUID().slice(0, 8)}`;
  readonly #url: string;
  readonly #members: Member[] = [];

  constructor(url: string) {
    this.#url = url;
  }

  async join(): Promise<Member> {
    const [port, adminPort] = (await freePorts(2)) as [number, number];
    const folder = mkdtempSync(join(tmpdir(), "stompgate-bench-"));
    const flags = `--port ${port} --admin-port ${adminPort} --ws-port off --grpc-port off --postgres-schema ${this.schema}`;
    const child = spawn("setpriv", ["--pdeathsig", "KILL", resolve("dist/stompgate"), ...flags.split(" ")], {
      cwd: folder,
      env: { ...process.env, STOMPGATE_POSTGRES_URL: this.#url },
      stdio: ["ignore", "pipe", "inherit"],
    });
    const exited = once(child, "exit");
    const get = (path: string): Promise<Response> => fetch(`http://127.0.0.1:${adminPort}${path}`);
    const member: Member = {
      target: { protocol: "stomp", transport: "tcp", port },
      log: { text: "" },
      answers: (path) =>
        get(path).then(
          ({ ok }) => ok,
          () => sleep(50, false),
        ),
      dataBytes: async () =>
        ((await (await get("/api/overview")).json()) as { data: { data_bytes: number } }).data.data_bytes,
      async stop(signal) {
        child.kill(signal);
        await exited;
        rmSync(folder, { recursive: true, force: true });
      },
    };
    child.stdout.on("data", (text) => {
      member.log.text += text;
    });
    const path = this.#members.push(member) === 1 ? "/ready" : "/ready?standby=ok";
    await eventually(async () => (await member.answers(path)) || sleep(100), "a member", PATIENCE_MS);
    return member;
  }

  async close(): Promise<void> {
    for (const member of this.#members) await member.stop("SIGKILL");
  }
}

/** From the signal to the first RECEIPT from `next`. */
async function failoverMs(active: Member, signal: "SIGKILL" | "SIGTERM", next: Member): Promise<number> {
  const consumer = await Wire.connect(active.target);
  await consumer.subscribe("/queue/backlog", "ack:client-individual\n");
  const startedAt = performance.now();
  void active.stop(signal);
  for (; ; await sleep(5)) {
    const client = await Wire.connect(next.target).catch(() => undefined);
    if (!client) continue;
    await client.ask("SEND\ndestination:/queue/after\nreceipt:r\n\n\0");
    client.close();
    consumer.close();
    return performance.now() - startedAt;
  }
}

/** Calls `sample` again and again while `work` goes on, and gives its highest figure. */
async function peakDuring(work: Promise<unknown>, restMs: number, sample: () => Promise<number>): Promise<number> {
  let [peak, isOver] = [0, false];
  const ended = work.finally(() => {
    isOver = true;
  });
  for (; !isOver; await sleep(restMs)) peak = Math.max(peak, await sample());
  await ended;
  return peak;
}

/** Runs `work` with the address of a proxy that makes each round trip to PostgreSQL take 2 ms longer. */
async function behindDelay<T>(postgres: PostgresServer, work: (address: string) => Promise<T>): Promise<T> {
  const port = await freePort();
  const proxy = spawn(process.execPath, ["bench/delay.ts", `${port}`, `${postgres.port}`], { stdio: "pipe" });
  await once(proxy.stdout, "data");
  return work(`127.0.0.1:${port}`).finally(() => proxy.kill());
}

export async function measureGroup(results: Results, timing: Timing, only = ""): Promise<void> {
  const note = (row: string, figure: number): void => record(results, row, BINARY.name, figure);
  const postgres = await new PostgresServer().create();
  const inGroup = async (work: (group: Group) => Promise<void>, address?: string): Promise<void> => {
    const group = new Group(postgres.url(address));
    await work(group).finally(() => group.close());
    await postgres.sql(`DROP SCHEMA ${group.schema} CASCADE`);
  };
  const mibIn = async ({ schema }: Group): Promise<number> => {
    const sql = `SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relnamespace = '${schema}'::regnamespace`;
    return Number((await postgres.sql(sql))[0].sum) / MIB;
  };

  async function rates(): Promise<void> {
    await using(start(BINARY), async ({ target }) => {
      note("Durable queue with no journal, messages/s", await queueRate(target, timing));
      note("Topic 1 to 1 with no journal, messages/s", await topicRate(target, timing));
    });
    await inGroup(async (group) => {
      const { target } = await group.join();
      note("Durable queue with the journal, messages/s", await queueRate(target, timing));
      await group.join();
      note("Durable queue with the journal and a standby, messages/s", await queueRate(target, timing));
      note("Topic 1 to 1 with the journal and a standby, messages/s", await topicRate(target, timing));
    });
    await behindDelay(postgres, (address) =>
      inGroup(async (group) => {
        note("Durable queue with 2 ms to PostgreSQL, messages/s", await queueRate((await group.join()).target, timing));
      }, address),
    );
  }

  async function space(group: Group): Promise<void> {
    const passing = queueRate((await group.join()).target, { warmMs: 0, measureMs: 30_000 });
    note("Peak in PostgreSQL during 30 s of that load, MiB", await peakDuring(passing, 250, () => mibIn(group)));
    note("Messages that passed meanwhile", (await passing) * 30);
  }

  async function backlog(group: Group): Promise<void> {
    const [first, second] = [await group.join(), await group.join()];
    note("SIGKILL to the next RECEIPT, ms", await failoverMs(first, "SIGKILL", second));
    const third = await group.join();
    note("SIGTERM to the next RECEIPT, ms", await failoverMs(second, "SIGTERM", third));

    const producer = await Wire.connect(third.target);
    await fill(producer, third.target, "/queue/backlog", BACKLOG);
    note("A million messages: the data, MiB", (await third.dataBytes()) / MIB);
    // Bodies that do not compress make the journal grow until a snapshot is due. Whatever snapshot was under way before is left out.
    const snapshots = (): number => third.log.text.split("Wrote a snapshot").length;
    const wanted = snapshots() + 2;
    const traffic = async (): Promise<void> => {
      const frame = `SEND\ndestination:/queue/passing\nreceipt:r\n\n${randomBytes(150_000).toString("base64")}\0`;
      await producer.subscribe("/queue/passing");
      while (snapshots() < wanted) await producer.ask(frame);
    };
    const passing = waitsDuring(third.target, traffic);
    const peak = await peakDuring(passing, 250, () => mibIn(group));
    const longest = (await passing).receipt;
    producer.close();
    note("A million messages: longest RECEIPT during snapshots, ms", longest);
    note("A million messages: peak in PostgreSQL, MiB", peak);

    const startedAt = performance.now();
    const fourth = await group.join();
    note("A million messages: an empty folder to a level standby, ms", performance.now() - startedAt);
    note("A million messages: SIGKILL to the next RECEIPT, ms", await failoverMs(third, "SIGKILL", fourth));
    note(
      "A million messages: SIGTERM to the next RECEIPT, ms",
      await failoverMs(fourth, "SIGTERM", await group.join()),
    );
  }

  try {
    if ("rates".includes(only)) await rates();
    if ("space".includes(only)) await inGroup(space);
    if ("backlog".includes(only)) await inGroup(backlog);
  } finally {
    await postgres.remove();
  }
}
