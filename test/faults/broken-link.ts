import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startFaultProxy } from "../support/fault-proxy.ts";
import type { KubemqBackend } from "../support/kubemq-backends.ts";
import { startTestServer } from "../support/server.ts";
import { randomFrom, range, SEED } from "./support.ts";
import { startWorkload, targetOf } from "./targets.ts";

/**
 * Whose link breaks. A gateway repeats a send that was not confirmed, and the copy looks like a message that is back
 * after its ACK. So that promise is judged with the producers on a second gateway, whose link is sound.
 */
export const VICTIMS = ["everyone", "consumers"] as const;

interface Plan {
  backend: KubemqBackend;
  victims: (typeof VICTIMS)[number];
  faults: number;
  longestMs: number;
}

/** Cuts, delays, stalls and refuses the link between a gateway and its back end, in turn. */
export async function breakTheLink(t: TestContext, { backend, victims, faults, longestMs }: Plan) {
  const random = randomFrom(SEED);
  const address = await backend.start(t);
  const proxy = await startFaultProxy(t, address);
  const gateway = targetOf(await startTestServer(t, { kubemqAddress: proxy.address, kubemqGraceSeconds: 2 }));
  const sendTo = victims === "everyone" ? gateway : targetOf(await startTestServer(t, { kubemqAddress: address }));
  const workload = startWorkload(t, gateway, { pauseMs: 50, rudeness: 0.005, sendTo, marksRedeliveries: false });
  for (const fault of range(faults)) {
    await workload.progress();
    [proxy.cut, () => proxy.delay(1 + random.below(40)), proxy.stall, proxy.refuse][fault % 4]();
    await sleep(random.below(longestMs));
    proxy.heal();
  }
  await workload.progress();
  const checker = await workload.drain();
  checker.assertClean(victims === "everyone" ? ["resurrected"] : []);
  assert.deepEqual(
    [...workload.errors.keys()].filter((error) => error !== "broker unavailable"),
    [],
  );
  return checker;
}
