import { ChannelRows } from "./channel-rows.ts";
import { databaseFileIn, explainFailure, IN_MEMORY, openDataFolder } from "./data-folder.ts";
import { DiskRoom } from "./disk-room.ts";
import { questionsAbout } from "./questions.ts";
import { Reader } from "./reads.ts";
import type { Sqlite } from "./sqlite.ts";
import type { Batch, Outcome, Page, Questions, Read, Sends, Storage } from "./storage.ts";
import { recoverClaims, runTask } from "./tasks.ts";
import { insertSends, settle, type Transaction } from "./writes.ts";

const NO_SENDS: Sends = { targets: [], fields: new ArrayBuffer(0), records: new ArrayBuffer(0) };

/** `Storage` on SQLite, in the calling thread. */
export class Database implements Storage {
  readonly name: string;
  readonly #sqlite: Sqlite;
  readonly #questions: Questions;
  #room: DiskRoom | undefined;
  #lastTimestamp = 0;

  private constructor(name: string, sqlite: Sqlite) {
    this.name = name;
    this.#sqlite = sqlite;
    this.#questions = questionsAbout(sqlite);
  }

  static async open(folder: string): Promise<Database> {
    const sqlite = await openDataFolder(folder);
    const database = new Database(databaseFileIn(folder), sqlite);
    try {
      database.#lastTimestamp =
        sqlite.first<{ stored_at: number }>("SELECT stored_at FROM stored ORDER BY id DESC LIMIT 1")?.stored_at ?? 0;
      if (folder !== IN_MEMORY) database.#room = new DiskRoom(folder, sqlite);
      database.#transact(0, recoverClaims);
      return database;
    } catch (cause) {
      sqlite.close();
      throw new Error(`cannot use ${database.name}: ${explainFailure(cause)}`, { cause });
    }
  }

  async commit(batch: Batch): Promise<Outcome> {
    const { sends, tasks, reads } = batch;
    const needsRoom = sends.targets.length > 0 || tasks.some(({ kind }) => kind === "probe");
    if (!needsRoom || !this.#room || this.#room.take(sends.records.byteLength)) return this.#commitAroundDamage(batch);
    const withoutSends = {
      ...batch,
      sends: NO_SENDS,
      reads: reads.map((read) => ("later" in read ? { ...read, later: 0 } : read)),
    };
    return { ...this.#commitAroundDamage(withoutSends), noRoom: true };
  }

  /** Damage to one channel must not stop the others. It spoils the transaction, so that is run again without the read. */
  #commitAroundDamage(batch: Batch): Outcome {
    const damaged = new Map<Read, string>();
    for (;;) {
      const known = damaged.size;
      try {
        return this.#attempt(batch, damaged);
      } catch (error) {
        if (damaged.size === known) throw error;
      }
    }
  }

  #attempt({ now, sends, settlements, tasks, reads }: Batch, damaged: Map<Read, string>): Outcome {
    return this.#transact(now, (transaction) => {
      const firstSequences = insertSends(transaction, sends);
      for (const settlement of settlements) settle(transaction, settlement);
      const taskOutcomes = tasks.map((task) => runTask(transaction, task));

      const firstSent = new Map<string, number | undefined>();
      sends.targets.forEach(({ pattern, channel }, index) => {
        // A task may have removed what was just sent, and then it has to be read back.
        if (pattern === "queues" && tasks.length === 0) firstSent.set(channel, firstSequences[index]);
      });
      const reader = new Reader(this.#sqlite, transaction.channels);
      const pages = reads.map((read): Page => {
        const failure = damaged.get(read);
        if (failure !== undefined) return { through: 0, lastSequence: 0, failure };
        try {
          return reader.read(read, firstSent.get(read.channel));
        } catch (error) {
          if (/corrupt|malformed/.test(String(error))) damaged.set(read, explainFailure(error));
          throw error;
        }
      });
      return {
        timestamp: transaction.timestamp,
        firstSequences,
        grown: [...transaction.grown],
        tasks: taskOutcomes,
        pages,
      };
    });
  }

  async ask<K extends keyof Questions>(
    question: K,
    ...details: Parameters<Questions[K]>
  ): Promise<ReturnType<Questions[K]>> {
    const answer = this.#questions[question] as (...details: unknown[]) => ReturnType<Questions[K]>;
    return answer(...details);
  }

  async close(): Promise<void> {
    try {
      // libsql really closes only once its statements are collected, so fold the log in and give up the lock by hand.
      this.#sqlite.exec("PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; SELECT 1 FROM sqlite_schema");
    } catch {
      // On a failing disk the log stays, and the next start recovers from it.
    }
    this.#sqlite.close();
  }

  #transact<T>(now: number, work: (transaction: Transaction) => T): T {
    const sqlite = this.#sqlite;
    const channels = new ChannelRows(sqlite);
    this.#lastTimestamp = Math.max(this.#lastTimestamp, Math.floor(now));
    return sqlite.transaction(() => {
      const result = work({ sqlite, channels, now, timestamp: this.#lastTimestamp, grown: new Set() });
      channels.save();
      return result;
    });
  }
}
