import type { Command } from "commander";
import type { Shape, TailLine } from "../../../admin/shapes/index.ts";
import { linesOf } from "../../chunks.ts";
import { counted } from "../../format.ts";
import { positiveInteger } from "../../options.ts";
import { stopSignal } from "../../signals.ts";
import { jsonLine, print, printable, remark } from "../../terminal.ts";
import { AdminClient, addReportFlags, JSON_LINES, type ReportFlags } from "../admin-client.ts";
import { channelOf, labelOf, pathOf } from "../channel.ts";
import { bodyOf } from "./text.ts";

export function defineTail(command: Command): void {
  command
    .description(
      "Prints the events of a topic, such as '/topic/orders/>', as they pass. It slows nobody, and so may skip " +
        "some, which it says. The server ends it after ten minutes.",
    )
    .option("--search <text>", "Only those with this text in the body or a header's value, in any case")
    .option("--count <n>", "Stop after this many events", positiveInteger)
    .action(tail);
  addReportFlags(command);
}

async function tail(name: string, flags: ReportFlags & { search?: string; count?: number }): Promise<void> {
  const topic = channelOf(name, ["events"]);
  let wanted = flags.count ?? Number.POSITIVE_INFINITY;
  const call = { query: { search: flags.search }, type: JSON_LINES };
  const { chunks } = await new AdminClient(flags).download(`${pathOf(topic)}/tail`, call);

  async function follow(): Promise<void> {
    let isLive = false;
    for await (const lines of linesOf(chunks)) {
      for (const bytes of lines) {
        const told: Shape<typeof TailLine> = JSON.parse(bytes.toString());
        if (!isLive) await remark(`Watching ${labelOf(topic)}`);
        isLive = true;
        if (told.type === "end") return remark(`The tail has ended: ${told.reason}`);
        if (told.type === "skipped") await remark(`Skipped ${counted(told.count, "event")}`);
        if (told.type !== "event") continue;
        const channel = printable(labelOf({ pattern: "events", name: told.channel }));
        await print(flags.json ? jsonLine(told) : `${told.timestamp}  ${channel}  ${bodyOf(told)}\n`);
        if (--wanted === 0) return;
      }
    }
    throw new Error("the server closed the connection");
  }
  await Promise.race([follow(), stopSignal()]);
}
