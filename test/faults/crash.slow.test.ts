import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually } from "../support/eventually.ts";
import { stompgateCommand } from "../support/runtime.ts";
import { startTestServer } from "../support/server.ts";
import { killAmidTransactions, killRepeatedly, stopRepeatedly } from "./crashes.ts";
import { assertSyncBeforeReceipt, needsStrace, receiptsIn } from "./strace.ts";
import { startWorkload, targetOf } from "./targets.ts";

test("SIGKILL during start-up and under load loses nothing", async (t) => {
  await killRepeatedly(t, stompgateCommand, 2);
});

test("SIGKILL tears no transaction, and a durable subscription misses nothing", async (t) => {
  await killAmidTransactions(t, stompgateCommand, 2);
});

test("SIGTERM under load tells the clients, exits with 0 and loses nothing", async (t) => {
  await stopRepeatedly(t, stompgateCommand, 1);
});

test("clients that reset in mid-frame or vanish holding deliveries lose nothing and leave nothing", async (t) => {
  const server = await startTestServer(t);
  const workload = startWorkload(t, targetOf(server), { rudeness: 0.2 });
  await eventually(() => workload.resets >= 100, "100 resets");
  const checker = await workload.drain();
  checker.assertClean();
  assert.ok(checker.counts.duplicates > 0);
  assert.deepEqual([...workload.errors], []);
  await eventually(() => server.sessions.slots.size === 0, "every socket to be freed");
  assert.equal(server.budget.bytes, 0);
});

test("the sync comes before the RECEIPT of a SEND or an ACK", needsStrace, (t) =>
  assertSyncBeforeReceipt(t, stompgateCommand, 5),
);

test("a RECEIPT that leaves before its sync has succeeded is seen in a trace", () => {
  const write = '1 pwrite64(5</d/stompgate.db-wal>, "send-1", 4096, 0) = 4096';
  const begin = "1 fsync(5</d/stompgate.db-wal> <unfinished ...>";
  const end = "1 <... fsync resumed>) = 0";
  const failed = "1 <... fsync resumed>) = -1 EIO (Input/output error)";
  const receipt = '2 write(9<socket:[1]>, "RECEIPT\\nreceipt-id:send-1\\n\\n\\0", 28) = 28';
  const verdictOn = (...lines: string[]) => receiptsIn(lines.join("\n"))["send-1"];
  assert.equal(verdictOn(write, begin, end, receipt), true);
  assert.equal(verdictOn(write, begin, receipt, end), false);
  assert.equal(verdictOn(begin, end, write, receipt), false);
  assert.equal(verdictOn(write, begin, failed, receipt), false);
});
