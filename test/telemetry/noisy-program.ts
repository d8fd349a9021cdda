// Logs far more than a pipe holds, reports on standard error, and logs once more when its input ends.
import process from "node:process";
import { systemClock } from "../../src/broker/clock.ts";
import { Monitor } from "../../src/telemetry/monitor.ts";

const monitor = new Monitor({ level: "info", format: "auto", clock: systemClock });
for (let line = 0; line < 5000; line++) monitor.log.info("noise", { padding: "x".repeat(1000) });
setTimeout(() => process.stderr.write(`dropped ${monitor.log.droppedLines}\n`));
process.stdin.resume().on("end", async () => {
  await monitor.flush();
  monitor.log.info("last");
  await monitor.flush();
  process.exit(0);
});
