import { type Deferred, defer } from "../../broker/confirmation.ts";
import { refusalIn, unavailable } from "./failures.ts";
import { type Link, MS_PER_BYTE } from "./link.ts";

const MAX_BATCH_MESSAGES = 2048;
const MAX_BATCH_BYTES = 1024 * 1024;
/** A generous guess at what a message's ids and field headers add. */
const MESSAGE_OVERHEAD_BYTES = 160;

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
  parcels: Parcel<T>[];
  /** The last parcel of each channel, while more may join it. */
  readonly joinable: Map<string, Parcel<T>>;
  messages: number;
  bytes: number;
}

/** Keeps one call in flight, since KubeMQ reorders concurrent ones, and gathers what comes meanwhile into the next. */
export class Outbox<T> {
  onIdle: (() => void) | undefined;
  readonly #link: Link;
  readonly #courier: Courier<T>;
  readonly #maxBatchBytes: number;
  readonly #sideLineOf: ((channel: string) => Outbox<T>) | undefined;
  #waiting: Batch<T>[] = [];
  #sending: Promise<void> | undefined;

  /** With `sideLineOf`, what has to be sent again goes to its channel's own outbox, and holds up nothing else. */
  constructor(link: Link, maxMessageBytes: number, courier: Courier<T>, sideLineOf?: (channel: string) => Outbox<T>) {
    this.#sideLineOf = sideLineOf;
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
    this.#start();
    return parcel.promise;
  }

  #start(): void {
    this.#sending ??= Promise.resolve().then(() => this.#sendAll());
  }

  #batchWithRoom(bytes: number): Batch<T> {
    let batch = this.#waiting.at(-1);
    if (
      !batch ||
      batch.messages === MAX_BATCH_MESSAGES ||
      batch.bytes + bytes > this.#maxBatchBytes ||
      this.#isOld(batch)
    ) {
      const deadline = this.#link.clock.elapsed() + this.#link.graceMs;
      batch = { deadline, parcels: [], joinable: new Map(), messages: 0, bytes: 0 };
      this.#waiting.push(batch);
    }
    batch.messages++;
    batch.bytes += bytes;
    return batch;
  }

  /** In an outage, a message that joined an old batch would not get its own grace time. */
  #isOld(batch: Batch<T>): boolean {
    return !this.#link.isUp && batch.deadline - this.#link.clock.elapsed() < 0.9 * this.#link.graceMs;
  }

  async #sendAll(): Promise<void> {
    for (let batch = this.#waiting.shift(); batch; batch = this.#waiting.shift()) await this.#send(batch);
    this.#sending = undefined;
    this.onIdle?.();
  }

  async #send(batch: Batch<T>): Promise<void> {
    const { deadline, parcels, bytes } = batch;
    const link = this.#link;
    let unsent = parcels;
    let cause: unknown;
    for (let failures = 0; ; failures++) {
      try {
        if (!link.isUp) await link.withinGrace(link.whenUp(), deadline - this.#link.clock.elapsed());
        unsent = await this.#courier(unsent, link.replyMs + bytes * MS_PER_BYTE);
        if (unsent.length === 0) return;
        if (this.#sideLineOf) return this.#divert({ ...batch, parcels: unsent }, this.#sideLineOf);
      } catch (error) {
        cause = error;
        if (refusalIn(error)) break;
      }
      await link.backOff(failures);
      if (this.#link.clock.elapsed() >= deadline) break;
      if (this.#sideLineOf && link.isUp) return this.#divert({ ...batch, parcels: unsent }, this.#sideLineOf);
    }
    const failure = refusalIn(cause) ?? unavailable(cause);
    for (const parcel of unsent) parcel.reject(failure);
    if (failure.failure === "unavailable") this.#refuseOverdue();
  }

  /** Whatever waits for the same channels goes along, to keep their order. */
  #divert(failed: Batch<T>, sideLineOf: (channel: string) => Outbox<T>): void {
    const channels = new Set(failed.parcels.map(({ channel }) => channel));
    for (const batch of [failed, ...this.#waiting]) {
      const moved = new Map<string, Parcel<T>[]>();
      for (const parcel of batch.parcels) {
        if (!channels.has(parcel.channel)) continue;
        if (!moved.has(parcel.channel)) moved.set(parcel.channel, []);
        moved.get(parcel.channel)?.push(parcel);
      }
      batch.parcels = batch.parcels.filter(({ channel }) => !channels.has(channel));
      for (const [channel, parcels] of moved) {
        const line = sideLineOf(channel);
        batch.joinable.delete(channel);
        line.#waiting.push({ ...batch, parcels, joinable: new Map() });
        line.#start();
      }
    }
    this.#waiting = this.#waiting.filter(({ parcels }) => parcels.length > 0);
  }

  /** Otherwise each would take its turn at a server that does not answer, and the wait would have no bound. */
  #refuseOverdue(): void {
    const now = this.#link.clock.elapsed();
    while (this.#waiting[0] && this.#waiting[0].deadline <= now) {
      for (const parcel of this.#waiting.shift()?.parcels ?? []) parcel.reject(unavailable());
    }
  }
}
