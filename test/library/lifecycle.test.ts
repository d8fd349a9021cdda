import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { STEP_MS } from "../../src/admin/history/timeline.ts";
import { insideOf } from "../../src/library/start.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { freePorts } from "../support/ports.ts";
import { cleanUp, startTestServer, temporaryFolder } from "../support/server.ts";
import { startEmbedded } from "./support.ts";

async function step(clock: FakeClock) {
  clock.advance(STEP_MS);
  await new Promise((resolve) => setImmediate(resolve));
}

test("the history is sampled from the start only if the admin port is open", async (t) => {
  for (const [adminPort, samples] of [
    [0, 1],
    ["off", 0],
  ] as const) {
    const clock = new FakeClock();
    const { history } = await startTestServer(t, { adminPort }, { clock, outsideClock: clock });
    await step(clock);
    assert.equal(history.points.length, samples);
  }
});

test("a history that starts late counts no earlier traffic in its rates, and a closed server starts none", async (t) => {
  const clock = new FakeClock();
  const server = await startTestServer(t, {}, { clock, outsideClock: clock });
  const client = await server.connect();
  await client.send("/queue/jobs");
  await step(clock);
  for (const sends of [0, 5]) {
    server.history.start();
    for (let sent = 0; sent < sends; sent++) await client.send("/queue/jobs");
    await step(clock);
  }
  client.destroy();
  assert.deepEqual(
    server.history.points.map(({ send_rate }) => send_rate),
    [0, 1],
  );
  assert.deepEqual(server.history.channels.read("queues", "jobs", clock.elapsed()).send_rate, [null, 1]);

  const closed = await startTestServer(t, {}, { clock, outsideClock: clock });
  await closed.close();
  closed.history.start();
  await step(clock);
  assert.deepEqual(closed.history.points, []);
});

test("an application starts the history by taking server.admin", async (t) => {
  const server = await startEmbedded(t);
  let starts = 0;
  insideOf(server).history.start = () => starts++;
  await server.publish("/queue/jobs", "one");
  assert.equal(starts, 0);
  const { admin } = server;
  assert.deepEqual([typeof admin, starts], ["function", 1]);
});

test("a start that fails at its last port frees the other ports and the data folder", async (t) => {
  const dataDir = temporaryFolder(t);
  const [port, grpcPort] = await freePorts(2);
  const busy = createServer().listen(0, "127.0.0.1");
  cleanUp(t, () => busy.close());
  await once(busy, "listening");

  const settings = { dataDir, port, grpcPort };
  await assert.rejects(startTestServer(t, { ...settings, adminPort: busy.address().port }), /ADMIN_PORT.*in use/);
  assert.deepEqual((await startTestServer(t, settings)).ports, { stomp: port, grpc: grpcPort });
});
