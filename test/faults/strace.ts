import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { eventually } from "../support/eventually.ts";
import { temporaryFolder } from "../support/server.ts";
import { range } from "./support.ts";
import { ServerProcess } from "./targets.ts";

export const needsStrace = {
  skip: spawnSync("strace", ["-o", "/dev/null", "true"]).status !== 0 && "needs strace, and permission to trace",
};

/** With -D the server stays our own child, so signals reach it and strace ends when it does. */
export function strace(calls: string, file: string, ...more: string[]) {
  return ["strace", "-D", "-f", "--seccomp-bpf", "-qq", "-o", file, "-e", `trace=${calls}`, ...more];
}

/**
 * For each RECEIPT in a trace of a client that waits for each one: whether, since the one before, the log was written
 * and then synced. A SEND's receipt id is also its body, and must be in that write.
 */
export function receiptsIn(trace: string) {
  const receipts: Record<string, boolean> = {};
  const syncing = new Set<string>();
  let written = "";
  let synced = "";
  for (const line of trace.split("\n")) {
    const thread = line.split(" ")[0];
    if (/pwrite64\(\d+<[^>]*-wal>/.test(line)) written += line;
    if (/ f(data)?sync\(\d+<[^>]*-wal>/.test(line)) syncing.add(thread);
    if (/sync.* = -?\d+/.test(line) && syncing.delete(thread) && line.endsWith(" = 0")) synced = written;
    const id = /RECEIPT\\nreceipt-id:([\w-]+)/.exec(line)?.[1];
    if (!id) continue;
    receipts[id] = id.startsWith("send") ? synced.includes(id) : synced !== "";
    written = synced = "";
  }
  return receipts;
}

export async function assertSyncBeforeReceipt(t: TestContext, command: string[], count: number) {
  const file = join(temporaryFolder(t), "trace");
  const calls = "pwrite64,fsync,fdatasync,write,writev,sendto,sendmsg";
  const server = await new ServerProcess(t, command).start(strace(calls, file, "-y", "-s", "4200"));
  const client = await server.connect();
  const expected: Record<string, boolean> = {};
  const call = async (command: string, headers: object, receipt: string, body = "") => {
    client.write(command, { ...headers, receipt }, body);
    await client.next("RECEIPT");
    expected[receipt] = true;
  };
  for (const index of range(count)) {
    await call("SEND", { destination: "/queue/q" }, `send-queue-${index}-end`, `send-queue-${index}-end`);
    await call("SEND", { destination: "/topic-store/s" }, `send-store-${index}-end`, `send-store-${index}-end`);
  }
  client.write("SUBSCRIBE", { id: 0, destination: "/queue/q", ack: "client-individual" });
  const messages = await client.messages(count);
  // An event is not written at all, which shows that the trace can tell the difference.
  for (const receipt of ["claimed", "event"]) await call("SEND", { destination: "/topic/t" }, receipt);
  for (const [index, { headers }] of messages.entries()) await call("ACK", { id: headers.ack }, `ack-${index}-end`);

  await eventually(() => readFileSync(file, "utf8").includes(`receipt-id:ack-${count - 1}-end`), "the trace");
  assert.deepEqual(receiptsIn(readFileSync(file, "utf8")), { ...expected, event: false });
}
