import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { BACK_ENDS, startAdminOn } from "../admin/support.ts";
import { skipWithout } from "../support/tools.ts";

function promtool(args: string[], input = "") {
  const { status, stdout, stderr, error } = spawnSync("promtool", args, { input, encoding: "utf8" });
  return { status, output: error?.message ?? stdout + stderr };
}

const hasPromtool = promtool(["--version"]).status === 0;
const needsPromtool = {
  skip: skipWithout(hasPromtool, "no promtool on PATH; Debian's prometheus package has it"),
};

for (const backEnd of BACK_ENDS) {
  test(`${backEnd}: promtool finds nothing wrong with the metrics`, needsPromtool, async (t) => {
    const { admin } = await startAdminOn(t, backEnd);
    await (await admin.connect()).send("/queue/jobs", "one");
    const metrics = await admin.metrics();
    assert.match(metrics, /^kubemq_stomp_connections 1$/m);
    assert.deepEqual(promtool(["check", "metrics"], metrics), { status: 0, output: "" });
  });
}

test("promtool accepts the alert rules", needsPromtool, () => {
  const { status, output } = promtool(["check", "rules", "deploy/alerts.yml"]);
  assert.match(output, /SUCCESS: [1-9]\d* rules found/);
  assert.equal(status, 0);
});
