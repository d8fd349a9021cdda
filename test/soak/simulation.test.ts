import { test } from "node:test";
import { simulate } from "../faults/simulation.ts";
import { temporaryFolder } from "../support/server.ts";
import { LONG, sizeFrom } from "./runtimes.ts";

test("thousands of random scripts keep to the model", LONG, async (t) => {
  const runs = sizeFrom("SOAK_SCRIPTS", 2000);
  console.log(runs, "scripts:", JSON.stringify(await simulate(temporaryFolder(t), runs)));
});
