import { test } from "node:test";
import { temporaryFolder } from "../support/server.ts";
import { simulate } from "./simulation.ts";

test("random scripts of clients, timeouts, disk faults and crashes keep to the model", async (t) => {
  await simulate(temporaryFolder(t), 20);
});
