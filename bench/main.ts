// npm run bench -- [peers] [queues] [profiles] [routing] [group] [bystander] [many] [more] [--rounds 3] [--seconds 4] [--only text] [--chart file.svg]
// `peers` compares us with other brokers, `queues` measures the queue's features, `profiles` transactions, durable
// subscriptions and selectors, `routing` exchanges, virtual hosts and the shovel, `group` the journal and failover,
// `bystander` what one client's load does to another, `many` the cost of crowds, and `more` our other paths.
// The default is all eight. Linux only.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { closeSync, fsyncSync, mkdtempSync, openSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import process from "node:process";
import { parseArgs } from "node:util";
import { freePort } from "../test/support/ports.ts";
import { POSTGRES_BIN } from "../test/support/postgres.ts";
import { measureBystander } from "./bystander.ts";
import { measureGroup } from "./group.ts";
import {
  backlogRate,
  besideWildcards,
  commandLatency,
  eventLatency,
  idleCost,
  ONE_TO_FIFTY,
  queueRate,
  topicRate,
} from "./loads.ts";
import { measureMany } from "./many.ts";
import { measureFeatures, measurePlainTopics, measureSparseSelector } from "./profiles.ts";
import { measureQueues } from "./queues.ts";
import { median, type Results, ratios, record, table, writeChart } from "./report.ts";
import { measureRouting } from "./routing.ts";
import {
  ACTIVEMQ,
  ARTEMIS,
  BINARY,
  type Contender,
  NATS_RELEASES,
  ON_DENO,
  ON_NODE,
  RABBITMQ,
  start,
  using,
  withFlags,
} from "./servers.ts";

const { values, positionals } = parseArgs({
  options: {
    rounds: { type: "string", default: "3" },
    seconds: { type: "string", default: "4" },
    chart: { type: "string" },
    only: { type: "string" },
  },
  allowPositionals: true,
});
const timing = { warmMs: Number(values.seconds) * 500, measureMs: Number(values.seconds) * 1000 };
const OURS = [BINARY, ON_NODE, ON_DENO];
const ONE_TO_ONE = "Topic 1 to 1, messages/s";

async function compare(results: Results, contender: Contender): Promise<void> {
  const note = (row: string, figure: number): void => record(results, row, contender.name, figure);
  await using(start(contender), async ({ target, webSocket, startMs, memoryKb }) => {
    const idleKb = await idleCost(target, 900, () => memoryKb("VmRSS"));
    // A JVM needs longer than the others to reach its speed.
    if (contender === ACTIVEMQ || contender === ARTEMIS) await topicRate(target, timing);
    note(ONE_TO_ONE, await topicRate(target, timing));
    note("16 headers, 100 topics, messages/s", await topicRate(target, timing, { headers: 16, destinations: 100 }));
    note("Topic 1 to 50, deliveries/s", await topicRate(target, timing, ONE_TO_FIFTY));
    if (contender.hasWebSocket) {
      note("WebSocket 1 to 1, messages/s", await topicRate(webSocket, timing));
      note("WebSocket 1 to 50, deliveries/s", await topicRate(webSocket, timing, ONE_TO_FIFTY));
    }
    if (contender.protocol === "stomp") note("Durable queue 4 to 4, messages/s", await queueRate(target, timing));
    const [p50, p99] = (await eventLatency(target, timing)) as [number, number];
    note("Latency p50, µs", p50);
    note("Latency p99, µs", p99);
    note("Idle connection, KB", idleKb);
    note("Memory after these loads, MB", memoryKb("VmRSS") / 1024);
    note("Peak memory, MB", memoryKb("VmHWM") / 1024);
    note("Launch to CONNECTED, ms", startMs);
  });
}

