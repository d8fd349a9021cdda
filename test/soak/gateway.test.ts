// The gateway's slow cases. With KUBEMQ_TEST_ADDRESS they run on that server, and if KUBEMQ_TEST_RESTART names a
// program that restarts it, so does the restart.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { describe, type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import {
  ack,
  consume,
  enqueueAll,
  failsWith,
  listen,
  numbers,
  openGateway,
  publishAll,
  replay,
  storeAll,
} from "../broker/support.ts";
import { startAwkwardKubemq } from "../support/awkward-kubemq/server.ts";
import { eventually } from "../support/eventually.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { freePort } from "../support/ports.ts";
import { startTestServer, type TestServer, temporaryFolder, uniqueName } from "../support/server.ts";

const PATIENT = { kubemqGraceSeconds: 30 };

/** STOMP producers and acking consumers on each gateway, on one queue, for as long as `faults` runs. */
async function checkQueueUnder(gateways: TestServer[], faults: () => Promise<unknown>) {
  const destination = `/queue/${uniqueName()}`;
  const confirmed = new Set<string>();
  const received = new Set<string>();
  const shares = gateways.map(() => 0);
  let running = true;
  const producers = gateways.map(async (gateway, index) => {
    const [producer, consumer] = await Promise.all([gateway.connect(), gateway.connect()]);
    consumer.socket.on("data", () => {
      for (const { headers, text } of consumer.frames.splice(0)) {
        received.add(text);
        shares[index]++;
        consumer.write("ACK", { id: headers.ack });
      }
    });
    consumer.write("SUBSCRIBE", { id: 0, destination, ack: "client-individual" });
    for (let round = 0; running; round++) {
      const texts = numbers(20).map((text) => `${index}-${round}-${text}`);
      for (const text of texts.slice(1)) producer.write("SEND", { destination }, text);
      await producer.send(destination, texts[0]);
      for (const text of texts) confirmed.add(text);
      await sleep(10);
    }
    assert.equal(consumer.ended, false);
  });
  await Promise.all([...producers, faults().finally(() => (running = false))]);

  const lost = () => [...confirmed].filter((text) => !received.has(text)).length;
  await eventually(() => received.size >= confirmed.size, "the queue to drain", 50_000).catch(() => {});
  const repeats = shares.reduce((sum, share) => sum + share) - received.size;
  console.log(`confirmed ${confirmed.size}, lost ${lost()}, repeated ${repeats}, shared ${shares.join(" + ")}`);
  assert.deepEqual([lost(), received.size], [0, confirmed.size]);
  assert.ok(shares.every((share) => share > 0));
  return repeats;
}

/** A server for this test, and the way to restart it cleanly. */
const RESTARTABLE: Record<string, (t: TestContext) => Promise<[string, () => Promise<unknown>]>> = {
  async service(t) {
    const settings = { port: "off", grpcPort: await freePort(), dataDir: temporaryFolder(t) } as const;
    const first = await startTestServer(t, settings);
    const restart = () => first.close().then(() => startTestServer(t, settings));
    return [`127.0.0.1:${first.ports.grpc}`, restart];
  },
  async awkward(t) {
    const kubemq = await startAwkwardKubemq(t);
    return [kubemq.address, () => sleep(200, kubemq.stop()).then(kubemq.start)];
  },
  real: async () => [
    String(process.env.KUBEMQ_TEST_ADDRESS),
    () => promisify(execFile)(String(process.env.KUBEMQ_TEST_RESTART)),
  ],
};

for (const { name } of KUBEMQ_BACKENDS) {
  const skip = name === "real" && !process.env.KUBEMQ_TEST_RESTART && "KUBEMQ_TEST_RESTART is not set";
  test(`a restart of ${name} under queue load loses nothing`, { skip }, async (t) => {
    const [kubemqAddress, restart] = await RESTARTABLE[name](t);
    const gateways = await Promise.all([1, 2].map(() => startTestServer(t, { kubemqAddress, ...PATIENT })));
    await checkQueueUnder(gateways, () =>
      sleep(1500)
        .then(restart)
        .then(() => sleep(3000)),
    );
  });
}

