import type { Shape, TailLine } from "../../../admin/shapes/index.ts";
import { linesOf } from "../../chunks.ts";
import { counted } from "../../format.ts";
import { countOf, readCommandLine } from "../../options.ts";
import { stopSignal } from "../../signals.ts";
import { jsonLine, print, printable, remark } from "../../terminal.ts";
import { AdminClient, JSON_LINES, REPORT_HELP, REPORT_OPTIONS } from "../admin-client.ts";
import { channelOf, labelOf, pathOf } from "../channel.ts";
import { bodyOf } from "./text.ts";

const HELP = `Usage: stompgate tail <topic> [options]

Prints the events of a topic, such as '/topic/orders/>', as they pass. It slows nobody, and so may skip some,
which it says. The server ends it after ten minutes.

  --search <text>        Only those with this text in the body or a header's value, in any case
  --count <n>            Stop after this many events
${REPORT_HELP}`;

const OPTIONS = { search: { type: "string" }, count: { type: "string" }, ...REPORT_OPTIONS } as const;

export async function tail(args: string[]): Promise<number> {
  const line = await readCommandLine(args, OPTIONS, HELP);
  if (!line) return 0;
  const { subject, values } = line;
  const topic = channelOf(subject, ["events"]);
  let wanted = countOf(values.count);
  const call = { query: { search: values.search }, type: JSON_LINES };
  const { chunks } = await new AdminClient(values).download(`${pathOf(topic)}/tail`, call);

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
        await print(values.json ? jsonLine(told) : `${told.timestamp}  ${channel}  ${bodyOf(told)}\n`);
        if (--wanted === 0) return;
      }
    }
    throw new Error("the server closed the connection");
  }
  await Promise.race([follow(), stopSignal()]);
  return 0;
}
