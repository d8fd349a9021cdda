// Group commit. One batch is in flight to the disk at a time and all new work gathers in the next, so a slower disk
// only makes batches larger. When a commit fails, its new messages are refused, each with the rest of its unit.
// Settlements outside a unit (ACKs, say) are tried again, since dropping them would leave entries claimed that nobody
// holds.

import { setImmediate } from "node:timers";
import { hostOf, localNameOf } from "../../broker/channel.ts";
import { defer } from "../../broker/confirmation.ts";
import { BrokerError } from "../../broker/errors.ts";
import type { QueueRule } from "../../broker/queues/rules.ts";
import type { QueueLength } from "../../broker/queues/settings.ts";
import type { EmbeddedBroker } from "../embedded-broker.ts";
import {
  type Batch,
  type CommitResult,
  needsRoom,
  PIECE_BYTES,
  RecordSharing,
  StorageLost,
  type StorageTask,
  type TaskResult,
  type UnitRefusal,
} from "../storage/storage.ts";
import { type BatchReader, type NewPut, OpenBatch, type OpenUnit, type Put, refuseUnit } from "./batch.ts";
import { LargeMessageQueue } from "./large-messages.ts";
import { Settlements } from "./settlements.ts";
import { Supervisor } from "./supervisor.ts";

/** The cap on a batch's messages, because a batch is copied whole on its way to the disk while consumers wait. */
const MAX_BATCH_BYTES = 16 * 1024 * 1024;
/** A body of this size or more may have to wait in the queue of large messages: see `#queuesAsLarge`. */
const BULKY_BYTES = 256 * 1024;
/** How many of the readers that called `readInTurn` join one batch. */
const READERS_PER_BATCH = 64;

const theQueue = (channel: string): string => `The queue ${JSON.stringify(localNameOf(channel))}`;
const ONCE_ROOM = "Send again once consumers have made room.";
const REFUSALS: Readonly<Record<Exclude<UnitRefusal[1], "no room">, (channel: string) => string>> = {
  "queue full": (channel) =>
    `${theQueue(channel)} is at its maxLength or maxBytes (STOMPGATE_QUEUES_FILE or STOMPGATE_DEFINITIONS_FILE). ${ONCE_ROOM}`,
  limit: (channel) =>
    `The virtual host ${JSON.stringify(hostOf(channel))} holds all the bytes that it may (STOMPGATE_VHOST_MAX_BYTES or max-bytes). ${ONCE_ROOM}`,
  removed: (channel) => `${theQueue(channel)} no longer has that message, or a consumer holds it.`,
};

const DAMAGED = "This channel's stored messages are damaged. The server's log has the details.";

const probing = (): StorageTask => ({ kind: "probe" });

export class Committer {
  readonly supervisor: Supervisor;
  readonly #broker: EmbeddedBroker;
  /** The batches that have yet to leave. There are several only if one filled up, or large messages were admitted. */
  readonly #waiting: OpenBatch[] = [];
  readonly #largeMessages = new LargeMessageQueue(this);
  readonly #readersInLine = new Set<BatchReader>();
  #inFlight: OpenBatch | undefined;
  #running: Promise<void> | undefined;
  /** The settlements and readers of a failed commit, which the next batch takes over. */
  #leftOver: Pick<OpenBatch, "settlements" | "readers"> | undefined;
  #storedRules: readonly QueueRule[] | undefined;
  #closed = false;