for (const { name, start } of KUBEMQ_BACKENDS) {
  describe(`the gateway to ${name}`, () => {
    test("two gateways share a queue, and nothing is lost", async (t) => {
      const kubemqAddress = await start(t);
      const gateways = await Promise.all([1, 2].map(() => startTestServer(t, { kubemqAddress, ...PATIENT })));
      const repeats = await checkQueueUnder(gateways, () => sleep(3000));
      // A real KubeMQ now and then hands one message to two consumers that compete.
      if (name !== "real") assert.equal(repeats, 0);
    });

    test("a link that is cut, delayed and stalled loses no queue message and no store event", async (t) => {
      const address = await start(t);
      const proxy = await startFaultProxy(t, address);
      const gateway = await startTestServer(t, { kubemqAddress: proxy.address, ...PATIENT });
      const direct = await openGateway(t, address);
      const channel = uniqueName();
      const reader = replay(gateway.broker, channel, { from: "first" });
      const faults = [proxy.cut, () => proxy.delay(40), proxy.cut, proxy.stall, proxy.refuse, proxy.cut];
      let stored = 0;
      await checkQueueUnder([gateway], async () => {
        for (const fault of [...faults, ...faults]) {
          await sleep(150);
          await storeAll(direct, channel, numbers(200, stored + 1));
          stored += 200;
          fault();
          await sleep(250);
          proxy.heal();
        }
      });
      assert.deepEqual(await reader.takeTexts(stored), numbers(stored));
    });

    test("a stalled link is noticed, sends are refused in time, and it heals", async (t) => {
      const proxy = await startFaultProxy(t, await start(t));
      const gateway = await openGateway(t, proxy.address, { kubemqGraceSeconds: 1 });
      const channel = uniqueName();
      const events = listen(gateway, channel);
      await events.live;
      proxy.stall();
      const sends = [enqueueAll, publishAll, storeAll].map((send) => send(gateway, uniqueName(), ["x"]));
      await Promise.all(sends.map((sent) => assert.rejects(sent, failsWith("unavailable"))));
      await eventually(() => !gateway.available);
      await assert.rejects(async () => listen(gateway, uniqueName()).live, failsWith("unavailable"));
      proxy.heal();
      await eventually(() => gateway.available);
      await publishAll(gateway, channel, ["healed"]);
      assert.deepEqual(await events.takeTexts(1), ["healed"]);
    });

    for (const [pattern, subscribe, send] of [
      ["events", listen, publishAll],
      ["store", (broker, channel) => replay(broker, channel, { from: "new" }), storeAll],
      ["queues", (broker, channel) => consume(broker, channel, 64, ack), enqueueAll],
    ] as [string, typeof listen, typeof publishAll][]) {
      test(`1,000 subscriptions to ${pattern} work, and can all leave at once`, async (t) => {
        const address = await start(t);
        const [gateway, sender] = await Promise.all([1, 2].map(() => openGateway(t, address, PATIENT)));
        const root = uniqueName();
        const channels = numbers(1001).map((number) => `${root}.${number}`);
        const receivers = channels.map((channel) => subscribe(gateway, channel));
        await Promise.all(receivers.map(({ live }) => live));
        await Promise.all(channels.map((channel) => send(sender, channel, [channel])));
        const first = await Promise.all(receivers.map((receiver) => receiver.next()));
        assert.deepEqual(
          first.map(({ channel }) => channel),
          channels,
        );

        for (const receiver of receivers.slice(1)) receiver.close();
        await send(sender, channels[0], ["still here"]);
        await eventually(() => receivers[0].texts.includes("still here"));
        assert.equal(gateway.logged.length, 1, gateway.logged.join("\n"));
      });
    }
  });
}

test("a batch that KubeMQ never answers is sent again", async (t) => {
  const kubemq = await startAwkwardKubemq(t);
  const gateway = await openGateway(t, kubemq.address, { kubemqGraceSeconds: 3 });
  kubemq.batchFaults.push("never answered");
  await enqueueAll(gateway, "jobs", numbers(2));
  assert.deepEqual([kubemq.batches, kubemq.abuses], [[2, 2], []]);
});

test("creating a channel is unsupported where nothing answers the request", async (t) => {
  const gateway = await openGateway(t, (await startAwkwardKubemq(t)).address, { kubemqGraceSeconds: 1 });
  await assert.rejects(gateway.channels.create("queues", "jobs"), failsWith("unsupported"));
});
