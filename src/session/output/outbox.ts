// All that one turn writes to a socket leaves in one write. Frames count as waiting only once the socket has refused
// them, so a reader that keeps up loses nothing to this batching.
import type { BufferAccount } from "../../broker/budget.ts";
import type { Cancel, Clock } from "../../broker/clock.ts";
import type { Version } from "../../codec/dialect.ts";
import { maxReceiptBytes, writeReceipt } from "../../codec/encoder.ts";
import { HEART_BEAT } from "../../codec/frame.ts";
import type { Connection, Framing } from "../connection.ts";
import { type BufferPool, LARGEST_POOLED_BUFFER } from "./buffer-pool.ts";

const MAX_WAITING_FRAMES = 256;
const MAX_WAITING_BYTES = 16 * 1024 * 1024;
/** The bound on frames applies once a write has been unfinished this long, so a reader's short pause costs it nothing. */
const REFUSED_AFTER_MS = 1000;

/** Told whether the socket took a frame, or never will. */
export interface Tracker {
  settled(taken: boolean): void;
}

/** Has messages for the outbox. */
export interface Waiter {
  /** There may be room again. */
  resume(): void;
}

/** Bytes for one write. Frames are added at `used`. */
export class Chunk {
  bytes: Uint8Array;
  /** A message's own body, which other connections may be writing too. */
  readonly borrowed: boolean;
  used = 0;
  frames = 0;
  controlBytes = 0;
  endsInFrame = false;
  trackers: Tracker[] | undefined;

  constructor(bytes: Uint8Array, borrowed: boolean) {
    this.bytes = bytes;
    this.borrowed = borrowed;
  }
}

export interface OutboxOwner {
  readonly account: BufferAccount;
  /** What is waiting has changed; `taken` bytes went to the socket. */
  outputChanged(taken: number): void;
}

export class Outbox {
  /** Whether a body may be written apart from its head. */
  readonly splitsFrames: boolean;
  /** Whether a line end follows each frame's NUL, on a transport with no framing. */
  endsFramesWithLf = false;
  /** Not yet taken by the socket. */
  waitingBytes = 0;
  /** The part of `waitingBytes` that is not messages. */
  controlBytes = 0;
  /** The part of `waitingBytes` that the budget counts as shared. */
  borrowedBytes = 0;
  readonly #framing: Framing | undefined;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  readonly #owner: OutboxOwner;
  readonly #pool: BufferPool;
  readonly #clock: Clock;
  /** The first may be with the socket. */
  readonly #chunks: Chunk[] = [];
  /** The last chunk, while frames can still be added to it. */
  #open: Chunk | undefined;
  #waitingFrames = 0;
  #lastWriteBytes = 0;
  #state: "idle" | "due" | "writing" | "refused" = "idle";
  #cancelRefusalCheck: Cancel | undefined;
  #broken = false;
  #onFlushed: (() => void) | undefined;
  #waiters: Set<Waiter> | undefined;

  constructor(connection: Connection, owner: OutboxOwner, pool: BufferPool, clock: Clock) {
    this.splitsFrames = !connection.framing;
    this.#framing = connection.framing;
    this.#writer = connection.writable.getWriter();
    this.#owner = owner;
    this.#pool = pool;
    this.#clock = clock;
  }

