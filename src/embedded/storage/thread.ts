// SQLite's calls block, so they run in a worker thread, where a slow disk stalls nothing else. This file has both the
// main thread's proxy and the worker's entry point.
import process from "node:process";
import { isMainThread, type MessagePort, parentPort, Worker, workerData } from "node:worker_threads";
import { type Deferred, defer } from "../../broker/confirmation.ts";
import { Replica, type ReplicaCalls } from "../journal/replica.ts";
import { Database } from "./database.ts";
import { rewriteBackup } from "./file/backup/rewrite.ts";
import { databaseFileIn } from "./file/data-folder.ts";
import { drive } from "./file/drive.ts";
import { free } from "./free.ts";
import {
  type Batch,
  type CommitResult,
  type ProgressReport,
  type Storage,
  StorageLost,
  type StorageQueries,
} from "./storage.ts";

type ThreadRequest =
  | { readonly method: "open"; readonly folder: string; readonly isMember: boolean }
  | { readonly method: "replica"; readonly name: keyof ReplicaCalls; readonly details: unknown[] }
  | { readonly method: "commit"; readonly batch: Batch }
  | { readonly method: "ask"; readonly query: keyof StorageQueries; readonly details: unknown[] }
  | { readonly method: "recover"; readonly now: number }
  | { readonly method: "close" };

/** Replies come in the order of the calls. A message with `report` is a progress report, and answers no call. */
interface ThreadReply {
  readonly value?: unknown;
  readonly error?: string;
  /** The call may have taken effect, so the thread must be started again. */
  readonly isLost?: boolean;
  readonly report?: Parameters<ProgressReport>;
}

const THREAD_MARK = "stompgate storage";

export class StorageThread implements Storage {
  readonly name: string;
  onLost: (() => void) | undefined;
  /** Public so that tests can kill the thread. */
  worker!: Worker;
  readonly #folder: string;
  readonly #report: ProgressReport;
  readonly #isMember: boolean;
  readonly #waiting: Deferred<unknown>[] = [];
  readonly #closing = new AbortController();
  #lost: StorageLost | undefined;

  private constructor(folder: string, report: ProgressReport, isMember: boolean) {
    this.name = databaseFileIn(folder);
    this.#folder = folder;
    this.#report = report;
    this.#isMember = isMember;
  }

  /** The thread of a group's member takes only `replica` calls until it has been told to lead. */
  static async open(folder: string, report: ProgressReport = () => {}, isMember = false): Promise<StorageThread> {
    const thread = new StorageThread(folder, report, isMember);
    await thread.#start();
    return thread;
  }

  commit(batch: Batch): Promise<CommitResult> {
    return this.#call({ method: "commit", batch }, buffersOf(batch)) as Promise<CommitResult>;
  }

