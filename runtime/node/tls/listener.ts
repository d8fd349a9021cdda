import type { Address, Certificates, Listener } from "../../../src/access/network/listener.ts";
import type { Admit } from "../../../src/session/connection.ts";
import { accept } from "../accept.ts";
import { socketConnection } from "../socket-connection.ts";

export function listenTls(address: Address, certificates: Certificates, admit: Admit): Promise<Listener> {
  return accept(address, certificates, admit, ({ socket, remote, certificate, start }) => {
    // Half-open is allowed only after the handshake, so that a peer that leaves during it frees its slot at once.
    socket.allowHalfOpen = true;
    start({ ...socketConnection(socket, "tls"), remote, certificate });
  });
}
