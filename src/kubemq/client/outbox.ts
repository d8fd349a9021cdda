import { type Deferred, defer } from "../../broker/confirmation.ts";
import { refusalIn, unavailable } from "./failures.ts";
import type { Link } from "./link.ts";

const MAX_BATCH_MESSAGES = 2048;
const MAX_BATCH_BYTES = 1024 * 1024;
/** A generous guess at what a message's ids and field headers add. */
const MESSAGE_OVERHEAD_BYTES = 160;
/** A call gets this much longer for each byte: as long as a link of 1 MB/s would need. */
const MS_PER_BYTE = 0.001;

/** The messages of one batch that KubeMQ will take or refuse alike. They share a promise. */
export interface Parcel<T> extends Deferred<void> {
  readonly channel: string;
  items: T[];
}

/**
 * Sends parcels in one call and settles those whose fate is known. It returns the rest, to be sent again; if it throws,
 * that is all of them.
 */
export type Courier<T> = (parcels: Parcel<T>[], timeoutMs: number) => Promise<Parcel<T>[]>;

interface Batch<T> {
  readonly deadline: number;
  readonly parcels: Parcel<T>[];
  /** The last parcel of each channel, while more may join it. */
  readonly joinable: Map<string, Parcel<T>>;
  messages: number;
  bytes: number;
}

/** Keeps one call in flight, since KubeMQ reorders concurrent ones, and gathers what comes meanwhile into the next. */
export class Outbox<T> {
  readonly #link: Link;
  readonly #courier: Courier<T>;
  readonly #maxBatchBytes: number;
  #waiting: Batch<T>[] = [];
  #sending: Promise<void> | undefined;

  constructor(link: Link, maxMessageBytes: number, courier: Courier<T>) {
    this.#link = link;
    this.#courier = courier;
    this.#maxBatchBytes = Math.min(MAX_BATCH_BYTES, maxMessageBytes / 2);
  }

  /** Resolves once everything added so far is confirmed or refused. */
  get drained(): Promise<void> | undefined {
    return this.#sending;
  }

  /** A message that may be refused for a reason of its own goes `apart`. */
  add(channel: string, item: T, bytes: number, apart = false): Promise<void> {
    const batch = this.#batchWithRoom(bytes + MESSAGE_OVERHEAD_BYTES);
    let parcel = apart ? undefined : batch.joinable.get(channel);
    if (!parcel) {
      parcel = { ...defer(), channel, items: [] };
      batch.parcels.push(parcel);
      if (apart) batch.joinable.delete(channel);
      else batch.joinable.set(channel, parcel);
    }
    parcel.items.push(item);
    this.#sending ??= Promise.resolve().then(() => this.#sendAll());
    return parcel.promise;
  }

  #batchWithRoom(bytes: number): Batch<T> {
    let batch = this.#waiting.at(-1);
    if (
      !batch ||
      batch.messages === MAX_BATCH_MESSAGES ||
      batch.bytes + bytes > this.#maxBatchBytes ||
      this.#isOld(batch)
    ) {
      const deadline = performance.now() + this.#link.graceMs;
      batch = { deadline, parcels: [], joinable: new Map(), messages: 0, bytes: 0 };
      this.#waiting.push(batch);
    }
    batch.messages++;
    batch.bytes += bytes;
    return batch;
  }

  /** In an outage, a message that joined an old batch would not get its own grace time. */
  #isOld(batch: Batch<T>): boolean {
    return !this.#link.isUp && batch.deadline - performance.now() < 0.9 * this.#link.graceMs;
  }

  async #sendAll(): Promise<void> {
    for (let batch = this.#waiting.shift(); batch; batch = this.#waiting.shift()) await this.#send(batch);
    this.#sending = undefined;
  }

  async #send({ deadline, parcels, bytes }: Batch<T>): Promise<void> {
    const link = this.#link;
    let unsent = parcels;
    let cause: unknown;
    for (let failures = 0; ; failures++) {
      try {
        if (!link.isUp) await link.withinGrace(link.whenUp(), deadline - performance.now());
        unsent = await this.#courier(unsent, link.replyMs + bytes * MS_PER_BYTE);
        if (unsent.length === 0) return;
      } catch (error) {
        cause = error;
        if (refusalIn(error)) break;
      }
      await link.backOff(failures);
      if (performance.now() >= deadline) break;
    }
    const failure = refusalIn(cause) ?? unavailable(cause);
    for (const parcel of unsent) parcel.reject(failure);
    if (failure.failure === "unavailable") this.#refuseOverdue();
  }

  /** Otherwise each would take its turn at a server that does not answer, and the wait would have no bound. */
  #refuseOverdue(): void {
    const now = performance.now();
    while (this.#waiting[0] && this.#waiting[0].deadline <= now) {
      for (const parcel of this.#waiting.shift()?.parcels ?? []) parcel.reject(unavailable());
    }
  }
}
