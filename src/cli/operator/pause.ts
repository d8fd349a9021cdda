import { readCommandLine } from "../options.ts";
import { jsonLine, print, printable } from "../terminal.ts";
import { AdminClient, PATIENCE_MS, REPORT_HELP, REPORT_OPTIONS } from "./admin-client.ts";
import { CHANNEL_HELP, channelOf, labelOf, pathOf, remarkIfUnused } from "./channel.ts";

export const pause = command("pause", "Paused", "Stops a queue's deliveries until resume. It still takes messages in.");
export const resume = command("resume", "Resumed", "Lets a paused queue deliver again.");

function command(name: string, done: string, about: string): (args: string[]) => Promise<number> {
  const help = `Usage: stompgate ${name} <queue> [options]\n\n${about}\n${CHANNEL_HELP}\n\n${REPORT_HELP}`;
  return async (args) => {
    const line = await readCommandLine(args, REPORT_OPTIONS, help);
    if (!line) return 0;
    const { subject, values } = line;
    const queue = channelOf(subject, ["queues"]);
    const api = new AdminClient(values);
    // Afterwards it would be in use, as a paused queue.
    await remarkIfUnused(api, queue);
    await api.change("POST", `${pathOf(queue)}/${name}`, { patienceMs: PATIENCE_MS });
    await print(
      values.json ? jsonLine({ ...queue, paused: name === "pause" }) : `${done} ${printable(labelOf(queue))}\n`,
    );
    return 0;
  };
}
