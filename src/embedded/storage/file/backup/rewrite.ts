// The second half of a backup. A copy of the file's pages also holds deleted data (in free pages and between rows) and
// any damage. So the copy's live rows are written to a new file, which is then checked. That takes seconds of blocking
// calls, so it runs in a worker thread. This file has both the caller's side and the worker's entry point.
import { once } from "node:events";
import { mkdtemp, open, rename, rm } from "node:fs/promises";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { Database } from "../../database.ts";
import { PLACED_RECORDS } from "../../queue/pending.ts";
import { checkData } from "../check.ts";
import { databaseFileIn } from "../data-folder.ts";
import { leaveGroup } from "../lineage.ts";
import { Sqlite } from "../sqlite.ts";

const SYNC_EVERY_MS = 10;

/** Deletes the records that no entry refers to, written or pending, such as those set aside as unreadable. */
const DELETE_UNPLACED = `DELETE FROM records WHERE id NOT IN (${PLACED_RECORDS});
  UPDATE damaged SET record = NULL WHERE record > 0;
  DELETE FROM large_records WHERE owner > 0 AND owner NOT IN (SELECT id FROM records);
  DELETE FROM pieces WHERE large NOT IN (SELECT id FROM large_records)`;

interface RewriteJob {
  /** A folder with the copy of the pages in it. */
  readonly rewriteFolder: string;
  readonly target: string;
  /** A group's snapshot keeps every row, since the journal's later patchsets build on them. */
  readonly isSnapshot: boolean;
}

/** Replaces the page copy at `file` with a checked database of its live rows. A failure deletes both. */
export async function rewriteBackup(file: string, signal: AbortSignal, isSnapshot = false): Promise<void> {
  const folder = await mkdtemp(`${file}-`);
  try {
    await rename(file, databaseFileIn(folder));
    await runThread({ rewriteFolder: folder, target: file, isSnapshot }, signal);
  } catch (error) {
    await rm(file, { force: true });
    throw error;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

async function runThread(job: RewriteJob, signal: AbortSignal): Promise<void> {
  const target = await open(job.target, "wx", 0o600);
  let worker: Worker | undefined;
  try {
    worker = new Worker(new URL(import.meta.url), { workerData: job });
    const answer = once(worker, "message", { signal });
    // Sync as the file grows, or the OS would flush it all at once and a commit's sync would wait behind it.
    while (!(await Promise.race([answer, sleep(SYNC_EVERY_MS)]))) await target.datasync();
    const [failure] = await answer;
    if (failure) throw new Error(failure);
  } finally {
    // Not awaited: the worker can end only between SQLite's calls, and a stopping server must not wait for that.
    void worker?.terminate();
    await target.close();
  }
}

async function rewrite({ rewriteFolder, target, isSnapshot }: RewriteJob): Promise<void> {
  if (!isSnapshot) {
    await Sqlite.using(databaseFileIn(rewriteFolder), leaveGroup);
    // Recovery sweeps removed queues and drops large messages that were never confirmed, as it does at a start.
    const database = await Database.open(rewriteFolder);
    await database.recover(Date.now()).finally(() => database.close());
  }
  await Sqlite.using(databaseFileIn(rewriteFolder), (pages) => {
    pages.exec("PRAGMA synchronous = OFF");
    if (!isSnapshot) pages.exec(DELETE_UNPLACED);
    pages.run("VACUUM INTO ?", target);
  });
  await Sqlite.using(target, checkData);
}

if (!isMainThread && workerData?.rewriteFolder) {
  // Node 22 would print that node:sqlite is experimental.
  process.removeAllListeners("warning");
  rewrite(workerData).then(
    () => parentPort?.postMessage(""),
    // Pass on SQLite's own message: the wrapping error names a temporary file that means nothing to the operator.
    (error: Error) => parentPort?.postMessage(((error.cause as Error | undefined) ?? error).message),
  );
}
