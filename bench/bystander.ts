// How long a bystander waits under each stress, and what the stress costs in memory.

import { freePort } from "../test/support/ports.ts";
import { CHORES, choresOn } from "./bystander/chores.ts";
import { waitsDuring } from "./bystander/probe.ts";
import { holdLargeJobs, STRESSES } from "./bystander/stresses.ts";
import { queueRate, type Timing } from "./loads.ts";
import { type Results, record } from "./report.ts";
import { BINARY, type Running, start, using, withFlags } from "./servers.ts";

async function watch(
  results: Results,
  row: string,
  { target, memoryKb }: Running,
  load: () => Promise<unknown>,
): Promise<void> {
  const startedAt = performance.now();
  const { roundTrip, receipt } = await waitsDuring(target, load);
  record(results, row, "Worst round trip, ms", roundTrip);
  record(results, row, "Worst receipt, ms", receipt);
  record(results, row, "Peak memory, MB", memoryKb("VmHWM") / 1024);
  record(results, row, "The load took, s", (performance.now() - startedAt) / 1000);
}

/** `only` narrows it to the rows that have this text. */
export async function measureBystander(results: Results, timing: Timing, only = ""): Promise<void> {
  for (const [row, { budgetMib = 1024, prepare }] of Object.entries(STRESSES)) {
    if (!row.includes(only)) continue;
    const flags = withFlags("--max-buffered-bytes", `${budgetMib * 1024 * 1024}`);
    await using(start(BINARY, flags), async (server) => watch(results, row, server, await prepare(server.target)));
  }
  if (CHORES.includes(only)) {
    const adminPort = await freePort();
    await using(start(BINARY, withFlags("--admin-port", `${adminPort}`)), async (server) => {
      for (const [step, chore] of Object.entries(await choresOn(server.target, adminPort)))
        await watch(results, `${CHORES} ${step}`, server, chore);
    });
  }
  const row = "A queue beside 20 of large jobs";
  if (!row.includes(only)) return;
  await using(start(BINARY), async ({ target }) => {
    const alone = await queueRate(target, timing);
    const close = await holdLargeJobs(target);
    record(results, row, "Share of its rate alone", (await queueRate(target, timing)) / alone);
    await close();
  });
}
