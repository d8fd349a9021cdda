// What the queue's features cost, and whether the cost grows with a backlog.
import { backlogRate, fill, newDestination, type QueueShape, queueRate, type Timing } from "./loads.ts";
import { type Results, record } from "./report.ts";
import { BINARY, start, using } from "./servers.ts";
import { type Target, Wire } from "./wire.ts";

const FEATURES: Readonly<Record<string, QueueShape>> = {
  "with ten priorities": { lines: (serial) => `stompgate-priority:${(serial * 7) % 10}\n` },
  "with 1,000 groups": { lines: (serial) => `stompgate-group:g${serial % 1000}\n` },
  "with a de-duplication id": { lines: () => `stompgate-dedup-id:${crypto.randomUUID()}\n` },
  "with 1% always failing, good ones": { failOneIn: 100 },
};

const BACKLOGS: Readonly<Record<string, (target: Target, timing: Timing, count: number) => Promise<number>>> = {
  "Draining waiting messages": (target, _, count) => backlogRate(target, "/queue/", count),
  "Beside delayed messages": (target, timing, count) => rateBeside(target, timing, count, "x-delay:3600000\n"),
  "Beside one blocked group": (target, timing, count) => rateBeside(target, timing, count, "stompgate-group:stuck\n"),
};

/** The rate of a queue that also has `count` messages with `lines`. If one of those comes, it is held and never answered. */
async function rateBeside(target: Target, timing: Timing, count: number, lines: string): Promise<number> {
  const destination = newDestination(target, "/queue/");
  const holder = await Wire.connect(target);
  if (lines.includes("group"))
    await holder.subscribe(destination, "ack:client-individual\nprefetch-count:1\nack-timeout:0\n");
  await fill(holder, target, destination, count, lines);
  return queueRate(target, timing, { destination }).finally(() => holder.close());
}

/** Each load has a server to itself, so that it inherits neither a backlog nor a peak of memory. */
export async function measureQueues(results: Results, timing: Timing): Promise<void> {
  const note = (row: string, figure: number): void => record(results, row, BINARY.name, figure);
  for (const [row, shape] of Object.entries({ "Durable queue 4 to 4, messages/s": {}, ...FEATURES }))
    note(row, await using(start(BINARY), ({ target }) => queueRate(target, timing, shape)));
  for (const [name, load] of Object.entries(BACKLOGS)) {
    for (const count of [100_000, 1_000_000]) {
      await using(start(BINARY), async ({ target, memoryKb }) => {
        const row = `${name}, ${count.toLocaleString("en")}`;
        note(`${row}, messages/s`, await load(target, timing, count));
        note(`${row}, peak MB`, memoryKb("VmHWM") / 1024);
      });
    }
  }
}
