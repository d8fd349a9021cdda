import { existsSync, rmSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import { causeOf } from "../../access/files.ts";
import { databaseFileIn, sizeWithLog } from "../../embedded/storage/file/data-folder.ts";
import { syncFile } from "../../embedded/storage/file/drive.ts";
import { OldData } from "../../embedded/storage/file/old-data.ts";
import type { Loss } from "../../embedded/storage/file/repair/messages.ts";
import { type RepairReport, repairData } from "../../embedded/storage/file/repair/repair.ts";
import { counted, table } from "../format.ts";
import { print, printable } from "../terminal.ts";
import { makeDraftFolder, whileUnchanged } from "./drafts.ts";

export function defineRepair(command: Command): void {
  command
    .description(
      "Copies all that can be read from a damaged data folder, or a damaged backup, to a new data folder, and lists " +
        "what could not be read. The server must be stopped. The damaged data is not changed.",
    )
    .action(repair);
}

async function repair(from: string, to: string): Promise<void> {
  const folder = resolve(to);
  const source = statSync(from, { throwIfNoEntry: false })?.isDirectory() ? databaseFileIn(from) : from;
  if (!existsSync(source)) throw new Error(`cannot repair ${source}: there is no such file or folder`);
  if (sizeWithLog(databaseFileIn(folder)) > 0) throw new Error(`${folder} has a database already; give a new folder`);

  const drafts = makeDraftFolder(folder);
  const destination = new OldData(folder, false);
  try {
    const draft = databaseFileIn(drafts);
    const report = await whileUnchanged(source, () => repairData(source, draft)).catch((cause: unknown) => {
      throw new Error(`cannot repair ${source}: ${causeOf(cause)}`, { cause });
    });
    syncFile(draft);
    await destination.claim();
    destination.replaceWith(draft);
    await print(describe(report, folder));
  } finally {
    destination.release();
    rmSync(drafts, { recursive: true, force: true });
  }
}

function describe({ messages, losses, notes }: RepairReport, folder: string): string {
  const lost = losses.reduce((total, { count }) => total + count, 0);
  const columns = {
    PATTERN: ({ pattern }: Loss) => pattern,
    CHANNEL: ({ channel }: Loss) => channel,
    LOST: ({ count }: Loss) => count,
    SEQUENCES: ({ sequences }: Loss) => sequences.map((run) => [...new Set(run)].join("-")).join(","),
  };
  const lines = [...notes, `Copied ${counted(messages, "message")} to ${folder}; ${lost} could not be read`];
  return (lost > 0 ? table(losses, columns) : "") + lines.map((line) => `${printable(line)}\n`).join("");
}
