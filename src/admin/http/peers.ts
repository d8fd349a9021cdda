// The admin port's connection cap and deadlines. The HTTP server's own options cannot do this job:
//
// - Bun, Deno and Node apply `headersTimeout`, `requestTimeout` and `maxConnections` only to sockets that the HTTP
//   server accepted itself. With TLS, another server accepts the socket and hands it over after the handshake.
// - `requestTimeout` is the same for every route, so it would cut a long import short.
// - `maxConnections` refuses the newcomer, so idle connections could keep the probes out.
// - A socket's `timeout` starts again with every byte, so it never ends a request that arrives a byte at a time.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Cancel, Clock } from "../../broker/clock.ts";

export const MAX_CONNECTIONS = 128;
/** For the TLS handshake with the request's head, for its body, for each piece of the answer, and between requests. */
export const PATIENCE_MS = 15_000;
/** Requests that one connection may have sent ahead. Each would hold its answer in memory until the peer read it. */
const MAX_UNANSWERED = 4;

/** What a long upload or answer can do to its connection. */
export interface HttpExchange {
  /** The IP address of the client, or else of a proxy that may name the client in a header. */
  readonly address: string | undefined;
  /** Renews the deadline. */
  noteProgress(): void;
  /** The caller is an operator. Until then the connection may be closed to make room, as a guesser's must be. */
  noteAdmitted(): void;
  cut(): void;
}

interface HttpPeer {
  readonly socket: Socket;
  cancelDeadline?: Cancel;
  unanswered: number;
  isAdmitted?: boolean;
  /** The address that a trusted proxy has given in a PROXY header. */
  client?: string | undefined;
  /** The latest request, until it is answered. */
  exchange?: { readonly request: IncomingMessage; readonly response: ServerResponse } | undefined;
}

/** A TLS request's socket is not the accepted one, but the two share an address. */
function addressOf(socket: Socket): string {
  return `${socket.remoteAddress} ${socket.remotePort}`;
}

/** True while the peer waits for the server, as for a query's responder or a backup. No deadline applies then. */
function awaitsAnswer({ exchange }: HttpPeer): boolean {
  return exchange?.request.complete === true && !exchange.response.headersSent;
}

export class HttpPeers {
  /** Least recently active first. */
  readonly #peers = new Map<string, HttpPeer>();
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  accept(socket: Socket): Pick<HttpPeer, "client"> {
    const address = addressOf(socket);
    const peer: HttpPeer = { socket, unanswered: 0 };
    socket.on("error", () => {}).on("close", () => this.#drop(address, peer));
    this.#peers.set(address, peer);
    this.#renewDeadline(address, peer);
    if (this.#peers.size > MAX_CONNECTIONS) this.#makeRoom();
    return peer;
  }

  /** Returns undefined, and closes the connection, if the request is not to be served. */
  follow(request: IncomingMessage, response: ServerResponse): HttpExchange | undefined {
    const address = addressOf(request.socket);
    const peer = this.#peers.get(address);
    if (!peer || ++peer.unanswered > MAX_UNANSWERED) {
      request.socket.destroy();
      return undefined;
    }
    this.#peers.delete(address);
    this.#peers.set(address, peer);
    peer.exchange = { request, response };
    peer.isAdmitted = false;
    this.#renewDeadline(address, peer);
    response.on("drain", () => this.#renewDeadline(address, peer));
    response.on("finish", () => {
      peer.unanswered--;
      if (peer.exchange?.response === response) peer.exchange = undefined;
      this.#renewDeadline(address, peer);
    });
    return {
      address: peer.client ?? request.socket.remoteAddress,
      noteProgress: () => this.#renewDeadline(address, peer),
      noteAdmitted: () => {
        peer.isAdmitted = true;
      },
      cut: () => this.#drop(address, peer),
    };
  }

  dropAll(): void {
    for (const [address, peer] of this.#peers) this.#drop(address, peer);
  }

  #renewDeadline(address: string, peer: HttpPeer): void {
    if (this.#peers.get(address) !== peer) return;
    peer.cancelDeadline?.();
    peer.cancelDeadline = this.#clock.after(PATIENCE_MS, () =>
      awaitsAnswer(peer) ? this.#renewDeadline(address, peer) : this.#drop(address, peer),
    );
  }

  /**
   * Closes the least recently active connection that has no operator's complete request to be answered, so that idle
   * ones and guessers cannot keep the probes out. If all the others are being served, that is the newcomer.
   */
  #makeRoom(): void {
    for (const [address, peer] of this.#peers) {
      if (peer.isAdmitted && peer.exchange?.request.complete) continue;
      this.#drop(address, peer);
      return;
    }
  }

  #drop(address: string, peer: HttpPeer): void {
    peer.cancelDeadline?.();
    if (this.#peers.get(address) === peer) this.#peers.delete(address);
    peer.socket.destroy();
  }
}