  constructor(broker: EmbeddedBroker) {
    const { storage, clock, options } = broker;
    const probe = (): void => void (this.#closed || this.run(probing));
    this.#broker = broker;
    this.supervisor = new Supervisor(storage, clock, options.log, probe);
    storage.onLost = probe;
  }

  /** The memory held by messages that wait for a commit, or are in the commit in flight. */
  get unwrittenBytes(): number {
    let bytes = this.#inFlight?.bytes ?? 0;
    for (const batch of this.#waiting) bytes += batch.bytes;
    for (const batch of this.#largeMessages.batches) bytes += batch.bytes;
    return bytes;
  }

  /** The next batch's settlements, outside any unit. */
  get settlements(): Settlements {
    return this.#next().settlements;
  }

  /** The count and bytes of one queue's messages that are not committed yet. */
  unwritten(channel: string): QueueLength {
    const length = { count: 0, bytes: 0 };
    for (const batch of [this.#inFlight, ...this.#waiting, ...this.#largeMessages.batches]) {
      const target = batch?.find("queues", channel);
      length.count += target?.puts.length ?? 0;
      length.bytes += target?.bodyBytes ?? 0;
    }
    return length;
  }

  /** Whether the queue has messages that have yet to leave for the disk, not counting dropped ones. */
  hasUnwritten(channel: string): boolean {
    return this.#waitingPuts(channel).some(({ dropped }) => !dropped);
  }

  /** For a removed queue: its messages that have yet to leave for the disk will be confirmed, but not stored. */
  dropUnwritten(channel: string): void {
    for (const put of this.#waitingPuts(channel)) put.dropped = true;
  }

  #waitingPuts(channel: string): Put[] {
    return [...this.#waiting, ...this.#largeMessages.batches].flatMap(
      (batch) => batch.find("queues", channel)?.puts ?? [],
    );
  }

  /**
   * Adds messages to a batch. With `unit`, the messages and the unit's settlements are applied whole or not at all.
   * `isQueuedAsLarge` is true if they wait in the queue of large messages, where work on other channels overtakes them.
   */
  put(puts: readonly NewPut[], unit?: Settlements): { confirmation: Promise<void>; isQueuedAsLarge: boolean } {
    const isQueuedAsLarge = puts.some((put) => this.#queuesAsLarge(put));
    const batch = isQueuedAsLarge ? this.#largeBatchFor(puts) : this.#withRoom();
    const first = batch.puts.length;
    for (const put of puts) batch.add(put);
    if (unit) batch.units.push({ first, end: batch.puts.length, settlements: unit });
    return { confirmation: (unit?.confirmed ?? batch.stored).promise, isQueuedAsLarge };
  }

  /**
   * A bulky message joins the queue of large messages, unless that queue is empty and the message fits in the next
   * commit within `PIECE_BYTES`. A small message joins only to stay behind an earlier message of its own channel.
   */
  #queuesAsLarge({ pattern, message: { channel, body } }: NewPut): boolean {
    const largeMessages = this.#largeMessages;
    if (body.length < BULKY_BYTES)
      return largeMessages.batches.length > 0 && largeMessages.lastFor(pattern, channel) >= 0;
    return (
      largeMessages.batches.length > 0 ||
      this.#waiting.length > 1 ||
      (this.#waiting[0]?.bytes ?? 0) + body.length > PIECE_BYTES
    );
  }

  /** Runs a task in the next commit. `make` is called as the batch leaves for the disk. */
  run(make: () => StorageTask): Promise<TaskResult> {
    const outcome = defer<TaskResult>();
    this.#next().tasks.push({ make, outcome });
    return outcome.promise;
  }

  /** Like `run`, but in the last waiting batch. `make` is told how many of that batch's puts came before this call. */
  runAfterPuts(make: (puts: number) => StorageTask): Promise<TaskResult> {
    const outcome = defer<TaskResult>();
    const last = this.#waiting.at(-1) ?? this.#begin();
    const puts = last.puts.length;
    last.tasks.push({ make: () => make(puts), outcome });
    return outcome.promise;
  }

  read(reader: BatchReader): void {
    if (!this.#closed) this.#next().readers.add(reader);
  }

  /** Like `read`, for a reader that can wait. Each batch takes only a few of these, so a crowd cannot slow a commit. */
  readInTurn(reader: BatchReader): void {
    if (this.#closed) return;
    this.#readersInLine.add(reader);
    this.#next();
  }

  /** Like `read`, but in the last waiting batch. Returns how many of that batch's puts came before this call. */
  readAfterPuts(reader: BatchReader): number {
    const last = this.#waiting.at(-1) ?? this.#begin();
    last.readers.add(reader);
    return last.puts.length;
  }

  /** Puts a batch of large messages in line for the disk. Settles when the batch's commit is over. */
  admit(batch: OpenBatch): Promise<void> {
    return this.#begin(batch).settlements.confirmed.promise;
  }

  /** Commits the waiting work, with no further retry if that fails, and closes the storage. */
  async close(): Promise<void> {
    if (this.#leftOver) this.#next();
    this.#closed = true;
    this.supervisor.stop();
    while (this.#running ?? this.#largeMessages.running) await (this.#running ?? this.#largeMessages.running);
    await this.#broker.storage.close();
  }

  #next(): OpenBatch {
    return this.#waiting[0] ?? this.#begin();
  }

  #withRoom(): OpenBatch {
    const last = this.#waiting[this.#waiting.length - 1];
    return last && last.bytes < MAX_BATCH_BYTES ? last : this.#begin();
  }

  #largeBatchFor(puts: readonly NewPut[]): OpenBatch {
    const largeMessages = this.#largeMessages;
    let [bytes, last] = [0, -1];
    for (const { pattern, message, sharing } of puts) {
      if (sharing !== RecordSharing.again) bytes += message.body.length;
      last = Math.max(last, largeMessages.lastFor(pattern, message.channel));
    }
    return bytes < BULKY_BYTES ? (largeMessages.batches[last] as OpenBatch) : largeMessages.withRoomFor(bytes);
  }

  #begin(batch = new OpenBatch()): OpenBatch {
    this.#waiting.push(batch);
    this.#running ??= this.#commitAll();
    return batch;
  }

  async #commitAll(): Promise<void> {
    for (let batch = this.#waiting[0]; batch; batch = this.#waiting[0]) {
      // Every socket that is ready in this turn of the event loop adds to the batch first.
      await new Promise((resolve) => setImmediate(resolve));
      try {
        await this.#commit(batch);
      } catch (cause) {
        await this.#startOver(batch, cause);
      }
    }
    this.#running = undefined;
  }

  async #commit(batch: OpenBatch): Promise<void> {
    const { storage, clock, options } = this.#broker;
    const { work, readers } = this.#seal(batch);
    const { settlements, puts, units, tasks, reads } = work;
    if (settlements.length + puts.targets.length + units.length + tasks.length + reads.length === 0) {
      this.#inFlight = undefined;
      batch.settlements.confirmed.resolve();
      return;
    }
    const startedAt = clock.elapsed();
    let outcome: CommitResult;
    try {
      outcome = await storage.commit(work);
    } catch (error) {
      if (error instanceof StorageLost) throw error;
      this.#failed(batch, error);
      return;
    }
    options.onCommit((clock.elapsed() - startedAt) / 1000);
    this.#storedRules = work.rules ?? this.#storedRules;
    batch.number(outcome);
    // The await lets senders write their receipts before the readers deliver, so a SEND's RECEIPT precedes its MESSAGE.
    const applied = this.#confirm(batch, outcome);
    await batch.settlements.confirmed.promise;
    this.#inFlight = undefined;
    for (const finding of outcome.damage) this.supervisor.noteDamage(finding);
    this.#broker.committed(batch.targets, outcome);
    for (const { settlements } of [batch, ...applied]) settlements.report(true);
    outcome.tasks.forEach((taskOutcome, index) => void batch.tasks[index]?.outcome.resolve(taskOutcome));
    outcome.pages.forEach((page, index) => {
      if ("failure" in page) readers[index]?.fail(new BrokerError("unavailable", DAMAGED));
      else readers[index]?.take(page, outcome.timestamp);
    });
  }

  /** Turns the batch into plain data. Tasks and readers are asked first, because they may still add settlements. */
  #seal(batch: OpenBatch): { work: Batch; readers: BatchReader[] } {
    const { queues, clock, queueRules } = this.#broker;
    if (this.#leftOver) {
      batch.settlements.inherit(this.#leftOver.settlements);
      for (const reader of this.#leftOver.readers) batch.readers.add(reader);
      this.#leftOver = undefined;
    }
    for (const target of batch.targets) {
      if (target.pattern !== "queues") continue;
      for (const queue of queues.of(target.channel)) if (queue.watchesPuts) batch.readers.add(queue);
      // Claiming in the commit that writes a message saves a commit.
      target.wantedBy = queues.wanting(target);
      for (const queue of target.wantedBy) if (!queue.watchesPuts) this.#readersInLine.add(queue);
    }
    for (const reader of [...this.#readersInLine].slice(0, READERS_PER_BATCH)) {
      this.#readersInLine.delete(reader);
      batch.readers.add(reader);
    }
    for (const together of new Set(Array.from(batch.readers, ({ readsWith }) => readsWith)))
      for (const reader of together ?? []) batch.readers.add(reader);
    for (const { settlements } of batch.units) settlements.beforeLeaving?.();
    const tasks = batch.tasks.map(({ make }) => make());
    const planned = [...batch.readers].flatMap((reader) => {
      const read = reader.plan(batch);
      return read ? [{ reader, read }] : [];
    });
    this.#inFlight = this.#waiting.shift();
    if (this.#readersInLine.size > 0 && !this.#closed) this.#next();
    const work: Batch = {
      ...clock.moment,
      ...(queueRules.list !== this.#storedRules && { rules: queueRules.list, hosts: queueRules.hosts }),
      settlements: batch.settlements.list,
      puts: batch.pack(),
      units: batch.units.map(({ first, end, settlements: { list, ignoresLimits } }) => ({
        first,
        end,
        settlements: list,
        ignoresLimits,
      })),
      tasks,
      reads: planned.map(({ read }) => read),
    };
    return { work, readers: planned.map(({ reader }) => reader) };
  }

  /** Resolves or rejects the batch's confirmations. Returns the units that were applied. */
  #confirm(batch: OpenBatch, { noRoom, refused, tasks }: CommitResult): OpenUnit[] {
    const full = noRoom ? this.supervisor.noteFailure(new Error("the disk is nearly full")) : undefined;
    if (full) {
      batch.stored.reject(full);
      for (const [index, { noRoom }] of tasks.entries()) if (noRoom) batch.tasks[index]?.outcome.reject(full);
    } else if (
      batch.targets.some(({ channel }) => needsRoom(channel)) ||
      batch.tasks.some(({ make }) => make === probing)
    )
      this.supervisor.noteWrite();
    const refusals = new Map<number, BrokerError | undefined>();
    for (const [unit, failure, channel] of refused) {
      refusals.set(unit, failure === "no room" ? full : new BrokerError(failure, REFUSALS[failure](channel)));
      if (failure === "queue full") this.#broker.activity.of("queues", channel).refused++;
    }
    batch.stored.resolve();
    const applied = batch.units.filter((unit, index) => {
      const refusal = refusals.get(index);
      if (refusal) refuseUnit(unit, refusal);
      else unit.settlements.confirmed.resolve();
      return !refusal;
    });
    batch.settlements.confirmed.resolve();
    return applied;
  }

  #failed(batch: OpenBatch, cause: unknown): void {
    const settlements = new Settlements();
    const error = this.supervisor.noteFailure(cause, settlements.confirmed.promise);
    this.#inFlight = undefined;
    settlements.list = batch.settlements.list;
    settlements.watchers = batch.settlements.watchers;
    this.#leftOver = { settlements, readers: batch.readers };
    batch.settlements.confirmed.reject(error);
    batch.refuse(error);
    for (const reader of batch.readers) reader.commitFailed(error);
    // Retry at once: the settlements may fit without the new messages, and only consumers can free a full disk.
    if (batch.puts.length > 0 && !this.#closed) this.#next();
  }

  /**
   * The storage is lost, or a bug may have left memory at odds with the disk. So all work in memory is dropped, and the
   * disk is believed. The exceptions are declarations and removals of queues, which are written again.
   */
  async #startOver(batch: OpenBatch, cause: unknown): Promise<void> {
    const advice = "The server's storage was interrupted. Reconnect, and send again whatever got no receipt.";
    const error = new BrokerError("unavailable", advice, { cause });
    const dropped = new Set([batch, ...this.#waiting.splice(0)]);
    this.#leftOver?.settlements.confirmed.reject(error);
    const settlements = new Settlements();
    settlements.list = [...(this.#leftOver ? [this.#leftOver] : []), ...dropped]
      .flatMap((each) => each.settlements.list)
      .filter(({ kind }) => kind === "declare" || kind === "removal");
    this.#leftOver = { settlements, readers: new Set() };
    this.#inFlight = this.#storedRules = undefined;
    this.#broker.voided(error);
    this.#largeMessages.refuseAll(error);
    this.#readersInLine.clear();
    for (const each of dropped) {
      each.settlements.confirmed.reject(error);
      each.refuse(error);
      // A reader whose subscriber has left is not among those just voided, and a session may still wait for it.
      for (const reader of each.readers) reader.commitFailed(error);
    }
    if (!(await this.supervisor.recover(cause))) this.#closed = true;
    else if (settlements.list.length > 0) this.#next();
  }
}