  async ask<K extends keyof StorageQueries>(
    query: K,
    ...details: Parameters<StorageQueries[K]>
  ): Promise<ReturnType<StorageQueries[K]>> {
    const answer = await this.#call({ method: "ask", query, details });
    // The pages have all been copied, so the backup's second half can start.
    if (query === "backUp" && answer) await rewriteBackup(details[0] as string, this.#closing.signal);
    return answer as ReturnType<StorageQueries[K]>;
  }

  replica<K extends keyof ReplicaCalls>(
    name: K,
    ...details: Parameters<ReplicaCalls[K]>
  ): Promise<ReturnType<ReplicaCalls[K]>> {
    return this.#call({ method: "replica", name, details }) as Promise<ReturnType<ReplicaCalls[K]>>;
  }

  /** Writes a checked copy of every row to `file`, between commits. */
  async snapshot(file: string): Promise<void> {
    while (!(await this.#call({ method: "ask", query: "backUp", details: [file] })));
    await rewriteBackup(file, this.#closing.signal, true);
  }

  async recover(now: number): Promise<void> {
    if (this.#lost) await this.#start();
    await this.#call({ method: "recover", now });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    try {
      if (!this.#lost) await this.#call({ method: "close" });
    } finally {
      await this.#stop();
    }
  }

  async #start(): Promise<void> {
    const worker = new Worker(new URL(drive.fullSync?.threadEntry ?? import.meta.url), { workerData: THREAD_MARK });
    const die = (error: Error): void => {
      if (worker !== this.worker || this.#lost) return;
      this.#die(error);
      this.onLost?.();
    };
    this.worker = worker;
    this.#lost = undefined;
    worker.on("message", ({ value, error, isLost, report }: ThreadReply) => {
      if (worker !== this.worker) return;
      if (report) this.#report(...report);
      else if (isLost) void this.#stop(new Error(error));
      else if (error === undefined) this.#waiting.shift()?.resolve(value);
      else this.#waiting.shift()?.reject(new Error(error));
    });
    worker.on("error", die).on("exit", () => die(new Error("the storage thread has stopped")));
    try {
      await this.#call({ method: "open", folder: this.#folder, isMember: this.#isMember });
    } catch (error) {
      await this.#stop();
      throw error;
    }
  }

  async #stop(reason = new Error("the storage is closed")): Promise<void> {
    const running = !this.#lost;
    this.#die(reason);
    // On some runtimes, `terminate` never resolves for a thread that has already exited.
    if (running) await this.worker.terminate();
  }

  #call(call: ThreadRequest, transfer: ArrayBuffer[] = []): Promise<unknown> {
    if (this.#lost) return Promise.reject(this.#lost);
    const reply = defer<unknown>();
    this.worker.postMessage(call, transfer);
    this.#waiting.push(reply);
    return reply.promise;
  }

  #die(error: Error): void {
    this.#lost ??= new StorageLost(error.message, { cause: error });
    for (const caller of this.#waiting.splice(0)) caller.reject(this.#lost);
  }
}

export function buffersOf({ puts, tasks }: Batch): ArrayBuffer[] {
  return [puts.records, ...tasks.flatMap((task) => (task.kind === "piece" ? [task.bytes] : []))];
}

function serve(port: MessagePort): void {
  // Node 22 would print that node:sqlite is experimental.
  process.removeAllListeners("warning");
  let database: Database;
  let replica: Replica | undefined;
  const close = (): Promise<void> => (replica ?? database).close();
  async function carryOut(call: ThreadRequest): Promise<void> {
    if (call.method === "commit") {
      const value = await database.commit(call.batch).finally(() => buffersOf(call.batch).forEach(free));
      port.postMessage(
        { value },
        value.pages.flatMap((page) => ("rows" in page && page.rows ? [page.rows.records] : [])),
      );
    } else if (call.method === "ask") {
      port.postMessage({ value: await database.ask(call.query, ...(call.details as [])) });
    } else if (call.method === "replica" && replica) {
      const value = (replica[call.name] as (...details: unknown[]) => unknown)(...call.details);
      database = replica.database as Database;
      port.postMessage({ value });
    } else {
      const progress: ProgressReport = (...report) => port.postMessage({ report });
      if (call.method === "open" && call.isMember) replica = await Replica.open(call.folder, progress);
      else if (call.method === "open") database = await Database.open(call.folder, progress);
      else if (call.method === "recover") await database.recover(call.now);
      else await close();
      port.postMessage({});
    }
  }
  async function report(error: Error): Promise<void> {
    const isLost = error instanceof StorageLost;
    // Close the database, so that the replacement thread can take its lock.
    if (isLost) await close().catch(() => {});
    port.postMessage({ error: error.message, isLost });
  }
  let previous = Promise.resolve();
  port.on("message", (call: ThreadRequest) => {
    previous = previous.then(() => carryOut(call)).catch(report);
  });
}

if (!isMainThread && workerData === THREAD_MARK && parentPort) serve(parentPort);
