import { setImmediate } from "node:timers/promises";
import { ProtocolError } from "../profiles/refusals.ts";
import type { Connection, Framing, PeerInfo } from "../session/connection.ts";

/** What a `WebSocketStream`, a `Deno.Conn` or one end of two `TransformStream`s is. */
export interface StreamPair {
  readonly readable: ReadableStream<Uint8Array | ArrayBuffer | string>;
  /** Each chunk is one whole frame or heart-beat, and is the stream's to keep. */
  readonly writable: WritableStream<Uint8Array>;
}

const LENGTH_BYTES = 4;
/** Marks where each frame ends, so that a turn's output can be taken apart again. */
const LENGTH_PREFIX: Framing = {
  maxAddedBytes: LENGTH_BYTES,
  wrap(bytes, start, end) {
    bytes.copyWithin(start + LENGTH_BYTES, start, end);
    new DataView(bytes.buffer, bytes.byteOffset).setUint32(start, end - start);
    return end + LENGTH_BYTES;
  },
};

/** A stream in this process can always have another chunk ready, so the sockets get a turn after this much. */
const TURN_BYTES = 256 * 1024;
const READ_BYTES = 4096;

const utf8 = new TextEncoder();
const ignore = (): void => {};

/** Gives any pair of streams the manners of a socket. */
export class StreamConnection implements Connection {
  readonly transport: Connection["transport"];
  readonly remote: Connection["remote"];
  readonly principal: Connection["principal"];
  readonly framing = LENGTH_PREFIX;
  readonly readable: ReadableStream<Uint8Array>;
  readonly writable: WritableStream<Uint8Array>;
  /** Resolves once it has let go of the streams. */
  readonly ended: Promise<void>;
  readonly #reader: ReadableStreamDefaultReader<Uint8Array | ArrayBuffer | string>;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  #onEnded = ignore;
  #failWrite: ((error: Error) => void) | undefined;
  #isDestroyed = false;

  constructor({ readable, writable }: StreamPair, { transport, remote, principal }: PeerInfo) {
    this.transport = transport;
    this.remote = remote;
    this.principal = principal;
    this.#reader = readable.getReader() as ReadableStreamDefaultReader<Uint8Array | ArrayBuffer | string>;
    this.#writer = writable.getWriter();
    this.ended = new Promise((resolve) => {
      this.#onEnded = resolve;
    });
    let turnBytes = 0;
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> => {
      if (turnBytes >= TURN_BYTES) turnBytes = await setImmediate(0);
      const chunk = await this.#read();
      turnBytes += READ_BYTES + (chunk?.length ?? 0);
      if (chunk) controller.enqueue(chunk);
      else controller.close();
    };
    this.readable = new ReadableStream<Uint8Array>({ pull }, { highWaterMark: 0 });
    this.writable = new WritableStream<Uint8Array>({
      write: (chunk) => this.#untilDestroyed(() => this.#write(chunk)),
      close: () => this.#untilDestroyed(() => this.#writer.close()),
    });
    // Nobody is there to write to.
    this.#writer.closed.catch(() => this.#reader.cancel().catch(ignore));
  }

  readonly destroy = (): void => {
    this.#isDestroyed = true;
    this.#failWrite?.(closed());
    this.#reader.cancel().catch(ignore);
    this.#writer.abort(closed()).catch(ignore);
    this.#onEnded();
  };

  /** A stream that fails has ended, as a socket would have, unless it has something to tell the client. */
  async #read(): Promise<Uint8Array | undefined> {
    const { done, value } = await this.#reader.read().catch((error: unknown) => {
      if (error instanceof ProtocolError) throw error;
      return { done: true, value: undefined } as const;
    });
    if (done) return undefined;
    if (typeof value === "string") return utf8.encode(value);
    // A copy, since frames are views of it and its maker may fill it again.
    if (value instanceof Uint8Array) return new Uint8Array(value);
    if (value instanceof ArrayBuffer) return new Uint8Array(value.slice(0));
    throw new ProtocolError("malformed frame", "A stream's chunks must be Uint8Arrays, ArrayBuffers or strings.");
  }

  async #write(chunk: Uint8Array): Promise<void> {
    const lengths = new DataView(chunk.buffer, chunk.byteOffset);
    for (let at = 0; at < chunk.length; ) {
      const start = at + LENGTH_BYTES;
      at = start + lengths.getUint32(at);
      await this.#writer.write(chunk.slice(start, at));
    }
  }

  /** Aborting a stream waits for the write that it is stuck in. */
  #untilDestroyed(work: () => Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#failWrite = reject;
      if (this.#isDestroyed) reject(closed());
      else work().then(resolve, reject);
    });
  }
}

function closed(): Error {
  return new Error("the connection is closed");
}
