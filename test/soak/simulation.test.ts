import { test } from "node:test";
import { simulateEngine } from "../engine/simulation.ts";
import { simulate } from "../faults/simulation.ts";
import { SEED } from "../faults/support.ts";
import { temporaryFolder } from "../support/server.ts";
import { LONG, sizeFrom } from "./runtimes.ts";

test("thousands of random scripts keep to the model", LONG, async (t) => {
  const runs = sizeFrom("SOAK_SCRIPTS", 2000);
  console.log(runs, "scripts:", JSON.stringify(await simulate(temporaryFolder(t), runs)));
});

test("the queue engine keeps to its model over thousands of seeds", LONG, async () => {
  const runs = sizeFrom("SOAK_SCRIPTS", 2000);
  console.log(runs, "seeds:", JSON.stringify(await simulateEngine(SEED, runs, 500)));
});
