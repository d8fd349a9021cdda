import net from "node:net";
import type { TLSSocket, Server as TlsServer } from "node:tls";
import type { Address, Certificates, Listener } from "../../src/access/listener.ts";
import type { Admit, Connection } from "../../src/session/connection.ts";
import { listenOn } from "./listen.ts";

/** A socket that is past its TLS handshake, if it has one, and already counts as a connection. */
export interface Arrival {
  readonly socket: net.Socket;
  readonly certificateName: string | undefined;
  /** Hands it to a session. If it closes first, its place is given back. */
  start(connection: Connection): void;
}

type Start = Arrival["start"];

export function acceptPlain(address: Address, admit: Admit, arrive: (arrival: Arrival) => void): Promise<Listener> {
  const server = net.createServer((socket) => {
    const start = admitSocket(socket, admit);
    if (!socket.destroyed) arrive({ socket, certificateName: undefined, start });
  });
  return listenOn(server, address);
}

export async function acceptSecure(
  address: Address,
  certificates: Certificates,
  admit: Admit,
  arrive: (arrival: Arrival) => void,
): Promise<Listener> {
  const { certificateNameOf, tlsOptions } = await import("../../src/access/certificates.ts");
  let current = certificates;
  const onSecure = (socket: TLSSocket, start: Start): void => {
    socket.on("error", () => socket.destroy());
    arrive({ socket, certificateName: certificateNameOf(socket, current), start });
  };

  let server: TlsServer | undefined;
  let listener: Listener;
  if (process.versions.deno) {
    const { relayTls } = await import("./relayed-tls.ts");
    listener = await acceptPlain(address, admit, ({ socket, start }) =>
      relayTls(socket, tlsOptions(current), (secure) => onSecure(secure, start)),
    );
  } else {
    server = (await import("node:tls")).createServer(tlsOptions(current));
    followHandshakes(server, admit, onSecure);
    listener = await listenOn(server, address);
  }
  return {
    ...listener,
    useCertificates(renewed) {
      server?.setSecureContext(tlsOptions(renewed));
      current = renewed;
    },
  };
}

function followHandshakes(server: TlsServer, admit: Admit, onSecure: (socket: TLSSocket, start: Start) => void): void {
  // Node wraps the accepted socket in another, and only their addresses link the two.
  const handshakes = new Map<string, Start>();
  server.on("connection", (socket: net.Socket) => {
    const key = addressesOf(socket);
    const start = admitSocket(socket, admit);
    handshakes.set(key, start);
    socket.once("close", () => handshakes.get(key) === start && handshakes.delete(key));
  });
  server.on("tlsClientError", (_, socket: TLSSocket) => socket.destroy());
  server.on("secureConnection", (socket: TLSSocket) => {
    const key = addressesOf(socket);
    const start = handshakes.get(key);
    handshakes.delete(key);
    if (start) onSecure(socket, start);
    else socket.destroy();
  });
}

function admitSocket(socket: net.Socket, admit: Admit): Start {
  let settled = false;
  socket.on("error", () => socket.destroy());
  const admission = admit(() => socket.destroy());
  socket.once("close", () => {
    if (!settled) admission.abandon();
    settled = true;
  });
  return (connection) => {
    if (settled) return connection.destroy();
    settled = true;
    admission.start(connection);
  };
}

function addressesOf(socket: net.Socket): string {
  return `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;
}
