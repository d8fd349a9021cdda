import { QueueRules } from "../../broker/queues/rules.ts";
import { overflowOf } from "../../broker/queues/settings.ts";
import { isEmpty, lengthOf } from "./channel-rows.ts";
import { DamageControl, isDamage, type SkippedStep, type Suspect, type Unreadable } from "./damage/control.ts";
import { replaceBlockedTables } from "./damage/last-page.ts";
import { setAside, unreadableFinder } from "./damage/set-aside.ts";
import { DataFile } from "./file/data-file.ts";
import { databaseFileIn, explainFailure, IN_MEMORY, openDataFolder } from "./file/data-folder.ts";
import { DiskReserve } from "./file/disk-reserve.ts";
import type { Sqlite } from "./file/sqlite.ts";
import { hostBytesIn } from "./host-bytes.ts";
import { queriesOn } from "./management/queries.ts";
import { PutWriter } from "./puts.ts";
import { claimFollowers, claimReady, type Followers, recoverClaims } from "./queue/claims.ts";
import { recoverDeclarations } from "./queue/declarations.ts";
import { DedupIds } from "./queue/dedup-ids.ts";
import { unblockGroups } from "./queue/entries.ts";
import { trimDeadLetters, trimGivenBack } from "./queue/overflow.ts";
import { PendingEntries } from "./queue/pending.ts";
import { recoverRemovals } from "./queue/removals.ts";
import { SCAN_WORK, SelectorScans } from "./queue/selector-scans.ts";
import { MessageReader } from "./reads.ts";
import { applySettlement } from "./settle.ts";
import {
  type Batch,
  type Claim,
  type CommitResult,
  needsRoom,
  type ProgressReport,
  type Read,
  type ReadResult,
  type Storage,
  type StorageQueries,
} from "./storage.ts";
import { lastTimestampIn, nextTimestamp } from "./store/dates.ts";
import { readStore } from "./store/reads.ts";
import { runTask } from "./tasks.ts";
import { type StorageCaches, StorageTransaction } from "./transaction.ts";

/** Runs a transaction that a group's journal takes before it commits here. */
export type JournaledTransaction = <T>(work: () => T) => Promise<T>;

/** `Storage` on SQLite, in the calling thread. */
export class Database implements Storage {
  readonly name: string;
  readonly #sqlite: Sqlite;
  readonly #queries: StorageQueries;
  /** Storage never checks the delivery limit, so any default will do. */
  readonly #rules = new QueueRules(Number.POSITIVE_INFINITY);
  /** Absent when the database is in memory. */
  readonly #file: DataFile | undefined;
  readonly #findUnreadable: (suspect: Suspect) => Unreadable[];
  readonly #journaled: JournaledTransaction | undefined;
  readonly #diskReserve: DiskReserve | undefined;
  #caches: StorageCaches;
  #lastTimestamp: number;
  #commits = 0;

