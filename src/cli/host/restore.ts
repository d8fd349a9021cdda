import { createReadStream, existsSync, realpathSync, rmSync, type Stats, statSync } from "node:fs";
import { resolve } from "node:path";
import process from "node:process";
import type { Command } from "commander";
import { causeOf } from "../../access/files.ts";
import { Member, requireSessions } from "../../embedded/journal/member.ts";
import { GroupClock, type MemberSettings, Presence } from "../../embedded/journal/presence.ts";
import { checkData } from "../../embedded/storage/file/check.ts";
import { databaseFileIn, IN_MEMORY } from "../../embedded/storage/file/data-folder.ts";
import { syncFile } from "../../embedded/storage/file/drive.ts";
import { leaveGroup } from "../../embedded/storage/file/lineage.ts";
import { messagesIn, OldData } from "../../embedded/storage/file/old-data.ts";
import { versionOf } from "../../embedded/storage/file/schema.ts";
import { Sqlite } from "../../embedded/storage/file/sqlite.ts";
import { readSettings } from "../../server/settings.ts";
import { VERSION } from "../../server/version.ts";
import { counted } from "../format.ts";
import { interruptible, stopSignal } from "../signals.ts";
import { messageOf, print, remark } from "../terminal.ts";
import { writeNewFile } from "../whole-file.ts";
import { makeDraftFolder, whileUnchanged } from "./drafts.ts";

export function defineRestore(command: Command): void {
  command
    .description(
      "Checks a backup and puts a copy of it into the data folder; - reads standard input. The server must be " +
        "stopped. The backup is not changed, and nothing is deleted. With STOMPGATE_POSTGRES_URL set, the backup " +
        "becomes the data of that group too, and all its servers must be stopped.",
    )
    .option("--data-dir <path>", "The data folder (STOMPGATE_DATA_DIR, or else ./stompgate-data)")
    .option("--replace", "If the folder holds messages, set them aside in a subfolder; replace a group's data")
    .action(restore);
}

async function restore(backup: string, flags: { readonly dataDir?: string; readonly replace?: true }): Promise<void> {
  const variables = Object.entries(process.env).filter(([name]) => /^STOMPGATE_(DATA_DIR|POSTGRES_|LEASE_)/.test(name));
  const settings = readSettings(Object.fromEntries(variables), flags);
  const { dataDir, postgresUrl } = settings;
  if (dataDir === IN_MEMORY) throw new Error(`the data folder is ${IN_MEMORY}; give a real one with --data-dir`);
  const folder = resolve(dataDir);
  if (backup !== "-") refuseUnfit(backup, folder);

  const old = new OldData(folder, flags.replace === true);
  // Listen before the drafts' folder exists, or an early signal would end the process and leave that folder behind.
  void stopSignal();
  const drafts = makeDraftFolder(folder);
  try {
    // Claim the folder before the long copy, so that a refusal comes at once.
    if (existsSync(databaseFileIn(folder))) await old.claim();
    const draft = databaseFileIn(drafts);
    const messages = await interruptible(prepare(backup, draft));
    await old.claim();
    if (postgresUrl)
      await interruptible(restoreGroup({ ...settings, postgresUrl, dataDir: drafts }, flags.replace === true));
    const setAside = old.replaceWith(draft);
    if (setAside) await print(`Set the old data aside in ${setAside}\n`);
    await print(`Restored ${counted(messages, "message")} to ${folder}${postgresUrl ? " and its group" : ""}\n`);
  } finally {
    old.release();
    rmSync(drafts, { recursive: true, force: true });
  }
  if (process.env.KUBEMQ_ADDRESS) await remark("While KUBEMQ_ADDRESS is set, a start does not use the data folder");
}

async function restoreGroup(settings: MemberSettings, mayReplace: boolean): Promise<void> {
  await requireSessions();
  await Sqlite.using(databaseFileIn(settings.dataDir), leaveGroup);
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const member = new Member(new Presence(settings, VERSION, new GroupClock(), log));
  await member.overrule(mayReplace).finally(() => member.close());
}

function refuseUnfit(backup: string, folder: string): void {
  let source: Stats;
  try {
    source = statSync(backup);
  } catch (cause) {
    throw new Error(`cannot restore ${backup}: ${causeOf(cause)}`, { cause });
  }
  const file = databaseFileIn(folder);
  if (existsSync(file) && realpathSync(file) === realpathSync(backup))
    throw new Error(`${backup} is this data folder's own database, which a start uses as it is`);
  if (source.isDirectory()) throw new Error(`cannot restore ${backup}: it is a folder, not a file`);
}

/** Makes `draft` one checked file, on disk, and says how many messages it holds. SQLite never opens the backup itself. */
async function prepare(backup: string, draft: string): Promise<number> {
  try {
    if (backup === "-") await writeNewFile(draft, process.stdin);
    else await whileUnchanged(backup, () => copy(backup, draft));
    const messages = await examine(draft);
    syncFile(draft);
    return messages;
  } catch (cause) {
    throw new Error(`cannot restore ${backup === "-" ? "standard input" : backup}: ${explain(cause)}`, { cause });
  }
}

/** The database of a server that was killed has its latest commits in a second file. */
async function copy(backup: string, draft: string): Promise<void> {
  await writeNewFile(draft, createReadStream(backup));
  if (existsSync(`${backup}-wal`)) await writeNewFile(`${draft}-wal`, createReadStream(`${backup}-wal`));
}

/** Checks the draft and counts its messages. The data is not upgraded, so the release that wrote it can still open it. */
async function examine(draft: string): Promise<number> {
  const { size } = statSync(draft);
  if (size === 0) throw new Error("it is empty");
  return Sqlite.using(draft, (sqlite) => {
    if (versionOf(sqlite) === 0) throw new Error("it is not a Stompgate database");
    // SQLite would read the missing end of a cut page as zeros, so we check that the file has only whole pages.
    if (size % sqlite.number("PRAGMA page_size") !== 0) throw new Error("malformed");
    checkData(sqlite);
    sqlite.exec("PRAGMA journal_mode = DELETE");
    return messagesIn(sqlite);
  });
}

function explain(error: unknown): string {
  const message = messageOf(error);
  if (/not a database/.test(message)) return "it is not a Stompgate database";
  if (/malformed|corrupt/.test(message)) return "it is damaged or cut short; stompgate repair saves what can be read";
  return causeOf(error);
}