async function measureMore(results: Results): Promise<void> {
  const note = (row: string, figure: number): void => record(results, row, BINARY.name, figure);
  const [grpcPort, tlsPort] = [await freePort(), await freePort()];
  await using(start(BINARY, withFlags("--grpc-port", `${grpcPort}`)), async ({ target }) => {
    note(ONE_TO_ONE, await topicRate(target, timing));
    for (const count of [10_000, 100_000]) {
      note(
        `beside ${count.toLocaleString("en")} wildcard subscriptions`,
        await besideWildcards(target, count, () => topicRate(target, timing)),
      );
    }
    note("with 32 headers", await topicRate(target, timing, { headers: 32 }));
    note("to 5,000 topics in turn", await topicRate(target, timing, { destinations: 5000 }));
    note("with 16 KiB bodies", await topicRate(target, timing, { bodyBytes: 16 * 1024, window: 100 }));
    note("with 1 MiB bodies", await topicRate(target, timing, { bodyBytes: 1024 * 1024, window: 8 }));
    note("Topic 1 to 500, deliveries/s", await topicRate(target, timing, { subscribers: 500, window: 100 }));
    note("Store append with one reader, messages/s", await topicRate(target, timing, { prefix: "/topic-store/" }));
    note("Store replay, messages/s", await backlogRate(target, "/topic-store/", 200_000));
    const responder = spawn("dist/stompgate", ["respond", "/command/bench", "--grpc-url", `127.0.0.1:${grpcPort}`], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    await once(responder.stderr, "data");
    const [p50] = await commandLatency(target, timing, "/command/bench").finally(() => responder.kill());
    note("Command round trip through a gRPC responder p50, µs", p50 as number);
  });
  await using(
    start(BINARY, (launch, folder) => withFlags("--tls-port", `${tlsPort}`, ...certificateFlags(folder))(launch)),
    async ({ target }) => {
      note(
        "Topic 1 to 1 over TLS, messages/s",
        await topicRate({ ...target, transport: "tls", port: tlsPort }, timing),
      );
    },
  );
  await using(start(BINARY, withFlags("--max-connections", "0")), async ({ target, memoryKb }) => {
    note("Idle connection among 9,000, KB", await idleCost(target, 9000, () => memoryKb("VmRSS")));
  });
  await using(
    start(BINARY, (launch, folder) => withFlags(...policyFlags(folder))(launch)),
    async ({ target }) => {
      note("Topic 1 to 1 under a policy of 100 rules, messages/s", await topicRate(target, timing));
    },
  );
  note("One sync on this disk, µs", syncCostMicroseconds());
  if (!Bun.which("strace")) return console.error("Skipped the slow disk: it needs strace");
  const slowSync = [
    "strace",
    "-f",
    "--seccomp-bpf",
    "-o",
    "/dev/null",
    "-e",
    "trace=fsync,fdatasync",
    "-e",
    "inject=fsync,fdatasync:delay_exit=5000",
  ];
  await using(
    start(BINARY, (launch) => ({ command: [...slowSync, ...launch.command] })),
    async ({ target }) => {
      note("Durable queue 4 to 4 with 5 ms syncs, messages/s", await queueRate(target, timing));
    },
  );
}

function certificateFlags(folder: string): string[] {
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  spawnSync("openssl", [
    "req",
    "-x509",
    "-newkey",
    "rsa:2048",
    "-nodes",
    "-subj",
    "/CN=localhost",
    "-out",
    cert,
    "-keyout",
    key,
  ]);
  return ["--tls-cert-file", cert, "--tls-key-file", key];
}

/** Only the last rule matches. */
function policyFlags(folder: string): string[] {
  const rule = (Channel: string): object => ({ ClientID: ".*", Channel, Events: true, Read: true, Write: true });
  const rules = [...Array.from({ length: 99 }, (_, index) => rule(`other${index}.*`)), rule("bench.*")];
  writeFileSync(join(folder, "policy.json"), JSON.stringify(rules));
  return ["--policy-file", join(folder, "policy.json")];
}

function syncCostMicroseconds(): number {
  const folder = mkdtempSync(join(tmpdir(), "stompgate-bench-"));
  const file = openSync(join(folder, "sync"), "w");
  const costs = Array.from({ length: 200 }, () => {
    writeSync(file, new Uint8Array(4096), 0, 4096, 0);
    const startedAt = performance.now();
    fsyncSync(file);
    return (performance.now() - startedAt) * 1000;
  });
  closeSync(file);
  rmSync(folder, { recursive: true });
  return median(costs);
}

async function rounds(measure: (results: Results) => Promise<void>): Promise<Results> {
  const results: Results = new Map();
  for (let round = 1; round <= Number(values.rounds); round++) {
    console.error(`Round ${round} of ${values.rounds}`);
    await measure(results);
  }
  console.log(`\n${table(results)}\n`);
  return results;
}

process.on("SIGINT", () => process.exit(130));
if (positionals.length === 0 || positionals.includes("peers")) {
  const contenders = [...OURS, RABBITMQ, ACTIVEMQ, ARTEMIS, ...NATS_RELEASES];
  for (const { name, missing } of contenders) if (missing) console.error(`Skipped ${name}: ${missing}`);
  const results = await rounds(async (figures) => {
    for (const contender of contenders) if (!contender.missing) await compare(figures, contender);
  });
  const rivals = {
    "best peer": [RABBITMQ.name, ACTIVEMQ.name, ARTEMIS.name],
    ...Object.fromEntries(NATS_RELEASES.map(({ name }) => [name, [name]])),
  };
  for (const { name } of OURS) console.log(`${table(ratios(results, name, rivals))}\n`);
  if (values.chart) writeChart(results, values.chart, (name) => OURS.some((ours) => ours.name === name));
}
if (positionals.length === 0 || positionals.includes("queues"))
  await rounds((results) => measureQueues(results, timing));
if (positionals.length === 0 || positionals.includes("profiles")) {
  await rounds((results) => measurePlainTopics(results, timing));
  if (ACTIVEMQ.missing) console.error(`Skipped ${ACTIVEMQ.name}: ${ACTIVEMQ.missing}`);
  const results = await rounds(async (figures) => {
    for (const contender of [BINARY, ACTIVEMQ])
      if (!contender.missing) await measureFeatures(figures, timing, contender);
  });
  if (!ACTIVEMQ.missing) console.log(`${table(ratios(results, BINARY.name, { ActiveMQ: [ACTIVEMQ.name] }))}\n`);
  await rounds((figures) => measureSparseSelector(figures, timing));
}
if (positionals.length === 0 || positionals.includes("routing")) {
  if (RABBITMQ.missing) console.error(`Skipped ${RABBITMQ.name}: ${RABBITMQ.missing}`);
  await rounds((results) => measureRouting(results, timing));
}
if (positionals.length === 0 || positionals.includes("group")) {
  if (POSTGRES_BIN) await rounds((results) => measureGroup(results, timing, values.only));
  else console.error("Skipped the group: it needs PostgreSQL");
}
if (positionals.length === 0 || positionals.includes("bystander"))
  await rounds((results) => measureBystander(results, timing, values.only));
if (positionals.length === 0 || positionals.includes("many"))
  await rounds((results) => measureMany(results, timing, values.only));
if (positionals.length === 0 || positionals.includes("more")) await rounds(measureMore);
process.exit(0);
