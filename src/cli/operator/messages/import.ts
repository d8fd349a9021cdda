import { open } from "node:fs/promises";
import process from "node:process";
import { causeOf } from "../../../access/files.ts";
import type { Imported, Shape } from "../../../admin/shapes/index.ts";
import { counted } from "../../format.ts";
import { readCommandLine } from "../../options.ts";
import { jsonLine, print, printable } from "../../terminal.ts";
import { AdminClient, REPORT_HELP, REPORT_OPTIONS } from "../admin-client.ts";
import { CHANNEL_HELP, channelOf, labelOf, pathOf } from "../channel.ts";

const HELP = `Usage: stompgate import <channel> [file] [options]

Adds the messages of an export, from a file or standard input, to the end of a queue or store.
It stops at a bad line, and says how many went in.
${CHANNEL_HELP}

${REPORT_HELP}`;

export async function importMessages(args: string[]): Promise<number> {
  const line = await readCommandLine(args, REPORT_OPTIONS, HELP);
  if (!line) return 0;
  const { subject, extra: file, values } = line;
  const channel = channelOf(subject, ["queues", "store"]);
  if (file === undefined && process.stdin.isTTY) throw new Error("give the file to import, or pipe it in");
  const api = new AdminClient(values);
  const lines = file === undefined || file === "-" ? process.stdin : await read(file);
  const imported = await api.change<Shape<typeof Imported>>("POST", `${pathOf(channel)}/import`, { lines });
  const summary = `Imported ${counted(imported.count, "message")} into ${printable(labelOf(channel))}\n`;
  await print(values.json ? jsonLine(imported) : summary);
  return 0;
}

/** Fails now, before the server is asked, if it is going to. */
async function read(file: string): Promise<AsyncIterable<Uint8Array>> {
  try {
    const handle = await open(file);
    if ((await handle.stat()).isDirectory()) throw new Error("it is a folder, not a file");
    return handle.createReadStream();
  } catch (cause) {
    throw new Error(`cannot read ${file}: ${causeOf(cause)}`, { cause });
  }
}
