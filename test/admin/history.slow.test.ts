import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { MAX_LEADERS, REST_MS_PER_QUEUE } from "../../src/admin/history/channels.ts";
import { MAX_POINTS, STEP_MS } from "../../src/admin/history/timeline.ts";
import { ChannelHistory, History } from "../../src/admin/shapes/index.ts";
import { defer } from "../../src/broker/confirmation.ts";
import { BrokerError } from "../../src/broker/errors.ts";
import { grpcClient } from "../grpc/harness.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startTestServer, temporaryFolder } from "../support/server.ts";

/** The app is called with no socket, which a clock that races ahead would time out. */
async function start(t: TestContext, dataDir = ":memory:") {
  const clock = new FakeClock();
  const server = await startTestServer(t, { grpcPort: 0, adminPort: 0, dataDir }, { clock, outsideClock: clock });
  const get = async (path: string) => {
    const request = new Request(`http://localhost/api${path}/history`, { headers: { host: "localhost" } });
    return (await (await server.admin(request, "127.0.0.1")).json()).data;
  };
  /** A storage in memory has answered by the next turn. */
  const step = async (count = 1) => {
    for (let done = 0; done < count; done++) {
      clock.advance(STEP_MS);
      await new Promise((resolve) => setImmediate(resolve));
    }
  };
  const overall = async () => History.parse(await get(""));
  const of = async (channel: string) => ChannelHistory.parse(await get(`/channels/${channel}`));
  return { server, clock, step, overall, of, client: await server.connect() };
}

test("the history has every protocol's traffic from before anyone looked, and keeps an hour", async (t) => {
  const { server, clock, step, overall, of, client } = await start(t);
  const grpc = grpcClient(t, server.ports.grpc as number);
  for (let sent = 0; sent < 5; sent++) await client.send("/queue/dlq/jobs");
  await grpc.enqueue("jobs", [..."abcdefghij"]);
  await step();
  await grpc.pull("jobs", 5);
  await step();
  const { times, ...series } = await overall();
  assert.deepEqual(series, {
    step_seconds: 5,
    send_rate: [3, 0],
    deliver_rate: [0, 1],
    settle_rate: [0, 1],
    queued: [15, 10],
    dead_letters: [5, 5],
  });
  const now = Math.round(clock.now() / 1000);
  assert.deepEqual(times, [now - 5, now]);
  const jobs = { send_rate: [2, 0], deliver_rate: [0, 1], depth: [10, 5], unsettled: [0, 0] };
  assert.deepEqual(await of("queues/jobs"), { step_seconds: 5, times, ...jobs });
  assert.deepEqual((await of("queues/unknown")).times, []);

  clock.jump(-86_400_000);
  await step(MAX_POINTS);
  for (const full of [await overall(), await of("queues/jobs")]) {
    assert.deepEqual([full.times.length, full.send_rate.length], [MAX_POINTS, MAX_POINTS]);
    assert.equal(full.times.at(-1) - full.times[0], 3600);
  }
  grpc.disconnect();
  client.destroy();
});

test("among many channels, the deepest, the busiest and those looked at are tracked", async (t) => {
  const { clock, step, of, client } = await start(t);
  await client.send("/topic/quiet");
  for (const body of ["a", "b"]) await client.send("/queue/zz/deep", body);
  clock.advance(1);
  for (let index = 0; index < MAX_LEADERS; index++) await client.send(`/queue/other/${index}`);
  clock.advance(1);
  await client.send("/topic/zz/busy");
  await step();
  assert.deepEqual((await of("queues/zz.deep")).depth, [2]);
  assert.deepEqual((await of("events/zz.busy")).send_rate, [0.2]);
  assert.deepEqual((await of("events/quiet")).send_rate, []);
  await step(2);
  assert.deepEqual((await of("events/quiet")).send_rate, [null, 0], "its first rate takes two samples");
  client.destroy();
});

test("a back end that hangs or is away leaves a gap, and is not asked again meanwhile", async (t) => {
  const { server, step, overall, of, client } = await start(t);
  await client.send("/queue/jobs");
  await step();
  const { channels } = server.broker;
  const { list, totals } = channels;
  const answer = defer<never>();
  let asked = 0;
  channels.list = channels.totals = () => {
    asked++;
    return answer.promise;
  };
  await step(3);
  assert.equal(asked, 2);
  answer.reject(new BrokerError("unavailable", "away"));
  Object.assign(channels, { list, totals });
  await overall();
  await step();
  const { queued, send_rate } = await overall();
  assert.deepEqual(queued, [1, null, null, null, 1]);
  assert.deepEqual(send_rate, [0.2, 0, 0, 0, 0]);
  assert.deepEqual((await of("queues/jobs")).depth, [1, null, 1]);
  client.destroy();
});

test("a backlog from before the start is tracked, though nothing is sent to it", async (t) => {
  const dataDir = temporaryFolder(t);
  const earlier = await startTestServer(t, { dataDir });
  await (await earlier.connect()).send("/queue/jobs");
  await earlier.close();
  const { server, step, of, client } = await start(t, dataDir);
  await step();
  // The storage answers in order, and the survey has two questions.
  for (const _ of [1, 2, 3]) await server.broker.channels.totals();
  assert.deepEqual((await of("queues/jobs")).depth, [1]);
  client.destroy();
});

test("a great many queues are sampled less often, and the totals as often", async (t) => {
  const { step, overall, of, client } = await start(t);
  for (let index = 0; index < STEP_MS / REST_MS_PER_QUEUE; index++)
    client.write("SEND", { destination: `/queue/q/${index}` });
  for (const body of "ab") await client.send("/queue/jobs", body);
  await step(4);
  const { times } = await overall();
  assert.equal(times.length, 4);
  assert.deepEqual((await of("queues/jobs")).times, [times[0], times[2]]);
  client.destroy();
});
