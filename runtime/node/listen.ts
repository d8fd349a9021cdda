import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import type { Address, Listener } from "../../src/access/network/listener.ts";
import { ACCEPT_BACKLOG, KEEP_ALIVE_MS } from "../../src/server/runtime.ts";

export async function listenOn(server: Server, address: Address): Promise<Listener> {
  server.prependListener("connection", (socket: Socket) => {
    socket.setNoDelay(true);
    socket.setKeepAlive(true, KEEP_ALIVE_MS);
  });
  server.listen({ ...address, backlog: ACCEPT_BACKLOG });
  await once(server, "listening");
  // A failed accept, for lack of descriptors say, must not stop the process.
  server.on("error", () => {});
  return {
    port: (server.address() as AddressInfo).port,
    close: async () => void server.close(),
  };
}
