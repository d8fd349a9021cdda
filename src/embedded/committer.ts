// Group commit. One batch is with the disk at a time and all new work gathers in the next, so a slower disk only makes
// batches larger. When a commit fails its new messages are refused, but what consumers did is kept and tried again:
// dropping it would leave messages on disk that nobody holds.
import { setImmediate } from "node:timers";
import type { Cancel, Clock } from "../broker/clock.ts";
import { type Deferred, defer } from "../broker/confirmation.ts";
import { BrokerError } from "../broker/errors.ts";
import type { DurablePattern } from "../broker/management.ts";
import { type Message, type QueuePolicy, sizeOf } from "../broker/message.ts";
import { Outgoing, type Target } from "./outgoing.ts";
import { explainFailure } from "./storage/data-folder.ts";
import type { Outcome, Page, Read, Settlement, Storage, Task, TaskOutcome } from "./storage/storage.ts";

const RETRY_MS = 250;
/** A batch is copied whole on its way to the disk, and consumers wait for it. */
const MAX_BATCH_BYTES = 16 * 1024 * 1024;

export interface StorageLog {
  info(message: string, fields?: Record<string, string>): void;
  error(message: string, fields?: Record<string, string>): void;
}

/** Something that reads. It says what it wants only as the batch leaves, when its state and the disk's agree. */
export interface BatchReader {
  plan(outgoing: Outgoing): Read | undefined;
  /** Not called if the commit fails; `plan` is then asked again. */
  take(page: Page, timestamp: number): void;
  /** The data that it asked for is damaged. */
  fail(error: BrokerError): void;
  commitFailed?(error: BrokerError): void;
}

export interface CommitObserver {
  /** After the readers have their pages. */
  appended(target: Target, firstSequence: number, timestamp: number): void;
  grew(queue: string): void;
}

class Gathering {
  readonly outgoing = new Outgoing();
  /** For the new messages. */
  readonly stored = defer();
  /** For the settlements. */
  readonly confirmed = defer();
  readonly tasks: { readonly make: () => Task; readonly outcome: Deferred<TaskOutcome> }[] = [];
  /** Each queue's removals go in one settlement. */
  readonly removals = new Map<string, Settlement & { kind: "remove" }>();
  bytes = 0;
  settlements: Settlement[] = [];
  readers = new Set<BatchReader>();
}

export class Committer {
  /** False from a failed commit until the disk takes a write again. */
  healthy = true;
  /** The messages that wait for the disk, or are with it. */
  unwrittenBytes = 0;
  readonly #storage: Storage;
  readonly #clock: Clock;
  readonly #log: StorageLog;
  readonly #observer: CommitObserver;
  /** Never more than one, but for sends that did not fit in it. */
  readonly #waiting: Gathering[] = [];
  #running: Promise<void> | undefined;
  /** What a failed commit left, for the next one. */
  #leftOver: Pick<Gathering, "settlements" | "readers" | "confirmed"> | undefined;
  #cancelRetry: Cancel | undefined;
  #closed = false;

  constructor(storage: Storage, clock: Clock, log: StorageLog, observer: CommitObserver) {
    this.#storage = storage;
    this.#clock = clock;
    this.#log = log;
    this.#observer = observer;
  }

  /** Reads in the batch of the latest send. Returns how many messages for this store channel that batch has so far. */
  readAfterSends(reader: BatchReader, channel: string): number {
    const last = this.#waiting.at(-1) ?? this.#begin();
    last.readers.add(reader);
    return last.outgoing.find("store", channel)?.sent.length ?? 0;
  }

  send(pattern: DurablePattern, message: Message, policy: QueuePolicy): Promise<void> {
    let last = this.#waiting[this.#waiting.length - 1];
    if (!last || last.bytes >= MAX_BATCH_BYTES) last = this.#begin();
    last.outgoing.add(pattern, message, policy);
    const bytes = sizeOf(message);
    last.bytes += bytes;
    this.unwrittenBytes += bytes;
    return last.stored.promise;
  }

  remove(channel: string, sequence: number, bytes: number): Promise<void> {
    const next = this.#gathering();
    let removal = next.removals.get(channel);
    if (!removal) {
      removal = { kind: "remove", channel, sequences: [], bytes: 0 };
      next.removals.set(channel, removal);
      next.settlements.push(removal);
    }
    removal.sequences.push(sequence);
    removal.bytes += bytes;
    return next.confirmed.promise;
  }

  settle(settlement: Settlement): Promise<void> {
    const next = this.#gathering();
    next.settlements.push(settlement);
    return next.confirmed.promise;
  }

  /** `make` is called as the batch leaves. */
  run(make: () => Task): Promise<TaskOutcome> {
    const outcome = defer<TaskOutcome>();
    this.#gathering().tasks.push({ make, outcome });
    return outcome.promise;
  }

