import net from "node:net";
import type { Address, Certificates, ClientCertificate, Listener } from "../../src/access/network/listener.ts";
import { readOpening } from "../../src/access/network/proxy-header.ts";
import type { Admission, Admit, Connection } from "../../src/session/connection.ts";
import { mismatchIn } from "../../src/session/lifecycle/wrong-port.ts";
import { listenOn } from "./listen.ts";
import { tlsTerminator } from "./tls/terminator.ts";

/** A socket that is past its PROXY header and TLS handshake, if it has them, and already counts as a connection. */
export interface AcceptedSocket {
  readonly socket: net.Socket;
  readonly remote: Address;
  readonly certificate: ClientCertificate | undefined;
  /** Hands the connection to a session. If the socket closes before this is called, its slot is given back. */
  readonly start: Admission["start"];
  readonly report: Admission["report"];
}

/**
 * Listens for TLS if there are `certificates`, and otherwise for plain HTTP. A plain socket is paused when `arrive`
 * gets it.
 */
export async function accept(
  address: Address,
  certificates: Certificates | undefined,
  admit: Admit,
  arrive: (arrival: AcceptedSocket) => void,
): Promise<Listener> {
  const tls = certificates && (await tlsTerminator(certificates));
  const greet = async (socket: net.Socket): Promise<void> => {
    const peer = { host: socket.remoteAddress ?? "", port: socket.remotePort ?? 0 };
    const { start, report, isFromProxy } = admitSocket(socket, admit, peer.host);
    try {
      const opening = await readOpening(socket, isFromProxy);
      if (!opening) return void socket.destroy();
      const { client: remote = peer, rest: first } = opening;
      const mismatch = mismatchIn(first, tls ? "tls" : "http");
      if (mismatch) {
        report(mismatch.text, remote);
        return void socket.end(mismatch.answer).resume();
      }
      socket.unshift(first);
      const arrival = { socket, remote, certificate: undefined, start, report };
      if (tls) tls.start(socket, (secure, certificate) => arrive({ ...arrival, socket: secure, certificate }));
      else arrive(arrival);
    } catch (error) {
      report((error as Error).message, peer);
      socket.destroy();
    }
  };
  return { ...(await listenOn(net.createServer(greet), address)), useCertificates: tls?.useCertificates };
}

function admitSocket(socket: net.Socket, admit: Admit, host: string): Omit<Admission, "abandon"> {
  let settled = false;
  socket.on("error", () => socket.destroy());
  const admission = admit(() => socket.destroy(), host);
  socket.once("close", () => {
    if (!settled) admission.abandon();
    settled = true;
  });
  return {
    isFromProxy: admission.isFromProxy,
    report: (mismatch, remote) => admission.report(mismatch, remote),
    start(connection: Connection) {
      if (settled) return connection.destroy();
      settled = true;
      admission.start(connection);
    },
  };
}
