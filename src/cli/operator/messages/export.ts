import { Buffer } from "node:buffer";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { Affected, Channel, Shape } from "../../../admin/shapes/index.ts";
import { LF } from "../../../codec/frame.ts";
import { counted } from "../../format.ts";
import { interruptible } from "../../signals.ts";
import { print, printableJson, remark } from "../../terminal.ts";
import { saveWhole } from "../../whole-file.ts";
import {
  AdminClient,
  type AdminFlags,
  AdminRefusal,
  addAdminFlags,
  JSON_LINES,
  LONG_PATIENCE_MS,
} from "../admin-client.ts";
import { CHANNEL_HELP, type ChannelRef, channelOf, labelOf, pathOf, remarkIfUnused } from "../channel.ts";
import { addFilterFlags, type FilterFlags, filterOf, reportAffected } from "./selection.ts";

type ExportFlags = FilterFlags & AdminFlags & { readonly purge?: true };

const CLOSING_BRACE = 0x7d;

export function defineExport(command: Command): void {
  addFilterFlags(command)
    .description(
      "Writes the messages in a queue or store as JSON lines, to a new file or to standard output, without taking " +
        "them. If it fails there is no file, and standard output ends in a line that is not JSON, which import " +
        `refuses.\n${CHANNEL_HELP}`,
    )
    .option("--purge", "Once the file is on disk, delete just those messages. A queue is paused meanwhile")
    .action((name: string, file: string | undefined, flags: ExportFlags) => exportMessages(name, file ?? "-", flags));
  addAdminFlags(command);
}

async function exportMessages(name: string, file: string, flags: ExportFlags): Promise<void> {
  if (!flags.purge) {
    const through = await save(name, file, flags);
    if (through) await remark(`To purge only these, give --through ${through}`);
    return;
  }
  if (file === "-") throw new Error("--purge needs a file, since a pipe cannot say that the messages are safe");
  const [channel, api] = [channelOf(name, ["queues", "store"]), new AdminClient(flags)];
  const affected = await whilePaused(api, channel, async () => {
    const through = await save(name, file, flags);
    if (!through) throw new Error("nothing was purged: this back end cannot stop a purge at what was exported");
    return interruptible(
      api.change<Shape<typeof Affected>>("DELETE", `${pathOf(channel)}/messages`, { query: { through } }),
    );
  });
  const done = (messages: string): string => `Purged ${messages} from ${labelOf(channel)}`;
  return reportAffected(affected, {}, { done, skipped: "no longer there" });
}

/** A message that a consumer took between the export and the purge would be repeated by an import. */
async function whilePaused<T>(api: AdminClient, channel: ChannelRef, work: () => Promise<T>): Promise<T> {
  const path = pathOf(channel);
  if (channel.pattern === "store" || (await api.get<Shape<typeof Channel>>(path)).paused) return work();
  try {
    await api.change("POST", `${path}/pause`);
  } catch (error) {
    // A gateway cannot pause.
    if (error instanceof AdminRefusal && error.status === 501) return work();
    throw error;
  }
  try {
    return await work();
  } finally {
    await api
      .change("POST", `${path}/resume`)
      .catch(() => remark(`${labelOf(channel)} may still be paused; resume it`));
  }
}

/** Returns the `through` that limits a purge to the saved messages, if the server gives one. */
async function save(name: string, file: string, flags: ExportFlags): Promise<string | undefined> {
  let count = 0;
  let through: string | undefined;

  async function* exported(): AsyncGenerator<Uint8Array> {
    const channel = channelOf(name, ["queues", "store"]);
    const api = new AdminClient(flags);
    // A filter can keep the server looking for a long time between two lines.
    const call = { query: { ...filterOf(flags) }, type: JSON_LINES, patienceMs: LONG_PATIENCE_MS };
    const download = await api.download(`${pathOf(channel)}/export`, call);
    through = download.through;
    let last: number | undefined = LF;
    for await (const chunk of download.chunks) {
      for (let at = chunk.indexOf(LF); at >= 0; at = chunk.indexOf(LF, at + 1)) count++;
      last = chunk.at(-1) ?? last;
      yield chunk;
    }
    // A proxy can end its answer cleanly although the server's was cut, but every whole export ends in a line feed.
    if (last !== LF) throw new Error("the answer was cut short");
    if (count === 0) await remarkIfUnused(api, channel);
  }

  if (file === "-") await printWhole(exported());
  else await saveWhole(file, exported());
  await remark(`Exported ${counted(count, "message")}${file === "-" ? "" : ` to ${file}`}`);
  return through;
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
