import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { BACK_ENDS, runProgram, startBackEnd } from "./back-ends.ts";

const story = (ack: string, leftovers: string) => `ack:${ack}
  started the slow job
  started the quick job
  finished and acknowledged the quick job
  the worker crashed
  the next worker got: ${leftovers}
`;
const OUTPUT = story("client", "nothing") + story("client-individual", "slow");

for (const backEnd of BACK_ENDS) {
  const title = `concurrent workers lose a job on ack:client and not on client-individual, on the ${backEnd} back end`;
  test(title, { timeout: 60_000 }, async (t) => {
    const env = { KUBEMQ_STOMP_URL: `tcp://127.0.0.1:${(await startBackEnd(t, backEnd)).ports.stomp}` };
    const { output, exited } = runProgram(t, ["node", "lose-a-job.mjs"], "examples/workers", env);
    await exited;
    assert.deepEqual(output, { stdout: OUTPUT, stderr: "" });
  });
}

test("docs/consuming.md shows what that example prints", () => {
  assert.ok(readFileSync("docs/consuming.md", "utf8").replaceAll("\r\n", "\n").includes(OUTPUT));
});
