// A connection's output that the socket has not taken yet. All that one turn of the event loop adds leaves in one
// write. The limit on waiting frames applies only while a write is stuck, so a reader that keeps up loses nothing to
// this batching. Backpressure: once the connection has its share of encoded output, deliveries from queues and the
// store pause, and events wait in line unencoded.

import type { Cancel } from "../../broker/clock.ts";
import { LARGE_BODY_BYTES, type Message } from "../../broker/message.ts";
import type { Job, Slice } from "../../broker/sharing/scheduler.ts";
import type { Version } from "../../codec/dialect.ts";
import { maxReceiptBytes, writeReceipt } from "../../codec/encoder.ts";
import { HEART_BEAT } from "../../codec/frame.ts";
import type { Connection, Framing } from "../connection.ts";
import type { SessionServices } from "../services.ts";
import type { Session } from "../session.ts";
import type { AtMostOnceSubscription } from "../subscriptions/at-most-once.ts";
import type { Subscription } from "../subscriptions/subscription.ts";
import { LARGEST_POOLED_BUFFER } from "./buffer-pool.ts";
import { Chunk, type WriteTracker } from "./chunk.ts";
import type { PendingReceipt } from "./pending-receipt.ts";
import type { SharedEvent } from "./shared-events.ts";
import { UnencodedEvents } from "./unencoded-events.ts";

const MAX_WAITING_FRAMES = 256;
const MAX_WAITING_BYTES = 16 * 1024 * 1024;
/** `MAX_WAITING_FRAMES` applies only once a write has taken this long, so a reader's short pause loses nothing. */
const STUCK_AFTER_MS = 1000;
/**
 * Even past the connection's share, events are encoded until the open chunk has this many bytes. Otherwise each RECEIPT
 * between two unencoded events would cost a buffer and a write of its own.
 */
const LEAST_CHUNK_BYTES = 4096;

export class Outbox {
  /** Whether a large body may be written apart from its frame's head, which saves copying the body. */
  readonly splitsFrames: boolean;
  /** Whether a line end follows each frame's NUL, on a transport with no framing. */
  endsFramesWithLf = false;
  /** The bytes that are encoded and that the socket has not taken yet. */
  encodedBytes = 0;
  /** The part of `encodedBytes` in frames other than MESSAGE, which are mostly receipts. */
  controlBytes = 0;
  /** The part of `encodedBytes` in large bodies, which the budget counts once however many sockets write them. */
  borrowedBytes = 0;
  /** How many events wait for a RECEIPT. They do not count as waiting for the socket. */
  heldEvents = 0;
  readonly #framing: Framing | undefined;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  readonly #session: Session;
  readonly #services: SessionServices;
  /** The output in order. While a write is in flight, its chunk is still the first entry. */
  #line: (Chunk | UnencodedEvents)[] = [];
  /** The last chunk, while frames can still be added to it. */
  #open: Chunk | undefined;
  #unencodedBytes = 0;
  #waitingFrames = 0;
  #lastWriteBytes = 0;
  #state: "idle" | "due" | "writing" | "stuck" = "idle";
  #cancelStuckCheck: Cancel | undefined;
  #broken = false;
  #onFlushed: (() => void) | undefined;
  #waitingSources: Set<Subscription> | undefined;
  /** Events that join the line once a RECEIPT is written. Most connections never have any. */
  #held: Map<PendingReceipt, UnencodedEvents> | undefined;
  #encoding: Job | undefined;

  constructor(connection: Connection, session: Session) {
    this.splitsFrames = !connection.framing;
    this.#framing = connection.framing;
    this.#writer = connection.writable.getWriter();
    this.#session = session;
    this.#services = session.services;
  }

  get waitingBytes(): number {
    return this.encodedBytes + this.#unencodedBytes;
  }

