import { type Deferred, defer } from "../../broker/confirmation.ts";
import type { BrokerError } from "../../broker/errors.ts";
import { refusalIn, unavailable } from "./failures.ts";
import { type KubemqLink, MS_PER_BYTE } from "./link/link.ts";

const MAX_BATCH_MESSAGES = 2048;
const MAX_BATCH_BYTES = 1024 * 1024;
/** A generous guess at what a message's ids and field headers add. */
const MESSAGE_OVERHEAD_BYTES = 160;

/** One channel's messages in a batch. KubeMQ will take all or refuse all, so they share a promise. */
export interface BatchPart<T> extends Deferred<void> {
  readonly channel: string;
  items: T[];
}

/**
 * Sends parts in one call, and settles those whose outcome is known. Returns the other parts, which are sent again. If
 * it throws, no part has been settled.
 */
export type SendCall<T> = (parts: BatchPart<T>[], timeoutMs: number) => Promise<BatchPart<T>[]>;

interface SendBatch<T> {
  readonly deadline: number;
  parts: BatchPart<T>[];
  /** By channel, the part that the channel's next message may join. */
  readonly joinable: Map<string, BatchPart<T>>;
  messages: number;
  bytes: number;
  /** True once a call has been made for this batch. Its messages may then reach KubeMQ even if the call failed. */
  wasTried?: boolean;
}

/** Keeps one call in flight, since KubeMQ reorders concurrent ones, and gathers what comes meanwhile into the next. */
export class SendBatcher<T> {
  onIdle: (() => void) | undefined;
  readonly #link: KubemqLink;
  readonly #call: SendCall<T>;
  readonly #retryBatcherOf: ((channel: string) => SendBatcher<T>) | undefined;
  #waiting: SendBatch<T>[] = [];
  #sending: Promise<void> | undefined;

  /** With `retryBatcherOf`, failed parts move to their channel's own batcher, so other channels need not wait. */
  constructor(link: KubemqLink, call: SendCall<T>, retryBatcherOf?: (channel: string) => SendBatcher<T>) {
    this.#retryBatcherOf = retryBatcherOf;
    this.#link = link;
    this.#call = call;
  }

  /** Resolves once everything added so far is confirmed or refused. */
  get drained(): Promise<void> | undefined {
    return this.#sending;
  }

  /** `apart` gives the message a part of its own. Use it if KubeMQ may refuse this message and take its neighbours. */
  add(channel: string, item: T, bytes: number, apart = false): Promise<void> {
    const batch = this.#batchWithRoom(bytes + MESSAGE_OVERHEAD_BYTES);
    let part = apart ? undefined : batch.joinable.get(channel);
    if (!part) {
      part = { ...defer(), channel, items: [] };
      batch.parts.push(part);
      if (apart) batch.joinable.delete(channel);
      else batch.joinable.set(channel, part);
    }
    part.items.push(item);
    this.#start();
    return part.promise;
  }

  /**
   * Refuses parts that were sent and never answered. They may still reach KubeMQ, which would keep them after later
   * messages, so all that waits for the same channels is refused with them. Their senders get an ERROR and send no more.
   */
  giveUp(parts: readonly BatchPart<T>[], failure: BrokerError): void {
    const later = this.#takeOut(parts, this.#waiting).flatMap((batch) => batch.parts);
    for (const part of [...parts, ...later]) part.reject(failure);
  }

  #start(): void {
    this.#sending ??= Promise.resolve().then(() => this.#sendAll());
  }

  #batchWithRoom(bytes: number): SendBatch<T> {
    let batch = this.#waiting.at(-1);
    if (
      !batch ||
      batch.messages === MAX_BATCH_MESSAGES ||
      batch.bytes + bytes > Math.min(MAX_BATCH_BYTES, this.#link.maxMessageBytes / 2) ||
      this.#isOld(batch)
    ) {
      const deadline = this.#link.clock.elapsed() + this.#link.graceMs;
      batch = { deadline, parts: [], joinable: new Map(), messages: 0, bytes: 0 };
      this.#waiting.push(batch);
    }
    batch.messages++;
    batch.bytes += bytes;
    return batch;
  }

  /** A batch has one deadline. In an outage, a message that joined an old batch would get too little grace time. */
  #isOld(batch: SendBatch<T>): boolean {
    return !this.#link.isUp && batch.deadline - this.#link.clock.elapsed() < 0.9 * this.#link.graceMs;
  }

  async #sendAll(): Promise<void> {
    for (let batch = this.#waiting.shift(); batch; batch = this.#waiting.shift()) await this.#send(batch);
    this.#sending = undefined;
    this.onIdle?.();
  }

  async #send(batch: SendBatch<T>): Promise<void> {
    const { deadline, parts, bytes } = batch;
    const link = this.#link;
    let unsent = parts;
    let cause: unknown;
    for (let failures = 0; ; failures++) {
      try {
        if (!link.isUp) await link.withinGrace(link.whenUp(), deadline - this.#link.clock.elapsed());
        batch.wasTried = true;
        unsent = await this.#call(unsent, link.replyMs + bytes * MS_PER_BYTE);
        if (unsent.length === 0) return;
        if (this.#retryBatcherOf) return this.#divert({ ...batch, parts: unsent }, this.#retryBatcherOf);
      } catch (error) {
        cause = error;
        if (refusalIn(error)) break;
      }
      await link.backOff(failures);
      if (this.#link.clock.elapsed() >= deadline) break;
      if (this.#retryBatcherOf && link.isUp) return this.#divert({ ...batch, parts: unsent }, this.#retryBatcherOf);
    }
    const failure = refusalIn(cause) ?? unavailable(cause);
    if (batch.wasTried && failure.failure === "unavailable") this.giveUp(unsent, failure);
    else for (const part of unsent) part.reject(failure);
    if (failure.failure === "unavailable") this.#refuseOverdue();
  }

  /** Moves failed parts to their retry batchers. Later messages for the same channels follow, to keep the order. */
  #divert(failed: SendBatch<T>, retryBatcherOf: (channel: string) => SendBatcher<T>): void {
    for (const batch of this.#takeOut(failed.parts, [failed, ...this.#waiting])) {
      const line = retryBatcherOf(batch.channel);
      line.#waiting.push(batch);
      line.#start();
    }
  }

  /** Removes from `batches` every part whose channel is in `like`. Returns them in order, in one-channel batches. */
  #takeOut(like: readonly BatchPart<T>[], batches: readonly SendBatch<T>[]): (SendBatch<T> & { channel: string })[] {
    const channels = new Set(like.map(({ channel }) => channel));
    const taken = batches.flatMap((batch) => {
      const moved = new Map<string, BatchPart<T>[]>();
      for (const part of batch.parts) {
        if (!channels.has(part.channel)) continue;
        if (!moved.has(part.channel)) moved.set(part.channel, []);
        moved.get(part.channel)?.push(part);
        batch.joinable.delete(part.channel);
      }
      batch.parts = batch.parts.filter(({ channel }) => !channels.has(channel));
      return Array.from(moved, ([channel, parts]) => ({ ...batch, channel, parts, joinable: new Map() }));
    });
    this.#waiting = this.#waiting.filter(({ parts }) => parts.length > 0);
    return taken;
  }

  /** Refuses the batches past their deadline. Otherwise each in turn would wait for a server that does not answer. */
  #refuseOverdue(): void {
    const now = this.#link.clock.elapsed();
    while (this.#waiting[0] && this.#waiting[0].deadline <= now) {
      for (const part of this.#waiting.shift()?.parts ?? []) part.reject(unavailable());
    }
  }
}
