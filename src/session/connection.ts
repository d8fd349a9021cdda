import type { Principal } from "../access/gatekeeper.ts";
import type { Address, ClientCertificate } from "../access/network/listener.ts";

/** "stream" is a connection handed over by an embedding application. "local" is that application's own client. */
export type Transport = "tcp" | "tls" | "ws" | "wss" | "stream" | "local";

/** For a transport that sends each STOMP frame as a message of its own, as WebSocket does. */
export interface Framing {
  readonly maxAddedBytes: number;
  /**
   * Wraps the frame between these offsets as one message, in place, and returns the offset at which the message ends.
   * All of a frame is UTF-8, except perhaps its `body`.
   */
  wrap(bytes: Uint8Array, start: number, end: number, body?: Uint8Array): number;
}

/** A peer's transport and address, and any proof of who it is. */
export interface PeerInfo {
  readonly transport: Transport;
  /** The client, as far as trusted proxies have named it. */
  readonly remote: Address;
  /** Set if the application has done the login. */
  readonly principal?: Principal | undefined;
  readonly certificate?: ClientCertificate | undefined;
}

/** One peer's bytes, whatever carries them. */
export interface Connection extends PeerInfo {
  /**
   * The peer's bytes. The socket is read only as fast as this stream is (backpressure), and no chunk is reused. When
   * the peer's side ends for any reason, the stream closes after the bytes that have arrived. It errors only with a
   * `ProtocolError` to be sent to the peer. An empty chunk, such as a WebSocket pong, shows that the peer is alive.
   */
  readonly readable: ReadableStream<Uint8Array>;
  /**
   * A write resolves once the socket has taken all of it, and the chunk's memory may then be reused. It rejects if the
   * peer is gone. Closing half-closes the socket.
   */
  readonly writable: WritableStream<Uint8Array>;
  /** If this is set, every frame and heart-beat must go through `wrap` before it is written. */
  readonly framing?: Framing;
  /** Frees the socket at once. Any waiting write rejects and `readable` closes. Safe to call again. */
  destroy(): void;
}

/** What a runtime sees of a socket's connection slot. Either `start` or `abandon` is called, once. */
export interface Admission {
  /** True if the socket comes from a trusted proxy, whose PROXY header is believed. */
  readonly isFromProxy: boolean;
  /** Logs that the peer speaks another protocol than this port does. */
  report(mismatch: string, remote: Address): void;
  /** The transport's own handshake is done. */
  start(connection: Connection): void;
  /** The socket closed before the transport's handshake was done. */
  abandon(): void;
}

/** Called at accept. The server calls `destroy` on a socket that is too slow to start, or for which it has no room. */
export type Admit = (destroy: () => void, host: string) => Admission;
