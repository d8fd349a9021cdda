// Stands between a library and the server, since a library does not say when it beats or quietly reconnects.
import { once } from "node:events";
import net from "node:net";
import type { TestContext } from "node:test";
import { cleanUp } from "../../support/server.ts";

export interface Direction {
  text: string;
  longestSilenceMs: number;
}

export interface Link {
  fromClient: Direction;
  fromServer: Direction;
}

export async function startWiretap(t: TestContext, serverPort: number) {
  const links: Link[] = [];
  const sockets: net.Socket[] = [];
  const tap = net.createServer({ allowHalfOpen: true }, (client) => {
    const server = net.connect({ host: "127.0.0.1", port: serverPort, allowHalfOpen: true });
    sockets.push(client, server);
    links.push({ fromClient: forward(client, server), fromServer: forward(server, client) });
  });
  await once(tap.listen(0, "127.0.0.1"), "listening");
  cleanUp(t, () => {
    tap.close();
    for (const socket of sockets) socket.destroy();
  });
  return { port: (tap.address() as net.AddressInfo).port, links };
}

function forward(from: net.Socket, to: net.Socket) {
  const direction: Direction = { text: "", longestSilenceMs: 0 };
  let lastAt = performance.now();
  from.on("data", (chunk: Buffer) => {
    const now = performance.now();
    direction.longestSilenceMs = Math.max(direction.longestSilenceMs, now - lastAt);
    direction.text += chunk.toString("latin1");
    lastAt = now;
  });
  from.on("error", () => to.destroy());
  from.setNoDelay(true).pipe(to);
  return direction;
}
