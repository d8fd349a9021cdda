import { open } from "node:fs/promises";
import process from "node:process";
import type { Command } from "commander";
import { causeOf } from "../../../access/files.ts";
import type { Imported, Shape } from "../../../admin/shapes/index.ts";
import { counted } from "../../format.ts";
import { interruptible } from "../../signals.ts";
import { jsonLine, messageOf, print, printable, remark } from "../../terminal.ts";
import { AdminClient, AdminRefusal, addReportFlags, type ReportFlags } from "../admin-client.ts";
import { CHANNEL_HELP, channelOf, labelOf, pathOf } from "../channel.ts";

export function defineImport(command: Command): void {
  command
    .description(
      "Adds the messages of an export, from a file or standard input, to the end of a queue or store. If it fails, " +
        `as at a bad line, it says how far it came and how to go on.\n${CHANNEL_HELP}`,
    )
    .option("--resume <id>", "Go on with the import that failed and named this id. Give the whole file again")
    .option("--held", "Also add the messages that a consumer held during the export")
    .action(importMessages);
  addReportFlags(command);
}

async function importMessages(
  name: string,
  file: string | undefined,
  flags: ReportFlags & { resume?: string; held?: true },
): Promise<void> {
  const channel = channelOf(name, ["queues", "store"]);
  if (file === undefined && process.stdin.isTTY) throw new Error("give the file to import, or pipe it in");
  const api = new AdminClient(flags);
  const lines = file === undefined || file === "-" ? process.stdin : await read(file);
  const query = { id: flags.resume ?? crypto.randomUUID(), held: flags.held ? "true" : undefined };
  const importing = api.change<Shape<typeof Imported>>("POST", `${pathOf(channel)}/import`, { lines, query });
  const imported = await interruptible(importing).catch((error: Error) => {
    // 422 says that this is not the file that the import began with.
    if (error instanceof AdminRefusal && error.status === 422) throw error;
    error.message = `${messageOf(error)}. To go on with nothing doubled, add --resume ${query.id}`;
    throw error;
  });
  const summary = `Imported ${counted(imported.count, "message")} into ${printable(labelOf(channel))}\n`;
  await print(flags.json ? jsonLine(imported) : summary);
  if (imported.expired) await remark(`Of those, ${imported.expired} had expired already, and will not be delivered`);
  if (imported.held)
    await remark(`Left out ${counted(imported.held, "message")} that a consumer held during the export; see --held`);
}

/** Opens the file at once, so that an unreadable file is reported before the server is asked for anything. */
async function read(file: string): Promise<AsyncIterable<Uint8Array>> {
  try {
    const handle = await open(file);
    if ((await handle.stat()).isDirectory()) throw new Error("it is a folder, not a file");
    return handle.createReadStream();
  } catch (cause) {
    throw new Error(`cannot read ${file}: ${causeOf(cause)}`, { cause });
  }
}
