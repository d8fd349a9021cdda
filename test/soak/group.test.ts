import assert from "node:assert/strict";
import { test } from "node:test";
import { lacksNamespaces, runFaults } from "../group/jepsen/launch.ts";
import { LONG, sizeFrom } from "./runtimes.ts";

const FAILOVERS = sizeFrom("SOAK_FAILOVERS", 200);

test(`a group loses nothing in ${FAILOVERS} failovers`, { ...LONG, skip: lacksNamespaces }, async (t) => {
  const { code, report } = await runFaults(t, FAILOVERS, 1);
  assert.equal(code, 0, report);
});
