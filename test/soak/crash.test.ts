import assert from "node:assert/strict";
import { test } from "node:test";
import { killAmidTransactions, killDuringRetention, killRepeatedly, stopRepeatedly } from "../faults/crashes.ts";
import { assertSyncBeforeReceipt, needsStrace } from "../faults/strace.ts";
import { commandOn, LONG, RUNTIMES, sizeFrom } from "./runtimes.ts";

const KILLS = sizeFrom("SOAK_KILLS", 200);

for (const runtime of RUNTIMES) {
  test(`${runtime}: ${KILLS} SIGKILLs under load and during start-up lose nothing`, LONG, async (t) => {
    console.log(`${runtime}, ${KILLS} kills: ${await killRepeatedly(t, commandOn(t, runtime), KILLS)}`);
  });

  test(`${runtime}: ${KILLS} SIGKILLs tear no transaction, and durable subscriptions miss nothing`, LONG, async (t) => {
    const counts = await killAmidTransactions(t, commandOn(t, runtime), KILLS);
    console.log(`${runtime}, ${KILLS} kills amid transactions: ${JSON.stringify(counts)}`);
  });

  test(`${runtime}: SIGKILLs during retention lose nothing that is still due`, LONG, async (t) => {
    const { kills, checker } = await killDuringRetention(t, commandOn(t, runtime), 600_000);
    console.log(`${runtime}, ${kills} kills during retention: ${checker}`);
    assert.ok(kills > 0, "retention was over before the first kill");
  });

  test(`${runtime}: SIGTERMs under load lose nothing`, LONG, async (t) => {
    const stops = Math.ceil(KILLS / 10);
    console.log(`${runtime}, ${stops} stops: ${await stopRepeatedly(t, commandOn(t, runtime), stops)}`);
  });

  test(`${runtime}: the sync comes before each RECEIPT`, { ...LONG, ...needsStrace }, (t) =>
    assertSyncBeforeReceipt(t, commandOn(t, runtime), 60),
  );
}
