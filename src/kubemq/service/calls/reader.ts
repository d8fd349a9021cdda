import type { ServerHttp2Stream } from "node:http2";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Cancel, Clock } from "../../../broker/clock.ts";
import type { Job, Slice } from "../../../broker/sharing/scheduler.ts";
import { GrpcFrameReader, invalid } from "../../framing.ts";
import type { ServiceOptions } from "../options.ts";
import { type GrpcPeer, STREAM_WINDOW_BYTES } from "../peer.ts";
import type { ServerCall } from "./call.ts";

const STALL_MS = 30_000;
/** The memory that keeping a chunk takes besides its bytes. It matters when a client sends one byte at a time. */
const PIECE_BYTES = 128;

/** The messages arriving on one call. Whatever waits here, whole or not, counts against the buffer budget. */
export class CallReader {
  readonly #stream: ServerHttp2Stream;
  readonly #peer: GrpcPeer;
  readonly #clock: Clock;
  readonly #receiving: Job;
  readonly #call: ServerCall;
  readonly #frames: GrpcFrameReader;
  #chargedBytes = 0;
  #paused = false;
  #ended: boolean;
  #closed = false;
  #lastProgressAt = 0;
  #cancelStallTimer: Cancel | undefined;
  #afterItsTurn: (() => void) | undefined;

  constructor(stream: ServerHttp2Stream, peer: GrpcPeer, options: ServiceOptions, maxBytes: number, call: ServerCall) {
    const { clock, scheduler } = options;
    this.#stream = stream;
    this.#peer = peer;
    this.#clock = clock;
    this.#receiving = scheduler.job((slice) => this.#receive(slice));
    this.#call = call;
    this.#frames = new GrpcFrameReader(maxBytes);
    // Deno may already have announced the end of a stream that had no data.
    this.#ended = stream.readableEnded;
    stream.on("data", (chunk: Buffer) => {
      if (this.#closed || chunk.length === 0) return;
      peer.traffic.bytesIn += chunk.length;
      this.#frames.push(chunk);
      this.#lastProgressAt = clock.elapsed();
      this.pump();
    });
    stream.on("end", () => {
      this.#ended = true;
      this.pump();
    });
  }

  pump(): void {
    this.#receiving.run();
    if (this.#receiving.isWaiting) this.#regulate();
  }

  #receive(slice: Slice): void {
    try {
      while (!this.#closed && this.#call.wantsMore) {
        if (this.#frames.bufferedBytes > 0 && !slice.goesOn) {
          this.#receiving.run();
          break;
        }
        const message = this.#frames.next();
        if (message) {
          this.#call.receive(message);
          continue;
        }
        if (this.#ended) this.#finish();
        else if (this.#frames.isMidMessage) this.#cancelStallTimer ??= this.#clock.after(STALL_MS, this.#checkProgress);
        break;
      }
    } catch (error) {
      this.#call.fail(error);
    }
    this.#regulate();
    if (!this.#receiving.isWaiting) this.#afterItsTurn?.();
  }

  /**
   * Runs `action` once the messages that wait only for the scheduler have been handled. They arrived before the stream
   * closed, so they must not be dropped with it.
   */
  afterItsTurn(action: () => void): void {
    if (this.#receiving.isWaiting) this.#afterItsTurn = action;
    else action();
  }

  /** Drops what is waiting and whatever else arrives. */
  close(): void {
    this.#closed = true;
    this.#cancelStallTimer?.();
    this.#frames.clear();
    this.#regulate();
  }

  #finish(): void {
    if (this.#frames.isMidMessage) throw invalid("the stream ended in the middle of a message");
    this.close();
    this.#call.finish();
  }

  #regulate(): void {
    const { bufferedBytes, pieces } = this.#frames;
    const paused = bufferedBytes >= STREAM_WINDOW_BYTES && (!this.#call.wantsMore || this.#receiving.isWaiting);
    // A paused stream goes on filling its window inside the HTTP/2 layer.
    const bytes = bufferedBytes + pieces * PIECE_BYTES + (paused ? STREAM_WINDOW_BYTES : 0);
    this.#peer.charge(bytes - this.#chargedBytes);
    this.#chargedBytes = bytes;
    if (paused === this.#paused) return;
    this.#paused = paused;
    this.#lastProgressAt = this.#clock.elapsed();
    if (paused) this.#stream.pause();
    else this.#stream.resume();
  }

  readonly #checkProgress = (): void => {
    this.#cancelStallTimer = undefined;
    if (!this.#frames.isMidMessage || !this.#call.wantsMore || this.#receiving.isWaiting) return;
    const remainingMs = this.#lastProgressAt + STALL_MS - this.#clock.elapsed();
    if (remainingMs > 0) this.#cancelStallTimer = this.#clock.after(remainingMs, this.#checkProgress);
    else this.#call.fail(new ConnectError("a partly sent message made no progress for 30 s", Code.DeadlineExceeded));
  };
}
