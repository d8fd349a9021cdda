// Large messages would make long commits, and everyone's receipts wait for each commit. So batches of large messages
// wait here and take turns. A turn writes one piece of a record or, once all the pieces are written, commits the batch.

import type { BrokerError } from "../../broker/errors.ts";
import type { DurablePattern } from "../../broker/management/channel-manager.ts";
import { headOf } from "../records.ts";
import { PIECE_BYTES } from "../storage/storage.ts";
import { OpenBatch, type Put } from "./batch.ts";
import type { Committer } from "./committer.ts";

interface WriteProgress {
  /** The number of the batch's last turn. */
  turn: number;
  /** How many bytes of the current message's body are on disk. */
  written: number;
}

export class LargeMessageQueue {
  /** In the order in which their messages were sent. */
  readonly batches: OpenBatch[] = [];
  running: Promise<void> | undefined;
  readonly #committer: Committer;
  readonly #progress = new WeakMap<OpenBatch, WriteProgress>();
  #turn = 0;

  constructor(committer: Committer) {
    this.#committer = committer;
  }

  /** The position of the last batch with a message for this channel, or -1. Later messages must not pass it. */
  lastFor(pattern: DurablePattern, channel: string): number {
    return this.batches.findLastIndex((batch) => batch.find(pattern, channel));
  }

  /** The batch for a bulky message: the last one if it has room, or else a new one. */
  withRoomFor(bytes: number): OpenBatch {
    const last = this.batches.at(-1);
    if (last && last.bytes + bytes <= PIECE_BYTES) return last;
    const batch = new OpenBatch();
    this.batches.push(batch);
    this.#progress.set(batch, { turn: this.#turn, written: 0 });
    this.running ??= Promise.resolve().then(() => this.#takeTurns());
    return batch;
  }

  /** Refuses every waiting batch. A restart of the storage deletes the pieces that were written for them. */
  refuseAll(error: BrokerError): void {
    for (const batch of this.batches.splice(0)) batch.refuse(error);
  }

  async #takeTurns(): Promise<void> {
    for (let batch = this.#next(); batch; batch = this.#next()) {
      const progress = this.#progress.get(batch) as WriteProgress;
      const put = batch.unwrittenLarge[0];
      progress.turn = ++this.#turn;
      try {
        if (put) {
          if (await this.#writePiece(put, progress)) batch.unwrittenLarge.shift();
          continue;
        }
        this.#remove(batch);
        await this.#committer.admit(batch).catch(() => {});
      } catch (error) {
        if (this.#remove(batch)) batch.refuse(error as BrokerError);
      }
      // The storage deletes these pieces only if they have not become a message's record.
      for (const { large } of batch.puts) if (large) this.#committer.settlements.list.push({ kind: "discard", large });
    }
    this.running = undefined;
  }

  /**
   * The batch whose last turn was longest ago. To keep order, a batch may not pass one that shares a channel with it.
   */
  #next(): OpenBatch | undefined {
    const earlier = new Set<string>();
    const turnOf = (batch: OpenBatch): number => (this.#progress.get(batch) as WriteProgress).turn;
    let next: OpenBatch | undefined;
    for (const batch of this.batches) {
      const channels = batch.targets.map(({ pattern, channel }) => `${pattern} ${channel}`);
      if (!channels.some((each) => earlier.has(each)) && (!next || turnOf(batch) < turnOf(next))) next = batch;
      for (const each of channels) earlier.add(each);
    }
    return next;
  }

  /** Writes the message's next piece. Returns true if that piece was the last. */
  async #writePiece(put: Put, progress: WriteProgress): Promise<boolean> {
    const { message, extras, large } = put;
    const slice = message.body.subarray(progress.written, progress.written + PIECE_BYTES);
    const head = large ? new Uint8Array(0) : headOf(message, extras);
    const bytes = new Uint8Array(head.length + slice.length);
    bytes.set(head);
    bytes.set(slice, head.length);
    put.large = (await this.#committer.run(() => ({ kind: "piece", large, bytes: bytes.buffer }))).large as number;
    progress.written = (progress.written + slice.length) % message.body.length;
    return progress.written === 0;
  }

  #remove(batch: OpenBatch): boolean {
    const index = this.batches.indexOf(batch);
    if (index >= 0) this.batches.splice(index, 1);
    return index >= 0;
  }
}
