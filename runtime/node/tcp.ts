import { createServer } from "node:net";
import type { Address, Listener } from "../../src/access/network/listener.ts";
import type { Admit } from "../../src/session/connection.ts";
import { listenOn } from "./listen.ts";
import { socketConnection } from "./socket-connection.ts";

export function listenTcp(address: Address, admit: Admit): Promise<Listener> {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    const connection = socketConnection(socket, "tcp");
    admit(connection.destroy, connection.remote.host).start(connection);
  });
  return listenOn(server, address);
}
