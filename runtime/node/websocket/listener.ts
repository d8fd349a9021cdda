import type { Address, Listener } from "../../../src/access/network/listener.ts";
import type { WebSocketOptions } from "../../../src/server/runtime.ts";
import type { Admit } from "../../../src/session/connection.ts";
import { type AcceptedSocket, accept } from "../accept.ts";

/** Accepts sockets without an HTTP server, because Bun's does not report a socket until its peer has sent something. */
export function listenWebSocket(address: Address, options: WebSocketOptions, admit: Admit): Promise<Listener> {
  let upgrader: Promise<(arrival: AcceptedSocket) => void> | undefined;
  return accept(address, options.certificates, admit, (arrival) => {
    upgrader ??= import("./upgrade.ts").then(({ createUpgrader }) => createUpgrader(options));
    void upgrader.then((upgrade) => upgrade(arrival));
  });
}