  /** `sqlite` is the folder's open database, at the current version. */
  constructor(folder: string, sqlite: Sqlite, journaled?: JournaledTransaction) {
    this.name = databaseFileIn(folder);
    this.#sqlite = sqlite;
    this.#journaled = journaled;
    this.#lastTimestamp = lastTimestampIn(sqlite);
    this.#diskReserve = folder === IN_MEMORY ? undefined : new DiskReserve(folder, sqlite);
    this.#findUnreadable = unreadableFinder(sqlite);
    this.#caches = freshCaches(sqlite);
    this.#file = folder === IN_MEMORY ? undefined : new DataFile(this.name, sqlite);
    this.#queries = queriesOn(
      sqlite,
      this.#file,
      () => this.#lastTimestamp,
      () => this.#caches.pending,
    );
  }

  static async open(folder: string, report: ProgressReport = () => {}): Promise<Database> {
    const sqlite = await openDataFolder(folder, report);
    try {
      replaceBlockedTables(sqlite);
      return new Database(folder, sqlite);
    } catch (cause) {
      sqlite.close();
      throw new Error(`cannot use ${databaseFileIn(folder)}: ${explainFailure(cause)}`, { cause });
    }
  }

  async commit(batch: Batch): Promise<CommitResult> {
    const { rules, hosts, puts, tasks } = batch;
    if (rules) {
      this.#rules.use(rules, hosts);
      this.#caches.hostBytes.clear();
    }
    const takesRoom =
      puts.targets.some(({ channel }) => needsRoom(channel)) ||
      tasks.some(({ kind }) => kind === "probe" || kind === "piece");
    const pieceBytes = tasks.reduce((total, task) => total + (task.kind === "piece" ? task.bytes.byteLength : 0), 0);
    const noRoom = takesRoom && this.#diskReserve?.take(puts.records.byteLength + pieceBytes) === false;
    // Hashed, because with a plain counter a client that keeps step with the commits would always get the same turn.
    const turn = Math.imul(this.#commits++, 0x9e3779b1) >>> 16;
    const damage = new DamageControl(this.#findUnreadable);
    for (const task of tasks) if (task.kind === "set aside") damage.search(task);
    if (this.#journaled && damage.unreadable.size > 0) throw new Error("corrupt: a message cannot be read");
    for (;;) {
      try {
        const outcome = await this.#transact(
          batch,
          (transaction) => carryOut(transaction, batch, noRoom, turn),
          damage,
        );
        return { ...outcome, dueAt: Math.min(outcome.dueAt, this.#shrinkAfter(batch)) };
      } catch (error) {
        // In a group, damage is not worked around: the standbys would copy the loss, and they have the data whole.
        if (this.#journaled) throw error;
        if (damage.mayTryAgain()) continue;
        if (!isDamage(error) || !replaceBlockedTables(this.#sqlite)) throw error;
        damage.findings.add("corrupt: the newest page of messages cannot be read");
      }
    }
  }

  async recover(now: number): Promise<void> {
    this.#caches = freshCaches(this.#sqlite);
    const moment = { now, date: this.#lastTimestamp };
    await this.#transact(moment, (transaction) => {
      recoverClaims(transaction);
      recoverDeclarations(transaction);
    });
    for (let more = true; more; ) {
      more = await this.#transact(moment, (transaction) => {
        const found = recoverRemovals(transaction);
        unblockGroups(transaction);
        return found;
      });
    }
  }

  async ask<K extends keyof StorageQueries>(
    query: K,
    ...details: Parameters<StorageQueries[K]>
  ): Promise<ReturnType<StorageQueries[K]>> {
    const answer = this.#queries[query] as (...details: unknown[]) => ReturnType<StorageQueries[K]>;
    return answer(...details);
  }

  async close(): Promise<void> {
    if (this.#file) this.#file.close(() => this.#closeSqlite());
    else this.#closeSqlite();
  }

  #shrinkAfter({ now, settlements, units, tasks }: Batch): number {
    if (!this.#file || settlements.length + units.length + tasks.length === 0) return Number.POSITIVE_INFINITY;
    return this.#file.shrink(
      now,
      tasks.some(({ kind }) => kind === "maintain"),
    );
  }

  #closeSqlite(): void {
    try {
      // libsql closes the file only when its statements are garbage-collected, so checkpoint and unlock by hand.
      this.#sqlite.exec("PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; SELECT 1 FROM sqlite_schema");
    } catch {
      // On a failing disk the WAL stays, and the next start recovers from it.
    }
    this.#sqlite.close();
  }

  async #transact<T>(
    moment: Pick<Batch, "now" | "date">,
    work: (transaction: StorageTransaction) => T,
    damage = new DamageControl(this.#findUnreadable),
  ): Promise<T> {
    const { now } = moment;
    const run = this.#journaled ?? this.#sqlite.transaction.bind(this.#sqlite);
    try {
      const [result, timestamp] = await run(() => {
        const timestamp = nextTimestamp(this.#sqlite, this.#lastTimestamp, moment);
        const transaction = new StorageTransaction(this.#sqlite, this.#rules, this.#caches, damage, now, timestamp);
        const result = work(transaction);
        transaction.channels.save(now);
        // An emptied queue's sequences may restart at 1, which would make the positions of its selector scans wrong.
        for (const row of transaction.channels.touched)
          if (row.pattern === "queues" && isEmpty(row)) transaction.scans.forget(row.name);
        return [result, timestamp] as const;
      });
      this.#lastTimestamp = timestamp;
      return result;
    } catch (error) {
      this.#caches = freshCaches(this.#sqlite);
      throw error;
    }
  }
}

function freshCaches(sqlite: Sqlite): StorageCaches {
  return {
    dedupIds: new DedupIds(sqlite),
    pending: new PendingEntries(sqlite),
    scans: new SelectorScans(sqlite),
    hostBytes: new Map(),
  };
}

/** `turn` picks the read that goes first. The reads share one byte budget, so a fixed order could starve the last. */
function carryOut(transaction: StorageTransaction, batch: Batch, noRoom: boolean, turn: number): CommitResult {
  for (const each of batch.reads)
    if (each.kind === "claim")
      transaction.wanted.set(each.channel, Math.max(...each.lanes.map(({ maxCount }) => maxCount)));
  const named = [...batch.settlements, ...batch.puts.targets, ...batch.reads];
  const names = named.flatMap((each) => ("channel" in each ? each.channel : []));
  transaction.damage.guard(carryOut, () => transaction.channels.load("queues", names));
  setAside(transaction);
  for (const settlement of batch.settlements) applySettlement(transaction, settlement);
  trimGivenBack(transaction);
  const puts = new PutWriter(transaction, batch.puts);
  puts.apply(batch.units, noRoom);
  trimGivenBack(transaction);
  const tasks = batch.tasks.map((task) => runTask(transaction, task, puts, noRoom));
  trimDeadLetters(transaction);
  // Again, for unreadable entries that were still claimed, or in another queue, at the first call.
  setAside(transaction);
  const pages = read(transaction, batch.reads, puts, turn);

  const { channels, rules, timestamp, grown, expired, deadLettered, overflowed, dueAt } = transaction;
  const limited = channels.touched.filter(
    ({ pattern, name }) => pattern === "queues" && overflowOf(rules.of(name)) === "refuse",
  );
  const hostBytes = [...hostBytesIn(transaction)];
  for (const [host, bytes] of hostBytes) transaction.hostBytes.set(host, bytes);
  return {
    noRoom,
    hostBytes,
    refused: puts.refused,
    timestamp,
    sequences: puts.sequences.buffer,
    firstRecord: puts.firstRecord,
    grown: [...grown],
    arrived: puts.channels.flatMap((queue, index) => (transaction.arrived.has(queue) ? index : [])),
    lengths: limited.map((queue) => [queue.name, lengthOf(queue)]),
    expired: [...expired],
    deadLettered,
    overflowed,
    dueAt,
    damage: [...transaction.damage.findings],
    tasks,
    pages,
  };
}

function read(transaction: StorageTransaction, reads: readonly Read[], puts: PutWriter, turn: number): ReadResult[] {
  const reader = new MessageReader(transaction.sqlite);
  function unlessDamaged<T>(each: Read, work: () => T): T | SkippedStep {
    const [pattern, after] = [
      each.kind === "claim" ? "queues" : "store",
      each.kind === "page" ? each.after : 0,
    ] as const;
    return transaction.damage.guard(each, work, { pattern, channel: each.channel, after });
  }
  // Followers may all be handed back undelivered, so they get their own byte budget and cannot starve other reads.
  const followerReader = new MessageReader(transaction.sqlite);
  const followers = reads.map(
    (each) => each.kind === "claim" && unlessDamaged(each, () => claimFollowers(transaction, each, followerReader)),
  );
  unblockGroups(transaction);
  const pages: ReadResult[] = [];
  const scanWork = SCAN_WORK / reads.filter((each) => each.kind === "claim" && each.selector !== undefined).length;
  const rankAt = (index: number): number => (reads[index] as Partial<Claim>).rank ?? 0;
  const order = reads.map((_, step) => (turn + reads.length - step) % reads.length);
  reader.readsLeft = reads.length;
  for (const index of order.sort((a, b) => rankAt(b) - rankAt(a))) {
    const each = reads[index] as Read;
    pages[index] = unlessDamaged(each, () =>
      each.kind === "claim"
        ? claimReady(transaction, each, reader, followers[index] as Followers, scanWork)
        : readStore(transaction, each, reader, puts),
    );
    reader.readsLeft--;
  }
  return pages;
}
