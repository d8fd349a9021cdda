// Faults of the real disk: strace delays or fails the server's own system calls, and a small tmpfs fills up.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { assertDatabaseSound } from "../faults/crashes.ts";
import { needsStrace, strace } from "../faults/strace.ts";
import { MIB, range } from "../faults/support.ts";
import { ServerProcess, startWorkload } from "../faults/targets.ts";
import type { Workload } from "../faults/workload.ts";
import { eventually } from "../support/eventually.ts";
import { cleanUp, temporaryFolder } from "../support/server.ts";
import { commandOn, LONG, RUNTIMES } from "./runtimes.ts";

const SYNCS = "fsync,fdatasync";
const TRACED = { ...LONG, ...needsStrace };
const MOUNTS = {
  ...LONG,
  skip: spawnSync("unshare", ["-rm", "true"]).status !== 0 && "needs unshare, and leave to make a mount namespace",
};

async function startInjected(t: TestContext, server: ServerProcess, calls: string, injection: string) {
  const file = join(temporaryFolder(t), "trace");
  await server.start(strace(calls, file, "-e", `inject=${calls}:${injection}`));
  return (pattern: RegExp) => readFileSync(file, "utf8").match(pattern)?.length ?? 0;
}

/** A 32 MiB disk that only programs run under `wrapper` see, and that ends with the test. */
async function smallDisk(t: TestContext, folder: string) {
  const script = 'mount -t tmpfs -o size=32m tmpfs "$0" && echo mounted && exec cat';
  const keeper = spawn("unshare", ["-rm", "sh", "-c", script, folder]);
  cleanUp(t, () => keeper.kill());
  await once(keeper.stdout, "data");
  const filler = `/proc/${keeper.pid}/root${folder}/filler`;
  return {
    wrapper: ["nsenter", "-t", String(keeper.pid), "-U", "-m", "--preserve-credentials", `--wd=${process.cwd()}`],
    fill: () => assert.throws(() => writeFileSync(filler, Buffer.alloc(32 * MIB)), { code: "ENOSPC" }),
    free: () => rmSync(filler),
  };
}

const refusals = ({ errors }: Workload) => errors.get("broker unavailable") ?? 0;
const readiness = async ({ admin }: ServerProcess) => (await fetch(`${admin}/ready`)).status;

/** The kill makes sure that what got a RECEIPT is in the file, and not only in memory. */
async function judgeAfterKill(title: string, server: ServerProcess, workload: Workload, wrapper: string[] = []) {
  await server.stop("SIGKILL");
  await server.start(wrapper);
  const checker = await workload.drain();
  console.log(`${title}: ${refusals(workload)} refusals; ${checker}`);
  checker.assertClean();
  assert.equal(workload.errors.size, refusals(workload) > 0 ? 1 : 0, String([...workload.errors]));
}

for (const runtime of RUNTIMES) {
  test(`${runtime}: 50 ms a sync makes batches larger`, TRACED, async (t) => {
    const server = new ServerProcess(t, commandOn(t, runtime));
    const count = await startInjected(t, server, SYNCS, "delay_exit=50ms");
    const workload = startWorkload(t, server);
    await workload.progress(3000);
    const { confirmed, acksConfirmed } = workload.checker.counts;
    const receiptsPerSync = Math.round((confirmed + acksConfirmed) / count(/DELAYED/g));
    await judgeAfterKill(`${runtime}, ${receiptsPerSync} receipts a slow sync`, server, workload);
    assert.ok(receiptsPerSync > 20 && Number.isFinite(receiptsPerSync));
  });

  test(`${runtime}: during one long sync, heart-beats, events and the management app go on`, TRACED, async (t) => {
    const server = new ServerProcess(t, commandOn(t, runtime), { CONNECTORS_STOMP_HEARTBEAT_MS: "50" });
    await (await server.start()).stop("SIGTERM");
    await startInjected(t, server, SYNCS, "delay_exit=4s");
    const [producer, other] = [await server.connect({ "heart-beat": "0,50" }), await server.connect()];
    await other.subscribe("/topic/t");
    producer.write("SEND", { destination: "/queue/q", receipt: "slow" }, "job");
    await producer.until(() => producer.beats >= 10, "heart-beats");
    await other.send("/topic/t", "news");
    await other.message();
    for (const path of ["/health", "/ready", "/api/stomp/connections"])
      assert.equal((await fetch(server.admin + path)).status, 200);
    assert.deepEqual(producer.frames, []);
    await producer.next("RECEIPT");
  });

  for (const [calls, error, period] of [
    [SYNCS, "EIO", 11],
    ["pwrite64", "ENOSPC", 499],
    ["pwrite64", "EIO", 499],
  ]) {
    test(`${runtime}: ${error} from ${calls} gives no false RECEIPT, and service resumes`, TRACED, async (t) => {
      const server = new ServerProcess(t, commandOn(t, runtime));
      const workload = startWorkload(t, server, { pauseMs: 10 });
      // Ten calls in a row fail; and then, in a second run, one now and again.
      for (const when of [`${5 * period}..${5 * period + 9}`, `${2 * period}+${period}`]) {
        const count = await startInjected(t, server, calls, `error=${error}:when=${when}`);
        await eventually(() => count(/INJECTED/g) >= 10, "the faults", 60_000);
        await workload.progress();
        if (when.includes("..")) await server.stop("SIGKILL");
      }
      await judgeAfterKill(`${runtime}, ${error} from ${calls}`, server, workload);
      assert.ok(refusals(workload) > 0);
      await assertDatabaseSound(server);
    });
  }

  test(`${runtime}: a disk that really fills up gives no false RECEIPT, and service resumes`, MOUNTS, async (t) => {
    const server = new ServerProcess(t, commandOn(t, runtime));
    const disk = await smallDisk(t, server.folder);
    await server.start(disk.wrapper);
    const workload = startWorkload(t, server, { pauseMs: 20 });
    for (const _ of range(3)) {
      await workload.progress();
      disk.fill();
      const before = refusals(workload);
      await eventually(() => refusals(workload) > before + 30, "refusals", 60_000);
      await eventually(async () => (await readiness(server)) === 503, "the probe to say so");
      await sleep(300);
      disk.free();
      await eventually(async () => (await readiness(server)) === 200, "the server to be ready");
    }
    assert.match(server.run.output.stdout, /Storage has failed.*stompgate\.db.*full/);
    await workload.progress();
    await judgeAfterKill(`${runtime}, a full disk`, server, workload, disk.wrapper);
  });

  test(`${runtime}: consumers can empty a queue that has filled the disk`, MOUNTS, async (t) => {
    const server = new ServerProcess(t, commandOn(t, runtime));
    const disk = await smallDisk(t, server.folder);
    await server.start(disk.wrapper);
    const body = "x".repeat(50_000);
    for (const restart of [false, true]) {
      const producer = await server.connect();
      let kept = 0;
      await assert.rejects(async () => {
        for (; ; kept++) await producer.send("/queue/q", body);
      }, /broker unavailable: .*full/);
      assert.ok(kept > 100, `only ${kept} messages fitted`);
      if (restart) await server.stop("SIGKILL").then(() => server.start(disk.wrapper));
      const consumer = await server.connect();
      await consumer.subscribe("/queue/q", { ack: "client-individual" });
      for (const _ of range(kept)) await consumer.ack(await consumer.message());
      await consumer.call("DISCONNECT");
      assert.equal(await server.queued("q"), 0);
      await eventually(async () => (await readiness(server)) === 200, "the server to be ready");
    }
  });
}