  /** Whether the subscription may add another MESSAGE. Receipts, replies and errors are added regardless. */
  hasRoomFor({ hasEvents }: Subscription): boolean {
    if (this.waitingBytes >= MAX_WAITING_BYTES || this.#broken) return false;
    if (!hasEvents && this.encodedBytes >= this.#services.budget.output.limit) return false;
    if (this.#waitingFrames < MAX_WAITING_FRAMES || (hasEvents && !this.#services.settings.countsWaitingEvents))
      return true;
    if (this.#state === "writing") {
      this.#cancelStuckCheck ??= this.#services.clock.after(STUCK_AFTER_MS, () => {
        this.#state = "stuck";
      });
    }
    return this.#state !== "stuck";
  }

  /** Like `hasRoomFor`, but if the answer is false, the subscription's `resume` is called when there is room again. */
  askForRoom(source: Subscription): boolean {
    if (this.hasRoomFor(source)) return true;
    this.#waitingSources ??= new Set();
    this.#waitingSources.add(source);
    return false;
  }

  stopWaiting(source: Subscription): void {
    this.#waitingSources?.delete(source);
  }

  /** Encodes the event, or lets it wait in line unencoded. `kept` is the shared copy, if one has been made already. */
  addEvent(message: Message, source: AtMostOnceSubscription, kept?: SharedEvent): void {
    const { budget, scheduler, sharedEvents } = this.#services;
    const last = this.#line[this.#line.length - 1];
    const fits = this.encodedBytes < budget.output.limit || (this.#open && this.#open.used < LEAST_CHUNK_BYTES);
    const waitsItsTurn = message.body.length >= LARGE_BODY_BYTES && scheduler.isBusy;
    if (fits && !waitsItsTurn && !(last instanceof UnencodedEvents)) {
      this.#encodeEvent(message, source);
      return;
    }
    const event = kept ?? sharedEvents.of(message);
    const run = last instanceof UnencodedEvents && !last.isFull ? last : new UnencodedEvents();
    if (run !== last) this.#line.push(run);
    run.add(event, source);
    this.#open = undefined;
    this.#lastWriteBytes = 0;
    this.#unencodedBytes += event.frameBytes;
    scheduler.outputBytes += event.frameBytes;
    this.#waitingFrames++;
    this.#session.memory.keep(event);
    this.#wake();
  }

  /** Keeps an event out of the line until `receipt` is written. */
  holdEvent(message: Message, source: AtMostOnceSubscription, receipt: PendingReceipt): void {
    const event = this.#services.sharedEvents.of(message);
    this.#held ??= new Map();
    const run = this.#held.get(receipt) ?? new UnencodedEvents();
    this.#held.set(receipt, run);
    run.add(event, source);
    this.heldEvents++;
    this.#session.memory.keep(event);
  }

  /** Adds the events that were held for `receipt` to the line. */
  releaseEvents(receipt: PendingReceipt): void {
    if (this.#held?.has(receipt))
      this.#takeHeld(receipt, (event, source) => this.addEvent(event.message, source, event));
  }

  /** Call when no further RECEIPT will be written. The reader is not at fault, so the events do not count as dropped. */
  discardHeldEvents(): void {
    for (const receipt of this.#held?.keys() ?? []) this.#takeHeld(receipt, () => {});
  }

  /** Drops the events that are not encoded yet. */
  dropEvents(): void {
    const noteDropped = (_event: SharedEvent, source: AtMostOnceSubscription): void => {
      if (!this.#broken) source.noteDropped();
    };
    for (const receipt of this.#held?.keys() ?? []) this.#takeHeld(receipt, noteDropped);
    const drop = (event: SharedEvent, source: AtMostOnceSubscription): void => {
      noteDropped(event, source);
      this.#release(event);
    };
    for (const each of this.#line) while (each instanceof UnencodedEvents && !each.isEmpty) each.shift(drop);
    this.#line = this.#line.filter((each) => each instanceof Chunk);
  }

  #takeHeld(receipt: PendingReceipt, use: (event: SharedEvent, source: AtMostOnceSubscription) => void): void {
    const run = this.#held?.get(receipt);
    this.#held?.delete(receipt);
    while (run && !run.isEmpty)
      run.shift((event, source) => {
        use(event, source);
        this.heldEvents--;
        this.#session.memory.release(event);
      });
  }

  /** A chunk with room for a frame and what `endFrame` adds to it. Write at its `used`, then call `endFrame`. */
  reserve(frameBytes: number): Chunk {
    const bytes = frameBytes + (this.#framing?.maxAddedBytes ?? 1);
    const open = this.#open;
    if (open && open.used + bytes <= open.bytes.length) return open;
    // One turn can fill many chunks, so the memory budget is updated as each one fills, and not only at the write.
    if (open) this.#session.outputChanged(0);
    if (open && open.used + bytes <= LARGEST_POOLED_BUFFER) return this.#grow(open, bytes);
    const expected = Math.min(open ? open.used : this.#lastWriteBytes, LARGEST_POOLED_BUFFER);
    this.#open = new Chunk(this.#services.pool.take(Math.max(bytes, expected)), false);
    this.#line.push(this.#open);
    return this.#open;
  }

  /** Moves the chunk to a larger buffer, because copying is cheaper than a second write. */
  #grow(chunk: Chunk, bytes: number): Chunk {
    const smaller = chunk.bytes;
    chunk.bytes = this.#services.pool.take(chunk.used + bytes);
    chunk.bytes.set(smaller.subarray(0, chunk.used));
    this.#services.pool.give(smaller);
    return chunk;
  }

  /** Ends a frame at `frameEnd`, in the chunk that `reserve` gave. */
  endFrame(chunk: Chunk, frameEnd: number, body?: Uint8Array, tracker?: WriteTracker): void {
    let end = frameEnd;
    if (this.#framing) end = this.#framing.wrap(chunk.bytes, chunk.used, end, body);
    else if (this.endsFramesWithLf) chunk.bytes[end++] = HEART_BEAT;
    this.encodedBytes += end - chunk.used;
    this.#services.scheduler.outputBytes += end - chunk.used;
    chunk.used = end;
    chunk.frames++;
    this.#waitingFrames++;
    if (tracker) {
      chunk.trackers ??= [];
      chunk.trackers.push(tracker);
    }
    if (this.#state === "writing" || this.#state === "stuck") this.#session.outputChanged(0);
    this.#wake();
  }

  #wake(): void {
    if (this.#state !== "idle") return;
    this.#state = "due";
    queueMicrotask(this.#writeNext);
  }

  /** Adds a large body, without copying it, after a head that ends at `end`. The caller then adds the frame's NUL. */
  borrowBody(chunk: Chunk, end: number, body: Uint8Array): void {
    const bodyChunk = new Chunk(body, true);
    this.encodedBytes += end - chunk.used + body.length;
    this.borrowedBytes += body.length;
    this.#services.scheduler.outputBytes += body.length;
    chunk.used = end;
    bodyChunk.used = body.length;
    chunk.endsInFrame = bodyChunk.endsInFrame = true;
    this.#line.push(bodyChunk);
    this.#open = undefined;
    this.#lastWriteBytes = 0;
    this.#session.account.share(body);
  }

  /** Adds a frame that is not a MESSAGE. */
  writeControl(frame: Uint8Array): void {
    const chunk = this.reserve(frame.length);
    chunk.bytes.set(frame, chunk.used);
    this.#endControlFrame(chunk, chunk.used + frame.length);
  }

  writeReceipt(id: string, version: Version): void {
    const chunk = this.reserve(maxReceiptBytes(id));
    this.#endControlFrame(chunk, writeReceipt(id, version, chunk.bytes, chunk.used));
  }

  #endControlFrame(chunk: Chunk, frameEnd: number): void {
    chunk.controlBytes += frameEnd - chunk.used;
    this.controlBytes += frameEnd - chunk.used;
    this.endFrame(chunk, frameEnd);
  }

  beat(): void {
    if (this.#state === "idle") this.writeControl(Uint8Array.of(HEART_BEAT));
  }

  /** Drops every frame that the socket has not begun to take. */
  dropFrames(): void {
    this.dropEvents();
    const chunks = this.#line as Chunk[];
    const firstWhole = chunks.findIndex((chunk) => !chunk.endsInFrame);
    this.#open = undefined;
    for (const chunk of chunks.splice(firstWhole + 1)) this.#finish(chunk, false);
  }

  /** Half-closes the socket once all output has been written, or a write has failed. */
  async close(): Promise<void> {
    this.discardHeldEvents();
    if (this.#state !== "idle") {
      await new Promise<void>((resolve) => {
        this.#onFlushed = resolve;
      });
    }
    await this.#writer.close().catch(() => {});
  }

  readonly #writeNext = (): void => {
    const chunk = this.#line[0];
    if (!chunk) {
      this.#state = "idle";
      this.#onFlushed?.();
      this.#offerRoom();
      return;
    }
    if (chunk instanceof UnencodedEvents) {
      this.#encoding ??= this.#services.scheduler.job((slice) => this.#encodeFirst(slice));
      this.#encoding.run(true);
      return;
    }
    if (chunk === this.#open) this.#open = undefined;
    this.#state = "writing";
    if (!chunk.borrowed) this.#lastWriteBytes = chunk.used;
    this.#writer.write(chunk.bytes.subarray(0, chunk.used)).then(this.#written, this.#writeFailed);
    this.#session.outputChanged(0);
  };

  /** Encodes enough of the events at the front of the line for one write, and puts those chunks ahead of the rest. */
  #encodeFirst(slice: Slice): void {
    const { budget } = this.#services;
    const [rest, open] = [this.#line, this.#open];
    const [run] = rest;
    if (run instanceof UnencodedEvents) {
      const enough = this.encodedBytes + Math.min(budget.output.limit, LARGEST_POOLED_BUFFER) / 2;
      this.#line = [];
      this.#open = undefined;
      while (!run.isEmpty && this.encodedBytes < enough && slice.goesOn) run.shift(this.#encodeKept);
      this.#line.push(...rest.slice(Number(run.isEmpty)));
      this.#open = open;
    }
    queueMicrotask(this.#writeNext);
  }

  readonly #encodeKept = (event: SharedEvent, source: AtMostOnceSubscription): void => {
    this.#encodeEvent(event.message, source);
    this.#release(event);
  };

  #encodeEvent(message: Message, source: AtMostOnceSubscription): void {
    const { budget } = this.#services;
    const { length } = message.body;
    // A transport with framing has to copy a large body. If that could exceed the memory budget, the event is dropped,
    // which is better than having a connection evicted.
    const copies = !this.splitsFrames && length >= LARGE_BODY_BYTES;
    if (copies && budget.bytes + 2 * length > budget.limit) source.noteDropped();
    else source.encode(message);
    if (copies) this.#session.outputChanged(0);
  }

  #release(event: SharedEvent): void {
    this.#unencodedBytes -= event.frameBytes;
    this.#waitingFrames--;
    this.#session.memory.release(event);
  }

  readonly #written = (): void => {
    const chunk = this.#endWrite();
    this.#finish(chunk, true);
    if (!chunk.borrowed) this.#services.pool.give(chunk.bytes);
    this.#offerRoom();
    this.#session.outputChanged(chunk.used);
    this.#writeNext();
  };

  readonly #writeFailed = (): void => {
    this.#broken = true;
    this.#open = undefined;
    this.dropEvents();
    for (const chunk of [this.#endWrite(), ...(this.#line.splice(0) as Chunk[])]) this.#finish(chunk, false);
    this.#session.outputChanged(0);
    this.#writeNext();
  };

  /** Resumes the subscriptions that wait for room, starting with the one whose last MESSAGE is the oldest. */
  #offerRoom(): void {
    if (!this.#waitingSources?.size) return;
    for (const source of [...this.#waitingSources].sort((a, b) => a.lastNumber - b.lastNumber))
      if (this.hasRoomFor(source) && this.#waitingSources.delete(source)) source.resume();
  }

  #endWrite(): Chunk {
    this.#state = "due";
    this.#cancelStuckCheck?.();
    this.#cancelStuckCheck = undefined;
    return this.#line.shift() as Chunk;
  }

  #finish(chunk: Chunk, taken: boolean): void {
    this.encodedBytes -= chunk.used;
    this.controlBytes -= chunk.controlBytes;
    this.#waitingFrames -= chunk.frames;
    if (chunk.borrowed) {
      this.borrowedBytes -= chunk.used;
      this.#session.account.unshare(chunk.bytes);
    }
    if (chunk.trackers) for (const tracker of chunk.trackers) tracker.written(taken);
  }
}
