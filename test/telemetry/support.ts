import type { LoggerOptions } from "../../src/telemetry/logger.ts";
import { Monitor } from "../../src/telemetry/monitor.ts";
import { FakeClock } from "../support/fake-clock.ts";

export function newMonitor(options: Partial<LoggerOptions> = {}) {
  const lines: string[] = [];
  const clock = new FakeClock(Date.UTC(2026, 0, 2, 3, 4, 5));
  const monitor = new Monitor({ level: "info", format: "auto", clock, write: (line) => lines.push(line), ...options });
  return { monitor, clock, lines, entries: () => lines.map((line) => JSON.parse(line)) };
}
