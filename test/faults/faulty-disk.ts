import { setTimeout as sleep } from "node:timers/promises";
import { Database } from "../../src/embedded/storage/database.ts";
import { type Batch, type Storage, StorageLost } from "../../src/embedded/storage/storage.ts";

export const FULL = "database or disk is full";
export const SYNC_FAILED = "disk I/O error";

/** The real database, behind a disk that can be slow, stop, or fail. */
export class FaultyDisk implements Storage {
  readonly name: string;
  readonly ask: Storage["ask"];
  onLost?: () => void;
  delayMs = 0;
  /** SQLite's message, with which every commit now fails. */
  failure: string | undefined;
  /** Changes what is written, behind the broker's back. */
  tamper = (batch: Batch) => batch;
  commits = 0;
  commitsOfMessages = 0;
  bytesRead = 0;
  refusals = 0;
  holding = false;
  readonly #database: Database;
  #release: (() => void) | undefined;
  #closed: boolean;
  #lost: "for now" | "for good" | undefined;

  /** With `shared`, closing leaves the database open for the next one. */
  constructor(database: Database, shared = false) {
    this.#closed = shared;
    this.name = database.name;
    this.ask = database.ask.bind(database);
    this.#database = database;
  }

  static async open(folder = ":memory:") {
    return new FaultyDisk(await Database.open(folder));
  }

  async commit(batch: Batch) {
    if (this.delayMs > 0) await sleep(this.delayMs);
    if (this.#lost) throw new StorageLost("the storage thread has stopped");
    if (this.failure) {
      this.refusals++;
      throw new Error(this.failure);
    }
    const outcome = await this.#database.commit(this.tamper(batch));
    this.commits++;
    if (batch.puts.targets.length > 0) this.commitsOfMessages++;
    for (const page of outcome.pages) if ("rows" in page) this.bytesRead += page.rows?.records.byteLength ?? 0;
    if (this.holding) await new Promise<void>((resolve) => (this.#release = resolve));
    if (this.#lost) throw new StorageLost("the storage thread has stopped");
    return outcome;
  }

  async recover(now: number) {
    if (this.#lost === "for good") throw new Error(SYNC_FAILED);
    this.#lost = undefined;
    await this.#database.recover(now);
  }

  /** As if its thread had died. A commit that is being held is on disk, and its caller never learns that. */
  lose(forGood = false) {
    this.#lost = forGood ? "for good" : "for now";
    this.heal();
    this.onLost?.();
  }

  /** While `holding`, a commit is on disk but the broker is not told until this is called. */
  release() {
    this.#release?.();
  }

  heal() {
    this.failure = undefined;
    this.holding = false;
    this.delayMs = 0;
    this.release();
  }

  /** Nothing more reaches the disk, so calling this under a running server is a crash. */
  async close() {
    this.heal();
    this.failure = SYNC_FAILED;
    if (!this.#closed) await this.#database.close();
    this.#closed = true;
  }
}
