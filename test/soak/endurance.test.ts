import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { MIB, range } from "../faults/support.ts";
import { ServerProcess, startWorkload } from "../faults/targets.ts";
import { eventually } from "../support/eventually.ts";
import { frame, StompClient } from "../support/stomp-client.ts";
import { commandOn, LONG, RUNTIMES, sizeFrom } from "./runtimes.ts";

const MINUTES = sizeFrom("SOAK_MINUTES", 30);
const SAMPLES = 60;
/** How far the median of the last third may lie above that of the middle third. The first third is warm-up. */
const ALLOWED_GROWTH = { resident: 16 * MIB, heap: 2 * MIB, timers: 5, descriptors: 5 };

type Sample = Record<keyof typeof ALLOWED_GROWTH | "sockets" | "buffered", number>;

/** A short-lived client with heart-beats, which moves among many names and ends in one of four ways. */
async function visit(port: number, number: number) {
  const client = await StompClient.connect(port, { "heart-beat": "10000,10000" });
  await client.subscribe("/reply/inbox", { id: "inbox" });
  client.write("SEND", { destination: `/query/visit${number % 100}`, "reply-to": "/reply/inbox", timeout: 1 }, "?");
  await client.message();
  const destination = `/queue/visit${number % 1000}`;
  await client.subscribe(`/topic/visit${number % 1000}/*`, { id: "topic" });
  await client.subscribe(destination, { ack: "client" });
  await client.send(destination, "hello");
  await client.ack(await client.message());
  const endings = [frame("DISCONNECT"), frame("BEGIN"), "SEND\ndestin", "nonsense\n\n\0"];
  client.socket.end(endings[number % endings.length]);
  await client.closed();
  client.destroy();
}

async function endure(t: TestContext, runtime: string, command: string[]) {
  const server = await new ServerProcess(t, command).start();
  let asked = 0;
  const sample = async (): Promise<Sample> => {
    server.run.child.stdin.write(`${++asked}\n`);
    const [, figures] = await server.run.printed(new RegExp(`^sample ${asked} (.*)\n`, "m"));
    return { ...JSON.parse(figures), resident: server.memory(), descriptors: server.descriptors() };
  };
  const atStart = await sample();
  const workload = startWorkload(t, server, { pauseMs: 150, rudeness: 0.02 });
  const samples: Sample[] = [];
  let visits = 0;
  const startedAt = performance.now();
  for (const index of range(SAMPLES)) {
    do await Promise.all([visit(server.port as number, visits++), sleep(200)]);
    while (performance.now() < startedAt + ((index + 1) * MINUTES * 60_000) / SAMPLES);
    await (await fetch(`${server.admin}/metrics`)).text();
    samples.push(await sample());
  }
  const checker = await workload.drain();
  await eventually(async () => (await sample()).sockets === 0, "every socket to be freed");
  const atEnd = await sample();

  const median = (figure: keyof Sample, third: number) =>
    samples
      .slice((third * SAMPLES) / 3, ((third + 1) * SAMPLES) / 3)
      .map((each) => each[figure])
      .sort((a, b) => a - b)[SAMPLES / 6];
  const figures = Object.keys(ALLOWED_GROWTH) as (keyof typeof ALLOWED_GROWTH)[];
  const trend = figures.map((figure) => `${figure} ${range(3).map((third) => median(figure, third))}`).join("; ");
  console.log(`${runtime}: ${MINUTES} min, ${visits} visits, ${workload.resets} resets; ${checker}\n  ${trend}`);
  checker.assertClean();
  assert.deepEqual([...workload.errors], []);
  for (const figure of figures)
    assert.ok(median(figure, 2) - median(figure, 1) <= ALLOWED_GROWTH[figure], `${runtime}: ${figure} grew`);
  assert.equal(atEnd.buffered, 0);
  // The management app's connection, and the reports that wait for their minute to end.
  assert.ok(atEnd.timers <= atStart.timers + 3, `${runtime}: ${atEnd.timers} timers are left`);
  assert.ok(atEnd.descriptors <= atStart.descriptors + 3, `${runtime}: ${atEnd.descriptors} descriptors are left`);
}

test("memory, timers and descriptors stay flat under steady traffic and changing clients", LONG, async (t) => {
  const commands = RUNTIMES.map((runtime) => commandOn(t, runtime, "test/soak/watched-server"));
  const outcomes = await Promise.allSettled(RUNTIMES.map((runtime, index) => endure(t, runtime, commands[index])));
  const failures = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason.stack] : []));
  assert.deepEqual(failures, []);
});
