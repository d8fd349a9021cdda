import { existsSync } from "node:fs";
import process from "node:process";
import type { Command } from "commander";
import { databaseFileIn, openDataFolder } from "../../embedded/storage/file/data-folder.ts";
import { lastCommitIn, leaveGroup } from "../../embedded/storage/file/lineage.ts";
import { readSettings, type SettingFlags } from "../../server/settings.ts";
import { print } from "../terminal.ts";

export function defineLeaveGroup(command: Command): void {
  command
    .description(
      "Takes a stopped server's data folder out of its group, to be served alone or to begin a new group. The folder " +
        "keeps what it holds, which may be less than the journal does. PostgreSQL is not touched.",
    )
    .option("--data-dir <path>", "The data folder (STOMPGATE_DATA_DIR, or else ./stompgate-data)")
    .action(leave);
}

async function leave(flags: SettingFlags): Promise<void> {
  const { dataDir } = readSettings({ STOMPGATE_DATA_DIR: process.env.STOMPGATE_DATA_DIR }, flags);
  const file = databaseFileIn(dataDir);
  if (!existsSync(file)) throw new Error(`there is no ${file}`);
  const sqlite = await openDataFolder(dataDir, () => {}, true);
  const last = lastCommitIn(sqlite);
  leaveGroup(sqlite);
  sqlite.close();
  await print(
    last ? `${file} has left its group, with the commits up to ${last.position}\n` : `${file} is in no group\n`,
  );
}
