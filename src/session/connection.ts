export type Transport = "tcp" | "tls" | "ws" | "wss";

/** For a transport that sends each frame as a message of its own. */
export interface Framing {
  readonly maxAddedBytes: number;
  /** Turns the frame at these offsets into a message, where it lies, and returns where that ends. */
  wrap(bytes: Uint8Array, start: number, end: number): number;
}

/** One peer's bytes, whatever carries them. */
export interface Connection {
  readonly transport: Transport;
  readonly remote: { readonly host: string; readonly port: number };
  /** The common name of a verified client certificate. */
  readonly certificateName?: string | undefined;
  /**
   * Reads from the socket only as fast as it is read itself, and never reuses a chunk. It closes, after what has
   * already arrived, when the peer's side ends for any reason; it never errors. An empty chunk is a sign of life.
   */
  readonly readable: ReadableStream<Uint8Array>;
  /**
   * A write resolves once the socket has taken all of it, and the chunk's memory may then be reused. It rejects if the
   * peer is gone. Closing half-closes the socket.
   */
  readonly writable: WritableStream<Uint8Array>;
  /** With this, all that is written must have been through it, a frame or a heart-beat at a time. */
  readonly framing?: Framing;
  /** Frees the socket at once. Any waiting write rejects and `readable` closes. Safe to call again. */
  destroy(): void;
}

/** A socket's place among the connections, from the moment of accept. Exactly one of its methods is called, once. */
export interface Admission {
  /** The transport's own handshake is done. */
  start(connection: Connection): void;
  /** The socket closed before that. */
  abandon(): void;
}

/** Called at accept. The server calls `destroy` on a socket that is too slow to start, or for which it has no room. */
export type Admit = (destroy: () => void) => Admission;
