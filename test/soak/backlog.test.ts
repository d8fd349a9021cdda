// A long queue lives on disk: it costs no memory, no start-up time and no speed.
import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { MIB, range } from "../faults/support.ts";
import { ServerProcess } from "../faults/targets.ts";
import { frame } from "../support/stomp-client.ts";
import { commandOn, LONG, RUNTIMES, sizeFrom } from "./runtimes.ts";

const LONG_QUEUE = sizeFrom("SOAK_BACKLOG", 5_000_000);
const SHORT_QUEUE = LONG_QUEUE / 10;
const ROUND = 20_000;
const ROUNDS = 9;
const destination = "/queue/backlog";
const THOUSAND = Buffer.concat(range(1000).map(() => frame("SEND", { destination }, "x".repeat(256))));

async function produce(server: ServerProcess, count: number) {
  const producer = await server.connect();
  for (const _ of range(count / 1000)) await new Promise((resolve) => producer.socket.write(THOUSAND, resolve));
  await producer.sync();
  producer.destroy();
}

async function consume(server: ServerProcess, count: number) {
  const consumer = await server.connect();
  await consumer.subscribe(destination, { ack: "client" });
  for (let left = count; left > 0; ) {
    await consumer.until(() => consumer.frames.length > 0, "messages");
    const taken = consumer.frames.splice(0, left);
    left -= taken.length;
    consumer.write("ACK", { id: taken[taken.length - 1].headers.ack });
  }
  await consumer.call("DISCONNECT");
}

/** Messages a second in and out, with the depth staying as it is. */
async function passThrough(server: ServerProcess) {
  const startedAt = performance.now();
  await Promise.all([produce(server, ROUND), consume(server, ROUND)]);
  return Math.round((1000 * ROUND) / (performance.now() - startedAt));
}

function sizeOf({ folder }: ServerProcess) {
  return readdirSync(folder).reduce((total, name) => total + statSync(join(folder, name)).size, 0);
}

const median = (values: number[]) => values.sort((a, b) => a - b)[values.length >> 1];

for (const runtime of RUNTIMES) {
  test(`${runtime}: ${LONG_QUEUE} waiting messages cost no memory, start-up time or speed`, LONG, async (t) => {
    const command = commandOn(t, runtime);
    const [short, long] = [await new ServerProcess(t, command).start(), await new ServerProcess(t, command).start()];
    await produce(short, SHORT_QUEUE);
    await produce(long, LONG_QUEUE);
    await consume(long, 1000);
    await produce(long, 1000);
    const whileFilling = long.memory("VmHWM");

    // A consumer is at work, so the next start has to recover.
    const holder = await long.connect();
    await holder.subscribe(destination, { ack: "client" });
    await holder.message();
    await long.stop("SIGKILL");
    const startedAt = performance.now();
    await long.start();
    await consume(long, 1);
    const restartMs = Math.round(performance.now() - startedAt);
    await short.stop("SIGKILL");
    await short.start();

    // In turn, so that both meet the same noise.
    const rates = { short: [] as number[], long: [] as number[] };
    const sizes: number[] = [];
    for (const _ of range(ROUNDS)) {
      rates.short.push(await passThrough(short));
      rates.long.push(await passThrough(long));
      sizes.push(sizeOf(long));
    }
    const [shortRate, longRate] = [median(rates.short), median(rates.long)];
    const waiting = long.memory("VmHWM");
    const growth = sizes[ROUNDS - 1] - sizes[2];
    const mebibytes = (bytes: number) => `${Math.round(bytes / MIB)} MiB`;
    console.log(
      `${runtime}: peak ${mebibytes(whileFilling)} filling and ${mebibytes(waiting)} serving, restart ${restartMs} ms,`,
      `${longRate}/s against ${shortRate}/s, files of ${mebibytes(sizes[2])} grew by ${mebibytes(growth)}`,
    );
    assert.equal(await long.queued("backlog"), LONG_QUEUE - 1);
    assert.ok(Math.max(whileFilling, waiting) < 300e6, "memory");
    assert.ok(restartMs < 2000, "restart");
    assert.ok(longRate > 0.7 * shortRate, "rate");
    // A producer can be one round ahead of its consumer. With no reuse the files would grow by six.
    assert.ok(growth < 2 * ROUND * 350, "file size");
  });
}
