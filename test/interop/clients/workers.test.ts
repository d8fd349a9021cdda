import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { deathOf } from "../../support/queues.ts";
import { cleanUp, uniqueName } from "../../support/server.ts";
import { StompClient } from "../../support/stomp-client.ts";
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

for (const backEnd of BACK_ENDS) {
  test(`the example worker backs off, gives a reason and stops gracefully, on the ${backEnd} back end`, async (t) => {
    const { stomp } = (await startBackEnd(t, backEnd)).ports;
    const name = uniqueName();
    const client = await StompClient.connect(stomp);
    cleanUp(t, () => client.destroy());
    const send = (job: object) => client.send(`/queue/${name}`, JSON.stringify(job));
    const env = { KUBEMQ_STOMP_URL: `tcp://127.0.0.1:${stomp}` };
    const worker = runProgram(t, ["node", "worker.mjs", `/queue/${name}`], "examples/workers", env);

    await client.subscribe(`/queue/dlq/${name}`, { id: "dead" });
    await client.send(`/queue/${name}`, "not JSON");
    assert.match(deathOf(await client.message()).reason, /not valid JSON/);
    const sentAt = Date.now();
    await send({ name: "flaky", failures: 2 });
    await worker.printed(/flaky: attempt 3\nflaky: done/);
    assert.ok(Date.now() - sentAt >= 500 + 1000);

    await send({ name: "slow", ms: 1000 });
    await worker.printed(/slow: attempt 1/);
    worker.child.kill("SIGTERM");
    await worker.printed(/taking no more jobs/);
    await send({ name: "next" });
    assert.equal(await worker.exited, 0, worker.output.stderr);
    assert.match(worker.output.stdout, /slow: done\n(.*\n)?stopped\n$/);
    await client.subscribe(`/queue/${name}`);
    const { text, headers } = await client.message();
    assert.deepEqual([text, headers.redelivered], ['{"name":"next"}', undefined]);
  });
}

test("docs/consuming.md shows that worker's code", () => {
  const [page, code] = ["docs/consuming.md", "examples/workers/worker.mjs"].map((file) => readFileSync(file, "utf8"));
  assert.ok(page.includes(code.slice(code.indexOf("async function handle"))));
});
