import assert from "node:assert/strict";
import { test } from "node:test";
import type { Batch } from "../../src/embedded/storage/storage.ts";
import { temporaryFolder } from "../support/server.ts";
import { simulate } from "./simulation.ts";

test("random scripts of clients, timeouts, disk faults and crashes keep to the model", async (t) => {
  await simulate(temporaryFolder(t), 20);
});

test("the simulation catches a COMMIT that forgets its ACKs", (t) => {
  const bug = (batch: Batch) => ({
    ...batch,
    units: batch.units.map((unit) => ({
      ...unit,
      settlements: unit.settlements.map((each) =>
        each.kind === "remove" ? { ...each, kind: "release" as const } : each,
      ),
    })),
  });
  return assert.rejects(simulate(temporaryFolder(t), 200, bug), /resurrected|torn|unmarked/);
});

test("the simulation catches a durable subscription that does not outlast a restart", (t) => {
  const bug = (batch: Batch) => ({ ...batch, settlements: batch.settlements.filter(({ kind }) => kind !== "declare") });
  return assert.rejects(simulate(temporaryFolder(t), 200, bug), /lost|torn|invented/);
});
