import assert from "node:assert/strict";
import { test } from "node:test";
import { temporaryFolder } from "../support/server.ts";
import { startGrpc, text } from "./harness.ts";

const MIB = 1024 * 1024;

test("a pull takes a whole backlog from disk in one reply, but stays under 4 MiB", async (t) => {
  const dataDir = temporaryFolder(t);
  const before = await startGrpc(t, { dataDir });
  const bodies = Array.from({ length: 1000 }, (_, index) => String(index));
  await before.grpc.enqueue("small", bodies);
  await before.grpc.enqueue("large", [
    "a",
    "b".repeat(5 * MIB),
    ..."cde".split("").map((letter) => letter.repeat(1.5 * MIB)),
  ]);
  await before.server.close();

  const { grpc } = await startGrpc(t, { dataDir });
  assert.deepEqual((await grpc.pull("small", 1024)).Messages.map(text), bodies);
  for (const expected of ["a1", "b1", "c1 d1", "e1"]) {
    const { Messages } = await grpc.pull("large");
    assert.equal(Messages.map((message) => text(message)[0] + message.Attributes?.ReceiveCount).join(" "), expected);
  }
});
