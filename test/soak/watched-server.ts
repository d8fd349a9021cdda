// The server, with a clock that counts its timers. For each line of input it collects garbage and prints what it holds.
import { createInterface } from "node:readline";
import { type Clock, systemClock } from "../../src/broker/clock.ts";
import { launch } from "../../src/server/launch.ts";
import { readSettings } from "../../src/server/settings.ts";
import { runtime } from "../support/runtime.ts";

const timers = new Set<object>();
const clock: Clock = {
  ...systemClock,
  after(delayMs, action) {
    const cancel = systemClock.after(delayMs, () => {
      timers.delete(cancel);
      action();
    });
    timers.add(cancel);
    return () => {
      timers.delete(cancel);
      cancel();
    };
  },
};

const server = await launch(readSettings(process.env, {}), { runtime, clock, writeLog() {} });
console.log(JSON.stringify({ message: "Stompgate is ready", ...server.urls }));
for await (const line of createInterface({ input: process.stdin })) {
  globalThis.gc?.();
  const { heapUsed, external } = process.memoryUsage();
  const held = { timers: timers.size, sockets: server.sessions.slots.size, buffered: server.budget.bytes };
  console.log(`sample ${line} ${JSON.stringify({ heap: heapUsed + external, ...held })}`);
}
process.exit(0);
