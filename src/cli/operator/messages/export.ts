import { Buffer } from "node:buffer";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { LF } from "../../../codec/frame.ts";
import { counted } from "../../format.ts";
import { readCommandLine } from "../../options.ts";
import { interruptible } from "../../signals.ts";
import { print, printableJson, remark } from "../../terminal.ts";
import { saveWhole } from "../../whole-file.ts";
import { ADMIN_HELP, ADMIN_OPTIONS, AdminClient, JSON_LINES, LONG_PATIENCE_MS } from "../admin-client.ts";
import { CHANNEL_HELP, channelOf, pathOf, remarkIfUnused } from "../channel.ts";
import { FILTER_HELP, FILTER_OPTIONS, filterOf } from "./selection.ts";

const HELP = `Usage: stompgate export <channel> [file] [options]

Writes the messages in a queue or store as JSON lines, to a new file or to standard output, without taking them.
If it fails there is no file, and standard output ends in a line that is not JSON, which import refuses.
${CHANNEL_HELP}

${FILTER_HELP}${ADMIN_HELP}`;

const CLOSING_BRACE = 0x7d;

export async function exportMessages(args: string[]): Promise<number> {
  const line = await readCommandLine(args, { ...FILTER_OPTIONS, ...ADMIN_OPTIONS }, HELP);
  if (!line) return 0;
  const { subject, extra: file = "-", values } = line;
  let count = 0;

  async function* exported(): AsyncGenerator<Uint8Array> {
    const channel = channelOf(subject, ["queues", "store"]);
    const api = new AdminClient(values);
    // A filter can keep the server looking for a long time between two lines.
    const call = { query: { ...filterOf(values) }, type: JSON_LINES, patienceMs: LONG_PATIENCE_MS };
    let last: number | undefined = LF;
    for await (const chunk of (await api.download(`${pathOf(channel)}/export`, call)).chunks) {
      for (let at = chunk.indexOf(LF); at >= 0; at = chunk.indexOf(LF, at + 1)) count++;
      last = chunk.at(-1) ?? last;
      yield chunk;
    }
    // A proxy may have hidden the cut.
    if (last !== LF) throw new Error("the answer was cut short");
    if (count === 0) await remarkIfUnused(api, channel);
  }

  if (file === "-") await printWhole(exported());
  else await saveWhole(file, exported());
  await remark(`Exported ${counted(count, "message")}${file === "-" ? "" : ` to ${file}`}`);
  return 0;
}

/** The end of the latest line is kept back until more comes, so that even a kill leaves that line unfinished. */
async function printWhole(chunks: AsyncIterable<Uint8Array>): Promise<void> {
  const decoder = new TextDecoder();
  const write = (bytes: Uint8Array): Promise<void> =>
    print(process.stdout.isTTY ? printableJson(decoder.decode(bytes, { stream: true })) : bytes);
  let kept = Buffer.alloc(0);
  const copy = async (): Promise<void> => {
    for await (const chunk of chunks) {
      const bytes = Buffer.concat([kept, chunk]);
      const end = bytes.findLastIndex((byte) => byte !== LF && byte !== CLOSING_BRACE) + 1;
      kept = bytes.subarray(end);
      await write(bytes.subarray(0, end));
    }
  };
  try {
    await interruptible(copy());
  } catch (error) {
    // No output at all would pass for an empty channel. A full pipe is not waited for.
    if (!process.stdout.isTTY) await Promise.race([print("... the export failed here\n").catch(() => {}), sleep(1000)]);
    throw error;
  }
  await interruptible(write(kept));
}