  read(reader: BatchReader): void {
    if (!this.#closed) this.#gathering().readers.add(reader);
  }

  /** Commits what is waiting, once, and closes the storage. */
  async close(): Promise<void> {
    if (this.#leftOver) this.#gathering();
    this.#closed = true;
    await this.#running;
    this.#cancelRetry?.();
    await this.#storage.close();
  }

  #gathering(): Gathering {
    return this.#waiting[0] ?? this.#begin();
  }

  #begin(): Gathering {
    const gathering = new Gathering();
    this.#waiting.push(gathering);
    this.#running ??= this.#commitAll();
    return gathering;
  }

  async #commitAll(): Promise<void> {
    while (this.#waiting.length > 0) {
      // Every socket that is ready in this turn of the event loop adds to the batch first.
      await new Promise((resolve) => setImmediate(resolve));
      const gathering = this.#waiting.shift() as Gathering;
      await this.#commit(gathering);
      this.unwrittenBytes -= gathering.bytes;
    }
    this.#running = undefined;
  }

  async #commit(gathering: Gathering): Promise<void> {
    if (this.#leftOver) {
      gathering.settlements = [...this.#leftOver.settlements, ...gathering.settlements];
      gathering.readers = new Set([...this.#leftOver.readers, ...gathering.readers]);
      gathering.confirmed.promise.then(this.#leftOver.confirmed.resolve, this.#leftOver.confirmed.reject);
      this.#leftOver = undefined;
    }
    const { outgoing, settlements } = gathering;
    const tasks = gathering.tasks.map(({ make }) => make());
    const readers: BatchReader[] = [];
    const reads: Read[] = [];
    for (const reader of gathering.readers) {
      const read = reader.plan(outgoing);
      if (!read) continue;
      readers.push(reader);
      reads.push(read);
    }

    if (outgoing.targets.length + settlements.length + tasks.length + reads.length === 0)
      return gathering.confirmed.resolve();

    let outcome: Outcome;
    try {
      outcome = await this.#storage.commit({
        now: this.#clock.now(),
        sends: outgoing.pack(),
        settlements,
        tasks,
        reads,
      });
    } catch (error) {
      this.#failed(gathering, error);
      return;
    }
    if (outcome.noRoom) gathering.stored.reject(this.#noteFailure(new Error("the disk is nearly full")));
    else if (!this.healthy && (outgoing.targets.length > 0 || tasks.some(({ kind }) => kind === "probe"))) {
      this.healthy = true;
      this.#log.info("Storage works again", { file: this.#storage.name });
    }
    // Those who wait write their receipts first, so that a SEND's RECEIPT precedes the MESSAGE it causes.
    gathering.stored.resolve();
    gathering.confirmed.resolve();
    await gathering.confirmed.promise;
    this.#distribute(gathering, readers, outcome);
  }

  #distribute({ tasks, outgoing }: Gathering, readers: BatchReader[], outcome: Outcome): void {
    outcome.tasks.forEach((taskOutcome, index) => void tasks[index]?.outcome.resolve(taskOutcome));
    outcome.pages.forEach((page, index) => {
      if (page.failure === undefined) {
        readers[index]?.take(page, outcome.timestamp);
        return;
      }
      this.#log.error("Stored messages cannot be read", { file: this.#storage.name, error: page.failure });
      readers[index]?.fail(
        new BrokerError("unavailable", "This channel's stored messages are damaged. The server's log has the details."),
      );
    });
    outcome.firstSequences.forEach((firstSequence, index) => {
      const target = outgoing.targets[index];
      if (target?.sent.length) this.#observer.appended(target, firstSequence, outcome.timestamp);
    });
    for (const queue of outcome.grown) this.#observer.grew(queue);
  }

  #failed({ stored, confirmed, tasks, settlements, readers, outgoing }: Gathering, cause: unknown): void {
    const retried = defer();
    const error = this.#noteFailure(cause, retried.promise);
    for (const { reject } of [stored, confirmed, ...tasks.map(({ outcome }) => outcome)]) reject(error);
    for (const reader of readers) reader.commitFailed?.(error);
    this.#leftOver = { settlements, readers, confirmed: retried };
    // Without the new messages the rest may fit, and consumers are what frees a full disk.
    if (outgoing.targets.length > 0 && !this.#closed) this.#gathering();
  }

  /** Keeps trying the disk until it works again, and returns what to tell clients meanwhile. */
  #noteFailure(cause: unknown, retry?: Promise<void>): BrokerError {
    if (this.healthy) this.#log.error("Storage has failed", { file: this.#storage.name, error: explainFailure(cause) });
    this.healthy = false;
    this.#cancelRetry ??= this.#clock.after(RETRY_MS, () => {
      this.#cancelRetry = undefined;
      if (!this.#closed && (!this.healthy || this.#leftOver)) void this.run(() => ({ kind: "probe" }));
    });
    const problem = /full/.test(String(cause)) ? "The server's disk is full" : "The server could not write to its disk";
    return new BrokerError("unavailable", `${problem}. Send whatever got no receipt again later.`, { cause, retry });
  }
}