  /** Whether another message may be added. Receipts, replies and errors are added regardless. */
  hasRoom(): boolean {
    if (this.waitingBytes >= MAX_WAITING_BYTES || this.#broken) return false;
    if (this.waitingBytes >= LARGEST_POOLED_BUFFER && this.#owner.account.overdrawn) return false;
    if (this.#waitingFrames < MAX_WAITING_FRAMES) return true;
    if (this.#state === "writing") {
      this.#cancelRefusalCheck ??= this.#clock.after(REFUSED_AFTER_MS, () => {
        this.#state = "refused";
      });
    }
    return this.#state !== "refused";
  }

  /** Like `hasRoom`, but after a no the waiter is resumed in its turn. */
  askForRoom(waiter: Waiter): boolean {
    if (this.hasRoom()) return true;
    this.#waiters ??= new Set();
    this.#waiters.add(waiter);
    return false;
  }

  stopWaiting(waiter: Waiter): void {
    this.#waiters?.delete(waiter);
  }

  /** A chunk with room for a frame and what `commit` adds to it. Write at its `used`, then call `commit`. */
  reserve(frameBytes: number): Chunk {
    const bytes = frameBytes + (this.#framing?.maxAddedBytes ?? 1);
    const open = this.#open;
    if (open && open.used + bytes <= open.bytes.length) return open;
    // One turn can fill many chunks, and the budget must hear of it before the turn ends.
    if (open) this.#owner.outputChanged(0);
    if (open && open.used + bytes <= LARGEST_POOLED_BUFFER) return this.#grow(open, bytes);
    const expected = Math.min(open ? open.used : this.#lastWriteBytes, LARGEST_POOLED_BUFFER);
    this.#open = new Chunk(this.#pool.take(Math.max(bytes, expected)), false);
    this.#chunks.push(this.#open);
    return this.#open;
  }

  /** Copying is cheaper than a second write. */
  #grow(chunk: Chunk, bytes: number): Chunk {
    const smaller = chunk.bytes;
    chunk.bytes = this.#pool.take(chunk.used + bytes);
    chunk.bytes.set(smaller.subarray(0, chunk.used));
    this.#pool.give(smaller);
    return chunk;
  }

  /** Ends a frame at `frameEnd`, in the chunk that `reserve` gave. */
  commit(chunk: Chunk, frameEnd: number, tracker?: Tracker): void {
    let end = frameEnd;
    if (this.#framing) end = this.#framing.wrap(chunk.bytes, chunk.used, end);
    else if (this.endsFramesWithLf) chunk.bytes[end++] = HEART_BEAT;
    this.waitingBytes += end - chunk.used;
    chunk.used = end;
    chunk.frames++;
    this.#waitingFrames++;
    if (tracker) {
      chunk.trackers ??= [];
      chunk.trackers.push(tracker);
    }
    if (this.#state === "idle") {
      this.#state = "due";
      queueMicrotask(this.#writeNext);
    } else if (this.#state !== "due") {
      this.#owner.outputChanged(0);
    }
  }

  /** Follows a head that ends at `end` with a large body. The caller then adds the frame's NUL. */
  borrowBody(chunk: Chunk, end: number, body: Uint8Array): void {
    const bodyChunk = new Chunk(body, true);
    this.waitingBytes += end - chunk.used + body.length;
    this.borrowedBytes += body.length;
    chunk.used = end;
    bodyChunk.used = body.length;
    chunk.endsInFrame = bodyChunk.endsInFrame = true;
    this.#chunks.push(bodyChunk);
    this.#open = undefined;
    this.#lastWriteBytes = 0;
    this.#owner.account.share(body);
  }

  /** Adds a frame that is not a MESSAGE. */
  writeControl(frame: Uint8Array): void {
    const chunk = this.reserve(frame.length);
    chunk.bytes.set(frame, chunk.used);
    this.#commitControl(chunk, chunk.used + frame.length);
  }

  writeReceipt(id: string, version: Version): void {
    const chunk = this.reserve(maxReceiptBytes(id));
    this.#commitControl(chunk, writeReceipt(id, version, chunk.bytes, chunk.used));
  }

  #commitControl(chunk: Chunk, frameEnd: number): void {
    chunk.controlBytes += frameEnd - chunk.used;
    this.controlBytes += frameEnd - chunk.used;
    this.commit(chunk, frameEnd);
  }

  beat(): void {
    if (this.#state === "idle") this.writeControl(Uint8Array.of(HEART_BEAT));
  }

  /** Drops every frame that the socket has not begun to take. */
  shed(): void {
    const firstWhole = this.#chunks.findIndex((chunk) => !chunk.endsInFrame);
    this.#open = undefined;
    for (const chunk of this.#chunks.splice(firstWhole + 1)) this.#finish(chunk, false);
  }

  /** Half-closes the socket once it has taken everything, or has failed. */
  async close(): Promise<void> {
    if (this.#state !== "idle") {
      await new Promise<void>((resolve) => {
        this.#onFlushed = resolve;
      });
    }
    await this.#writer.close().catch(() => {});
  }

  readonly #writeNext = (): void => {
    const chunk = this.#chunks[0];
    if (!chunk) {
      this.#state = "idle";
      this.#onFlushed?.();
      return;
    }
    if (chunk === this.#open) this.#open = undefined;
    this.#state = "writing";
    if (!chunk.borrowed) this.#lastWriteBytes = chunk.used;
    this.#writer.write(chunk.bytes.subarray(0, chunk.used)).then(this.#written, this.#failed);
    this.#owner.outputChanged(0);
  };

  readonly #written = (): void => {
    const chunk = this.#endWrite();
    this.#finish(chunk, true);
    if (!chunk.borrowed) this.#pool.give(chunk.bytes);
    this.#offerRoom();
    this.#owner.outputChanged(chunk.used);
    this.#writeNext();
  };

  readonly #failed = (): void => {
    this.#broken = true;
    this.#open = undefined;
    for (const chunk of [this.#endWrite(), ...this.#chunks.splice(0)]) this.#finish(chunk, false);
    this.#owner.outputChanged(0);
    this.#writeNext();
  };

  /** A waiter that fills the outbox again goes to the back. */
  #offerRoom(): void {
    if (!this.#waiters?.size) return;
    for (const waiter of this.#waiters) {
      if (!this.hasRoom()) return;
      this.#waiters.delete(waiter);
      waiter.resume();
    }
  }

  #endWrite(): Chunk {
    this.#state = "due";
    this.#cancelRefusalCheck?.();
    this.#cancelRefusalCheck = undefined;
    return this.#chunks.shift() as Chunk;
  }

  #finish(chunk: Chunk, taken: boolean): void {
    this.waitingBytes -= chunk.used;
    this.controlBytes -= chunk.controlBytes;
    this.#waitingFrames -= chunk.frames;
    if (chunk.borrowed) {
      this.borrowedBytes -= chunk.used;
      this.#owner.account.unshare(chunk.bytes);
    }
    if (chunk.trackers) for (const tracker of chunk.trackers) tracker.settled(taken);
  }
}
