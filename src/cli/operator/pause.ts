import type { Command } from "commander";
import { jsonLine, print, printable } from "../terminal.ts";
import { AdminClient, addReportFlags, PATIENCE_MS, type ReportFlags } from "./admin-client.ts";
import { CHANNEL_HELP, channelOf, labelOf, pathOf, remarkIfUnused } from "./channel.ts";

export function definePause(command: Command): void {
  command
    .description(`Stops a queue's deliveries until resume. It still takes messages in.\n${CHANNEL_HELP}`)
    .action((queue: string, flags: ReportFlags) => setPaused(queue, true, flags));
  addReportFlags(command);
}

export function defineResume(command: Command): void {
  command
    .description(`Lets a paused queue deliver again.\n${CHANNEL_HELP}`)
    .action((queue: string, flags: ReportFlags) => setPaused(queue, false, flags));
  addReportFlags(command);
}

async function setPaused(name: string, paused: boolean, flags: ReportFlags): Promise<void> {
  const queue = channelOf(name, ["queues"]);
  const api = new AdminClient(flags);
  // A paused queue counts as in use, so a misspelt name can be noticed only before the pause.
  await remarkIfUnused(api, queue);
  await api.change("POST", `${pathOf(queue)}/${paused ? "pause" : "resume"}`, { patienceMs: PATIENCE_MS });
  const summary = `${paused ? "Paused" : "Resumed"} ${printable(labelOf(queue))}\n`;
  await print(flags.json ? jsonLine({ ...queue, paused }) : summary);
}
