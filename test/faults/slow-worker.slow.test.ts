import assert from "node:assert/strict";
import { test } from "node:test";
import { countsIn } from "../support/database.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer } from "../support/server.ts";
import { MemorySocket, settle } from "./memory-socket.ts";
import { range } from "./support.ts";

const ACK_TIMEOUT_MS = 30_000;
const JOBS = 400;

for (const share of [30, 3]) {
  test(`a lone worker that takes 1/${share} of the ack timeout for a job drains a long queue`, async (t) => {
    const clock = new FakeClock();
    // So few that a message which kept timing out would soon be a dead letter.
    const server = await startTestServer(t, { port: "off", maxDeliveries: 32 }, { clock });
    const worker = await new MemorySocket(server).client.handshake();
    for (const job of range(JOBS)) worker.write("SEND", { destination: "/queue/jobs" }, String(job));
    await worker.subscribe("/queue/jobs", { ack: "client-individual" });

    const done = new Set<string>();
    const repeatedAt: number[] = [];
    for (await settle(); worker.frames.length > 0; await settle()) {
      const { text, headers } = await worker.message();
      if (done.has(text)) repeatedAt.push(done.size);
      done.add(text);
      clock.advance(ACK_TIMEOUT_MS / share);
      worker.write("ACK", { id: headers.ack });
      assert.ok(repeatedAt.length < JOBS, "the worker drowns in repeats");
    }
    t.diagnostic(`${repeatedAt.length} repeats, the last after job ${repeatedAt.at(-1)}`);
    assert.equal(done.size, JOBS);
    assert.deepEqual(await countsIn(server.broker), { queued: 0, deadLetters: 0, stored: 0 });
    assert.ok(repeatedAt.length > 0 && repeatedAt.every((jobs) => jobs < JOBS / 2), `repeats after ${repeatedAt}`);
  });
}
