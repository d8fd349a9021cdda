// Measures the gateway beside a plain gRPC client, on the KubeMQ at the given address. It leaves channels behind.
//
//   bun bench/gateway.ts host:port [--seconds 4] [--runs 3] [--only queues,events,store,idle] [--command dist/stompgate]
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { plainClient, plainRate } from "./gateway/plain.ts";
import { idleQueueDelays, stompRate } from "./gateway/stomp.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    seconds: { type: "string", default: "4" },
    runs: { type: "string", default: "3" },
    only: { type: "string", default: "queues,events,store,idle" },
    command: { type: "string", default: "bun runtime/bun/main.ts" },
  },
});
const [address] = positionals;
if (!address) throw new Error("give KubeMQ's address, as host:port");
const wanted = values.only.split(",");

const [program = "", ...programArguments] = values.command.split(" ");
const ports = ["--port", "0", "--ws-port", "off", "--admin-port", "off"];
const gateway = spawn(program, [...programArguments, "--host", "127.0.0.1", ...ports, "--kubemq-address", address], {
  stdio: ["ignore", "pipe", "inherit"],
});
process.on("exit", () => gateway.kill());
const port = await new Promise<number>((resolve, reject) => {
  gateway.on("exit", () => reject(new Error("the gateway did not start")));
  createInterface(gateway.stdout).on("line", (line) => {
    if (line.includes("Stompgate is ready")) resolve(Number(JSON.parse(line).stomp.split(":").at(-1)));
  });
});

const client = plainClient(address);
const at = (sorted: number[], share: number): number => sorted[Math.floor(share * (sorted.length - 1))] ?? Number.NaN;
const sorted = (figures: number[]): number[] => figures.toSorted((a, b) => a - b);

for (const pattern of (["queues", "events", "store"] as const).filter((each) => wanted.includes(each))) {
  const runs: { plain: number; stomp: number }[] = [];
  while (runs.length < Number(values.runs)) {
    const plain = await plainRate(client, pattern, Number(values.seconds));
    // Each side leaves a poll waiting inside KubeMQ, which would hold the other up.
    await sleep(1200);
    runs.push({ plain, stomp: await stompRate(port, pattern, Number(values.seconds)) });
    await sleep(1200);
  }
  const rate = (side: "plain" | "stomp"): string => at(sorted(runs.map((run) => run[side])), 0.5).toFixed(0);
  const ratios = sorted(runs.map(({ plain, stomp }) => stomp / plain));
  const [least, median, most] = [0, 0.5, 1].map((share) => at(ratios, share).toFixed(2));
  console.log(
    `${pattern}: gateway ${rate("stomp")}/s, plain gRPC ${rate("plain")}/s, ratio ${median} (${least} to ${most})`,
  );
}

for (const queues of wanted.includes("idle") ? [100, 1000] : []) {
  const delays = await idleQueueDelays(port, client, queues, 100);
  const [median, high, most] = [0.5, 0.95, 1].map((share) => at(delays, share).toFixed(1));
  console.log(`${queues} idle queues: delay p50 ${median} ms, p95 ${high} ms, longest ${most} ms`);
  await sleep(1200);
}
process.exit();
