// The benchmark's stresses, on every runtime: nothing is lost, a good client is served throughout, and memory stays
// within the budget plus BASE.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { waitsDuring } from "../../bench/bystander/probe.ts";
import { STRESSES } from "../../bench/bystander/stresses.ts";
import { MIB } from "../faults/support.ts";
import { ServerProcess } from "../faults/targets.ts";
import { commandOn, LONG, RUNTIMES } from "./runtimes.ts";

const BUDGET = 256 * MIB;
const BASE = 300 * MIB;
/** No measure of speed: a wait this long means that the load had the server to itself. */
const STARVED_MS = 3000;

async function withstand(t: TestContext, runtime: string, name: string) {
  const env = { STOMPGATE_MAX_BUFFERED_BYTES: String(BUDGET) };
  const server = await new ServerProcess(t, commandOn(t, runtime), env).start();
  const target = { protocol: "stomp", transport: "tcp", port: server.port as number } as const;
  const { roundTrip, receipt } = await waitsDuring(target, await STRESSES[name].prepare(target, true));
  const peak = Math.round(server.memory("VmHWM") / MIB);
  console.log(
    `${runtime}, ${name}: peak ${peak} MiB, round trip ${Math.round(roundTrip)} ms, receipt ${Math.round(receipt)} ms`,
  );
  assert.ok(roundTrip > 0 && receipt > 0, "the good client was never served");
  assert.ok(roundTrip < STARVED_MS, `the good client waited ${roundTrip} ms for its event`);
  assert.ok(receipt < STARVED_MS, `the good client waited ${receipt} ms for a receipt`);
  assert.ok(peak * MIB <= BUDGET + BASE, `the peak was ${peak} MiB`);
}

for (const runtime of RUNTIMES)
  for (const name of Object.keys(STRESSES)) test(`${runtime}: ${name}`, LONG, (t) => withstand(t, runtime, name));
