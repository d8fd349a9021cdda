import type { Clock } from "./broker/clock.ts";
import type { Admit } from "./session/connection.ts";

/** One IP address or host name. A port of 0 lets the system choose. */
export interface Address {
  readonly host: string;
  readonly port: number;
}

/** PEM texts. With `clientCa`, a peer's certificate is checked against it. */
export interface Certificates {
  readonly cert: string;
  readonly key: string;
  readonly clientCa?: string | undefined;
  /** Whether a peer without a certificate is refused, because there is no other way to log in. */
  readonly requireClientCertificate: boolean;
}

export interface Listener {
  readonly port: number;
  /** Uses these for new connections and keeps the old ones. Only a listener with TLS has it. */
  useCertificates?(certificates: Certificates): void;
  /** Stops accepting. A STOMP listener leaves its connections to their sessions; any other ends its own. */
  close(): Promise<void>;
}

export interface WebSocketOptions {
  readonly certificates: Certificates | undefined;
  /** Decides from the upgrade request's Origin and Host headers. */
  allowsOrigin(origin: string | undefined, host: string | undefined): boolean;
  readonly maxMessageBytes: number;
  readonly clock: Clock;
  /** A pong is a sign of life. 0 sends no pings. */
  readonly pingIntervalMs: number;
}

/** The sockets of one JavaScript runtime. A failure to listen rejects with an error that has the system's `code`. */
export interface Runtime {
  /** Such as "Bun 1.5.0". */
  readonly name: string;
  listenTcp(address: Address, admit: Admit): Promise<Listener>;
  listenTls(address: Address, certificates: Certificates, admit: Admit): Promise<Listener>;
  listenWebSocket(address: Address, options: WebSocketOptions, admit: Admit): Promise<Listener>;
}

/** Room for a crowd of clients that reconnect together; the system may allow less. */
export const ACCEPT_BACKLOG = 4096;
