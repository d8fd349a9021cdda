import assert from "node:assert/strict";
import { resolve } from "node:path";
import { test } from "node:test";
import { ServerProcess } from "../faults/targets.ts";
import { runtimeName } from "../support/runtime.ts";

const Q = "/queue/q";

test("an id is remembered after SIGKILL", async (t) => {
  const server = await new ServerProcess(t).start();
  const sendOnce = async () => (await server.connect()).send(Q, "job", { "stompgate-dedup-id": "1" });
  await sendOnce();
  await server.stop("SIGKILL");
  await server.start();
  await sendOnce();
  assert.equal(await server.queued("q"), 1);
});

test("a server whose storage cannot be brought back says so and exits with 1", {
  skip: runtimeName !== "bun" && "runs from source on Bun",
}, async (t) => {
  const server = await new ServerProcess(t, [process.execPath, resolve("test/engine/doomed-server.ts")]).start();
  server.run.child.kill("SIGUSR2");
  assert.equal(await server.run.exited, 1);
  assert.match(server.run.output.stderr, /the storage in .*stompgate\.db cannot be brought back: .*damaged/);
});
