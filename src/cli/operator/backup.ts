import process from "node:process";
import type { Command } from "commander";
import { print, remark } from "../terminal.ts";
import { refuseExisting, saveWhole } from "../whole-file.ts";
import { AdminClient, type AdminFlags, addAdminFlags, LONG_PATIENCE_MS } from "./admin-client.ts";

export function defineBackup(command: Command): void {
  command
    .description(
      "Saves a consistent, checked copy of a running server's queues and store; - writes it to standard output. " +
        "Without a name, the file gets one with the date in it. stompgate restore puts it back.",
    )
    .action(backup);
  addAdminFlags(command);
}

async function backup(given: string | undefined, flags: AdminFlags): Promise<void> {
  if (given === "-" && process.stdout.isTTY) throw new Error("a backup is not for a terminal; give a file or a pipe");
  if (given && given !== "-") refuseExisting(given);
  const call = { type: /sqlite/, patienceMs: LONG_PATIENCE_MS };
  const { fileName, chunks } = await new AdminClient(flags).download("/backup", call);
  const file = given || fileName;
  if (!file) throw new Error("the server offers no name for the file; give one");
  if (file === "-") for await (const chunk of chunks) await print(chunk);
  else await remark(`Saved ${await saveWhole(file, chunks)} bytes to ${file}`);
}
