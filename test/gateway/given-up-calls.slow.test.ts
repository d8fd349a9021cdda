// A call that the gateway has given up may still be in the network, and reach KubeMQ after later ones.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { startAwkwardKubemq } from "../support/awkward-kubemq/server.ts";
import { eventually } from "../support/eventually.ts";
import { FakeClock } from "../support/fake-clock.ts";
import { startFaultProxy } from "../support/fault-proxy.ts";
import { KUBEMQ_BACKENDS } from "../support/kubemq-backends.ts";
import { sendsTakenUp, startTestServer, uniqueName } from "../support/server.ts";

for (const { name, start } of KUBEMQ_BACKENDS) {
  describe(`a given-up call to ${name}`, () => {
    for (const prefix of ["/topic-store/", "/topic/", "/queue/"]) {
      test(`is not overtaken by its sender's next message to ${prefix}, and other channels go on`, async (t) => {
        const [address, clock, destination] = [await start(t), new FakeClock(), prefix + uniqueName()];
        const proxy = await startFaultProxy(t, address);
        const reader = await (await startTestServer(t, { kubemqAddress: address })).connect();
        await reader.subscribe(destination);
        const settings = { kubemqAddress: proxy.address, kubemqGraceSeconds: 10 };
        const gateway = await startTestServer(t, settings, { outsideClock: clock });
        const [sender, bystander] = [await gateway.connect(), await gateway.connect()];
        const retryUntil = (condition: () => boolean) => eventually(() => condition() || void clock.hasten(2000));
        const { send } = gateway.monitor.counters.operations;
        await eventually(() => gateway.broker.available);

        const stranded = proxy.strand();
        sender.write("SEND", { destination }, "first");
        await eventually(() => stranded.holds("first"));
        // So the later ones have grace time left when the first has none. The next ping is due at 2500.
        clock.advance(2400);
        sender.write("SEND", { destination }, "second");
        bystander.write("SEND", { destination: prefix + uniqueName(), receipt: "other" });
        await eventually(() => sendsTakenUp(gateway) === 3);
        if (prefix === "/queue/") {
          // A queue's message is given up only at the end of its grace time.
          proxy.refuse();
          await retryUntil(() => !gateway.broker.available);
          clock.advance(7600);
        } else proxy.cut();
        await retryUntil(() => send.error > 0);
        proxy.heal();
        await retryUntil(() => gateway.broker.available);
        await sender.error("broker unavailable");
        await bystander.next("RECEIPT");

        stranded.release();
        assert.equal((await reader.message()).text, "first");
        await bystander.send(destination, "last");
        assert.equal((await reader.message()).text, "last");
      });
    }
  });
}

test("a sender whose ERROR waits behind an earlier SEND sends nothing more meanwhile", async (t) => {
  const kubemq = await startAwkwardKubemq(t);
  const proxy = await startFaultProxy(t, kubemq.address);
  const clock = new FakeClock();
  const gateway = await startTestServer(t, { kubemqAddress: proxy.address }, { outsideClock: clock });
  const [sender, bystander] = [await gateway.connect(), await gateway.connect()];
  await eventually(() => gateway.broker.available);
  const stranded = proxy.strand();
  // The queue's message is not tried again until the clock moves.
  for (const destination of ["/queue/a", "/topic-store/a"]) sender.write("SEND", { destination }, `to ${destination}`);
  await eventually(() => stranded.holds("to /queue/a") && stranded.holds("to /topic-store/a"));
  proxy.cut();
  await bystander.send("/topic-store/b", "after the cut");
  sender.write("SEND", { destination: "/topic-store/a" }, "second");
  for (const text of ["one", "two"]) await bystander.send("/topic-store/a", text);
  stranded.release();
  const stored = () => kubemq.store("a").map(({ Body }) => Buffer.from(Body ?? []).toString());
  await eventually(() => stored().includes("to /topic-store/a"));
  await eventually(() => sender.frames.length > 0 || void clock.hasten(100));
  await sender.error("broker unavailable");
  assert.deepEqual(stored(), ["one", "two", "to /topic-store/a"]);
});
