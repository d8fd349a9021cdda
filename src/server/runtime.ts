import type { TrustedProxies } from "../access/network/addresses.ts";
import type { Address, Certificates, Listener, TerminateTls } from "../access/network/listener.ts";
import type { Clock } from "../broker/clock.ts";
import type { Admit } from "../session/connection.ts";

export interface WebSocketOptions {
  readonly certificates: Certificates | undefined;
  /** Decides from the upgrade request's Origin and Host headers. */
  allowsOrigin(origin: string | undefined, host: string | undefined): boolean;
  readonly proxies: TrustedProxies;
  readonly maxMessageBytes: number;
  readonly clock: Clock;
  /** A pong is a sign of life. 0 sends no pings. */
  readonly pingIntervalMs: number;
}

/** The sockets of one JavaScript runtime. A failure to listen rejects with an error that has the system's `code`. */
export interface Runtime {
  /** Such as "Bun 1.5.0". */
  readonly name: string;
  /** Frees what is no longer reachable, now. */
  collectGarbage(): void;
  /**
   * Calls back after the event loop has polled the sockets. Only a runtime whose `setImmediate` can run first has it.
   */
  readonly afterSockets?: (resume: () => void) => void;
  /** For the listeners that speak HTTP. */
  readonly tlsTerminator: TerminateTls;
  listenTcp(address: Address, admit: Admit): Promise<Listener>;
  listenTls(address: Address, certificates: Certificates, admit: Admit): Promise<Listener>;
  listenWebSocket(address: Address, options: WebSocketOptions, admit: Admit): Promise<Listener>;
}

/** Room for a crowd of clients that reconnect together; the system may allow less. */
export const ACCEPT_BACKLOG = 4096;

/** After this much silence TCP probes the peer, so that one that has vanished is found even without heart-beats. */
export const KEEP_ALIVE_MS = 60_000;
