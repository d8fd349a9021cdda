// The run itself, which launch.ts starts in namespaces of its own. FAILOVERS is its length, and PLANTED takes the fence
// out of the servers' source.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Ledger } from "../../faults/ledger.ts";
import { Peer } from "../../faults/peer.ts";
import { randomFrom, SEED } from "../../faults/support.ts";
import { startWorkload } from "../../faults/targets.ts";
import { eventually } from "../../support/eventually.ts";
import { stompgateCommand } from "../../support/runtime.ts";
import { cleanUp } from "../../support/server.ts";
import { StompClient } from "../../support/stomp-client.ts";
import { releaseWith } from "../support.ts";
import { assertNoAlarm, assertStandbysEqual, DeposedWatch } from "./checks.ts";
import { type Cluster, FLOATING, LEASE_MS, type Server, startCluster } from "./cluster.ts";

const FAILOVERS = Number(process.env.FAILOVERS);
const IS_PLANTED = process.env.PLANTED === "true";
/** The workloads are drained and judged after this many, which keeps their backlog small. */
const FAILOVERS_IN_A_ROUND = 20;
const EXPECTED_ERRORS = ["broker unavailable", "server shutting down"];

const random = randomFrom(SEED);
let snapshots = 0;

async function restart(server: Server, stop: () => Promise<unknown>) {
  assertNoAlarm(server);
  snapshots += server.log.split("Wrote a snapshot").length - 1;
  await stop();
  await sleep(random.below(2 * LEASE_MS));
  server.spawn();
}

/** Heals once another server is active, or a little later. */
async function untilDeposed(cluster: Cluster, server: Server, heal: () => unknown) {
  await cluster.activeAmong(cluster.servers.filter((each) => each !== server));
  await sleep(random.below(600));
  heal();
}

const FAULTS: Record<string, (cluster: Cluster, active: Server) => Promise<unknown>> = {
  frozen(cluster, active) {
    active.run.child.kill("SIGSTOP");
    return untilDeposed(cluster, active, () => active.run.child.kill("SIGCONT"));
  },
  "cut off from PostgreSQL": (cluster, active) => untilDeposed(cluster, active, active.host.dropWhatGoesTo(FLOATING)),
  "cut off from all": (cluster, active) => untilDeposed(cluster, active, active.host.isolate()),
  "deaf to PostgreSQL": (cluster, active) =>
    untilDeposed(cluster, active, cluster.primary.machine.dropWhatGoesTo(active.host.address)),
  "killed with its folder": (_, active) => restart(active, () => active.destroy()),
  killed: (_, active) => restart(active, () => active.stop("SIGKILL")),
  stopped: (_, active) => restart(active, async () => assert.equal(await active.stop("SIGTERM"), 0)),
  "all killed with their folders": ({ servers }) =>
    Promise.all(servers.map((each) => restart(each, () => each.destroy()))),
  "PostgreSQL restarted": (cluster) => cluster.restartPostgres(random.pick(["SIGINT", "SIGQUIT"] as const)),
  "PostgreSQL failed over": (cluster) => cluster.failOverPostgres(),
};

/** Passes bytes that do not compress through a queue, so that snapshots are written all the while. */
async function churn(isRunning: () => boolean) {
  for (const body = randomBytes(1 << 20); isRunning(); await sleep(50)) {
    const client = await StompClient.connect(61613).catch(() => undefined);
    if (!client) continue;
    const peer = new Peer(client, new Map());
    peer.ask("SUBSCRIBE", { id: 0, destination: "/queue/churn" });
    for (; !peer.gone && isRunning(); await sleep(50))
      if (peer.waiting < 2)
        peer.ask("SEND", { destination: "/queue/churn", "content-length": body.length }, undefined, body);
    client.destroy();
  }
}

test("a group under faults", { timeout: 120_000 + FAILOVERS * 30_000 }, async (t) => {
  const unfenced = () => releaseWith(t, "src/embedded/journal/journal.ts", "AND term = $1 AND position = $2", "");
  const cluster = await startCluster(t, IS_PLANTED ? unfenced() : stompgateCommand);
  const { servers, front } = cluster;
  const watch = new DeposedWatch(servers);
  const terms = new Set<string>();
  const done: Record<string, number> = {};
  const totals = { receipts: 0, acks: 0, transactions: 0 };
  const names = Object.keys(FAULTS).slice(0, IS_PLANTED ? 3 : undefined);
  const deck: string[] = [];
  const isServed = () =>
    front.connect().then(
      (client) => !client.destroy(),
      () => false,
    );

  try {
    while (terms.size <= FAILOVERS) {
      await eventually(isServed, "the proxy");
      const workload = startWorkload(t, front, { pauseMs: 30, rudeness: 0.01, features: true });
      const ledger = new Ledger(front);
      cleanUp(t, () => ledger.stop());
      await ledger.start();
      let isChurning = true;
      const churning = churn(() => isChurning);

      for (const goal = Math.min(terms.size + FAILOVERS_IN_A_ROUND, FAILOVERS + 1); ; ) {
        await Promise.all([workload.progress(), ledger.progress()]);
        const active = await cluster.activeAmong();
        const { term } = await active.group().catch(() => ({}));
        if (term) terms.add(term);
        servers.forEach(assertNoAlarm);
        assert.deepEqual(watch.faults, []);
        if (terms.size >= goal) break;
        // Every fault comes once before any comes again.
        if (deck.length === 0) deck.push(...names);
        const [name] = deck.splice(random.below(deck.length), 1);
        const other = random.pick(servers.filter((each) => each !== active));
        if (random.chance(0.2)) await restart(other, () => other.destroy());
        if (random.chance(0.5)) active.run.child.kill("SIGUSR2");
        await sleep(random.below(500));
        await FAULTS[name](cluster, active);
        done[name] = (done[name] ?? 0) + 1;
      }

      isChurning = false;
      await churning;
      await assertStandbysEqual(cluster);
      await Promise.all([workload.progress(), ledger.progress()]);
      await eventually(
        () =>
          front.queued("").then(
            () => true,
            () => false,
          ),
        "the proxy",
      );
      await ledger.assertSinksLevel();
      const checker = await workload.drain();
      checker.assertClean();
      await fetch(`${front.admin}/api/channels/queues/churn/messages`, { method: "DELETE" });
      for (const errors of [workload.errors, ledger.errors]) for (const name of EXPECTED_ERRORS) errors.delete(name);
      assert.deepEqual([...workload.errors], []);
      totals.transactions += (await ledger.drain()).commits;
      totals.receipts += checker.counts.confirmed;
      totals.acks += checker.counts.acksConfirmed;
      console.log(`${terms.size - 1} failovers: ${JSON.stringify(totals)}`);
    }
  } catch (error) {
    for (const { host, log, run } of servers)
      console.log(`-- ${host.address}\n${log.slice(-2500)}${run.output.stderr}`);
    // A server that has parted from the journal explains whatever else went wrong.
    servers.forEach(assertNoAlarm);
    throw error;
  } finally {
    watch.isRunning = false;
  }
  for (const { log } of servers) snapshots += log.split("Wrote a snapshot").length - 1;
  console.log(`Clean: ${JSON.stringify({ ...totals, snapshots, framesToDeposed: watch.lateFrames, faults: done })}`);
  assert.deepEqual(watch.faults, []);
  assert.ok(watch.lateFrames > 0, "no deposed server was put to the test");
});
