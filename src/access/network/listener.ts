// What every way into the server has in common, whichever protocol it speaks.
import type { Socket } from "node:net";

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

/** A peer's certificate, which a TLS handshake has verified. */
export interface ClientCertificate {
  /** Its common name or, if it has none, an alternative name. */
  readonly name: string;
  /** False if a CA that verified this certificate is missing from `inForce`. */
  isTrustedBy(inForce: Certificates | undefined): boolean;
}

/** The server's end of TLS, on sockets that are already accepted. */
export interface TlsTerminator {
  /** A failed handshake closes `plain`. */
  start(plain: Socket, onSecure: (secure: Socket, certificate: ClientCertificate | undefined) => void): void;
  readonly useCertificates: (certificates: Certificates) => void;
}

/** `protocol` is the one to agree by ALPN. */
export type TerminateTls = (certificates: Certificates, protocol?: string) => Promise<TlsTerminator>;

export interface Listener {
  readonly port: number;
  /** New connections get these certificates, and open connections stay. Only a listener with TLS has this method. */
  useCertificates?(certificates: Certificates): void;
  /** Stops accepting. STOMP connections stay open, for their sessions to end. Other listeners end their connections. */
  close(): Promise<void>;
}
