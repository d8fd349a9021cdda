import { type FileHandle, open, readFile, realpath, rename, rm, stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { causeOf, decodeText } from "../../access/files.ts";
import { hashPassword } from "../../access/passwords/hash.ts";
import { loginProblem, parseUsers, withUser } from "../../access/passwords/users-file.ts";
import { print } from "../terminal.ts";
import { readPassword } from "./read-password.ts";

const LOCK_TRIES = 100;
const LOCK_RETRY_MS = 20;

export function defineAddUser(command: Command): void {
  command
    .description(
      "Adds a login to the users file, or changes its password. The password is asked for at a terminal and read " +
        "from standard input otherwise. Send a running server SIGHUP afterwards.",
    )
    .option("--users-file <path>", "The file, made if it is missing (STOMPGATE_USERS_FILE)")
    // A second argument is most likely the password, so it gets an answer of its own.
    .allowExcessArguments()
    .action(addUser);
}

async function addUser(given: string, flags: { readonly usersFile?: string }, { args }: Command): Promise<void> {
  if (args.length > 1)
    throw new Error("add-user takes one login, and reads the password from a prompt or standard input");
  const login = given.normalize();
  const problem = loginProblem(login);
  if (problem) throw new Error(problem);
  const path = flags.usersFile || process.env.STOMPGATE_USERS_FILE;
  if (!path) throw new Error("add-user needs --users-file or STOMPGATE_USERS_FILE");

  const hash = await hashPassword(await readPassword(login));
  let existed = false;
  await rewrite(path, (text) => {
    existed = parseUsers(text).has(login);
    return withUser(text, login, hash);
  }).catch((error: unknown) => {
    throw new Error(`${path}: ${causeOf(error)}`, { cause: error });
  });
  await print(existed ? `Changed the password of ${login} in ${path}\n` : `Added ${login} to ${path}\n`);
}

/** Readers see the old file or the new one. The draft doubles as a lock, so that two runs cannot lose a login. */
async function rewrite(path: string, change: (text: string) => string): Promise<void> {
  const target = (await realpath(path).catch(ignoreMissing)) ?? path;
  const draftPath = `${target}.lock`;
  const draft = await createWhenFree(draftPath);
  try {
    const before = await stat(target).catch(ignoreMissing);
    await draft.writeFile(change(before ? decodeText(await readFile(target)) : ""));
    // Under sudo, the server's own account must still be able to read the file.
    if (before && process.getuid?.() === 0) await draft.chown(before.uid, before.gid);
    await draft.sync();
    await rename(draftPath, target);
  } catch (error) {
    await rm(draftPath, { force: true });
    throw error;
  } finally {
    await draft.close();
  }
}

async function createWhenFree(path: string): Promise<FileHandle> {
  for (let tries = 0; tries < LOCK_TRIES; tries++) {
    try {
      return await open(path, "wx", 0o600);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
      await sleep(LOCK_RETRY_MS);
    }
  }
  throw new Error(`another add-user is changing it; if none is running, delete ${path}`);
}

function ignoreMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}
