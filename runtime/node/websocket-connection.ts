import { isUtf8 } from "node:buffer";
import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import { type Cancel, type Clock, systemClock } from "../../src/broker/clock.ts";
import { splitFrames } from "../../src/codec/split.ts";
import type { WebSocketOptions } from "../../src/runtime.ts";
import type { Connection, Transport } from "../../src/session/connection.ts";
import type { Arrival } from "./accept.ts";
import { PushedInput } from "./pushed-input.ts";

const NORMAL_CLOSURE = 1000;
/** What surrounds the payload of a client's ping or pong. */
const CONTROL_HEADER_BYTES = 6;
/** After our close, `ws` would go on collecting a message that nobody wants. Past this much it is cut off. */
const MAX_HELD_AFTER_CLOSE_BYTES = 256 * 1024;
/** Real time for the peer to read our last frame before that cut. */
const CUT_OFF_DELAY_MS = 250;
const TEXT = { binary: false };
const BINARY = { binary: true };

/** Incoming messages are read as one stream of bytes, and each outgoing frame is a message of its own. */
export class WebSocketConnection implements Connection {
  readonly transport: Transport;
  readonly remote: Connection["remote"];
  readonly certificateName: string | undefined;
  readonly readable: ReadableStream<Uint8Array>;
  readonly writable: WritableStream<Uint8Array>;
  /** Of a message that is not whole yet. Short by at most one socket read. */
  heldBytes = 0;
  readonly #webSocket: WebSocket;
  readonly #socket: Socket;
  readonly #clock: Clock;
  readonly #input: PushedInput;
  /** The messages of the socket read in hand, which go on as one chunk. */
  #batch: Buffer[] | undefined;
  #failWrite: ((error: Error) => void) | undefined;
  #cancelTimer: Cancel | undefined;
  #heardFrom = false;
  #pingUnsent = false;
  #cuttingOff = false;

  constructor(webSocket: WebSocket, { socket, certificateName }: Arrival, options: WebSocketOptions) {
    this.transport = options.certificates ? "wss" : "ws";
    this.remote = { host: socket.remoteAddress ?? "", port: socket.remotePort ?? 0 };
    this.certificateName = certificateName;
    this.#webSocket = webSocket;
    this.#socket = socket;
    this.#clock = options.clock;
    this.#input = new PushedInput({
      pause: () => webSocket.pause(),
      resume: () => this.#cuttingOff || webSocket.resume(),
    });
    this.readable = this.#input.readable;
    this.writable = new WritableStream<Uint8Array>({
      write: (chunk) => this.#write(chunk),
      close: () => this.#close(),
      abort: () => this.destroy(),
    });

    // Ahead of `ws`, whose messages then take their bytes off the count.
    socket.prependListener("data", (bytes: Buffer) => this.#onBytes(bytes.length));
    webSocket.on("message", (message: Buffer) => {
      this.heldBytes = 0;
      this.#openBatch().push(message);
    });
    for (const control of ["ping", "pong"])
      webSocket.on(control, (payload: Buffer) => {
        this.heldBytes = Math.max(this.heldBytes - payload.length - CONTROL_HEADER_BYTES, 0);
      });
    // `ws` has sent the close code that names the peer's mistake.
    webSocket.on("error", () => this.#end());
    webSocket.on("close", () => this.destroy());
    if (options.pingIntervalMs > 0) this.#pingWhenSilent(options.pingIntervalMs / 2);
  }

  destroy(): void {
    this.#end();
    this.#failWrite?.(new Error("the WebSocket is closed"));
    this.#socket.destroy();
  }

  /** Any bytes at all, a pong's or part of a long message's, lead to a chunk and so count as a sign of life. */
  #onBytes(count: number): void {
    this.heldBytes += count;
    this.#heardFrom = true;
    this.#openBatch();
  }

  #openBatch(): Buffer[] {
    if (!this.#batch) queueMicrotask(() => this.#passOn());
    this.#batch ??= [];
    return this.#batch;
  }

  #passOn(): void {
    const batch = this.#batch;
    this.#batch = undefined;
    if (!batch) return;
    this.#input.push(batch.length === 1 ? (batch[0] as Buffer) : Buffer.concat(batch));
    this.#cutOffIfHoarding();
  }

  #write(chunk: Uint8Array): Promise<void> {
    return new Promise((resolve, reject) => {
      const frames = splitFrames(chunk);
      if (frames.length === 0) return resolve();
      const finish = (error?: Error): void => (error ? reject(error) : resolve());
      this.#failWrite = reject;
      this.#socket.cork();
      for (const [index, frame] of frames.entries())
        this.#webSocket.send(frame, isUtf8(frame) ? TEXT : BINARY, index === frames.length - 1 ? finish : undefined);
      this.#socket.uncork();
    });
  }

  #close(): void {
    this.#webSocket.close(NORMAL_CLOSURE);
    this.#cutOffIfHoarding();
  }

  #cutOffIfHoarding(): void {
    if (this.#webSocket.readyState === this.#webSocket.OPEN || this.heldBytes <= MAX_HELD_AFTER_CLOSE_BYTES) return;
    if (this.#cuttingOff) return;
    this.#cuttingOff = true;
    this.#webSocket.pause();
    this.#cancelTimer?.();
    this.#cancelTimer = systemClock.after(CUT_OFF_DELAY_MS, () => this.destroy());
  }

  /** A browser answers pings even while it starves a background tab of the timers that send heart-beats. */
  #pingWhenSilent(checkEveryMs: number): void {
    this.#cancelTimer = this.#clock.after(checkEveryMs, () => {
      this.#pingWhenSilent(checkEveryMs);
      if (!this.#heardFrom && !this.#pingUnsent) {
        this.#pingUnsent = true;
        this.#webSocket.ping(undefined, false, () => {
          this.#pingUnsent = false;
        });
      }
      this.#heardFrom = false;
    });
  }

  #end(): void {
    this.#passOn();
    this.#cancelTimer?.();
    this.heldBytes = 0;
    this.#input.end();
  }
}
