// The soak has the long run.
import assert from "node:assert/strict";
import { test } from "node:test";
import { lacksNamespaces, runFaults } from "./jepsen/launch.ts";

const options = { timeout: 600_000, skip: lacksNamespaces };

test(
  "through each kind of fault, nothing receipted is lost and no deposed server gives a RECEIPT",
  options,
  async (t) => {
    const { code, report } = await runFaults(t, 10, 2);
    assert.equal(code, 0, report);
    console.log(/Clean: .*/.exec(report)?.[0]);
  },
);

test("the same run catches a journal that lets a deposed server write", options, async (t) => {
  const { code, report } = await runFaults(t, 40, 2, true);
  assert.match(report, /AssertionError: .*(has parted from the journal|(lost|resurrected|torn|invented) [1-9])/);
  assert.equal(code, 1);
});
