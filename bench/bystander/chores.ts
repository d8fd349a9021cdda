// What an operator does to a large backlog, one step after another. Each step throws if it was not done whole.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { fill } from "../loads.ts";
import { type Target, Wire } from "../wire.ts";

const MESSAGES = 1_000_000;
const SHRUNK_BYTES = 32 * 1024 * 1024;
const SHRINK_PATIENCE_MS = 300_000;

export const CHORES = "A million messages";

/** Fills a queue, and gives the steps by their names. */
export async function choresOn(target: Target, adminPort: number): Promise<Record<string, () => Promise<void>>> {
  const wire = await Wire.connect(target);
  await fill(wire, target, "/queue/backlog", MESSAGES);
  await wire.ask("SEND\ndestination:/queue/backlog\nreceipt:r\n\nOrder 70069\0");
  wire.close();
  const api = `http://localhost:${adminPort}/api`;
  const call = async <T>(path: string, init?: RequestInit): Promise<T> =>
    ((await (await fetch(`${api}/${path}`, init)).json()) as { data: T }).data;
  const dataBytes = async (): Promise<number> => (await call<{ data_bytes: number }>("overview")).data_bytes;
  const download = async (path: string): Promise<number> => {
    let bytes = 0;
    for await (const chunk of (await fetch(`${api}/${path}`)).body ?? []) bytes += chunk.length;
    return bytes;
  };

  return {
    async searched() {
      let found = 0;
      for (let after: number | null = 0; after !== null; ) {
        const page: { messages: unknown[]; next_after: number | null } = await call(
          `channels/queues/backlog/messages?search=order+70069&after=${after}`,
        );
        found += page.messages.length;
        after = page.next_after;
      }
      assert.equal(found, 1);
    },
    "backed up": async () => assert.ok((await download("backup")) > 256 * MESSAGES),
    exported: async () => assert.ok((await download("channels/queues/backlog/export")) > 256 * MESSAGES),
    async moved() {
      const { count } = await call<{ count: number }>("channels/queues/backlog/move", {
        method: "POST",
        body: '{"to":"parked"}',
      });
      assert.equal(count, MESSAGES + 1);
    },
    async purged() {
      const { count } = await call<{ count: number }>("channels/queues/parked/messages", { method: "DELETE" });
      assert.equal(count, MESSAGES + 1);
    },
    async "given back to the disk"() {
      for (const until = Date.now() + SHRINK_PATIENCE_MS; (await dataBytes()) > SHRUNK_BYTES; await sleep(250))
        assert.ok(Date.now() < until, "the file did not shrink");
    },
  };
}
