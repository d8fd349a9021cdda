// SQLite's calls block, so they run in their own thread and a slow disk stalls nothing else. This file is both ends.
import process from "node:process";
import { isMainThread, type MessagePort, parentPort, Worker, workerData } from "node:worker_threads";
import { type Deferred, defer } from "../../broker/confirmation.ts";
import { databaseFileIn } from "./data-folder.ts";
import { Database } from "./database.ts";
import type { Batch, Outcome, Questions, Storage } from "./storage.ts";

type Call =
  | { readonly method: "open"; readonly folder: string }
  | { readonly method: "commit"; readonly batch: Batch }
  | { readonly method: "ask"; readonly question: keyof Questions; readonly details: unknown[] }
  | { readonly method: "close" };

/** Replies come in the order of the calls. */
interface Reply {
  readonly value?: unknown;
  readonly error?: string;
}

const THREAD_MARK = "stompgate storage";

export class StorageThread implements Storage {
  readonly name: string;
  readonly #worker = new Worker(new URL(import.meta.url), { workerData: THREAD_MARK });
  readonly #waiting: Deferred<unknown>[] = [];
  #death: Error | undefined;

  private constructor(name: string) {
    this.name = name;
    this.#worker.on("message", ({ value, error }: Reply) => {
      const caller = this.#waiting.shift();
      if (error === undefined) caller?.resolve(value);
      else caller?.reject(new Error(error));
    });
    this.#worker.on("error", (error: Error) => this.#die(error));
    this.#worker.on("exit", () => this.#die(new Error("the storage thread has stopped")));
  }

  static async open(folder: string): Promise<StorageThread> {
    const thread = new StorageThread(databaseFileIn(folder));
    try {
      await thread.#call({ method: "open", folder });
      return thread;
    } catch (error) {
      await thread.#worker.terminate();
      throw error;
    }
  }

  commit(batch: Batch): Promise<Outcome> {
    return this.#call({ method: "commit", batch }, [batch.sends.records]) as Promise<Outcome>;
  }

  ask<K extends keyof Questions>(question: K, ...details: Parameters<Questions[K]>): Promise<ReturnType<Questions[K]>> {
    return this.#call({ method: "ask", question, details }) as Promise<ReturnType<Questions[K]>>;
  }

  async close(): Promise<void> {
    try {
      await this.#call({ method: "close" });
    } finally {
      await this.#worker.terminate();
    }
  }

  #call(call: Call, transfer: ArrayBuffer[] = []): Promise<unknown> {
    if (this.#death) return Promise.reject(this.#death);
    const reply = defer<unknown>();
    this.#worker.postMessage(call, transfer);
    this.#waiting.push(reply);
    return reply.promise;
  }

  #die(error: Error): void {
    this.#death ??= error;
    for (const caller of this.#waiting.splice(0)) caller.reject(error);
  }
}

/** This thread allocates too little else to make its collector run. Node 20 has no way to do this. */
function free(buffer: ArrayBuffer & { transfer?(length: number): unknown }): void {
  buffer.transfer?.(0);
}

function serve(port: MessagePort): void {
  // Node 22 would print that node:sqlite is experimental.
  process.removeAllListeners("warning");
  let database: Database;
  async function carryOut(call: Call): Promise<void> {
    if (call.method === "commit") {
      const value = await database.commit(call.batch).finally(() => free(call.batch.sends.records));
      port.postMessage(
        { value },
        value.pages.flatMap(({ rows }) => (rows ? [rows.records] : [])),
      );
    } else if (call.method === "ask") {
      port.postMessage({ value: await database.ask(call.question, ...(call.details as [])) });
    } else {
      if (call.method === "open") database = await Database.open(call.folder);
      else await database.close();
      port.postMessage({});
    }
  }
  let previous = Promise.resolve();
  port.on("message", (call: Call) => {
    previous = previous.then(() => carryOut(call)).catch((error: Error) => port.postMessage({ error: error.message }));
  });
}

if (!isMainThread && workerData === THREAD_MARK && parentPort) serve(parentPort);
