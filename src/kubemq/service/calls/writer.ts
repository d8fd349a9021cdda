import type { OutgoingHttpHeaders, ServerHttp2Stream } from "node:http2";
import type { ConnectError } from "@connectrpc/connect";
import { type Deferred, defer } from "../../../broker/confirmation.ts";
import type { GrpcFrame } from "../../framing.ts";
import type { GrpcPeer } from "../peer.ts";

/** From this size a message is written without being copied, and the budget counts it once for all its subscribers. */
const LARGE_BYTES = 64 * 1024;
const HEADERS = { ":status": 200, "content-type": "application/grpc", "grpc-accept-encoding": "identity" };

/** The frames leaving on one call. A turn's frames share one write, and count against the budget until it is done. */
export class CallWriter {
  /** Not yet taken by the socket. */
  waitingBytes = 0;
  readonly #stream: ServerHttp2Stream;
  readonly #peer: GrpcPeer;
  readonly #onProgress: () => void;
  readonly #large: Uint8Array[] = [];
  readonly #awaited = new Set<Deferred<boolean>>();
  #batch: Uint8Array[] = [];
  #batchTaken: Deferred<boolean> | undefined;
  #chargedBytes = 0;
  #closed = false;

  constructor(stream: ServerHttp2Stream, peer: GrpcPeer, onProgress: () => void) {
    this.#stream = stream;
    this.#peer = peer;
    this.#onProgress = onProgress;
  }

  get #isWritable(): boolean {
    return !this.#closed && !this.#stream.closed && !this.#stream.destroyed && !this.#stream.writableEnded;
  }

  sendHeaders(): void {
    if (this.#isWritable && !this.#stream.headersSent) this.#stream.respond(HEADERS, { waitForTrailers: true });
  }

  add(frame: GrpcFrame): void {
    if (!this.#isWritable) return;
    if (this.#batch.length === 0) queueMicrotask(this.#flush);
    for (const piece of frame) {
      this.#batch.push(piece);
      this.waitingBytes += piece.length;
    }
  }

  /** Adds a frame. Resolves to true if the socket took the frame while the stream was still open. */
  deliver(frame: GrpcFrame): Promise<boolean> {
    if (!this.#isWritable) return Promise.resolve(false);
    this.add(frame);
    this.#batchTaken ??= defer();
    this.#awaited.add(this.#batchTaken);
    return this.#batchTaken.promise;
  }

  /** Sends the status after whatever is waiting. */
  end(error: ConnectError | undefined): void {
    this.#flush();
    if (!this.#isWritable) return;
    const status: OutgoingHttpHeaders = { "grpc-status": String(error?.code ?? 0) };
    if (error) status["grpc-message"] = percentEncoded(error.rawMessage);
    if (!this.#stream.headersSent) {
      this.#stream.respond({ ...HEADERS, ...status }, { endStream: true });
      return;
    }
    this.#stream.once("wantTrailers", () => {
      if (!this.#stream.closed && !this.#stream.destroyed) this.#stream.sendTrailers(status);
    });
    this.#stream.end();
  }

  /** Call when the stream is gone. Unfinished writes may never call back, so their memory is given back here. */
  close(): void {
    this.#closed = true;
    this.#batch = [];
    this.#peer.charge(-this.#chargedBytes);
    for (const piece of this.#large.splice(0)) this.#peer.account.unshare(piece);
    for (const taken of this.#awaited) taken.resolve(false);
  }

  readonly #flush = (): void => {
    const pieces = this.#batch;
    const taken = this.#batchTaken;
    this.#batch = [];
    this.#batchTaken = undefined;
    if (pieces.length === 0 || !this.#isWritable) return;
    this.sendHeaders();
    let start = 0;
    for (const [index, piece] of pieces.entries()) {
      if (piece.length < LARGE_BYTES) continue;
      this.#write(Buffer.concat(pieces.slice(start, index)), false, undefined);
      start = index + 1;
      this.#write(piece, true, start === pieces.length ? taken : undefined);
    }
    if (start < pieces.length) this.#write(Buffer.concat(pieces.slice(start)), false, taken);
  };

  #write(bytes: Uint8Array, isLarge: boolean, taken: Deferred<boolean> | undefined): void {
    if (isLarge) {
      this.#large.push(bytes);
      this.#peer.account.share(bytes);
    } else this.#charge(bytes.length);
    this.#stream.write(bytes, (error) => {
      if (this.#closed) return;
      if (isLarge) this.#peer.account.unshare(this.#large.shift() as Uint8Array);
      else this.#charge(-bytes.length);
      this.waitingBytes -= bytes.length;
      this.#peer.traffic.bytesOut += bytes.length;
      if (taken && this.#awaited.delete(taken))
        taken.resolve(!error && !this.#stream.closed && !this.#stream.destroyed);
      this.#onProgress();
    });
  }

  #charge(bytes: number): void {
    this.#chargedBytes += bytes;
    this.#peer.charge(bytes);
  }
}

/** gRPC escapes only `%` and bytes outside printable ASCII. HTTP/2 also forbids a space at either end of a value. */
function percentEncoded(text: string): string {
  return text.replace(/[^ -$&-~]+|^ | $/g, (run) =>
    Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"),
  );
}
