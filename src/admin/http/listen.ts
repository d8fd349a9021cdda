import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { type AddressInfo, createServer, type Socket } from "node:net";
import type { Address, Certificates, Listener } from "../../access/network/listener.ts";
import { readOpening } from "../../access/network/proxy-header.ts";
import type { AdminHandler } from "../handler.ts";
import type { AdminOptions } from "../options.ts";
import { HttpPeers } from "./peers.ts";

/** Serves the management app. */
export async function listenAdmin(
  address: Address,
  certificates: Certificates | undefined,
  handler: AdminHandler,
  options: AdminOptions,
): Promise<Listener> {
  const peers = new HttpPeers(options.outsideClock);
  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const exchange = peers.follow(request, response);
    if (!exchange) return;
    try {
      const { getRequestListener } = await import("@hono/node-server");
      // An application that embeds the server keeps its own Request and Response.
      const keeping = { overrideGlobalObjects: false, hostname: "localhost" };
      await getRequestListener((each) => handler(each, exchange.address, { exchange }), keeping)(request, response);
    } catch (error) {
      options.monitor.log.error("The management app failed", { error: String(error) });
      response.destroy();
    }
  };
  // `requestTimeout` would cut a long import short. `peers` sets the deadlines instead.
  const http = (await import("node:http")).createServer({ requestTimeout: 0 }, serve);
  // It is handed its sockets, and one runtime would close each after one answer unless the server is listening.
  Object.defineProperty(http, "listening", { value: true });
  const tls = certificates && (await options.tlsTerminator(serverOnly(certificates), "http/1.1"));
  const greet = async (socket: Socket): Promise<void> => {
    const peer = peers.accept(socket);
    const isFromProxy = options.proxies.has(socket.remoteAddress ?? "");
    // A load balancer's health check may begin with a PROXY header, which is passed over if it is not believed.
    const opening = await readOpening(socket, true).catch(() => undefined);
    if (!opening) return void socket.destroy();
    if (isFromProxy) peer.client = opening.client?.host;
    socket.unshift(opening.rest);
    if (tls) return tls.start(socket, (secure) => http.emit("connection", secure));
    http.emit("connection", socket);
    socket.resume();
  };
  const server = createServer({ allowHalfOpen: !tls, noDelay: true }, greet);
  await once(server.listen(address.port, address.host), "listening");
  server.on("error", (error) => options.monitor.log.error("The management listener failed", { error: error.message }));

  return {
    port: (server.address() as AddressInfo).port,
    useCertificates: (renewed) => tls?.useCertificates(serverOnly(renewed)),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        peers.dropAll();
      }),
  };
}

/** The admin port never asks for a client certificate, since probes have none. */
function serverOnly({ cert, key }: Certificates): Certificates {
  return { cert, key, requireClientCertificate: false };
}
